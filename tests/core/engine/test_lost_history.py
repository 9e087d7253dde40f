import os
import shutil
import time
from contextlib import suppress

import pytest
from deltalake import DeltaTable, write_deltalake

from ingest_core import CheckpointError, FilesSetAsideError
from tests.support.zones import LocalZone, ids

CHECKPOINT = "table/_checkpoints"


def get_target_ids(zone):
    rows = DeltaTable(f"{zone.root}/target").to_pyarrow_table(engine="datafusion")
    return sorted(map(int, rows["id"].to_pylist()))


def build_function_stream(zone, write, **options):
    target = f"{zone.root}/target"

    def append(rows, batch):
        batch.append(target, rows)

    def append_without_lineage(rows, batch):
        with suppress(Exception):
            batch.append(target, rows.select(["id"]))

    def write_own(rows, batch):
        if not DeltaTable.is_deltatable(target):
            write_deltalake(target, rows[:0])
        if not batch.is_in(table := DeltaTable(target)):
            write_deltalake(table, rows, mode="append", commit_properties=batch.transaction)

    functions = {f.__name__: f for f in (append, append_without_lineage, write_own)}
    return zone.stream(foreach_batch=functions[write], ignore_corrupt_files=True, **options)


WRITES = pytest.mark.parametrize("write", ["append", "append_without_lineage", "write_own"])


@WRITES
@pytest.mark.parametrize("has_batch_without_rows", [False, True])
def test_function_target_refuses_a_restored_checkpoint(local, write, has_batch_without_rows):
    stream, backup = build_function_stream(local, write), f"{local.root}/backup"
    local.land("a.json", ids(1))
    stream.run()
    shutil.copytree(f"{local.root}/{CHECKPOINT}", backup)
    local.land("b.json", ids(2))
    stream.run()
    local.remove(CHECKPOINT)
    shutil.copytree(backup, f"{local.root}/{CHECKPOINT}")
    if has_batch_without_rows:
        stream.run(files=[local.land("bad.json", "not JSON")])
    local.land("c.json", ids(3))

    for _ in range(2):
        with pytest.raises(CheckpointError, match="older backup"):
            stream.run()

    assert get_target_ids(local) == [1, 2]


@WRITES
def test_function_target_refuses_a_new_checkpoint_until_a_takeover(local, write):
    stream = build_function_stream(local, write)
    os.utime(local.land("a.json", ids(1)), (1, 1))
    stream.run()
    local.remove(CHECKPOINT)
    local.land("b.json", ids(2))

    with pytest.raises(CheckpointError, match="CF_FILES_ALREADY_LOADED"):
        stream.run()

    assert get_target_ids(local) == [1]
    local.remove(CHECKPOINT)
    stream.take_over(before="2000-01-01")
    stream.run()
    assert get_target_ids(local) == [1, 2]


def test_two_sources_may_share_a_function_target(local):
    for number, name in enumerate("ab"):
        local.land(f"{name}/1.json", ids(number))
        build_function_stream(local, "append", name=name, source=f"{local.source}/{name}").run()

    assert get_target_ids(local) == [0, 1]


@pytest.mark.parametrize("event", ["new name", "new table"])
def test_stream_without_history_refuses_files_that_have_rows(tmp_path, event):
    zone = LocalZone(tmp_path / "it's")
    zone.land("a.json", ids(1))
    zone.run()
    if event == "new table":
        rows = zone.read()
        zone.remove("table")
        write_deltalake(zone.table, rows)
    stream = zone.stream(name="other" if event == "new name" else "default")
    zone.land("b.json", ids(2))

    with pytest.raises(CheckpointError, match=r"a\.json.*ingest recover.*takeover.*allow_reload"):
        stream.run()

    assert zone.ids() == [1]
    assert stream.recover().files == 1
    assert (stream.run().files, zone.ids()) == (1, [1, 2])


@pytest.mark.parametrize("options", [{}, {"lineage_columns": False}, {"transform": "SELECT id"}])
def test_second_load_under_a_new_name_happens_only_on_request(local, options):
    local.land("a.json", ids(1))
    local.run(**options)

    with pytest.raises(CheckpointError, match="CF_FILES_ALREADY_LOADED"):
        local.run(name="other", **options)

    local.run(name="other", allow_reload=True, **options)
    assert local.ids() == [1, 1]


def test_streams_that_select_other_files_of_one_source_are_not_refused(local):
    local.land("a.json", ids(1))
    local.land("b.csv", "id\n2\n")

    local.run(name="json", path_glob_filter="*.json")
    local.run(name="csv", path_glob_filter="*.csv")

    assert local.ids() == [1, 2]


def test_file_that_grew_under_a_slow_clock_loads_after_recovery(local):
    for row_count in (1, 2):
        local.land("a.json", ids(*range(row_count)))
        local.run()
    path = local.land("a.json", ids(0, 1, 2))
    os.utime(path, (time.time() - 300,) * 2)
    local.remove(CHECKPOINT)

    local.stream().recover()

    assert (local.run().rows, local.ids()) == (1, [0, 1, 2])
    assert (local.stream().replay(files=[path]).rows_removed, local.ids()) == (3, [0, 1, 2])


@pytest.mark.parametrize("has_log", [True, False])
@pytest.mark.parametrize("action", ["retry", "dismiss"])
def test_deleted_rows_return_after_recovery_only_on_retry(local, has_log, action):
    stream = local.stream()
    for number, name in enumerate(("a.json", "b.json")):
        local.land(name, ids(number))
        stream.run()
    local.delta().delete("id = '1'")
    if not has_log:
        local.expire_log()
    local.remove(CHECKPOINT)
    local.land("new.json", ids(9))

    assert stream.recover().without_rows_files == [f"{local.source}/b.json"]
    stream.run()
    assert local.ids() == [0, 9]
    getattr(stream, action)()
    stream.run()

    assert local.ids() == ([0, 1, 9] if action == "retry" else [0, 9])
    assert stream.status().set_aside == 0
    if has_log:
        local.remove(CHECKPOINT)
        assert stream.recover().without_rows == 0


def test_superseded_file_is_not_read_again_after_recovery(local):
    stream = local.stream(merge_keys=["id"], sequence_by="_source_file")
    for name in ("a.json", "b.json"):
        local.land(name, ids(1))
        stream.run()
    local.delta().delete("id = '1'")
    local.remove(CHECKPOINT)

    assert stream.recover().files == 2
    assert (stream.run().files, local.ids()) == (0, [])


def test_rows_lost_before_recovery_still_prevent_cleaning(local):
    local.land("a.json", ids(1, 2))
    local.land("b.json", ids(3))
    local.run()
    local.delta().delete("id = '2'")
    local.remove(CHECKPOINT)
    local.stream().recover()

    with pytest.raises(FilesSetAsideError, match="1 of the 2 rows"):
        local.run(clean_source="DELETE", retention_duration="0")

    assert local.keys("in") == ["in/a.json"]


MERGE = {"merge_keys": ["id"], "sequence_by": "seq"}
DELETE = {"clean_source": "DELETE", "retention_duration": "0"}


def test_file_with_missing_rows_stays_set_aside_after_vacuum_and_recovery(local):
    moving = DELETE | {"clean_source": "MOVE", "move_destination": f"{local.root}/archive"}
    local.land("a.json", [{"id": 1, "seq": 1}, {"id": 2, "seq": 1}])
    local.run(**MERGE)
    local.delta().delete("id = '2'")
    stream = local.stream(**MERGE, **moving)
    with pytest.raises(FilesSetAsideError):
        stream.run()
    local.delta().vacuum(0, dry_run=False, enforce_retention_duration=False)
    local.remove(CHECKPOINT)

    assert stream.recover().set_aside == 1
    assert (stream.run().cleaned, local.keys("in")) == (0, ["in/a.json"])


@pytest.mark.parametrize("event", ["new name", "damaged checkpoint"])
def test_restore_before_a_recovery_still_prevents_cleaning_a_merge(local, event):
    local.land("a.json", [{"id": 1, "seq": 1}])
    version = local.run(**MERGE).table_version
    local.land("b.json", [{"id": 2, "seq": 1}])
    local.run(**MERGE)
    local.delta().restore(version)
    stream = local.stream(name="other" if event == "new name" else "default", **MERGE, **DELETE)
    if event == "damaged checkpoint":
        with pytest.raises(FilesSetAsideError):
            stream.run()
        local.remove(local.keys(f"{CHECKPOINT}/default/receipts")[0])

    assert stream.recover().was_lost
    with suppress(FilesSetAsideError):
        stream.run()

    assert local.keys("in") == ["in/b.json"]
    assert [file.code for file in stream.file_states("set_aside")] == ["CF_ROWS_MISSING"]


@pytest.mark.parametrize("on_change", ["append", "replace"])
def test_file_that_may_reuse_a_cleaned_name_stays_set_aside_as_it_grows(local, on_change):
    stream = local.stream(on_change=on_change, **DELETE)
    local.land("a.json", ids(1))
    stream.run()
    local.land("a.json", ids(22))
    local.remove(CHECKPOINT)
    stream.recover()
    local.land("a.json", ids(22, 3))

    with pytest.raises(FilesSetAsideError, match="new file under an old name"):
        stream.run()

    assert local.ids() == [1]


def test_recovery_does_not_take_another_streams_rows_for_its_own(local):
    other = local.stream(name="other", allow_reload=True)
    local.land("a.json", ids(1))
    local.run(), other.run()
    local.land("b.json", ids(2))
    local.run()
    local.remove(f"{CHECKPOINT}/other")

    other.recover()

    assert (other.run().files, local.ids()) == (1, [1, 1, 2, 2])


def test_new_name_finds_rows_from_before_a_relocation(local):
    local.land("a.json", ids(1))
    local.run()
    os.rename(local.source, moved := f"{local.root}/moved")
    local.stream(source=moved).relocate()
    local.run(source=moved)
    os.utime(f"{moved}/a.json", (1, 1))
    local.run(source=moved)
    stream = local.stream(source=moved, name="other")

    with pytest.raises(CheckpointError, match="CF_FILES_ALREADY_LOADED"):
        stream.run()

    stream.recover()
    assert (stream.run().files, local.ids()) == (0, [1])


def test_file_behind_a_renamed_link_is_not_loaded_again_after_recovery(local):
    local.write("outside/a.json", b'{"id": 1}\n')
    os.symlink(f"{local.root}/outside", f"{local.source}/first")
    local.run()
    os.rename(f"{local.source}/first", f"{local.source}/second")
    local.run()
    local.remove(CHECKPOINT)

    local.stream().recover()

    assert (local.run().files, local.ids()) == (0, [1])


def test_newer_cleaned_file_still_wins_a_tie_after_recovery(local):
    stream = local.stream(**MERGE, **DELETE)
    local.land("b.json", [{"id": 1, "seq": 1, "note": "newer"}])
    stream.run()
    local.remove(CHECKPOINT)
    stream.recover()
    os.utime(local.land("a.json", [{"id": 1, "seq": 1, "note": "older"}]), (9, 9))

    stream.run()

    assert local.column("note") == ["newer"]


def test_dismissed_records_stay_dismissed_after_recovery(local):
    local.land("a.json", ids(1))
    local.run()
    local.stream().dismiss(files=[local.land("a.json", ids(1, 2))])
    local.remove(CHECKPOINT)

    local.stream().recover()

    assert (local.run().files, local.ids()) == (0, [1])


def test_file_replaced_by_a_header_loads_its_next_version_after_recovery(local):
    stream = local.stream(on_change="replace")
    for content in ("id,n\n1,1\n", "id,n\n"):
        local.land("a.csv", content)
        stream.run()
    local.remove(CHECKPOINT)
    stream.recover()
    local.land("a.csv", "id,n\n5,55\n")

    assert (stream.run().files, local.ids()) == (1, [5])
