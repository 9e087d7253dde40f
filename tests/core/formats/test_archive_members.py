"""No member that may be data is skipped, and no member is loaded twice."""

import gzip
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.containers import create_tar, create_zip
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import ids


def test_member_in_underscore_directory_is_loaded_and_markers_are_skipped(local):
    markers = ["_SUCCESS", "_committed_12", ".a.json.crc", ".DS_Store", "._a.json", "README.md"]
    members = {f"_export/{name}": "x" for name in markers}
    local.land("a.zip", create_zip(members | {"_export/a.json": ids(1), "_empty.csv": b""}))
    local.run(format="json")

    assert local.ids() == [1]
    [state] = local.stream().file_states()
    assert state.skipped_lines == tuple(f"Member {name}" for name in members)


def test_archive_with_ambiguous_or_only_skipped_members_is_set_aside_and_not_deleted(local):
    ambiguous = ["_b.json", ".b.json", "b.json.part", "_temporary/0/b.json", ".backup/b.json"]
    archives = {path: {"a.json": ids(1), path: ids(2)} for path in ambiguous}
    archives |= {"manifest": {"manifest": ids(3)}, "empty.json": {"empty.json": b""}}
    for index, members in enumerate(archives.values()):
        local.land(f"{index}.zip", create_zip(members))
    local.land("valid.json", ids(7))
    stream = local.stream(format="json", clean_source="DELETE", retention_duration="0 seconds")

    problems = run_and_get_set_aside(stream)
    stream.run()

    assert local.ids() == [7]
    for index, path in enumerate(archives):
        assert repr(path) in problems[f"{index}.zip"].reason
    assert {path.name for path in Path(local.source).iterdir()} == problems.keys()


def test_archive_with_duplicate_path_is_set_aside(local):
    members = {"a.json": ids(1), "./a.json": ids(1, 2)}
    local.land("a.tar", create_tar(members))
    local.land("a.zip", create_zip(members))
    local.land("truncated.tar", create_tar({"a.json": ids(1), "./a.json": b""}))
    local.land("valid.tar", create_tar({"a.json": ids(7), "b/a.json": ids(8)}))

    problems = run_and_get_set_aside(local.stream(format="json"))

    assert problems.keys() == {"a.tar", "a.zip", "truncated.tar"}
    assert all("a.json': An earlier member" in p.reason for p in problems.values())
    assert local.ids() == [7, 8]


@pytest.mark.parametrize("format_name", ["json", "parquet"])
def test_empty_archive_is_loaded_but_other_nul_content_is_set_aside(local, format_name):
    empty_tar = create_tar({})
    local.land("a.tar", empty_tar)
    local.land("a.tgz", gzip.compress(empty_tar))
    local.land("a.zip", create_zip({}))
    local.land("preallocated", empty_tar)
    local.land("valid", ids(1) if format_name == "json" else pa.table({"id": [1]}))

    assert list(run_and_get_set_aside(local.stream(format=format_name))) == ["preallocated"]
    assert local.ids() == [1]


def test_sidecar_member_is_loaded_under_whole_text(local):
    local.land("a.zip", create_zip({"a.txt": "a", "README.md": "b", ".a.txt.crc": "c"}))
    local.run(format="text", whole_text=True)

    assert sorted(local.column("value")) == ["a", "b"]
