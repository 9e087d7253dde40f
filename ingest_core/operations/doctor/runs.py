"""A stream's history, as the runs or triggers that made it."""

from dataclasses import dataclass
from datetime import datetime

from ingest_core.engine.history import KEPT
from ingest_core.engine.session import Session
from ingest_core.results import BatchProgress, Rates

_RECENT_RUNS = 20


@dataclass
class Run:
    entries: list[BatchProgress]

    @property
    def first(self) -> BatchProgress:
        return self.entries[0]

    @property
    def at(self) -> float:
        return datetime.fromisoformat(self.first.timestamp).timestamp()

    def seconds(self, *phases: str) -> float:
        """In all, if no phase is named."""
        times = (item for entry in self.entries for item in entry.duration_ms.items())
        return sum(ms for phase, ms in times if phase in phases or not phases) / 1000

    def total(self, figure: str) -> int:
        return sum(getattr(entry, figure) for entry in self.entries)


class Patient:
    def __init__(self, session: Session, history: list[BatchProgress], rates: Rates) -> None:
        self.session = session
        self.options = session.options
        self.rates = rates
        self.entries = [entry for entry in _same_period(history) if entry.operation == "load"]
        self.batches = [entry for entry in self.entries if entry.batch_id is not None]
        self.replayed_at = max(
            (e.timestamp for e in history if e.operation == "replay"), default=""
        )
        self.runs: list[Run] = []
        latest: dict[str, Run] = {}
        for entry in self.entries:
            if entry.duration_ms.get("opening") or entry.run_id not in latest:
                latest[entry.run_id] = Run([])
                self.runs.append(latest[entry.run_id])
            latest[entry.run_id].entries.append(entry)
        self.recent_runs = self.runs[-_RECENT_RUNS:]
        self.listings = self.runs_by("listing")

    def runs_by(self, discovery: str) -> list[Run]:
        return [run for run in self.runs if run.first.discovery == discovery]

    @property
    def always_lists(self) -> bool:
        options = self.options
        return options.list_on_start or not (options.is_notified or options.use_incremental_listing)


def _same_period(history: list[BatchProgress]) -> list[BatchProgress]:
    """Batches and idle runs are bounded apart, so one may reach further back than the other."""
    kinds = [[e for e in history if (e.batch_id is None) == is_idle] for is_idle in (False, True)]
    cut = (kind for kind, most in zip(kinds, KEPT.values(), strict=True) if len(kind) >= most)
    start = max((kind[0].timestamp for kind in cut), default="")
    return [entry for entry in history if entry.timestamp >= start]
