"""Comparisons, boolean operators and conditional functions."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

from ingest_core.queries.casts import cast
from ingest_core.queries.coercion import unify
from ingest_core.queries.expressions import Expression, bind, build_literal, build_null, render
from ingest_core.queries.functions.registry import call, define, register
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.ddl import type_text
from ingest_core.schema.types import VOID, Array, Map, Struct, Type, decimal


def _build_unified(template: str, result: str | None, *values: Expression) -> Expression:
    operands = unify(values)
    return render(template, result or operands[0].type, *operands)


def _build_variadic(function: str, *values: Expression) -> Expression:
    operands = unify(values)
    return Expression(f"{function}({', '.join(o.sql for o in operands)})", operands[0].type)


for _operator in ("=", "<>", "<", "<=", ">", ">="):
    register(_operator, "any any")(partial(_build_unified, f"#0 {_operator} #1", "boolean"))
register("<=> equal_null", "any any")(
    partial(_build_unified, "#0 IS NOT DISTINCT FROM #1", "boolean")
)
register("coalesce", "any any...")(partial(_build_variadic, "coalesce"))
register("nvl ifnull", "any any")(partial(_build_variadic, "coalesce"))
define("not", "boolean", "boolean", "NOT #0")
define("isnull", "any", "boolean", "#0 IS NULL")
define("isnotnull", "any", "boolean", "#0 IS NOT NULL")


def _build_extreme(function: str, *values: Expression) -> Expression:
    types = {value.type for value in values} - {VOID}
    if "string" in types and len(types) > 1:
        raise QueryFailed(f"{function} is not supported for STRING and another type together")
    return _build_variadic(function, *values)


for _name in ("greatest", "least"):
    register(_name, "any any any...")(partial(_build_extreme, _name))


def _build_connective(operator: str, *operands: Expression) -> Expression:
    """As in Spark, the right operand is evaluated only if the left one does not decide."""
    template = f"#0 {operator} #1"
    if "error(" in operands[1].sql:
        decisive = operator == "OR"
        template = f"CASE WHEN #0 = {decisive} THEN {decisive} ELSE {template} END"
    return render(template, "boolean", *operands)


register("and", "boolean boolean")(partial(_build_connective, "AND"))
register("or", "boolean boolean")(partial(_build_connective, "OR"))


@register("in", "any any any...")
def _build_in(*values: Expression) -> Expression:
    value, *candidates = unify(values)
    return Expression(f"({value.sql} IN ({', '.join(c.sql for c in candidates)}))", "boolean")


@register("between", "any any any")
def _build_between(value: Expression, low: Expression, high: Expression) -> Expression:
    return bind(value, lambda v: call("and", call(">=", v, low), call("<=", v, high)))


def build_case(branches: Sequence[Sequence[Expression]], default: Expression) -> Expression:
    """Each branch is a condition and its result."""
    *results, default = unify([*(result for _, result in branches), default])
    conditions = (call("boolean", condition) for condition, _ in branches)
    clauses = (f"WHEN {c.sql} THEN {r.sql}" for c, r in zip(conditions, results, strict=True))
    return Expression(f"(CASE {' '.join(clauses)} ELSE {default.sql} END)", default.type)


@register("if iff", "boolean any any")
def _build_if(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    return build_case([(condition, then)], otherwise)


@register("nvl2", "any any any")
def _build_nvl2(value: Expression, then: Expression, otherwise: Expression) -> Expression:
    return _build_if(call("isnotnull", value), then, otherwise)


@register("nullif", "any any")
def _build_nullif(value: Expression, other: Expression) -> Expression:
    return bind(value, lambda v: _build_if(call("=", v, other), build_null(), v))


register("nullifzero", "any")(lambda value: _build_nullif(value, build_literal(0)))
register("zeroifnull", "any")(lambda value: call("coalesce", value, build_literal(0)))


@register("decode", "any any any any...")
def _build_decode(value: Expression, *rest: Expression) -> Expression:
    default = rest[-1] if len(rest) % 2 else build_null()
    pairs = list(batched(rest[: len(rest) // 2 * 2], 2, strict=True))
    return bind(value, lambda v: build_case([(call("<=>", v, k), r) for k, r in pairs], default))


@register("typeof", "any")
def _build_typeof(value: Expression) -> Expression:
    return build_literal(format_spark_type(value.type))


def format_spark_type(type_: Type) -> str:
    match type_:
        case Struct(fields):
            return f"struct<{','.join(f'{f.name}:{format_spark_type(f.type)}' for f in fields)}>"
        case Array(element):
            return f"array<{format_spark_type(element)}>"
        case Map(key, value):
            return f"map<{format_spark_type(key)},{format_spark_type(value)}>"
    return type_text(type_).lower()


CAST_FUNCTIONS = {
    "tinyint": "byte",
    "smallint": "short",
    "int": "integer",
    "bigint": "long",
    **{name: name for name in ("float", "double", "string", "boolean", "binary")},
    "date": "date",
    "timestamp": "timestamp",
    "decimal": decimal(10, 0),
}
for _name, _type in CAST_FUNCTIONS.items():
    register(_name, "any")(partial(cast, target=_type))
