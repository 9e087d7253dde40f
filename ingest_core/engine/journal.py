"""Measure a run, and cut the measurements into each batch's progress."""

import logging
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from ingest_core.engine import history
from ingest_core.engine.session import Session
from ingest_core.engine.stopwatch import Stopwatch
from ingest_core.errors import StorageError
from ingest_core.results import PHASES, BatchProgress, Operation, RunResult
from ingest_core.schema.causes import Counts

_SECONDS_A_WRITE = 1
_SECONDS_AN_IDLE_ENTRY = 60


def _stopwatch() -> Stopwatch:
    return Stopwatch("open", "discover", "load", "transform", "write", "commit", "clean", "idle")


@dataclass
class Journal:
    """One serves all the triggers of a continuous run."""

    operation: Operation = "load"
    processing_time: float | None = None
    result: RunResult = field(default_factory=RunResult)
    clock: Stopwatch = field(default_factory=_stopwatch)
    outstanding: tuple[int, int] = (0, 0)
    queue_size: int | None = None
    rescues: Counts = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._run_id = uuid.uuid4().hex[:12]
        self._measured: dict[str, float] = {}
        self._unwritten: list[BatchProgress] = []
        self._has_batch = False
        self._written_at = time.monotonic()
        self._idle_at = float("-inf")

    def entry(self, session: Session) -> BatchProgress:
        """What has been measured since the last entry."""
        usage, spent = session.source.usage.copy(), self._spent(session)
        # Workers overlap, so their times only share out the time that the driver waited for them.
        working = sum(spent[f"workers {phase}"] for phase in ("read", "conform", "write"))
        writing = spent["load"] * spent["workers write"] / working if working else 0
        times = [spent["open"], spent["discover"], spent["load"] - writing]
        times += [spent["transform"], writing + spent["write"], spent["commit"]]
        return BatchProgress(
            timestamp=datetime.now(UTC).isoformat(timespec="milliseconds"),
            run_id=self._run_id,
            operation=self.operation,
            processing_time=self.processing_time,
            discovery=self.result.discovery,
            table_version=session.sink.version,
            num_files_outstanding=self.outstanding[0],
            num_bytes_outstanding=self.outstanding[1],
            approximate_queue_size=self.queue_size,
            num_files_listed=usage["listed"],
            num_messages=int(spent["messages"]),
            num_list_requests=usage["LIST"],
            num_get_requests=usage["GET"],
            duration_ms={name: round(1000 * t, 1) for name, t in zip(PHASES, times, strict=True)},
        )

    def _spent(self, session: Session) -> dict[str, float]:
        workers = {f"workers {phase}": time for phase, time in self.result.worker_seconds.items()}
        totals = self.clock.seconds() | workers | {"messages": self.result.messages}
        before, self._measured = self._measured, totals
        session.source.usage.clear()
        return defaultdict(float, {name: n - before.get(name, 0) for name, n in totals.items()})

    def add(self, session: Session, entry: BatchProgress) -> BatchProgress:
        """Keep a batch's entry, and give it with its rates."""
        rows, before = entry.num_input_rows, session.ledger.previous_batch_at
        since = before and datetime.fromisoformat(entry.timestamp) - datetime.fromisoformat(before)
        entry = replace(
            entry,
            input_rows_per_second=_rate(rows, since.total_seconds() if since else 0),
            processed_rows_per_second=_rate(rows, sum(entry.duration_ms.values()) / 1000),
        )
        self._unwritten.append(entry)
        self._has_batch = True
        if time.monotonic() - self._written_at >= _SECONDS_A_WRITE:
            self._write(session)
        return entry

    def note_if_idle(self, session: Session) -> None:
        now = time.monotonic()
        if self._has_batch or not session.stream_id:
            return
        # A write to the checkpoint may itself be an event in the queue, and start the next run.
        is_heard = session.options.is_notified and not session.has_saved_progress
        if now - self._idle_at >= _SECONDS_AN_IDLE_ENTRY and not is_heard:
            self._idle_at = now
            self._unwritten.append(self.entry(session))

    def end_trigger(self, session: Session) -> None:
        self._write(session)
        self._has_batch = False
        seconds = self.clock.seconds()
        del seconds["idle"]
        self.result.table_version = session.sink.version
        self.result.seconds = _rounded(seconds | {"total": sum(seconds.values())})
        self.result.worker_seconds = _rounded(self.result.worker_seconds)
        self._spent(session)

    def _write(self, session: Session) -> None:
        entries, self._unwritten, self._written_at = self._unwritten, [], time.monotonic()
        try:
            if entries:
                history.add(session.checkpoint.store, entries)
        except StorageError as error:
            logging.getLogger("ingest_core").warning("The history was not written: %s", error)


def _rate(rows: int, seconds: float) -> float:
    return round(rows / seconds, 1) if seconds > 0 else 0


def _rounded(seconds: dict[str, float]) -> dict[str, float]:
    return {phase: round(time, 4) for phase, time in seconds.items()}
