"""An iterator of byte chunks, read as a file."""

import itertools
from collections.abc import Iterator


class ChunkStream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = b""
        self._offset = 0

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end, without consuming them."""
        if (available := len(self._buffer) - self._offset) < size:
            parts = [self._buffer[self._offset :]] if available else []
            for chunk in self._chunks:
                parts.append(chunk)
                if (available := available + len(chunk)) >= size:
                    break
            self._buffer, self._offset = b"".join(parts), 0
        return self._buffer[self._offset : self._offset + size]

    def read(self, size: int) -> bytes:
        content = self.peek(size)
        self._offset += len(content)
        return content

    def read_exactly(self, size: int) -> bytes:
        if len(content := self.read(size)) < size:
            raise EOFError
        return content

    def unread(self, size: int) -> None:
        """Put back the last `size` bytes of the latest `read`."""
        self._offset -= size

    def iter_chunks(self, size: int) -> Iterator[bytes]:
        return iter(lambda: self.read(size), b"")


def peek_chunk(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return the first chunk, and an iterator that still includes it."""
    first = next(chunks, b"")
    return first, itertools.chain([first], chunks)
