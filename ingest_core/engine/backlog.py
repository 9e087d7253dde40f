"""The files that a run has yet to load, cut into batches."""

import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from ingest_core.engine.changes import Verdict
from ingest_core.engine.pool import expect
from ingest_core.engine.reading import Reading, work_of
from ingest_core.engine.session import Session
from ingest_core.errors import no_scratch_space
from ingest_core.ledger.records import Candidate
from ingest_core.storage import FileInfo


@dataclass(eq=False)
class Batch:
    files: list[Candidate]
    resumed: bool = False
    """Whether its plan was already in the checkpoint, left by a run that died or is racing."""
    reading: Reading | None = None
    verdicts: dict[str, Verdict] | None = None

    def discard(self) -> None:
        """Forget all that was read for it."""
        if self.reading:
            self.reading.discard()
        self.reading = self.verdicts = None


type OnSplit = Callable[[Batch, Batch], None]
"""Takes a batch that has been shortened, and a batch of the files that it lost."""

# The SQL equivalent of `Batches._get_cursor` in a merge.
_TIME_CURSOR = f"substr('{'0' * 20}' || modified_ns, -20) || key"


class Snapshot:
    """What one listing found, held on disk, in order of name and with each file once."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file that goes with the process
        self._db.execute(
            "CREATE TABLE files (key TEXT PRIMARY KEY, size, modified_ns, etag) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._db.close()

    def fill(self, session: Session, pages: Iterable[list[FileInfo]]) -> int:
        """Add the files that are new, and say how much work they are."""
        work = 0
        for page in pages:
            files = self.add_new(session, page)
            work += sum(work_of(file, session.source) for file in files)
            expect(work)
        return work

    def add_new(self, session: Session, page: list[FileInfo]) -> list[FileInfo]:
        """Add and return the files of `page` that a run would read."""
        candidates = session.candidates(page, redirect=True)
        files = [c.file for c in candidates if not c.target or self._claim_target(c)]
        self.add(files)
        return files

    def _claim_target(self, candidate: Candidate) -> bool:
        """Of several symbolic links to one file, keep the one whose key sorts first."""
        key, execute = candidate.file.key, self._db.execute
        try:
            execute("CREATE TABLE IF NOT EXISTS targets (target TEXT PRIMARY KEY, key TEXT)")
            other = execute(
                "SELECT key FROM targets WHERE target = ?", [candidate.target]
            ).fetchone()
            if other and other[0] < key:
                return False
            if other:
                execute("DELETE FROM files WHERE key = ?", other)
            execute("INSERT OR REPLACE INTO targets VALUES (?, ?)", (candidate.target, key))
        except sqlite3.OperationalError as error:
            raise no_scratch_space(error) from None
        return True

    def add(self, files: Iterable[FileInfo]) -> None:
        rows = ((f.key, f.size, str(f.modified_ns), f.etag) for f in files)
        try:
            self._db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise no_scratch_space(error) from None

    def __contains__(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE key = ?", (key,)).fetchone())

    def get(self, key: str) -> FileInfo | None:
        return next((file for file in self.starting_at(key, 1, 0) if file.key == key), None)

    def pages(self, most_files: int = 5_000) -> Iterator[list[FileInfo]]:
        after = ""
        while files := self.starting_at(after, most_files, float("inf")):
            after = files[-1].key + "\0"
            yield files

    def size(self) -> tuple[int, int]:
        files, size = self._db.execute("SELECT count(*), total(size) FROM files").fetchone()
        return files, int(size)

    def starting_at(
        self, key: str, most_files: int, enough_bytes: float, is_by_time: bool = False
    ) -> list[FileInfo]:
        """With `is_by_time`, the order is by modification time, and `key` is a time cursor."""
        order = _TIME_CURSOR if is_by_time else "key"
        if is_by_time:
            self._db.execute(f"CREATE INDEX IF NOT EXISTS by_time ON files ({order})")
        query = f"SELECT * FROM files WHERE {order} >= ? ORDER BY {order}"
        files = []
        with closing(self._db.execute(query, (key,))) as rows:
            for name, size, modified_ns, etag in rows:
                files.append(FileInfo(name, size, int(modified_ns), etag))
                if (enough_bytes := enough_bytes - size) <= 0 or len(files) == most_files:
                    break
        return files


class Batches:
    """The batches to come. Those after the first are cut early, so that workers can read ahead."""

    def __init__(self, session: Session, snapshot: Snapshot) -> None:
        self._session = session
        self._snapshot = snapshot
        self._cut: list[Batch] = []
        self._next_key = ""
        # A merge loads older files first, so that its ties do not depend on the batch size.
        self._is_by_time = bool(session.options.merge_keys)
        self._leaps = session.ledger.leaps

    @property
    def is_overtaken(self) -> bool:
        """Whether other runs' batches have come to light since these were cut.

        Those runs may have loaded and cleaned the very files, which then look new again.
        """
        return self._leaps != self._session.ledger.leaps

    def __iter__(self) -> Iterator[Batch]:
        """From the first batch not yet done, cutting more only as they are asked for."""
        for index in itertools.count():  # `insert_after` may add batches during the iteration
            if index >= len(self._cut):
                # Until a resumed batch is committed, the ledger does not show its files as taken.
                if (self._cut and self._cut[0].resumed) or not (batch := self._cut_next()):
                    return
                self._cut.append(batch)
            yield self._cut[index]

    def insert_after(self, batch: Batch, remainder: Batch) -> None:
        self._cut.insert(self._cut.index(batch) + 1, remainder)

    def first(self) -> Batch | None:
        return next(iter(self), None)

    def _cut_next(self) -> Batch | None:
        options = self._session.options
        most, enough = options.max_files_per_trigger, options.batch_bytes
        while files := self._snapshot.starting_at(self._next_key, most, enough, self._is_by_time):
            self._next_key = self._get_cursor(files[-1]) + "\0"
            if candidates := self._session.candidates(files):
                return Batch(candidates)
        return None

    def _get_cursor(self, file: FileInfo) -> str:
        return f"{file.modified_ns:0>20}"[-20:] + file.key if self._is_by_time else file.key

    def done(self) -> None:
        self._cut.pop(0)

    def discard(self) -> None:
        """Forget the batches that are cut, and all that was read for them."""
        for batch in reversed(self._cut):
            batch.discard()
            if not batch.resumed:
                self._next_key = self._get_cursor(batch.files[0].file)
        self._cut = []

    def rewind(self) -> None:
        """Start again from the ledger's head, with the plan that stands there if there is one."""
        self.discard()
        if (plan := self._session.pending_plan()) is not None:
            self._cut = [Batch(self._session.candidates(plan), resumed=True)]
        self._leaps = self._session.ledger.leaps
