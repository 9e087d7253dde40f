"""The listing of one prefix, shared among cursors that begin at different keys.

No order is assumed but that the store keeps to one. A cursor stops on meeting a file with which
another has begun a page, since all that follows is then that other's to list.
"""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ingest_core.discovery.guesses import start_keys
from ingest_core.discovery.positions import Skips
from ingest_core.storage import Page, Store

_FIRST_GUESSES = 12

Lister = Callable[[str, str, bool, Callable[[str], bool] | None], Iterator[Page]]
"""`Store.pages`, or a way to have that called elsewhere."""


@dataclass(eq=False)
class Cursor:
    scan: Scan
    after: str
    pages: Iterator[Page]
    is_guess: bool = False
    """Until it has brought a page. If it fails, the cursor before it covers its part."""
    is_alone: bool = False
    """Whether it lists to the end, whatever it meets."""


class Scan:
    def __init__(self, store: Store, prefix: str, deep: bool, skips: Skips, pages: Lister) -> None:
        self._pages = pages
        self._deep = deep
        self._store = store
        self._prefix = prefix
        self._skips = skips.at_level_of(prefix) if store.is_flat and not deep else skips
        self._owners: dict[str, Cursor] = {}
        self._starts: list[str] = []
        self._allowance = _FIRST_GUESSES
        self._folders: set[str] = set()
        self._has_lone_cursor = False

    def cursors(self) -> list[Cursor]:
        """One from the start, and one from the end of each range that is skipped."""
        ends = self._skips.ends(self._prefix) if self._store.is_flat else []
        return [self._cursor(after) for after in ["", *ends]]

    def _cursor(self, after: str, is_guess: bool = False) -> Cursor:
        bisect.insort(self._starts, after)
        unwanted = self._skips.holds if self._skips else None
        pages = self._pages(self._prefix, after, self._deep, unwanted)
        return Cursor(self, after, pages, is_guess)

    def take(self, cursor: Cursor, page: Page, room: int) -> list[Cursor]:
        """Cut from a page what others list. Gives the cursors to go on with, up to `room` new."""
        self._store.count("LIST")
        self._store.count("listed", len(page.files))
        if not self._store.is_flat or cursor.is_alone:
            return [cursor]
        page.folders = [folder for folder in page.folders if folder not in self._folders]
        self._folders.update(page.folders)
        # An empty file will not do as a mark: a folder's marker can be listed under a file's name.
        keys = [file.key for file in page.files if file.size]
        if not keys:
            return [cursor]
        was_guess, cursor.is_guess = cursor.is_guess, False
        if self._skips and keys[0] < cursor.after:
            return self._go_on_alone(cursor, was_guess)
        met = next(filter(self._owners.__contains__, keys), None)
        if met is not None and self._owners[met] is not cursor:
            end = next(n for n, file in enumerate(page.files) if file.size and file.key == met)
            page.files = page.files[:end]
            self._allowance += was_guess and 2 * end > self._store.page_size
            self._owners.setdefault(keys[0], cursor)
            return []
        self._owners[keys[0]] = cursor
        if self._skips.end_of(keys[-1]) > cursor.after:
            return []
        self._allowance += 1 + was_guess
        if 2 * len(page.files) <= self._store.page_size or not self._store.can_be_sharded:
            return [cursor]
        return [cursor, *self._guess(keys, min(room, self._allowance))]

    def _go_on_alone(self, cursor: Cursor, was_guess: bool) -> list[Cursor]:
        """The store does not begin where it is asked to, so nothing can be skipped."""
        if was_guess or self._has_lone_cursor:
            return []
        self._has_lone_cursor = True
        lone = self._cursor("")
        lone.is_alone = True
        return [lone]

    def _guess(self, keys: list[str], most: int) -> list[Cursor]:
        if most <= 0 or keys[0] >= keys[-1]:
            return []
        following = bisect.bisect(self._starts, keys[-1])
        limit = self._starts[following] if following < len(self._starts) else None
        guesses = []
        for key in start_keys(keys, len(self._prefix)):
            if (limit is None or key < limit) and not self._skips.holds(key):
                guesses.append(self._cursor(key, is_guess=True))
                if len(guesses) == most:
                    break
        self._allowance -= len(guesses)
        return guesses
