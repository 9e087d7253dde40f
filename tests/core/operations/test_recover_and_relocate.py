import os
import shutil
import time

import pytest

from ingest_core import CheckpointError, ConfigError, FilesSetAsideError, Stream
from tests.support import runner
from tests.support.zones import ids

CHECKPOINT = "table/_checkpoints"


def lost(zone, **options):
    for number in range(3):
        zone.land(f"d/{number}.json", ids(number, number + 10))
    stream = zone.stream(max_files_per_trigger=2, **options)
    stream.run()
    zone.remove(CHECKPOINT)
    zone.land("new.json", ids(99))
    return stream


LOADED = [0, 1, 2, 10, 11, 12]


def test_lost_checkpoint_is_rebuilt_from_the_table_alone(zone):
    stream = lost(zone, infer_column_types=True)
    with pytest.raises(CheckpointError, match="ingest recover"):
        stream.run()
    found = Stream.from_table(zone.table, storage_options=zone.storage_options)

    assert (found.recover(dry_run=True).waiting, zone.keys(CHECKPOINT)) == (1, [])
    result = found.recover()

    assert (found.infer_column_types, result.files, result.rows) == (True, 3, 6)
    assert (stream.run().files, zone.ids()) == (1, [*LOADED, 99])
    assert not stream.recover().was_lost
    assert (stream.replay(glob="d/1.json").rows_removed, zone.ids()) == (2, [*LOADED, 99])


@pytest.mark.parametrize("damage", ["receipts", "stream.json"])
def test_damaged_checkpoint_is_rebuilt(local, cache, damage):
    local.land("a.json", ids(1))
    local.run()
    local.remove(f"{CHECKPOINT}/default/{damage}")
    local.write(f"{CHECKPOINT}/default/{damage}" + "/x" * (damage == "receipts"), b"{")

    assert Stream.from_table(local.table).recover().files == 1

    assert local.run().files == 0
    shutil.rmtree(cache)
    assert (local.run().files, local.ids()) == (0, [1])


@pytest.mark.parametrize("has_log", [True, False])
def test_files_that_changed_went_or_lost_their_rows_are_told_of(local, has_log):
    stream = lost(local)
    if not has_log:
        local.expire_log()
    time.sleep(0.02)
    local.land("d/0.json", ids(5))
    local.remove("in/d/1.json")
    local.land("early.json", ids(98))
    os.utime(f"{local.source}/early.json", (1, 1))

    result = stream.recover()

    expected = (0, []) if has_log else (2, [f"{local.source}/early.json"])
    assert (result.set_aside, result.without_rows_files) == expected
    local.land("d/1.json", ids(1, 11))
    with pytest.raises(FilesSetAsideError):
        stream.run()
    assert local.ids() == [*LOADED, *[98] * has_log, 99]
    assert stream.explain("d/0.json")[0].code == "CF_FILE_CHANGED"


def test_files_left_out_stay_out_and_other_streams_rows_are_not_taken(local):
    local.land("a/old.json", ids(0))
    os.utime(f"{local.source}/a/old.json", (1, 1))
    mine = local.stream(source=f"{local.source}/a", include_existing_files=False)
    mine.run()
    local.land("a/1.json", ids(1))
    local.land("b/2.json", ids(2))
    mine.run(), local.run(source=f"{local.source}/b", name="b")
    local.remove(f"{CHECKPOINT}/default")

    result = mine.recover()

    assert (result.files, result.excluded, mine.run().files, local.ids()) == (1, 1, 0, [1, 2])


def test_archived_files_can_be_replayed_after_recovery(local):
    stream = lost(
        local, clean_source="MOVE", move_destination=f"{local.root}/old", retention_duration="0"
    )
    stream.recover()

    assert (stream.replay(glob="d").rows_removed, local.ids()) == (6, LOADED)


def test_recovery_is_refused_where_it_would_load_files_twice(local):
    with pytest.raises(CheckpointError, match="do not name their files"):
        lost(local.fresh(), lineage_columns=False).recover()
    with pytest.raises(CheckpointError, match="dropped _source_file"):
        lost(local.fresh(), transform=lambda rows: rows.select(["id"])).recover()
    with pytest.raises(CheckpointError, match="no batch of this stream"):
        local.fresh().stream().recover()
    stream = lost(local)
    shutil.copytree(local.source, moved := f"{local.root}/moved")
    with pytest.raises(CheckpointError, match="moved-from"):
        local.stream(source=moved).recover()

    local.stream(source=moved).recover(moved_from=stream.source)

    assert (local.run(source=moved).files, local.ids()) == (1, [*LOADED, 99])


@pytest.mark.slow
def test_kill_at_every_step_of_a_recovery(local):
    for zone, stream in runner.at_each_step(local, lost, ("recover", {})):
        stream.recover()
        assert (stream.run().files, zone.ids()) == (1, [*LOADED, 99])


def test_source_that_moved_to_a_bucket_is_not_loaded_again(local, s3):
    for zone in (local, s3):
        zone.land("d/a.json", ids(1))
    local.run()
    s3.land("b.json", ids(2))
    moved = local.stream(source=s3.source, storage_options=s3.storage_options)
    with pytest.raises(CheckpointError, match="ingest relocate"):
        moved.run()

    result = moved.relocate()

    assert (result.known, result.new, moved.run().files, local.ids()) == (1, 1, 1, [1, 2])
    s3.land("d/a.json", ids(3))
    moved.replay(files=[f"{local.source}/d/a.json"])
    assert local.ids() == [2, 3]
    with pytest.raises(CheckpointError):
        local.run()


def test_folder_a_level_too_high_is_refused(local):
    local.land("a.json", ids(1))
    local.run()
    shutil.copytree(local.source, f"{local.root}/moved/in")

    with pytest.raises(ConfigError, match="would be loaded again"):
        local.stream(source=f"{local.root}/moved").relocate()

    assert local.run().files == 0


def test_place_that_has_none_of_the_files_needs_saying_so(local):
    local.land("a.json", ids(1))
    local.run()
    os.mkdir(empty := f"{local.root}/new")

    with pytest.raises(ConfigError, match="without-files"):
        local.stream(source=empty).relocate()

    assert local.stream(source=empty).relocate(without_files=True).known == 0


def test_file_under_a_cleaned_name_is_not_taken_for_loaded_and_deleted(local):
    stream = local.stream(clean_source="DELETE", retention_duration="0")
    local.land("a.json", ids(1))
    stream.run()
    os.utime(local.land("a.json", ids(2)), (1, 1))
    local.remove(CHECKPOINT)

    assert (stream.recover().set_aside, stream.run().cleaned) == (1, 0)
    stream.with_options({"on_change": "append"}).retry()

    assert local.ids() == [1, 2]


def test_touch_after_a_recovery_appends_nothing(local):
    stream = lost(local, on_change="append")
    local.expire_log()
    stream.recover()
    os.utime(f"{local.source}/d/0.json", (5, 5))

    with pytest.raises(FilesSetAsideError, match="knew its bytes"):
        stream.run()

    assert (stream.run().batches, local.ids()) == (0, [*LOADED, 99])


def test_glob_that_is_widened_after_a_recovery_loads_nothing_twice(local):
    lost(local)
    local.stream(source=f"{local.source}/*/0.json").recover()

    assert (local.run().files, local.ids()) == (1, [*LOADED, 99])


def test_checkpoint_that_is_only_elsewhere_is_named_and_not_rebuilt(local):
    local.land("a.json", ids(1))
    local.run(checkpoint=f"{local.root}/state")

    with pytest.raises(CheckpointError, match="/state"):
        Stream.from_table(local.table)
    with pytest.raises(CheckpointError, match="not lost"):
        local.stream().recover()
