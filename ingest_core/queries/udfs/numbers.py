"""Parse, format and round numbers as Java does. Decimals travel as text."""

import math
import re
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal

import numpy as np

from ingest_core.queries import strict_math
from ingest_core.queries.udfs.registry import udf

BLANKS = "".join(map(chr, range(0x21)))
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,9})?", re.ASCII)
_HALF_UP = Context(prec=400, rounding=ROUND_HALF_UP, traps=[])
_OPERATIONS = {
    "+": _HALF_UP.add,
    "-": _HALF_UP.subtract,
    "*": _HALF_UP.multiply,
    "/": _HALF_UP.divide,
    "%": _HALF_UP.remainder,
    "div": _HALF_UP.divide_int,
}

udf(strict_math.exp)
udf(strict_math.log)
udf(strict_math.log10)
udf(strict_math.power)


def _quantize(value: Decimal, scale: int, is_half_even: bool = False) -> str | None:
    rounding = ROUND_HALF_EVEN if is_half_even else ROUND_HALF_UP
    rounded = value.quantize(Decimal(1).scaleb(-scale), rounding, _HALF_UP)
    return format(_HALF_UP.plus(rounded), "f") if rounded.is_finite() else None


@udf
def round_decimal(text: str, scale: int, is_half_even: bool) -> str | None:
    text = text.strip(BLANKS)
    return _quantize(Decimal(text), scale, is_half_even) if _NUMBER.fullmatch(text) else None


@udf
def calculate_decimal(operator: str, left: str, right: str, scale: int) -> str | None:
    return _quantize(_OPERATIONS[operator](Decimal(left), Decimal(right)), scale)


@udf
def normalize_float(text: str) -> str | None:
    text = text.strip(BLANKS)
    if re.fullmatch(r"(?i:[+-]?inf(inity)?|nan)|[+-]NaN", text):
        return str(float(text))
    number = text[:-1] if text.endswith(tuple("dDfF")) else text
    return str(float(number)) if _NUMBER.fullmatch(number) else None


@udf
def format_float(value: float, is_single: bool) -> str:
    """`Double.toString` or `Float.toString` of Java 17."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    number = Decimal(str(np.float32(value) if is_single else value))
    if number == 0 or Decimal("0.001") <= abs(number) < 10**7:
        return str(float(number))
    if value.is_integer() and abs(value) < 2**63:  # it keeps more digits than the shortest form
        spare_bits = int(value).bit_length() - (24 if is_single else 53) - 2
        spare_digits = len(str(2 ** max(spare_bits, 0))) - 1
        number = Decimal(_quantize(Decimal(value), -spare_digits) or 0)
    mantissa, _, exponent = format(number.normalize(), "e").partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}E{int(exponent)}"


@udf
def format_decimal(text: str) -> str:
    """Java's `BigDecimal.toString`, which has an exponent for a tiny value."""
    return str(Decimal(text))


@udf
def format_fixed(value: float, digits: int) -> str:
    if not math.isfinite(value):
        return format_float(value, is_single=False)
    sign = "-" * (math.copysign(1, value) < 0)
    return f"{sign}{_quantize(Decimal(str(abs(value))), digits)}"


@udf
def format_number(text: str, digits: int, is_double: bool) -> str | None:
    if digits < 0:
        return None
    if not math.isfinite(value := float(text)):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    # The exact binary value decides a tie, but digits beyond the shortest form are zeros.
    is_rounded = is_double and -int(Decimal(text).as_tuple().exponent) > digits
    return format(value if is_rounded else Decimal(text), f",.{digits}f")
