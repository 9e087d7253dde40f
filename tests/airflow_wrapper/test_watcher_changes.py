"""The trigger after changes outside Airflow. A dictionary stands for Airflow's state store."""

import asyncio
import time

from airflow_cloudfiles import QueueDepthTrigger
from airflow_cloudfiles.trigger import DeferredWait
from airflow_cloudfiles.unfinished import key_of
from ingest_core import FiringRule
from tests.airflow_wrapper.test_trigger import Store
from tests.support.zones import ids


def poll_once(trigger, store=None):
    """Return whether the trigger fires before its first sleep."""

    async def get_first_event():
        return await anext(trigger.run())

    def stop_polling():
        raise TimeoutError

    trigger.asset_state_store, trigger._pause = store, stop_polling
    try:
        return bool(asyncio.run(get_first_event()))
    except TimeoutError:
        return False


def complete_run(local, store):
    local.run()
    completion = {"run": "run", "at": time.time(), "revision": local.stream().status().revision}
    store.values[key_of(local.stream(), "completed")] = completion


def test_watcher_fires_after_a_replay_from_the_shell(local):
    trigger, store = QueueDepthTrigger(local.stream()), Store()
    local.land("a.json", ids(1))
    complete_run(local, store)
    assert not poll_once(trigger, store)

    local.stream().replay(glob="*")

    assert poll_once(trigger, store)


def test_watcher_fires_just_after_a_successful_run(local):
    trigger, store = QueueDepthTrigger(local.stream()), Store()
    local.land("a.json", ids(1))
    assert poll_once(trigger, store)
    complete_run(local, store)

    local.land("b.json", ids(2))

    assert poll_once(trigger, store)


def test_deferred_task_resumes_after_a_run_from_the_shell(local):
    memory = FiringRule().check(local.stream()).memory
    trigger = DeferredWait(stream=local.stream(), deadline=None, memory=memory, cool_down=0)
    assert not poll_once(trigger)

    local.land("a.json", ids(1))
    local.run()

    assert poll_once(trigger)
