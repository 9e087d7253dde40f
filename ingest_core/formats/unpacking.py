"""Read each data file in an archive as a file of its own."""

import posixpath
from collections.abc import Iterator

from ingest_core.errors import BadFile, unreadable
from ingest_core.formats import TEXT_FORMATS, format_of
from ingest_core.formats.archives import (
    ZIP_SIGNATURES,
    Member,
    get_document_type,
    is_tar,
    iter_tar_members,
    iter_zip_members,
    open_zip,
)
from ingest_core.formats.base import Block, Reader
from ingest_core.formats.binary_content import create_binary_error
from ingest_core.formats.chunks import peek_chunk
from ingest_core.formats.compression import open_content
from ingest_core.formats.containers import read_blocks
from ingest_core.formats.extracted_file import ExtractedFile
from ingest_core.formats.member_names import is_ambiguous_member, is_metadata_member
from ingest_core.formats.source_file import NeedsWholeFile, SourceFile

MAX_ARCHIVE_DEPTH = 3


def unpack_blocks[T](reader: Reader[T], file: SourceFile, depth: int) -> Iterator[Block[T]]:
    """Yield the blocks of a file that may be compressed or an archive.

    `depth` is the number of archives around `file`.
    """
    is_text = reader.options.format in TEXT_FORMATS
    if file.is_partial:
        raise NeedsWholeFile
    chunks, is_compressed = open_content(file)
    head, chunks = peek_chunk(chunks)
    if is_tar(head, file.name):
        yield from _read_members(reader, file, iter_tar_members(file, chunks), depth)
    elif is_compressed:
        content = ExtractedFile.from_chunks(file, None, _limit_size(chunks, reader))
        yield from _read_extracted(reader, file, content, depth)
    elif not head.startswith(ZIP_SIGNATURES):
        yield from reader.blocks(file)
    else:
        archive = open_zip(file, "Excel" if reader.options.format == "excel" else "zip")
        if not (document_type := get_document_type(archive)):
            yield from _read_members(reader, file, iter_zip_members(file, archive, is_text), depth)
        elif is_text:
            raise create_binary_error(document_type)
        else:
            yield from reader.blocks(file)


def _limit_size[T](chunks: Iterator[bytes], reader: Reader[T]) -> Iterator[bytes]:
    """Refuse an oversized file before all of it is written to a temporary file."""
    size = 0
    for chunk in chunks:
        reader.check_file_size(size := size + len(chunk))
        yield chunk


def _read_members[T](
    reader: Reader[T], archive: SourceFile, members: Iterator[Member], depth: int
) -> Iterator[Block[T]]:
    if depth >= MAX_ARCHIVE_DEPTH:
        raise unreadable(f"Archives are nested more than {MAX_ARCHIVE_DEPTH} deep", "Extract it.")
    loaded_paths: set[str] = set()
    skipped_name = None
    for name, size, extract in members:
        if extract is None or is_metadata_member(name, not reader.options.whole_text):
            archive.record_skipped(f"Member {name}")
            skipped_name = skipped_name or name
            continue
        try:
            if (path := posixpath.normpath(name)) in loaded_paths:
                raise unreadable(
                    "An earlier member has the same path",
                    "Create the archive with one member for each path, or extract it.",
                )
            if not size:
                skipped_name = skipped_name or name
                continue
            _require_data_path(name)
            _require_format(name, str(reader.options.format))
            loaded_paths.add(path)
            yield from _read_extracted(reader, archive, extract(), depth + 1)
        except BadFile as error:
            raise error.name_member(name) from None
    if skipped_name and not loaded_paths:
        raise unreadable(
            "It is empty, a link or metadata, and the archive has no other member to load",
            "Rename the member if it is data, or dismiss the archive.",
        ).name_member(skipped_name)


def _read_extracted[T](
    reader: Reader[T], container: SourceFile, file: SourceFile, depth: int
) -> Iterator[Block[T]]:
    for block in read_blocks(reader, file, depth):
        yield block._replace(member_name=block.member_name or file.member_name)
    container.remarks |= file.remarks
    for text in file.skipped_lines:
        container.record_skipped(
            text if file.member_name == container.member_name else f"{file.name}: {text}"
        )


def _require_data_path(path: str) -> None:
    if is_ambiguous_member(path):
        raise unreadable(
            "Its path is that of a hidden, temporary or internal file, but it may hold data",
            "Rename the member to load it, or remove it from the archive.",
        )


def _require_format(name: str, format_name: str) -> None:
    """A `.log` file may hold any text format, and `text` reads any of them."""
    named_format = format_of(name)
    if named_format not in (None, "text", format_name) and format_name != "text":
        raise unreadable(
            f"It is {named_format}, but the stream's format is {format_name}",
            "Check the format option, or remove the member from the archive.",
        )
