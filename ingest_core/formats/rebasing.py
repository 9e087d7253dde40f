"""Rebase dates and timestamps from the hybrid Julian calendar to the proleptic Gregorian one.

As in Spark's `RebaseDateTime`, a value keeps its local date and time and changes its offset from
the epoch. Java's legacy API also ignores a zone's history before 1900, so timestamps that old
move by the difference between the zone's standard time and its local mean time.
"""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import unreadable
from ingest_core.formats.calendars import RebaseMode, RebaseSpec
from ingest_core.formats.java_time_zones import load_zone
from ingest_core.schema.arrow import Integers, valid
from ingest_core.schema.precise_timestamps import (
    create_precise_timestamps,
    is_precise_timestamp,
    split_precise_timestamps,
)

TEMPORAL_TYPE_IDS = frozenset({pa.date32().id, pa.timestamp("us").id})

_EPOCH = datetime(1970, 1, 1)
_DAY_SECONDS = 86_400
_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15
_JULIAN_MARCH_YEAR_0_DAY = -719_470
_JULIAN_CENTURY_DAYS = 36_525
_YEAR_1_SECONDS = -719_162 * _DAY_SECONDS
_YEAR_1900_SECONDS = -25_567 * _DAY_SECONDS
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def rebase_array(array: pa.Array, spec: RebaseSpec) -> pa.Array:
    """Return `array` itself if no date or timestamp in it is old enough to be affected."""
    if spec.mode is RebaseMode.CORRECTED:
        return array

    def rebase_seconds(seconds: Integers) -> Integers:
        if spec.mode is not RebaseMode.LEGACY:
            raise unreadable(
                "It has a date before 1582-10-15 or a timestamp before 1900, and does not say "
                "whether it uses the hybrid Julian calendar or the proleptic Gregorian one",
                f"Set {spec.option} to LEGACY if Spark 2, Hive 2 or Sqoop wrote it, and otherwise "
                "to CORRECTED.",
            )
        zone = UTC if is_date else load_zone(spec.time_zone)
        days, time_of_day = np.divmod(seconds + _get_standard_offset(zone), _DAY_SECONDS)
        return _convert_to_utc(_rebase_days(days) * _DAY_SECONDS + time_of_day, zone)

    is_date = pa.types.is_date32(array.type)
    is_calendar_only = is_date or spec.mode is RebaseMode.UNKNOWN
    end = _FIRST_GREGORIAN_DAY * _DAY_SECONDS if is_calendar_only else _YEAR_1900_SECONDS
    return _shift_values(array, end, rebase_seconds)


def restore_java_local_times(array: pa.Array, get_time_zone: Callable[[], str]) -> pa.Array:
    """Correct the local times that ORC's C++ reader computes from a Java writer's instants.

    Before 1900 that reader follows the zone's history, which it extends back from the first
    offset after local mean time.
    """

    def restore_seconds(seconds: Integers) -> Integers:
        zone = load_zone(get_time_zone())
        clamped = np.maximum(seconds, _find_local_mean_time_end(zone))
        instants = seconds + _convert_to_utc(clamped, zone) - clamped
        return np.where(
            instants < _YEAR_1900_SECONDS, instants + _get_standard_offset(zone), seconds
        )

    return _shift_values(array, _YEAR_1900_SECONDS + _DAY_SECONDS, restore_seconds)


def _shift_values(
    array: pa.Array, end_seconds: int, convert_seconds: Callable[[Integers], Integers]
) -> pa.Array:
    """Apply `convert_seconds` to the whole seconds of the values before `end_seconds`."""
    if is_precise_timestamp(array.type):
        micros, nanos = split_precise_timestamps(array)
        shifted = _shift_values(micros, end_seconds, convert_seconds)
        return array if shifted is micros else create_precise_timestamps(shifted, nanos)
    is_date = pa.types.is_date32(array.type)
    # A tick is `divisor / multiplier` of a second.
    multiplier, divisor = (1, _DAY_SECONDS) if is_date else (_TICKS_PER_SECOND[array.type.unit], 1)
    integers = array.view(pa.int32() if is_date else pa.int64())
    earliest = pc.min(integers).as_py()
    if earliest is None or earliest * divisor // multiplier >= end_seconds:
        return array
    ticks = integers.fill_null(0).to_numpy()
    seconds = ticks.astype(np.int64) * divisor // multiplier
    is_old = seconds < end_seconds
    shifts = np.zeros_like(seconds)
    shifts[is_old] = (convert_seconds(seconds[is_old]) - seconds[is_old]) * multiplier // divisor
    shifted = pc.add_checked(integers, pa.array(shifts, integers.type, mask=~valid(array)))
    return shifted.view(array.type)


def _rebase_days(days: Integers) -> Integers:
    """The calendars drift apart by a day at the end of February in three centuries out of four."""
    century = (days - _JULIAN_MARCH_YEAR_0_DAY) // _JULIAN_CENTURY_DAYS
    return np.where(days < _FIRST_GREGORIAN_DAY, days + 2 - century + century // 4, days)


def _get_standard_offset(zone: tzinfo) -> int:
    """Java applies the current standard offset before 1900. Spark's tables date from 2020."""
    return min(_get_offset(zone, datetime(2020, month, 1)) for month in (1, 7))


def _find_local_mean_time_end(zone: tzinfo) -> int:
    """Return a local time, in seconds, within two days after `zone` left local mean time."""
    days = range(-70_000, 20_000)
    index = bisect_left(days, True, key=lambda day: zone.tzname(_EPOCH + timedelta(day)) != "LMT")
    return (days.start + index + 1) * _DAY_SECONDS


def _convert_to_utc(local_seconds: Integers, zone: tzinfo) -> Integers:
    if zone is UTC:
        return local_seconds
    distinct, indices = np.unique(np.maximum(local_seconds, _YEAR_1_SECONDS), return_inverse=True)
    offsets = [_get_offset(zone, _EPOCH + timedelta(seconds=value)) for value in distinct.tolist()]
    utc_seconds: Integers = local_seconds - np.array(offsets)[indices]
    return utc_seconds


def _get_offset(zone: tzinfo, local_time: datetime) -> int:
    return int((zone.utcoffset(local_time) or timedelta()).total_seconds())
