"""What the operations on a stream report."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ingest_core.errors import printable
from ingest_core.results.findings import FileProblem
from ingest_core.results.run import MOST_PRINTED, RunResult
from ingest_core.results.wording import counted, some

_DRY = "Dry run: nothing was written. "


@dataclass
class Replay(RunResult):
    is_dry: bool = False
    retype: bool = False
    rescued_rows_before: int = 0
    data_files_rewritten: int = 0
    """The table's files that held the old rows."""
    left: int = 0
    """Files that could not be loaded again. Their rows stay."""
    left_files: list[FileProblem] = field(default_factory=list)

    def __str__(self) -> str:
        verb = f"{_DRY}A replay would put" if self.is_dry else "The replay put"
        lines = [
            f"{verb} {counted(self.rows, 'row')} from {counted(self.files, 'file')} in the place "
            f"of {self.rows_removed:,}, in {counted(self.data_files_rewritten, 'data file')}."
        ]
        if self.batches:
            lines[0] += f" The table is at version {self.table_version}."
        if self.rescued_rows_before:
            lines.append(f"With rescued data before: {counted(self.rescued_rows_before, 'row')}.")
        if self.retype and self.widened_columns:
            lines.append(
                f"Retyped in every row of the table: {printable(some(self.widened_columns))}. "
                "A value that does not fit is rescued, and is not counted here."
            )
        lines += (replace(self, widened_columns=[]) if self.retype else self)._details()
        if self.left:
            lines.append(f"Left as they are: {counted(self.left, 'file')}.")
            lines += (f"  {problem}" for problem in self.left_files * self.is_dry)
        return "\n".join(lines)


@dataclass
class _Outcome:
    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class Recovery(_Outcome):
    checkpoint: str
    is_dry: bool
    was_lost: bool
    files: int = 0
    rows: int = 0
    set_aside: int = 0
    """Files that may have changed since their rows were loaded, or that have no rows."""
    excluded: int = 0
    waiting: int = 0
    """Files that the next run will load."""
    without_rows: int = 0
    """Files that are set aside because they were or may have been loaded, but have no rows."""
    without_rows_files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if not self.was_lost:
            return printable(f"The checkpoint at {self.checkpoint} is whole. Nothing has changed.")
        verb = f"{_DRY}Recovery would rebuild" if self.is_dry else "Rebuilt"
        lines = [
            f"{verb} {self.checkpoint}, with {counted(self.files + self.set_aside, 'file')} and "
            f"{counted(self.rows, 'row')}. The next run will load {counted(self.waiting, 'file')}."
        ]
        if self.without_rows:
            lines.append(
                f"Set aside, as their rows may have been deleted: {self.without_rows:,}. Retry "
                "those that should load, and dismiss the others."
            )
            lines += (f"  {path}" for path in self.without_rows_files[:MOST_PRINTED])
        if (changed_count := self.set_aside - self.without_rows) > 0:
            lines.append(
                f"Set aside, as written since or in doubt: {counted(changed_count, 'file')}."
            )
        if self.excluded:
            lines.append(f"Left out by age or by the glob: {counted(self.excluded, 'file')}.")
        return "\n".join(map(printable, lines))


@dataclass
class Relocation(_Outcome):
    moved_from: str
    source: str
    known: int
    """Files in the new place that the ledger has."""
    new: int
    is_dry: bool

    def __str__(self) -> str:
        verb = f"{_DRY}The source would be" if self.is_dry else "The source is now"
        return printable(
            f"{verb} {self.source}, "
            f"in place of {self.moved_from}. Known there: {counted(self.known, 'file')}. "
            f"New: {self.new:,}."
        )


@dataclass
class Optimization(_Outcome):
    files_joined: int
    files_written: int
    """In a dry run, the least that there would be."""
    files_deleted: int
    is_dry: bool

    def __str__(self) -> str:
        return (
            f"{_DRY * self.is_dry}Small files joined: {self.files_joined:,}, into "
            f"{self.files_written:,}. Unneeded files deleted: {self.files_deleted:,}."
        )


@dataclass
class Takeover(_Outcome):
    checkpoint: str
    is_dry: bool
    files: int = 0
    """In the source, and taken as loaded."""
    presumed: int = 0
    """Of those, the ones from an export that does not say whether files were committed."""
    gone: int = 0
    """Loaded, and no longer in the source."""
    set_aside: int = 0
    """Files whose rows may or may not be in the table."""
    waiting: int = 0
    """Files that the next run will load."""
    passed_over: int = 0
    """Of those, the ones that the export lacks though it has newer files."""
    passed_over_files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        verb = f"{_DRY}A take-over would begin" if self.is_dry else "Began"
        lines = [
            f"{verb} {self.checkpoint}, with {counted(self.files, 'file')} taken as loaded. "
            f"The next run will load {counted(self.waiting, 'file')}."
        ]
        if self.passed_over:
            lines.append(
                f"Of those, older than files in the export: {self.passed_over:,}. If it was cut "
                "short, or maxFileAge was set, they would be loaded twice: add a cut-off time."
            )
            lines += (f"  {path}" for path in self.passed_over_files[:MOST_PRINTED])
        if self.presumed:
            lines.append(
                "The export has no commit_time or ingestion_state, so its files from before the "
                "cut-off time count as loaded."
            )
        if self.gone:
            lines.append(f"Loaded, and gone from the source: {counted(self.gone, 'file')}.")
        if self.set_aside:
            lines.append(
                f"Set aside, as Databricks may not have finished with them: {self.set_aside:,}. "
                "See `ingest files TABLE --state set_aside`, then dismiss or retry them."
            )
        return "\n".join(map(printable, lines))
