"""Add up a run's result, and tell the listener as it goes."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from ingest_core.engine.changes import Action
from ingest_core.engine.displacement import Displacement
from ingest_core.engine.error_boundary import convert_unexpected, propagate_callback_errors
from ingest_core.engine.journal import Journal
from ingest_core.engine.reading import Gathered
from ingest_core.engine.session import Session
from ingest_core.engine.unreported import Unreported
from ingest_core.engine.work import Fault, Outcome
from ingest_core.errors import (
    MISSING,
    UNREADABLE,
    FilesSetAsideError,
    IngestError,
    StorageError,
    UnknownFieldException,
)
from ingest_core.ledger.records import Candidate, FileRecord
from ingest_core.results import (
    MOST_LISTED,
    Backlog,
    BatchCommitted,
    BatchProgress,
    Event,
    FileProblem,
    Remark,
    Rescue,
    Restarted,
    counted,
)
from ingest_core.schema.causes import Counts, add_counts
from ingest_core.storage import FileInfo

_LOG = logging.getLogger("ingest_core")
_MOST_IN_A_MESSAGE = 10


def _most_rescued(counts: Counts, most: int) -> list[Rescue]:
    return [Rescue.of(column, cause, n) for (column, cause), n in counts.most_common(most)]


def _describe_appended_parts(files: Sequence[Candidate], gathered: Gathered) -> list[FileRecord]:
    """Return a record for each file that has grown, with the size and rows of its new part."""
    parts = []
    for file in (candidate.file for candidate in files):
        verdict, outcome = gathered.verdicts.get(file.key), gathered.outcomes[file.key]
        if verdict and verdict.action is Action.EXTEND and not outcome.fault:
            part = replace(file, size=file.size - verdict.loaded_size)
            parts.append(FileRecord(part, "loaded", None, outcome.rows, outcome.rescued_rows))
    return parts


class Tally:
    """On leaving it, a run fails for the files that it had to leave out."""

    def __init__(
        self, session: Session, on_event: Callable[[Event], None] | None, journal: Journal
    ) -> None:
        self.journal = journal
        self.result = journal.result
        self.result.table = session.sink.store.root
        self.session = session
        self._on_event = on_event
        options = session.options
        self._spared = {
            UNREADABLE: options.ignore_corrupt_files or options.bad_records_path,
            MISSING: options.ignore_missing_files or options.bad_records_path,
        }
        self.waiting: set[str] = set()
        """The keys of the files that are left for the next run."""
        self._unreported = Unreported(session)
        self._failures: set[FileInfo] = set()
        self._first_failures: list[FileProblem] = []
        self._denied: FileProblem | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.journal.end_trigger(self.session)
        failure = convert_unexpected(error, self.session.options) or error
        failure = failure or self._failure_for_files()
        if isinstance(failure, IngestError):
            self._complete(failure)
        if failure is None or isinstance(failure, IngestError):
            self._unreported.clear(self._failures)
        if failure and failure is not error:
            raise failure from None

    def announce(self, event: Event) -> None:
        if self._on_event:
            with propagate_callback_errors():
                self._on_event(event)
        else:
            _LOG.info("%s", event)

    def count_backlog(self, backlog: Backlog) -> None:
        self.journal.outstanding = backlog.files, backlog.bytes or 0
        if backlog.files or self.journal.processing_time is None:
            self.announce(backlog)

    def restart_after(self, change: UnknownFieldException, may_restart: bool) -> None:
        if not (may_restart and change.retryable):
            raise change
        self.result.restarts += 1
        self.result.new_columns += change.columns
        self.result.count_widened(change.widened)
        self.announce(Restarted(change.columns, change.path, change.widened))

    def count(
        self,
        files: Sequence[Candidate],
        records: Sequence[FileRecord],
        gathered: Gathered,
        commit: tuple[int, Displacement] | None = None,
    ) -> None:
        """Take in records that have become durable, in that batch or in a note."""
        result, session = self.result, self.session
        actions = {key: verdict.action for key, verdict in gathered.verdicts.items()}
        loaded = [
            r for r in records if r.state == "loaded" and actions.get(r.file.key) is not Action.KEEP
        ]
        if Action.EXTEND in actions.values():
            loaded = [r for r in loaded if actions.get(r.file.key) is not Action.EXTEND]
            loaded += _describe_appended_parts(files, gathered)
        set_aside = [record for record in records if record.state == "set_aside"]
        size, rows = sum(r.file.size for r in loaded), sum(r.rows for r in loaded)
        misfits = sum(r.rescued_rows for r in loaded)
        rescued = misfits if session.options.rescue_column else 0
        result.files += len(loaded)
        result.replaced += sum(actions.get(r.file.key) is Action.REPLACE for r in loaded)
        result.bytes += size
        result.rows += rows
        result.rescued_rows += rescued
        result.incomplete_rows += misfits - rescued
        result.dropped_rows += gathered.dropped_rows
        result.remarks = Remark.merged([*result.remarks, *gathered.remarks])
        if gathered.rescues:
            add_counts(self.journal.rescues, gathered.rescues)
            result.rescues = _most_rescued(self.journal.rescues, MOST_LISTED)
        for record in set_aside:
            self.set_aside(record)
        if commit is None:
            return
        batch, displacement = commit
        result.batches += 1
        result.rows_written += displacement.rows_written
        result.rows_removed += displacement.rows_removed
        result.keyless_rows += displacement.keyless_rows
        entry = replace(
            self._entry_after(files),
            batch_id=batch,
            num_input_files=len(loaded),
            num_input_bytes=size,
            num_input_rows=rows,
            num_output_rows=displacement.rows_written,
            num_rescued_rows=rescued,
            num_files_set_aside=len(set_aside),
            rescues=_most_rescued(gathered.rescues, _MOST_IN_A_MESSAGE),
        )
        figures = batch, len(loaded), size, rows, rescued, len(set_aside), session.sink.version or 0
        self.announce(BatchCommitted(*figures, self.journal.add(session, entry)))

    def _entry_after(self, files: Sequence[Candidate]) -> BatchProgress:
        left, size = self.journal.outstanding
        size -= sum(candidate.file.size for candidate in files)
        self.journal.outstanding = max(left - len(files), 0), max(size, 0)
        return self.journal.entry(self.session)

    def count_waiting(self, outcomes: Mapping[str, Outcome]) -> None:
        for key, outcome in outcomes.items():
            if outcome.fault in (Fault.CHANGED, Fault.DENIED):
                self.waiting.add(key)
            else:
                self.waiting.discard(key)
            if outcome.fault is Fault.DENIED:
                url = self.session.source.url(key)
                self._denied = self._denied or FileProblem(url, "CF_ACCESS_DENIED", outcome.reason)
        self.result.waiting = len(self.waiting)

    def expect(self, records: Sequence[FileRecord], batch: int) -> None:
        """Before they are committed, so that a kill cannot lose the failure for any of them."""
        aside = (r for r in records if r.state == "set_aside")
        self._unreported.remind_of([r.file for r in aside if not self._is_spared(r)], batch)

    def count_unreported(self) -> None:
        for record in self._unreported.take_over():
            if record.file not in self._failures:
                self.set_aside(record)

    def _is_spared(self, record: FileRecord) -> bool:
        return bool(self._spared.get(record.code or ""))

    def set_aside(self, record: FileRecord) -> None:
        url = self.session.source.url(record.file.key)
        problem = FileProblem(url, record.code or "", record.reason or "")
        _LOG.warning("Set aside %s", problem)
        self.result.set_aside += 1
        if len(self.result.set_aside_files) < MOST_LISTED:
            self.result.set_aside_files.append(problem)
        if not self._is_spared(record):
            self._failures.add(record.file)
            if len(self._first_failures) < _MOST_IN_A_MESSAGE:
                self._first_failures.append(problem)

    def _failure_for_files(self) -> IngestError | None:
        if self._denied:
            return StorageError(
                self._denied.code,
                f"Not every file could be opened. The first is {self._denied}. "
                "The others are loaded. Grant read access and run again.",
            )
        if self._failures:
            return FilesSetAsideError(
                "CF_FILES_SET_ASIDE", "Not every file could be loaded; the rest were."
            )
        return None

    def _complete(self, error: IngestError) -> None:
        """Whatever ends the run is its one chance to tell of the files that it set aside."""
        error.result = self.result
        if self._failures:
            if not isinstance(error, UnknownFieldException):  # there it tells of the schema
                error.retryable = False
            listed = "".join(f"\n  {problem}" for problem in self._first_failures)
            error.message += (
                f" This run set aside {counted(len(self._failures), 'file')}:{listed}\n"
                "The next run will not fail for that. `ingest files TABLE --state set_aside` "
                "lists all such files."
            )
