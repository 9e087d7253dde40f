"""List a source: only the folders that can hold a match, and many of them at once."""

import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ingest_core.discovery.positions import Skips
from ingest_core.discovery.scan import Cursor, Lister, Scan
from ingest_core.discovery.selection import Selection
from ingest_core.errors import StorageError
from ingest_core.storage import FileInfo, Page

_PAGE = 2_000
_PATIENCE = 0.1


class Listing:
    def __init__(
        self, selection: Selection, skips: Skips | None = None, pages: Lister | None = None
    ) -> None:
        self._pages = pages or selection.store.pages
        self._selection = selection
        self._store = selection.store
        self._skips = skips or Skips()
        self._waiting: list[Cursor] = []
        self._running: dict[Future[Page | None], Cursor] = {}

    def pages(self, prefix: str = "", deadline: float | None = None) -> Iterator[list[FileInfo]]:
        """The files in or under a folder, in no promised order, and possibly more than once.

        Raises `TimeoutError` at the `deadline`, a reading of `time.monotonic`.
        """
        self._plan(prefix)
        files: list[FileInfo] = []
        is_empty, since = True, time.monotonic()
        for page in self._fetched(deadline):
            is_empty &= not (page.files or page.folders)
            files += self._selection.choose(page.files)
            now = time.monotonic()
            is_late = deadline is not None and now > deadline
            if files and (len(files) >= _PAGE or now > since + _PATIENCE or is_late):
                yield files
                files, since = [], now
            if is_late:
                raise TimeoutError
        if is_empty and not prefix:
            files = self._selection.choose(self._named("").files)  # the source may be one file
        if files:
            yield files

    def _plan(self, prefix: str) -> None:
        place = self._selection.place(prefix)
        if place is None or self._skips.holds_all(prefix):
            return
        is_flat, is_recursive = self._store.is_flat, self._selection.is_recursive
        if place.is_matched or place.at_any_depth or (place.heads and not is_flat):
            self._scan(prefix, deep=is_flat and (is_recursive or place.at_any_depth))
            return
        heads: tuple[str, ...] = ()
        for head in sorted(place.heads):
            if not head.startswith(heads):
                heads += (head,)
                self._scan(prefix + head, deep=is_recursive and head in place.whole_heads)
        if not (prefix or is_flat):
            next(self._store.pages(""), None)  # which fails if there is no such source
        for name in place.literals:
            if not name.startswith(heads):
                key = prefix + name
                if not self._is_second_name(key):
                    self._plan(key + "/")
                if self._selection.wants(key) and self._selection.first_name(key) == key:
                    scan = Scan(self._store, "", True, Skips(), self._pages)
                    self._waiting.append(Cursor(scan, "", map(self._named, [key])))

    def _scan(self, prefix: str, deep: bool) -> None:
        self._waiting += Scan(self._store, prefix, deep, self._skips, self._pages).cursors()

    def _named(self, key: str) -> Page:
        try:
            return Page([file] if (file := self._store.stat(key)) else [])
        except PermissionError:  # S3 can say this of a missing key too; a listing tells which
            pages = self._store.pages(key) if key and self._store.is_flat else ()
            return Page([file for page in pages for file in page.files if file.key == key])

    def _fetched(self, deadline: float | None) -> Iterator[Page]:
        concurrency = self._store.list_concurrency
        if concurrency == 1:
            while self._waiting:
                cursor = self._waiting.pop()
                page = next(cursor.pages, None)
                yield Page() if page is None else self._take(cursor, page, room=0)
            return
        threads = ThreadPoolExecutor(concurrency)
        try:
            pages: list[Page] = []
            while self._waiting or self._running or pages:
                while self._waiting and len(self._running) < concurrency:
                    cursor = self._waiting.pop()
                    self._running[threads.submit(next, cursor.pages, None)] = cursor
                yield from pages
                pages = self._answers(deadline) if self._running else []
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _answers(self, deadline: float | None) -> list[Page]:
        timeout = None if deadline is None else deadline - time.monotonic()
        pages = []
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            cursor = self._running.pop(future)
            if cursor.is_guess and isinstance(future.exception(), StorageError):
                continue
            if (page := future.result()) is not None:
                room = self._store.list_concurrency - len(self._running) - len(self._waiting)
                pages.append(self._take(cursor, page, room - 1))
        return pages or [Page()]  # so that the caller looks at the clock

    def _take(self, cursor: Cursor, page: Page, room: int) -> Page:
        self._waiting += cursor.scan.take(cursor, page, room)
        if page.links:
            self._drop_second_names(page)
        for folder in page.folders:
            self._plan(folder + "/")
        return page

    def _drop_second_names(self, page: Page) -> None:
        """A link to what is listed anyway would load it twice."""
        selection, links = self._selection, page.links
        page.folders = [f for f in page.folders if f not in links or not self._is_second_name(f)]
        page.files = [
            file
            for file in page.files
            if file.key not in links
            or (selection.first_name(file.key) == file.key and not selection.is_own(file.key))
        ]

    def _is_second_name(self, folder: str) -> bool:
        selection = self._selection
        target = selection.key_at(self._store.address(folder))
        if target is None or target == folder:
            return False
        place = selection.place(target and target + "/")
        return place is not None and (place.is_matched or place is selection.place(folder + "/"))
