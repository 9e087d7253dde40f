"""ORC. A range of a file stands for its share of the stripes.

Damage to a file can make Arrow's ORC reader abort or crash, so that runs in a process of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.formats.base import Block
from ingest_core.formats.batches import BatchReader, block_of, reading
from ingest_core.formats.calendars import RebaseMode, RebaseSpec
from ingest_core.formats.nested_arrays import convert_arrays
from ingest_core.formats.orc_process import OrcFile
from ingest_core.formats.rebasing import TEMPORAL_TYPE_IDS, rebase_array, restore_java_local_times
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.unions import get_common_type, get_member_names
from ingest_core.schema.parse import keep
from ingest_core.schema.precise_timestamps import is_precise_timestamp, split_precise_timestamps

_UNION_IDS = frozenset({pa.sparse_union([]).id})
_TIMESTAMP_IDS = TEMPORAL_TYPE_IDS | {pa.uuid().id}  # all extension types share an id
_LONG_IDS = frozenset({pa.int64().id})


class OrcReader(BatchReader):
    def blocks(self, file: SourceFile) -> Iterator[Block[pa.RecordBatch]]:
        with closing(OrcFile(file)) as orc, reading("ORC"):
            orc.open()
            spec = orc.footer.get_rebase_spec(self.options)
            for index in range(orc.stripe_count):
                if file.start <= index * file.info.size // orc.stripe_count < file.end:
                    yield from map(block_of, _read_stripe(orc, index, spec))


def _read_stripe(orc: OrcFile, index: int, spec: RebaseSpec) -> Iterator[pa.RecordBatch]:
    has_java_writer = orc.footer.has_java_writer
    get_time_zone = cache(partial(orc.read_time_zone, index)) if has_java_writer else None
    for batch in orc.read_stripe(index):
        batch = convert_arrays(batch, _UNION_IDS, _convert_union)
        if has_java_writer or spec.mode is not RebaseMode.CORRECTED:
            rebase = partial(_rebase_array, spec, get_time_zone)
            batch = convert_arrays(batch, _TIMESTAMP_IDS, rebase)
        if has_java_writer:
            batch = convert_arrays(batch, _LONG_IDS, _convert_spark_timestamp_ntz)
        yield batch


def _convert_union(array: pa.Array, field: pa.Field) -> pa.Array:
    row_indices = pa.arange(0, len(array))
    members = [
        array.field(index).take(keep(row_indices, pc.equal(array.type_codes, type_code)))
        for index, type_code in enumerate(array.type.type_codes)
    ]
    members = [_convert_union(m, field) if m.type.id in _UNION_IDS else m for m in members]
    if len(members) == 1:
        return members[0]
    if (common_type := get_common_type([member.type for member in members])) is not None:
        return pc.coalesce(*(member.cast(common_type) for member in members))
    is_null = pa.repeat(True, len(array))
    for member in members:
        is_null = pc.and_(is_null, member.is_null())
    return pa.StructArray.from_arrays(members, get_member_names(len(members)), mask=is_null)


def _rebase_array(
    spec: RebaseSpec, get_time_zone: Callable[[], str] | None, array: pa.Array, _: pa.Field
) -> pa.Array:
    values = split_precise_timestamps(array)[0] if is_precise_timestamp(array.type) else array
    if get_time_zone and pa.types.is_timestamp(values.type) and not values.type.tz:
        array = restore_java_local_times(array, get_time_zone)
    return rebase_array(array, spec)


def _convert_spark_timestamp_ntz(array: pa.Array, field: pa.Field) -> pa.Array:
    """Spark stores TIMESTAMP_NTZ as proleptic microseconds in a long with a type attribute."""
    is_timestamp = (field.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz"
    return array.view(pa.timestamp("us")) if is_timestamp else array
