"""Numbers with a decimal comma or with grouped digits, respelled the plain way."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema import conventions
from ingest_core.schema.arrow import Mask, as_mask, content_of, valid
from ingest_core.schema.causes import Cause
from ingest_core.schema.parse import keep
from ingest_core.schema.setting import Converted, Setting, Shapes, matches

_GAP = r"[ '\x{a0}\x{202f}\x{2009}\x{2019}]"
_MINUS = "\N{MINUS SIGN}"
_SIGN = f"[+{_MINUS}-]?"
_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_SPACED = rf"{_LEAD}(?:{_GAP}\d{{3}})+"
_IN_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_POINT = (
    rf"{_SIGN}(?:(?:{_LEAD}(?:,\d{{3}})+|{_IN_LAKHS}|{_SPACED})(?:\.\d*)?"
    rf"|(?:\d+\.?\d*|\.\d+){_EXPONENT})"
)
_COMMA = (
    rf"{_SIGN}(?:(?:{_LEAD}(?:\.\d{{3}})+|{_SPACED})(?:,\d+)?|(?:\d+(?:,\d+)?|,\d+){_EXPONENT})"
)
_THREE_DECIMALS = rf"{_SIGN}{_LEAD}\.\d{{3}}"
_GROUPED_COMMA = rf"{_SIGN}{_LEAD}(?:\.\d{{3}})+,\d+"
_DOTTED = rf"{_SIGN}{_LEAD}\.\d{{3}}\.\d{{3}}"
_PLAIN_FRACTION = r"{s}(?:\d+{m}(?:\d\d?|\d{{4,}})|(?:0|\d{{4,}}){m}\d{{3}})"
_SURELY_POINT = _PLAIN_FRACTION.format(s=_SIGN, m=r"\.") + rf"|{_SIGN}{_LEAD}(?:,\d{{3}})+\.\d+"
_SURELY_COMMA = _PLAIN_FRACTION.format(s=_SIGN, m=",")
_UNUSUAL = rf",\d|\d{_GAP}\d|\.\d{{3}}\.\d|{_MINUS}|\d\.?[)-]\s*$"


def _may_have_three_decimals(text: pa.Array) -> bool:
    """Whether a value may be like `1.234`, the one plain spelling that has two readings."""
    _, offsets, content = text.buffers()
    if not (content and content.size):
        return False
    ends = np.frombuffer(offsets, np.int32, len(text), 4 * (text.offset + 1))
    characters = np.frombuffer(content, np.uint8)
    return bool(
        (characters.take(ends - 4, mode="clip") == ord(".")).any()
        or (characters.take(ends - 1, mode="clip") <= ord(" ")).any()
    )


def find_decimal_marks(text: pa.Array) -> Shapes:
    """Return the rows that are evidence of a decimal mark, in a column that need not be numeric."""
    content, shapes = content_of(text), {}
    if b"." in content:
        shapes[conventions.POINT] = matches(text, _SURELY_POINT)
        shapes[conventions.GROUPED_COMMA] = matches(text, _GROUPED_COMMA)
        shapes[conventions.DOTTED] = matches(text, _DOTTED)
    if b"," in content:
        shapes[conventions.COMMA] = matches(text, _SURELY_COMMA)
        shapes[conventions.AMBIGUOUS_COMMA] = matches(text, rf"{_SIGN}{_LEAD},\d{{3}}")
    return shapes


def respell(text: pa.Array, setting: Setting, lenient: bool, is_parsed: bool = False) -> Converted:
    """A number that is to be rescued becomes null. What is no number stays as it is.

    `is_parsed` says that every value is known to be a plain number.
    """
    mark = setting.notation.decimal_mark
    is_plain = mark != "," and (
        is_parsed or not pc.match_substring_regex(text, _UNUSUAL).true_count
    )
    if is_plain and (mark or _is_read_as_written(text, setting, is_parsed)):
        return Converted(text)
    # As accountants write a loss. Without a fraction, (1) and 1- are as likely something else.
    amount = r"[\d.,]*\d" if lenient else r"[\d.,]*[.,]\d+"
    text = pc.replace_substring_regex(text, rf"^\s*(?:\(({amount})\)|({amount})-)\s*$", r"-\1\2")
    point, comma = matches(text, _POINT), matches(text, _COMMA)
    if not (lenient or mark):
        comma &= ~matches(text, r"\d+(?:\.\d+){3}")  # an IPv4 address
    is_number, doubts = point | comma, []
    if mark:
        point, comma = point & (mark != ","), comma & (mark == ",")
    elif rows := setting.decide(_classify_numbers(text, point, comma, setting, lenient)):
        point &= ~(rows.alternate | rows.conflicting | rows.ambiguous)
        comma = rows.alternate
        doubts.append((Cause.CONFLICTING_NUMBER, rows.conflicting))
        doubts.append((Cause.AMBIGUOUS_NUMBER, rows.ambiguous))
    plain = pc.replace_substring(pc.replace_substring_regex(text, _GAP, ""), _MINUS, "-")
    respelled = pc.if_else(point, pc.replace_substring(plain, ",", ""), text)
    if (comma := comma & ~point).any():
        swapped = pc.replace_substring(pc.replace_substring(plain, ".", ""), ",", ".")
        respelled = pc.if_else(comma, swapped, respelled)
    return Converted(keep(respelled, pa.array(~is_number | point | comma)), doubts)


def _is_read_as_written(text: pa.Array, setting: Setting, is_parsed: bool) -> bool:
    """The fast path, for a column with no comma and no grouped digits."""
    has_dot = b"." in content_of(text)
    if not has_dot and setting.usual_mark:
        return True
    point = as_mask(pc.match_substring(text, ".")) if has_dot else np.zeros(len(text), np.bool_)
    is_number = valid(text) if is_parsed else matches(text, _POINT)
    shapes = _find_short_integers(text, is_number & ~point, setting)
    shapes[conventions.POINT] = point & is_number
    if has_dot and _may_have_three_decimals(text):
        shapes[conventions.AMBIGUOUS_POINT] = ambiguous = matches(text, _THREE_DECIMALS)
        shapes[conventions.POINT] &= ~ambiguous
    rows = setting.decide(_exclude_native_numbers(text, shapes, setting))
    return rows is None or not (rows.alternate | rows.conflicting | rows.ambiguous).any()


def _find_short_integers(text: pa.Array, unmarked: Mask, setting: Setting) -> dict[int, Mask]:
    """`unmarked` selects the numbers that have neither a point nor a comma."""
    is_plain_list = setting.is_only_column and not setting.has_true_points
    if setting.usual_mark or is_plain_list or not unmarked.any():
        return {}
    is_short = as_mask(pc.less_equal(pc.binary_length(text), 3))
    return {conventions.SHORT_INTEGER: unmarked & is_short}


def _classify_numbers(
    text: pa.Array, point: Mask, comma: Mask, setting: Setting, lenient: bool
) -> Shapes:
    """`point` and `comma` mark the rows that are valid numbers with that decimal mark."""
    has_dot, has_comma = (as_mask(pc.match_substring(text, mark)) for mark in ".,")
    only_comma, both = comma & ~point, comma & point
    shapes = {
        conventions.POINT: point & ~comma,
        conventions.AMBIGUOUS_POINT: both & has_dot,
        conventions.AMBIGUOUS_COMMA: both & has_comma,
    }
    shapes |= _find_short_integers(text, both & ~has_dot & ~has_comma, setting)
    if not lenient:
        shapes[conventions.SPACED] = both & matches(text, r"\d+(?: \d+)+")
    if not lenient and setting.usual_mark == ".":
        shapes[conventions.COMMA_LIST] = only_comma
    else:
        shapes[conventions.COMMA] = only_comma & ~has_dot
        shapes[conventions.GROUPED_COMMA] = only_comma & has_dot
    return _exclude_native_numbers(text, shapes, setting)


def _exclude_native_numbers(text: pa.Array, shapes: Shapes, setting: Setting) -> Shapes:
    """A sheet's numeric cells are written with a point and no trailing zero in every locale."""
    if not setting.has_true_points:
        return shapes
    is_text = ~as_mask(pc.match_substring_regex(text, rf"^-?\d+(?:\.\d*[1-9])?{_EXPONENT}$"))
    setting.count_native_values(~is_text)
    return {shape: rows & is_text for shape, rows in shapes.items()}
