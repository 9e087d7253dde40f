"""Spark's grammar for dates and timestamps, and its time zone and month arithmetic.

Timestamps are microseconds since the epoch.
"""

import calendar
import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache, wraps
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ingest_core.queries.udfs.numbers import BLANKS
from ingest_core.queries.udfs.registry import udf

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_DATE = re.compile(r"\+?(\d{4,7})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?", re.ASCII | re.DOTALL)
_TIMESTAMP = re.compile(
    r"\+?(\d{4,6})(?:-(\d\d?)(?:-(\d\d?)"
    r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?(\D.*)?)?)?)?)?)?",
    re.ASCII,
)
_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(\d\d?)(?:(?::|(?<=\d\d))([0-5]\d))?", re.ASCII)
# java.time.ZoneId.SHORT_IDS
_ABBREVIATIONS = {
    "Z": "UTC",
    "UT": "UTC",
    "EST": "-05:00",
    "MST": "-07:00",
    "HST": "-10:00",
    "PST": "America/Los_Angeles",
    "CST": "America/Chicago",
    "AST": "America/Anchorage",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "CTT": "Asia/Shanghai",
    "BST": "Asia/Dhaka",
    "AET": "Australia/Sydney",
    "ACT": "Australia/Darwin",
    "NST": "Pacific/Auckland",
    "ECT": "Europe/Paris",
    "ART": "Africa/Cairo",
    "CAT": "Africa/Harare",
    "NET": "Asia/Yerevan",
    "EAT": "Africa/Addis_Ababa",
    "BET": "America/Sao_Paulo",
    "CNT": "America/St_Johns",
    "AGT": "America/Argentina/Buenos_Aires",
    "IET": "America/Indiana/Indianapolis",
    "MIT": "Pacific/Apia",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
}


def _return_none_if_invalid[**P, R](function: Callable[P, R]) -> Callable[P, R | None]:
    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except ValueError, OverflowError, OSError, ZoneInfoNotFoundError:
            return None

    return guarded


@lru_cache(maxsize=1024)
def _get_zone(name: str) -> tzinfo:
    name = _ABBREVIATIONS.get(name, name)
    if not (match := _OFFSET.fullmatch(name)):
        return ZoneInfo(name)
    offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    if offset > timedelta(hours=18):
        raise ValueError("The UTC offset exceeds 18 hours")
    return timezone(-offset if match[1] == "-" else offset)


def _to_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def _get_offset(local: datetime, zone: str) -> int:
    """With fold=0, a skipped or repeated local time resolves as it does in Java."""
    return (_get_zone(zone).utcoffset(local) or timedelta()) // _MICROSECOND


@udf
def normalize_date(text: str) -> str | None:
    match = _DATE.fullmatch(text.strip(BLANKS + "\x7f"))
    return "-".join(match.groups("1")) if match else None


@udf
@_return_none_if_invalid
def parse_timestamp(text: str, is_zoned: bool) -> int | None:
    if not (match := _TIMESTAMP.fullmatch(text.strip(BLANKS + "\x7f"))):
        return None
    year, month, day = (int(part or 1) for part in match.groups()[:3])
    hour, minute, second = (int(part or 0) for part in match.groups()[3:6])
    local = datetime(
        year, month, day, hour, minute, second, int((match[7] or "").ljust(6, "0")[:6])
    )
    offset = _get_offset(local, match[8].strip()) if match[8] else 0
    return (local - _EPOCH) // _MICROSECOND - offset * is_zoned


@udf
@_return_none_if_invalid
def shift_zone(timestamp: int, zone: str, is_to_utc: bool) -> int:
    value, rules = _to_datetime(timestamp), _get_zone(zone)
    if is_to_utc:
        return timestamp - _get_offset(value, zone)
    local = rules.fromutc(value.replace(tzinfo=rules))
    return (local.replace(tzinfo=None) - _EPOCH) // _MICROSECOND


def _count_calendar_months(start: datetime, end: datetime) -> int:
    return 12 * (end.year - start.year) + end.month - start.month


@udf
def count_months(end_timestamp: int, start_timestamp: int, is_rounded: bool) -> float:
    start, end = _to_datetime(start_timestamp), _to_datetime(end_timestamp)
    months = _count_calendar_months(start, end)
    are_last_days = all(t.day == calendar.monthrange(t.year, t.month)[1] for t in (start, end))
    if start.day == end.day or are_last_days:
        return months
    first, last = (((t.day * 24 + t.hour) * 60 + t.minute) * 60 + t.second for t in (start, end))
    result = months + (last - first) / (31 * 86_400)
    return (result * 1e8 + 0.5) // 1 / 1e8 if is_rounded else result


@udf
def count_whole_months(start_timestamp: int, end_timestamp: int) -> int:
    start, end = _to_datetime(start_timestamp), _to_datetime(end_timestamp)
    if end.date() > start.date() and end.time() < start.time():
        end -= timedelta(days=1)
    elif end.date() < start.date() and end.time() > start.time():
        end += timedelta(days=1)
    return int((32 * _count_calendar_months(start, end) + end.day - start.day) / 32)
