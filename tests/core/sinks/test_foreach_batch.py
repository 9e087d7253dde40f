import pytest
from deltalake import write_deltalake

from ingest_core import CheckpointError, FilesSetAsideError, FunctionError
from tests.support import runner
from tests.support.zones import ids

COPY = "tests.support.functions:copy_beside_source"


def test_repeat_has_the_same_id_and_rows_whatever_has_become_of_the_files(zone):
    calls = []

    def take(rows, batch):
        calls.append((batch.id, rows))
        assert len(calls) > 1

    stream = zone.stream(foreach_batch=take)
    zone.land("a.json", ids(1, 2))
    zone.land("bad.json.gz", b"\x1f\x8b")
    with pytest.raises(FunctionError, match="batch 1") as failure:
        stream.run()
    zone.remove("in/a.json")
    zone.land("0.json", [{"id": 3, "new": 1}])
    stream.dismiss()

    stream.run(), stream.run()

    assert isinstance(failure.value.__cause__, AssertionError)
    assert calls[0] == calls[1]
    assert [(id_, rows["id"].to_pylist()) for id_, rows in calls[1:]] == [
        (1, ["1", "2"]),
        (3, ["3"]),
    ]
    assert not [key for key in zone.keys("table") if "/part-" in key or "table/_delta_log" in key]


def test_appends_are_made_once_each_and_a_fresh_checkpoint_does_not_collide(zone):
    failures = [RuntimeError()]

    def take(rows, batch):
        batch.append(zone.table, rows[:1])
        batch.append(zone.table, rows[1:])
        if failures:
            raise failures.pop()

    zone.land("a.json", ids(1, 2))
    with pytest.raises(FunctionError):
        zone.run(foreach_batch=take)
    zone.run(foreach_batch=take)
    assert zone.ids() == [1, 2]

    zone.remove("table/_checkpoints")
    zone.run(foreach_batch=take, allow_reload=True)
    assert zone.ids() == [1, 1, 2, 2]


def test_transaction_guards_a_write_of_ones_own(local):
    def take(rows, batch):
        for _ in range(2):
            if not batch.is_in(table := local.delta()):
                write_deltalake(table, rows, mode="append", commit_properties=batch.transaction)

    local.land("a.json", ids(1))
    local.run(name="maker")
    local.run(foreach_batch=take, allow_reload=True)

    assert local.ids() == [1, 1]


def test_file_that_grows_is_not_handed_over_twice(local):
    local.land("a.json", ids(1))
    local.run(foreach_batch=COPY)
    local.land("a.json", ids(1, 2))
    local.run(foreach_batch=COPY)
    local.land("a.json", ids(3))

    with pytest.raises(FilesSetAsideError, match="has changed"):
        local.run(foreach_batch=COPY)
    with pytest.raises(CheckpointError, match="foreach_batch"):
        local.run()
    assert local.ids() == [1, 2]


@pytest.mark.slow
def test_kill_at_every_step_gives_each_row_once(local):
    def prepare(zone):
        zone.land("a.json", ids(1, 2))
        return zone.stream(foreach_batch=COPY)

    for zone, stream in runner.at_each_step(local, prepare):
        zone.land("0.json", ids(0))
        stream.run()
        assert zone.ids() == [0, 1, 2]


def test_racing_runs_give_each_row_once(zone):
    for number in range(8):
        zone.land(f"{number}.json", [{"id": number, f"c{number // 3}": 1}])
    stream = zone.stream(foreach_batch=COPY, max_files_per_trigger=1)

    runner.race(*(runner.start(stream) for _ in range(3)))

    assert zone.ids() == list(range(8))


async def never_awaited(rows, batch):
    batch.append("nowhere", rows)


def never_iterated(rows, batch):
    yield batch.append("nowhere", rows)


@pytest.mark.parametrize("function", [never_awaited, never_iterated])
def test_function_whose_body_does_not_run_loses_no_batch(local, function):
    local.land("a.json", ids(1))

    with pytest.raises(FunctionError, match="none of its work"):
        local.run(foreach_batch=function)
    local.run(foreach_batch=COPY)

    assert local.ids() == [1]
