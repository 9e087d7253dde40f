"""Score one reading of a CSV file. Each function weighs one kind of evidence, in points."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ingest_core.formats.csv_candidates import Candidate, Role, count_repeats
from ingest_core.formats.csv_sample import Kind, Row, compare_with_columns, get_section
from ingest_core.formats.csv_syntax import Syntax

MIN_MARGIN = 2
"""The lead over every other reading that makes a winner."""

_SEPARATOR_BY_SUFFIX = {".tsv": b"\t", ".tab": b"\t", ".psv": b"|"}
_SUFFIX = re.compile(r"\.(csv|tsv|tab|psv|xls[xmb]?|ods)\b(?!.*/)")
_SEPARATOR_POINTS = {b",": 0, b"\t": 2, b"\x01": 2, b"\x1f": 2}
_STRAY_SEPARATOR = re.compile(r'["\t|\x01\x1f]|[,;](?! )')
_LABEL = re.compile(r":( |$)")
_SCORED_ROW_COUNT = 6
_DATA_ROW_COST = 5


class Context(NamedTuple):
    """The evidence outside the file's content."""

    suffix: str
    known_names: frozenset[str]
    """The stream's columns, in lower case."""
    expected_width: int
    """The number of columns in an explicit schema, or 0."""
    is_header_declared: bool


def get_suffix(path: str) -> str:
    """Return the extension of a tabular format, even before that of a codec."""
    return match[0] if (match := _SUFFIX.search(path.lower())) else ""


def score_candidate(candidate: Candidate, context: Context) -> float:
    """The result is rounded, so that no floating-point error decides a margin."""
    points = _score_widths(candidate, context) + _score_separator(candidate, context)
    return round(points + _score_role(candidate, context) + _score_preamble(candidate), 6)


def _score_widths(candidate: Candidate, context: Context) -> float:
    """Up to 10 for rows as wide as the header. One column fits any text, so it earns only 4."""
    width = len(candidate.names)
    if candidate.first_row.is_misquoted:
        return -10
    if width == 1:
        rows = candidate.body
        return 4 * (sum(_get_fit(row, 1) for row in rows) / len(rows) if rows else 1)
    # Footers have one cell, and come last.
    rows = list(itertools.dropwhile(lambda row: row.width == 1, reversed(candidate.body)))
    rows = rows or candidate.body
    used_width = candidate.first_row.used_width
    fits = [1 if used_width <= row.width < width else _get_fit(row, width) for row in rows]
    return (10 * sum(fits) / len(fits) if fits else 5) + 3 * (width == context.expected_width)


def _get_fit(row: Row, width: int) -> float:
    if row.is_misquoted:
        return 0.5 * (width > 1)
    if row.width == 1 < width:
        return 0
    if row.used_width > width:
        return 0.2
    return 1 if row.width >= width else 0.7


def _score_separator(candidate: Candidate, context: Context) -> float:
    """Up to 6 for cells with no other separator in them, and more for the extension's own."""
    rows = candidate.rows[candidate.index : candidate.index + _SCORED_ROW_COUNT]
    points = 6 * sum(map(_get_clean_share, rows)) / len(rows)
    sep, expected = candidate.syntax.sep, _SEPARATOR_BY_SUFFIX.get(context.suffix)
    if len(candidate.names) == 1:
        return points
    points += 5 * (sep == expected) + (sep == b"," and context.suffix == ".csv")
    return points + _SEPARATOR_POINTS.get(sep, 1)  # a comma is likeliest to be part of a value


def _get_clean_share(row: Row) -> float:
    cells = zip(row.values, row.kinds, strict=False)
    stray_count = sum(kind is Kind.TEXT and bool(_STRAY_SEPARATOR.search(v)) for v, kind in cells)
    return 1 - max(stray_count - row.quoted_count, 0) / len(row.kinds)


def _score_role(candidate: Candidate, context: Context) -> float:
    """Up to 12 for known names and 4 for names above typed columns. Defects cost points."""
    comparison, names, body = candidate.comparison, candidate.names, candidate.body
    is_data = comparison.is_data or is_sentence(candidate, context)
    if candidate.role is Role.DATA:
        return 0 if is_data else -8
    filled = [name.lower() for name in names if name]
    points = 12 * sum(name in context.known_names for name in filled) / len(filled)
    if context.is_header_declared and not candidate.index and 1 < len(names) == len(filled):
        points += 2 * (not comparison.is_header) + 4 * is_data
    if is_data:
        points -= 4
    elif comparison.is_header:
        points += 4 if comparison.name_count > 1 else 2 * (len(body) > 1)
    if candidate.role is Role.SHORT_HEADER:
        return points + (
            3
            if has_row_names(candidate)
            else -3 - 2 * _is_prose(candidate.first_row, candidate.syntax)
        )
    used_width = max(row.used_width for row in (candidate.first_row, *body))
    unnamed_count = names[:used_width].count("")
    if unnamed_count == 1 and not names[0]:  # an index often has no name
        unnamed_count = 0
    return points - (7 * unnamed_count + 4 * count_repeats(names)) / min(used_width, len(names))


def is_sentence(candidate: Candidate, context: Context) -> bool:
    """Return whether a single column starts like a message or a note, and not with a name."""
    if len(candidate.names) > 1 or candidate.comparison.is_header:
        return False
    is_table = bool(candidate.body) and bool(context.suffix)
    return len(candidate.names[0].split()) > (4 if is_table else 1)


def has_row_names(candidate: Candidate) -> bool:
    """R quotes its header and its row names, or numbers the rows."""
    header, labels = candidate.first_row, [row.values[0] for row in candidate.body]
    is_quoted = header.quoted_count == header.width and all(
        row.text.startswith(candidate.syntax.quote) for row in candidate.body
    )
    is_numbered = labels == [str(number) for number in range(1, len(labels) + 1)]
    is_aligned = candidate.comparison.is_header and header.width > 1
    return len(set(labels)) == len(labels) and (is_quoted or (is_numbered and is_aligned))


def _score_preamble(candidate: Candidate) -> float:
    """The rows above the header cost as much as the one that is least like a title."""
    if not candidate.index:
        return 0
    first, width = candidate.first_row, len(candidate.names)
    costs = [_get_title_cost(row, first.used_width, candidate.syntax) for row in candidate.preamble]
    cost = max(costs, default=1) + 2 * (sum(cost >= _DATA_ROW_COST for cost in costs) > 1)
    if not candidate.comparison.is_header:
        # The file may have one column: with more lines above than below, or with `Doe, Jane`.
        line_count = sum(r.width == 1 and not r.text.startswith(b"#") for r in candidate.preamble)
        cost += 2 * max(line_count - len(candidate.body) - 1, 0) + 8 * (width == 1)
        cost += 4 * (candidate.syntax.trims_left and candidate.rows[0].width == 1)
    return min(1.5 * candidate.rows[len(candidate.preamble)].follows_blank - cost, 0)


def _get_title_cost(row: Row, width: int, syntax: Syntax) -> float:
    if row.text.startswith(b"#"):
        return 1 if row.filled_count < width or row.text.startswith(b"# ") else _DATA_ROW_COST
    if row.filled_count == 1:
        if _get_clean_share(row) < 1:
            return _DATA_ROW_COST  # it may be a row under another separator
        return 1 if " " in "".join(row.values) else 2
    if _is_prose(row, syntax):
        return 2
    if row.filled_count > width:
        return _DATA_ROW_COST + 2
    is_names = all(kind is Kind.TEXT for kind in row.kinds[: row.used_width])
    return _DATA_ROW_COST if row.filled_count + is_names >= width else 3


def _is_prose(row: Row, syntax: Syntax) -> bool:
    """Return whether the row's separators are punctuation, or it starts with a label."""
    is_punctuated = syntax.sep + b" " in row.text and not (syntax.trims_left or row.quoted_count)
    return is_punctuated or bool(_LABEL.search(row.values[0]))


def is_title_doubtful(candidate: Candidate, context: Context) -> bool:
    """Return whether the row above a header may be the header, with nothing to show otherwise."""
    preamble = candidate.preamble
    if not preamble or candidate.role is not Role.HEADER or candidate.comparison.is_header:
        return False
    if context.known_names.intersection(map(str.lower, candidate.names)):
        return False
    above = preamble[-1]
    if candidate.rows[len(preamble)].follows_blank or above.text.startswith(b"#"):
        return False
    if above.filled_count > 1:
        return not _is_prose(above, candidate.syntax)
    is_one_word = len(preamble) == above.width == 1 and " " not in above.values[0]
    return is_one_word and any(row.width != len(candidate.names) for row in candidate.body)


def find_table(rows: Sequence[Row], width: int) -> Row | None:
    """Return the first row of data in a preamble above a header of `width` names, if any."""
    for index, row in enumerate(rows):
        if row.filled_count < 2 or row.text.startswith(b"#"):
            continue
        if row.used_width == width and row.kinds[0] is Kind.NUMBER:
            return row
        below = get_section(rows[index:])[1:]
        body = below[
            : next((n for n, r in enumerate(below) if r.used_width != row.used_width), None)
        ]
        if not body or any(r.values[0].endswith(":") for r in (row, *body)):
            continue
        kinds = {Kind.NUMBER if r.kinds[1] is Kind.YEAR else r.kinds[1] for r in body}
        # Two columns may be keys and values, whose kinds vary.
        if row.used_width == 2:
            is_table = len(body) > 1 and kinds == {Kind.NUMBER}
            is_table |= len(body) > 2 and len(kinds) == 1
            is_table |= any(r.kinds[0] not in (Kind.TEXT, Kind.NULL) for r in body)
        else:
            is_table = len(body) > 1 or any(compare_with_columns(row, body))
        if is_table:
            return row
    return None
