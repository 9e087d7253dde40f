"""Join all of a table's small files, and delete those of ours that it has no more use for."""

import math
import time
from collections.abc import Iterable
from posixpath import basename

from ingest_core.engine.compaction import join, small_files
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import ConfigError, TableError
from ingest_core.options import Options, values
from ingest_core.results import Optimization
from ingest_core.sinks.layout import OWN_DATA_FILE

_LEFTOVER_HOURS = 7 * 24


def optimize(options: Options, older_than: object, is_dry: bool) -> Optimization:
    hours = _hours(older_than)
    with open_session(options, is_one_off=True) as session:
        sink = session.sink
        if sink.id is None:
            return Optimization(0, 0, 0, is_dry)
        for obstacle in sink.obstacles(changes_rows=False):
            raise TableError(
                "CF_UNSUPPORTED_TABLE_FEATURE",
                f"{sink.store.root} {obstacle}. Optimize it with the engine that gave it those.",
            )
        groups = [] if options.foreach_batch else small_files(session)
        files = [file for group in groups for file in group]
        joined, made = (len(files), len(groups)) if is_dry or not files else join(session, files)
        before = time.time() - 3_600 * hours
        leftovers = {sink.store.url(key): (sink.store, key) for key in _unneeded(session, hours)}
        for store in (sink.store, session.checkpoint.store):
            leftovers |= {store.url(key): (store, key) for key in store.unfinished(before)}
        for store, key in () if is_dry else leftovers.values():
            store.delete(key)
        return Optimization(joined, made, len(leftovers), is_dry)


def _hours(older_than: object) -> int:
    try:
        if older_than is None:
            return _LEFTOVER_HOURS
        return math.ceil(values.seconds(values.duration("1 hour")(older_than)) / 3_600)
    except ValueError as error:
        raise ConfigError("CF_INVALID_OPTION", f"Invalid older_than: {error}.") from None


def _unneeded(session: Session, hours: int) -> list[str]:
    """Files that no commit named in that time, and those past the table's own retention."""
    sink = session.sink
    sink.refresh()

    def vacuum(hours: int | None, full: bool) -> set[str]:
        with sink.doing("read"):
            return set(
                sink.table.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=full)
            )

    never_named = _exclude_base_names(vacuum(hours, full=True), vacuum(0, full=False))
    keys = _exclude_base_names(never_named | vacuum(None, full=False), sink.live_keys())
    return [key for key in keys if OWN_DATA_FILE.fullmatch(key) and sink.store.stat(key)]


def _exclude_base_names(keys: Iterable[str], excluded_keys: Iterable[str]) -> set[str]:
    """Return the `keys` whose base name, which holds a UUID, is not that of an excluded key.

    A listing can spell a directory differently from the log: Azure strips a trailing dot, and a
    case-insensitive file system keeps the case with which the directory was created.
    """
    excluded_names = set(map(basename, excluded_keys))
    return {key for key in keys if basename(key) not in excluded_names}
