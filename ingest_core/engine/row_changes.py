"""Decide whether a source file's rows are still as the stream wrote them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import xxhash

from ingest_core.engine.holdings import LINEAGE, Holdings, Load, are_rows_countable, match_loads
from ingest_core.engine.session import Session
from ingest_core.errors import StorageError
from ingest_core.ledger.records import FileRecord
from ingest_core.sinks.delta import DeltaSink
from ingest_core.sinks.delta_log import LogEntry, iter_log_backwards
from ingest_core.sinks.layout import OWN_DATA_FILE, TableFile

_MODIFIED = "another writer has updated or deleted some of them"
_UNVERIFIABLE = (
    "another writer has rewritten their data files, and the table's history no longer shows "
    "whether it changed them"
)


class RowVerification(NamedTuple):
    data_file_keys: frozenset[str]
    """The data files that hold the rows now."""
    failure: str | None
    """Why the rows must not be replaced."""


def verify_rows_unchanged(
    session: Session, holdings: Holdings, loads_by_record: Mapping[FileRecord, frozenset[Load]]
) -> dict[str, RowVerification]:
    """`loads_by_record` has each file's loads that the table holds. The result is by file key."""
    if not loads_by_record:
        return {}
    row_counts, holders = Counter[Load](), defaultdict[Load, set[str]](set)
    for file, counts in holdings.of(frozenset[Load]().union(*loads_by_record.values())):
        row_counts.update(counts)
        for load in counts:
            holders[load].add(file.key)
    # A load whose rows were all deleted, or given another _source_file, is not among those held.
    written = {
        record: loads | {(u, s) for u in session.urls_of(record.file.key) for s in record.stamps}
        for record, loads in loads_by_record.items()
    }
    oldest_batch = min(record.batch or 0 for record in written)
    detector = _ChangeDetector(session.sink, oldest_batch, set[Load]().union(*written.values()))
    results = {}
    for record, loads in written.items():
        keys = frozenset(key for load in loads for key in holders[load])
        row_count = sum(row_counts[load] for load in loads)
        failure: str | None
        if are_rows_countable(session) and row_count != record.rows:
            failure = f"it gave {record.rows:,} rows and the table now has {row_count:,} of them"
        else:
            failure = detector.describe_change(record.batch or 0, loads, keys)
        results[record.file.key] = RowVerification(keys, failure)
    return results


class _ChangeDetector:
    """Compares rows before and after each commit that another writer made since `oldest_batch`."""

    def __init__(self, sink: DeltaSink, oldest_batch: int, all_loads: set[Load]) -> None:
        self._sink = sink
        self._all_loads = all_loads
        self._hashes: dict[str, Counter[Load]] = {}
        self._changes: dict[int | None, list[LogEntry]] = {}
        self._entries: list[LogEntry] = []
        for entry in iter_log_backwards(sink.store, sink.version or 0):
            self._entries.append(entry)
            if 0 < self._get_batch(entry) <= oldest_batch:
                break
        self._entries.reverse()
        self._logged_batches = set(map(self._get_batch, self._entries)) - {0}

    def _get_batch(self, entry: LogEntry) -> int:
        return entry.transactions.get(self._sink.app_id, 0)

    def describe_change(
        self, first_batch: int, loads: frozenset[Load], data_file_keys: Iterable[str]
    ) -> str | None:
        """Return why the rows of `loads` must not be replaced, or None if they are unchanged.

        `first_batch` wrote the earliest of them, and `data_file_keys` hold them now.
        """
        start = first_batch if first_batch in self._logged_batches else None
        if start is None and not all(map(OWN_DATA_FILE.fullmatch, data_file_keys)):
            return _UNVERIFIABLE
        if start not in self._changes:
            self._changes[start] = self._find_external_changes(start)
        changes = self._changes[start]
        if any(entry.has_deletion_vectors for entry in changes):
            return _UNVERIFIABLE
        removed = [file for entry in changes for file in entry.removed]
        added = [file for entry in changes for file in entry.added]
        try:
            before, after = (
                sum(self._hash_rows(file)[load] for file in files for load in loads)
                for files in (removed, added)
            )
        except StorageError:
            # The files may have been vacuumed, or have types that the table no longer has.
            is_retyped = any(e.has_metadata and e.removes_rows for e in self._entries)
            if not is_retyped and all(self._sink.store.stat(f.key) for f in (*removed, *added)):
                raise
            return _UNVERIFIABLE
        return None if before == after else _MODIFIED

    def _find_external_changes(self, first_batch: int | None) -> list[LogEntry]:
        """Return those that removed a data file which may hold rows of `first_batch` or later."""
        changes, tracked_keys = [], set[str]()
        for entry in self._entries:
            is_affected = first_batch is None or any(f.key in tracked_keys for f in entry.removed)
            if is_affected or self._get_batch(entry) >= (first_batch or 0):
                tracked_keys.update(file.key for file in entry.added)
            if is_affected and entry.is_external_change:
                changes.append(entry)
        return changes

    def _hash_rows(self, file: TableFile) -> Counter[Load]:
        """Return each load's sum of row hashes, which does not depend on the rows' order."""
        import pyarrow as pa

        from ingest_core.engine.table_files import batches

        if file.key in self._hashes:
            return self._hashes[file.key]
        layout, hashes = self._sink.own_layout(), Counter[Load]()
        lineage_fields = [f for f in map(layout.schema.get, LINEAGE) if f]
        names = dict.fromkeys(f.name for f in (*lineage_fields, *layout.schema.fields))
        for batch in batches(self._sink.store, layout, file, list(names)):
            selected = batch.filter(match_loads(batch[0], batch[1], self._all_loads))
            columns = (
                column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
                for column in selected.columns
            )
            for row in zip(*(column.to_pylist() for column in columns), strict=True):
                hashes[row[0], row[1]] += xxhash.xxh3_128_intdigest(repr(row).encode())
        self._hashes[file.key] = hashes
        return hashes
