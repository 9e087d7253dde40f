"""Read a transform's input with the table's types, so that inference alters no value on the way."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ingest_core.engine.functions import function_of
from ingest_core.engine.work import own_columns
from ingest_core.options import Options
from ingest_core.schema.merge import Path, can_widen
from ingest_core.schema.types import Array, Origin, Struct, Type, settle


class _Target(NamedTuple):
    """The table's type for an input value that a query passes through."""

    path: Path
    type: Type
    generator_count: int
    """How many of the arrays on `path` the query explodes."""
    is_computed_with: bool


def adopt_table_types(options: Options, schema: Struct, table: Struct) -> Struct:
    """Retype `schema`, the transform's input.

    A value that a query passes through gets the type of its column in `table`. Any other newly
    inferred scalar is text if `table` has a STRING of that name.
    """
    schema = _keep_source_text(schema, table)
    for target in _find_targets(options, schema, table) if options.transform.is_query else ():
        schema = _retype_field(schema, target, options.widens_types)
    return schema


def _keep_source_text[T: Type](type_: T, table_type: Type | None) -> T:
    if isinstance(type_, Array) and isinstance(table_type, Array):
        return replace(type_, element=_keep_source_text(type_.element, table_type.element))
    if not (isinstance(type_, Struct) and isinstance(table_type, Struct)):
        return type_
    fields = []
    for field in type_.fields:
        column_type = column.type if (column := table_type.get(field.name)) else None
        is_scalar = isinstance(field.type, str) and field.type != "binary"
        if column_type == "string" and is_scalar and field.origin is Origin.GUESSED:
            fields.append(replace(field, type="string", origin=Origin.DECLARED))
        else:
            fields.append(replace(field, type=_keep_source_text(field.type, column_type)))
    return replace(type_, fields=tuple(fields))


def _find_targets(options: Options, schema: Struct, table: Struct) -> Iterator[_Target]:
    """Those of type STRING come last, so that they win if a value feeds two columns."""
    query = function_of(options, "transform")
    from ingest_core.queries.batches import BatchQuery
    from ingest_core.queries.parsing import QueryFailed

    assert isinstance(query, BatchQuery)
    with suppress(QueryFailed):  # a column that it reads may be yet to come
        plan = query.create_plan(Struct((*settle(schema).fields, *own_columns(options).fields)))
        reads = {read.origin.path for read in (*plan.find_output_reads(), *plan.find_row_reads())}
        columns = filter(None, map(table.get, plan.outputs))
        names = {name.lower(): name for name in plan.outputs}
        for column in sorted(columns, key=lambda column: column.type == "string"):
            with suppress(QueryFailed):
                if origin := plan.get_origin(names[column.name.lower()]):
                    is_read = any(a[: len(origin.path)] == origin.path[: len(a)] for a in reads)
                    yield _Target(origin.path, column.type, len(origin.generators), is_read)


def _retype_field(struct: Struct, target: _Target, may_widen: bool) -> Struct:
    if (field := struct.get(target.path[0])) is None:
        return struct
    type_ = _retype(field.type, target._replace(path=target.path[1:]), may_widen)
    is_unchanged = type_ == field.type and field.origin is not Origin.GUESSED
    new = replace(field, type=type_, origin=field.origin if is_unchanged else Origin.DECLARED)
    return Struct(tuple(new if other is field else other for other in struct.fields))


def _retype(type_: Type, target: _Target, may_widen: bool) -> Type:
    match type_, target.type:
        case Array(element), _ if target.generator_count:
            inner = target._replace(generator_count=target.generator_count - 1)
            return replace(type_, element=_retype(element, inner, may_widen))
        case Array(element), Array(column_element):
            inner = target._replace(type=column_element)
            return replace(type_, element=_retype(element, inner, may_widen))
        case Struct() as struct, _ if target.path:
            return _retype_field(struct, target, may_widen)
        case Struct() as struct, Struct(columns):
            for column in columns:
                inner = target._replace(path=(column.name,), type=column.type)
                struct = _retype_field(struct, inner, may_widen)
            return struct
    is_scalar = isinstance(type_, str) and type_ != "string" and isinstance(target.type, str)
    if target.path or target.generator_count or (target.is_computed_with and not is_scalar):
        return type_  # the query relies on its structure, or on its source text
    return type_ if may_widen and can_widen(target.type, type_) else target.type
