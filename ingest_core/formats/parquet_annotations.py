"""Read Parquet files whose type annotations Arrow rejects, or ignores as it does ENUM.

The annotations are replaced in a copy of the footer, which leaves the layout of the data as it is.
A replaced field is tagged by its field id, which Arrow passes on as field metadata.
"""

import re

import pyarrow as pa
import pyarrow.parquet as pq

from ingest_core.formats import thrift
from ingest_core.formats.nested_arrays import convert_arrays
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.wide_decimals import MAX_SCALE, format_unscaled_bytes

REJECTED_ANNOTATION = re.compile(
    r"[Pp]recision|Map keys must be annotated as required|cannot be applied to group node"
    r"|Invalid logical type"
)

# Field ids of SchemaElement, and enum values, in parquet.thrift.
_TYPE, _REPETITION, _CHILD_COUNT, _CONVERTED_TYPE = 1, 3, 5, 6
_SCALE, _PRECISION, _FIELD_ID, _LOGICAL_TYPE = 7, 8, 9, 10
_BINARY_TYPES = (6, 7)
_OPTIONAL, _REPEATED = 1, 2
_CONVERTED_MAP, _CONVERTED_MAP_KEY_VALUE, _CONVERTED_LIST = 1, 2, 3
_LOGICAL_MAP, _LOGICAL_LIST, _LOGICAL_ENUM, _LOGICAL_DECIMAL = 2, 3, 4, 5
_CONVERTED_UTF8, _CONVERTED_ENUM = 0, 4

_ARROW_MAX_PRECISION = 76
_MAP_TAG = 2_000_000_000
_DECIMAL_TAG = _MAP_TAG + 1
"""The decimal's scale is added to it."""
_TAGGED_TYPE_IDS = frozenset({pa.binary().id, pa.binary(1).id, pa.list_(pa.null()).id})


def read_compatible_metadata(file: SourceFile) -> pq.FileMetaData:
    footer_end = file.info.size - 8
    footer_size = int.from_bytes(file.between(footer_end, footer_end + 4), "little")
    footer = thrift.read_struct(
        thrift.ByteReader(file.between(footer_end - footer_size, footer_end))
    )
    _, elements = footer[2].content
    for index, element in enumerate(elements):
        if _TYPE in element:
            _replace_wide_decimal(element)
            _replace_enum(element)
        elif index:
            _replace_group_annotation(*elements[index : index + 3])
    content = thrift.encode_struct(footer)
    footer_file = b"PAR1" + content + len(content).to_bytes(4, "little") + b"PAR1"
    return pq.read_metadata(pa.BufferReader(footer_file))


def restore_annotated_types(batch: pa.RecordBatch) -> pa.RecordBatch:
    return convert_arrays(batch, _TAGGED_TYPE_IDS, _restore_array)


def _get_field(element: thrift.Struct, field_id: int) -> int:
    return int(element[field_id].content) if field_id in element else 0


def _replace_wide_decimal(element: thrift.Struct) -> None:
    precision, scale = _get_field(element, _PRECISION), _get_field(element, _SCALE)
    if _LOGICAL_TYPE in element and (
        decimal := element[_LOGICAL_TYPE].content.get(_LOGICAL_DECIMAL)
    ):
        scale, precision = _get_field(decimal.content, 1), _get_field(decimal.content, 2)
    is_binary = _get_field(element, _TYPE) in _BINARY_TYPES
    if is_binary and precision > _ARROW_MAX_PRECISION and 0 <= scale <= MAX_SCALE:
        for field_id in (_CONVERTED_TYPE, _SCALE, _PRECISION, _LOGICAL_TYPE):
            element.pop(field_id, None)
        element[_FIELD_ID] = thrift.Value(thrift.I32, _DECIMAL_TAG + scale)


def _replace_enum(element: thrift.Struct) -> None:
    logical_type = element[_LOGICAL_TYPE].content if _LOGICAL_TYPE in element else {}
    if _LOGICAL_ENUM in logical_type or _get_field(element, _CONVERTED_TYPE) == _CONVERTED_ENUM:
        element.pop(_LOGICAL_TYPE, None)
        element[_CONVERTED_TYPE] = thrift.Value(thrift.I32, _CONVERTED_UTF8)


def _replace_group_annotation(group: thrift.Struct, *descendants: thrift.Struct) -> None:
    """Drop an annotation that Arrow rejects, and read Presto's maps as lists of pairs."""
    logical_type = group[_LOGICAL_TYPE].content if _LOGICAL_TYPE in group else {}
    if not logical_type.keys() & {_LOGICAL_MAP, _LOGICAL_LIST}:
        group.pop(_LOGICAL_TYPE, None)
    if _get_field(group, _CONVERTED_TYPE) > _CONVERTED_LIST:
        del group[_CONVERTED_TYPE]
    is_map = _LOGICAL_MAP in logical_type or _get_field(group, _CONVERTED_TYPE) in (
        _CONVERTED_MAP,
        _CONVERTED_MAP_KEY_VALUE,
    )
    repetitions = [_get_field(element, _REPETITION) for element in descendants]
    if is_map and repetitions == [_REPEATED, _OPTIONAL]:
        for element in (group, descendants[0]):
            element.pop(_LOGICAL_TYPE, None)
            element.pop(_CONVERTED_TYPE, None)
        group[_CONVERTED_TYPE] = thrift.Value(thrift.I32, _CONVERTED_LIST)
        if _get_field(descendants[0], _CHILD_COUNT) == 2:
            group[_FIELD_ID] = thrift.Value(thrift.I32, _MAP_TAG)


def _restore_array(array: pa.Array, field: pa.Field) -> pa.Array:
    tag = int((field.metadata or {}).get(b"PARQUET:field_id", 0))
    if pa.types.is_list(array.type):
        if tag != _MAP_TAG:
            return array
        key_field, item_field = array.type.value_type
        map_type = pa.map_(key_field.with_nullable(False), item_field)
        keys, items = array.values.flatten()
        return pa.MapArray.from_arrays(array.offsets, keys, items, map_type, mask=array.is_null())
    if not 0 <= (scale := tag - _DECIMAL_TAG) <= MAX_SCALE:
        return array
    texts = [None if v is None else format_unscaled_bytes(v, scale) for v in array.to_pylist()]
    return pa.array(texts, pa.string())
