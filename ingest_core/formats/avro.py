"""Avro container files. A block is decoded in one call, as an array of its records.

pyruhvro does that many times as fast as fastavro, but lacks bytes, decimals and choices of type.
"""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import fastavro
import pyarrow as pa
import pyruhvro
from fastavro.schema import SchemaParseException

from ingest_core.formats.avro_blocks import OVERFULL, Records, split_block
from ingest_core.formats.avro_container import CODEC_ERRORS, AvroContainer
from ingest_core.formats.avro_schema import Plan, plan_for
from ingest_core.formats.base import Block, RawRows, Reader, block_of_each_row
from ingest_core.formats.batches import random_access, reading, typed_rows
from ingest_core.formats.calendars import RebaseMode, RebaseSpec, get_avro_rebase_spec
from ingest_core.formats.nested_arrays import convert_arrays
from ingest_core.formats.rebasing import TEMPORAL_TYPE_IDS, rebase_array
from ingest_core.formats.source_file import SourceFile

_DAMAGE = (ValueError, EOFError, LookupError, TypeError, ArithmeticError, RecursionError)
_LONG = fastavro.parse_schema("long")
_END = 0x5EED5EED5EED


class _Layout(NamedTuple):
    schema_text: str
    rebase_spec: RebaseSpec


class AvroReader(Reader[Records]):
    def blocks(self, file: SourceFile) -> Iterator[Block[Records]]:
        with reading("Avro", *_DAMAGE, *CODEC_ERRORS, SchemaParseException):
            container = AvroContainer(random_access(file))
            layout = _Layout(
                container.metadata[b"avro.schema"].decode(),
                get_avro_rebase_spec(container.metadata, self.options),
            )
            for record_count, stream in container.read_blocks():
                plan = plan_for(layout.schema_text)
                for count, content in split_block(record_count, stream, plan):
                    # Decoded, records are several times the size.
                    size = max(2 * len(content), count * plan.row_bytes // 8)
                    yield Block((count, content), size, layout)

    def parse(self, blocks: Sequence[Block[Records]]) -> Iterator[RawRows]:
        layout = cast(_Layout, blocks[0].layout)
        with reading("Avro", *_DAMAGE):
            plan = plan_for(layout.schema_text)
            counts = [block.content[0] for block in blocks]
            decode = _decode_in_arrow if plan.as_message else _decode_in_python
            rows = decode([_as_array(*block.content) for block in blocks], plan)
            if len(rows) != sum(counts):
                raise ValueError(OVERFULL)
            rows.validate(full=True)
        batch = pa.RecordBatch.from_struct_array(rows)
        if layout.rebase_spec.mode is not RebaseMode.CORRECTED:
            rebase = partial(_rebase_date_or_instant, layout.rebase_spec)
            batch = convert_arrays(batch, TEMPORAL_TYPE_IDS, rebase)
        yield typed_rows([batch])._replace(blocks=block_of_each_row(counts))


def _rebase_date_or_instant(spec: RebaseSpec, array: pa.Array, _: pa.Field) -> pa.Array:
    """Spark never rebases a local timestamp, which is newer than its change of calendar."""
    return rebase_array(array, spec) if pa.types.is_date32(array.type) or array.type.tz else array


def _long(number: int) -> bytes:
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, _LONG, number)
    return encoded.getvalue()


def _as_array(count: int, content: bytes) -> bytes:
    """An Avro array is a count, that many items, and a zero."""
    return _long(count) + content + b"\0" * bool(count)


def _decode_in_arrow(arrays: Sequence[bytes], plan: Plan) -> pa.Array:
    end = _long(_END)  # it would pass over bytes that are left
    messages = pyruhvro.deserialize_array([array + end for array in arrays], plan.as_message)
    if set(messages["end"].to_pylist()) != {_END}:
        raise ValueError(OVERFULL)
    return messages["rows"].flatten().cast(plan.arrow)


def _decode_in_python(arrays: Sequence[bytes], plan: Plan) -> pa.Array:
    records: list[Any] = []
    for encoded in map(io.BytesIO, arrays):
        some: Any = fastavro.schemaless_reader(encoded, plan.as_array)
        if encoded.read(1):
            raise ValueError(OVERFULL)
        records += some
    return pa.array(records, plan.arrow)
