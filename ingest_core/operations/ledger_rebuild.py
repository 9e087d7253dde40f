"""Derive each file's record from the table's rows and the manifests in its log."""

import time
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ingest_core.discovery.listing import Listing
from ingest_core.discovery.named import look_up
from ingest_core.engine.backlog import Snapshot
from ingest_core.engine.changes import DIGEST_LOST
from ingest_core.engine.holdings import are_rows_countable
from ingest_core.engine.missing_rows import describe_missing_rows, mark_rows_missing
from ingest_core.engine.row_counts import RowCounts, StampCount
from ingest_core.engine.session import Session
from ingest_core.errors import CHANGED, ROWS_MISSING, UNCONFIRMED
from ingest_core.ledger.index import Index
from ingest_core.ledger.manifest import ManifestEntry
from ingest_core.ledger.records import (
    UNTRACEABLE,
    Content,
    FileRecord,
    Identity,
    Receipt,
    taken_over,
    unconfirmed,
)
from ingest_core.operations.load_history import LoadHistory
from ingest_core.options.values import seconds
from ingest_core.results import MOST_LISTED, Recovery
from ingest_core.storage import FileInfo

_OUTSIDE = "The table had rows of it when the checkpoint was recovered, but the glob left it out."
_DISMISSED = "It was dismissed before the checkpoint was recovered."


@dataclass
class LedgerRebuild:
    session: Session
    identity: Identity
    index: Index
    counts: RowCounts
    history: LoadHistory
    listed: Snapshot
    result: Recovery
    has_moved: bool

    def execute(self) -> None:
        """Fill `index` and `result`."""
        for page in Listing(self.session.selection()).pages():
            self.listed.add(page)
        for keys in self.counts.iter_key_pages():
            self.index.apply(Receipt(records=self._build_records_with_rows(keys)))
        first_stamp, last_stamp = self.counts.get_stamp_range() or (0, 0)
        began_at_us = self.identity.began_at * 10**6 or first_stamp
        unrecorded_before_us = self.history.incomplete_before_us
        if not self.session.sink.head.batch:
            unrecorded_before_us = max(unrecorded_before_us, last_stamp)
        result = self.result
        for page in self.listed.pages():
            known = self.index.get([file.key for file in page])
            others = [file for file, record in zip(page, known, strict=True) if record is None]
            found = (
                self._build_rowless_record(f, began_at_us, unrecorded_before_us) for f in others
            )
            records = list(filter(None, found))
            self.index.apply(Receipt(records=records))
            result.waiting += len(others) - len(records)
            set_aside = (record for record in records if record.state == "set_aside")
            keys = [r.file.key for r in set_aside if r.code in (ROWS_MISSING, UNCONFIRMED)]
            result.without_rows += len(keys)
            urls = map(self.session.source.url, keys)
            result.without_rows_files = [*result.without_rows_files, *urls][:MOST_LISTED]
        totals = self.index.state
        result.files, result.rows = totals.files.get("loaded", 0), totals.rows
        result.set_aside = totals.files.get("set_aside", 0)
        result.excluded = totals.files.get("excluded", 0)

    def _build_records_with_rows(self, keys: list[str]) -> list[FileRecord]:
        files, selection = {key: self.listed.get(key) for key in keys}, self.session.selection()
        unlisted = [key for key, file in files.items() if file is None and selection.wants(key)]
        files |= zip(unlisted, look_up(self.session.source, unlisted), strict=True)
        return [
            self._build_loaded_record(key, file, self.counts.get(key), self.history.get(key))
            if file or selection.wants(key)
            # It may be another stream's, but a wider glob must not load it again.
            else FileRecord(FileInfo(key, 0, 0), "excluded", reason=_OUTSIDE)
            for key, file in files.items()
            # If every batch has its manifest, a file that is in none was another stream's.
            if not (file and self.history.is_complete) or self.history.get(key)
        ]

    def _build_rowless_record(
        self, file: FileInfo, began_at_us: float, unrecorded_before_us: int
    ) -> FileRecord | None:
        """For a listed file that no row names. None means that the next run loads it."""
        entry, modified_us = self.history.get(file.key), file.modified_ns // 1000
        if entry and entry.digest:
            return self._build_loaded_record(file.key, file, [], entry)
        if entry and entry.is_dismissed and entry.is_version(file):
            return FileRecord(file, "dismissed", reason=_DISMISSED)
        identity = self.identity
        excludes_old = identity.exclusion_notes or not self.session.options.include_existing_files
        if excludes_old and modified_us < began_at_us:
            if identity.taken_before_ns is None:
                return FileRecord(file, "excluded")
            if file.modified_ns < identity.taken_before_ns:
                return taken_over(file)
            return unconfirmed(file, "What the take-over made of it went with the checkpoint")
        if modified_us < unrecorded_before_us:
            reason = (
                "The table has no rows of it, and its log does not show whether it was loaded and "
                "its rows deleted. Retry it to load it, or dismiss it."
            )
            return FileRecord(file, "set_aside", code=UNCONFIRMED, reason=reason)
        return None

    def _build_loaded_record(
        self, key: str, file: FileInfo | None, counts: list[StampCount], entry: ManifestEntry | None
    ) -> FileRecord:
        options = self.session.options
        entry = entry if entry and entry.digest else None
        record = _apply_manifest(key, counts, entry) if entry else _apply_counts(key, counts)
        loaded_at_us = max(record.stamp, counts[-1].stamp if counts else 0)
        record = replace(record, at=loaded_at_us // 10**6)
        if entry and options.merge_keys:
            record = replace(record, modification_times=((record.stamp, entry.modified_us * 1000),))
        if file is None:
            record = replace(record, **self._locate_removed_file(record, loaded_at_us))
            return replace(record, content=record.content or Content(record.file.size, ""))
        has_own_rows = sum(count.row_count for count in counts) > record.earlier_row_count
        if entry and entry.is_version(file):
            record = replace(record, file=file)
        else:
            # The file that was loaded may have been cleaned, and this be another with its name.
            is_due = record.at + seconds(options.retention_duration) <= time.time()
            may_be_another = is_due and options.clean_source != "OFF"
            if may_be_another or not entry:
                record = replace(record, file=file, content=Content(file.size, ""))
                is_newer = file.modified_ns // 1000 > loaded_at_us and not self.has_moved
                if may_be_another or is_newer:
                    record = replace(record, state="set_aside", code=CHANGED, reason=DIGEST_LOST)
                    return replace(record, reading_digest=options.change_rule)
            # Otherwise the record has no version, so the next run compares the digest.
        if entry and entry.is_dismissed and (entry.has_missing_rows or entry.is_version(file)):
            code = ROWS_MISSING if entry.has_missing_rows else CHANGED
            return replace(record, state="dismissed", code=code, reason=_DISMISSED)
        if entry and entry.has_missing_rows:
            return mark_rows_missing(record, "Rows of it were missing before the recovery")
        if record.rows and not has_own_rows and are_rows_countable(self.session):
            return mark_rows_missing(record, describe_missing_rows(record.rows, 0))
        return record

    def _locate_removed_file(self, record: FileRecord, loaded_at_us: int) -> dict[str, Any]:
        """Return the cleaning fields of a file that has left the source."""
        options, key = self.session.options, record.file.key
        if options.clean_source == "OFF":
            return {"cleaning": "absent"}
        is_only_load = record.stamp != UNTRACEABLE and not record.earlier_row_count
        is_archived = options.clean_source == "MOVE" and is_only_load
        copy = self.session.archive.stat(key) if is_archived else None
        if copy and copy.modified_ns // 1000 >= loaded_at_us:  # or it is of an earlier file
            file, url = FileInfo(key, copy.size, 0), self.session.archive.url(key)
            return {"cleaning": "done", "moved_to": url, "file": file}
        return {"cleaning": "done"}


def _apply_counts(key: str, counts: list[StampCount]) -> FileRecord:
    """Without a manifest, rows from several times may be of one file or of several."""
    return FileRecord(
        FileInfo(key, 0, 0),
        "loaded",
        rows=sum(count.row_count for count in counts),
        rescued_rows=sum(count.rescued_row_count for count in counts),
        stamp=counts[0].stamp if len(counts) == 1 else UNTRACEABLE,
    )


def _apply_manifest(key: str, counts: list[StampCount], entry: ManifestEntry) -> FileRecord:
    first, last = entry.first_stamp, entry.last_stamp
    own = [count for count in counts if last <= 0 or first <= count.stamp <= last]
    earlier_stamps = {first, *(count.stamp for count in own)} - {last} if last > 0 else set()
    return FileRecord(
        FileInfo(key, 0, 0),
        "loaded",
        batch=entry.first_batch or None,
        rows=entry.row_count,
        rescued_rows=sum(count.rescued_row_count for count in own),
        content=Content(entry.content_size, entry.digest),
        stamp=last,
        found_at=max(first, 0) // 10**6,
        earlier_stamps=tuple(sorted(earlier_stamps)),
        last_batch=entry.last_batch if entry.last_batch != entry.first_batch else 0,
        earlier_row_count=sum(c.row_count for c in counts) - sum(c.row_count for c in own),
    )
