"""From what became of a batch's files to what the ledger records."""

from collections.abc import Sequence

from msgspec.structs import replace

from ingest_core.engine.changes import Action, Verdict
from ingest_core.engine.reading import Gathered
from ingest_core.engine.session import Session
from ingest_core.engine.work import Fault, Outcome
from ingest_core.errors import CHANGED, MISSING, ROWS_MISSING
from ingest_core.formats.source_file import file_digest, limit_skipped_lines
from ingest_core.ledger.records import UNTRACEABLE, Candidate, Content, FileRecord

_GONE = "It was deleted after it had been listed. If it comes back, it will be loaded."
_KEEPS_ROWS = "The table keeps the rows of the version that was loaded before."


def records_of(
    session: Session, files: Sequence[Candidate], gathered: Gathered, batch: int | None
) -> list[FileRecord]:
    """A file that is simply left for the next run has none."""
    is_traceable = session.options.lineage_columns and gathered.is_traceable
    stamp = gathered.stamp if is_traceable else UNTRACEABLE

    def record_of(candidate: Candidate) -> FileRecord | None:
        file, known = candidate.file, candidate.known
        outcome, verdict = gathered.outcomes[file.key], gathered.verdicts.get(file.key)
        is_new = known is None or (verdict and verdict.action is Action.APPEND)
        found_at = (known.found_at or known.at) if known and not is_new else session.opened_at
        if outcome.fault:
            record = FileRecord(file, "set_aside", batch, found_at=found_at)
            return _faulty(candidate, record, outcome, session.terms.reading_digest)
        if known and verdict and not verdict.is_read:
            return _compared(replace(known, file=file), verdict, session.terms.change_rule)
        content = Content(file.size, file_digest(outcome.digests))
        counts = outcome.rows, outcome.rescued_rows
        record = FileRecord(file, "loaded", batch, *counts, content, stamp=stamp, found_at=found_at)
        if outcome.skipped_lines:
            record = replace(record, skipped_lines=limit_skipped_lines(outcome.skipped_lines))
        if known and verdict and verdict.action is Action.EXTEND:
            return _append_part(known, record)
        if not outcome.rows:
            return replace(record, content=None, empty_digest=content.digest)
        return record

    return [_set_target(record, c) for c in files if (record := record_of(c))]


def _set_target(record: FileRecord, candidate: Candidate) -> FileRecord:
    """A changed file that is not loaded keeps the target of the content that was."""
    if record.target == candidate.target or (candidate.known and record.state != "loaded"):
        return record
    return replace(record, target=candidate.target)


def _append_part(known: FileRecord, part: FileRecord) -> FileRecord:
    """Return the record of a file that has grown. `part` counts only the new rows."""
    record = replace(
        part,
        batch=known.batch,
        earlier_links=known.earlier_links,
        last_batch=(part.batch or 0) if part.rows else known.last_batch,
        skipped_lines=limit_skipped_lines((*known.skipped_lines, *part.skipped_lines)),
        rows=known.rows + part.rows,
        rescued_rows=known.rescued_rows + part.rescued_rows,
        stamp=part.stamp if part.rows else known.stamp,
        earlier_stamps=known.stamps if part.rows else known.earlier_stamps,
    )
    if min(record.stamps) <= 0:  # the rows of some part cannot be found by their stamp
        record = replace(record, stamp=min(record.stamps), earlier_stamps=())
    if known.code == ROWS_MISSING:
        return replace(record, state=known.state, code=known.code, reason=known.reason)
    return record


def _compared(known: FileRecord, verdict: Verdict, rule: str | None) -> FileRecord:
    known = replace(known, cleaning=None, moved_to=None, cleaned_at=0, reading_digest=rule)
    if known.code == ROWS_MISSING:  # no change of the file brings those rows back
        is_refused = verdict.action is Action.SET_ASIDE
        return replace(known, state="set_aside", reason=verdict.reason) if is_refused else known
    if verdict.action is Action.KEEP:
        return replace(known, state="loaded", code=None, reason=None, reading_digest=None)
    state = "dismissed" if verdict.action is Action.IGNORE else "set_aside"
    return replace(known, state=state, code=CHANGED, reason=verdict.reason)


def _faulty(
    candidate: Candidate, record: FileRecord, outcome: Outcome, digest: str
) -> FileRecord | None:
    if outcome.fault is Fault.BAD:
        reason = outcome.reason
        if candidate.known:
            record = replace(candidate.known, file=record.file, state="set_aside", cleaning=None)
            reason += f" {_KEEPS_ROWS}"
            if record.code == ROWS_MISSING:
                return replace(record, reason=reason)
        return replace(record, code=outcome.code, reason=reason, reading_digest=digest)
    if outcome.fault is not Fault.MISSING or candidate.known or candidate.was_missing:
        return None
    # No version is recorded, so that any version counts as a new one.
    return replace(record, file=replace(record.file, modified_ns=0), code=MISSING, reason=_GONE)
