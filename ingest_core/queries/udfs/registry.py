"""Register Python functions with DuckDB, under their names with the prefix `py_`."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, get_args

import duckdb
import pyarrow as pa

_TYPES: dict[Any, tuple[str, pa.DataType]] = {
    str: ("VARCHAR", pa.string()),
    bytes: ("BLOB", pa.binary()),
    bool: ("BOOLEAN", pa.bool_()),
    int: ("BIGINT", pa.int64()),
    float: ("DOUBLE", pa.float64()),
    list[str]: ("VARCHAR[]", pa.list_(pa.string())),
}
_UDFS: dict[str, Callable[..., Any]] = {}


def udf[Function: Callable[..., Any]](function: Function) -> Function:
    """The annotations give the SQL types. A row with a null argument gives null."""
    _UDFS[f"py_{function.__name__}"] = function
    return function


def create_functions(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Create the functions that `sql` calls."""
    for name in _UDFS.keys() & set(re.findall(r"\bpy_\w+", sql)):
        annotations = inspect.get_annotations(_UDFS[name])
        result = annotations.pop("return")
        sql_type, arrow_type = _TYPES.get(result) or _TYPES[get_args(result)[0]]
        create_function: Callable[..., object] = connection.create_function
        create_function(
            name,
            _vectorize(_UDFS[name], arrow_type),
            [_TYPES[annotation][0] for annotation in annotations.values()],
            sql_type,
            type="arrow",
            null_handling="special",
        )


def _vectorize(function: Callable[..., Any], result: pa.DataType) -> Callable[..., pa.Array]:
    @wraps(function)
    def apply(*columns: pa.ChunkedArray) -> pa.Array:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return pa.array([None if None in row else function(*row) for row in rows], result)

    return apply
