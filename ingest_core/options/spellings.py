"""Read the values of the options that say how files are written. Each raises `ValueError`."""

import codecs
import re
from typing import Any

from ingest_core.options.values import text
from ingest_core.schema import notation

# As they are typed in a shell.
_TYPED = {r"\t": "\t", r"\n": "\n", r"\r": "\r", r"\u0000": "\0", r"\u0001": "\x01"}


def any_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("give text")
    return value


def line_separator(value: Any) -> str:
    return re.sub(r"\\[tnr]|\\u000[01]", lambda match: _TYPED[match[0]], text(value))


def separator(value: Any) -> str:
    if set(sep := line_separator(value)) & set("\r\n\0"):
        raise ValueError("give characters other than a line break")
    return sep


def mark(value: Any) -> str:
    """Spark's NUL, like no text, switches it off."""
    character = _TYPED.get(any_text(value), value).strip("\0")
    if not re.fullmatch(r"[\x01-\x08!-~]?", character):
        raise ValueError("give one ASCII character, or none")
    return str(character)


def tag(value: Any) -> str:
    if not re.fullmatch(r"[^\s<>/]+", text(value)):
        raise ValueError("give the element's name alone, with no angle brackets or path")
    return text(value)


def encoding(value: Any) -> str:
    try:
        "a".encode(text(value))
    except LookupError:
        raise ValueError("give an encoding such as UTF-8, UTF-16 or windows-1252") from None
    return codecs.lookup(value).name


def time_pattern(value: Any) -> str:
    notation.pattern_regex(text(value))
    return text(value)


def locale(value: Any) -> str:
    notation.cldr(text(value))
    return text(value)


def time_zone(value: Any) -> str:
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?\d|1[0-8])(?::?([0-5]\d))?", text(value)):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo("UTC" if value == "Z" else value).key
    except KeyError, ValueError, OSError:
        raise ValueError("give a zone such as Europe/Oslo, or an offset such as +01:00") from None
