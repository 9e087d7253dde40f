"""A member of an archive, or the decompressed content of a file, as a source file."""

import tempfile
import weakref
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ingest_core.errors import unreadable
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile


class ExtractedFile(SourceFile):
    """It has the URL and key of `container`, and can be read again while it is referenced."""

    def __init__(
        self,
        container: SourceFile,
        member_name: str | None,
        size: int,
        read_range: Callable[[int, int], bytes],
    ) -> None:
        """`member_name` is its path within `container`, or None if that is not an archive."""
        super().__init__(container._store, replace(container.info, size=size), 0, size)
        self.name = member_name or container.name.rpartition(".")[0]
        self.member_name = "/".join(filter(None, (container.member_name, member_name))) or None
        self._read_range = read_range

    @classmethod
    def from_chunks(
        cls, container: SourceFile, member_name: str | None, chunks: Iterator[bytes]
    ) -> ExtractedFile:
        """Content over `SEGMENT_BYTES` is kept in a temporary file."""
        spool = tempfile.SpooledTemporaryFile(SEGMENT_BYTES)  # noqa: SIM115

        def read_range(start: int, end: int) -> bytes:
            spool.seek(start)
            return spool.read(end - start)

        weakref.finalize(read_range, spool.close)
        for chunk in chunks:
            try:
                spool.write(chunk)
            except OSError as error:
                raise unreadable(
                    f"It cannot be extracted to a temporary file: {error}",
                    "Point TMPDIR at a directory with more free space, and retry the file.",
                ) from None
        return cls(container, member_name, spool.tell(), read_range)

    def _fetch(self, start: int, end: int) -> bytes:
        return self._read_range(start, end)

    def _fetch_ahead(self, current: int, end: int) -> None:
        """`read_range` is local, and not thread-safe."""
