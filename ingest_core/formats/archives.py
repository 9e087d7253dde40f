"""List the members of zip and tar archives."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, Self, cast

from ingest_core.errors import unreadable
from ingest_core.formats.base import BLOCK_BYTES
from ingest_core.formats.chunks import ChunkStream
from ingest_core.formats.extracted_file import ExtractedFile
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
_ZIP_METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
    zipfile.ZIP_ZSTANDARD,
)
_ZIP_METHOD_NAMES = {9: "Deflate64", 95: "xz", 98: "PPMd"}
_ZIP_ENCRYPTED_FLAG = 1
_TAR_SUFFIX = re.compile(r"\.(tar(\.\w+)?|tgz|tbz2|txz|tzst)$", re.IGNORECASE)
_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(OSError, EOFError, ValueError, NotImplementedError),
)


class Member(NamedTuple):
    name: str
    size: int
    extract: Callable[[], SourceFile] | None
    """None for a link or a device. It must be called before the next member is listed."""


def is_tar(head: bytes, name: str) -> bool:
    """An empty tar file is only NUL blocks, like a preallocated file, so `name` must confirm it."""
    if len(head) in (2 * tarfile.BLOCKSIZE, tarfile.RECORDSIZE) and not any(head):
        return bool(_TAR_SUFFIX.search(name))
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def open_zip(file: SourceFile, type_name: str) -> zipfile.ZipFile:
    """`type_name` is what the error calls a file whose directory is damaged."""
    with _translate_errors(type_name, file):
        return zipfile.ZipFile(cast(IO[bytes], file))


def get_document_type(archive: zipfile.ZipFile) -> str | None:
    """Office and OpenDocument files are zip files, but not archives of data files."""
    names = {name.lower().replace("\\", "/") for name in archive.namelist()}
    if any(name.startswith("xl/workbook.") for name in names):
        return "an Excel workbook"
    if {"content.xml", "meta-inf/manifest.xml"} <= names:
        return "an OpenDocument workbook or document"
    return "an Office document" if {"[content_types].xml", "_rels/.rels"} <= names else None


def iter_zip_members(
    file: SourceFile, archive: zipfile.ZipFile, is_sequential: bool
) -> Iterator[Member]:
    """If members are read sequentially, a large one needs no temporary file."""
    infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
    if infos and infos[0].header_offset > len(ZIP_SIGNATURES[-1]):
        raise unreadable("It is not a whole zip file: its directory omits its first members")
    for info in infos:
        if not (name := info.filename.replace("\\", "/")).endswith("/"):
            is_link = info.external_attr >> 28 == 0o12  # the file type in a Unix mode
            extract = partial(_extract_zip_member, file, archive, info, name, is_sequential)
            yield Member(name, info.file_size, None if is_link else extract)


def _extract_zip_member(
    file: SourceFile,
    archive: zipfile.ZipFile,
    info: zipfile.ZipInfo,
    name: str,
    is_sequential: bool,
) -> SourceFile:
    if info.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise unreadable("It has a password", "Create the archive without one.")
    if (method := info.compress_type) not in _ZIP_METHODS:
        raise unreadable(
            f"It is compressed with {_ZIP_METHOD_NAMES.get(method, f'zip method {method}')}, "
            "which is not supported",
            "Create the archive with Deflate, or extract it.",
        )
    with _translate_errors("zip", file):
        content = archive.open(info)

    def read_range(start: int, end: int) -> bytes:
        with _translate_errors("zip", file):
            content.seek(start)
            if len(chunk := content.read(end - start)) < end - start:
                raise EOFError
            return chunk

    member = ExtractedFile(file, name, info.file_size, read_range)
    if info.file_size <= SEGMENT_BYTES:
        member.segment(0)  # which verifies its checksum, and keeps it in memory
    elif not is_sequential:
        return ExtractedFile.from_chunks(file, name, member.chunks(0, member.end))
    return member


class _StrictTarInfo(tarfile.TarInfo):
    """`TarFile` would skip a damaged header, or take it for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise tarfile.ReadError(str(error)) from None


def iter_tar_members(file: SourceFile, chunks: Iterator[bytes]) -> Iterator[Member]:
    """`chunks` is the decompressed content. Concatenated archives are read as one."""

    def read_member(info: tarfile.TarInfo) -> Iterator[bytes]:
        with _translate_errors("tar", file):
            content = cast(IO[bytes], archive.extractfile(info))
            yield from iter(partial(content.read, min(info.size, BLOCK_BYTES)), b"")

    with _translate_errors("tar", file):
        options: dict[str, Any] = {"ignore_zeros": True, "stream": True, "errors": "replace"}
        stream = cast(IO[bytes], ChunkStream(chunks))
        archive = tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictTarInfo, **options)  # noqa: SIM115
        end_offset = 0
        while info := archive.next():
            end_offset, name = archive.offset, info.name.removeprefix("./")
            if not info.isdir():
                extract = partial(ExtractedFile.from_chunks, file, name, read_member(info))
                yield Member(name, info.size, extract if info.isreg() else None)
        if archive.offset == end_offset:  # no block of zeros follows the last member
            raise EOFError


@contextmanager
def _translate_errors(archive_type: str, file: SourceFile) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError, PermissionError:
        raise
    except _ERRORS as error:
        file.raise_fault()
        detail = str(error)[:300] or "it ends early"
        cause = f"It is not a whole {archive_type} file: {detail}"
        raise unreadable(cause, excerpt=detail) from None
