"""The entry point for reading a file that may be compressed or an archive."""

from collections.abc import Iterator

from ingest_core.formats import TEXT_FORMATS
from ingest_core.formats.base import Block, Reader
from ingest_core.formats.source_file import SEGMENT_BYTES, IsArchive, SourceFile

_SIGNATURES = (b"PAR1", b"PARE", b"ORC", b"Obj\x01", b"\xd0\xcf\x11\xe0")
"""Of Parquet, encrypted Parquet, ORC, Avro and xls."""
_TAR_HEADER_BYTES = 512
_TAR_MAGIC_OFFSET = 257


def read_blocks[T](reader: Reader[T], file: SourceFile, depth: int = 0) -> Iterator[Block[T]]:
    """Like `reader.blocks`, but for an archive, yield the blocks of each member in turn."""
    if reader.options.format in TEXT_FORMATS:
        try:
            yield from reader.blocks(file)  # `Text` decompresses as it reads
            return
        except IsArchive:
            pass
    elif reader.options.format == "binaryFile" or _has_signature(file):
        yield from reader.blocks(file)
        return
    from ingest_core.formats.unpacking import unpack_blocks

    yield from unpack_blocks(reader, file, depth)


def _has_signature(file: SourceFile) -> bool:
    read_head = file.between if file.info.size <= SEGMENT_BYTES else file.peek
    head = read_head(0, _TAR_HEADER_BYTES)
    # A tar file starts with the name of its first member, which may be `ORC`.
    return head.startswith(_SIGNATURES) and not head.startswith(b"ustar", _TAR_MAGIC_OFFSET)
