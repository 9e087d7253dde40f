"""An AvailableNow run: find what is there now, load it in micro-batches, tidy up, and stop."""

import logging
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from ingest_core.engine.backlog import Batches, Snapshot
from ingest_core.engine.bad_records import BadRecords
from ingest_core.engine.cleaning import Cleaner
from ingest_core.engine.committing import Committer
from ingest_core.engine.compaction import compact_if_due
from ingest_core.engine.crash_marker import CrashMarker
from ingest_core.engine.delivery import deliver
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.existing_rows import check_files_not_loaded
from ingest_core.engine.foreign import refuse_second_load
from ingest_core.engine.forgetting import forget_old_files
from ingest_core.engine.functions import check_functions
from ingest_core.engine.holdings import Holdings
from ingest_core.engine.intake import Found, Intake
from ingest_core.engine.journal import Journal
from ingest_core.engine.loader import Loader
from ingest_core.engine.missing_rows import verify_own_commits
from ingest_core.engine.outcomes import records_of
from ingest_core.engine.parts import Part
from ingest_core.engine.placeholder_table import create_placeholder_table
from ingest_core.engine.pool import Crew, Pool, open_pool
from ingest_core.engine.publishing import publish
from ingest_core.engine.session import Session, open_session
from ingest_core.engine.tally import Tally
from ingest_core.errors import MISSING, UNREADABLE, UnknownFieldException
from ingest_core.ledger.records import FileRecord
from ingest_core.options import Options
from ingest_core.results import Backlog, Event, RunResult

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What the caller asks of one run."""

    crew: Crew
    restart: bool = True
    on_event: Callable[[Event], None] | None = None
    given: Iterable[str] | None = None
    retried: Container[str] = ()
    """The keys of files that are read again though they are set aside."""
    stop: threading.Event = field(default_factory=threading.Event)


class _Stopped(Exception):
    pass


def run(options: Options, request: Request, journal: Journal) -> RunResult:
    check_functions(options)
    clock, result = journal.clock, journal.result
    with open_session(options, is_one_off=bool(request.retried), crew=request.crew) as session:
        session.terms = session.terms._replace(retried=request.retried)
        session.validate_options()
        refuse_second_load(session)
        first_batch = session.ledger.head.batch
        with Tally(session, request.on_event, journal) as tally, suppress(_Stopped):
            cleaner = Cleaner(session, tally)
            with clock.timing("transform"):
                deliver(session)
            with clock.timing("clean"):
                cleaner.settle()
            with clock.timing("discover"), closing(Intake(session, tally, request.given)) as intake:
                for found in intake.rounds():
                    with closing(Snapshot()) as snapshot:
                        _Round(session, snapshot, tally, request).execute(found)
            journal.note_if_idle(session)
            verify_own_commits(session, tally)
            with clock.timing("clean"):
                if session.stream_id:
                    session.begin()  # so that commands which read the options find these
                cleaner.clean()
                if result.discovery == "listing":
                    result.forgotten += forget_old_files(session)
                if session.ledger.has_advanced:
                    session.ledger.snapshot_if_due(at_rest=True)
                    result.compacted += compact_if_due(session, first_batch)
                publish(options)
            tally.count_unreported()
    return result


class _Round:
    """The loading of what one listing, or one round of messages, has found."""

    def __init__(
        self, session: Session, snapshot: Snapshot, tally: Tally, request: Request
    ) -> None:
        self._session = session
        self._snapshot = snapshot
        self._tally = tally
        self._clock = tally.journal.clock
        self._request = request
        self._evolution = Evolution(session)
        self._batches = Batches(session, snapshot)

    def execute(self, found: Found) -> None:
        session, options = self._session, self._session.options
        work = self._snapshot.fill(session, self._until_stopped(found.pages))
        file_count, size = self._snapshot.size()
        _LOG.debug("Discovery (%s) found %d files, %d bytes", found.discovery, file_count, size)
        self._tally.count_backlog(Backlog(file_count, size, found.discovery, found.reason))
        if options.schema and session.sink.id is None and not options.transform:
            self._evolution.provide_table(self._evolution.schema)
        self._batches.rewind()
        if (first := self._batches.first()) is None:
            return
        check_files_not_loaded(session)
        session.settle_format(first.files)
        session.schema_versions.refresh()
        marker = CrashMarker(session)
        try:
            with (
                self._clock.timing("load"),
                marker.record_run(),
                open_pool(session.crew, work, isolate=marker.needs_worker_process) as pool,
            ):
                self._drain(pool, marker)
        finally:
            self._batches.discard()

    def _until_stopped[T](self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if self._request.stop.is_set():
                raise _Stopped
            yield item

    def _drain(self, pool: Pool, marker: CrashMarker) -> None:
        session, evolution, holdings = self._session, self._evolution, Holdings(self._session)
        loader = Loader(
            session,
            evolution,
            holdings,
            self._batches,
            pool,
            self._tally.result,
            self._clock,
            marker,
            self._batches.insert_after,
        )
        committer = Committer(session, evolution, holdings, pool, self._clock)
        for batch in self._until_stopped(iter(self._batches.first, None)):
            try:
                part = Part(batch, *loader.load(batch))
            except UnknownFieldException as change:
                self._tally.restart_after(change, self._request.restart)
                continue
            with self._clock.timing("commit"):
                if self._commit(committer, part):
                    self._batches.done()
                else:
                    self._catch_up()

    def _catch_up(self) -> None:
        """Another run got there first, or the table changed: go on from where things now stand."""
        _LOG.debug("The batch is out of date. Catching up with the table and reading it again")
        self._session.catch_up()
        self._batches.rewind()

    def _commit(self, committer: Committer, part: Part) -> bool:
        """Record what became of the batch's files. False if the batch has been overtaken."""
        session, batch, gathered = self._session, part.batch, part.gathered
        if session.checkpoint.identity:
            session.checkpoint.load()  # the table's folder may have been wiped for a fresh start
        session.begin()
        deliver(session)
        if self._batches.is_overtaken:
            return False
        if session.sink.id is None and not any(o.rows for o in gathered.outcomes.values()):
            if records := self._records(part, None):
                session.note(records)
            create_placeholder_table(session, self._evolution, gathered.headers)
            self._tally.count(batch.files, records, gathered)
        elif not (
            committer.prepare(part)
            and not self._batches.is_overtaken
            and committer.is_current(part)
            and session.candidates([candidate.file for candidate in batch.files]) == batch.files
            and self._commit_rows(committer, part)
        ):
            return False
        if not batch.resumed:
            self._tally.count_waiting(gathered.outcomes)
        return True

    def _commit_rows(self, committer: Committer, part: Part) -> bool:
        """Plan, receipt, commit. Only the last makes anything true."""
        session, batch = self._session, part.batch
        number = session.ledger.head.batch + 1
        records = self._records(part, number)
        if not batch.resumed:
            if not records:
                return True
            recorded = {record.file.key for record in records}
            files = [c.file for c in batch.files if c.file.key in recorded]
            if not session.ledger.log.claim_plan(number, files):
                return False
        displacement = committer.displace([part])
        if not (is_held := committer.commit([part], records, displacement)):
            session.sink.discard(displacement.copies if is_held is False else [])
            return False
        try:
            with self._clock.timing("transform"):
                deliver(session)
        finally:
            self._tally.count(batch.files, records, part.gathered, (number, displacement))
        return True

    def _records(self, part: Part, number: int | None) -> list[FileRecord]:
        records = records_of(self._session, part.batch.files, part.gathered, number)
        self._tally.expect(records, number or 0)
        bad = [record for record in records if record.code in (UNREADABLE, MISSING)]
        if bad and self._session.options.bad_records_path:
            notes = BadRecords(self._session.options, self._session.token)
            for r in bad:
                notes.add_file(self._session.source.url(r.file.key), r.file, r.reason or "")
        return records
