"""The first rows of a CSV file under one syntax, and the kind of value that each cell holds."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from ingest_core.formats.csv_syntax import Syntax, compile_grammar, find_malformed_end

_MAX_COMPARED_COLUMNS = 100
_MAX_COMPARED_ROWS = 10
_MAX_VALUE_LENGTH = 100
_MIN_COLUMN_SHARE = 0.8


class Kind(StrEnum):
    NULL = auto()
    YEAR = auto()
    DATE = auto()
    NUMBER = auto()
    BOOLEAN = auto()
    ADDRESS = auto()
    """An email address, a URL, a UUID or an IP address."""
    TEXT = auto()


_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d[\d:.,]*(?: ?[ap]m)?(?: ?(?:z|utc|[-+][\d:]+))?"
_DAY = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}-\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
)
_KIND = re.compile(
    r"(?P<null>|-+|\.|\?|n/?a|#n/a|nan|null|none|nil|unknown|missing|tbd|\\n)"
    r"|(?P<year>(?:19|20)\d\d)"
    r"|(?P<address>[^\s@,;|]+@[^\s@,;|]+\.\w+|https?://[^\s,;|]+|[\da-f]{8}-[\da-f-]{27}"
    r"|\d+\.\d+\.\d+\.\d+)"
    rf"|(?P<date>(?:{_DAY})(?:[t, ]+{_TIME})?|{_TIME})"
    r"|(?P<number>[-+(]?[$€£¥]? ?-?(?:\d{1,3}(?:[,.'\s]\d{3})+|\d*)(?:[.,]\d+|(?<=\d))"
    r"(?:e[-+]?\d+)?\s?[%$€£)-]?)"
    r"|(?P<boolean>true|false)",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"\d+")
_UNIT = re.compile(
    r"[\[(]\D.*[\])]|[%‰$€£¥]|°[cf]?|eur|usd|gbp|pcs|ppm|pp[bt]|rpm|psi|db|deg ?[cf]?|min|sec|days?"
    r"|years?|[kmcµμhMG]?(?:m|g|s|h|l|t|v|a|w|wh|hz|pa|bar|mol)[23²³]?(?:/[\w²³]{1,3})?",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def classify_value(value: str) -> Kind:
    match = _KIND.fullmatch(value) if len(value) <= _MAX_VALUE_LENGTH else None
    return Kind(str(match.lastgroup)) if match else Kind.TEXT


def decode_cell(cell: bytes | None) -> str:
    return cell.decode(errors="backslashreplace").lstrip("\ufeff").strip() if cell else ""


@dataclass
class Row:
    """A record that is not blank. A misquoted one has its first line as its only value."""

    text: bytes
    end: int
    values: list[str]
    quoted_count: int = 0
    is_misquoted: bool = False
    follows_blank: bool = False
    width: int = field(init=False)
    filled_count: int = field(init=False)
    used_width: int = field(init=False)
    """The width without empty cells at the end."""

    def __post_init__(self) -> None:
        self.width = self.used_width = len(self.values)
        self.filled_count = self.width - self.values.count("")
        while self.used_width and not self.values[self.used_width - 1]:
            self.used_width -= 1

    @property
    def start(self) -> int:
        return self.end - len(self.text)

    @property
    def has_only_words(self) -> bool:
        return all(kind in (Kind.TEXT, Kind.NULL) for kind in self.kinds)

    @property
    def lower_values(self) -> list[str]:
        return [value.lower() for value in self.values[: self.used_width]]

    @cached_property
    def kinds(self) -> list[Kind]:
        return list(map(classify_value, self.values[:_MAX_COMPARED_COLUMNS]))


def parse_row(syntax: Syntax, record: bytes, end: int = 0) -> Row:
    if not (syntax.has_quote(record) or syntax.has_escape(record)):
        line = record.decode(errors="backslashreplace").lstrip("\ufeff")
        return Row(record, end, list(map(str.strip, line.split(syntax.sep.decode()))))
    cells = syntax.split_record(record)
    values = list(map(decode_cell, syntax.decode_cells(cells)))
    quoted_count = sum(bool(quoted) for quoted, _ in cells)
    return Row(record, end, values, quoted_count)


def read_rows(
    syntax: Syntax, text: bytes, start: int, row_count: int, is_truncated: bool
) -> list[Row]:
    """Return up to `row_count` rows from `start`. `is_truncated` says that the file continues."""
    rows = list(itertools.islice(_iterate_rows(syntax, text, start, is_truncated), row_count))
    if len(rows) > 2 and all(row.follows_blank for row in rows[1:]):
        for row in rows:  # in a double-spaced file, blank lines separate nothing
            row.follows_blank = False
    return rows


def _iterate_rows(syntax: Syntax, text: bytes, start: int, is_truncated: bool) -> Iterator[Row]:
    grammar, follows_blank = compile_grammar(syntax), False
    while start < len(text):
        if match := grammar.record.match(text, start):
            row = parse_row(syntax, match[0], match.end())
        elif is_truncated and grammar.open_record.match(text, start):
            row = parse_row(syntax, text[start:] + syntax.quote)
            row.text, row.end = text[start:], len(text)
        else:
            end = find_malformed_end(syntax, text, start)
            row = Row(text[start:end], end, [decode_cell(text[start:end])], is_misquoted=True)
        start = row.end
        if not row.filled_count:
            follows_blank = follows_blank or not row.text.endswith(b"\r\n") or _ends_line(text, row)
        elif row.text[:1] != syntax.comment:
            row.follows_blank, follows_blank = follows_blank, False
            yield row


def _ends_line(text: bytes, row: Row) -> bool:
    """False for the second half of CR CR LF, which Python's csv module can write on Windows."""
    return text[row.start - 1 : row.start] != b"\r"


def get_modal_width(rows: Sequence[Row]) -> int:
    """Return the commonest width above 1, or else 1."""
    counts = Counter(row.width for row in rows if row.width > 1)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def get_section(rows: Sequence[Row]) -> Sequence[Row]:
    """Return the `rows` before the next blank line."""
    return rows[: next((n for n, row in enumerate(rows) if n and row.follows_blank), None)]


def is_unit_row(row: Row, next_row: Row) -> bool:
    """Return whether `row` has only units of measure above numbers, or only a line of dashes."""
    if all(value.startswith("--") and not value.strip("-") for value in row.values):
        return True
    cells = [(v, kind) for v, kind in zip(row.values, next_row.kinds, strict=False) if v.strip("-")]
    return (
        row.width > 1
        and row.has_only_words
        and all(_UNIT.fullmatch(v) and (kind is not Kind.TEXT or v[0] in "[(") for v, kind in cells)
        # One letter may be a value, such as a size.
        and any(kind is Kind.NUMBER and not (len(v) == 1 and v.isalpha()) for v, kind in cells)
    )


class Comparison(NamedTuple):
    """How a row compares with a table's columns."""

    name_count: int
    """Cells that could not be values of their column, such as a word above numbers."""
    value_count: int
    """Cells that look like values."""

    @property
    def is_data(self) -> bool:
        return self.value_count >= max(self.name_count, 1)

    @property
    def is_header(self) -> bool:
        return self.name_count > self.value_count


def compare_with_columns(row: Row, body: Sequence[Row]) -> Comparison:
    body = [
        other
        for other in body[:_MAX_COMPARED_ROWS]
        if other.values != row.values and not other.is_misquoted
    ]
    name_count = number_count = value_count = repeat_count = 0
    for index, (value, kind) in enumerate(zip(row.values, row.kinds, strict=False)):
        if kind is Kind.NULL:
            continue
        cells = [r for r in body if index < r.width and r.kinds[index] is not Kind.NULL]
        column_kind = _infer_column_kind(kinds := [cell.kinds[index] for cell in cells])
        if kind is Kind.TEXT and column_kind is Kind.TEXT:
            values = [cell.values[index] for cell in cells]
            value_count += _has_same_pattern(value, values)
            repeat_count += min(values.count(value), 2)
        elif kind is Kind.TEXT or (kind is Kind.DATE and column_kind is Kind.NUMBER):
            name_count += 1
        elif set(kinds) == {Kind.TEXT} and (
            len(kinds) > 2 or (kind in (Kind.DATE, Kind.YEAR) and row.kinds.count(kind) > 1)
        ):
            continue
        elif kind is Kind.NUMBER:
            number_count += 1
        elif kind is Kind.YEAR:
            is_label = column_kind is Kind.NUMBER or (not cells and row.kinds.count(kind) > 1)
            value_count += not is_label
            name_count += column_kind is Kind.NUMBER and _has_consecutive_years(row)
        else:
            value_count += 1
    if number_count and not _has_numeric_labels(row, name_count):
        value_count += number_count
    return Comparison(name_count, value_count + (0 if name_count else repeat_count // 2))


def _infer_column_kind(kinds: Sequence[Kind]) -> Kind:
    """Return `TEXT` unless the first cell and nearly all others hold another kind."""
    typed = [kind for kind in kinds if kind is not Kind.TEXT]
    if not typed or kinds[0] is Kind.TEXT or len(typed) < _MIN_COLUMN_SHARE * len(kinds):
        return Kind.TEXT
    return max(dict.fromkeys(typed), key=typed.count)


def _has_same_pattern(value: str, values: Sequence[str]) -> bool:
    """Return whether `value` differs from most `values` only in its digits, as ids do."""
    pattern = _DIGITS.sub("\0", value)
    if pattern == value or not values:
        return False
    return sum(_DIGITS.sub("\0", v) == pattern for v in values) >= _MIN_COLUMN_SHARE * len(values)


def _has_numeric_labels(row: Row, name_count: int) -> bool:
    """Ascending numbers beside a name are labels, as are 5 consecutive ones after any text."""
    labels = [v for v, kind in zip(row.values, row.kinds, strict=False) if kind is Kind.NUMBER]
    try:
        numbers = [float(label.replace(",", ".")) for label in labels]
    except ValueError:
        return False
    steps = [b - a for a, b in itertools.pairwise(numbers)]
    if name_count:
        return len(steps) > 1 and min(steps) > 0
    is_pandas_default = row.values[:2] == ["", "0"] and row.filled_count == len(labels)
    return set(steps) == {1} and (
        is_pandas_default or (len(steps) > 3 and row.kinds[0] is Kind.TEXT)
    )


def _has_consecutive_years(row: Row) -> bool:
    years = [int(v) for v, kind in zip(row.values, row.kinds, strict=False) if kind is Kind.YEAR]
    return {abs(b - a) for a, b in itertools.pairwise(years)} == {1}
