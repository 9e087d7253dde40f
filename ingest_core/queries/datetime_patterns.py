"""Compile Spark's datetime patterns, such as `yyyy-MM-dd HH:mm`, to SQL templates."""

import re
from itertools import groupby

from ingest_core.errors import ConfigError
from ingest_core.queries.expressions import quote_string
from ingest_core.queries.parsing import unsupported

_TOKEN = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*'|.", re.DOTALL)
_RESERVED = re.compile(r"[A-Za-z]+|['\[\]{}#]")
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_SHORT_MONTHS = [month[:3] for month in _MONTHS.split("|")]
_STRFTIME = {
    "yyyy": "%Y",
    "yy": "%y",
    "M": "%-m",
    "MM": "%m",
    "MMM": "%b",
    "MMMM": "%B",
    "d": "%-d",
    "dd": "%d",
    "D": "%-j",
    "DDD": "%j",
    "E": "%a",
    "EE": "%a",
    "EEE": "%a",
    "EEEE": "%A",
    "H": "%-H",
    "HH": "%H",
    "h": "%-I",
    "hh": "%I",
    "a": "%p",
    "m": "%-M",
    "mm": "%M",
    "s": "%-S",
    "ss": "%S",
    "SSS": "%g",
    "SSSSSS": "%f",
    # The session time zone is UTC.
    "X": "Z",
    "XX": "Z",
    "XXX": "Z",
    "Z": "+0000",
    "xx": "+0000",
    "xxx": "+00:00",
    "z": "UTC",
}
_COMPUTED = {"y": "year(#0)", "Q": "quarter(#0)", "QQ": "'0' || quarter(#0)"} | {
    "S" * width: f"rpad(strftime(#0, '%f'), {width}, '0')" for width in range(1, 10)
}
# By token: the field that it sets, and the text that it accepts.
_FIELDS = {
    "yyyy": ("year", r"\d{4}"),
    "yy": ("year", r"\d\d"),
    "y": ("year", r"\d{1,4}"),
    "MM": ("month", r"\d\d"),
    "M": ("month", r"0*\d\d?"),
    "MMM": ("month", "|".join(_SHORT_MONTHS)),
    "MMMM": ("month", _MONTHS),
    "dd": ("day", r"\d\d"),
    "d": ("day", r"0*\d\d?"),
    "HH": ("hour", r"[01]\d|2[0-3]"),
    "H": ("hour", r"0*(?:1?\d|2[0-3])"),
    "hh": ("hour", r"0[1-9]|1[0-2]"),
    "h": ("hour", r"0*(?:[1-9]|1[0-2])"),
    "a": ("meridiem", "am|pm"),
    "mm": ("minute", r"[0-5]\d"),
    "m": ("minute", r"0*[1-5]?\d"),
    "ss": ("second", r"[0-5]\d"),
    "s": ("second", r"0*[1-5]?\d"),
    "X": ("zone", r"Z|[+-](?:(?:0\d|1[0-7])(?:[0-5]\d)?|18(?:00)?)"),
    "XX": ("zone", r"Z|[+-](?:(?:0\d|1[0-7])[0-5]\d|1800)"),
    "XXX": ("zone", r"Z|[+-](?:(?:0\d|1[0-7]):[0-5]\d|18:00)"),
    "Z": ("zone", r"[+-](?:(?:0\d|1[0-7])[0-5]\d|1800)"),
} | {"S" * width: ("fraction", rf"\d{{1,{width}}}") for width in range(1, 10)}


def _build_pattern_error(pattern: str, token: str) -> ConfigError:
    return unsupported(
        f"{token} in the datetime pattern {pattern!r:.100}",
        "Use another pattern, or set timestampFormat and a schema hint",
    )


def _split_pattern(pattern: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(pattern)]


def _get_literal_text(pattern: str, token: str) -> str:
    if _RESERVED.fullmatch(token):
        raise _build_pattern_error(pattern, token)
    return (token[1:-1].replace("''", "'") or "'") if token.startswith("'") else token


def compile_formatter(pattern: str) -> str:
    """A template that formats the timestamp #0."""
    parts = ["strftime(#0, '%Y')[:0]"] if not pattern else []
    for is_computed, tokens in groupby(
        _split_pattern(pattern), lambda token: token in _COMPUTED and token not in _STRFTIME
    ):
        if is_computed:
            parts += (f"({_COMPUTED[token]})::VARCHAR" for token in tokens)
        else:
            texts = (
                _STRFTIME.get(token) or _get_literal_text(pattern, token).replace("%", "%%")
                for token in tokens
            )
            parts.append(f"strftime(#0, {quote_string(''.join(texts))})")
    return " || ".join(parts)


def compile_parser(pattern: str) -> tuple[str, str, str]:
    """Three templates. The first matches the text #0. From its result, the others compute the
    local timestamp, which is null for invalid text, and the UTC offset in minutes."""
    regex, tokens_by_field, previous = "", dict[str, str](), ""
    for token in _split_pattern(pattern):
        if token in _FIELDS:
            field, accepted = _FIELDS[token]
            # Java does not backtrack into a number of variable width.
            is_ambiguous = token in "yMdHhms" and previous in _FIELDS and previous[:3] != "MMM"
            if field in tokens_by_field or is_ambiguous:
                raise _build_pattern_error(pattern, token)
            tokens_by_field[field] = token
            regex += f"({accepted})"
        elif token in "[]" and pattern.count("[") == pattern.count("]"):
            regex += "(?:" if token == "[" else ")?"
        else:
            regex += "".join(f"\\x{{{ord(c):x}}}" for c in _get_literal_text(pattern, token))
        previous = token
    if "meridiem" in tokens_by_field and tokens_by_field.get("hour") not in ("h", "hh"):
        raise _build_pattern_error(pattern, "a without h")
    names = ["text", *tokens_by_field]
    match = f"regexp_extract(#0, '(?i)^({regex})$', {names})"
    return match, _build_local_time(tokens_by_field), _build_offset(tokens_by_field)


def _build_local_time(tokens_by_field: dict[str, str]) -> str:
    def get_text(field: str) -> str:
        return f"struct_extract(#0, '{field}')" if field in tokens_by_field else "''"

    def get_number(field: str, default: int = 0) -> str:
        token, number = tokens_by_field.get(field), f"TRY_CAST({get_text(field)} AS BIGINT)"
        if token in ("MMM", "MMMM"):
            number = f"list_position({_SHORT_MONTHS}, lower(left({get_text(field)}, 3)))"
        adjustment = {"yy": " + 2000", "h": " % 12", "hh": " % 12"}.get(token or "", "")
        return f"coalesce({number}{adjustment}, {default})" if token else str(default)

    date = (
        f"make_date({get_number('year', 1970)}, {get_number('month', 1)}, {get_number('day', 1)})"
    )
    hour = f"({get_number('hour')} + if(lower({get_text('meridiem')}) = 'pm', 12, 0))"
    seconds = f"({hour} * 3600 + {get_number('minute')} * 60 + {get_number('second')})::BIGINT"
    fraction = f"rpad(coalesce({get_text('fraction')}, ''), 6, '0')::BIGINT"
    return f"""CASE WHEN struct_extract(#0, 'text') <> ''
        THEN TRY({date}) + to_microseconds({seconds} * 1000000 + {fraction}) END"""


def _build_offset(tokens_by_field: dict[str, str]) -> str:
    if "zone" not in tokens_by_field:
        return "0"
    number = "TRY_CAST(rpad(replace(struct_extract(#0, 'zone'), ':', ''), 5, '0') AS INTEGER)"
    return f"coalesce({number} // 100 * 60 + {number} % 100, 0)"
