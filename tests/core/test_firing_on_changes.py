"""The firing rule and changes to the table, and the cooldown after each kind of run."""

import time

import pytest

from ingest_core import FiringRule, LastRun
from tests.support.clock import later
from tests.support.feeds import SqsFeed
from tests.support.zones import ids


class Poller:
    def __init__(self, stream, **rule):
        self.stream, self.rule, self.memory = stream, FiringRule(**rule), None

    def poll(self, last_run=None, **arguments):
        decision = self.rule.check(self.stream, self.memory, last_run, **arguments)
        self.memory = decision.memory
        return decision.fire


@pytest.fixture(params=["listing", "queue"])
def feed(request):
    if request.param == "listing":
        return request.getfixturevalue("local")
    feed = SqsFeed(request.getfixturevalue("s3"))
    feed.started()
    return feed


def load_file(feed, number):
    feed.land(f"{number}.json", ids(number))
    feed.stream().run()
    return feed.stream().status().revision


def make_run(state):
    return LastRun(state, "run", time.time())


@pytest.mark.sampled
def test_replay_fires_until_its_revision_is_announced(feed, monkeypatch):
    poller, revision = Poller(feed.stream(), min_files=100), load_file(feed, 1)
    assert not poller.poll(announced_revision=revision)

    feed.stream().replay(glob="*")

    assert [poller.poll(announced_revision=revision) for _ in range(2)] == [True, False]
    later(monkeypatch, seconds=61)
    assert poller.poll(announced_revision=revision)
    later(monkeypatch, seconds=200)
    assert not poller.poll(announced_revision=feed.stream().status().revision)


@pytest.mark.sampled
def test_external_change_fires_once_if_the_announced_revision_is_unknown(feed, monkeypatch):
    poller = Poller(feed.stream())
    assert not poller.poll()

    load_file(feed, 1)

    assert poller.poll()
    later(monkeypatch, seconds=200)
    assert not poller.poll()


def test_successful_run_that_records_no_revision_is_not_repeated(local, monkeypatch):
    poller = Poller(local.stream())
    load_file(local, 1)
    assert poller.poll(announced_revision="")

    last_run = make_run("succeeded")
    later(monkeypatch, hours=1)

    assert [poller.poll(last_run, announced_revision="") for _ in range(2)] == [False, False]


def test_continuous_external_run_delays_firing_for_at_most_max_wait(local, monkeypatch):
    poller, revision = Poller(local.stream(), max_wait=100), load_file(local, 0)
    fired = [poller.poll(announced_revision=revision)]
    for number in range(1, 6):
        load_file(local, number)
        local.land(f"{number + 1}.json", ids(number + 1))
        later(monkeypatch, seconds=40)
        fired.append(poller.poll(announced_revision=revision))

    assert fired == [False] * 5 + [True]


@pytest.mark.slow
def test_idle_queue_probe_does_not_open_the_table_again(s3, monkeypatch):
    feed = SqsFeed(s3)
    poller = Poller(feed.started())
    revision = load_file(feed, 1)
    poller.poll(announced_revision=revision)
    monkeypatch.setattr("ingest_core.engine.session.Session", None)

    assert not poller.poll(announced_revision=revision)


@pytest.mark.parametrize(
    ("state", "is_loaded", "expected"),
    [("succeeded", True, True), ("succeeded", False, False), ("failed", True, False)],
)
@pytest.mark.sampled(every=4)
def test_cooldown_follows_only_a_run_that_failed_or_made_no_progress(
    feed, state, is_loaded, expected
):
    poller = Poller(feed.stream())
    feed.land("a.json", ids(1))
    assert poller.poll()
    if is_loaded:
        feed.stream().run()
    feed.land("b.json", ids(2))

    assert poller.poll(make_run(state)) is expected


def test_memory_of_the_previous_release_keeps_its_cooldown(local):
    local.land("a.json", ids(1))
    memory = f'{{"files":1,"batch":0,"cooling_since":{time.time()},"tries":2}}'

    assert "Backing off" in FiringRule().check(local.stream(), memory).reason
