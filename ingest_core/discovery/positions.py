"""Incremental listing: how far each series of names has got, and so what need not be listed.

A series is the keys that are the same up to a date or a long number, such as `eu/dt=2027-01-31/…`
or `export-000123.csv`. Names that belong to none are always listed, and so are new series.
"""

import bisect
import heapq
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from ingest_core.storage import FileInfo

MOST_SERIES = 500
RECENT_FILES = 1_000
_NUMBER = re.compile(r"[0-9]{4,}")
_GAP = r"([-_./T ]?|/[A-Za-z_]+=)"
_DATE = re.compile(
    rf"((?:19|20)\d\d){_GAP}(0[1-9]|1[0-2])(?:{_GAP}(0[1-9]|[12]\d|3[01])(?:{_GAP}([01]\d|2[0-3]))?)?",
    re.ASCII,
)
# Set out so that no part of a random id can pass for one.
_PLAIN_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d(?=([-/])\d\d\1\d\d|/[A-Za-z_]+=\d\d)"
    r"|(?<![0-9A-Za-z])(?:19|20)\d\d(?=[01]\d[0-3]\d[_./T])",
    re.ASCII,
)
# After a counter come no folder, no other number and no random id.
_NO_COUNTER = re.compile(r"/|[0-9]{3}|[0-9a-f]{8}")
_CLOCK_WIDTHS = (10, 13, 16, 19)
_A_MONTH = 31 * 86_400

Range = tuple[str, str]
"""From the first key, up to but not including the second."""


class Skips:
    """Ranges of keys that do not overlap."""

    def __init__(self, ranges: Iterable[Range] = ()) -> None:
        self._ranges = sorted(ranges)
        self._starts = [start for start, _ in self._ranges]

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def end_of(self, key: str) -> str:
        """The end of the range that holds the key, or nothing."""
        place = bisect.bisect(self._starts, key)
        return self._ranges[place - 1][1] if place and key < self._ranges[place - 1][1] else ""

    def holds(self, key: str) -> bool:
        return bool(self.end_of(key))

    def holds_all(self, prefix: str) -> bool:
        end = self.end_of(prefix)
        return bool(end) and not end.startswith(prefix)

    def ends(self, prefix: str) -> list[str]:
        return [end for _, end in self._ranges if end.startswith(prefix) and end != prefix]

    def at_level_of(self, prefix: str) -> Skips:
        """Asked to begin within a folder, a listing of one level may leave that folder out."""
        return Skips(r for r in self._ranges if "/" not in r[1][len(prefix) :])


class _Series:
    def __init__(self) -> None:
        self.first_digit = "9"
        self.is_clock = self.is_counter = True
        self.widths: set[int] = set()
        self.layouts: set[tuple[str | None, ...] | None] = set()
        self.last_date: tuple[str | None, ...] = ()
        self.recent: list[tuple[int, str]] = []
        self.first_within_look_back = "~"


class Positions:
    """Watches the files of one listing, and says what the next may skip."""

    def __init__(self, before: Sequence[Range], started: float, look_back: float | None) -> None:
        self._before = before
        self._started = datetime.fromtimestamp(started, UTC).replace(tzinfo=None)
        self._look_back = timedelta(days=1) if look_back is None else timedelta(seconds=look_back)
        self._since_ns = float("inf") if look_back is None else (started - look_back) * 10**9
        self._series: dict[str, _Series] = {}
        self._skips = Skips(before)

    def watch(self, files: Iterable[FileInfo]) -> None:
        if len(self._series) > MOST_SERIES:
            return
        for file in files:
            number = _NUMBER.search(file.key)
            if number is None or (self._skips and self._skips.holds(file.key)):
                continue
            date = _DATE.match(file.key, number.start())
            is_clock = not date and _is_clock(number[0], file)
            if not (date or is_clock) and (later := _PLAIN_DATE.search(file.key, number.end())):
                number, date = later, _DATE.match(file.key, later.start())  # the first was an id
            stem, digits = file.key[: number.start()], number[0]
            series = self._series.get(stem) or self._series.setdefault(stem, _Series())
            if date:
                parts = date.groups()
                series.layouts.add(parts[1::2])
                if not series.last_date or _sortable(parts) > _sortable(series.last_date):
                    series.last_date = parts
            else:
                series.layouts.add(None)
            if not is_clock:
                series.is_clock = False
                series.is_counter &= not _NO_COUNTER.search(file.key, number.end())
            series.widths.add(len(digits))
            series.first_digit = min(series.first_digit, digits[0])
            keep = heapq.heappush if len(series.recent) < RECENT_FILES else heapq.heappushpop
            keep(series.recent, (file.modified_ns, digits))
            if file.modified_ns >= self._since_ns:
                series.first_within_look_back = min(series.first_within_look_back, digits)

    def ranges(self) -> list[Range]:
        if len(self._series) > MOST_SERIES:
            return []
        found = {start[:-1]: (start, end) for start, end in self._before}
        for stem, series in self._series.items():
            start, end = found.pop(stem, (stem + series.first_digit, ""))
            if position := self._position(series):
                stays = end and None in series.layouts and len(series.recent) < RECENT_FILES
                found[stem] = (start, end if stays else stem + position)
        stems = sorted(found.keys() | self._series.keys())
        # A range must not swallow another series, as that of `2027/…` would `2026-old/1000.csv`.
        return sorted(
            (start, end)
            for start, end in found.values()
            if start < end and bisect.bisect_left(stems, start) == bisect.bisect_left(stems, end)
        )

    def _position(self, series: _Series) -> str | None:
        """None if the names might not sort by arrival."""
        if None not in series.layouts:
            return self._date(series)
        numbers = [digits for _, digits in series.recent]
        if not (series.is_clock or (series.is_counter and len(set(numbers)) == len(numbers))):
            return None  # it is some id, such as a shop's or a task's
        if len(series.widths) > 1 or max(numbers)[0] == "9":  # 10000 sorts before 9999
            return None
        return min(*numbers, series.first_within_look_back)

    def _date(self, series: _Series) -> str | None:
        # Only the parts that every name has, spelled the same way.
        layouts = [layout for layout in series.layouts if layout]
        gaps = []
        for spellings in map(set, zip(*layouts, strict=True)):
            if len(spellings) > 1 or (gap := spellings.pop()) is None:
                break
            gaps.append(gap)
        year, month, day, hour = (int(part or 0) for part in series.last_date[::2])
        newest = datetime(year, month, 1) + timedelta(days=max(day, 1) - 1, hours=hour)
        # The clock bounds a name from the future, and a name bounds a producer that lags.
        start = min(newest, self._started) - self._look_back
        parts = zip(gaps, (start.month, start.day, start.hour), strict=False)
        return f"{start.year}" + "".join(f"{gap}{value:02}" for gap, value in parts)


def _is_clock(digits: str, file: FileInfo) -> bool:
    """Whether it is the Unix time at about which the file was written."""
    seconds = int(digits[:10]) if len(digits) in _CLOCK_WIDTHS else None
    return seconds is not None and abs(seconds - file.modified_ns / 10**9) < _A_MONTH


def _sortable(date: tuple[str | None, ...]) -> list[str]:
    return [part or "" for part in date[::2]]
