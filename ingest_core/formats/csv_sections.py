"""Find the lines below a CSV file's header that are not rows of its table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from ingest_core.errors import unreadable
from ingest_core.formats.csv_candidates import MAX_SAMPLE_ROWS, Sample
from ingest_core.formats.csv_dialect import FIELDS_DIRECTIVE, Detection, parse_field_names
from ingest_core.formats.csv_sample import (
    Comparison,
    Row,
    compare_with_columns,
    decode_cell,
    get_section,
    parse_row,
)
from ingest_core.formats.csv_syntax import compile_grammar
from ingest_core.formats.source_file import SourceFile

MIN_VECTORISED_BYTES = 16 << 10
TOTAL = re.compile(rb'(?i:[",;|\t ]*+(?:grand |sub-?)?(?:totals?|sum|summe|gesamt):?"?[,;|\t])')
_NUMERIC_CELL = re.compile(rb'"?\d[\d.:/ TZ+-]*+["\t,;|]')


class SectionFilter:
    """Drops repeats of the header and its title, and separates the rows of any other table.

    One instance sees a file's blocks in order.
    """

    def __init__(self, detection: Detection, file: SourceFile, head: bytes) -> None:
        self._detection = detection
        self._syntax = detection.dialect.syntax
        self._file = file
        self._head = head
        self._is_first_cell_numeric = bool(_NUMERIC_CELL.match(head, detection.data_start))
        self._titles = detection.repeatable_lines
        self._follows_blank = False
        self._is_in_other_table = False

    @property
    def has_state(self) -> bool:
        """Whether the meaning of the next line depends on those before it."""
        return self._follows_blank or self._is_in_other_table

    def skip_comment(self, line: bytes) -> None:
        directive, names = FIELDS_DIRECTIVE.match(line), self._detection.field_names
        if directive and names and parse_field_names(directive[1]) != names:
            raise unreadable(
                "A second #Fields line names other columns than the first",
                "Split the file at that line.",
            )
        self._file.record_skipped(decode_cell(line))

    def filter_records(self, text: bytes, has_paired_quotes: bool) -> tuple[bytes, list[bytes]]:
        """Return the table's own records, and those of other tables.

        `has_paired_quotes` says that every quote in `text` opens or closes a cell.
        """
        if not (self.has_state or self._has_marker(text, has_paired_quotes)):
            return text, []
        kept: list[bytes] = []
        foreign = []
        blank, name = b" \t\r\n" + self._syntax.sep, self._detection.longest_name
        marker = _compile_marker(self._syntax.sep, b"", self._is_first_cell_numeric)
        number = _compile_number_cell(self._syntax.sep)
        has_numeric_name = (
            bool(self._detection.header) and not self._detection.winner.first_row.has_only_words
        )
        for record in compile_grammar(self._syntax).record.findall(text):
            line = record.rstrip(b"\r\n")
            if not line.strip(blank):
                is_cr_cr_lf = record == b"\r\n" and bool(kept) and kept[-1].endswith(b"\r")
                self._follows_blank |= not is_cr_cr_lf and bool(self._first_section)
            elif line in self._titles:
                self._skip_line(line)
            elif not (
                self.has_state
                or marker.match(record)
                or (name and name in line and (has_numeric_name or not number.search(line)))
            ):
                kept.append(record)
            elif self._is_header(row := parse_row(self._syntax, record)):
                self._skip_line(line)
                self._is_in_other_table = False
            elif self._is_foreign(row):
                foreign.append(line)
            else:
                kept.append(record)
        return b"".join(kept), foreign

    def _has_marker(self, text: bytes, has_paired_quotes: bool) -> bool:
        """Return whether `text` may have a title, header, footer or blank line."""
        syntax, name = self._syntax, self._detection.longest_name
        if self._titles and any(title in text for title in self._titles):
            return True
        if name and name in text and _compile_name(name, syntax.sep, syntax.quote).search(text):
            return True
        quote = syntax.quote if has_paired_quotes else b""
        return len(self._detection.dialect.names) > 1 and _has_marker_line(
            text, syntax.sep, quote, self._is_first_cell_numeric
        )

    def _is_header(self, row: Row) -> bool:
        header = self._detection.header
        if not header or row.lower_values != header:
            return False
        # In a single column of text, a value may equal the name.
        return len(header) > 1 or compare_with_columns(row, self._first_section).is_header

    def _skip_line(self, line: bytes) -> None:
        self._follows_blank = False
        self._file.record_skipped(decode_cell(line))

    def _is_foreign(self, row: Row) -> bool:
        """Return whether `row` is a heading, a footer, a total or a row of another table."""
        if self._is_in_other_table or len(self._detection.dialect.names) == 1:
            return self._is_in_other_table
        comparison = compare_with_columns(row, self._first_section)
        if row.filled_count == 1:
            # One word in a row of full width is rather a value of the wrong type.
            is_note = self._is_first_cell_numeric and (row.width == 1 or " " in row.values[0])
            return comparison.is_header and (self._follows_blank or is_note)
        follows_blank, self._follows_blank = self._follows_blank, False
        if TOTAL.match(row.text):
            return self._is_first_cell_numeric and comparison.name_count > 0
        self._is_in_other_table = self._starts_table(row, comparison, follows_blank)
        return self._is_in_other_table

    def _starts_table(self, row: Row, comparison: Comparison, follows_blank: bool) -> bool:
        header, values = self._detection.header, row.lower_values
        names = set(filter(None, values))
        if not header or len(names) < row.filled_count:
            return False
        shared = names.intersection(header)
        if row.has_only_words and len(shared) > 1 and 2 * len(shared) > len(names):
            is_moved = any(values.index(name) != header.index(name) for name in shared)
            return (
                is_moved or row.width > len(self._detection.dialect.names) or comparison.is_header
            )
        if follows_blank and row.values in self._later_headers:
            return True
        min_name_count = 1 if follows_blank else 2
        return (
            comparison.name_count >= min_name_count
            and not comparison.value_count
            and (follows_blank or self._is_first_cell_numeric)
        )

    @cached_property
    def _sample(self) -> Sequence[Row]:
        sample = replace(Sample.from_head(self._head), start=self._detection.data_start)
        return sample.read_rows(self._syntax, MAX_SAMPLE_ROWS)

    @cached_property
    def _first_section(self) -> Sequence[Row]:
        """The first table's rows. Empty in a file whose blank lines separate nothing."""
        rows = self._sample
        if len(rows) > 2 and _is_double_spaced(rows):
            return ()
        min_filled_count = min(len(self._detection.dialect.names), 2)
        return [row for row in get_section(rows) if row.filled_count >= min_filled_count]

    @cached_property
    def _later_headers(self) -> list[list[str]]:
        """The sample's rows that have names above typed columns of their own."""
        rows = self._sample
        return [
            row.values
            for index, row in enumerate(rows)
            if index
            and (row.follows_blank or rows[index - 1].filled_count == 1)
            and compare_with_columns(row, get_section(rows[index:])[1:]).is_header
        ]


def _is_double_spaced(rows: Sequence[Row]) -> bool:
    return rows[0].end < rows[1].start and not rows[1].follows_blank


@lru_cache
def _compile_name(name: bytes, sep: bytes, quote: bytes) -> re.Pattern[bytes]:
    name, edge = re.escape(name), rb" \r\n\xbf" + re.escape(sep + quote)  # a BOM ends in 0xBF
    return re.compile(b"%b(?![^%b])(?<![^%b]%b)" % (name, edge, edge, name))


@lru_cache
def _compile_number_cell(sep: bytes) -> re.Pattern[bytes]:
    return re.compile(rb'(?:^|%b)"?-?[\d.]++"?(?:%b|$)' % (re.escape(sep), re.escape(sep)))


@lru_cache
def _compile_marker(sep: bytes, prefix: bytes, includes_footers: bool) -> re.Pattern[bytes]:
    """Match a blank line, and optionally a total, a line of one cell or a line with no digit."""
    sep = re.escape(sep)
    blank = rb"[ \t%b]*+[\r\n]" % sep
    text = rb'(?:"[^"]*+"|[^\r\n%b]++)(?:%b|%b*+\Z)' % (sep, blank, sep)
    footer = rb'(?="?[^"\d])(?:%b|%b|[^\d\r\n]++(?!\d))' % (TOTAL.pattern, text)
    return re.compile(b"%b(?:%b|%b)" % (prefix, blank, footer if includes_footers else b"(?!)"))


def _has_marker_line(text: bytes, sep: bytes, quote: bytes, includes_footers: bool) -> bool:
    """Lines between a pair of `quote` characters may be ignored."""
    line_break = b"\n" if b"\n" in text else b"\r"
    if (marker := _compile_marker(sep, b"", includes_footers)).match(text):
        return True
    if len(text) < MIN_VECTORISED_BYTES:
        return bool(_compile_marker(sep, line_break, includes_footers).search(text))
    data = np.frombuffer(text, np.uint8)
    starts = np.flatnonzero(data[:-1] == ord(line_break)) + 1
    first_bytes = data.take(starts + (data[starts] == ord('"')), mode="clip")
    is_possible = (first_bytes <= ord(" ")) | (first_bytes == sep[0])
    if includes_footers:
        is_possible |= (first_bytes < ord("0")) | (first_bytes > ord("9"))
    starts = starts[is_possible]
    if quote and len(starts):
        starts = starts[np.flatnonzero(data == ord(quote)).searchsorted(starts) % 2 == 0]
    return any(marker.match(text, start) for start in starts.tolist())
