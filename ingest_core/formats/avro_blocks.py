"""Split an Avro block at record boundaries, so that each part decodes in bounded memory."""

import io
from collections.abc import Iterator

import fastavro

from ingest_core.formats.avro_container import Readable
from ingest_core.formats.avro_schema import Plan
from ingest_core.formats.base import BLOCK_BYTES
from ingest_core.formats.batches import create_size_fault
from ingest_core.formats.record_buffer import MAX_RECORD_BYTES

Records = tuple[int, bytes]
"""How many, and their encoding."""

OVERFULL = "a block holds more than its records"

_MAX_COLUMN_BYTES = 32 << 20
# Limits are lower with arrays and maps, where each byte may be an item that becomes an object.
_MAX_PART_BYTES = {False: 16 << 20, True: 4 << 20}
_MAX_RECORD_BYTES = {False: MAX_RECORD_BYTES, True: 24 << 20}


def split_block(record_count: int, stream: Readable, plan: Plan) -> Iterator[Records]:
    limit = _MAX_PART_BYTES[plan.has_collections]
    record_limit = _MAX_RECORD_BYTES[plan.has_collections]
    max_part_records = max(1, _MAX_COLUMN_BYTES // plan.row_bytes)
    content = stream.read(limit)
    is_complete = len(content) < limit
    if record_count < 0 or (is_complete and record_count > max(len(content), 1 << 20)):
        raise ValueError(f"a block claims {record_count} records")
    while not is_complete or record_count > max_part_records:
        if not record_count:
            raise ValueError(OVERFULL)
        count, size = _scan_records(content, min(record_count, max_part_records), plan, is_complete)
        if count:
            yield count, content[:size]
            record_count, content = record_count - count, content[size:]
        elif len(content) > record_limit:
            raise create_size_fault("A record", record_limit)
        if not is_complete and (not count or len(content) < BLOCK_BYTES):
            # Doubling the buffer keeps the time linear in a record's length.
            read_size = min(max(len(content), BLOCK_BYTES), record_limit + 1 - len(content))
            more = stream.read(read_size)
            content, is_complete = content + more, len(more) < read_size
    yield record_count, content


def _scan_records(content: bytes, max_count: int, plan: Plan, is_complete: bool) -> tuple[int, int]:
    """Return the count and the size of the whole records in about the first `BLOCK_BYTES`."""
    buffer, count, size = io.BytesIO(content), 0, 0
    while count < max_count and size < BLOCK_BYTES:
        try:
            fastavro.schemaless_reader(buffer, *plan.as_skipped_record)
        except EOFError, IndexError:
            if is_complete:
                raise
            break
        # fastavro does not notice that a value which it skips is cut short.
        if not is_complete and buffer.tell() >= len(content):
            break
        count, size = count + 1, buffer.tell()
    return count, size
