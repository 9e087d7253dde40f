"""Move or delete loaded files: copy, record the intent, remove, record that it is done.

A file under an archived name is a new file. The recorded intent is what tells the next run, after
a kill, that a name may have come free.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from ingest_core.engine.archive import Archive, begins_with
from ingest_core.engine.cleanup_checks import RowVerifier
from ingest_core.engine.delivery import deliver
from ingest_core.engine.missing_rows import mark_rows_missing
from ingest_core.engine.session import Session
from ingest_core.engine.tally import Tally
from ingest_core.errors import CHANGED, CLEAN_SKIPPED, FileArchived, StorageError
from ingest_core.ledger.records import Content, FileRecord, Receipt
from ingest_core.options.values import seconds
from ingest_core.results import Remark
from ingest_core.storage import FileChanged, FileInfo
from ingest_core.storage.base import DeletionBlocked

FILES_AT_ONCE = 5_000
_ATTEMPTS = 3
_MOST_FAILURES = 50
_IN_DOUBT = (
    "It was written while it was being cleaned, and begins with the bytes that were loaded, so it "
    "may be that file or a new one. If it is that file, replay it. If not, retry it with "
    "on_change=append."
)
_DIGEST_DIFFERS = (
    "It has the size and modification time of the version that was loaded, but other content. It "
    "stays in the source, and the table keeps the old rows. Set on_change to append, replace or "
    "ignore, or replay or dismiss this file."
)


class Cleaner:
    def __init__(self, session: Session, tally: Tally) -> None:
        self._session = session
        self._source = session.source
        self._tally = tally
        self._is_on = session.options.clean_source != "OFF"
        self._archive = Archive(session) if session.options.clean_source == "MOVE" else None
        self._failures: dict[str, Exception] = {}
        self._outages = 0
        self._verifier = RowVerifier(session, tally)

    def settle(self) -> None:
        """Record what became of the files that a run was removing when it died. Removes none."""

        def settled(record: FileRecord) -> FileRecord:
            found = self._outcome(record)
            return _withdrawn(found) if found.cleaning == "begun" and not self._is_on else found

        self._amend(self._session.ledger.being_cleaned(), settled)

    def clean(self) -> None:
        if self._is_on and self._session.ledger.head.batch:
            self._failures, self._outages = {}, 0
            self._verifier.audit()
            self._clean(time.time() - seconds(self._session.options.retention_duration))
        for key, error in self._failures.items():
            cause = (
                error.message if isinstance(error, StorageError) else self._source.describe(error)
            )
            raise StorageError(
                "CF_CLEAN_SOURCE_ERROR",
                f"{self._source.url(key)} is loaded, but could not be cleaned: "
                f"{cause.rstrip('.')}. The next run will try again.",
            )

    def _clean(self, loaded_by: float) -> None:
        ledger, result = self._session.ledger, self._tally.result
        keys, after = ledger.being_cleaned(), b""
        while True:
            more, after = ledger.loaded_by(loaded_by, after, FILES_AT_ONCE)
            if not (keys := list(dict.fromkeys(keys + more))):
                return
            cleaned = result.cleaned
            self._amend(self._record_intents(keys, loaded_by), self._remove)
            if len(self._failures) >= _MOST_FAILURES and result.cleaned == cleaned:
                return
            keys = []

    def _record_intents(self, keys: Sequence[str], loaded_by: float) -> list[str]:
        """Verify the files against the table as it is now, and commit the intent to clean them.

        Return the keys of those that were verified.
        """
        session = self._session
        session.sync()
        deliver(session)  # a racing run may have committed a batch that foreach_batch lacks
        self._verifier.audit()
        due = {r.file.key: r for r in session.ledger.get(keys) if r and self._is_due(r, loaded_by)}
        causes = self._verifier.find_causes(list(due.values()))
        verified_keys = set()

        def record_intent(record: FileRecord) -> FileRecord:
            if due.get(key := record.file.key) == record:  # unless another run has changed it
                record = self._intent(record, causes.get(key))
                verified_keys.add(key)
            return record

        return sorted(verified_keys) if self._amend(keys, record_intent) else []

    def _amend(self, keys: Sequence[str], change: Callable[[FileRecord], FileRecord]) -> bool:
        """False if other runs kept getting in first. The next run will take it up."""

        def changed(record: FileRecord) -> FileRecord:
            try:
                return change(record) if self._outages < _MOST_FAILURES else record
            except FileArchived, FileChanged, FileNotFoundError:
                return record
            except (StorageError, PermissionError) as error:
                self._failures[record.file.key] = error
                self._outages += isinstance(error, StorageError)  # each has waited out its retries
                return record

        for _ in range(_ATTEMPTS):
            olds = list(filter(None, self._session.ledger.get(keys)))
            with ThreadPoolExecutor(self._source.read_concurrency) as threads:
                pairs = zip(olds, threads.map(changed, olds), strict=True)
                news = [new for old, new in pairs if new != old]
            self._tally.expect(news, self._session.ledger.head.batch + 1)
            if not news or self._session.amend(Receipt(records=news)):
                for record in news:
                    self._tally.result.cleaned += record.is_cleaned
                    if record.state == "set_aside":
                        self._tally.set_aside(record)
                    elif record.code == CLEAN_SKIPPED:
                        self._report_skipped(record)
                return True
        return False

    def _report_skipped(self, record: FileRecord) -> None:
        url, result = self._source.url(record.file.key), self._tally.result
        remark = Remark(f"Left in the source with {CLEAN_SKIPPED}", 1, url, record.reason or "")
        logging.getLogger(__name__).warning("%s", remark)
        result.remarks = Remark.merged([*result.remarks, remark])

    def _is_due(self, record: FileRecord, loaded_by: float) -> bool:
        is_digest_lost = record.content is not None and not record.content.digest
        return (
            record.state == "loaded"
            and record.code != CLEAN_SKIPPED
            and (record.cleaning == "begun" if record.cleaning else record.at <= loaded_by)
            and not (is_digest_lost and self._archive is None)
        )

    def _intent(self, record: FileRecord, missing_rows_cause: str | None) -> FileRecord:
        file = self._source.stat(record.file.key)
        if record.cleaning and not (file and file.is_version(record.file)):
            return self._outcome(record)
        if file is None:
            return replace(record, cleaning="absent")
        if not file.holds_the_same_as(record.file):
            return record
        if missing_rows_cause:
            return mark_rows_missing(record, missing_rows_cause)
        intent = replace(record, file=file, cleaning="begun")
        content = record.content or Content(record.file.size, record.empty_digest)
        try:
            if self._archive and (record.content or content.digest):
                if moved_to := self._archive.keep(intent, content):
                    return replace(intent, moved_to=moved_to)
            elif begins_with(self._source, file, content):
                return replace(intent, moved_to=None)
        except FileArchived:
            return _mark_skipped(record, "it is in an archive tier, so it cannot be verified")
        if record.content and not self._session.options.change_rule:
            return replace(
                _withdrawn(record), state="set_aside", code=CHANGED, reason=_DIGEST_DIFFERS
            )
        # With no version recorded, the next listing finds it changed and reads it again.
        return replace(_withdrawn(record), file=FileInfo(file.key, file.size, 0))

    def _remove(self, record: FileRecord) -> FileRecord:
        # A racing run that deletes may have recorded this intent, with no copy made.
        if record.cleaning != "begun" or (self._archive and not record.moved_to):
            return record
        try:
            is_removed = self._source.remove(record.file)
        except DeletionBlocked as error:
            return _mark_skipped(record, str(error))
        except PermissionError as error:  # so it is certainly still there
            self._failures[record.file.key] = error
            return _withdrawn(record)
        return _cleaned(record, "done") if is_removed else self._outcome(record)

    def _outcome(self, record: FileRecord) -> FileRecord:
        """Of a removal that may or may not have been made."""
        if record.cleaning != "begun":
            return record
        file = self._source.stat(record.file.key)
        if file and file.is_version(record.file):
            return record
        if file and record.content and begins_with(self._source, file, record.content):
            aside = replace(record, state="set_aside", code=CHANGED, reason=_IN_DOUBT)
            # With its digest, it would be taken for the loaded file, whatever the user decides.
            content, rule = Content(record.content.size, ""), self._session.options.change_rule
            return replace(_withdrawn(aside), file=file, content=content, reading_digest=rule)
        # A file with other bytes would be new had the removal come first, so it is taken to have.
        return _cleaned(record, "presumed")


def _cleaned(record: FileRecord, how: str) -> FileRecord:
    return replace(record, cleaning=how, cleaned_at=int(time.time()))


def _withdrawn(record: FileRecord) -> FileRecord:
    return replace(record, cleaning=None, moved_to=None)


def _mark_skipped(record: FileRecord, cause: str) -> FileRecord:
    """The file stays loaded and in the source, and is not cleaned unless it is loaded again."""
    return replace(_withdrawn(record), code=CLEAN_SKIPPED, reason=f"{cause}; delete it manually")
