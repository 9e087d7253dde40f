"""The trigger that waits for files, for a deferred task or an asset's watcher."""

import asyncio
import contextvars
import hashlib
import itertools
import json
import math
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_cloudfiles.fields import TEMPLATE
from airflow_cloudfiles.hook import CloudFilesHook
from airflow_cloudfiles.task import payload_of
from airflow_cloudfiles.unfinished import key_of, last_run_of
from ingest_core import ConfigError, Decision, Duration, FiringRule, IngestError, LastRun, Stream

# These wait for probes. The loop's own few threads are needed by every other trigger.
_PROBES = ThreadPoolExecutor(8, thread_name_prefix="cloudfiles-trigger")
_LONGEST_PAUSE = 300
_MOST_FAILURES = 5


class QueueDepthTrigger(BaseEventTrigger):
    """Fire when `ingest_core.FiringRule` says so. As a watcher, go on doing that.

    The stream's own secrets are left behind, so give credentials as connections.

    :param stream: What to watch.
    :param min_files: Fire at this many files. With neither this nor `min_bytes`, at one.
    :param min_bytes: Fire at this size, such as `500m`. A queue tells no size.
    :param max_wait: Fire when anything has waited this long.
    :param cool_down: The minimum delay after a run that failed or made no progress.
    :param poke_interval: Seconds between probes.
    :param storage_conn_id: See `CloudFilesHook`, also for `source_conn_id` and `queue_conn_id`.
    """

    def __init__(
        self,
        stream: Stream | str,
        *,
        min_files: int | None = FiringRule.min_files,
        min_bytes: int | str | None = FiringRule.min_bytes,
        max_wait: Duration | None = FiringRule.max_wait,
        cool_down: Duration = FiringRule.cool_down,
        poke_interval: float = 30,
        storage_conn_id: str | None = None,
        source_conn_id: str | None = None,
        queue_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not (isinstance(poke_interval, int | float) and poke_interval > 0):
            message = f"Invalid poke_interval {poke_interval!r}: give seconds, more than 0."
            raise ConfigError("CF_INVALID_OPTION", message)
        self.stream = Stream.from_json(stream if isinstance(stream, str) else stream.to_json())
        if TEMPLATE.search(f"{self.stream.source} {self.stream.checkpoint_location}"):
            message = "A trigger renders no template. Give it a stream whose paths are plain."
            raise ConfigError("CF_INVALID_OPTION", message)
        self.rule = FiringRule(
            min_files=min_files, min_bytes=min_bytes, max_wait=max_wait, cool_down=cool_down
        )
        self.poke_interval = poke_interval
        self.connections = {
            "storage_conn_id": storage_conn_id,
            "source_conn_id": source_conn_id,
            "queue_conn_id": queue_conn_id,
        }
        self.memory: str | None = None
        self._failures = 0
        self._last_completion: object = None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        own = {"stream": self.stream.to_json(), "poke_interval": self.poke_interval}
        kind = type(self)
        return f"{kind.__module__}.{kind.__name__}", own | self.rule.to_dict() | self.connections

    async def run(self) -> AsyncIterator[TriggerEvent]:
        store = self.asset_state_store
        digest = hashlib.sha256(json.dumps(self.serialize(), sort_keys=True).encode()).hexdigest()
        key = f"cloudfiles-{digest[:16]}"
        self.memory = stored = await self._quietly(store.aget(key)) if store else None
        while True:
            decision, _ = await self._poll(*await self._read_last_run())
            # Stored before firing. Should the event then be lost, the cool-down brings another.
            if store and self.memory != stored:
                await self._quietly(store.aset(key, stored := self.memory))
            if decision.fire:
                yield TriggerEvent(payload_of(decision))
                if self.task_instance:
                    return
            await asyncio.sleep(self._pause())

    async def _read_last_run(self) -> tuple[LastRun | None, str | None]:
        """Return the last run that this watcher fired, and the revision that was last announced."""
        if not (store := self.asset_state_store):
            return None, None
        last_run = last_run_of(await self._quietly(store.aget(key_of(self.stream))))
        completion = await self._quietly(store.aget(key_of(self.stream, "completed")))
        if not completion:
            return last_run, None
        # A success is passed on once, since runs that this watcher did not fire may follow it.
        if last_run is None and completion != self._last_completion:
            self._last_completion = completion
            last_run = LastRun("succeeded", completion["run"], completion["at"])
        return last_run, completion["revision"]

    async def _quietly(self, call: Any) -> Any:
        """A watcher that raises is restarted at once, without end."""
        try:
            return await call
        except Exception as error:
            self.log.warning("The asset state store failed: %s", error)
            return None

    async def _poll(
        self, last_run: LastRun | None = None, announced_revision: str | None = None
    ) -> tuple[Decision, Exception | None]:
        def check() -> Decision:
            stream = CloudFilesHook(**self.connections).with_access(self.stream)
            return self.rule.check(
                stream, self.memory, last_run, announced_revision=announced_revision, apart=True
            )

        try:
            in_context = contextvars.copy_context().run
            decision = await asyncio.get_running_loop().run_in_executor(_PROBES, in_context, check)
            self._failures, failure = 0, None
        except Exception as error:
            self._failures, failure = self._failures + 1, error
            self.log.warning(
                "The probe failed, and is next tried in %d s: %s", self._pause(), error
            )
            decision = self.rule.decide(None, self.memory, last_run)
        if decision.fire or decision.memory != self.memory:
            self.log.info("%s", decision.reason)
        self.memory = decision.memory
        return decision, failure

    def _pause(self) -> float:
        longest = max(self.poke_interval, _LONGEST_PAUSE)
        return min(self.poke_interval * 2.0 ** min(self._failures, 30), longest)


class DeferredWait(QueueDepthTrigger):
    """For this package's tasks. It also ends at a deadline, and on a probe that keeps failing."""

    trigger_queue_inherited_from_task = True

    def __init__(self, *, deadline: float | None, memory: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deadline = deadline
        self.memory = memory

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path, arguments = super().serialize()
        return path, arguments | {"deadline": self.deadline, "memory": self.memory}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        for poll in itertools.count():
            decision, error = await self._poll()
            left = (self.deadline or math.inf) - time.time()
            retryable = not isinstance(error, IngestError) or error.retryable
            is_mistake = not (retryable or poll)
            if error and (is_mistake or self._failures >= _MOST_FAILURES or left <= 0):
                yield TriggerEvent(
                    {"status": "error", "reason": str(error), "retryable": retryable}
                )
                return
            if decision.fire or left <= 0:
                yield TriggerEvent(payload_of(decision))
                return
            await asyncio.sleep(min(self._pause(), left))
