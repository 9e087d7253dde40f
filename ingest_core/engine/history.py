"""The progress of a stream's latest batches and idle runs, in its checkpoint."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from ingest_core.results import BatchProgress
from ingest_core.storage import StateStore

_BATCHES = "history/batches"
_IDLE = "history/idle"
# Apart, so that a night of idle runs does not push out the day's batches.
KEPT = {_BATCHES: 1_000, _IDLE: 200}


def add(store: StateStore, entries: Sequence[BatchProgress]) -> None:
    """Each writer has files of its own, so racing runs lose nothing."""
    folder = _IDLE if entries[0].batch_id is None else _BATCHES
    name = f"{time.time_ns():020d}-{os.urandom(4).hex()}.json"
    store.put(f"{folder}/{name}", msgspec.json.encode(entries))
    for name in store.names(folder)[: -KEPT[folder]]:
        store.delete(f"{folder}/{name}")


def read(store: StateStore) -> list[BatchProgress]:
    entries: list[BatchProgress] = []
    for folder, most in KEPT.items():
        found: list[BatchProgress] = []
        with ThreadPoolExecutor(store.read_concurrency) as threads:
            for content in threads.map(store.get, (f"{folder}/{n}" for n in store.names(folder))):
                with suppress(ValueError):  # nothing depends on it
                    found += msgspec.json.decode(content or b"[]", type=list[BatchProgress])
                del found[:-most]
        entries += found
    return sorted(entries, key=lambda entry: entry.timestamp)
