"""Set aside the loaded files whose rows are not in the table, so that they are never cleaned."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, compress

from msgspec.structs import replace

from ingest_core.engine.session import Session
from ingest_core.engine.tally import Tally
from ingest_core.errors import ROWS_MISSING, TableError
from ingest_core.ledger.records import Commit, FileRecord, Receipt
from ingest_core.sinks.delta_log import read_log_entry

OVERWRITTEN_COMMIT = "Another writer overwrote the Delta commit that held its rows"
_RECORDS_PER_COMMIT = 5_000


def describe_missing_rows(loaded_count: int, found_count: int) -> str:
    return (
        f"The table has {found_count:,} of the {loaded_count:,} rows that it gave: rows were "
        "deleted, the table was restored, or a commit was overwritten"
    )


def mark_rows_missing(record: FileRecord, cause: str) -> FileRecord:
    reason = (
        f"{cause}. It stays in the source. Dismiss it to keep the table as it is, or retry it to "
        "load it again. Where its rows cannot be replaced, deliver the missing ones in a new file."
    )
    state = "dismissed" if record.state == "dismissed" else "set_aside"
    record = replace(record, cleaning=None, moved_to=None, reading_digest=None)
    return replace(record, state=state, code=ROWS_MISSING, reason=reason)


def has_rows_in_batches(record: FileRecord, batches: Iterable[int]) -> bool:
    return any((record.batch or 0) <= batch <= record.latest_batch for batch in batches)


def set_aside_files(
    session: Session,
    tally: Tally,
    keys: Iterable[str],
    find_cause: Callable[[FileRecord], str | None],
) -> None:
    """Commit `mark_rows_missing` for each of `keys` whose current record has a cause."""
    for page in batched(keys, _RECORDS_PER_COMMIT, strict=False):
        while records := [
            mark_rows_missing(record, cause)
            for record in session.ledger.get(page)
            if record and record.rows and record.code != ROWS_MISSING and not record.is_cleaned
            if (cause := find_cause(record))
        ]:
            tally.expect(records, session.ledger.head.batch + 1)
            if session.amend(Receipt(records=records), insist=True):
                for record in records:
                    if record.state == "set_aside":
                        tally.set_aside(record)
                break


def verify_own_commits(session: Session, tally: Tally) -> None:
    """Raise `CF_COMMIT_LOST` if the log no longer has a commit that this run made.

    On S3, a writer that does not use conditional puts can replace a log entry.
    """
    sink = session.sink

    def is_overwritten(commit: Commit) -> bool:
        entries = (read_log_entry(sink.store, version) for version in sink.commit_versions[commit])
        return all(e and e.transactions.get(sink.attempt_app_id) != commit.attempt for e in entries)

    commits = list(sink.commit_versions)
    with ThreadPoolExecutor(sink.store.read_concurrency) as threads:
        lost = [commit.batch for commit in compress(commits, threads.map(is_overwritten, commits))]
    if not lost:
        return
    sink.reopen()
    session.sync()
    # The ledger goes back with the table's head, so the files of the last batch wait again.
    keys = [r.file.key for r in session.ledger.records() if has_rows_in_batches(r, lost)]
    set_aside_files(session, tally, keys, lambda record: OVERWRITTEN_COMMIT)
    raise TableError(
        "CF_COMMIT_LOST",
        f"Another writer overwrote the commit of batch {lost[0]} in {sink.store.root}, so its "
        "rows are missing. No source file was cleaned. Make every writer of the table use "
        "conditional puts. Then run again, and retry any files that are set aside.",
    )
