"""From an Avro schema to an Arrow type, and to a schema that decodes straight into that type."""

import io
import itertools
import json
from functools import lru_cache
from typing import Any, NamedTuple

import fastavro
import pyarrow as pa

from ingest_core.errors import TooManyColumns, unreadable
from ingest_core.formats.unions import get_common_type, get_member_names
from ingest_core.formats.wide_decimals import MAX_SCALE, format_unscaled_bytes
from ingest_core.schema.types import MAX_COLUMNS, MAX_PRECISION

_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "string": pa.string(),
    "enum": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
# Arrow takes these as numbers. As Python objects they would be slow, and end with the year 9999.
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_NEEDED = {"type", "logicalType", "precision", "scale", "size", "symbols"}
# Private logical types, registered with fastavro below, for the decimals that are read as text.
_WIDE_DECIMAL, _BIG_DECIMAL = "cloudfiles-wide-decimal", "cloudfiles-big-decimal"
_BIG_DECIMAL_SCHEMA = {
    "type": "record",
    "name": "BigDecimal",
    "fields": [{"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}],
}
_VALUE_BYTES = 8


class Plan(NamedTuple):
    as_array: Any
    """For fastavro."""
    as_message: str | None
    """For pyruhvro, if it knows every type: an array of rows, and then a number."""
    arrow: pa.DataType
    row_bytes: int
    """What a row takes in Arrow however short its encoding is, as when all its fields are null."""
    has_collections: bool
    as_skipped_record: tuple[Any, Any]
    """A writer's and a reader's schema with which fastavro skips a record."""


@lru_cache(maxsize=64)
def plan_for(schema_text: str) -> Plan:
    named: dict[str, Any] = {}
    document = json.loads(schema_text, object_hook=_normalize_decimal)
    schema = fastavro.parse_schema(document, named, _ignore_default_error=True)
    planner = _Planner(named)
    avro, arrow = planner.plan(schema, ())
    if not pa.types.is_struct(arrow) or isinstance(avro, list):
        avro, arrow = planner.record([("value", avro)]), pa.struct([("value", arrow)])
    rows = {"type": "array", "items": avro}
    message = planner.record([("rows", rows), ("end", "long")])
    is_usual = planner.is_usual and _is_usual(arrow)
    skipped = planner.record([("row", avro)])
    return Plan(
        fastavro.parse_schema(rows),
        json.dumps(message) if is_usual else None,
        arrow,
        planner.row_bytes,
        planner.has_collections,
        (fastavro.parse_schema(skipped), fastavro.parse_schema(skipped | {"fields": []})),
    )


def _normalize_decimal(schema: dict[str, Any]) -> dict[str, Any]:
    """Mark decimals that are too wide for Delta. The specification says to ignore invalid ones."""
    logical_type = schema.get("logicalType")
    if logical_type == "big-decimal" and schema.get("type") == "bytes":
        return schema | {"logicalType": _BIG_DECIMAL}
    if logical_type != "decimal":
        return schema
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    are_integers = isinstance(precision, int) and isinstance(scale, int)
    if not (are_integers and precision and 0 <= scale <= min(precision, MAX_SCALE)):
        return schema | {"logicalType": None}
    return schema | {"logicalType": _WIDE_DECIMAL} if precision > MAX_PRECISION else schema


def _read_wide_decimal(content: bytes, schema: Any, _: object) -> str:
    return format_unscaled_bytes(content, schema.get("scale", 0))


def _read_big_decimal(content: bytes, *_: object) -> str:
    """Each value has a scale of its own, which may be negative."""
    value: Any = fastavro.schemaless_reader(io.BytesIO(content), _BIG_DECIMAL_SCHEMA)
    if 0 <= value["scale"] <= MAX_SCALE:
        return format_unscaled_bytes(value["unscaled"], value["scale"])
    return f"{format_unscaled_bytes(value['unscaled'], 0)}E{-value['scale']:+}"


fastavro.read.LOGICAL_READERS.update(
    {
        f"bytes-{_WIDE_DECIMAL}": _read_wide_decimal,
        f"fixed-{_WIDE_DECIMAL}": _read_wide_decimal,
        f"bytes-{_BIG_DECIMAL}": _read_big_decimal,
    }
)


def _is_usual(arrow: pa.DataType) -> bool:
    is_empty = arrow in (pa.null(), pa.struct([]))
    is_lacking = is_empty or pa.types.is_binary(arrow) or pa.types.is_decimal(arrow)
    return not is_lacking and all(_is_usual(arrow.field(n).type) for n in range(arrow.num_fields))


class _Planner:
    """A record is encoded as its fields and nothing more, so one can be put around any value."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.is_usual = True
        self.row_bytes = 0
        self.has_collections = False
        self._named = named
        self._numbers = itertools.count()

    def record(self, fields: list[tuple[str, Any]]) -> Any:
        listed = [{"name": name, "type": avro} for name, avro in fields]
        self.is_usual &= all(name.isascii() and name.isidentifier() for name, _ in fields)
        return {"type": "record", "name": f"t{next(self._numbers)}", "fields": listed}

    def plan(self, schema: Any, within: tuple[str, ...]) -> tuple[Any, pa.DataType]:
        if next(self._numbers) > 5 * MAX_COLUMNS:
            raise TooManyColumns.of(MAX_COLUMNS)
        self.row_bytes += _VALUE_BYTES
        if isinstance(schema, list):
            return self._union([self.plan(branch, within) for branch in schema])
        if isinstance(schema, str):
            if schema in within:
                raise unreadable(
                    f"Its type {schema} contains itself, which no column can hold",
                    "Write the file with a schema that is not recursive, or as JSON.",
                )
            if schema in _PLAIN:
                return schema, _PLAIN[schema]
            schema = self._named[schema]
        kind = schema["type"]
        if kind in ("record", "error"):
            inside = (*within, schema["name"])
            fields = [(f["name"], *self.plan(f["type"], inside)) for f in schema["fields"]]
            avro = self.record([(name, avro) for name, avro, _ in fields])
            return avro, pa.struct([(name, arrow) for name, _, arrow in fields])
        if kind in ("array", "map"):
            self.has_collections = True
            key = "items" if kind == "array" else "values"
            avro, arrow = self.plan(schema[key], within)
            arrow = pa.list_(arrow) if kind == "array" else pa.map_(pa.string(), arrow)
            return {"type": kind, key: avro}, arrow
        return self._scalar(schema)

    def _scalar(self, schema: dict[str, Any]) -> tuple[Any, pa.DataType]:
        kind, logical = schema["type"], schema.get("logicalType")
        avro = {key: schema[key] for key in schema.keys() & _NEEDED}
        avro |= {"name": f"t{next(self._numbers)}"} if kind in ("enum", "fixed") else {}
        self.is_usual &= all(s.isascii() and s.isidentifier() for s in avro.get("symbols", ()))
        self.row_bytes += max(map(len, avro.get("symbols", ())), default=0)
        if logical == "decimal" and kind in ("bytes", "fixed"):
            return avro, pa.decimal128(schema["precision"], schema.get("scale", 0))
        if logical in (_WIDE_DECIMAL, _BIG_DECIMAL) and kind in ("bytes", "fixed"):
            self.is_usual = False
            self.row_bytes += schema.get("scale", 0)
            return avro, pa.string()
        avro.pop("logicalType", None)
        return avro, _LOGICAL.get((kind, str(logical)), _PLAIN[kind])

    def _union(self, branches: list[tuple[Any, pa.DataType]]) -> tuple[Any, pa.DataType]:
        """As in Spark, a choice of types is a struct of `member0`, `member1` and so on."""
        types = [arrow for _, arrow in branches if arrow != pa.null()] or [pa.null()]
        self.is_usual &= (len(types), len(branches)) == (1, 2)
        if (common_type := get_common_type(types)) is not None:
            return [avro for avro, _ in branches], common_type
        names = get_member_names(len(types))
        unused = iter(names)
        wrapped = [
            avro if arrow == pa.null() else self.record([(next(unused), avro)])
            for avro, arrow in branches
        ]
        return wrapped, pa.struct(list(zip(names, types, strict=True)))
