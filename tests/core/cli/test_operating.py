import json
import shutil
from pathlib import Path

import pytest

from ingest_core.cli.main import execute
from tests.core.cli.test_commands import ingest
from tests.support.zones import ids


@pytest.fixture
def call(capsys):
    def call(*arguments, status=0, as_json=False):
        assert execute([*arguments, *["--json"] * as_json]) == status
        out, err = capsys.readouterr()
        assert "\x1b" not in out + err
        return json.loads(out) if as_json else out + err

    return call


def test_day_of_an_operator(local, call, tmp_path):
    table, bad = local.table, "bad\x1b[2J.json.gz"
    local.land("01/a.json", [{"id": 1, "x": 5}])
    local.land("02/b.json", ids(2))
    local.land(bad, b"\x1f\x8b")
    call("run", local.source, table, "-o", "schema=id INT", "-o", "maxFilesPerTrigger=1", status=3)

    assert "Repair" in call("files", table, "--name", "default", bad)
    assert call("retry", table, status=3, as_json=True)["set_aside"] == 1
    assert "Dismissed 1 file" in call("dismiss", table, bad)
    replay = "replay", table, "--glob", "01/**", "-o", "schema=id INT, x INT"
    assert "would put 1 row from 1 file in the place of 1" in call(*replay, "--dry-run")
    assert (call(*replay, as_json=True)["rows_removed"], local.column("x")) == (1, [5, None])
    assert "Say which files" in call("replay", table, status=2)
    assert "replay 6" in call("history", table, "--last", "1")
    assert call("history", table, as_json=True)["history"][0]["numFilesOutstanding"] == 2
    assert "Bottleneck" in call("doctor", table)
    assert (
        call("doctor", table, "--runs-per-day", "96", as_json=True)["estimate"]["runs_per_day"]
        == 96
    )
    call("report", table, "--output", str(tmp_path / "r.html"))
    assert "<h2>Findings" in (tmp_path / "r.html").read_text()
    assert call("optimize", table, as_json=True)["files_joined"] == 2

    shutil.move(local.source, moved := f"{local.root}/moved")
    assert "Known there: 3 files" in call("relocate", table, moved)
    call("run", moved, table, "-o", "schema=id INT")
    local.land("../moved/c.json", ids(3))
    call("run", moved, table, "-o", "schema=id INT")
    local.remove("table/_checkpoints")
    assert "ingest recover" in call("status", table, status=1)
    assert "with 3 files and 3 rows" in call("recover", table)
    assert call("files", table, as_json=True)["files"][0]["ingestion_state"] == "INGESTED"


@pytest.mark.slow
def test_transform_is_found_in_the_working_folder_and_may_use_pandas(local, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "support")
    local.land("a.json", ids(1, 2, 3))
    transform = "-o", "transform=functions:with_pandas"

    ingest("run", local.source, local.table, *transform)

    assert transform[1] in ingest("replay", local.table, "a.json", status=2).stderr
    ingest("replay", local.table, "a.json", *transform)
    assert local.rows() == [{"id": "1"}, {"id": "3"}]
