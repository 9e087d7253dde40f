"""What a dry run reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ingest_core.errors import printable
from ingest_core.results.run import RunResult
from ingest_core.results.schema import Column
from ingest_core.results.wording import counted

Row = dict[str, str | None]
_WIDEST_CELL = 40


@dataclass
class Preview(RunResult):
    """The counts are of what would come of the files that were read."""

    backlog: int = 0
    """All the files that are waiting."""
    columns: tuple[Column, ...] = ()
    sample: list[Row] = field(default_factory=list)
    """The first rows, with each value as text of up to 2,000 characters."""
    rescued_sample: list[Row] = field(default_factory=list)
    would_fail: bool = False
    """Whether `failOnNewColumns` would stop the run."""

    def __str__(self) -> str:
        read = self.files + self.set_aside + self.waiting
        lines = [
            f"Dry run: nothing was written. Of {counted(self.backlog, 'file')} waiting, {read:,} "
            f"{'was' if read == 1 else 'were'} read, and would add {counted(self.rows, 'row')}.",
            *filter(None, [self.no_match_reason]),
            *self._details(),
            *(f"  {problem}" for problem in self.set_aside_files),
        ]
        if self.would_fail:
            lines.append("Under failOnNewColumns, the run would fail for the new columns.")
        if self.columns:
            lines += ["", "Columns", *(f"  {column}" for column in self.columns)]
        for title, rows in (("First rows", self.sample), ("Rescued rows", self.rescued_sample)):
            if rows:
                lines += ["", title, *_grid(rows, is_cut=rows is self.sample)]
        return "\n".join(lines)


def _grid(rows: Sequence[Row], is_cut: bool) -> Iterator[str]:
    names = [name for name in rows[0] if name not in ("_source_file", "_ingested_at")]
    cells = [names, *(["null" if row[n] is None else str(row[n]) for n in names] for row in rows)]
    texts = [[printable(cell) for cell in line] for line in cells]
    if is_cut:
        texts = [
            [t if len(t) <= _WIDEST_CELL else t[: _WIDEST_CELL - 1] + "…" for t in line]
            for line in texts
        ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for line in texts:
        yield "  " + "  ".join(map(str.ljust, line, widths, strict=True)).rstrip()
