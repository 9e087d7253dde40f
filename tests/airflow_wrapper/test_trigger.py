"""The trigger on an event loop of the test's own. A dictionary stands for Airflow's state store."""

import asyncio
import json
from contextlib import suppress
from datetime import timedelta

import pytest

from airflow_cloudfiles import QueueDepthTrigger
from airflow_cloudfiles.trigger import DeferredWait
from ingest_core import Stream
from tests.support.clock import later
from tests.support.feeds import SqsFeed
from tests.support.zones import ids


class Store:
    def __init__(self):
        self.values = {}

    async def aget(self, key):
        return self.values.get(key)

    async def aset(self, key, value):
        self.values[key] = value


class Enough(Exception):
    pass


@pytest.fixture
def polls(monkeypatch):
    """Start a trigger afresh from what it serialises, and give the events of some polls."""
    store = Store()

    def polls(trigger, count=1):
        restarted = type(trigger)(**json.loads(json.dumps(trigger.serialize()[1])))
        restarted.asset_state_store = store
        events, polls.pauses = [], []

        async def sleep(seconds):
            polls.pauses.append(seconds)
            if len(polls.pauses) == count:
                raise Enough

        async def gather():
            async for event in restarted.run():
                events.append(event.payload)

        monkeypatch.setattr(asyncio, "sleep", sleep)
        with suppress(Enough):
            asyncio.run(gather())
        return events

    return polls


def test_file_that_stays_in_place_fires_once_across_a_restart(local, polls, monkeypatch):
    trigger = QueueDepthTrigger(local.stream())
    local.land("a.json", ids(1))

    assert [event["files"] for event in polls(trigger, 2) + polls(trigger, 3)] == [1]
    local.run()
    later(monkeypatch, hours=1)
    assert polls(trigger, 5) == []


def test_event_that_no_run_followed_comes_again_after_the_cool_down(local, polls, monkeypatch):
    trigger = QueueDepthTrigger(local.stream(), cool_down=timedelta(minutes=5))
    local.land("a.json", ids(1))
    assert len(polls(trigger)) == 1

    later(monkeypatch, minutes=5)
    assert len(polls(trigger, 3)) == 1


@pytest.mark.slow
def test_wait_of_a_few_messages_outlasts_a_restart(s3, polls, monkeypatch):
    feed = SqsFeed(s3)
    trigger = QueueDepthTrigger(feed.started(), min_files=100, max_wait="1 hour")
    for number in range(3):
        feed.land(f"{number}.json", ids(number))
    assert polls(trigger) == []

    later(monkeypatch, hours=1)
    assert [event["files"] for event in polls(trigger)] == [3]


def test_first_run_is_fired_on_an_empty_queue(s3, polls):
    s3.land("old.json", ids(1))

    assert len(polls(QueueDepthTrigger(SqsFeed(s3).stream(), min_files=100))) == 1


def test_watcher_that_cannot_probe_backs_off_and_lets_a_run_show_why(local, polls, monkeypatch):
    local.remove("in")
    trigger = QueueDepthTrigger(local.stream(), poke_interval=30)

    assert (polls(trigger, 5), polls.pauses) == ([], [60, 120, 240, 300, 300])
    later(monkeypatch, minutes=15)
    assert len(polls(trigger)) == 1


def test_task_that_cannot_probe_is_resumed_with_the_cause(local, polls):
    local.remove("in")

    [event] = polls(DeferredWait(stream=local.stream(), deadline=None, memory=None), 100)

    assert (event["status"], event["retryable"], len(polls.pauses)) == ("error", True, 4)
    assert local.source in event["reason"]


def test_probing_opens_nothing_in_the_triggerer(local, polls, monkeypatch):
    local.land("a.json", ids(1))
    monkeypatch.setattr("ingest_core.engine.probes.open_session", None)

    assert len(polls(QueueDepthTrigger(local.stream()))) == 1


def test_it_serialises_the_same_each_time_and_without_secrets():
    def serialised():
        access = {"region": "eu-west-1", "secret_access_key": "hunter2"}
        stream = Stream("s3://in/a", "s3://lake/a", storage_options=access)
        return QueueDepthTrigger(stream=stream, max_wait=timedelta(hours=1)).serialize()

    assert serialised() == serialised() == QueueDepthTrigger(**serialised()[1]).serialize()
    assert "hunter2" not in json.dumps(serialised())
