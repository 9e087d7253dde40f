"""Read typed values from columns of text, exactly or not at all.

Text that does not spell a value of the type becomes null, and the caller rescues it. In the
strict reading, text must also survive the trip: `00501` and `+4712` are not integers.
"""

import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import as_mask, content_of, to_arrow, valid
from ingest_core.schema.types import FLOATS, INTEGER_DIGITS, TIMESTAMPS, precision_and_scale

_WHOLE = r"(0|[1-9]\d*)"
_STRICT_NUMBER = rf"-?({_WHOLE}(\.\d+)?|\.\d+)([eE][+-]?\d{{1,3}})?"
_ANY_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_NOT_FINITE = r"NaN|nan|[+-]?[Ii]nf(inity)?"
_ANY_FLOAT = f"{_ANY_NUMBER}|(?i:{_NOT_FINITE})"
_STRICT_FLOAT = f"{_STRICT_NUMBER}|{_NOT_FINITE}"
_DIGITS = b"-0123456789"
_DAY = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_CLOCK = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_SAFE_DIGITS = {"float": 6, "double": 15}


def parse(text: pa.Array, type_: str, lenient: bool, is_json: bool = False) -> pa.Array:
    """If each value is JSON, its characters alone can show that it is a well-formed number."""
    if type_ == "string":
        return text
    if type_ == "binary":
        return text.view(pa.binary())
    values = _parse(text, type_, lenient, content_of(text) if is_json else None)
    if values.null_count > text.null_count:
        failed = pc.and_(text.is_valid(), values.is_null())
        retry = pc.ascii_trim_whitespace(text.filter(failed))
        if lenient and (type_ in INTEGER_DIGITS or precision_and_scale(type_)):
            retry = _plain_numbers(retry)
        values = pc.replace_with_mask(values, failed, _parse(retry, type_, lenient))
    return values


def _parse(text: pa.Array, type_: str, lenient: bool, json: bytes | None = None) -> pa.Array:
    if type_ in INTEGER_DIGITS:
        is_plain = json and not json.translate(None, _DIGITS) and b"-0" not in json
        if not is_plain or pc.max(pc.binary_length(text)).as_py() > 20:  # a failed cast is slow
            text = _matching(text, r"0|-?[1-9]\d{0,18}")
        return _integers(text, to_arrow(type_))
    if type_ in FLOATS:
        if json and not json.translate(None, _DIGITS + b"."):
            values = cast_or_null(text, to_arrow(type_))
        elif (values := _cast_plain_floats(text, to_arrow(type_), lenient)) is None:
            text = _matching(text, _ANY_FLOAT if lenient else _STRICT_FLOAT)
            values = cast_or_null(text, to_arrow(type_))
        return _keep_exact_floats(text, values, type_)
    if digits := precision_and_scale(type_):
        return _decimals(text, *digits)
    if type_ == "boolean":
        position = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
        return position.cast(pa.bool_())
    if type_ == "date":
        return cast_or_null(_matching(text, _DAY), pa.date32())
    if type_ in TIMESTAMPS:
        return _timestamps(text, to_arrow(type_))
    return pa.nulls(len(text), to_arrow(type_))


def _integers(text: pa.Array, arrow: pa.DataType) -> pa.Array:
    longs = cast_or_null(text, pa.int64())
    narrowed = longs.cast(arrow, safe=False)
    return narrowed if arrow == pa.int64() else keep(narrowed, pc.equal(narrowed, longs))


def _cast_plain_floats(text: pa.Array, arrow: pa.DataType, lenient: bool) -> pa.Array | None:
    """The fast path, with no regex. Returns None unless every value is like `-12.5`."""
    if not (content := content_of(text)) or content.translate(None, _DIGITS + b"."):
        return None
    if not lenient:
        offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
        characters, starts, ends = (
            np.frombuffer(content + b"..", np.uint8),
            offsets[:-1],
            offsets[1:],
        )
        starts = starts + (characters.take(starts) == ord("-"))
        is_padded = (characters.take(starts) == ord("0")) & (
            characters.take(starts + 1) != ord(".")
        )
        if ((is_padded | (characters.take(ends - 1) == ord("."))) & (ends - starts > 1)).any():
            return None
    try:
        return text.cast(arrow)
    except pa.ArrowInvalid:
        return None


def _keep_exact_floats(text: pa.Array, values: pa.Array, type_: str) -> pa.Array:
    # A short spelling always fits, unless its exponent takes it out of range.
    size = np.abs(values.to_numpy(zero_copy_only=False))
    limits = np.finfo(size.dtype)
    doubtful = as_mask(pc.greater(pc.binary_length(text), _SAFE_DIGITS[type_]))
    doubtful |= (size < limits.tiny) | (size > limits.max)
    rows = np.flatnonzero(doubtful & valid(values))
    if len(rows):
        rows = rows[as_mask(pc.not_equal(values.take(rows).cast(pa.string()), text.take(rows)))]
    if not len(rows):
        return values
    spellings = text.take(rows).to_pylist()
    verdicts = {
        s: _float_is_exact(s, v) for s, v in dict(zip(spellings, size[rows], strict=True)).items()
    }
    fits = np.ones(len(text), np.bool_)
    fits[rows] = [verdicts[spelling] for spelling in spellings]
    return keep(values, pa.array(fits))


def _float_is_exact(spelling: str, size: np.floating) -> bool:
    """Whether printing the value with as many digits gives the written number back."""
    written = Decimal(spelling).copy_abs()
    if not written.is_finite():
        return True
    digits = len(written.as_tuple().digits)
    return math.isfinite(size) and written in (
        Decimal(str(size)),
        Decimal(f"{float(size):.{digits - 1}e}"),
    )


def _decimals(text: pa.Array, precision: int, scale: int) -> pa.Array:
    whole = rf"(0|[1-9]\d{{0,{precision - scale - 1}}})" if precision > scale else "0"
    pattern = rf"-?({whole}(\.\d{{1,{scale}}})?|\.\d{{1,{scale}}})" if scale else f"-?{whole}"
    return cast_or_null(_matching(text, pattern), pa.decimal128(precision, scale))


def _plain_numbers(text: pa.Array) -> pa.Array:
    """The same numbers with no plus sign, exponent or padding zeros."""
    text = _matching(text, _ANY_NUMBER)
    scientific = pc.match_substring(text, "e", ignore_case=True).fill_null(False)
    written_out = [format(Decimal(s), "f") for s in text.filter(scientific).to_pylist()]
    text = pc.replace_with_mask(text, scientific, pa.array(written_out, pa.string()))
    for pattern, replacement in (
        (r"^\+?(-?)\.", r"\10."),
        (r"^\+?(-?)0*(\d)", r"\1\2"),
        (r"\.0*$|(\.\d*[1-9])0+$", r"\1"),
        (r"^-0$", "0"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _timestamps(text: pa.Array, arrow: pa.DataType) -> pa.Array:
    """ISO 8601. A time with no zone counts as UTC where the type has a zone."""
    try:
        return text.cast(arrow)
    except pa.ArrowInvalid:
        text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    local = cast_or_null(_matching(text, f"{_DAY}({_CLOCK})?"), pa.timestamp("us")).view(arrow)
    if arrow.tz is None:
        return local
    return pc.coalesce(cast_or_null(_matching(text, _DAY + _CLOCK + _ZONE), arrow), local)


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    return keep(text, pc.match_substring_regex(text, f"^(?:{pattern})$"))


def keep(values: pa.Array, wanted: pa.Array) -> pa.Array:
    """The same values, null wherever they are not wanted."""
    return (
        pc.if_else(wanted, values, pa.scalar(None, values.type)) if wanted.false_count else values
    )


def cast_or_null(values: pa.Array, arrow: pa.DataType) -> pa.Array:
    """Arrow's cast, with null in place of the few values that would fail the whole of it."""
    try:
        return values.cast(arrow)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, arrow)
        distinct = values.dictionary_encode()
        if len(distinct.dictionary) < len(values):
            return cast_or_null(distinct.dictionary, arrow).take(distinct.indices)
        half = len(values) // 2
        return pa.concat_arrays(
            [cast_or_null(values[:half], arrow), cast_or_null(values[half:], arrow)]
        )
