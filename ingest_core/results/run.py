"""What a run reports, as it goes and at its end."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from ingest_core.errors import printable
from ingest_core.results.findings import FileProblem, Remark, Rescue
from ingest_core.results.progress import BatchProgress, Discovery
from ingest_core.results.wording import counted, some

MOST_LISTED = 100
"""How many files a report names. Its counts cover them all."""

MOST_PRINTED = 10

LISTS_ON_START = "list_on_start is set"


@dataclass(frozen=True)
class Backlog:
    """The files that are waiting. A run reports this after a listing or a round of messages."""

    files: int
    """From a probe of a queue, its depth."""
    bytes: int | None
    """None from a probe of a queue."""
    discovery: Discovery = field(default="listing", compare=False)
    reason: str | None = field(default=None, compare=False)
    """Why the source is to be listed in full, by a stream that does not always do so."""
    is_complete: bool = field(default=True, compare=False)
    """False if a probe stopped early, so that there may be more."""
    oldest: float | None = field(default=None, compare=False)
    """From a probe that lists: the earliest time at which one of the files was modified."""
    batch: int | None = field(default=None, compare=False)
    """From a probe: the stream's latest batch, by which to tell that runs get somewhere."""
    no_match_reason: str | None = field(default=None, compare=False)
    """From a probe that lists: the glob or filter that matches no file, if there is one."""

    @property
    def listing_due(self) -> bool:
        """Whether a run has a first listing or a backfill to make, whatever `files` is."""
        return self.reason is not None

    def __str__(self) -> str:
        size = "" if self.bytes is None else f" ({counted(self.bytes, 'byte')})"
        files = f"{'' if self.is_complete else 'At least '}{counted(self.files, 'file')}"
        why = f". Full listing: {self.reason}" if self.reason else ""
        return f"{files} to load{size}, by {self.discovery}{why}"


@dataclass(frozen=True)
class BatchCommitted:
    batch: int
    files: int
    bytes: int
    rows: int
    rescued_rows: int
    set_aside: int
    table_version: int
    progress: BatchProgress = field(compare=False)

    def __str__(self) -> str:
        return (
            f"Batch {self.batch}: {counted(self.rows, 'row')} from {counted(self.files, 'file')}, "
            f"in table version {self.table_version}; {self.progress}"
        )


@dataclass(frozen=True)
class Restarted:
    columns: tuple[str, ...]
    path: str
    widened: tuple[str, ...] = ()

    def __str__(self) -> str:
        what = " and ".join(["new"] * bool(self.columns) + ["wider"] * bool(self.widened))
        names = some(self.columns + self.widened)
        return printable(f"Restarted for {what} columns in {self.path}: {names}")


Event = Backlog | BatchCommitted | Restarted


@dataclass
class RunResult:
    """What one run committed. A racing run's batches are in that run's result."""

    files: int = 0
    bytes: int = 0
    rows: int = 0
    """Read from the files."""
    rows_written: int = 0
    """Of those, or made of those, the rows that a transform or a merge let through."""
    rows_removed: int = 0
    """Rows that were in the table, and have been replaced or superseded."""
    keyless_rows: int = 0
    """Rows that a merge appended, for a null in their key."""
    replaced: int = 0
    """Files whose earlier rows were replaced."""
    rescued_rows: int = 0
    """Rows with something in the rescued data column."""
    incomplete_rows: int = 0
    """Rows that lost a value because mode `none` has no such column."""
    dropped_rows: int = 0
    """Broken records that `mode` or `bad_records_path` kept out of the table."""
    rescues: list[Rescue] = field(default_factory=list)
    """The most frequent first."""
    kept_as_text: dict[str, str] = field(default_factory=dict)
    """Why each new column that nearly has a type became a string."""
    remarks: list[Remark] = field(default_factory=list)
    set_aside: int = 0
    skipped: int = 0
    """Hidden, unfinished and empty files, and hidden folders."""
    waiting: int = 0
    """Files left for the next run: they changed after listing, or could not be opened."""
    batches: int = 0
    restarts: int = 0
    new_columns: list[str] = field(default_factory=list)
    widened_columns: list[str] = field(default_factory=list)
    set_aside_files: list[FileProblem] = field(default_factory=list)
    discovery: Discovery = "listing"
    discovery_reason: str | None = None
    """Why the source was listed in full, by a stream that does not always do so."""
    no_match_reason: str | None = None
    """The glob or filter that matches no file, in the source or in the ledger."""
    messages: int = 0
    """Received from the queue."""
    events: dict[str, int] = field(default_factory=dict)
    """What those messages told of, by kind."""
    messages_not_deleted: int = 0
    cleaned: int = 0
    """Files moved or deleted from the source."""
    forgotten: int = 0
    compacted: int = 0
    """Small data files that were joined."""
    table: str = ""
    table_version: int | None = None
    """None while there has been nothing to create the table from."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Time on the clock: for each phase, and the `total`."""
    worker_seconds: dict[str, float] = field(default_factory=dict)
    """Time summed over all workers: `read`, `conform` and `write`."""

    def count_widened(self, columns: Iterable[str]) -> None:
        self.widened_columns = list(dict.fromkeys([*self.widened_columns, *columns]))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [self.no_match_reason or "Nothing new to load."]
        if self.files:
            lines = [
                f"Loaded {counted(self.rows, 'row')} from {counted(self.files, 'file')} in "
                f"{counted(self.batches, 'batch')}, {self.seconds.get('total', 0):.1f} s."
            ]
        elif self.set_aside or self.waiting:
            lines = ["Loaded nothing."]
        if self.table_version is not None:
            lines[0] += f" The table is at version {self.table_version}."
        if self.discovery_reason:
            lines.append(f"Listed in full, because {self.discovery_reason}.")
        elif self.discovery not in ("listing", "given list"):
            lines.append(f"Found files by {self.discovery}.")
        if self.messages:
            kinds = ", ".join(f"{kind}: {number:,}" for kind, number in sorted(self.events.items()))
            lines.append(f"Received {counted(self.messages, 'message')} ({kinds}).")
        lines += _counts(
            (self.replaced, "file", "Loaded again, in place of earlier rows"),
            (self.rows_removed, "row", "Replaced or superseded"),
        )
        return "\n".join([*lines, *self._details()])

    def _details(self) -> Iterator[str]:
        restarts = f" ({counted(self.restarts, 'restart')})" if self.restarts else ""
        for label, names in (("New", self.new_columns), ("Widened", self.widened_columns)):
            if names:
                yield f"{label} columns: {printable(some(names))}{restarts}."
                restarts = ""
        yield from map(str, self.remarks)
        for name, advice in list(self.kept_as_text.items())[:MOST_PRINTED]:
            yield f"Kept as text: {printable(name)}. {advice}"
        if self.batches and self.rows_written != self.rows:
            yield f"Written to the table: {counted(self.rows_written, 'row')}."
        yield from _counts(
            (self.rescued_rows, "row", "With rescued data"),
            (self.incomplete_rows, "row", "With values dropped by mode none"),
        )
        yield from (f"  {rescue}" for rescue in self.rescues[:MOST_PRINTED])
        yield from _counts(
            (self.keyless_rows, "row", "With no merge key, and so appended"),
            (self.dropped_rows, "row", "Broken, and left out"),
            (self.skipped, "name", "Skipped as hidden, unfinished or empty"),
            (self.messages_not_deleted, "message", "Not deleted, and so to come again"),
            (self.cleaned, "file", "Cleaned from the source"),
            (self.forgotten, "file", "Forgotten"),
            (self.compacted, "file", "Small data files joined"),
            (self.waiting, "file", "Left for the next run"),
            (self.set_aside, "file", "Set aside"),
        )


def _counts(*lines: tuple[int, str, str]) -> list[str]:
    return [f"{label}: {counted(number, noun)}." for number, noun, label in lines if number]
