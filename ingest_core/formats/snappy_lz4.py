"""The block framings of Snappy and LZ4. cramjam and lz4 decode each block."""

from collections.abc import Callable, Iterator

import cramjam
import lz4.block

from ingest_core.errors import unreadable
from ingest_core.formats.chunks import ChunkStream

MAX_BLOCK_BYTES = 128 << 20
ERRORS = (cramjam.DecompressionError, lz4.block.LZ4BlockError, ValueError, EOFError)
_SNAPPY_IDENTIFIER = b"\xff\x06\x00\x00sNaPpY"
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16


def decompress_snappy_frames(stream: ChunkStream) -> Iterator[bytes]:
    """cramjam has no incremental decoder with bounded output, so it gets one frame at a time."""
    while stream.peek(1):
        header = stream.read_exactly(4)
        frame = header + stream.read_exactly(int.from_bytes(header[1:], "little"))
        if any(header):  # otherwise it is zero padding
            yield bytes(cramjam.snappy.decompress(_SNAPPY_IDENTIFIER + frame))


def decompress_xerial_snappy(stream: ChunkStream) -> Iterator[bytes]:
    """The framing of snappy-java's `SnappyOutputStream`."""
    while head := stream.peek(len(_XERIAL_MAGIC)):
        if head == _XERIAL_MAGIC:
            stream.read_exactly(_XERIAL_HEADER_BYTES)
        else:
            yield _decompress_snappy_block(_read_block(stream), MAX_BLOCK_BYTES)


def decompress_raw_snappy(stream: ChunkStream) -> Iterator[bytes]:
    block = stream.read(MAX_BLOCK_BYTES + 1)
    if max(len(block), cramjam.snappy.decompress_raw_len(block)) > MAX_BLOCK_BYTES:
        raise unreadable(
            f"It is Snappy without framing, and claims more than {MAX_BLOCK_BYTES >> 20} MiB",
            "Write it with Snappy's framing format or with Hadoop's.",
        )
    yield _decompress_snappy_block(block, MAX_BLOCK_BYTES)


def decompress_hadoop_snappy(stream: ChunkStream) -> Iterator[bytes]:
    return _decompress_hadoop_blocks(stream, _decompress_snappy_block)


def decompress_hadoop_lz4(stream: ChunkStream) -> Iterator[bytes]:
    return _decompress_hadoop_blocks(stream, lz4.block.decompress)


def _decompress_hadoop_blocks(
    stream: ChunkStream, decompress_block: Callable[[bytes, int], bytes]
) -> Iterator[bytes]:
    """`BlockCompressorStream` writes a decompressed size, then the blocks that add up to it."""
    while header := stream.peek(4):
        if not any(header):
            stream.read(4)
            continue
        remaining_size = _read_size(stream)
        while remaining_size:
            content = decompress_block(_read_block(stream), remaining_size)
            remaining_size -= len(content)
            yield content


def _decompress_snappy_block(block: bytes, max_size: int) -> bytes:
    if not block or cramjam.snappy.decompress_raw_len(block) > max_size:
        raise ValueError("a block has an invalid size")
    return bytes(cramjam.snappy.decompress_raw(block))


def _read_block(stream: ChunkStream) -> bytes:
    return stream.read_exactly(_read_size(stream))


def _read_size(stream: ChunkStream) -> int:
    if (size := int.from_bytes(stream.read_exactly(4))) > MAX_BLOCK_BYTES:
        raise ValueError(f"a block claims {size:,} bytes")
    return size
