"""CSV records to columns. Arrow parses them; only the unusual ones cost Python time."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ingest_core.formats.base import RawRows
from ingest_core.formats.cell_budget import CellBudget
from ingest_core.formats.csv_dialect import Dialect
from ingest_core.formats.csv_syntax import Syntax, compile_grammar
from ingest_core.formats.header import Header
from ingest_core.formats.text import require_utf8
from ingest_core.options import Options
from ingest_core.schema.arrow import Integers, as_mask
from ingest_core.schema.columns import TextColumn
from ingest_core.schema.parse import keep

# A row of its own between joined files, by which their rows are told apart afterwards.
_BOUNDARY = "\0"
_SPARE_SEPARATOR = b"\x1f"
_USUAL_MARKS = {b",": ".", b";": ","}


class Rows(NamedTuple):
    dialect: Dialect
    valid: bytes
    malformed: list[bytes]
    """Lines that are misquoted, or belong to another table."""
    header: Header | None = None

    @property
    def size(self) -> int:
        return len(self.valid) + sum(map(len, self.malformed))


class _Cells(NamedTuple):
    columns: list[pa.Array]
    blocks: Integers
    corrupt: pa.Array | None = None


def parse_rows(blocks: Sequence[Rows], options: Options) -> Iterator[RawRows]:
    dialect = blocks[0].dialect
    may_swallow = options.multi_line is None and any(
        dialect.syntax.has_quote(block.valid) for block in blocks
    )
    for columns, places, corrupt in _parse(dialect, blocks, bool(options.merge_keys)):
        if may_swallow and (swallowed := _swallowed(columns, dialect.syntax.sep)) is not None:
            corrupt = swallowed if corrupt is None else pc.coalesce(corrupt, swallowed)
        if corrupt is not None and not options.keeps_broken_records:  # lest they steer inference
            columns = [keep(column, corrupt.is_null()) for column in columns]
        if options.null_value is not None:
            columns = [keep(c, pc.not_equal(c, options.null_value)) for c in columns]
        members = [
            (name, TextColumn(column))
            for place, (name, column) in enumerate(zip(dialect.names, columns, strict=True))
            if place not in dialect.unnamed or column.null_count < len(column)
        ]
        yield RawRows(members, places, corrupt, _USUAL_MARKS.get(dialect.syntax.sep), columns)


def halve_rows(rows: Rows) -> list[Rows]:
    """Return fewer than two parts if `rows` has fewer than two records."""
    records = list(filter(None, compile_grammar(rows.dialect.syntax).record.findall(rows.valid)))
    middle = (len(records) + len(rows.malformed)) // 2
    malformed_middle = max(middle - len(records), 0)
    halves = (
        rows._replace(
            valid=b"".join(records[:middle]), malformed=rows.malformed[:malformed_middle]
        ),
        rows._replace(
            valid=b"".join(records[middle:]), malformed=rows.malformed[malformed_middle:]
        ),
    )
    return [half for half in halves if half.valid or half.malformed]


def _parse(dialect: Dialect, blocks: Sequence[Rows], keeps_order: bool) -> Iterator[_Cells]:
    """Without `keeps_order`, which a merge needs for ties, ragged rows end their block."""
    if len(blocks) > 1 and (joined := _parse_joined(dialect, blocks)):
        yield joined
        return
    budget = CellBudget()
    for position, block in enumerate(blocks):
        if (read := _read(dialect, block.valid)) and not (keeps_order and read[1]):
            columns, others = read
            yield _without_empty_rows(columns, np.full(len(columns[0]), position))
        else:
            others = compile_grammar(dialect.syntax).record.findall(block.valid)
        if others or block.malformed:
            budget.add_cells((len(others) + len(block.malformed)) * len(dialect.names))
            yield _parse_each(dialect, others, block.malformed, position)


def _parse_joined(dialect: Dialect, blocks: Sequence[Rows]) -> _Cells | None:
    if any(block.malformed or b"\0" in block.valid for block in blocks):
        return None
    boundary = b"\n%b%b\n" % (_BOUNDARY.encode(), dialect.syntax.sep * (len(dialect.names) - 1))
    read = _read(dialect, boundary.join(block.valid for block in blocks))
    if read is None or read[1]:
        return None
    columns = read[0]
    boundaries = as_mask(pc.equal(columns[0], _BOUNDARY))
    columns[0] = pc.if_else(boundaries, None, columns[0])  # now an empty row, and dropped as one
    return _without_empty_rows(columns, np.cumsum(boundaries))


def _read(dialect: Dialect, text: bytes) -> tuple[list[pa.Array], list[bytes]] | None:
    """The rows of the right width as columns, and the others as they were written.

    None if Arrow would read this text in another way than its syntax says.
    """
    syntax = dialect.syntax
    if not _suits_arrow(syntax, require_utf8(text)):
        return None
    sep = syntax.sep if len(syntax.sep) == 1 else _SPARE_SEPARATOR
    ragged = []

    def keep_aside(row: Any) -> str:
        ragged.append(row.text.encode().replace(sep, syntax.sep))
        return "skip"

    read, convert = _arrow_options(len(dialect.names), len(text).bit_length())
    # Without the line break Arrow would drop a leading U+FEFF, or refuse no text.
    source = b"\n" + (text if sep == syntax.sep else text.replace(syntax.sep, sep))
    how = pyarrow.csv.ParseOptions(
        delimiter=sep.decode(),
        quote_char=syntax.has_quote(text) and syntax.quote.decode(),
        escape_char=syntax.has_escape(text) and syntax.escape.decode(),
        newlines_in_values=True,
        invalid_row_handler=keep_aside,
    )
    table = pyarrow.csv.read_csv(pa.BufferReader(source), read, how, convert)
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    if syntax.trims_left or syntax.trims_right:
        columns = [_trimmed(column, syntax) for column in columns]
    return columns, ragged


def _suits_arrow(syntax: Syntax, text: bytes) -> bool:
    if syntax.has_escape(text):
        # Arrow applies the escape everywhere, and to any character.
        has_pair = not syntax.escapes_unquoted and syntax.escape * 2 in text
        if has_pair or syntax.has_literal_escape(text) or len(syntax.sep) > 1:
            return False
    if not syntax.has_quote(text):
        return len(syntax.sep) == 1 or _SPARE_SEPARATOR not in text
    pads = (b" ", b"\t")[: 2 * (syntax.trims_left or syntax.trims_right)]
    return len(syntax.sep) == 1 and not any(
        pad + syntax.quote in text or syntax.quote + pad in text
        for pad in pads
        if pad != syntax.sep
    )


def _trimmed(column: pa.Array, syntax: Syntax) -> pa.Array:
    trim = {(True, True): pc.ascii_trim, (True, False): pc.ascii_ltrim}
    trimmed = trim.get((syntax.trims_left, syntax.trims_right), pc.ascii_rtrim)(
        column, syntax.padding.decode()
    )
    return keep(trimmed, pc.or_(pc.not_equal(trimmed, ""), pc.equal(column, "")))


@functools.lru_cache
def _arrow_options(width: int, size_bits: int) -> tuple[Any, Any]:
    names = list(map(str, range(width)))
    return (
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2 << size_bits, column_names=names),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _parse_each(
    dialect: Dialect, records: list[bytes], malformed: list[bytes], position: int
) -> _Cells:
    """A row of the wrong width fills what cells it can. Its text is kept, as is a malformed one."""
    width = len(dialect.names)
    named_width = max(
        (index + 1 for index in range(width) if index not in dialect.unnamed), default=0
    )
    rows, corrupt = [], []
    for record in records:
        cells = dialect.syntax.parse_cells(record)
        if any(cell and cell.strip() for cell in cells):
            is_whole = len(cells) >= named_width and not any(cells[width:])
            rows.append(cells if len(cells) == width else (cells + [None] * width)[:width])
            corrupt.append(None if is_whole else record.rstrip(b"\r\n").decode())
    rows += [[None] * width] * len(malformed)
    corrupt += [line.decode(errors="backslashreplace") for line in malformed]
    columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
    broken = pa.array(corrupt, pa.string()) if any(corrupt) else None
    return _Cells(columns, np.full(len(rows), position), broken)


def _without_empty_rows(columns: list[pa.Array], blocks: Integers) -> _Cells:
    if all(column.null_count for column in columns):  # spreadsheets save empty rows as `,,,`
        filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
        columns, blocks = [column.filter(filled) for column in columns], blocks[as_mask(filled)]
    return _Cells(columns, blocks)


def _swallowed(columns: list[pa.Array], sep: bytes) -> pa.Array | None:
    """The cells that look like rows between a stray quote and a later one, such as an inch mark."""
    width, found = len(columns), []
    for place, column in enumerate(columns):
        content = column.buffers()[2]
        if width < 2 or not content or not (np.frombuffer(content, np.uint8) < 14).any():
            continue  # it has no line break
        rows = as_mask(pc.greater_equal(pc.count_substring(column, sep), width - 1))
        for row, cell in zip(np.flatnonzero(rows), column.filter(rows).to_pylist(), strict=True):
            first, *rest = (line.count(sep) for line in cell.encode().splitlines() if line)
            is_whole = [count == width - 1 for count in rest[:-1]]
            rows[row] = (first, *rest[-1:]) == (width - 1 - place, place) and (
                2 * sum(is_whole) >= len(is_whole) if is_whole else width > 3
            )
        if rows.any():
            found.append(keep(column, pa.array(rows)))
    return pc.coalesce(*found) if found else None
