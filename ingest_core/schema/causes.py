"""Why a value is rescued, and what a user can do about it."""

from collections import Counter
from enum import StrEnum


class Cause(StrEnum):
    UNKNOWN_COLUMN = "unknown column"
    LETTER_CASE = "letter case"
    REPEATED_NAME = "repeated name"
    WRONG_TYPE = "wrong type"
    TOO_PRECISE = "too precise"
    AMBIGUOUS_NUMBER = "ambiguous number"
    AMBIGUOUS_DATE = "ambiguous date"
    CONFLICTING_NUMBER = "conflicting number"
    CONFLICTING_DATE = "conflicting date"
    CLOCK_CHANGE = "clock change"
    EMPTY_PARTITION = "empty partition value"
    BROKEN_RECORD = "broken record"


ADVICE = {
    Cause.UNKNOWN_COLUMN: "The schema has no such column.",
    Cause.LETTER_CASE: "reader_case_sensitive is set.",
    Cause.REPEATED_NAME: "The record or its path already gave this column a value.",
    Cause.WRONG_TYPE: "The column's type cannot hold it exactly.",
    Cause.TOO_PRECISE: "The column has it to the microsecond.",
    Cause.AMBIGUOUS_NUMBER: "It can be read two ways. Set locale, such as de-DE or en-US.",
    Cause.AMBIGUOUS_DATE: "It can be read two ways. Set dateFormat, such as dd/MM/yyyy.",
    Cause.CONFLICTING_NUMBER: "Its file does not match the decimal mark of earlier files. "
    "Set locale, such as de-DE or en-US.",
    Cause.CONFLICTING_DATE: "Its file does not match the date order of earlier files or of locale. "
    "Set dateFormat, such as dd/MM/yyyy.",
    Cause.CLOCK_CHANGE: "That time comes twice or never in timeZone. The column has the first.",
    Cause.EMPTY_PARTITION: "Delta would read it as null.",
    Cause.BROKEN_RECORD: (
        "It is malformed, has too few or too many cells, or is in a second table. "
        "In CSV, check sep, quote and escape."
    ),
}

Counts = Counter[tuple[str, Cause]]
"""How many values, by column and cause."""

_MOST_COLUMNS = 1_000


def add_counts(total: Counts, more: Counts) -> None:
    """Names may be data, so past a limit they are counted together."""
    for (column, cause), number in more.items():
        is_listed = (column, cause) in total or len(total) < _MOST_COLUMNS
        total[column if is_listed else "(others)", cause] += number
