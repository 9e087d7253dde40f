import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ingest_core import CheckpointError, ConfigError
from ingest_core.ledger import snapshots
from tests.support.proxy import proxy
from tests.support.zones import ids

CHECKPOINT = "table/_checkpoints/default"


def load_batches(zone, numbers, **options):
    for n in numbers:
        zone.land(f"{n:03d}.json", ids(n))
    return zone.run(max_files_per_trigger=1, **options)


def test_new_host_with_an_empty_disk_carries_on(zone, cache):
    load_batches(zone, range(3))
    shutil.rmtree(cache)

    assert load_batches(zone, [3]).files == 1
    assert zone.ids() == [0, 1, 2, 3]


def test_host_that_missed_batches_catches_up(zone, tmp_path, monkeypatch):
    for turn, host in enumerate("abab"):
        monkeypatch.setenv("INGEST_CACHE_DIR", str(tmp_path / host))
        assert load_batches(zone, [2 * turn, 2 * turn + 1]).files == 2

    assert zone.ids() == list(range(8))


def test_new_host_reads_the_snapshot_and_only_the_tail_of_the_log(s3, cache, monkeypatch):
    monkeypatch.setattr(snapshots, "BATCHES_APART", 3)
    load_batches(s3, range(11))
    shutil.rmtree(cache)
    requests = []

    with proxy(s3.endpoint, lambda method, path: requests.append(path)) as options:
        status = s3.stream(storage_options=options).status()

    assert (status.batches, status.files, status.rows) == (11, 11, 11)
    assert sum("/receipts/0" in path.partition("?")[0] for path in requests) == 2
    assert len(s3.keys(f"{CHECKPOINT}/snapshots")) == 2


def test_damaged_snapshots_are_passed_over(local, cache, monkeypatch):
    monkeypatch.setattr(snapshots, "BATCHES_APART", 2)
    load_batches(local, range(5))
    for key in local.keys(f"{CHECKPOINT}/snapshots"):
        local.write(key, Path(local.root, key).read_bytes()[:2000])
    shutil.rmtree(cache)

    assert load_batches(local, [5]).files == 1


@pytest.mark.parametrize("pattern", ["*.sst", "MANIFEST*", "CURRENT"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"x" * 999)])
def test_damaged_local_index_is_rebuilt(local, cache, pattern, harm):
    load_batches(local, range(2))
    load_batches(local, [2])
    victims = list(cache.rglob(pattern))
    harm(min(victims))

    assert load_batches(local, [3]).files == 1
    assert local.ids() == [0, 1, 2, 3]


def test_cache_folder_need_not_be_writable(local, cache):
    cache.write_text("not a folder")

    assert [load_batches(local, [n]).files for n in range(2)] == [1, 1]


def test_deleted_checkpoint_is_refused(zone):
    load_batches(zone, range(2))
    zone.remove(CHECKPOINT)

    with pytest.raises(CheckpointError, match=r"CF_CHECKPOINT_MISSING.*double every row"):
        zone.run()

    assert zone.ids() == [0, 1]
    assert zone.keys(CHECKPOINT) == []


@pytest.mark.parametrize("damage", ["deleted", "garbled"])
def test_damaged_log_is_refused(zone, cache, damage):
    load_batches(zone, range(3))
    receipt = zone.keys(f"{CHECKPOINT}/receipts")[1]
    zone.remove(receipt) if damage == "deleted" else zone.write(receipt, b"{")
    shutil.rmtree(cache)

    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_DAMAGED"):
        zone.run()

    assert zone.ids() == [0, 1, 2]


def test_checkpoint_of_a_newer_format_is_refused(local):
    load_batches(local, [0])
    identity = json.loads(Path(local.root, CHECKPOINT, "stream.json").read_text())
    assert identity["format_version"] == 4
    local.write(f"{CHECKPOINT}/stream.json", b'{"format_version": 5}')

    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_TOO_NEW"):
        local.run()


def test_checkpoint_pointed_at_another_source_is_refused(zone):
    load_batches(zone, [0])
    zone.write("other/000.json", b'{"id": 1}')

    with pytest.raises(CheckpointError, match="CF_SOURCE_DIRECTORY_CHANGED"):
        zone.run(source=f"{zone.root}/other")

    zone.run(source=f"{zone.root}/other", name="other")
    assert zone.ids() == [0, 1]


@pytest.mark.parametrize("other_exists", [False, True])
def test_checkpoint_pointed_at_another_table_is_refused(local, other_exists):
    load_batches(local, [0], checkpoint=f"{local.root}/state")
    if other_exists:
        write_deltalake(f"{local.root}/other", pa.table({"id": ["7"]}))

    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_MISMATCH"):
        local.run(table=f"{local.root}/other", checkpoint=f"{local.root}/state")


def test_table_whose_log_was_rolled_back_is_refused(local):
    load_batches(local, range(3))
    for version in (2, 3):
        local.remove(f"table/_delta_log/{version:020d}.json")

    with pytest.raises(CheckpointError, match="has no record of it"):
        local.run()


def test_deleting_table_and_checkpoint_starts_afresh_despite_the_cache(zone):
    load_batches(zone, range(2))
    zone.remove("table")

    assert zone.run().files == 2


def test_table_and_checkpoint_restored_from_a_backup_carry_on(local):
    load_batches(local, [0])
    shutil.copytree(local.table, f"{local.root}/backup")
    load_batches(local, [1, 2])
    local.remove("table")
    shutil.copytree(f"{local.root}/backup", local.table)

    assert local.run().files == 2
    assert local.ids() == [0, 1, 2]


def test_table_may_move_with_its_checkpoint(local):
    load_batches(local, [0])
    local.table = shutil.move(local.table, f"{local.root}/moved")

    assert load_batches(local, [1]).files == 1


def test_stream_survives_table_maintenance(local, cache):
    load_batches(local, range(3))
    local.delta().optimize.compact()
    local.delta().alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    local.delta().create_checkpoint()
    local.delta().cleanup_metadata()
    local.delta().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    shutil.rmtree(cache)

    assert load_batches(local, [3]).files == 1
    assert local.ids() == [0, 1, 2, 3]


def test_probes_work_during_a_run_and_write_nothing(zone):
    for n in range(3):
        zone.land(f"{n}.json", ids(n))
    stream, seen = zone.stream(max_files_per_trigger=1), []

    def probe(event):
        before = zone.keys("table")
        seen.append((stream.status().files, stream.backlog().files))
        assert zone.keys("table") == before

    stream.run(on_event=probe)

    assert seen == [(0, 3), (1, 2), (2, 1), (3, 0)]


def test_run_stops_if_its_table_is_wiped_and_started_afresh(local):
    for n in range(3):
        local.land(f"{n}.json", ids(n))

    def start_afresh(event):
        if getattr(event, "batch", None):
            local.remove("table")
            local.run()

    with pytest.raises(CheckpointError, match="replaced during this run"):
        local.stream(max_files_per_trigger=1).run(on_event=start_afresh)

    assert local.ids() == [0, 1, 2]


def test_lost_list_of_excluded_files_is_refused(local, cache):
    load_batches(local, [0], include_existing_files=False)
    local.remove(f"{CHECKPOINT}/notes")
    shutil.rmtree(cache)

    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_DAMAGED"):
        local.run()


def test_checkpoint_that_vacuum_would_delete_is_refused(local):
    with pytest.raises(ConfigError, match="VACUUM"):
        local.run(checkpoint=f"{local.table}/state")
