"""Read loaded files again into data files that are inspected and then deleted."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ingest_core.engine.backlog import Batch, OnSplit
from ingest_core.engine.changes import Action
from ingest_core.engine.file_order import get_sort_key
from ingest_core.engine.parts import Part
from ingest_core.engine.replayable import cut, locate
from ingest_core.engine.session import Session
from ingest_core.errors import FunctionError, TableError
from ingest_core.ledger.records import Candidate, FileRecord

type ReadBatch = Callable[[Batch, OnSplit], Part]


@dataclass
class Trial:
    parts: list[Part] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)
    """The keys of the files that are no longer the version that was loaded."""
    unavailable: dict[str, str] = field(default_factory=dict)
    """By key, why a file cannot be replayed."""


@dataclass
class Dependency:
    """Why some files cannot be replaced alone."""

    dependents: set[str]
    """The keys of those files."""
    required: list[FileRecord]
    """The files that must be replayed with them."""
    cause: str
    workaround: str
    """What to do if a required file is unavailable."""
    unknown_source: str = ""
    """Set if rows are required from files that the ledger does not list."""


class TrialReader:
    def __init__(self, session: Session, read_batch: ReadBatch) -> None:
        self._session = session
        self._read_batch = read_batch
        self._batches: list[Batch] = []

    def read_files(self, records: Sequence[FileRecord]) -> Trial:
        trial, candidates = Trial(), list[Candidate]()
        for record, found in zip(records, locate(self._session, records), strict=True):
            if isinstance(found, str):
                trial.unavailable[record.file.key] = found
                continue
            candidates.append(found)
            if record.state != "loaded" or not found.file.holds_the_same_as(record.file):
                trial.changed.add(record.file.key)
        if self._session.options.merge_keys:
            candidates.sort(key=get_sort_key)
        pending = deque(cut(self._session.options, candidates))
        while pending:
            self._batches.append(batch := pending.popleft())
            try:
                part = self._read_batch(batch, lambda _, remainder: pending.appendleft(remainder))
            except (FunctionError, TableError) as error:
                keys = (candidate.file.key for candidate in batch.files)
                trial.unavailable |= dict.fromkeys(keys, f"Reading it fails with {error.code}.")
                continue
            trial.parts.append(part)
            for key in {c.file.key for c in batch.files}.difference(part.keys(Action.REPLACE)):
                cause = part.gathered.outcomes[key].reason or part.gathered.verdicts[key].reason
                trial.unavailable[key] = cause or "It is being written."
        return trial

    def close(self) -> None:
        for batch in self._batches:
            batch.discard()
