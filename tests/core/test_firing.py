"""When to fire, on real sources with a moved clock."""

import os
import socket
import time
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import Backlog, ConfigError, FiringRule, LastRun, StorageError, firing
from tests.support.clock import later
from tests.support.feeds import SqsFeed
from tests.support.zones import ids


class Watch:
    def __init__(self, stream, monkeypatch, **rule):
        self.stream, self.rule, self.memory = stream, FiringRule(**rule), None
        self.monkeypatch = monkeypatch

    def poll(self, after=0, last_run=None):
        later(self.monkeypatch, seconds=after)
        decision = self.rule.check(self.stream, self.memory, last_run)
        self.memory, self.reason = decision.memory, decision.reason
        return decision.fire


@pytest.fixture
def watch(monkeypatch):
    return lambda stream, **rule: Watch(stream, monkeypatch, **rule)


@pytest.fixture(params=["listing", "queue"])
def feed(request):
    """Something to land files in, whose stream has made its first run."""
    if request.param == "listing":
        return request.getfixturevalue("local")
    feed = SqsFeed(request.getfixturevalue("s3"))
    feed.started()
    return feed


@pytest.mark.sampled
def test_file_that_stays_in_place_fires_once(feed, watch):
    watching = watch(feed.stream())
    assert not watching.poll()
    feed.land("a.json", ids(1))

    assert [watching.poll(), watching.poll(after=10)] == [True, False]
    feed.stream().run()
    assert [watching.poll(after=100) for _ in range(3)] == [False] * 3
    assert watching.reason == "No files are waiting."

    feed.land("b.json", ids(2))
    assert watching.poll()


@pytest.mark.slow
def test_backlog_that_remains_fires_again_ever_more_slowly(feed, watch):
    watching = watch(feed.stream())
    feed.land("a.json", ids(1))
    assert watching.poll()

    for pause in (60, 120, 240, 480, 960, 1800, 1800):
        assert [watching.poll(after=pause - 10), watching.poll(after=10)] == [False, True]


@pytest.mark.slow
def test_run_that_gets_somewhere_ends_the_back_off(feed, watch):
    watching = watch(feed.stream())
    feed.land("a.json", ids(1))
    assert all(watching.poll(after=pause) for pause in (0, 60, 120, 240))
    feed.stream().run()
    feed.land("b.json", ids(2))

    assert [watching.poll(), watching.poll(after=60)] == [False, True]


def test_long_run_that_keeps_committing_is_not_fired_on(local, watch):
    for number in range(6):
        local.land(f"{number}.json", ids(number))
    watching, fired = watch(local.stream()), []
    assert watching.poll()

    stream = local.stream(max_files_per_trigger=1)
    stream.run(on_event=lambda _: fired.append(watching.poll(after=45)))

    assert fired == [False] * 7


def test_few_files_fire_once_max_wait_has_passed(feed, watch):
    watching = watch(feed.stream(), min_files=100, max_wait=timedelta(minutes=10))
    for number in range(3):
        feed.land(f"{number}.json", ids(number))

    assert [watching.poll(), watching.poll(after=300)] == [False, False]
    assert "3 " in watching.reason
    assert "A run starts at 100 files or in 5 minutes" in watching.reason
    assert watching.poll(after=300)


def test_wait_of_a_listed_file_counts_from_its_arrival_even_with_no_memory(local):
    path = local.land("a.json", ids(1))
    rule = FiringRule(min_files=100, max_wait="1 hour")
    assert not rule.check(local.stream()).fire

    os.utime(path, (0, time.time() - 3_700))
    assert rule.check(local.stream()).fire


def test_file_dated_in_the_future_does_not_wait_for_ever(local, watch):
    os.utime(local.land("a.json", ids(1)), (0, time.time() + 10**7))
    watching = watch(local.stream(), min_files=100)

    assert [watching.poll(), watching.poll(after=900)] == [False, True]


@pytest.mark.parametrize("threshold", [{"min_files": 3}, {"min_bytes": 30}])
def test_threshold_fires_when_it_is_reached(local, watch, threshold):
    watching, fired = watch(local.stream(), max_wait=None, **threshold), []
    for number in range(3):
        local.land(f"{number}.json", ids(number))
        fired.append(watching.poll(after=10**6))

    assert fired == [False, False, True]


def test_size_that_a_queue_cannot_tell_strands_nothing(s3):
    feed = SqsFeed(s3)
    stream = feed.started()
    feed.land("a.json", ids(1))

    assert not FiringRule(min_bytes="1g").check(stream).fire
    assert FiringRule(min_bytes="1g", max_wait=None).check(stream).fire


def test_first_listing_and_backfill_fire_on_an_empty_queue(s3, watch):
    feed = SqsFeed(s3)
    s3.land("old.json", ids(1))
    watching = watch(feed.stream(), min_files=100)

    assert watching.poll()
    assert "no complete listing" in watching.reason
    feed.stream().run()
    assert [watching.poll(), watching.poll(after=86_400)] == [False, True]
    assert "backfill" in watching.reason


def test_listing_on_every_start_is_no_reason_to_start(s3, watch):
    watching = watch(SqsFeed(s3).started(list_on_start=True))

    assert [watching.poll(), watching.poll(after=86_400)] == [False, True]


def test_failed_run_is_followed_by_another_even_with_nothing_waiting(local, watch):
    watching, failed = watch(local.stream()), LastRun("failed", "a", time.time())

    assert [watching.poll(after, failed) for after in (0, 60)] == [False, True]
    assert not watching.poll(3_600, LastRun("in flight", "b"))
    assert not watching.poll(3_600, LastRun("succeeded", "b", time.time()))


def test_store_that_hangs_holds_up_no_poll_and_strands_nothing(s3, watch, monkeypatch):
    monkeypatch.setattr(firing, "PROBE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        endpoint = f"http://127.0.0.1:{mute.getsockname()[1]}"
        watching = watch(s3.stream(source_storage_options={"endpoint": endpoint}))

        fired = [watching.poll(after) for after in (0, 900, 450, 450)]

    assert fired == [False, True, False, True]
    assert "could not be counted" in watching.reason


def test_probe_takes_no_message_writes_nothing_and_needs_no_cache(s3, monkeypatch, tmp_path):
    feed = SqsFeed(s3)
    stream = feed.started()
    feed.land("a.json", ids(1))
    before = s3.keys("")
    monkeypatch.setenv("INGEST_CACHE_DIR", str(tmp_path / "another host"))

    assert FiringRule().check(stream).fire
    assert (feed.visible(), s3.keys("")) == (True, before)


def test_probe_in_another_process_gives_the_same_answers_and_errors(local):
    local.land("a.json", ids(1))
    assert FiringRule().check(local.stream(), apart=True).backlog == Backlog(1, 10)

    local.remove("in")
    with pytest.raises(StorageError, match=local.source):
        FiringRule().check(local.stream(), apart=True)


@pytest.mark.parametrize("memory", ["", "nonsense", "[]", '{"tries": "x"}'])
def test_memory_that_cannot_be_read_is_as_none(memory):
    assert FiringRule().decide(Backlog(1, 1), memory).fire


@pytest.mark.parametrize(
    "rule",
    [{"min_files": 0}, {"min_bytes": "much"}, {"max_wait": -1}, {"cool_down": None}],
)
def test_wrong_rule_is_refused_by_name(rule):
    with pytest.raises(ConfigError, match=next(iter(rule))):
        FiringRule(**rule)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=150),
    st.integers(1, 50),
    st.booleans(),
)
def test_no_file_is_stranded_and_no_two_firings_are_close(polls, min_files, is_queue):
    """At each poll some files land, and a run that is fired on either works or is lost."""
    rule = FiringRule(min_files=min_files, max_wait=300, cool_down=90)
    memory, files, batch, lost_at, now = None, 0, 0, None, 10**9
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(firing, "time", type("Clock", (), {"time": lambda: now}))
        for landing, works in [*polls, *[(0, True)] * 61]:
            now, files = now + 30, files + landing
            backlog = Backlog(files, None if is_queue else files, batch=batch)
            decision = rule.decide(backlog, memory)
            memory = decision.memory
            if decision.fire:
                assert files
                assert lost_at is None or now - lost_at >= 90
                files, batch, lost_at = (0, batch + 1, None) if works else (files, batch, now)

    assert files == 0
