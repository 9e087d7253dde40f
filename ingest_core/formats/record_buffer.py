"""Cut a stream of text between records, in time that is linear in the length of a record."""

from collections.abc import Callable, Iterable, Iterator

from ingest_core.errors import unreadable

MAX_RECORD_BYTES = 64 << 20
"""Loading a record takes about ten times its length in memory."""

type Cut[T] = Callable[[bytes, bool], tuple[T, bytes]]
"""Takes text and whether it ends the file. Returns its whole records, and the remaining text."""


class RecordBuffer[T]:
    """Holds the start of an unfinished record.

    `cut` scans that again only once it is `growth_factor` times as long, or has its first line
    break. A lower factor leaves fewer of the following records in the long record's block.
    """

    def __init__(self, cut: Cut[T], growth_factor: float = 2) -> None:
        self._cut = cut
        self._growth_factor = growth_factor
        self._parts: list[bytes] = []

    def cut_chunks(self, chunks: Iterable[bytes]) -> Iterator[T]:
        """The last chunk is left uncut."""
        size, next_cut_size, is_one_line = 0, 0.0, False
        for chunk in chunks:
            if self._parts and (
                size >= next_cut_size or (is_one_line and b"\n" in self._parts[-1])
            ):
                yield self._cut_buffer()
                if (size := len(self._parts[0])) > MAX_RECORD_BYTES:
                    raise unreadable(
                        f"A record is longer than {MAX_RECORD_BYTES >> 20} MiB, or is never closed",
                        "Split or repair that record, or load the file with format=binaryFile.",
                    )
                next_cut_size = min(self._growth_factor * size, MAX_RECORD_BYTES + 1)
                is_one_line = b"\n" not in self._parts[0]
            self._parts.append(chunk)
            size += len(chunk)

    def cut_last(self) -> T:
        return self._cut(self._take_text(), True)[0]

    def skip_records(self, chunks: Iterable[bytes]) -> bytes:
        """Return the text that follows the last whole record of `chunks`."""
        for _ in self.cut_chunks(chunks):
            pass
        return self._cut(self._take_text(), False)[1]

    def _cut_buffer(self) -> T:
        records, rest = self._cut(self._take_text(), False)
        self._parts.append(rest)
        return records

    def _take_text(self) -> bytes:
        text, self._parts = b"".join(self._parts), []
        return text
