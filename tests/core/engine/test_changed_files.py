import os

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest_core import ConfigError, FilesSetAsideError
from ingest_core.formats.source_file import SEGMENT_BYTES
from tests.support import runner
from tests.support.zones import encode, ids


def states(stream):
    return [(file.state, file.code, file.rows) for file in stream.file_states()]


@pytest.mark.parametrize("rule", [None, "append", "replace", "ignore"])
def test_f6_same_bytes_again_add_nothing(zone, rule):
    zone.land("a.json", ids(1))
    stream = zone.stream(on_change=rule)
    stream.run()
    revision = stream.status().revision
    zone.land("a.json", ids(1))

    assert (stream.run().files, zone.ids()) == (0, [1])
    assert (stream.backlog().files, stream.status().revision) == (0, revision)


@pytest.mark.parametrize("rule", [None, "append", "ignore"])
@pytest.mark.parametrize(
    ("name", "whole"),
    [("a.json", encode(ids(10, 20, 30))), ("a.csv", b"id,note\n10,a\n20,b\n30,c\n")],
)
def test_f7_file_caught_half_written_ends_with_its_finished_rows_once(local, name, whole, rule):
    stream = local.stream(on_change=rule)
    local.land(name, whole[: whole.index(b"20") + 1])
    local.land(f"b{name}", whole.replace(b"0", b"1"))
    stream.run()
    local.land(name, whole)

    result = stream.run()

    assert local.ids() == [10, 11, 20, 21, 30, 31]
    assert (result.replaced, result.rows, result.rows_removed) == (1, 3, 2)
    assert (stream.status().rows, stream.status().rescued_rows) == (6, 0)


def test_large_file_that_has_grown_adds_only_its_new_records(local):
    line = encode([{"id": 1, "pad": "x" * 1000}])
    lines = 2 * SEGMENT_BYTES // len(line)
    local.land("a.json", line * lines)
    local.stream().run(workers=2)
    local.land("a.json", line * (lines + 5))

    result = local.stream().run(workers=2)

    assert (result.rows, result.bytes, result.rows_removed) == (5, 5 * len(line), 0)
    assert local.delta().count() == lines + 5


def test_f8_other_content_is_set_aside_until_on_change_says(zone):
    zone.land("a.json", ids(1, 2))
    zone.run()
    zone.land("a.json", ids(3))

    with pytest.raises(FilesSetAsideError, match="on_change"):
        zone.run()

    assert (zone.ids(), states(zone.stream())) == ([1, 2], [("set_aside", "CF_FILE_CHANGED", 2)])
    assert zone.run().batches == 0
    zone.run(on_change="replace")
    assert (zone.ids(), states(zone.stream())) == ([3], [("loaded", None, 1)])


@pytest.mark.parametrize("is_set_aside_first", [False, True])
@pytest.mark.parametrize(
    ("options", "expected", "state"),
    [
        ({"on_change": "append"}, [1, 2, 3], "loaded"),
        ({"cloudFiles.allowOverwrites": "true"}, [1, 2, 3], "loaded"),
        ({"on_change": "replace"}, [3], "loaded"),
        ({"on_change": "ignore"}, [1, 2], "dismissed"),
        ({"cloudFiles.allowOverwrites": "false"}, [1, 2], "dismissed"),
    ],
)
def test_each_rule(local, options, expected, state, is_set_aside_first):
    local.land("a.json", ids(1, 2))
    local.run()
    local.land("a.json", ids(3))
    if is_set_aside_first:
        with pytest.raises(FilesSetAsideError):
            local.run()
    stream = local.stream().with_options(options)

    stream.run()

    status = stream.status()
    assert (local.ids(), status.rows, status.set_aside) == (expected, len(expected), 0)
    assert (states(stream)[0][0], stream.run().batches) == (state, 0)


def test_two_spellings_of_the_rule_are_refused(local):
    with pytest.raises(ConfigError, match="Keep one"):
        local.stream(on_change="replace", allow_overwrites=True)


def test_new_version_that_is_unreadable_leaves_the_old_rows(local):
    stream = local.stream(on_change="replace")
    local.land("a.parquet", pa.table({"id": [1]}))
    stream.run()
    local.land("a.parquet", encode(pa.table({"id": [2]}))[:-9])

    with pytest.raises(FilesSetAsideError, match="keeps the rows"):
        stream.run()

    assert local.ids() == [1]
    local.land("a.parquet", pa.table({"id": [2]}))
    stream.run()
    assert local.ids() == [2]


@pytest.mark.parametrize("obstacle", ["lineage_columns", "append-only", "without _source_file"])
def test_rewritten_file_whose_rows_cannot_be_found_or_removed_is_set_aside(local, obstacle):
    local.land("a.json", ids(1))
    local.run(lineage_columns=obstacle == "append-only")
    if obstacle == "append-only":
        local.delta().alter.set_table_properties({"delta.appendOnly": "true"})
    stream = local.stream(lineage_columns=obstacle != "lineage_columns", on_change="replace")
    local.land("b.json", ids(5))
    stream.run()
    local.land("a.json", ids(2, 3))

    with pytest.raises(FilesSetAsideError, match=obstacle):
        stream.run()

    assert (local.ids(), stream.run().batches) == ([1, 5], 0)


@pytest.mark.parametrize("new_ids", [(1, 2), (2, 1)], ids=["grown", "rewritten"])
@pytest.mark.slow
def test_kill_at_every_step_of_a_replacement(local, new_ids):
    def prepare(zone):
        zone.land("a.json", ids(1))
        zone.land("b.json", ids(5))
        zone.run()
        zone.land("a.json", ids(*new_ids))
        return zone.stream(on_change="replace")

    for zone, stream in runner.at_each_step(local, prepare):
        assert zone.ids() in ([1, 5], [1, 2, 5])
        stream.run()
        assert (zone.ids(), stream.status().rows) == ([1, 2, 5], 3)


STEPS = st.tuples(
    st.sampled_from(["grow", "rewrite", "touch", "optimize", "replay"]), st.integers(0, 2)
)


@settings(max_examples=settings.default.max_examples // 2)
@given(st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=2, max_size=5), st.booleans())
def test_under_replace_the_table_mirrors_the_files(local, rounds, is_partitioned):
    zone, files, numbers = local.fresh(), {}, iter(range(1000))
    stream = zone.stream(
        on_change="replace", max_files_per_trigger=2, partition_by=["p"] * is_partitioned
    )
    for clock, steps in enumerate(rounds, 1):
        for step, name in steps:
            if step == "optimize":
                stream.optimize()
            elif step == "replay" and clock > 1 and stream.status().files:
                stream.replay(glob="*")
            else:
                kept = files.get(name, []) if step != "rewrite" else []
                files[name] = kept if kept and step == "touch" else [*kept, next(numbers)]
                path = zone.land(f"{name}.json", [{"id": n, "p": n % 2} for n in files[name]])
                os.utime(path, (clock, clock + next(numbers)))
        stream.run()
        expected = sorted(n for rows in files.values() for n in rows)
        assert (zone.ids() if files else [], stream.status().rows) == (expected, len(expected))
