"""Choose a CSV file's dialect: score each reading of its first rows, and take a clear winner."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ingest_core.errors import BadFile, TooManyColumns, unreadable
from ingest_core.formats.csv_candidates import (
    Candidate,
    Role,
    Sample,
    choose_syntax,
    find_separators,
    find_start_indexes,
)
from ingest_core.formats.csv_sample import Row, decode_cell, get_modal_width
from ingest_core.formats.csv_scoring import (
    MIN_MARGIN,
    Context,
    find_table,
    get_suffix,
    has_row_names,
    is_title_doubtful,
    score_candidate,
)
from ingest_core.formats.csv_syntax import Syntax, find_line_end
from ingest_core.formats.header import GENERATED_NAME, Header
from ingest_core.formats.source_file import SourceFile
from ingest_core.options import Options
from ingest_core.schema.ddl import parse_schema
from ingest_core.schema.types import MAX_COLUMNS

FIELDS_DIRECTIVE = re.compile(rb"#Fields[:\t][ \t]*([^\r\n]+)", re.IGNORECASE)
_DIRECTIVES = re.compile(rb"(?:#[^\r\n]*+[\r\n]++)*?" + FIELDS_DIRECTIVE.pattern, re.IGNORECASE)
_EXCEL_HINT = re.compile(rb'"?sep=([^\w"])"?\r?\n', re.IGNORECASE)
_MAX_REPEATED_TITLES = 10
_OPTION_ADVICE = {
    "sep": "sep to the separator",
    "skip_rows": "skip_rows to the number of lines above the header (0 for none)",
    "header": "header to whether the file has one",
}


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    names: tuple[str, ...]
    unnamed: frozenset[int] = frozenset()
    """The indexes of the columns whose header cell is empty."""


@dataclass(frozen=True)
class Detection:
    dialect: Dialect
    data_start: int
    """The offset of the first row of data."""
    winner: Candidate
    field_names: Sequence[str]
    """Those of a `#Fields` directive."""
    skipped_lines: Sequence[bytes]
    """What precedes the data, less the last row of the header and any blank lines."""

    @property
    def has_title(self) -> bool:
        """Whether rows were skipped that no option or directive excludes."""
        return bool(self.winner.preamble) or self.winner.last_header_index > self.winner.index

    @cached_property
    def header(self) -> list[str]:
        """The last row of the header, in lower case. Empty if there is none."""
        return [] if self.winner.role is Role.DATA else self.winner.first_row.lower_values

    @cached_property
    def repeatable_lines(self) -> list[bytes]:
        """The titles and units that a repeat of the header may bring, which cannot be data."""
        winner = self.winner
        titles = [row for row in winner.preamble if row.filled_count == 1 < len(winner.names)]
        units = winner.rows[winner.index + 1 : winner.last_header_index + 1]
        return [row.text.rstrip(b"\r\n") for row in (*titles[-_MAX_REPEATED_TITLES:], *units)]

    @cached_property
    def longest_name(self) -> bytes:
        """A part of the header by which to find its repeats."""
        names = self.winner.first_row.values if self.header else ()
        return max((name.encode() for name in names if '"' not in name), key=len, default=b"")

    @cached_property
    def file_header(self) -> Header | None:
        if not (self.header or self.field_names):
            return None
        return Header(self.dialect.names, self.winner.comparison.is_header or not self.header)


class DialectDetector:
    def __init__(self, options: Options) -> None:
        self._options = options
        quote, escape = options.quote_and_escape
        self._syntax = Syntax(
            b",",
            quote.encode(),
            escape.encode(),
            comment=options.comment.encode(),
            multi_line=options.multi_line is not False,
            trims_left=bool(options.ignore_leading_white_space),
            trims_right=bool(options.ignore_trailing_white_space),
        )
        fields = parse_schema(options.schema).fields if options.schema else ()
        excluded = {name.lower() for name in (*options.own_names, options.corrupt_column)}
        self._schema_names = [f.name for f in fields if f.name.lower() not in excluded]

    def detect(
        self, sample: Sample, file: SourceFile, known_names: frozenset[str]
    ) -> Detection | None:
        """Return None if `sample` has no row. Raises `BadFile`."""
        text = sample.text
        start, syntax, separators, field_names = self._read_directives(text)
        sample = replace(sample, start=start)
        if not sample.lines:
            return None
        names = self._schema_names
        if field_names and (not names or self._matches_schema(field_names)):
            names = field_names
        in_cells = [name for name in names if name.lower() not in file.folder_values]
        context = Context(
            get_suffix(file.name),
            frozenset(name for name in known_names if not GENERATED_NAME.fullmatch(name)),
            len(in_cells),
            bool(self._options.header),
        )
        candidates: list[Candidate] = []
        for sep in separators or find_separators(sample):
            chosen, rows = choose_syntax(sample, replace(syntax, sep=sep), self._options)
            if rows:
                found = list(self._generate_candidates(chosen, rows, bool(field_names)))
                if known := _select_known_header(found, context):
                    candidates = known
                    break
                candidates += found
            elif not (sample.is_truncated or field_names) and sep in text:
                return None  # it has only separators
        if not candidates and field_names:  # a log with no entries
            header = Row(b"", len(text), field_names)
            candidates.append(Candidate(syntax, [header], 0, Role.DATA))
        if not candidates:
            return None
        winner = _choose_winner(candidates, context)
        self._validate_winner(winner, bool(names))
        first_row = winner.first_row
        if max(first_row.width, len(field_names)) > MAX_COLUMNS:
            raise TooManyColumns.of(MAX_COLUMNS)
        if winner.role is Role.DATA:
            width = max(first_row.width, get_modal_width(winner.rows) * (first_row.width == 1))
            expected_width = len(in_cells) or len(known_names - context.known_names)
            if width == 1 < expected_width:
                raise unreadable(
                    f"No separator was found in its first rows, and {expected_width} columns are "
                    "expected",
                    "Set sep. If the file is not data, exclude it with path_glob_filter.",
                )
            names = in_cells if width < len(names) else names
            names = [*names, *(f"_c{index}" for index in range(len(names), width))]
            dialect, data_start = _create_dialect(winner.syntax, names), first_row.start
        else:
            dialect = _create_dialect(winner.syntax, winner.names)
            data_start = winner.rows[winner.last_header_index].end
        header_end = first_row.start if winner.role is Role.DATA else first_row.end
        skipped = text[: first_row.start] + text[header_end:data_start]
        blank = b' \t"' + winner.syntax.sep
        lines = [line for line in skipped.splitlines() if line.strip(blank)]
        return Detection(dialect, data_start, winner, field_names, lines)

    def _read_directives(self, text: bytes) -> tuple[int, Syntax, Sequence[bytes], list[str]]:
        """Return what the options and the file declare: start, syntax, separators and names."""
        options, syntax, start, names = self._options, self._syntax, 0, []
        separators: Sequence[bytes] = ()
        for _ in range(min(options.skip_rows or 0, len(text))):
            start = find_line_end(text, start)
        if hint := _EXCEL_HINT.match(text, start):
            start, separators = hint.end(), (hint[1],)
        elif options.header is not False and (directive := _DIRECTIVES.match(text, start)):
            syntax = replace(syntax, comment=b"#")
            separators = (b",",) if b"," in directive[1] else (b"\t", b" ")
            names = parse_field_names(directive[1])
        return start, syntax, (options.sep.encode(),) if options.sep else separators, names

    def _generate_candidates(
        self, syntax: Syntax, rows: Sequence[Row], has_directive: bool
    ) -> Iterator[Candidate]:
        """Yield the readings that the options allow."""
        options = self._options
        if options.header is False or has_directive:
            yield Candidate(syntax, rows, 0, Role.DATA)
            return
        is_positional = bool(self._schema_names) and options.header is None
        for index in find_start_indexes(rows) if options.skip_rows is None else (0,):
            header = Candidate(syntax, rows, index, Role.HEADER)
            if is_positional and not self._matches_schema(header.names, header):
                if not index:
                    yield Candidate(syntax, rows, 0, Role.DATA)
                continue
            yield header
            if options.header is None and not is_positional:
                yield Candidate(syntax, rows, index, Role.DATA)
            width, body = header.first_row.width + 1, header.body
            if body and all(r.width == width for r in body) and any(r.values[-1] for r in body):
                short = Candidate(syntax, rows, index, Role.SHORT_HEADER)
                if has_row_names(short) or (len(body) > 1 and options.skip_rows is None):
                    yield short

    def _matches_schema(self, cells: Sequence[str], header: Candidate | None = None) -> bool:
        names = [name.lower() for name in self._schema_names]
        cells = [cell.lower() for cell in cells]
        match_count, width = sum(cell in names for cell in cells), min(len(cells), len(names))
        is_aligned = any(map(str.__eq__, cells, names, strict=False))
        if 2 * match_count != width:
            return 2 * match_count > width
        return is_aligned and not (header and header.comparison.is_data)

    def _validate_winner(self, winner: Candidate, has_names: bool) -> None:
        """Refuse a reading that would lose rows, or needs names that the file does not give."""
        if table := find_table(winner.preamble, len(winner.names)):
            raise _create_error(
                table,
                "It holds several tables, of which the first starts with {}",
                "Save each as a file of its own, or set skip_rows to the number of lines above "
                "the header of the one to load.",
            )
        if winner.role is Role.SHORT_HEADER and not has_row_names(winner):
            raise _create_error(
                winner.first_row,
                "The row {} has one cell fewer than the rows below it",
                "If it is the header, add the missing name. If it is a title, set skip_rows.",
            )
        if winner.role is Role.DATA and not (self._options.header is False or has_names):
            raise _create_error(
                winner.first_row,
                "The row {} does not look like a header",
                "Set header to true if it is one, or to false if no file has one. With a schema, "
                "files load with or without a header. If the file is not data, exclude it with "
                "path_glob_filter.",
            )


def parse_field_names(directive: bytes) -> list[str]:
    """Parse the names of a W3C log, which are separated by spaces, or those of a similar one."""
    sep = next((sep for sep in (b"\t", b",") if sep in directive), None)
    return list(map(decode_cell, directive.split(sep)))


def _select_known_header(candidates: Sequence[Candidate], context: Context) -> list[Candidate]:
    """Return the readings of the first row that has only known names. No other needs a score."""
    for candidate in candidates:
        names = candidate.first_row.lower_values
        is_known = len(set(names)) == len(names) > 1 and context.known_names.issuperset(names)
        if is_known and candidate.role is Role.HEADER:
            return [c for c in candidates if c.index == candidate.index and c.role is not Role.DATA]
    return []


def _choose_winner(candidates: Sequence[Candidate], context: Context) -> Candidate:
    winner, alternatives = candidates[0], []
    if len(candidates) > 1:
        scores = [score_candidate(candidate, context) for candidate in candidates]
        winner = candidates[scores.index(best := max(scores))]
        pairs = zip(candidates, scores, strict=True)
        alternatives = [candidate for candidate, score in pairs if best - score < MIN_MARGIN]
    options = {
        option for alternative in alternatives for option in _find_differences(winner, alternative)
    }
    if is_title_doubtful(winner, context):
        options.add("skip_rows")
    if options:
        advice = ", or ".join(v for name, v in _OPTION_ADVICE.items() if name in options)
        raise _create_error(
            winner.rows[0], "Its first rows, from {}, can be read in several ways", f"Set {advice}."
        )
    return winner


def _find_differences(winner: Candidate, alternative: Candidate) -> Iterator[str]:
    """Yield the options that would decide between two readings."""
    if winner.syntax != alternative.syntax and (winner.names, winner.index) != (
        alternative.names,
        alternative.index,
    ):
        yield "sep"
    if winner.first_row.start != alternative.first_row.start:
        yield "skip_rows"
    elif (winner.role is Role.DATA) != (alternative.role is Role.DATA):
        yield "header"
    elif winner.role is not alternative.role:
        yield "skip_rows"


def _create_error(row: Row, cause: str, remedy: str) -> BadFile:
    excerpt = repr(decode_cell(row.text[:60]))
    return unreadable(cause.format(excerpt), remedy, excerpt)


def _create_dialect(syntax: Syntax, cells: Sequence[str]) -> Dialect:
    names: dict[str, str] = {}
    for index, cell in enumerate(cells):
        name = base = cell or f"_c{index}"
        occurrence = 1
        while name.lower() in names:
            occurrence += 1
            name = f"{base}_{occurrence}"
        names[name.lower()] = name
    unnamed = frozenset(index for index, cell in enumerate(cells) if not cell)
    return Dialect(syntax, tuple(names.values()), unnamed)
