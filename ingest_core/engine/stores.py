"""A worker's stores, opened once a run: connections and assumed roles are slow to come by."""

import copy
import functools
from collections import Counter
from collections.abc import Callable
from typing import cast

from ingest_core.storage import StateStore, Store


@functools.lru_cache(maxsize=8)
def _stores_of(run: str) -> dict[tuple[str, str], Store]:
    return {}


def opened[S: Store](run: str, open_store: Callable[[str], S], location: str) -> S:
    """With counts of its own, for tasks on other threads may be using it."""
    stores, key = _stores_of(run), (open_store.__name__, location)
    store = stores.get(key) or open_store(location)
    if isinstance(store, StateStore):  # threads cannot share one of fsspec's
        stores[key] = store
        store = copy.copy(store)
        store.usage = Counter()
    return cast(S, store)
