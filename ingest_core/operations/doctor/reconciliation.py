"""Compare the ledger with the rows that the table has now."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from ingest_core.engine.holdings import are_rows_countable, rows_name_files
from ingest_core.engine.log_audit import AuditState, audit_logs
from ingest_core.engine.row_counts import RowCounts
from ingest_core.engine.session import Session
from ingest_core.errors import ROWS_MISSING
from ingest_core.ledger.records import UNTRACEABLE, FileRecord
from ingest_core.operations.doctor.runs import Patient
from ingest_core.results import Finding, counted

_MAX_EXAMPLES = 10


@dataclass
class _Examples:
    count: int = 0
    texts: list[str] = field(default_factory=list)

    def add(self, text: str) -> None:
        self.count += 1
        if len(self.texts) < _MAX_EXAMPLES:
            self.texts.append(text)

    def __str__(self) -> str:
        omitted_count = self.count - len(self.texts)
        return "; ".join(self.texts) + (f"; and {omitted_count:,} more" if omitted_count else "")


def check_row_counts(patient: Patient) -> Iterator[Finding]:
    session = patient.session
    if session.sink.id is None:
        return
    missing, duplicated = _Examples(), _Examples()
    if not are_rows_countable(session):
        losses, _ = audit_logs(session, AuditState())
        for record in _iter_checked_records(session, losses.list_keys(session)):
            if losses.find_cause(session, record):
                missing.add(session.source.url(record.file.key))
    if rows_name_files(session) and not session.options.foreach_batch:
        _compare_counts(session, missing, duplicated)
    if missing.count:
        yield Finding(
            "rows_missing",
            f"The table lacks rows of {counted(missing.count, 'file')}: {missing}. Rows were "
            "deleted, the table was restored, or a commit was overwritten.",
            "If that was not intended, `ingest replay` those files. clean_source leaves them in "
            "the source.",
        )
    if duplicated.count:
        yield Finding(
            "rows_duplicated",
            f"The table has more rows than were loaded from {counted(duplicated.count, 'file')}: "
            f"{duplicated}. Another stream or writer has added them.",
            "Group those files' rows by _ingested_at. Replay a file whose rows are repeated "
            "within one time, and delete the rows of any time that is a second load.",
        )


def _iter_checked_records(session: Session, keys: list[str] | None = None) -> Iterator[FileRecord]:
    """Yield the files that gave rows, unless the user has accepted that some are missing."""
    for record in session.ledger.records() if keys is None else session.ledger.get(keys):
        if record and record.rows and (record.state, record.code) != ("dismissed", ROWS_MISSING):
            yield record


def _compare_counts(session: Session, missing: _Examples, duplicated: _Examples) -> None:
    is_countable = are_rows_countable(session)
    with closing(RowCounts(session)) as counts:
        for record in _iter_checked_records(session):
            url, own_count = session.source.url(record.file.key), counts.count_own_rows(record)
            total_count = sum(count.row_count for count in counts.get(record.file.key))
            expected_count = record.rows + record.earlier_row_count
            if is_countable and record.stamp != UNTRACEABLE and own_count < record.rows:
                missing.add(f"{url} ({own_count:,} of {record.rows:,})")
            elif total_count > expected_count and not session.options.transform:
                duplicated.add(f"{url} ({total_count:,} for {expected_count:,})")


def check_identical_files(patient: Patient) -> Iterator[Finding]:
    session, groups = patient.session, _Examples()
    contents = (
        (record.content.size, record.content.digest, record.file.key)
        for record in session.ledger.records()
        if record.content and record.content.digest and not record.earlier_links
    )
    with closing(sqlite3.connect("")) as db:  # a temporary file, to bound memory
        db.execute("CREATE TABLE files (size, digest, key)")
        db.executemany("INSERT INTO files VALUES (?, ?, ?)", contents)
        query = (
            "SELECT min(key), max(key), count(*) FROM files "
            "GROUP BY size, digest HAVING count(*) > 1"
        )
        for first_key, last_key, file_count in db.execute(query):
            others = f" and {file_count - 2:,} more" if file_count > 2 else ""
            groups.add(f"{session.source.url(first_key)} = {session.source.url(last_key)}{others}")
    if groups.count:
        yield Finding(
            "identical_files",
            f"The same content was loaded under several paths, in "
            f"{counted(groups.count, 'case')}: {groups}.",
            "If a file was renamed, copied or delivered twice, delete the rows of the extra "
            "paths by _source_file.",
        )
