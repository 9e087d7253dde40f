"""The wider type that a settled column needs for its new values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import valid
from ingest_core.schema.columns import RawColumn
from ingest_core.schema.merge import can_widen, widening_digits
from ingest_core.schema.types import INTEGER_DIGITS, MAX_PRECISION, decimal


def widened(type_: str, column: RawColumn, lenient: bool) -> str:
    """Values that no permitted type holds have no say, and are rescued."""
    if column.has_types:
        seen = column.first_guess()
        if not isinstance(seen, str) or seen == type_ or can_widen(seen, type_):
            return type_
        if can_widen(type_, seen):
            return seen
        if seen == "float" and can_widen(type_, "double"):
            return "double"
        digits = widening_digits(seen)
        return _decimal(type_, digits[0] - digits[1], digits[1]) if digits else type_
    if type_ != "float" and not widening_digits(type_):
        return type_
    misfits = column.filled & ~valid(column.scalars(type_, lenient))
    if not misfits.any():
        return type_
    if type_ == "float":
        return "double" if valid(column.scalars("double", lenient))[misfits].any() else type_
    numbers = column.numbers(lenient).values.filter(misfits)
    parts = pc.extract_regex(numbers, r"^\s*-?(?P<whole>0|[1-9]\d*|)(?:\.(?P<part>\d+))?\s*$")
    whole, scale = (pc.binary_length(part).to_numpy() for part in parts.drop_null().flatten())
    precision, places = widening_digits(type_) or (0, 0)
    fits = np.maximum(whole, precision - places) + np.maximum(scale, places) <= MAX_PRECISION
    fits &= (whole + scale > 0) & (whole + scale[fits].max(initial=0) <= MAX_PRECISION)
    if not fits.any():
        return type_
    if type_ in INTEGER_DIGITS and not scale[fits].any():
        wanted = pa.array(misfits)
        for wider in (name for name in INTEGER_DIGITS if can_widen(type_, name)):
            if len(column.scalars(wider, lenient).filter(wanted).drop_null()) == fits.sum():
                return wider
    return _decimal(type_, int(whole[fits].max()), int(scale[fits].max()))


def _decimal(type_: str, whole: int, scale: int) -> str:
    if not (digits := widening_digits(type_)):
        return type_
    whole, scale = max(whole, digits[0] - digits[1]), max(scale, digits[1])
    return decimal(whole + scale, scale) if whole + scale <= MAX_PRECISION else type_
