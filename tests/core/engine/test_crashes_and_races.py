import itertools
import multiprocessing
import os
import random
import shutil
import signal
import time

import pytest
from deltalake import write_deltalake

from ingest_core import Restarted
from tests.support import runner
from tests.support.proxy import proxy
from tests.support.zones import ids


def land_drifting(zone, files):
    for n in range(files):
        zone.land(f"{n:03d}.json", [{"id": 2 * n + i, f"c{n // 3}": n} for i in range(2)])
    return list(range(2 * files))


@pytest.mark.slow
def test_kill_at_every_step_leaves_each_row_once(zone, cache):
    for step in itertools.count():
        here = zone.fresh()
        expected = land_drifting(here, 4)
        here.land("002x.json", "[{")
        stream = here.stream(max_files_per_trigger=3, ignore_corrupt_files=True)

        survived = runner.finish(runner.release(runner.start(stream, die_at=step)))
        if step % 3 == 0:
            shutil.rmtree(cache)
        here.land("001x.json", ids(100))  # sorts into the middle of a batch that may be planned
        stream.run()

        assert here.ids() == [*expected, 100], step
        states = [(file.state, file.rows) for file in stream.file_states()]
        assert sorted(states) == [("loaded", 1), *[("loaded", 2)] * 4, ("set_aside", 0)], step
        if survived:
            assert (survived["batches"], survived["restarts"]) == (2, 1)
            assert step > 30
            break


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_random_kills_leave_each_row_once(zone, cache, workers):
    rng = random.Random(workers)
    stream = zone.stream(max_files_per_trigger=2)
    expected, kills = [], 0
    for round_ in range(10):
        for n in range(20 * round_, 20 * round_ + 20):
            zone.land(f"{rng.random():.6f}-{n}.json", [{"id": n, f"c{round_}": 1}])
            expected.append(n)
        process = runner.release(runner.start(stream, workers))
        time.sleep(rng.uniform(0, 0.2 if workers == 1 else 1.0))
        process.kill()
        kills += runner.finish(process) is None
        if rng.random() < 0.3:
            shutil.rmtree(cache, ignore_errors=True)
    stream.run()

    assert kills
    assert zone.ids() == expected
    assert stream.status().rows == len(expected)


@pytest.mark.parametrize("round_", range(3))
@pytest.mark.parametrize("table_exists", [False, True])
@pytest.mark.sampled
def test_three_racing_runs_load_each_row_once(zone, table_exists, round_):
    earlier = []
    if table_exists:
        zone.land("earlier.json", ids(-1))
        earlier = [-1] * zone.run().rows
    expected = land_drifting(zone, 18)
    # The first round's racers cut the same batches, and later rounds' do not.
    streams = [zone.stream(max_files_per_trigger=2 + round_ * n) for n in range(3)]

    racers = [runner.start(stream) for stream in streams]
    results = [runner.finish(racer) for racer in list(map(runner.release, racers))]

    assert zone.ids() == earlier + expected
    assert sum(result["rows"] for result in results) == len(expected)
    assert len(zone.types()) == 7
    assert streams[0].backlog().files == 0
    assert [commit["operation"] for commit in zone.delta().history()].count("CREATE TABLE") == 1
    written = [key for key in zone.keys("table") if "/part-" in key]
    assert len(written) == len(zone.delta().file_uris())


def test_two_streams_race_into_one_table(zone):
    for name, first in (("a", 0), ("b", 100)):
        for n in range(first, first + 8):
            zone.land(f"{name}/{n}.json", [{"id": n, f"{name}{n // 3}": 1}])
    racers = [
        runner.start(
            zone.stream(source=f"{zone.source}/{name}", name=name, max_files_per_trigger=1)
        )
        for name in "ab"
    ]
    results = [runner.finish(racer) for racer in list(map(runner.release, racers))]

    assert [result["rows"] for result in results] == [8, 8]
    assert zone.ids() == [*range(8), *range(100, 108)]
    assert set(zone.types()) == {"id", "a0", "a1", "a2", "b33", "b34", "b35"}


def test_run_that_is_overtaken_between_batches_carries_on(zone):
    expected = land_drifting(zone, 6)
    overtaken = []

    def overtake(event):
        if getattr(event, "batch", None) == 1:
            overtaken.append(zone.run(max_files_per_trigger=3).files)
            zone.land("late.json", ids(99))

    result = zone.stream(max_files_per_trigger=2).run(on_event=overtake)

    assert (result.files, overtaken) == (2, [4])
    assert zone.ids() == expected


def test_other_writers_may_commit_during_a_run(local):
    expected = land_drifting(local, 4)

    def interfere(event):
        if getattr(event, "batch", None):
            write_deltalake(local.table, local.read().slice(0, 0), mode="append")
            local.delta().optimize.compact()

    local.stream(max_files_per_trigger=1).run(on_event=interfere)

    assert local.ids() == expected


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    "target", ["_delta_log/00000000000000000001", "_delta_log/00000000000000000000"]
)
@pytest.mark.sampled
def test_commit_whose_reply_is_lost_counts_once(s3, target, status):
    expected = land_drifting(s3, 3)
    faults = [("lose reply", status)]

    def rule(method, path):
        return faults.pop() if faults and method == "PUT" and target in path else None

    with proxy(s3.endpoint, rule) as options:
        result = s3.run(storage_options=options, max_files_per_trigger=2)

    assert not faults
    assert result.rows == len(expected)
    assert s3.ids() == expected


@pytest.mark.parametrize("target", ["stream.json", "_schemas", "plans", "receipts"])
@pytest.mark.sampled
def test_checkpoint_write_whose_reply_is_lost_is_not_taken_for_a_rivals(s3, target):
    expected = land_drifting(s3, 2)
    faults = [("lose reply", 500)]

    def rule(method, path):
        return faults.pop() if faults and method == "PUT" and target in path else None

    with proxy(s3.endpoint, rule) as options:
        assert s3.run(storage_options=options).rows == len(expected)

    assert not faults
    assert s3.ids() == expected


def test_killed_worker_is_replaced_and_loses_nothing(local):
    expected = land_drifting(local, 30)
    others = set(multiprocessing.active_children())  # such as the probes of earlier tests

    def kill_a_worker(event):
        if getattr(event, "batch", None) == 1:
            os.kill((set(multiprocessing.active_children()) - others).pop().pid, signal.SIGKILL)

    local.stream(max_files_per_trigger=1, schema="id INT").run(workers=2, on_event=kill_a_worker)

    assert local.ids() == expected


def test_column_that_another_stream_adds_first_keeps_that_streams_type(local):
    local.land("a/1.json", ids(1))
    mine = local.stream(source=f"{local.source}/a", infer_column_types=True)
    mine.run()
    local.land("a/2.json", [{"id": 2, "x": 5, "y": 6}])
    local.land("b/3.json", [{"id": 3, "x": "text"}])

    def rival(event):
        if isinstance(event, Restarted):
            local.run(source=f"{local.source}/b", name="b")

    mine.run(on_event=rival)

    assert local.column("x") == [None, "5", "text"]
