"""From the names of files, given by a user or a queue, to the files as they now are."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ingest_core.errors import ConfigError
from ingest_core.storage import FileInfo, Store, canonical, kind_of
from ingest_core.storage.local import LocalStore


def stand_in(key: str) -> FileInfo:
    """For a file that cannot be looked at. Reading it meets the same fault, and reports that."""
    return FileInfo(key, 1, 0, '"unknown"')


def look_up(store: Store, keys: Sequence[str]) -> list[FileInfo | None]:
    """None for a file that is not there."""

    def look(key: str) -> FileInfo | None:
        try:
            return store.stat(key)
        except PermissionError:
            return stand_in(key)

    store.count("GET", len(keys))
    if store.read_concurrency == 1 or len(keys) == 1:
        return list(map(look, keys))
    with ThreadPoolExecutor(store.read_concurrency) as threads:
        return list(threads.map(look, keys))


def key_of(store: Store, name: str) -> str | None:
    """`name` is a path or URL in the source, or relative to it. None if it is a folder."""
    inside = store.root.rstrip("/") + "/"
    if isinstance(store, LocalStore) and kind_of(name) == "local":
        whole = os.path.join(store.root, name)
        if not os.path.lexists(whole) and ("://" in name or os.path.lexists(name)):
            whole = name  # as `find` prints it
        if os.path.isdir(whole):
            return None
        whole = os.path.abspath(whole) if "://" not in whole else whole
        whole = whole if whole.startswith(inside) else canonical(whole)
    else:
        whole = canonical(name) if "://" in name else inside + name
        if name.endswith("/"):
            return None
    if not (whole + "/").startswith(inside) or ".." in whole[len(inside) :].split("/"):
        raise ConfigError(
            "CF_FILE_OUTSIDE_SOURCE",
            f"{name!r} is not in the source, {store.root}. Nothing was loaded. "
            "Take it off the list, or load it with a stream of its own.",
        )
    return whole[len(inside) :]
