"""Decimals of over 38 digits, which Delta can hold only as text."""

import pyarrow as pa
import pyarrow.compute as pc

MAX_SCALE = 16_383
"""PostgreSQL's limit. A value's text is at least as long as its scale."""


def format_unscaled_bytes(content: bytes, scale: int) -> str:
    """`content` is a big-endian two's complement integer."""
    unscaled = int.from_bytes(content, signed=True)
    digits = str(abs(unscaled)).zfill(scale + 1)
    return "-" * (unscaled < 0) + (f"{digits[:-scale]}.{digits[-scale:]}" if scale else digits)


def format_decimal256(array: pa.Array) -> pa.Array:
    """Arrow's own cast writes small values with an exponent, such as 0E-38."""
    scale = array.type.scale
    text = array.view(pa.decimal256(76, 0)).cast(pa.string())
    if not scale:
        return text
    digits = pc.utf8_lpad(pc.utf8_ltrim(text, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(text, "-"), "-", "")
    return pc.binary_join_element_wise(
        sign, pc.binary_replace_slice(digits, -scale, -scale, "."), ""
    )
