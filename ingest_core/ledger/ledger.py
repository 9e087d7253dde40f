"""Keep the index level with the table, and say which files are new."""

import itertools
import logging
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, NamedTuple

from ingest_core.errors import (
    CHANGED,
    MISSING,
    ROWS_MISSING,
    TOO_OLD,
    UNCONFIRMED,
    CheckpointError,
    StorageError,
)
from ingest_core.ledger import snapshots
from ingest_core.ledger.index import Index, IndexFailure, State
from ingest_core.ledger.log import BatchLog, Link
from ingest_core.ledger.records import Candidate, Commit, FileRecord, Identity, Receipt, damaged
from ingest_core.storage import FileInfo, StateStore

_LOG = logging.getLogger(__name__)
LOG_KEPT = 100
"""The last batches, which stay in the log for the runs that lag a little."""
_SHORT_TAIL = 20
_RECEIPTS_AT_ONCE = 16


class Terms(NamedTuple):
    """What a run's options make of the files that are set aside."""

    reading_digest: str
    change_rule: str | None
    retried: Container[str] = ()
    restored: frozenset[str] = frozenset()
    """The keys of files that are set aside as archived, and can now be read."""

    def reopen(self, record: FileRecord) -> bool:
        if record.file.key in self.retried:
            return True
        if record.is_awaiting_restore:
            return record.file.key in self.restored
        if record.state == "dismissed" or record.code in (TOO_OLD, UNCONFIRMED, ROWS_MISSING):
            return False
        if record.code == CHANGED:
            return self.change_rule not in (None, record.reading_digest)
        return record.reading_digest != self.reading_digest


class Ledger:
    """The files recorded up to `head`, which is always a commit that the table took."""

    def __init__(self, store: StateStore, index: Index) -> None:
        self.log = BatchLog(store)
        self.head = Commit()
        self.has_advanced = False
        self.previous_batch_at: str | None = None
        self.leaps = 0
        """How often the head has moved other than by `advance`."""
        self._store = store
        self._index = index
        self._stream_id = ""
        self._least_notes = 0

    @property
    def totals(self) -> State:
        return self._index.state

    def records(self) -> Iterator[FileRecord]:
        return self._index.records()

    def get(self, keys: Sequence[str]) -> list[FileRecord | None]:
        return self._mending(lambda: self._index.get(keys))

    def get_by_target(self, target: str) -> FileRecord | None:
        return self._mending(lambda: self._index.get_by_target(target))

    def index_targets(self, link_id: str, resolve_key: Callable[[str], str]) -> None:
        self._mending(lambda: self._index.index_targets(link_id, resolve_key))

    def being_cleaned(self) -> list[str]:
        return self._mending(self._index.being_cleaned)

    def list_archived_keys(self) -> list[str]:
        return self._mending(self._index.list_archived_keys)

    def loaded_by(self, moment: float, after: bytes, most: int) -> tuple[list[str], bytes]:
        return self._mending(lambda: self._index.loaded_by(moment, after, most))

    def candidates(self, files: Sequence[FileInfo], terms: Terms) -> list[Candidate]:
        """Those of the files that are new or changed, or were set aside under other options."""
        records = self.get([file.key for file in files])
        horizon_ns = self.totals.horizon_ns
        found = (
            _candidate(file, record, terms, horizon_ns)
            for file, record in zip(files, records, strict=True)
            if not (
                record and record.file == file and record.state == "loaded" and not record.cleaning
            )
        )
        return [candidate for candidate in found if candidate]

    def catch_up(self, identity: Identity | None, head: Commit) -> None:
        self.leaps += head != self.head
        self.head = head
        if identity:
            self._stream_id, self._least_notes = identity.ledger_id, identity.exclusion_notes
        self._mending(self._level)

    def advance(self, commit: Commit, receipt: Receipt) -> None:
        """Take in the batch that this run has just committed."""
        _LOG.debug("Committed batch %d, attempt %016x", *commit)
        self.head, self.has_advanced = commit, True
        self.previous_batch_at = self.totals.last_batch_at
        try:
            self._index.apply(receipt, head=commit, last_batch_at=receipt.written_at)
        except IndexFailure:
            self._rebuild()
        self.snapshot_if_due(at_rest=False)

    def snapshot_if_due(self, at_rest: bool) -> None:
        try:
            if self.head.batch and snapshots.is_due(self._index.state, at_rest):
                covered = snapshots.upload(self._index, self._store)
                if (up_to := min(covered, self.head.batch - LOG_KEPT)) > 0:
                    self.log.compact(up_to)
        except IndexFailure:
            self._rebuild()
        except (StorageError, OSError) as error:
            _LOG.warning("The ledger snapshot was skipped: %s", error)

    def holds(self, commit: Commit) -> bool | None:
        """Whether the table took this very attempt. None if that part of the log is gone."""
        try:
            return any(link[0] == commit for link in self.log.chain(commit.batch - 1, self.head))
        except CheckpointError:
            return None

    def _level(self) -> None:
        index = self._index
        if index.state.stream_id != self._stream_id:
            index.reset(self._stream_id)
        if 0 <= self.head.batch - index.state.head.batch <= _SHORT_TAIL and index.state.head.batch:
            with suppress(CheckpointError):
                if self._follow():
                    return
        if self.head.batch and not index.state.head.batch:
            _LOG.info("Rebuilding the local index from the log, to batch %d", self.head.batch)
        self._restore_snapshot()
        if self._follow():
            return
        _LOG.info("Rebuilding the local index: it does not match the table's history")
        index.reset(self._stream_id)
        self._restore_snapshot()
        if not self._follow():
            index.reset(self._stream_id)
            self._follow()

    def _follow(self) -> bool:
        """Read the log on from where the index is. False if that is not on the table's history."""
        state = self._index.state
        chain = self.log.chain(state.head.batch, self.head)
        if (state.stream_id, state.head) != (self._stream_id, chain[0][1] if chain else self.head):
            return False
        _LOG.debug("Applying %d receipts to the index at batch %d", len(chain), state.head.batch)
        self._read_log(chain)
        return True

    def _restore_snapshot(self) -> None:
        try:
            if self.head.batch:
                snapshots.restore(self._index, self._store, self.totals.head.batch, self.head.batch)
        except IndexFailure as failure:
            self._index.reset(self._stream_id)
            try:
                self.log.chain(0, self.head)
            except CheckpointError:  # the snapshot was sound, so the fault is this host's
                raise failure from None

    def _read_log(self, chain: list[Link]) -> None:
        index = self._index
        if self._stream_id and not index.state.head.batch:
            self._read_notes()
        with ThreadPoolExecutor(self._store.read_concurrency) as threads:
            for links in itertools.batched(chain, _RECEIPTS_AT_ONCE, strict=False):
                for link, receipt in zip(links, threads.map(self.log.receipt, links), strict=True):
                    index.apply(receipt, head=link[0], last_batch_at=receipt.written_at)

    def _read_notes(self) -> None:
        index = self._index
        exclusions = len(index.state.notes)  # those were counted when they were read
        for name in self.log.note_names(self._stream_id):
            if name not in index.state.notes:
                note = self.log.note(self._stream_id, name)
                exclusions += all(map(_is_from_before, note.records))
                index.apply(note, notes=[*index.state.notes, name])
        if exclusions < self._least_notes:
            index.reset(self._stream_id)
            raise damaged(self._store.root, "lacks its notes of the files to leave out")

    def _rebuild(self) -> None:
        self._index.reset(self._stream_id)
        self._level()

    def _mending[T](self, action: Callable[[], T]) -> T:
        with suppress(IndexFailure):
            return action()
        self._rebuild()
        return action()


def _is_from_before(record: FileRecord) -> bool:
    return record.state == "excluded" or record.is_taken_over or record.code == UNCONFIRMED


def _candidate(
    file: FileInfo, record: FileRecord | None, terms: Terms, horizon_ns: int
) -> Candidate | None:
    too_old: Literal["too_old"] | None = "too_old" if 0 < file.modified_ns <= horizon_ns else None
    if record is None:
        return Candidate(file, held=too_old)
    is_unchanged = file.is_version(record.file)
    if record.cleaning in ("presumed", "absent") and is_unchanged and record.content:
        return Candidate(file, record)  # it had only been out of sight, as on an unmounted disk
    if record.is_cleaned:  # it is a new file, unless it was listed just before it went
        is_earlier_version = 0 < file.modified_ns <= record.file.modified_ns
        return Candidate(file, was_missing=is_unchanged or is_earlier_version)
    if record.cleaning == "begun":
        return None if is_unchanged else Candidate(file, held="cleaning")
    if record.state in ("set_aside", "dismissed"):
        if is_unchanged and not terms.reopen(record):
            return None
    elif record.state == "excluded" or file.holds_the_same_as(record.file):
        return None
    if record.content:
        return Candidate(file, record)
    held = too_old if record.code in (TOO_OLD, MISSING) else None
    return Candidate(file, None, record.code == MISSING, held)
