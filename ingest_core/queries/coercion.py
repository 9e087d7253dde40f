"""Spark's ANSI rules for the common type of several values."""

from collections.abc import Sequence
from functools import reduce

from ingest_core.queries.casts import cast
from ingest_core.queries.expressions import (
    DAY_INTERVAL,
    INTERVAL,
    MICROSECONDS_PER_DAY,
    Expression,
    describe_type,
    get_category,
    render,
)
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.types import (
    INTEGER_DIGITS,
    MAX_PRECISION,
    VOID,
    Array,
    Field,
    Map,
    Struct,
    Type,
    decimal,
    precision_and_scale,
)

NUMERIC = ("integral", "floating", "decimal")
DATETIME = ("date", "timestamp_ntz", "timestamp")
_STRING_PROMOTIONS = {"integral": "long", "floating": "double", "decimal": "double"}
_DECIMAL_DIGITS = INTEGER_DIGITS | {"long": 20}


def unify(values: Sequence[Expression]) -> list[Expression]:
    """Cast `values` to their common type."""
    if {value.type for value in values} == {INTERVAL, DAY_INTERVAL}:
        return list(map(convert_to_microseconds, values))
    types: list[Type] = [VOID, *(value.type for value in values)]
    common = reduce(find_common_type, types)
    return [cast(value, common) for value in values]


def find_common_type(first: Type, second: Type) -> Type:
    if first == second or second == VOID:
        return first
    if first == VOID:
        return second
    match first, second:
        case Array(), Array():
            return Array(find_common_type(first.element, second.element))
        case Map(), Map():
            key = find_common_type(first.key, second.key)
            return Map(key, find_common_type(first.value, second.value))
        case Struct(), Struct() if _get_names(first) == _get_names(second):
            pairs = zip(first.fields, second.fields, strict=True)
            return Struct(tuple(Field(a.name, find_common_type(a.type, b.type)) for a, b in pairs))
        case str(), str() if common := _find_common_scalar(first, second):
            return common
    raise QueryFailed(f"{describe_type(first)} and {describe_type(second)} have no common type")


def _get_names(struct: Struct) -> list[str]:
    return [field.name.lower() for field in struct.fields]


def _find_common_scalar(first: str, second: str) -> str | None:
    categories = {get_category(first), get_category(second)}
    if "string" in categories:
        other = second if first == "string" else first
        return _STRING_PROMOTIONS.get(get_category(other), other)
    if categories <= {*DATETIME}:
        return max(first, second, key=DATETIME.index)
    if not categories <= {*NUMERIC}:
        return None
    if "floating" in categories:
        return "double"
    if categories == {"integral"}:
        return max(first, second, key=INTEGER_DIGITS.__getitem__)
    (precision_a, scale_a), (precision_b, scale_b) = get_digits(first), get_digits(second)
    integer_digits = max(precision_a - scale_a, precision_b - scale_b)
    scale = min(max(scale_a, scale_b), MAX_PRECISION - integer_digits)
    return decimal(integer_digits + scale, scale)


def get_digits(type_: Type) -> tuple[int, int]:
    """The precision and scale of a decimal type, or of the one that holds an integral type."""
    return precision_and_scale(type_) or (_DECIMAL_DIGITS[str(type_)], 0)


def convert_to_microseconds(interval: Expression) -> Expression:
    if interval.type == INTERVAL:
        return interval
    return render(f"#0 * {MICROSECONDS_PER_DAY}", INTERVAL, interval)
