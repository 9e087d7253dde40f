"""What the formats that state their types have in common: their blocks are Arrow batches."""

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath

import pyarrow as pa

from ingest_core.errors import BadFile, unreadable
from ingest_core.formats.base import BLOCK_BYTES, Block, RawRows, Reader, block_of_each_row
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile
from ingest_core.schema.typed_column import TypedColumn
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS

PROBE_ROWS = 128
MAX_DECODE_BYTES = 256 << 20
"""The limit on a part of a file that can only be decoded whole, such as a Parquet page."""
_MOST_ROWS = 65_536
_MIN_COLUMN_BYTES = 12 << 10
# Arrow reports an integer width or an enum value that no format defines as not implemented.
_IMPOSSIBLE_METADATA = re.compile(r"Integers (with|not in)|[Uu]nknown")
_UNSUPPORTED_FEATURE = re.compile(
    r"[Dd]ecrypt|[Ee]ncrypt|LZO|FLBA\(12\) TIMESTAMP|Only ORC files with a top-level struct"
)
_DECODER_PACKAGES = {"fastavro", "pyarrow"}


class BatchReader(Reader[pa.RecordBatch]):
    def parse(self, blocks: Sequence[Block[pa.RecordBatch]]) -> Iterator[RawRows]:
        yield typed_rows([block.content for block in blocks])


def typed_rows(batches: Sequence[pa.RecordBatch]) -> RawRows:
    joined = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    members = list(zip(joined.schema.names, map(TypedColumn, joined.columns), strict=True))
    return RawRows(members, block_of_each_row([batch.num_rows for batch in batches]))


def block_of(batch: pa.RecordBatch) -> Block[pa.RecordBatch]:
    batch.validate(full=True)
    # Columns of the null type have no buffers, but the table's columns for them do.
    size = max(batch.get_total_buffer_size(), batch.num_rows * batch.num_columns)
    return Block(batch, size, batch.schema)


def create_size_fault(part: str, limit: int = MAX_DECODE_BYTES) -> BadFile:
    return unreadable(
        f"{part} in it needs more than {limit >> 20} MiB of memory to decode",
        "Write the file again with smaller values, or with fewer rows in each page or block.",
    )


def create_unsupported_fault(format_name: str, detail: str) -> BadFile:
    return unreadable(
        f"It uses a feature of {format_name} that is not supported: {detail}",
        "Write the file again without that feature.",
        detail,
    )


def get_batch_rows(row_bytes: int, column_count: int) -> int:
    """Each column of each batch has a fixed cost in time, so wide files get larger batches."""
    target_bytes = max(8 * BLOCK_BYTES, _MIN_COLUMN_BYTES * column_count)
    return int(max(1, min(target_bytes // max(row_bytes, 1), _MOST_ROWS)))


def random_access(file: SourceFile) -> pa.NativeFile:
    is_small = file.info.size <= SEGMENT_BYTES
    return pa.BufferReader(file.segment(0)) if is_small else pa.PythonFile(file, "r")


@contextmanager
def reading(format_name: str, *errors: type[BaseException]) -> Iterator[None]:
    """Blame the file for Arrow's errors and for `errors`, unless they show a programming error."""
    try:
        yield
    except FileNotFoundError, PermissionError, MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError, *errors) as error:
        detail = str(error)[:300].rstrip(". \n")
        if format_name in ("Parquet", "ORC") and _UNSUPPORTED_FEATURE.search(detail):
            raise create_unsupported_fault(format_name, detail) from None
        if _is_programming_error(error):
            raise
        cause = f"It is not a whole {format_name} file: {detail or 'it ends early'}"
        raise unreadable(cause, excerpt=detail) from None


def _is_programming_error(error: BaseException) -> bool:
    """fastavro and Arrow also raise `TypeError` and `LookupError` for damaged input."""
    if isinstance(error, NotImplementedError):
        return not _IMPOSSIBLE_METADATA.search(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    is_from_decoder = isinstance(error, pa.ArrowException) or any(
        _DECODER_PACKAGES.intersection(PurePath(frame.filename).parts) for frame in frames
    )
    return isinstance(error, PROGRAMMING_ERRORS) and not is_from_decoder
