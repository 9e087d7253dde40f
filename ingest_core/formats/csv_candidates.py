"""The ways in which a CSV file's first rows could be read."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial

from ingest_core.formats.csv_sample import (
    Comparison,
    Kind,
    Row,
    compare_with_columns,
    get_modal_width,
    get_section,
    is_unit_row,
    read_rows,
)
from ingest_core.formats.csv_syntax import Syntax
from ingest_core.formats.text import HEAD_BYTES, last_line_end
from ingest_core.options import Options

SAMPLE_BYTES = HEAD_BYTES - 1024
"""Less than any range of a file sees of its head, so that all ranges detect the same dialect."""
_COMMON_SEPARATORS = (b"\t", b";", b"|", b",", b"\x01", b"\x1f")
_RARE_SEPARATORS = (b"~", b"^")
_REGULAR_SAMPLE_ROWS = 20
MAX_SAMPLE_ROWS = 150
_MAX_GROUP_ROWS = 2
_R_ROW = re.compile(rb'"1" [^ ]')
_LITERAL_BACKSLASH = re.compile(rb"\\(?![Nnrt0])\w")
"""As in a Windows path. A producer that escapes would have doubled it."""
QUOTED_TEXT = re.compile(rb'"[^"]*"')


class Role(Enum):
    """What the first row of the table is."""

    HEADER = auto()
    SHORT_HEADER = auto()
    """A header with one name fewer than the rows have cells, as R writes for row names."""
    DATA = auto()


@dataclass(frozen=True)
class Sample:
    """The start of a file, cut at the end of a line."""

    text: bytes
    start: int
    is_truncated: bool

    @classmethod
    def from_head(cls, head: bytes, max_bytes: int = SAMPLE_BYTES) -> Sample:
        if len(head) < max_bytes:
            return cls(head, 0, False)
        return cls(head[: last_line_end(head[:max_bytes]) or max_bytes], 0, True)

    @cached_property
    def lines(self) -> list[bytes]:
        lines = self.text[self.start :].splitlines()
        return list(itertools.islice(filter(bytes.strip, lines), MAX_SAMPLE_ROWS))

    def read_rows(self, syntax: Syntax, row_count: int | None = None) -> list[Row]:
        """Unless given, `row_count` allows for a long title where the first lines are uneven."""
        counts = {
            line.count(syntax.sep) for line in self.lines[:_REGULAR_SAMPLE_ROWS] + self.lines[-1:]
        }
        is_regular = len(counts) == 1 and (counts != {0} or syntax.sep not in self.text)
        is_regular = is_regular and not self.lines[0].rstrip().endswith(syntax.sep)
        row_count = row_count or (_REGULAR_SAMPLE_ROWS if is_regular else MAX_SAMPLE_ROWS)
        return read_rows(syntax, self.text, self.start, row_count, self.is_truncated)


@dataclass(frozen=True)
class Candidate:
    """One reading: under `syntax`, the table starts at `rows[index]`, which has `role`."""

    syntax: Syntax
    rows: Sequence[Row]
    index: int
    role: Role

    @property
    def first_row(self) -> Row:
        return self.rows[self.index]

    @cached_property
    def last_header_index(self) -> int:
        """A row of units belongs to the header."""
        below = self.rows[self.index + 1 : self.index + 3]
        return self.index + (self.role is Role.HEADER and len(below) == 2 and is_unit_row(*below))

    @cached_property
    def body(self) -> list[Row]:
        """The rows after the first, less repeats of it."""
        below = self.rows[self.last_header_index + 1 :]
        if self.role is Role.DATA:
            return list(below)
        return [row for row in below if row.values != self.first_row.values]

    @cached_property
    def comparison(self) -> Comparison:
        row = self.first_row
        if self.names != row.values:
            row = replace(row, values=self.names)
        return compare_with_columns(row, get_section(self.body))

    @property
    def names(self) -> list[str]:
        """The header's cells, which may be empty or repeated."""
        return self._header[0]

    @property
    def preamble(self) -> Sequence[Row]:
        """The rows above the header, less those that its names include."""
        return self.rows[: self._header[1]]

    @cached_property
    def _header(self) -> tuple[list[str], int]:
        """The names, and the index of the first row that they come from."""
        values = self.first_row.values
        if self.role is not Role.HEADER:
            return [""] * (self.role is Role.SHORT_HEADER) + values, self.index
        if not {Kind.TEXT, Kind.NULL, Kind.YEAR}.issuperset(self.first_row.kinds):
            return values, self.index
        names, index = values, self.index
        while index > max(self.index - _MAX_GROUP_ROWS, 0) and not self.rows[index].follows_blank:
            index -= 1
            if not _has_groups(self.rows[index], names):
                break
            names = _prefix_groups(self.rows[index].values, names)
            if not count_repeats(names):
                return names, index
        return values, self.index


def count_repeats(names: Sequence[str]) -> int:
    filled = [name.lower() for name in names if name]
    return len(filled) - len(set(filled))


def _has_groups(upper: Row, names: Sequence[str]) -> bool:
    """Return whether `upper` spans columns, and `names` are repeated or missing without it."""
    pairs = zip(upper.values, names, strict=False)
    is_needed = count_repeats(names) or any(group and not name for group, name in pairs)
    has_span = len(set(filter(None, upper.values))) < len(names)
    is_title = upper.filled_count == 1 and bool(upper.values[0])
    return bool(is_needed) and has_span and not is_title and 1 < upper.width <= len(names)


def _prefix_groups(groups: Sequence[str], names: Sequence[str]) -> list[str]:
    """A merged cell is saved in its first column, and applies until the next one."""
    prefixed, current = [], ""
    for group, name in itertools.zip_longest(groups, names, fillvalue=""):
        current = group or (current if name else "")
        prefixed.append("_".join(filter(None, (current, name))))
        current = current if name else ""
    return prefixed


def find_separators(sample: Sample) -> list[bytes]:
    """Return those that occur often enough to be one, and one that leaves each line whole."""
    first_line, lines = sample.lines[0], sample.lines
    separators = [
        sep
        for sep in _COMMON_SEPARATORS
        if sep in first_line or 10 * sum(sep in line for line in lines) >= len(lines)
    ]
    separators += [sep for sep in _RARE_SEPARATORS if sep in first_line]
    if b'" "' in first_line or (
        len(lines) > 1 and _R_ROW.match(lines[1]) and b"," not in first_line
    ):
        separators.append(b" ")
    if not any(sep in first_line for sep in separators if sep != b",") and (
        b"," not in first_line or b", " in first_line
    ):
        separators += [sep for sep in (b"\t", b"\x01") if sep not in separators][:1]
    return separators


def choose_syntax(sample: Sample, base: Syntax, options: Options) -> tuple[Syntax, list[Row]]:
    """Return the quoting that breaks the fewest rows under `base.sep`, with those rows.

    A tie goes to the earliest variant, so text that is valid as it stands is not altered.
    """
    variants = list(_generate_variants(sample, _detect_padding(sample, base, options), options))
    if len(variants) == 1:
        return variants[0], sample.read_rows(variants[0])
    # The first escape sequence may be anywhere in the sample.
    row_count = len(sample.text) if any(variant.escape for variant in variants) else None
    samples = {variant: sample.read_rows(variant, row_count) for variant in variants}
    best = min(variants, key=partial(_count_defects, samples))
    return best, samples[best][:MAX_SAMPLE_ROWS]


def _count_defects(samples: dict[Syntax, list[Row]], syntax: Syntax) -> tuple[int, bool]:
    rows = samples[syntax]
    width = get_modal_width(rows)
    first = next((row for row in rows if row.width == width), None)
    width = min(width, max((row.used_width for row in rows), default=0))
    # The header's width counts, since every row may have an escaped separator.
    widths = (width, rows[0].width) if rows and rows[0].width > 1 else (width,)
    defect_count = sum(
        row.is_misquoted or not row.used_width <= w <= row.width for row in rows for w in widths
    )
    if not syntax.quote:
        defect_count += 2 * sum(row.quoted_count for row in next(iter(samples.values())))
    return defect_count, not (first and first.quoted_count)


def _generate_variants(sample: Sample, base: Syntax, options: Options) -> Iterator[Syntax]:
    text, quotes = sample.text, [base.quote]
    if options.quote is None and b"'" not in (base.sep, base.escape, base.comment):
        if any(line.startswith(b"'") or base.sep + b"'" in line for line in sample.lines):
            quotes.append(b"'")
        if base.sep in (b"\t", b"\x01") and base.quote in text:  # Hive and most TSV never quote
            quotes.append(b"")
    for quote in quotes:
        syntax = replace(base, quote=quote)
        if options.escape is None and b"\\" not in (base.sep, quote, base.comment):
            yield syntax
            unpaired = text.replace(b"\\\\", b"")
            if any(b"\\" + character in unpaired for character in (base.sep, b"\r", b"\n")) and (
                not _LITERAL_BACKSLASH.search(unpaired)
            ):
                yield replace(syntax, escape=b"\\", escapes_unquoted=True)
            if quote and b"\\" + quote in text:
                yield replace(syntax, escape=b"\\")
        else:
            yield replace(syntax, escapes_unquoted=bool(base.escape))
            if base.has_escape(text):
                yield syntax


def _detect_padding(sample: Sample, syntax: Syntax, options: Options) -> Syntax:
    """A space beside every separator belongs to the separator."""
    sep = syntax.sep
    if sep == b" " or not (sep + b" " in sample.text or b" " + sep in sample.text):
        return syntax
    lines = [QUOTED_TEXT.sub(b" ", line).split(sep) for line in sample.lines]
    widths = [len(cells) for cells in lines if len(cells) > 1]
    width = max(set(widths), key=widths.count, default=0)
    header = [cells for cells in lines if len(cells) >= width][:1]
    lines = header + [cells for cells in lines if len(cells) == width]
    if options.ignore_leading_white_space is None:
        edges = {cell[:1] for cells in lines for cell in cells[1:] if cell}
        syntax = replace(syntax, trims_left=edges == {b" "})
    if options.ignore_trailing_white_space is None:
        edges = {cell[-1:] for cells in lines for cell in cells[:-1] if cell}
        syntax = replace(syntax, trims_right=edges == {b" "})
    return syntax


def find_start_indexes(rows: Sequence[Row]) -> Iterator[int]:
    """Yield the index of each row at which a table could start, when a title may precede it."""
    yield 0
    max_width, headers = rows[0].used_width, [rows[0].values]
    first_numeric_index = next((n for n, row in enumerate(rows) if Kind.NUMBER in row.kinds), 0)
    for index, (above, row) in enumerate(itertools.pairwise(rows), 1):
        is_boundary = row.follows_blank or row.used_width > max_width
        is_boundary |= index + 1 == first_numeric_index
        is_after_title = above.filled_count == 1 or above.text.startswith(b"#") or index < 3
        is_eligible = is_boundary or (is_after_title and row.filled_count > 1)
        max_width = max(max_width, row.used_width)
        if is_eligible and not row.is_misquoted and row.values not in headers:
            below = rows[index + 1 : index + 2]
            if not (below and above.filled_count >= row.filled_count and is_unit_row(row, *below)):
                headers.append(row.values)
                yield index
