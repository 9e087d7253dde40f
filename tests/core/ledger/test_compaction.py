import shutil

import pytest

from ingest_core import BatchCommitted, CheckpointError
from ingest_core.ledger import ledger, snapshots
from tests.support.zones import ids

CHECKPOINT = "table/_checkpoints/default"


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(snapshots, "BATCHES_APART", 3)
    monkeypatch.setattr(ledger, "LOG_KEPT", 2)


def load(zone, numbers):
    for n in numbers:
        zone.land(f"{n:03}.json", ids(n))
    return zone.run(max_files_per_trigger=1)


def test_log_does_not_grow_and_a_new_host_carries_on(zone, cache, often):
    load(zone, range(20))
    shutil.rmtree(cache)

    assert len(zone.keys(f"{CHECKPOINT}/receipts")) == 5
    assert len(zone.keys(f"{CHECKPOINT}/plans")) == 7
    assert (load(zone, [20]).files, zone.ids()) == (1, list(range(21)))


def test_host_whose_index_is_older_than_the_log_carries_on(local, tmp_path, monkeypatch, often):
    load(local, range(2))
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("INGEST_CACHE_DIR", str(tmp_path / "other"))
        load(local, range(2, 15))

    assert (load(local, [15]).files, local.ids()) == (1, list(range(16)))


def test_run_that_is_overtaken_by_more_than_the_log_doubles_nothing(local, often):
    for n in range(15):
        local.land(f"{n:03}.json", ids(n))
    stream = local.stream(max_files_per_trigger=1)

    def overtake(event):
        if isinstance(event, BatchCommitted) and event.batch == 3:
            stream.run()

    assert (stream.run(on_event=overtake).files, local.ids()) == (3, list(range(15)))


def test_either_snapshot_is_enough_and_none_is_a_refusal(local, cache, often):
    load(local, range(10))
    older, newer = local.keys(f"{CHECKPOINT}/snapshots")
    local.write(newer, b"damaged")
    shutil.rmtree(cache)
    assert local.stream().backlog().files == 0

    local.remove(older)
    shutil.rmtree(cache)
    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_DAMAGED"):
        local.run()


@pytest.mark.parametrize("kept", [0, 4, 11])
def test_table_that_was_rolled_back_is_refused(local, often, kept):
    load(local, range(14))
    for version in range(kept + 1, 15):
        local.remove(f"table/_delta_log/{version:020}.json")

    with pytest.raises(CheckpointError):
        local.run()
