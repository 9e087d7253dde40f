"""What the command line logs on standard error."""

import re
import shutil

from ingest_core.cli.main import execute
from tests.support.zones import ids


def test_corrupt_index_is_logged_by_default(local, cache, capsys):
    local.land("a.json", ids(1))
    local.run()
    for manifest in cache.rglob("MANIFEST-*"):
        manifest.write_bytes(b"garbage")

    assert execute(["run", local.source, local.table]) == 0

    assert re.search(r"The local index at \S+ failed and will be rebuilt", capsys.readouterr().err)


def test_missing_index_is_logged_at_info_level(local, cache, capsys):
    local.land("a.json", ids(1))
    local.run()
    shutil.rmtree(cache)

    for expected_count in (1, 0):
        assert execute(["status", local.table, "--log-level", "info"]) == 0
        assert capsys.readouterr().err.count("Rebuilding the local index") == expected_count


def test_debug_level_logs_each_protocol_step_in_order(local, capsys):
    local.land("a.json", ids(1))

    assert execute(["run", local.source, local.table, "--log-level", "debug"]) == 0

    steps = [
        "found 1 files",
        "Reading 1 files",
        "Stored schema version 0",
        "Creating the table",
        "Plan for batch 1",
        "Wrote receipts/",
        "Committing 1 file actions",
        "Committed batch 1",
    ]
    assert re.search(".*".join(steps), capsys.readouterr().err, re.DOTALL)


def test_log_line_escapes_control_characters_in_a_file_name(local, capsys):
    local.land("a\x1b[2J.json", "no JSON")

    assert execute(["run", local.source, local.table, "--log-level", "debug"]) == 3

    assert "\x1b" not in capsys.readouterr().err
