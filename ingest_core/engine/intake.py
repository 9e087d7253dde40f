"""How a run finds its files: which way, why, and what it remembers for the next run."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from ingest_core.discovery.announced import Announced
from ingest_core.discovery.named import key_of, look_up, stand_in
from ingest_core.discovery.positions import Positions, Skips
from ingest_core.discovery.progress import MOST_WAITING, Progress, settings_of, why_list_in_full
from ingest_core.discovery.queues import open_service
from ingest_core.discovery.queues.base import Queue, Service
from ingest_core.discovery.queues.inbox import ROUND, Inbox
from ingest_core.engine import notifications
from ingest_core.engine.no_match import explain_no_match
from ingest_core.engine.restored_files import reopen_if_restored, reopen_restored_files
from ingest_core.engine.session import Session
from ingest_core.engine.tally import Tally
from ingest_core.errors import IngestError
from ingest_core.options.values import seconds
from ingest_core.results import Discovery
from ingest_core.storage import FileInfo

_NAMES_AT_ONCE = 2_000


@dataclass(frozen=True)
class Found:
    pages: Iterable[list[FileInfo]]
    discovery: Discovery
    reason: str | None = None


class Intake:
    def __init__(self, session: Session, tally: Tally, given: Iterable[str] | None) -> None:
        self._session = session
        self._options = session.given
        self._tally = tally
        self._given = given
        self._given_count = 0
        self._selection = session.selection()
        self._started = time.time()
        self._inbox: Inbox | None = None
        self._announced: Announced | None = None

    def rounds(self) -> Iterator[Found]:
        """Asking for the next round says that all of the last has been dealt with."""
        options = self._options
        if not (options.include_existing_files or self._session.stream_id):
            self._session.begin()
        restored_keys = reopen_restored_files(self._session) if self._given is None else []
        if self._given is not None:
            yield self._report(Found(self._named(self._given), "given list"))
        elif options.is_notified:
            yield from self._by_queue(restored_keys)
        elif options.use_incremental_listing:
            yield from self._incrementally(restored_keys)
        else:
            yield self._report(Found(self._session.listing(self._selection).pages(), "listing"))
        if self._given is None or self._given_count:
            self._report_no_match()

    def _report_no_match(self) -> None:
        result, reason = self._tally.result, explain_no_match(self._session, self._selection)
        # A continuous run has one result for all its triggers, and prints it only when it stops.
        is_continuous = self._tally.journal.processing_time is not None
        if is_continuous and reason and reason != result.no_match_reason:
            logging.getLogger("ingest_core").warning("%s", reason)
        result.no_match_reason = reason

    def _report(self, found: Found) -> Found:
        result = self._tally.result
        result.discovery, result.discovery_reason = found.discovery, found.reason
        return found

    def _named(self, names: Iterable[str]) -> Iterator[list[FileInfo]]:
        session, selection = self._session, self._selection
        keys = (key_of(session.source, name) for name in names if name.strip())
        files = (stand_in(selection.first_name(key)) for key in keys if key is not None)
        for some in itertools.batched(files, _NAMES_AT_ONCE, strict=False):
            wanted = [file.key for file in selection.by_name(some)]
            self._given_count += len(some)
            records = session.ledger.get(wanted)
            reopen_if_restored(session, records)
            found = zip(wanted, look_up(session.source, wanted), records, strict=True)
            yield selection.choose(
                file or stand_in(key) for key, file, known in found if file or not known
            )

    def _incrementally(self, restored_keys: list[str]) -> Iterator[Found]:
        session, options = self._session, self._options
        before = session.progress()
        reason = why_list_in_full(before, options, session.where.pattern, None)
        skips = [] if reason else before.skips
        look_back = None if options.look_back is None else seconds(options.look_back)
        positions = Positions(skips, self._started, look_back)

        def pages() -> Iterator[list[FileInfo]]:
            yield self._selection.still_there(before.waiting + restored_keys)
            for page in self._session.listing(self._selection, Skips(skips)).pages():
                positions.watch(page)
                yield page

        if not (reason or skips):
            reason = "no series of names sorts by arrival far enough back to skip any"
        yield self._report(Found(pages(), "listing" if reason else "incremental listing", reason))
        self._remember(before, replace(before, skips=positions.ranges()), listed=bool(reason))

    def _by_queue(self, restored_keys: list[str]) -> Iterator[Found]:
        session = self._session
        service = open_service(self._options, session.source)
        before = session.progress()
        queue = notifications.open_queue(session, service, before)
        self._started = time.time()  # a listing counts from when events were flowing
        reason = why_list_in_full(before, self._options, session.where.pattern, queue)
        if reason:
            yield self._report(
                Found(self._session.listing(self._selection).pages(), "listing", reason)
            )
        else:
            self._tally.result.discovery = "notifications"
            if waiting := self._selection.still_there(before.waiting + restored_keys):
                yield Found([waiting], "notifications")
        is_drained = yield from self._drain(service, queue, has_reported=bool(reason))
        after = replace(before, queue=queue.identity)
        # Not on every run: where the checkpoint is in the source, each write is one more event.
        if reason or (is_drained and self._started - before.drained_at > queue.retention / 100):
            after = replace(after, drained_at=self._started)
        self._remember(before, after, listed=bool(reason))

    def _drain(
        self, service: Service, queue: Queue, has_reported: bool
    ) -> Generator[Found, None, bool]:
        result = self._tally.result
        self._inbox = inbox = Inbox(queue, self._options.fetch_parallelism, self._started)
        while not inbox.is_drained and len(inbox) < ROUND:
            messages = inbox.receive()
            if has_reported and not messages:
                break
            self._session.sync()  # another run may since have freed a name that these reuse
            self._announced = announced = Announced(
                messages, service, self._selection, self._session.ledger
            )
            result.messages += len(messages)
            self._tally.journal.queue_size = queue.depth() if messages else 0
            result.events = dict(Counter(result.events) + announced.events)
            yield Found(announced.pages(), "notifications")
            self._announced, has_reported = None, True
            done = announced.done_but_for(self._tally.waiting, and_folders=False)
            result.messages_not_deleted += inbox.delete(done)
        return inbox.is_drained

    def _remember(self, before: Progress, after: Progress, listed: bool) -> None:
        session, waiting = self._session, sorted(self._tally.waiting)
        after = replace(
            after, settings=settings_of(self._options, session.where.pattern), waiting=waiting
        )
        if len(waiting) > MOST_WAITING:
            after = replace(after, listed_at=0, waiting=[])
        elif listed:
            after = replace(after, listed_at=self._started)
        if after != before and session.stream_id:  # a source with no file binds no checkpoint
            session.begin()
            session.save_progress(after)

    def close(self) -> None:
        """After a failure, delete the messages of what was committed, and give back the rest."""
        self._tally.result.skipped = self._selection.skipped
        if self._inbox is None:
            return
        with suppress(IngestError):
            if announced := self._announced:
                left = {c.file.key for c in self._session.candidates(announced.files)}
                self._inbox.delete(announced.done_but_for(left, and_folders=True))
        self._inbox.close()
