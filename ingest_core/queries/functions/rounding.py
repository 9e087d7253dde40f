"""round, bround, floor and ceil."""

from functools import partial

from ingest_core.queries.casts import cast
from ingest_core.queries.coercion import NUMERIC, get_digits
from ingest_core.queries.expressions import Expression, get_category, get_duckdb_type, render
from ingest_core.queries.functions.registry import define, register
from ingest_core.schema.types import MAX_PRECISION, decimal


def _build_round(
    is_half_even: bool, value: Expression, digits: Expression | None = None
) -> Expression:
    """Spark rounds a DOUBLE's shortest decimal form, so 2.675 gives 2.68."""
    count = int(digits.constant or 0) if digits else 0
    category, type_ = get_category(value.type), value.type
    rounded = f"py_round_decimal(#0::VARCHAR, {count}, {is_half_even})"
    if category == "floating":
        if count >= 0 and not is_half_even:
            rounded = f"""CASE WHEN abs(#0) >= 1e-3 AND abs(#0) < 1e15
                THEN round(#0::VARCHAR::DECIMAL(38, 20), {count})::VARCHAR ELSE {rounded} END"""
        template = f"CASE WHEN isfinite(#0) THEN {rounded}::DOUBLE ELSE #0 END"
        return cast(render(template, "double", cast(value, "double")), type_)
    if category == "decimal":
        precision, scale = get_digits(type_)
        whole, scale = max(precision - scale + 1, 1 - count), max(0, min(scale, count))
        type_ = decimal(min(whole + scale, MAX_PRECISION), scale)
    if count >= 0 and (category == "integral" or not is_half_even):
        return cast(value, type_)
    return render(f"CAST({rounded} AS {get_duckdb_type(type_)})", type_, value)


def _round_decimal_to_integer(function: str, value: Expression) -> Expression:
    precision, scale = get_digits(value.type)
    type_ = decimal(precision - scale + 1, 0) if scale else value.type
    return render(f"CAST({function}(#0) AS {get_duckdb_type(type_)})", type_, value)


for _type in ("double", *NUMERIC):
    for _parameters in (_type, f"{_type} 'integer'"):
        register("round", _parameters)(partial(_build_round, False))
        register("bround", _parameters)(partial(_build_round, True))

for _function, _names in (("floor", "floor"), ("ceil", "ceil ceiling")):
    define(_names, "double", "long", f"CASE WHEN isnan(#0) THEN 0 ELSE {_function}(#0) END")
    define(_names, "integral", "long", "#0")
    register(_names, "decimal")(partial(_round_decimal_to_integer, _function))
define("rint", "double", "double", "CASE WHEN isfinite(#0) THEN round_even(#0, 0) ELSE #0 END")
