"""Run SQL on Arrow tables, in a DuckDB that can reach nothing else."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import duckdb
import pyarrow as pa

from ingest_core.queries.expressions import DAY_INTERVAL, INTERVAL, MONTH_INTERVAL
from ingest_core.queries.parsing import QueryFailed
from ingest_core.queries.udfs import create_functions
from ingest_core.schema.arrow import struct_from_arrow, to_arrow
from ingest_core.schema.types import VOID, Array, Map, Struct, Type, settle
from ingest_core.storage.internal_errors import to_internal_error

_SETTINGS: dict[str, str | bool] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "python_enable_replacements": False,
    # The first would evaluate an expression that a condition guards. The second would also
    # leave comparisons to Arrow, which orders NaN differently.
    "disabled_optimizers": "common_subexpressions,filter_pushdown",
}


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=dict(_SETTINGS))


def execute(
    sql: str, tables: Mapping[str, pa.Table], columns: Sequence[tuple[str, Type]]
) -> pa.Table:
    """`columns` are the names and types of the result. Raises `QueryFailed`."""
    try:
        with closing(connect()) as connection:
            create_functions(connection, sql)
            for name, table in tables.items():
                schema = settle(struct_from_arrow(table.schema))
                naive = _replace_scalar(schema, "timestamp", "timestamp_ntz")
                connection.register(name, table.cast(pa.schema(to_arrow(naive))))
            result = connection.sql(sql).to_arrow_table()
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except (duckdb.InternalException, duckdb.FatalException) as error:
        raise to_internal_error(error, {}, hide_message=True) from None
    except duckdb.Error as error:
        message = str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")
        raise QueryFailed(message.rstrip("."), is_value_free=f"error('{message}')" in sql) from None
    pairs = zip(result.columns, columns, strict=True)
    arrays = [_convert(array, type_) for array, (_, type_) in pairs]
    return pa.table(arrays, names=[name for name, _ in columns])


def _convert(array: pa.ChunkedArray, type_: Type) -> pa.ChunkedArray:
    if type_ in (DAY_INTERVAL, MONTH_INTERVAL):
        raise QueryFailed("A column cannot be an interval of days or months. Use datediff")
    if type_ == INTERVAL:
        return array.cast(pa.duration("us"))
    if type_ == VOID:
        return pa.chunked_array([pa.nulls(len(array))])
    return array.cast(to_arrow(_replace_scalar(type_, VOID, "string")))


def _replace_scalar(type_: Type, old: str, new: str) -> Type:
    match type_:
        case Struct(fields):
            return Struct(tuple(replace(f, type=_replace_scalar(f.type, old, new)) for f in fields))
        case Array(element):
            return Array(_replace_scalar(element, old, new))
        case Map(key, value):
            return Map(_replace_scalar(key, old, new), _replace_scalar(value, old, new))
    return new if type_ == old else type_
