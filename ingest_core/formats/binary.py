"""The `binaryFile` format: a row for each file, with its bytes as they are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ingest_core.errors import unreadable
from ingest_core.formats.base import Block, RawRows, Reader
from ingest_core.formats.source_file import SourceFile
from ingest_core.schema.arrow import to_arrow
from ingest_core.schema.typed_column import TypedColumn

MAX_FILE_BYTES = 512 << 20
_TYPES = ("string", "timestamp", "long", "binary")


class Row(NamedTuple):
    path: str
    modificationTime: int
    length: int
    content: bytes


class BinaryReader(Reader[Row]):
    def blocks(self, file: SourceFile) -> Iterator[Block[Row]]:
        if (size := file.info.size) > MAX_FILE_BYTES:
            raise unreadable(
                f"It is larger than {MAX_FILE_BYTES >> 20} MiB, the most that one row holds",
                "Leave it out with path_glob_filter, or move it out of the source.",
            )
        yield Block(Row(file.url, file.info.modified_ns // 1000, size, file.read()), size)

    def parse(self, blocks: Sequence[Block[Row]]) -> Iterator[RawRows]:
        columns = zip(*(block.content for block in blocks), strict=True)
        members = [
            (name, TypedColumn(pa.array(values, to_arrow(type_))))
            for name, type_, values in zip(Row._fields, _TYPES, columns, strict=True)
        ]
        yield RawRows(members, np.arange(len(blocks)))
