"""A source file's content as UTF-8: decompressed, checked for binary content, and decoded."""

import codecs
import re
from collections.abc import Iterator
from functools import partial

from ingest_core.errors import BadFile
from ingest_core.formats import codec_of
from ingest_core.formats.binary_content import has_control_bytes, is_plain_text, require_text
from ingest_core.formats.chunks import peek_chunk
from ingest_core.formats.decoding import (
    get_bom_encoding,
    is_utf8_without_bom,
    remove_boms,
    transcode,
    transcode_unless_utf8,
)
from ingest_core.formats.source_file import CannotResume, IsArchive, NeedsWholeFile, SourceFile

_SINGLE_BYTE_ENCODING = re.compile(r"(windows|cp)-?125\d|iso-?8859-\d+|latin-?1|(us-)?ascii", re.I)
_LATIN_1 = re.compile(r"iso-?8859-1|latin-?1|(us-)?ascii", re.I)


def read_text(
    file: SourceFile,
    chunk_size: int,
    encoding: str | None,
    declaration: re.Pattern[bytes] | None = None,
    line_sep: str | None = None,
) -> Iterator[bytes]:
    """Return the chunks of a whole file. Raises `IsArchive` and `BadFile`.

    A BOM overrides `encoding`. `declaration` finds the name of an encoding at the file's start.
    """
    head = file.between(0, chunk_size)
    is_plain = is_plain_text(head)
    if not is_plain or _may_be_compressed(head, file.name):
        head, chunks = _open_content(file)
        is_plain = is_plain_text(head)
    elif len(head) == file.end and not (encoding or declaration) and is_utf8_without_bom(head):
        return iter([head])  # the usual small file
    else:
        chunks = file.chunks(0, file.end, chunk_size)
    encoding = get_bom_encoding(head) or encoding
    get_encoding = partial(_detect_code_page, file)
    if not encoding and declaration and (declared := declaration.match(head)):
        # An editor that saves a file as UTF-8 leaves its declaration as it is.
        if _SINGLE_BYTE_ENCODING.fullmatch(name := declared[1].decode()):
            get_encoding = partial(str, "cp1252" if _LATIN_1.fullmatch(name) else name)
        else:
            encoding = name
    if not is_plain:
        head = head.replace(b"\0", b"\n") if line_sep == "\0" else head
        encoding = encoding or _detect_from_control_bytes(head)
        if encoding and encoding.startswith(("utf-16", "utf-32")):
            head, chunks = peek_chunk(transcode(chunks, encoding, file))
            encoding = "utf-8"
        require_text(head)
    if encoding:
        return remove_boms(transcode(chunks, encoding, file))
    return remove_boms(transcode_unless_utf8(chunks, file, get_encoding))


def require_splittable(head: bytes, file: SourceFile, encoding: str | None) -> None:
    """Raise `NeedsWholeFile` unless the offsets in the file are those of its UTF-8 text."""
    if encoding not in (None, "utf-8", "utf-8-sig") or head.find(codecs.BOM_UTF8, 1) >= 0:
        raise NeedsWholeFile
    if is_container(head, file.name):
        raise NeedsWholeFile
    if not is_plain_text(head):
        if get_bom_encoding(head) not in (None, "utf-8") or _detect_from_control_bytes(head):
            raise NeedsWholeFile
        try:
            require_text(head)
        except BadFile:  # it may be compressed in blocks that are longer than `head`
            raise NeedsWholeFile from None


def is_container(head: bytes, name: str) -> bool:
    """Whether `head` is the start of a compressed file or an archive."""
    if is_plain_text(head) and not _may_be_compressed(head, name):
        return False
    from ingest_core.formats.compression import detect_codec

    return detect_codec(head, name) is not None or _is_archive(head, name)


def read_text_range(
    file: SourceFile, chunks: Iterator[bytes], is_utf8: bool = False
) -> Iterator[bytes]:
    """`chunks` starts at a line start. Raises `NeedsWholeFile` if the encoding must be detected."""
    if not is_utf8:
        chunks = transcode_unless_utf8(chunks, file, partial(_detect_code_page, file))
    return remove_boms(chunks)


def _may_be_compressed(head: bytes, name: str) -> bool:
    """A short bzip2 or Snappy stream can look like plain text."""
    return head.startswith(b"BZh") or codec_of(name) is not None


def _open_content(file: SourceFile) -> tuple[bytes, Iterator[bytes]]:
    """Return the first decompressed chunk, and all of them."""
    from ingest_core.formats.compression import open_content

    head, chunks = peek_chunk(open_content(file)[0])
    if _is_archive(head, file.name):
        raise CannotResume if file.loaded_size else IsArchive
    return head, chunks


def _is_archive(head: bytes, name: str) -> bool:
    if not has_control_bytes(head):
        return False
    from ingest_core.formats.archives import ZIP_SIGNATURES, is_tar

    return head.startswith(ZIP_SIGNATURES) or is_tar(head, name)


def _detect_from_control_bytes(head: bytes) -> str | None:
    """Detect UTF-16 and UTF-32 without a BOM, and ISO 2022, all of which can pass for ASCII."""
    if not has_control_bytes(head) or not (b"\0" in head or b"\x1b$" in head):
        return None
    from ingest_core.formats.code_pages import detect_wide_or_escaped

    return detect_wide_or_escaped(head)


def _detect_code_page(file: SourceFile) -> str:
    """This reads the file once more, so that the result does not depend on any one chunk."""
    from ingest_core.formats.code_pages import WESTERN, detect_code_page

    if (encoding := detect_code_page(_open_content(file)[1])) != "utf-8":
        name = "Windows-1252" if encoding == WESTERN else encoding
        file.remarks[f"Taken to be {name}"] = "set encoding if it is another"
    return encoding
