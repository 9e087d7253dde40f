"""What the doctor finds."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ingest_core.errors import ConfigError, printable
from ingest_core.results.wording import counted


@dataclass(frozen=True, kw_only=True)
class Rates:
    """In any one currency. The defaults are dollars, near AWS's list prices in us-east-1."""

    compute_per_hour: float = 0.10
    list_per_thousand: float = 0.005
    get_per_thousand: float = 0.0004
    event_per_million: float = 1.0
    """All that the topic and the queue charge for one file."""
    runs_per_day: float | None = None
    """Unless set, as measured."""

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            is_sound = isinstance(rate, int | float) and 0 <= rate < math.inf
            if not ((rate is None or (is_sound and rate)) if name == "runs_per_day" else is_sound):
                raise ConfigError("CF_INVALID_OPTION", f"Invalid {name}: give a positive number.")


@dataclass(frozen=True)
class Finding:
    name: str
    what: str
    remedy: str


@dataclass(frozen=True)
class Cost:
    """Of one day, with one way of finding files."""

    discovery: str
    is_measured: bool
    discovery_seconds: float
    """For each batch, opening included."""
    compute: float
    requests: float
    total: float


@dataclass(frozen=True)
class Estimate:
    """(discovery time + time per file * files per batch) * batches per day * rate + requests."""

    rates: Rates
    runs_per_day: float
    is_pace_assumed: bool
    batches_per_day: float
    """A run that finds nothing counts as a batch of no files."""
    files_per_batch: float
    seconds_per_file: float
    costs: list[Cost]

    @property
    def basis(self) -> str:
        assumed = " (assumed, as the history is under an hour long)" * self.is_pace_assumed
        return (
            f"{self.runs_per_day:,.0f} runs a day{assumed}, {self.batches_per_day:,.0f} batches of "
            f"{self.files_per_batch:,.1f} files, {1000 * self.seconds_per_file:,.2f} ms a file, "
            f"and compute at {self.rates.compute_per_hour:g} an hour."
        )


@dataclass(frozen=True)
class Diagnosis:
    batches: int
    idle_runs: int
    shares: dict[str, float]
    """Of the measured time, by phase."""
    bottleneck: Finding | None
    findings: list[Finding]
    not_checked: list[str]
    estimate: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        yield f"Measured: {counted(self.batches, 'batch')}, {counted(self.idle_runs, 'idle run')}."
        if self.bottleneck:
            yield "Time: " + ", ".join(f"{phase} {s:.0%}" for phase, s in self.shares.items())
            yield ""
            yield from _paragraph(f"Bottleneck: {self.bottleneck.what}", self.bottleneck.remedy)
        for finding in self.findings:
            yield ""
            yield from _paragraph(finding.what, finding.remedy)
        if not self.findings:
            yield from ("", "Nothing else needs mending.")
        yield from (f"Not checked: {what}" for what in self.not_checked)
        if estimate := self.estimate:
            yield from ("", f"{'COST A DAY':<34}{'COMPUTE':>10}{'REQUESTS':>10}{'TOTAL':>10}")
            for cost in estimate.costs:
                name = cost.discovery + " (estimated)" * (not cost.is_measured)
                yield f"{name:<34}{cost.compute:>10.4f}{cost.requests:>10.4f}{cost.total:>10.4f}"
            yield from textwrap.wrap(f"For {estimate.basis}", 100)


def _paragraph(what: str, remedy: str) -> list[str]:
    wrap = textwrap.TextWrapper(96, break_long_words=False, break_on_hyphens=False).wrap
    return [*wrap(what), *(f"    {line}" for line in wrap(remedy))]
