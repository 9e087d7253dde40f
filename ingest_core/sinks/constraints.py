"""Give rows a table's shape, and hold them to its constraints.

deltalake checks nothing about files that it did not write itself.
"""

import tempfile
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import BadFile
from ingest_core.schema.arrow import to_arrow
from ingest_core.schema.ddl import path_text
from ingest_core.schema.merge import Path
from ingest_core.schema.nulls import create_nulls, is_all_null, iter_struct_fields
from ingest_core.schema.types import Array, Field, Map, Struct, Type
from ingest_core.sinks.layout import FIELD_ID, Layout
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS

_REMEDY = "Correct the file, or relax the constraint and upload or touch the file again."


def table_rows(layout: Layout, columns: Mapping[str, pa.Array], rows: int) -> pa.RecordBatch:
    """Every column of the table, named as its files name them. Raises `BadFile`."""
    fields, arrays = _shape_fields(layout, layout.schema, columns, rows, None, ())
    for name in layout.partition_by:
        _check_years(name, columns.get(name))
    if layout.checks:
        plain = Layout(layout.schema)
        _check(layout, _batch(*_shape_fields(plain, layout.schema, columns, rows, None, ())))
    return _batch(fields, arrays)


def _check_years(name: str, values: pa.Array | None) -> None:
    if values is not None and pa.types.is_temporal(values.type):
        try:
            pc.min_max(values).as_py()
        except OverflowError:
            raise BadFile(
                "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES",
                f"The partition column {name} has a year outside 1 to 9999, with which the table "
                "could not be read. Correct the file.",
            ) from None


def _batch(fields: list[pa.Field], arrays: list[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _shape_fields(
    layout: Layout,
    struct: Struct,
    columns: Mapping[str, pa.Array],
    rows: int,
    parent: pa.Array | None,
    path: Path,
) -> tuple[list[pa.Field], list[pa.Array]]:
    fields, arrays = [], []
    for f in struct.fields:
        values = columns.get(f.name)
        if values is None or is_all_null(values):
            values = create_nulls(rows, to_arrow(f.type) if values is None else values.type)
        if not f.nullable and values.null_count > (0 if parent is None else parent.null_count):
            raise _null_in((*path, f.name))
        arrays.append(_shape(layout, values, f.type, (*path, f.name)))
        fields.append(_field(layout, f, arrays[-1]))
    return fields, arrays


def _field(layout: Layout, f: Field, values: pa.Array) -> pa.Field:
    metadata = {"PARQUET:field_id": str(f.metadata[FIELD_ID])} if layout.mapped else None
    return pa.field(layout.stored_name(f), values.type, f.nullable, metadata)


def _shape(layout: Layout, values: pa.Array, type_: Type, path: Path) -> pa.Array:
    if isinstance(type_, str):
        return values
    mask = values.is_null() if values.null_count else None

    def inner(step: str, children: pa.Array, child_type: Type, nullable: bool) -> pa.Array:
        if children.null_count and not nullable:
            raise _null_in((*path, step))
        return _shape(layout, children, child_type, (*path, step))

    if isinstance(type_, Array):
        elements = inner("element", values.values, type_.element, type_.nullable)
        arrow = pa.list_(pa.field("element", elements.type, type_.nullable))
        return pa.ListArray.from_arrays(values.offsets, elements, arrow, mask=mask)
    if isinstance(type_, Map):
        keys = inner("key", values.keys, type_.key, False)
        items = inner("value", values.items, type_.value, type_.nullable)
        arrow = pa.map_(keys.type, pa.field("value", items.type, type_.nullable))
        return pa.MapArray.from_arrays(values.offsets, keys, items, arrow, mask=mask)
    children = dict(zip(values.type.names, iter_struct_fields(values), strict=True))
    fields, arrays = _shape_fields(layout, type_, children, len(values), values, path)
    return pa.StructArray.from_arrays(arrays, fields=fields, mask=mask)


def _null_in(path: Path) -> BadFile:
    return BadFile(
        "DELTA_NOT_NULL_CONSTRAINT_VIOLATED",
        f"A row has no value of the right type for {path_text(path)}, which is NOT NULL. {_REMEDY}",
    )


def _check(layout: Layout, batch: pa.RecordBatch) -> None:
    import deltalake

    from ingest_core.sinks.rules import violation_query

    conditions = " ".join(condition for _, condition in layout.checks).lower()
    needed = [n for n in batch.schema.names if n.lower() in conditions or set(n) & set('`"')]
    # deltalake's SQL engine reads nothing but Delta tables.
    with tempfile.TemporaryDirectory() as scratch:
        deltalake.write_deltalake(scratch, batch.select(needed or [0]))
        engine = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(scratch))
        for name, condition in layout.checks:
            try:
                if not engine.execute(violation_query(condition)).read_all().num_rows:
                    continue
                cause = ""
            except (OSError, MemoryError, *PROGRAMMING_ERRORS):
                raise
            except Exception as error:  # such as a cast or a division that fails on these values
                cause = str(error)
            fault = BadFile(
                "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES",
                f"A row breaks the constraint {name}, CHECK ({condition})"
                f"{cause and f' ({cause})'}. {_REMEDY}",
            )
            fault.excerpt = cause
            raise fault
