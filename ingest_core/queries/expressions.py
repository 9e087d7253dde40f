"""DuckDB expressions that carry their Spark type, and the templates that compose them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple
from zlib import crc32

from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.ddl import type_text
from ingest_core.schema.types import (
    FLOATS,
    INTEGER_DIGITS,
    VOID,
    Array,
    Map,
    Struct,
    Type,
    precision_and_scale,
)

# Intervals are integers in DuckDB. They count microseconds, days and months.
INTERVAL, DAY_INTERVAL, MONTH_INTERVAL = "interval", "day_interval", "month_interval"
LAMBDA = "lambda"
MICROSECONDS_PER_DAY = 86_400_000_000
_DUCKDB_TYPES = {
    "string": "VARCHAR",
    "binary": "BLOB",
    "byte": "TINYINT",
    "short": "SMALLINT",
    "long": "BIGINT",
    "timestamp_ntz": "TIMESTAMP",  # so is "timestamp", as the session time zone is UTC
    VOID: "INTEGER",
    INTERVAL: "BIGINT",
    DAY_INTERVAL: "BIGINT",
    MONTH_INTERVAL: "BIGINT",
}
_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|#(\d+)""")


class Origin(NamedTuple):
    """The input value that an expression passes through unchanged."""

    path: tuple[str, ...]
    """Lower-case column and field names. An array adds no step."""
    generators: tuple[int, ...] = ()
    """The generators that choose one element of the arrays on `path`, outermost first."""


@dataclass(frozen=True)
class Expression:
    sql: str
    type: Type
    constant: str | int | None = None
    """The value of a string, integer or interval literal."""
    is_atomic: bool = False
    """True for a literal, column or variable, which is cheap to repeat."""
    origin: Origin | None = None
    apply: Callable[..., Expression] | None = None
    """For a lambda: compiles its body for the given arguments."""


def render(template: str, type_: Type, *arguments: Expression) -> Expression:
    """Substitute `arguments` for #0, #1 and so on. A repeated argument is evaluated once."""
    uses = Counter(int(index) for index in _PLACEHOLDER.findall(template) if index)
    for index, argument in enumerate(arguments):
        if uses[index] > 1 and not argument.is_atomic:
            before, after = arguments[:index], arguments[index + 1 :]
            variable = create_variable(argument, argument.type)
            return _bind(argument, variable, render(template, type_, *before, variable, *after))
    sql = _PLACEHOLDER.sub(lambda m: arguments[int(m[1])].sql if m[1] else m[0], template)
    return Expression(f"({sql})", type_)


def bind(value: Expression, build_body: Callable[[Expression], Expression]) -> Expression:
    """Evaluate `value` once, and pass it to `build_body` as a variable."""
    if value.is_atomic:
        return build_body(value)
    variable = create_variable(value, value.type)
    return _bind(value, variable, build_body(variable))


def _bind(value: Expression, variable: Expression, body: Expression) -> Expression:
    sql = f"list_transform([{value.sql}], lambda {variable.sql}: {body.sql})[1]"
    return Expression(sql, body.type)


def create_variable(source: Expression, type_: Type, prefix: str = "v") -> Expression:
    """The name depends on `source` alone, so equal expressions have equal SQL in GROUP BY."""
    return Expression(f"{prefix}{crc32(source.sql.encode())}", type_, is_atomic=True)


def map_elements(array: Expression, convert: Callable[[Expression], Expression]) -> Expression:
    element = create_variable(array, get_element_type(array), "e")
    body = convert(element)
    sql = f"list_transform({array.sql}, lambda {element.sql}: {body.sql})"
    return Expression(sql, Array(body.type))


def get_element_type(array: Expression) -> Type:
    assert isinstance(array.type, Array)
    return array.type.element


def get_field(value: Expression, name: str) -> Expression:
    """Spark's `value.name`, for a struct, an array of structs or a map."""
    origin = value.origin and value.origin._replace(path=(*value.origin.path, name.lower()))
    if isinstance(value.type, Array):
        return replace(map_elements(value, lambda element: get_field(element, name)), origin=origin)
    if isinstance(value.type, Map) and value.type.key == "string":
        return render("map_extract_value(#0, #1)", value.type.value, value, build_literal(name))
    if not (isinstance(value.type, Struct) and (field := value.type.get(name))):
        raise QueryFailed(f"A value of type {describe_type(value.type)} has no field {name}")
    sql = f"struct_extract({value.sql}, {quote_string(field.name)})"
    return Expression(sql, field.type, is_atomic=value.is_atomic, origin=origin)


def build_literal(value: str | int) -> Expression:
    if isinstance(value, str):
        return Expression(quote_string(value), "string", value, is_atomic=True)
    type_ = "integer" if -(2**31) <= value < 2**31 else "long"
    return Expression(f"CAST({value} AS {get_duckdb_type(type_)})", type_, value, is_atomic=True)


def build_null(type_: Type = VOID) -> Expression:
    return Expression(f"CAST(NULL AS {get_duckdb_type(type_)})", type_, is_atomic=True)


def propagate_nulls(template: str, argument_count: int) -> str:
    """A template that gives null if any of the first `argument_count` arguments is null."""
    condition = " OR ".join(f"#{index} IS NULL" for index in range(argument_count))
    return f"CASE WHEN {condition} THEN NULL ELSE {template} END"


def require_result(template: str, message: str, argument_count: int = 1) -> str:
    """A template that raises `message` where `template` turns non-null arguments into null."""
    return propagate_nulls(f"coalesce({template}, error({quote_string(message)}))", argument_count)


def quote_string(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def get_duckdb_type(type_: Type) -> str:
    match type_:
        case Struct(fields):
            members = (f"{quote_identifier(f.name)} {get_duckdb_type(f.type)}" for f in fields)
            return f"STRUCT({', '.join(members)})"
        case Array(element):
            return f"{get_duckdb_type(element)}[]"
        case Map(key, value):
            return f"MAP({get_duckdb_type(key)}, {get_duckdb_type(value)})"
    return _DUCKDB_TYPES.get(type_, type_.upper())


def get_category(type_: Type) -> str:
    """One of integral, floating, decimal, struct, array and map, or else the type's name."""
    if not isinstance(type_, str):
        return type(type_).__name__.lower()
    if type_ in INTEGER_DIGITS:
        return "integral"
    return "floating" if type_ in FLOATS else "decimal" if precision_and_scale(type_) else type_


def describe_type(type_: Type) -> str:
    """For error messages. It omits nested field names, which may come from a file."""
    return type_text(type_) if isinstance(type_, str) else get_category(type_).upper()
