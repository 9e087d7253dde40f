"""Convert a file's chunks to UTF-8, with one encoding for the whole file."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterator

from ingest_core.errors import unreadable
from ingest_core.formats.source_file import NeedsWholeFile, SourceFile

SET_ENCODING = "Set the encoding option, or repair the file."
_UTF8_PROBE_BYTES = 4 << 10
_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose BOM is a prefix of it
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BOMS = tuple(_ENCODINGS_BY_BOM)
_LINE_START_BOMS = re.compile(rb"([\r\n])(?:\xef\xbb\xbf)+")


def get_bom_encoding(head: bytes) -> str | None:
    if not head.startswith(_BOMS):
        return None
    return next(name for bom, name in _ENCODINGS_BY_BOM.items() if head.startswith(bom))


def transcode(chunks: Iterator[bytes], encoding: str, file: SourceFile) -> Iterator[bytes]:
    if encoding in ("utf-8", "utf-8-sig"):
        yield from chunks
        return
    if file.is_partial:
        raise NeedsWholeFile
    try:
        "a".encode(encoding)  # which refuses codecs that are not for text
        for text in codecs.iterdecode(chunks, encoding):
            yield text.encode()
    except (UnicodeError, LookupError) as error:
        raise unreadable(f"The text is not {encoding}: {error}", SET_ENCODING) from None


def transcode_unless_utf8(
    chunks: Iterator[bytes], file: SourceFile, get_encoding: Callable[[], str]
) -> Iterator[bytes]:
    """The file is UTF-8 if the bytes that follow its first non-ASCII byte are.

    Otherwise `get_encoding` decides, and a range raises `NeedsWholeFile`.
    """
    for chunk in chunks:
        if chunk.isascii():
            yield chunk
            continue
        try:
            chunk.decode("ascii")
        except UnicodeDecodeError as error:
            start = error.start
        buffered, probe = [chunk], chunk[start : start + _UTF8_PROBE_BYTES]
        while len(probe) < _UTF8_PROBE_BYTES and (following := next(chunks, b"")):
            buffered.append(following)
            probe += following[: _UTF8_PROBE_BYTES - len(probe)]
        encoding = "utf-8"
        if not _is_utf8(probe, is_final=len(probe) < _UTF8_PROBE_BYTES):
            if file.is_partial:
                raise NeedsWholeFile
            encoding = get_encoding()
        yield from transcode(itertools.chain(buffered, chunks), encoding, file)


def is_utf8_without_bom(content: bytes) -> bool:
    return content.isascii() or (codecs.BOM_UTF8 not in content and _is_utf8(content, True))


def _is_utf8(content: bytes, is_final: bool) -> bool:
    try:
        codecs.utf_8_decode(content, "strict", is_final)
    except UnicodeDecodeError:
        return False
    return True


def remove_boms(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Remove each UTF-8 BOM that starts a line, as concatenated files have."""
    previous_byte = b"\n"
    for chunk in chunks:
        if b"\xef" in chunk:
            while chunk.endswith((b"\xef", b"\xef\xbb")) and (following := next(chunks, b"")):
                chunk += following
            if codecs.BOM_UTF8 in chunk:
                chunk = _LINE_START_BOMS.sub(rb"\1", previous_byte + chunk)[1:]
        if chunk:
            previous_byte = chunk[-1:]
            yield chunk
