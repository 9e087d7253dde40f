"""Spark's number and interval literals, and its type names."""

import re
from decimal import Decimal

from sqlglot import exp

from ingest_core.queries.expressions import (
    DAY_INTERVAL,
    INTERVAL,
    MICROSECONDS_PER_DAY,
    MONTH_INTERVAL,
    Expression,
    build_literal,
    get_duckdb_type,
)
from ingest_core.queries.functions.datetimes import MICROSECONDS_PER_UNIT, MONTHS_PER_UNIT
from ingest_core.queries.parsing import DATABRICKS, unsupported
from ingest_core.schema.types import MAX_PRECISION, Array, Field, Map, Struct, Type, decimal

_TYPES = {
    **dict.fromkeys((exp.DType.TEXT, exp.DType.VARCHAR, exp.DType.CHAR), "string"),
    **dict.fromkeys((exp.DType.TIMESTAMPTZ, exp.DType.TIMESTAMPLTZ), "timestamp"),
    exp.DType.TINYINT: "byte",
    exp.DType.SMALLINT: "short",
    exp.DType.INT: "integer",
    exp.DType.BIGINT: "long",
    exp.DType.FLOAT: "float",
    exp.DType.DOUBLE: "double",
    exp.DType.BOOLEAN: "boolean",
    exp.DType.BINARY: "binary",
    exp.DType.DATE: "date",
    exp.DType.TIMESTAMPNTZ: "timestamp_ntz",
}


def convert_type(node: exp.Expr) -> Type:
    parameters = node.expressions
    match node.this, parameters:
        case exp.DType.ARRAY, [element]:
            return Array(convert_type(element))
        case exp.DType.MAP, [key, value]:
            return Map(convert_type(key), convert_type(value))
        case exp.DType.STRUCT, [_, *_] if all(p.args.get("kind") for p in parameters):
            return Struct(tuple(Field(p.name, convert_type(p.args["kind"])) for p in parameters))
        case exp.DType.DECIMAL, _ if all(p.name.isdecimal() for p in parameters):
            precision, scale, *_ = (
                [*(int(p.name) for p in parameters), 0] if parameters else (10, 0)
            )
            if max(1, scale) <= precision <= MAX_PRECISION:
                return decimal(precision, scale)
        case exp.DType() as kind, _ if kind in _TYPES:
            return _TYPES[kind]
    raise unsupported(f"CAST to {node.sql(DATABRICKS)[:100]}", "Use a type that Delta stores")


def parse_number(text: str) -> Expression:
    if re.fullmatch(r"-?\d+", text) and -(2**63) <= int(text) < 2**63:
        return build_literal(int(text))
    type_ = "double"
    if "e" not in text.lower():
        _, digits, exponent = Decimal(text).as_tuple()
        type_ = decimal(max(len(digits), -int(exponent)), -int(exponent))
    return Expression(f"CAST('{text}' AS {get_duckdb_type(type_)})", type_, is_atomic=True)


def parse_interval(node: exp.Interval) -> Expression:
    unit = node.text("unit").lower().removesuffix("s")
    pattern = r"[+-]?\d+(\.\d{1,6})?" if unit == "second" else r"[+-]?\d+"
    is_known = unit in MICROSECONDS_PER_UNIT or unit in ("year", "month")
    if not (is_known and isinstance(node.this, exp.Literal) and re.fullmatch(pattern, node.name)):
        raise unsupported(node.sql(DATABRICKS)[:100], "Write a number and a unit: INTERVAL 2 DAYS")
    count = int(Decimal(node.name) * (MICROSECONDS_PER_UNIT | MONTHS_PER_UNIT)[unit])
    type_ = MONTH_INTERVAL if unit in MONTHS_PER_UNIT else INTERVAL
    if unit in ("day", "week"):
        count, type_ = count // MICROSECONDS_PER_DAY, DAY_INTERVAL
    return Expression(f"CAST({count} AS BIGINT)", type_, count, is_atomic=True)
