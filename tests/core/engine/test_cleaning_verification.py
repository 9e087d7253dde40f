import os
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from ingest_core import BatchCommitted, FilesSetAsideError, StorageError, TableError
from ingest_core.engine.committing import Committer
from tests.support.zones import ids

DELETE = {"clean_source": "DELETE", "retention_duration": "0"}
STREAMS = {
    "plain": {},
    "merge": {"merge_keys": ["id"], "sequence_by": "_source_file"},
    "query": {"transform": "SELECT *"},
}
OTHER_COMMIT = b'{"commitInfo":{"timestamp":1,"operation":"WRITE"}}\n'


def get_move_options(zone):
    return DELETE | {"clean_source": "MOVE", "move_destination": f"{zone.root}/archive"}


def get_codes(stream):
    return {Path(file.path).name: file.code for file in stream.file_states("set_aside")}


def rewrite_keeping_version(path, content):
    before = os.stat(path)
    Path(path).write_text(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite_commit(zone, version):
    zone.write(f"table/_delta_log/{version:020d}.json", OTHER_COMMIT)


def load_two_batches(zone, **options):
    """Return the table version that holds only a.json."""
    zone.land("a.json", ids(1))
    version = zone.run(**options).table_version
    zone.land("b.json", ids(2, 3))
    zone.run(**options)
    return version


@pytest.mark.parametrize("is_moved", [False, True])
def test_file_rewritten_with_the_same_size_and_time_is_not_cleaned(local, is_moved):
    options = get_move_options(local) if is_moved else DELETE
    path = local.land("a.json", ids(1))
    local.run()
    rewrite_keeping_version(path, '{"id": 2}\n')

    with pytest.raises(FilesSetAsideError, match="other content"):
        local.run(**options)

    assert (local.keys("in"), get_codes(local.stream())) == (
        ["in/a.json"],
        {"a.json": "CF_FILE_CHANGED"},
    )
    assert local.run(**options, on_change="append").cleaned == 1
    assert local.ids() == [1, 2]


def test_file_that_gave_no_rows_is_not_cleaned_once_it_has_some(local):
    local.land("a.json", ids(1))
    path = local.land("b.json", " " * 9 + "\n")
    local.run()
    rewrite_keeping_version(path, '{"id": 2}\n')

    local.run(**DELETE)
    local.run(**DELETE)

    assert (local.ids(), local.keys("in")) == ([1, 2], [])


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.parametrize("event", ["restore", "delete", "overwritten commit"])
@pytest.mark.sampled(every=4)
def test_file_whose_rows_are_missing_stays_in_the_source(local, kind, event):
    options = STREAMS[kind]
    version = load_two_batches(local, **options)
    if event == "restore":
        local.delta().restore(version)
    elif event == "delete":
        local.delta().delete("id = '3'")
    local.land("c.json", ids(4))
    local.run(**options)
    if event == "overwritten commit":
        overwrite_commit(local, version + 1)
    stream = local.stream(**options, **DELETE)

    with pytest.raises(FilesSetAsideError, match=r"b\.json"):
        stream.run()

    assert (local.keys("in"), get_codes(stream)) == (["in/b.json"], {"b.json": "CF_ROWS_MISSING"})
    assert stream.run().cleaned == 0
    stream.retry()
    assert (local.ids(), local.keys("in")) == ([1, 2, 3, 4], [])


def test_restore_on_s3_prevents_cleaning(s3):
    version = load_two_batches(s3)
    s3.delta().restore(version)

    with pytest.raises(FilesSetAsideError, match="0 of the 2 rows"):
        s3.run(**DELETE)

    assert s3.keys("in") == ["in/b.json"]


@pytest.mark.parametrize("kind", STREAMS)
def test_update_optimize_and_vacuum_do_not_prevent_cleaning(local, kind):
    options = STREAMS[kind] | {"clean_source": "DELETE"}
    load_two_batches(local, **options)
    local.delta().update({"_rescued_data": "'x'"}, predicate="id = '2'")
    local.run(**options)
    local.delta().optimize.compact()
    local.delta().vacuum(0, dry_run=False, enforce_retention_duration=False)

    assert local.run(**options | DELETE).cleaned == 2


def test_file_whose_rows_were_all_superseded_is_cleaned(local):
    for name in ("a.json", "b.json"):
        local.land(name, ids(1))
        local.run(**STREAMS["merge"])

    assert local.run(**STREAMS["merge"], **DELETE).cleaned == 2


def test_dismissed_file_with_missing_rows_is_not_cleaned_after_it_grows(local):
    stream = local.stream(**STREAMS["merge"], **DELETE)
    version = load_two_batches(local, **STREAMS["merge"])
    local.delta().restore(version)
    with pytest.raises(FilesSetAsideError):
        stream.run()
    stream.dismiss()
    local.land("b.json", ids(2, 3, 4))

    assert stream.run().rows == 1
    assert (local.ids(), local.keys("in")) == ([1, 4], ["in/b.json"])


def test_without_lineage_a_restore_prevents_deleting_but_not_moving(local):
    for is_moved in (False, True):
        zone = local.fresh()
        version = load_two_batches(zone, lineage_columns=False)
        zone.delta().restore(version)
        if is_moved:
            assert zone.run(lineage_columns=False, **get_move_options(zone)).cleaned == 2
        else:
            with pytest.raises(FilesSetAsideError, match="do not show"):
                zone.run(lineage_columns=False, **DELETE)
            assert zone.keys("in") == ["in/a.json", "in/b.json"]


def test_restore_of_a_function_target_prevents_cleaning(local):
    target = f"{local.root}/target"
    options = {"foreach_batch": lambda rows, batch: batch.append(target, rows)}
    load_two_batches(local, **options)
    DeltaTable(target).restore(DeltaTable(target).version() - 1)

    with pytest.raises(FilesSetAsideError, match=r"b\.json"):
        local.run(**options, **DELETE)

    assert local.keys("in") == ["in/b.json"]


@pytest.mark.parametrize("lost_batch", [1, 2])
def test_commit_overwritten_during_the_run_is_detected(zone, lost_batch):
    zone.land("a.json", ids(1))
    zone.land("b.json", ids(2))
    stream = zone.stream(max_files_per_trigger=1, **DELETE)

    def overwrite(event):
        if isinstance(event, BatchCommitted) and event.batch == lost_batch:
            overwrite_commit(zone, event.table_version)

    with pytest.raises(TableError, match="CF_COMMIT_LOST"):
        stream.run(on_event=overwrite)

    assert zone.keys("in") == ["in/a.json", "in/b.json"]
    stream.run()
    stream.retry()
    assert (zone.ids(), zone.keys("in")) == ([1, 2], [])


def test_vacuum_during_a_run_leaves_no_missing_data_file(local, monkeypatch):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", ids(2))
    displace = Committer.displace

    def vacuum_then_displace(committer, parts):
        for key in local.keys("table"):
            os.utime(Path(local.root, key), (1, 1))
        local.delta().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        return displace(committer, parts)

    with monkeypatch.context() as patch:
        patch.setattr(Committer, "displace", vacuum_then_displace)
        with pytest.raises(StorageError, match="VACUUM"):
            local.run()

    assert local.ids() == [1]
    assert (local.run().files, local.ids()) == (1, [1, 2])


def test_only_commits_that_remove_and_read_nothing_are_blind_appends(local):
    def is_blind_append():
        return next(iter(local.delta().history()))["isBlindAppend"]

    write_deltalake(local.table, pa.table({"id": ["0"]}))
    path = local.land("a.json", ids(1))
    local.run()
    assert is_blind_append()
    local.stream().replay(files=[path])
    assert not is_blind_append()
    local.land("b.json", ids(2))
    local.run(**STREAMS["merge"])
    assert not is_blind_append()
