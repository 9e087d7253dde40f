"""One version of a source file, read a segment at a time and fingerprinted on the way."""

import errno
import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from urllib.parse import unquote

import xxhash
from msgspec.structs import replace

from ingest_core.storage import FileInfo, Store

SEGMENT_BYTES = 8 << 20
"""Part of the checkpoint format. A file's digest is the XXH3-64 of its one segment, or of the
digests of its several, so workers can each take their own range."""
MAX_SKIPPED_LINES = 200
_MAX_SKIPPED_LINE_LENGTH = 1_000
_SEGMENTS_AHEAD = 3
_WORTH_A_REQUEST = 256 << 10


class NeedsWholeFile(Exception):
    """This file's records cannot be found from the middle of it."""


class IsArchive(Exception):
    """A text reader was given a zip or tar file, whose members must be read one at a time."""


class CannotResume(Exception):
    """The part of this file that is already loaded does not end between two records."""


def file_digest(segment_digests: Sequence[bytes]) -> str:
    if len(segment_digests) == 1:
        return segment_digests[0].hex()
    return xxhash.xxh3_64_hexdigest(b"".join(segment_digests))


def limit_skipped_lines(lines: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct `lines`. An ellipsis stands for any past `MAX_SKIPPED_LINES`."""
    distinct = tuple(dict.fromkeys(lines))
    return (*distinct[:MAX_SKIPPED_LINES], "…") if len(distinct) > MAX_SKIPPED_LINES else distinct


def parse_directory_values(key: str) -> dict[str, tuple[str, str | None]]:
    """Return the name and value of each `name=value` directory, by name in lower case."""
    if "=" not in key:
        return {}
    pairs = (map(unquote, f.split("=", 1)) for f in key.split("/")[:-1] if "=" in f)
    return {
        name.lower(): (name, None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value)
        for name, value in pairs
        if name
    }


class SourceFile(io.RawIOBase):
    """The whole file can be read. The range from `start` to `end` is this reader's share."""

    member_name: str | None = None
    """For a member of an archive, its path within that."""

    def __init__(
        self,
        store: Store,
        info: FileInfo,
        start: int,
        end: int,
        copy: tuple[Store, FileInfo] | None = None,
        loaded_size: int = 0,
    ) -> None:
        """If there is a `copy`, the bytes are read from that.

        Readers skip the records in the first `loaded_size` bytes, which are in the table.
        """
        self.info = info
        self.loaded_size = loaded_size
        self.url = store.url(info.key)
        self.name = store.name(info.key)
        self.start = start
        self.end = end
        self.is_partial = end - start < info.size
        self.remarks: dict[str, str] = {}
        """What a reader has assumed of the file, and the detail."""
        self.skipped_lines: dict[str, None] = {}
        self._store = store
        self._holder, self._held = copy or (store, info)
        self._position = 0
        self._digests: dict[int, bytes] = {}
        self._cached = (-1, b"")
        self._ahead: dict[int, Future[bytes]] = {}
        self._fault: Exception | None = None

    def record_skipped(self, text: str) -> None:
        """Keep a line, or a description of content, that is not loaded, for the file's record."""
        if len(self.skipped_lines) <= MAX_SKIPPED_LINES:
            is_long = len(text) > _MAX_SKIPPED_LINE_LENGTH
            self.skipped_lines[text[:_MAX_SKIPPED_LINE_LENGTH] + "…" * is_long] = None

    def open_loaded_part(self) -> SourceFile:
        """Return the first `loaded_size` bytes as a file of their own."""
        info = replace(self.info, size=self.loaded_size)
        return SourceFile(self._store, info, 0, info.size, (self._holder, self._held))

    @cached_property
    def folder_values(self) -> dict[str, tuple[str, str | None]]:
        """Hive's `name=value` folders below the source, by name in lower case."""
        return parse_directory_values(self.info.key)

    def raise_fault(self) -> None:
        """Raise again what the store raised in `read`, if anything, for a library may hide it."""
        if self._fault:
            raise self._fault

    def chunks(self, start: int, end: int, size: int = SEGMENT_BYTES) -> Iterator[bytes]:
        for first in range(start, end, size):
            # One connection to a bucket is slower than the parser. The head alone needs no more.
            if self._holder.read_concurrency > 1 and first - start >= SEGMENT_BYTES // 2:
                self._fetch_ahead(first - first % SEGMENT_BYTES, min(end, self.end))
            yield self.between(first, min(first + size, end))

    def _fetch_ahead(self, current: int, end: int) -> None:
        for start in range(current + SEGMENT_BYTES, end, SEGMENT_BYTES)[:_SEGMENTS_AHEAD]:
            if start not in self._ahead and start != self._cached[0]:
                thread = ThreadPoolExecutor(1)
                self._ahead[start] = thread.submit(self._fetch_segment, start)
                thread.shutdown(wait=False)

    def segment(self, start: int) -> bytes:
        if self._cached[0] != start:
            coming = self._ahead.pop(start, None)
            content = coming.result() if coming else self._fetch_segment(start)
            self._digests[start] = xxhash.xxh3_64_digest(content)
            self._cached = (start, content)
        return self._cached[1]

    def _fetch_segment(self, start: int) -> bytes:
        return self._fetch(start, min(start + SEGMENT_BYTES, self.end))

    def peek(self, start: int, size: int) -> bytes:
        """A few bytes, without the whole of their segment."""
        return self._fetch(start, min(start + size, self.info.size))

    def _fetch(self, start: int, end: int) -> bytes:
        self._store.count("GET")
        return self._holder.read(self._held, start, end)

    def digests(self) -> list[bytes]:
        """One for each segment of the range, read now if it has not been."""
        for start in range(self.start, self.end, SEGMENT_BYTES):
            if start not in self._digests:
                self.segment(start)
        self._cached = (-1, b"")
        return [digest for _, digest in sorted(self._digests.items())]

    def between(self, start: int, end: int) -> bytes:
        parts = []
        end = min(end, self.info.size)
        while start < end:
            if self.start <= start < self.end:
                first = start - start % SEGMENT_BYTES
                is_left = first != self._cached[0] and first in self._digests
                if is_left and end - start >= _WORTH_A_REQUEST:  # Parquet's columns take turns
                    part = self._fetch(start, min(end, first + SEGMENT_BYTES, self.end))
                else:
                    part = self.segment(first)[start - first : end - first]
            else:
                stop = min(end, self.start) if start < self.start else end
                part = self._fetch(start, stop)
            parts.append(part)
            start += len(part)
        return b"".join(parts)

    def read(self, size: int = -1, /) -> bytes:
        try:
            end = self._position + size if size >= 0 else self.info.size
            content = self.between(self._position, end)
        except Exception as error:
            self._fault = error
            raise
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if (position := offset + (0, self._position, self.info.size)[whence]) < 0:
            # As a real file does. In `read`, it would count as a failure of the store.
            raise OSError(errno.EINVAL, f"negative offset {position}")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
