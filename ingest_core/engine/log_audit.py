"""Find in the Delta log the rows that other writers have removed.

This is the evidence for streams whose rows cannot be counted against their files: a merge, a
transform, `foreach_batch`, or no lineage columns.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from ingest_core.engine.foreign import open_target
from ingest_core.engine.holdings import LINEAGE, Load, count_rows_by_load
from ingest_core.engine.missing_rows import OVERWRITTEN_COMMIT, has_rows_in_batches
from ingest_core.engine.session import Session
from ingest_core.engine.target_guard import get_function_app_id, list_targets
from ingest_core.errors import StorageError, TableError
from ingest_core.ledger.records import FileRecord
from ingest_core.sinks.delta import DeltaSink
from ingest_core.sinks.delta_log import MANIFEST_KEY, LogEntry, iter_log_backwards
from ingest_core.sinks.layout import TableFile
from ingest_core.storage.seals import is_intact, sealed

_STATE_KEY = "audit.json"


class _LogPosition(msgspec.Struct, frozen=True):
    """The last version of a table that was audited, and the stream's batch at that time."""

    table_id: str | None = None
    version: int = -1
    batch: int = 0


class AuditState(msgspec.Struct, frozen=True):
    positions: dict[str, _LogPosition] = {}
    """By the URL of a `foreach_batch` target. The stream's own table has the empty key."""
    stream_id: str = ""
    unverified_batch: int = -1
    """The log does not show whether the rows of the batches up to this one are still there.

    Batch 0 stands for the rows that `recover` adopted.
    """


@dataclass
class RowLosses:
    loads: set[Load] = field(default_factory=set)
    """Those of which another writer removed rows."""
    batches: set[int] = field(default_factory=set)
    """Those whose commits are not in the log."""
    unverified_batch: int = -1

    def find_cause(self, session: Session, record: FileRecord) -> str | None:
        if has_rows_in_batches(record, self.batches):
            return OVERWRITTEN_COMMIT
        urls = session.urls_of(record.file.key)
        if any((url, stamp) in self.loads for url in urls for stamp in record.stamps):
            return "Another writer has deleted some of its rows, or restored an earlier version"
        return None

    def list_keys(self, session: Session) -> list[str]:
        """Return the keys of the files for which `find_cause` may have a result."""
        keys = {key for url, _ in self.loads if (key := session.get_key(url)) is not None}
        if self.batches:
            records = session.ledger.records()
            keys.update(r.file.key for r in records if has_rows_in_batches(r, self.batches))
        return sorted(keys)


def read_audit_state(session: Session) -> AuditState:
    """A missing or damaged state only means that the whole log is audited."""
    content = session.checkpoint.store.get(_STATE_KEY) or b"{}"
    with suppress(ValueError):
        state = msgspec.json.decode(content, type=AuditState)
        if is_intact(content) and state.stream_id == session.stream_id:
            return state
    return AuditState(stream_id=session.stream_id)


def write_audit_state(session: Session, state: AuditState) -> None:
    session.checkpoint.store.put(_STATE_KEY, sealed(msgspec.json.encode(state)))


def reset_audit_state(session: Session) -> None:
    session.checkpoint.store.delete(_STATE_KEY)


def audit_logs(session: Session, state: AuditState) -> tuple[RowLosses, AuditState]:
    """Return what was removed since `state`, and the state that follows it."""
    losses, positions = RowLosses(unverified_batch=state.unverified_batch), {}
    head_batch = session.ledger.head.batch
    for url, table, get_batch in _iter_tables(session):
        start = state.positions.get(url, _LogPosition())
        if start.table_id not in (None, table.id) or table.version is None:
            losses.unverified_batch = head_batch  # a target was dropped or created again
        elif start.version < table.version:
            _audit_log(session, table, get_batch, start, losses)
        version = -1 if table.version is None else table.version
        is_unchanged = (start.table_id, start.version) == (table.id, version)
        positions[url] = start if is_unchanged else _LogPosition(table.id, version, head_batch)
    return losses, AuditState(positions, session.stream_id, losses.unverified_batch)


def _iter_tables(session: Session) -> Iterator[tuple[str, DeltaSink, Callable[[LogEntry], int]]]:
    """Yield each table that holds the stream's rows, with a reader of its entries' batches."""
    if not session.options.foreach_batch:
        yield "", session.sink, lambda entry: entry.transactions.get(session.sink.app_id, 0)
        return
    first_append = f"{get_function_app_id(session)}/append-1"
    for url in list_targets(session):
        yield url, open_target(session, url), lambda entry: entry.transactions.get(first_append, 0)


def _audit_log(
    session: Session,
    table: DeltaSink,
    get_batch: Callable[[LogEntry], int],
    start: _LogPosition,
    losses: RowLosses,
) -> None:
    has_every_batch = table is session.sink
    has_lineage = session.options.lineage_columns and all(map(table.schema.get, LINEAGE))
    next_batch, oldest_version = session.ledger.head.batch + 1, None
    for entry in iter_log_backwards(table.store, table.version or 0, start.version + 1):
        oldest_version = entry.version
        if batch := get_batch(entry):
            losses.batches.update(range(batch + 1, next_batch) if has_every_batch else ())
            next_batch = batch
            if batch == 1 and (MANIFEST_KEY in entry.commit_info or not has_every_batch):
                return  # the stream adopted no rows, so earlier commits are of no concern
        elif entry.is_external_change:
            reduced = _find_reduced_loads(table, entry) if has_lineage else None
            if reduced is None:
                losses.unverified_batch = max(losses.unverified_batch, next_batch - 1)
            losses.loads |= reduced or set()
    if oldest_version != start.version + 1:  # log retention has deleted the rest
        losses.unverified_batch = max(losses.unverified_batch, next_batch - 1)
    elif has_every_batch:
        losses.batches.update(range(start.batch + 1, next_batch))


def _find_reduced_loads(table: DeltaSink, entry: LogEntry) -> set[Load] | None:
    """Return the loads that have fewer rows after `entry`, or None if that cannot be known."""
    files = [*entry.removed, *entry.added]
    if entry.has_deletion_vectors:
        return None

    def count_rows(files: Sequence[TableFile]) -> Counter[Load]:
        layout, counts = table.own_layout(), Counter[Load]()
        for file in files:
            counts.update(count_rows_by_load(table, layout, file))
        return counts

    try:
        reduced = count_rows(entry.removed) - count_rows(entry.added)
    except TableError:  # a target has a table feature that is not supported
        return None
    except StorageError:
        if all(table.store.stat(file.key) for file in files):
            raise
        return None  # VACUUM has deleted the evidence
    # A transform that drops _source_file leaves only the stamp. Other writers' rows have neither.
    if any(stamp and not url for url, stamp in reduced):
        return None
    return {load for load in reduced if load[0]}
