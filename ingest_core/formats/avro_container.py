"""The header and blocks of an Avro container file, decompressed in bounded memory.

fastavro's own container reader decodes all metadata as UTF-8 and decompresses each block whole.
"""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any, Protocol

import cramjam
import fastavro

from ingest_core.formats.batches import (
    MAX_DECODE_BYTES,
    create_size_fault,
    create_unsupported_fault,
)

CODEC_ERRORS = (zlib.error, lzma.LZMAError, zstd.ZstdError, cramjam.DecompressionError)

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_METADATA_SCHEMA = fastavro.parse_schema({"type": "map", "values": "bytes"})


class Readable(Protocol):
    def read(self, size: int, /) -> bytes:
        """Return fewer than `size` bytes only at the end of the stream."""


class AvroContainer:
    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        magic = stream.read(len(_MAGIC))
        if magic == b"Obj\x00":
            raise create_unsupported_fault("Avro", "the container format of Avro 1.2")
        if magic != _MAGIC:
            raise ValueError("it does not begin as one")
        reader: Any = self
        metadata: Any = fastavro.schemaless_reader(
            reader, _METADATA_SCHEMA, handle_unicode_errors="replace"
        )
        self.metadata: dict[bytes, bytes] = {key.encode(): v for key, v in metadata.items()}
        if b"avro.schema" not in self.metadata:
            raise ValueError("its header has no schema")
        self._sync_marker = self.read(_SYNC_BYTES)

    def read(self, size: int) -> bytes:
        """Read exactly `size` bytes, which may be any number in a damaged file."""
        if size < 0:
            raise ValueError(f"a part claims {size:,} bytes")
        _check_block_size(size)
        if len(content := self._stream.read(size)) < size:
            raise EOFError
        return content

    def read_blocks(self) -> Iterator[tuple[int, Readable]]:
        """Yield each block's record count and its decompressed content."""
        codec = self.metadata.get(b"avro.codec", b"null").decode()
        if codec not in _DECOMPRESSORS:
            raise create_unsupported_fault("Avro", f"the codec {codec[:40]!r}")
        while first_byte := self._stream.read(1):
            record_count = self._read_long(first_byte)
            content = self.read(self._read_long(self.read(1)))
            if self.read(_SYNC_BYTES) != self._sync_marker:
                raise ValueError("a block does not end with the sync marker")
            yield record_count, _DECOMPRESSORS[codec](content)

    def _read_long(self, byte: bytes) -> int:
        zigzag = 0
        for shift in range(0, 70, 7):
            zigzag |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return (zigzag >> 1) ^ -(zigzag & 1)
            byte = self.read(1)
        raise ValueError("a number is longer than 10 bytes")


class _DeflateReader:
    def __init__(self, content: bytes) -> None:
        self._decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
        self._input = content

    def read(self, size: int, /) -> bytes:
        output = self._decompressor.decompress(self._input, size)
        self._input = self._decompressor.unconsumed_tail
        return output


def _decompress_snappy(content: bytes) -> Readable:
    compressed, checksum = memoryview(content)[:-4], content[-4:]
    _check_block_size(cramjam.snappy.decompress_raw_len(compressed))
    output = bytes(cramjam.snappy.decompress_raw(compressed))
    if zlib.crc32(output) != int.from_bytes(checksum):
        raise ValueError("a block does not match its checksum")
    return io.BytesIO(output)


def _decompress_lz4(content: bytes) -> Readable:
    """fastavro's codec, which starts with the decompressed size."""
    _check_block_size(int.from_bytes(content[:4], "little"))
    return io.BytesIO(bytes(cramjam.lz4.decompress_block(content)))


def _check_block_size(size: int) -> None:
    if size > MAX_DECODE_BYTES:
        raise create_size_fault("A block")


_DECOMPRESSORS: dict[str, Callable[[bytes], Readable]] = {
    "null": io.BytesIO,
    "deflate": _DeflateReader,
    "snappy": _decompress_snappy,
    "lz4": _decompress_lz4,
    "bzip2": lambda content: bz2.BZ2File(io.BytesIO(content)),
    "xz": lambda content: lzma.LZMAFile(io.BytesIO(content)),  # noqa: SIM115
    "zstandard": lambda content: zstd.ZstdFile(io.BytesIO(content)),
}
