"""Detect a file's compression from its content, and decompress it in bounded memory."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from typing import NamedTuple, Protocol

import lz4.frame

from ingest_core.errors import BadFile, unreadable
from ingest_core.formats import codec_of, snappy_lz4
from ingest_core.formats.base import BLOCK_BYTES
from ingest_core.formats.binary_content import has_control_bytes, is_plain_text
from ingest_core.formats.chunks import ChunkStream, peek_chunk
from ingest_core.formats.source_file import SourceFile

MAX_COMPRESSION_LAYERS = 3
MAX_WINDOW_LOG = 29
"""A decompressor keeps its window in memory: 512 MiB."""
_INPUT_BYTES = 64 << 10
_MIN_TRIAL_BYTES = 512
# lz4.frame raises RuntimeError.
_ERRORS = (OSError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class Codec(NamedTuple):
    name: str
    decompress: Callable[[ChunkStream], Iterator[bytes]]


class _Decompressor(Protocol):
    """The interface of `bz2`, `lzma`, `compression.zstd` and `lz4.frame`."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes | None: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class _ZlibDecompressor:
    """Gives zlib the interface of `_Decompressor`."""

    def __init__(self, window_bits: int) -> None:
        self._zlib = zlib.decompressobj(window_bits)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        content = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(content) < max_length
        return content


def _decompress_frames(create: Callable[[], _Decompressor], stream: ChunkStream) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` would drop a damaged later frame as trailing garbage."""
    while True:
        decompressor = create()
        while not decompressor.eof:
            needs_input = decompressor.needs_input
            compressed = stream.read(_INPUT_BYTES) if needs_input else b""
            try:
                content = decompressor.decompress(compressed, BLOCK_BYTES)
            except _ERRORS as error:
                raise ValueError(error) from None
            if needs_input and not (compressed or content or decompressor.eof):
                raise EOFError
            yield content
        stream.unread(len(decompressor.unused_data or b""))
        while stream.peek(1) == b"\0":  # zero padding
            stream.unread(len(stream.read(_INPUT_BYTES).lstrip(b"\0")))
        if not stream.peek(1):
            return


def _decompress_zstd(stream: ChunkStream) -> Iterator[bytes]:
    """A window above the limit is accepted for as long as the content does not fill it."""

    def create_decompressor(window_log: int) -> zstd.ZstdDecompressor:
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: window_log}
        return zstd.ZstdDecompressor(options=options)

    try:
        create_decompressor(MAX_WINDOW_LOG).decompress(stream.peek(18), 0)  # the frame header
    except zstd.ZstdError:
        window_log = zstd.DecompressionParameter.window_log_max.bounds()[1]
    else:
        window_log = MAX_WINDOW_LOG
    size = 0
    for content in _decompress_frames(partial(create_decompressor, window_log), stream):
        if (size := size + len(content)) > 1 << MAX_WINDOW_LOG and window_log > MAX_WINDOW_LOG:
            raise unreadable(
                f"Its zstd window needs more than {1 << MAX_WINDOW_LOG - 20} MiB of memory",
                f"Compress it with --long={MAX_WINDOW_LOG} or less.",
            )
        yield content


def _create_codec(name: str, create: Callable[[], _Decompressor]) -> Codec:
    return Codec(name, partial(_decompress_frames, create))


_GZIP = _create_codec("gzip", partial(_ZlibDecompressor, 16 + zlib.MAX_WBITS))
_ZLIB = _create_codec("deflate", partial(_ZlibDecompressor, zlib.MAX_WBITS))
_RAW_DEFLATE = _create_codec("deflate", partial(_ZlibDecompressor, -zlib.MAX_WBITS))
_XZ = _create_codec("xz", partial(lzma.LZMADecompressor, memlimit=(1 << MAX_WINDOW_LOG) + 2**20))
_HADOOP_SNAPPY = Codec("Snappy", snappy_lz4.decompress_hadoop_snappy)
_HADOOP_LZ4 = Codec("LZ4", snappy_lz4.decompress_hadoop_lz4)
_RAW_SNAPPY = Codec("Snappy", snappy_lz4.decompress_raw_snappy)
_ZSTD = Codec("zstd", _decompress_zstd)
_MAGIC_NUMBERS = (
    (rb"\x1f\x8b", _GZIP),
    (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", _create_codec("bzip2", bz2.BZ2Decompressor)),
    (rb"\x28\xb5\x2f\xfd", _ZSTD),
    (rb"\xfd7zXZ\x00", _XZ),
    (rb"\x04\x22\x4d\x18", _create_codec("LZ4", lz4.frame.LZ4FrameDecompressor)),
    (rb"\xff\x06\x00\x00sNaPpY", Codec("Snappy", snappy_lz4.decompress_snappy_frames)),
    (rb"\x82SNAPPY\x00", Codec("Snappy", snappy_lz4.decompress_xerial_snappy)),
)
_MAGIC_NUMBER = re.compile(b"|".join(b"(%s)" % pattern for pattern, _ in _MAGIC_NUMBERS))
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_ZLIB_HEADERS = (b"x\x9c", b"x\xda")
"""The usual ones. The others, such as `x^`, can start text."""
_TRIAL_CODECS = (_ZLIB, _HADOOP_SNAPPY, _HADOOP_LZ4, _RAW_SNAPPY, _XZ)
"""These have no magic number, or too short a one. `_XZ` also reads the older `.lzma`."""


def open_content(file: SourceFile) -> tuple[Iterator[bytes], bool]:
    """Return the whole file's decompressed chunks, and whether it is compressed."""
    head, chunks = peek_chunk(file.chunks(0, file.end, BLOCK_BYTES))
    name, layer_count = file.name, 0
    while codec := detect_codec(head, name):
        if (layer_count := layer_count + 1) > MAX_COMPRESSION_LAYERS:
            raise unreadable(
                f"It is compressed more than {MAX_COMPRESSION_LAYERS} times", "Decompress it."
            )
        head, chunks = peek_chunk(ChunkStream(_decompress(codec, chunks)).iter_chunks(BLOCK_BYTES))
        name = name.rpartition(".")[0]
    return chunks, layer_count > 0


def _decompress(codec: Codec, chunks: Iterator[bytes]) -> Iterator[bytes]:
    try:
        yield from codec.decompress(ChunkStream(chunks))
    except snappy_lz4.ERRORS as error:
        detail = str(error)[:300] or "it ends early"
        raise unreadable(f"It is not a whole {codec.name} file: {detail}") from None


def detect_codec(head: bytes, name: str) -> Codec | None:
    """`head` is the first `BLOCK_BYTES` of the content, or all of it."""
    if magic := _MAGIC_NUMBER.match(head):
        return _MAGIC_NUMBERS[(magic.lastindex or 0) - 1][1]
    if _SKIPPABLE_FRAME.match(head):  # zstd and LZ4 share it
        offset = 0
        while _SKIPPABLE_FRAME.match(head, offset):
            offset += 8 + int.from_bytes(head[offset + 4 : offset + 8], "little")
        return detect_codec(head[offset:], "") or _ZSTD
    named = _get_named_codec(head, name)
    if not named and is_plain_text(head):
        return None
    for codec in filter(None, (*_TRIAL_CODECS, named)):
        if _can_decompress(codec, head):
            return codec
    # The stream is damaged, or its first block is longer than `head`.
    return named if has_control_bytes(head) else None


def _get_named_codec(head: bytes, name: str) -> Codec | None:
    """Return the codec without a magic number that the extension stands for."""
    match codec_of(name):
        case "deflate":
            has_zlib_header = head.startswith(b"x") and int.from_bytes(head[:2]) % 31 == 0
            return _ZLIB if has_zlib_header else _RAW_DEFLATE
        case "snappy":
            return _HADOOP_SNAPPY if head.startswith(b"\0") else _RAW_SNAPPY
        case "lz4":
            return _HADOOP_LZ4
    return None


def _can_decompress(codec: Codec, head: bytes) -> bool:
    """Whether `head` is a whole stream, or the start of one that is too long to be chance."""
    size = 0
    try:
        for content in codec.decompress(ChunkStream(iter([head]))):
            if (size := size + len(content)) >= BLOCK_BYTES:
                break
    except EOFError:
        return size > 0 and (len(head) >= _MIN_TRIAL_BYTES or head.startswith(_ZLIB_HEADERS))
    except (BadFile, *snappy_lz4.ERRORS):
        return False
    return size > 0 or codec is _ZLIB  # its checksum confirms an empty stream
