"""How a watcher learns the result of a run that it fired, which Airflow does not tell it.

A failed run may have committed rows that nothing has announced, and left no backlog to fire on.
So a task leaves a mark in the state store of each asset that triggered it, until it succeeds.
It then stores the revision that it announced.
"""

import hashlib
import logging
import time
from collections.abc import Callable
from typing import Any, Literal

from airflow.sdk import Asset, Context
from airflow.sdk.execution_time.context import AssetStateStoreAccessor

from ingest_core import LastRun, Stream

_SECONDS_APART = 10


def key_of(stream: Stream, kind: Literal["unfinished", "completed"] = "unfinished") -> str:
    digest = hashlib.sha256(stream.checkpoint_location.encode()).hexdigest()
    return f"cloudfiles-{kind}-{digest[:16]}"


def last_run_of(mark: Any) -> LastRun | None:
    """A run that is still at work renews its mark, which starts the cool-down again."""
    return LastRun("failed", mark["run"], mark["at"]) if mark else None


class Mark:
    def __init__(self, stream: Stream, context: Context) -> None:
        assets = (a for a in context["triggering_asset_events"] if isinstance(a, Asset))
        self._stores = [AssetStateStoreAccessor(name=asset.name) for asset in assets]
        self._key = key_of(stream)
        self._completion_key = key_of(stream, "completed")
        self._run = context["run_id"]
        self._renewed_at = 0.0

    def renew(self) -> None:
        if (now := time.time()) > self._renewed_at + _SECONDS_APART:
            self._renewed_at = now
            self._in_each(lambda store: store.set(self._key, {"run": self._run, "at": now}))

    def complete(self, revision: str | None, context: Context | None = None) -> None:
        """Record that downstream is up to date with `revision`, and remove the mark."""
        completion: Any = {"run": self._run, "at": time.time(), "revision": revision or ""}
        self._in_each(lambda store: store.set(self._completion_key, completion))
        self.remove()

    def remove(self) -> None:
        self._in_each(lambda store: store.delete(self._key))

    def _in_each(self, action: Callable[[AssetStateStoreAccessor], None]) -> None:
        for store in self._stores:
            try:
                action(store)
            except Exception as error:  # no load is worth failing for this
                logging.getLogger(__name__).warning("The asset state store failed: %s", error)
