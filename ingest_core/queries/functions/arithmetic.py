"""Arithmetic operators and mathematical functions."""

from functools import partial
from itertools import count

from ingest_core.queries.casts import cast
from ingest_core.queries.coercion import NUMERIC, get_digits, unify
from ingest_core.queries.expressions import (
    Expression,
    bind,
    describe_type,
    get_category,
    get_duckdb_type,
    render,
    require_result,
)
from ingest_core.queries.functions.registry import define, register
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.types import MAX_PRECISION, decimal

_MIN_ADJUSTED_SCALE = 6
_CALL_NUMBERS = count()
_NAMES = {
    "+": "try_add",
    "-": "try_subtract",
    "*": "try_multiply",
    "/": "try_divide",
    "%": "try_mod",
}


def calculate(
    operator: str, left: Expression, right: Expression, is_try: bool = False
) -> Expression:
    """Overflow and division by zero raise an error, or give null if `is_try`."""
    left, right = _coerce_operands(operator, left, right)
    message = f"Overflow or division by zero in the operator {operator}"

    def build(a: Expression, b: Expression) -> Expression:
        result = _calculate_or_null(operator, a, b)
        template = "#2" if is_try else require_result("#2", message, 2)
        return render(template, result.type, a, b, result)

    return bind(left, lambda a: bind(right, partial(build, a)))


def _coerce_operands(operator: str, left: Expression, right: Expression) -> list[Expression]:
    categories = {get_category(left.type), get_category(right.type)}
    if not categories & {*NUMERIC}:
        types = f"{describe_type(left.type)}, {describe_type(right.type)}"
        raise QueryFailed(f"{operator} is not supported for ({types}). CAST its operands")
    if "decimal" in categories and categories <= {"decimal", "integral"}:
        return [_convert_to_decimal(left), _convert_to_decimal(right)]
    operands = unify([left, right])
    if operator == "/" and get_category(operands[0].type) != "decimal":
        return [cast(operand, "double") for operand in operands]
    if operator == "div" and get_category(operands[0].type) == "floating":
        raise QueryFailed("div is not supported for FLOAT or DOUBLE. CAST its operands")
    return [cast(operand, "long") if operator == "div" else operand for operand in operands]


def _convert_to_decimal(value: Expression) -> Expression:
    if isinstance(value.constant, int):  # Spark gives an integer literal the least precision
        return cast(value, decimal(len(str(abs(value.constant))), 0))
    return cast(value, decimal(*get_digits(value.type)))


def _calculate_or_null(operator: str, a: Expression, b: Expression) -> Expression:
    if get_category(a.type) == "decimal":
        return _calculate_decimal(operator, a, b)
    templates = {
        "/": "#0 / nullif(#1, 0)",
        "div": "TRY(#0 // nullif(#1, 0))",
        "%": "#0 % nullif(#1, 0)",
    }
    if get_category(a.type) == "integral":  # the least integer % -1 overflows in DuckDB
        templates["%"] = f"CASE WHEN #1 = -1 THEN #0 - #0 ELSE {templates['%']} END"
    template = templates.get(operator, f"TRY(#0 {operator} #1)")
    return render(f"CAST({template} AS {get_duckdb_type(a.type)})", a.type, a, b)


def _calculate_decimal(operator: str, a: Expression, b: Expression) -> Expression:
    (precision_a, scale_a), (precision_b, scale_b) = get_digits(a.type), get_digits(b.type)
    whole_a, whole_b = precision_a - scale_a, precision_b - scale_b
    whole, scale = {
        "*": (whole_a + whole_b + 1, scale_a + scale_b),
        "/": (whole_a + scale_b, max(_MIN_ADJUSTED_SCALE, scale_a + precision_b + 1)),
        "%": (min(whole_a, whole_b), max(scale_a, scale_b)),
        "div": (MAX_PRECISION, 0),
    }.get(operator, (max(whole_a, whole_b) + 1, max(scale_a, scale_b)))
    is_exact = operator in "+-*" and whole + scale <= MAX_PRECISION
    scale = min(scale, max(MAX_PRECISION - whole, _MIN_ADJUSTED_SCALE))
    type_ = "long" if operator == "div" else decimal(min(whole + scale, MAX_PRECISION), scale)
    if is_exact:
        sql = f"#0::DECIMAL({whole + scale}, {scale_a}) {operator} #1"
    else:
        sql = f"py_calculate_decimal('{operator}', #0::VARCHAR, #1::VARCHAR, {scale})"
    return render(f"TRY_CAST({sql} AS {get_duckdb_type(type_)})", type_, a, b)


for _operator, _try_name in _NAMES.items():
    register(_operator, "number number")(partial(calculate, _operator))
    register(_try_name, "number number")(partial(calculate, _operator, is_try=True))
register("mod", "number number")(partial(calculate, "%"))
register("div", "number number")(partial(calculate, "div"))


@register("pmod", "number number")
def _build_positive_modulo(dividend: Expression, divisor: Expression) -> Expression:
    def build(modulus: Expression, remainder: Expression) -> Expression:
        shifted = cast(calculate("%", calculate("+", remainder, modulus), modulus), remainder.type)
        return render("CASE WHEN #0 < 0 THEN #1 ELSE #0 END", remainder.type, remainder, shifted)

    return bind(divisor, lambda b: bind(calculate("%", dividend, b), partial(build, b)))


def _build_random(sql: str, type_: str) -> Expression:
    """Equal SQL shares a variable, so the comment keeps `rand() - rand()` from being 0."""
    return Expression(f"({sql} /* {next(_CALL_NUMBERS)} */)", type_)


register("rand random", "")(partial(_build_random, "random()", "double"))
register("uuid", "")(partial(_build_random, "uuid()::VARCHAR", "string"))


def _build_bitwise(template: str, left: Expression, right: Expression) -> Expression:
    operands = unify([left, right])
    return render(template, operands[0].type, *operands)


for _operator, _template in {"&": "#0 & #1", "|": "#0 | #1", "^": "xor(#0, #1)"}.items():
    register(_operator, "integral integral")(partial(_build_bitwise, _template))
define("~", "integral", None, "~#0")
for _type, _bits in (("integer", 32), ("long", 64)):
    _SHIFTED = f"((#0::HUGEINT * (1::HUGEINT << (#1 & {_bits - 1})) + {2 ** (_bits - 1)}::HUGEINT)"
    _WRAPPED = f"{_SHIFTED} & {2**_bits - 1}::HUGEINT) - {2 ** (_bits - 1)}::HUGEINT"
    define("shiftleft", f"{_type} integer", _type, _WRAPPED)
    define("shiftright", f"{_type} integer", _type, f"#0 >> (#1 & {_bits - 1})")

for _type in ("double", *NUMERIC):
    define("abs", _type, None, "abs(#0)")
    define("negative", _type, None, "-#0")
    define("positive", _type, None, "#0")

define("sign signum", "double", "double", "CASE WHEN isnan(#0) OR #0 = 0 THEN #0 ELSE sign(#0) END")
define("sqrt", "double", "double", "CASE WHEN #0 < 0 THEN 'NaN'::DOUBLE ELSE sqrt(#0) END")
define("exp", "double", "double", "py_exp(#0)")
define("ln log", "double", "double", "CASE WHEN #0 > 0 THEN py_log(#0) END")
define("log2", "double", "double", "CASE WHEN #0 > 0 THEN py_log(#0) / ln(2) END")
define("log10", "double", "double", "CASE WHEN #0 > 0 THEN py_log10(#0) END")
define("log", "double double", "double", "if(#0 > 0 AND #1 > 0, py_log(#1) / py_log(#0), NULL)")
define("power pow", "double double", "double", "py_power(#0, #1)")
define("degrees", "double", "double", "#0 * (180 / pi())")
define("radians", "double", "double", "#0 * (pi() / 180)")
define("pi", "", "double", "pi()")
define("e", "", "double", "2.718281828459045e0")
define("isnan", "double", "boolean", "coalesce(isnan(#0), false)")
define("nanvl", "double double", "double", "CASE WHEN isnan(#0) THEN #1 ELSE #0 END")
