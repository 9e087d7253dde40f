"""Dates and times in a given pattern or a usual spelling, read by way of ISO 8601."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import Mask, as_mask, content_of, valid
from ingest_core.schema.causes import Cause
from ingest_core.schema.conventions import AMBIGUOUS_ORDER, DAY_FIRST, MONTH_FIRST
from ingest_core.schema.json_text import concat
from ingest_core.schema.notation import NAME, ZONE, Notation, month_numbers, pattern_regex
from ingest_core.schema.parse import keep, parse
from ingest_core.schema.setting import Converted, Setting, Shapes, matches

_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAMED = f"(?P<month>{NAME})"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_FINER = r"\.\d{6}0*[1-9]"
_SPAN = r" \d\d?:\d\d ?-\d\d?:\d\d\s*$"
_LAST_RULED = datetime(2037, 12, 31)
_NTH = r"(?:st|nd|rd|th|\.)?"
_DASH = r"(?:[-/]|\. ?)"
_CLOCK = (
    r"(?:(?:T|:|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    rf"[ \x{{202f}}]?(?P<half>[AP]M)? ?(?P<zone>{ZONE})?)?"
)
_CERTAIN = (
    _YEAR + _DASH + _MONTH + _DASH + _DAY,
    f"{_WEEKDAY}{_DAY}{_NTH}[-/ ]?{_NAMED},?[-/ ]?{_YEAR}",
    f"{_WEEKDAY}{_NAMED}[-/ ]{_DAY}{_NTH},?[-/ ]{_YEAR}",
)
_PACKED = _YEAR + r"(?P<month>\d\d)(?P<day>\d\d)"
_DAY_FIRST = _DAY + _DASH + _MONTH + _DASH + _YEAR
_MONTH_FIRST = _MONTH + _DASH + _DAY + _DASH + _YEAR
_NO_CENTURY = rf"(?:\d\d?[-/](?:\d\d?|{NAME})[-/]\d\d|\d\d\.\d\d\.\d\d)(?:,? \d\d?:.*)?"
_PAST_12, _UP_TO_12 = r"(?:1[3-9]|2\d|3[01])", "(?:0?[1-9]|1[0-2])"
_SHOWS_ORDER = {
    DAY_FIRST: rf"{_PAST_12}{_DASH}{_UP_TO_12}{_DASH}\d{{4}}(?:[T:, ].*)?",
    MONTH_FIRST: rf"{_UP_TO_12}{_DASH}{_PAST_12}{_DASH}\d{{4}}(?:[T:, ].*)?",
}
_EITHER_ORDER = rf"{_UP_TO_12}{_DASH}{_UP_TO_12}\D.*"


def read_times(text: pa.Array, type_: str, lenient: bool, setting: Setting) -> Converted:
    iso, doubts = apply_patterns(text, type_, setting.notation), list[tuple[Cause, Mask]]()
    given = any(_given(setting.notation, type_))
    values = parse(iso, type_, lenient)
    if not given:
        setting.count_native_values(valid(values))
    if values.null_count > text.null_count:
        if not given:
            unread = keep(text, values.is_null())
            recognised = _recognise(unread, lenient, setting)
            iso = pc.coalesce(recognised.values, text)
            doubts += recognised.doubts
        if type_ == "date" and lenient:  # as spreadsheets and data frames write a date
            iso = pc.replace_substring_regex(iso, r"[T ]00:00(:00(\.0*)?)?$", "")
        values = pc.coalesce(values, parse(keep(iso, values.is_null()), type_, lenient))
    if type_ != "date" and not given and b" " in content_of(text):
        # 09:00-17:00 is no time with an offset.
        values = keep(values, pc.invert(pc.match_substring_regex(text, _SPAN)))
    if type_ != "date" and b"." in content_of(iso):
        finer = as_mask(pc.match_substring_regex(iso, _FINER))
        doubts.append((Cause.TOO_PRECISE, finer & valid(values)))
    if type_ == "timestamp" and setting.notation.time_zone:
        values, unsure = _in_zone(values, iso, setting.notation.time_zone)
        doubts.append((Cause.CLOCK_CHANGE, unsure))
    return Converted(values, doubts)


def apply_patterns(text: pa.Array, type_: str, notation: Notation) -> pa.Array:
    """Rewrite the values that match a configured pattern as ISO 8601, and keep the others."""
    rewritten = [_iso(text, regex, notation) for regex in _given(notation, type_)]
    return pc.coalesce(*rewritten, text) if rewritten else text


def _given(notation: Notation, type_: str) -> Iterator[str]:
    own = notation.timestamp_ntz_format if type_ == "timestamp_ntz" else None
    if type_ != "date" and (pattern := own or notation.timestamp_format):
        yield pattern_regex(pattern)
    if notation.date_format:
        regex = pattern_regex(notation.date_format)
        yield regex if "<hour>" in regex or "<zone>" in regex else regex + _CLOCK


def find_date_orders(text: pa.Array) -> Shapes:
    """Return the rows that show the order of day and month, in a column of any type."""
    return {shape: matches(text, pattern) for shape, pattern in _SHOWS_ORDER.items()}


def _recognise(text: pa.Array, lenient: bool, setting: Setting) -> Converted:
    """Rewrite the usual spellings as ISO 8601. The other values become null."""
    if not pc.match_substring_regex(text, r"\d.*\d\d").true_count:
        return Converted(pa.nulls(len(text), pa.string()))

    def read(day: str) -> pa.Array:
        return _iso(text, day + _CLOCK, setting.notation)

    readings = [read(day) for day in (*_CERTAIN, *[_PACKED] * lenient)]
    by_day, by_month = read(_DAY_FIRST), read(_MONTH_FIRST)
    ambiguous, doubts = matches(text, _NO_CENTURY), []
    if by_day.null_count < len(text):
        is_symmetric = as_mask(pc.equal(by_day, by_month))
        readings.append(keep(by_day, pa.array(is_symmetric)))
        shapes = {shape: rows & valid(by_day) for shape, rows in find_date_orders(text).items()}
        shapes[AMBIGUOUS_ORDER] = valid(by_day) & ~is_symmetric & matches(text, _EITHER_ORDER)
        if rows := setting.decide(shapes):
            readings.append(keep(by_day, pa.array(rows.primary)))
            readings.append(keep(by_month, pa.array(rows.alternate)))
            ambiguous = ambiguous | rows.ambiguous
            doubts.append((Cause.CONFLICTING_DATE, rows.conflicting))
    return Converted(pc.coalesce(*readings), [*doubts, (Cause.AMBIGUOUS_DATE, ambiguous)])


def _iso(text: pa.Array, regex: str, notation: Notation) -> pa.Array:
    """Null where the text has another shape. The result need not be a date that exists."""
    distinct = text.dictionary_encode()
    found = pc.extract_regex(distinct.dictionary, rf"(?i)^\s*(?:{regex})\s*$")
    if found.null_count == len(found):
        return pa.nulls(len(text), pa.string())
    parts = dict(zip(found.type.names, found.flatten(), strict=True))

    def part(name: str, default: str | None = None) -> pa.Array:
        values = parts.get(name, pa.nulls(len(found), pa.string()))
        return pc.if_else(pc.equal(values, ""), None, values).fill_null(pa.scalar(default, "str"))

    def two(values: pa.Array) -> pa.Array:
        return pc.utf8_lpad(values, 2, "0")

    months = month_numbers(notation.locale)
    named = pc.index_in(pc.utf8_rtrim(pc.utf8_lower(part("month")), "."), pa.array(months.keys()))
    month = pc.coalesce(pa.array(months.values()).take(named), part("month", "1"))
    month = keep(month, pc.ascii_is_decimal(month))
    year = pc.replace_substring_regex(part("year"), r"^(\d\d)$", r"20\1")  # as Spark reads yy
    clock = concat(
        *("T", two(_hours(part("hour"), part("half"))), ":", two(part("minute", "0"))),
        *(":", two(part("second", "0")), ".", part("fraction", "0"), _zones(part("zone", ""))),
    )
    iso = concat(year, "-", two(month), "-", two(part("day", "1")), clock.fill_null(""))
    return iso.take(distinct.indices)


def _hours(hours: pa.Array, halves: pa.Array) -> pa.Array:
    if halves.null_count == len(halves):
        return hours
    hour = hours.cast(pa.int32()).fill_null(0).to_numpy()
    later = as_mask(pc.starts_with(halves, "p", ignore_case=True))
    of_24 = np.where(hour > 12, 99, hour % 12 + 12 * later)
    return pc.if_else(halves.is_valid(), pa.array(of_24).cast(pa.string()), hours)


def _zones(zones: pa.Array) -> pa.Array:
    for pattern, replacement in (
        ("(?i)^(Z|UTC|GMT)$", "Z"),
        ("(?i)^(UTC|GMT)", ""),
        (r"^([+-])(\d)(:?\d\d)?$", r"\10\2\3"),
    ):
        zones = pc.replace_substring_regex(zones, pattern, replacement)
    return zones


def _in_zone(values: pa.Array, iso: pa.Array, zone: str) -> tuple[pa.Array, Mask]:
    """Move the times that were written with no zone, and so far count as UTC."""
    local = keep(values, pa.array(~matches(iso, r".*\d[T ][\d:.]+(?:Z|[+-][\d:]+)")))
    clock = local.view(pa.timestamp("us"))
    first, last = (
        pc.assume_timezone(clock, zone, ambiguous=end, nonexistent=end).view(values.type)
        for end in ("earliest", "latest")
    )
    is_skipped = as_mask(
        pc.not_equal(pc.local_timestamp(first.cast(pa.timestamp("us", zone))), clock)
    )
    # Arrow knows only the clock changes that the system's database lists, and not its rules.
    if (far := as_mask(pc.greater(clock, _LAST_RULED))).any() and zone[0] not in "+-":
        first, last = (
            pc.replace_with_mask(end, far, _by_rules(clock.filter(far), zone, fold))
            for fold, end in enumerate((first, last))
        )
        is_skipped = np.where(far, as_mask(pc.greater(first, last)), is_skipped)
    moved = keep(pc.coalesce(first, values), pa.array(~is_skipped))
    return moved, as_mask(pc.not_equal(first, last))


def _by_rules(clock: pa.Array, zone: str, fold: int) -> pa.Array:
    rules = ZoneInfo(zone)
    offsets = [rules.utcoffset(moment.replace(fold=fold)) for moment in clock.to_pylist()]
    return pc.subtract(clock, pa.array(offsets, pa.duration("us"))).view(pa.timestamp("us", "UTC"))
