"""Translate a Java regular expression to Python's syntax and, where the semantics agree, RE2's."""

import re
import sys
import unicodedata
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from ingest_core.queries.parsing import unsupported

LINE_TERMINATORS = "\n\r\x85\u2028\u2029"
_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\[pP]\{\w+\}|\\[ux][0-9a-fA-F]{2}(?:(?<=u..)[0-9a-fA-F]{2})?|\\.|.",
    re.DOTALL,
)
_SPACES = r" \t\n\x0b\f\r"
_END = f"(?=(?:\\r\\n|[{LINE_TERMINATORS}])?\\Z)(?!(?<=\\r)\\n)"
_WORD = "[\\w\u0300-\u036f]"
_BOUNDARY = f"(?u:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
_PYTHON_ANCHORS = {r"\b": _BOUNDARY, r"\B": f"(?!{_BOUNDARY})", r"\z": r"\Z", r"\Z": _END}
_POSIX_CLASSES = {
    "Alpha": "a-zA-Z",
    "Alnum": "a-zA-Z0-9",
    "Digit": "0-9",
    "Lower": "a-z",
    "Upper": "A-Z",
    "Punct": r"!-/:-@\[-`{-~",
    "Space": _SPACES,
    "ASCII": r"\x00-\x7f",
    "Print": " -~",
    "Cntrl": r"\x00-\x1f\x7f",
}
# Flags, lookaround, atomic groups, backreferences and possessive quantifiers.
_PYTHON_ONLY = re.compile(r"\(\?(?!:|P<)|\\[1-9SZ]|[*+?}]\+")


class Regex(NamedTuple):
    python: re.Pattern[str]
    re2: str | None
    """None if RE2 lacks a feature or would treat empty matches differently."""
    has_end_anchor: bool
    """If so, `re2` is valid only for text that does not end in a line terminator."""


@lru_cache(maxsize=256)
def translate_regex(pattern: str) -> Regex:
    """Raises `ConfigError` for a pattern that is invalid or has no translation."""
    try:
        parts = list(_translate_tokens(pattern))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            compiled = re.compile("".join(_END if p is None else p for p in parts), re.ASCII)
    except (re.PatternError, OverflowError) as error:
        raise unsupported(
            f"The regular expression {pattern!r:.100} ({getattr(error, 'msg', error)})",
            "Rewrite it, or use a transform in Python",
        ) from None
    re2 = "".join("$" if part is None else part for part in parts)
    is_compatible = not (
        _PYTHON_ONLY.search(re2) or compiled.fullmatch("") or re.search(r"\{\d{3}", re2)
    )
    return Regex(compiled, re2 if is_compatible else None, None in parts)


def _translate_tokens(pattern: str) -> Iterator[str | None]:
    """None stands for `$`."""
    flags = re.match(r"\(\?([is]+)\)", pattern)
    tokens = _TOKEN.finditer(pattern)
    for match in tokens:
        token, rest = match[0], pattern[match.end() :]
        if token == "[":
            yield _translate_class(tokens)
        elif token == "$":
            yield None
        elif token == ".":
            yield "." if flags and "s" in flags[1] else f"[^{LINE_TERMINATORS}]"
        elif token == "(" and re.match(r"\?<\w", rest):
            next(tokens)
            yield "(?P"
        elif token == "(" and re.match(r"\?[^:=!<>]", rest) and not (flags and match.start() == 0):
            raise re.PatternError("only the flags (?i) and (?s) are supported, at the start")
        elif token == "{" and not re.match(r"\d+(,\d*)?\}", rest):
            raise re.PatternError("invalid repetition")
        elif token.startswith(r"\Q"):
            yield "".join(map(_escape_character, token[2:].removesuffix(r"\E")))
        elif token[:2] in (r"\s", r"\p", r"\S", r"\P"):
            members = _translate_escape(token[:2].lower() + token[2:])
            yield f"[{'^' * token[1].isupper()}{members}]"
        else:
            yield _PYTHON_ANCHORS.get(token) or _translate_escape(token)


def _translate_class(tokens: Iterator[re.Match[str]]) -> str:
    members: list[str] = []
    previous = ""
    for match in tokens:
        token = match[0]
        if token == "]" and members not in ([], ["^"]):
            return f"[{''.join(members)}]"
        if token == "[" or token == previous == "&":
            raise re.PatternError("nested character classes are not supported")
        is_literal_hyphen = token == "-" and re.fullmatch(r"\\[dDsSwW]|\\p.*", previous)
        members.append(r"\-" if is_literal_hyphen else _translate_escape(token))
        previous = token
    raise re.PatternError("unterminated character class")


def _translate_escape(token: str) -> str:
    if not token.startswith("\\") or re.fullmatch(r"\\[dDwWStnrfA1-9]", token):
        return token
    if token == r"\s":
        return _SPACES
    if token.startswith(r"\p{"):
        return _POSIX_CLASSES.get(token[3:-1]) or _list_category(token[3:-1])
    if len(token) > 2 and token[1] in "ux" and not 0xD800 <= int(token[2:], 16) <= 0xDFFF:
        return _escape_character(chr(int(token[2:], 16)))
    if len(token) != 2 or token[1].isalnum():
        raise re.PatternError(f"{token} is not supported")
    return _escape_character(token[1])


def _escape_character(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else character


@cache
def _list_category(name: str) -> str:
    """The ranges of a Unicode general category, such as L or Nd."""
    ranges = []
    code_points = (*range(0xD800), *range(0xE000, sys.maxunicode + 1))
    for is_member, run in groupby(
        code_points, lambda c: unicodedata.category(chr(c)).startswith(name)
    ):
        if is_member:
            codes = list(run)
            ranges.append("-".join(_escape_character(chr(c)) for c in (codes[0], codes[-1])))
    if not ranges:
        raise re.PatternError(f"the class {name} is not supported")
    return "".join(ranges)


def find_matches(pattern: str, text: str, may_split_pairs: bool = False) -> Iterator[re.Match[str]]:
    """Like Java's `Matcher.find`, which skips one UTF-16 unit after an empty match.

    Java then matches inside a surrogate pair, which corrupts the character. That raises
    `ValueError`, unless `may_split_pairs` says that such a match would not affect the result.
    """
    compiled, position = translate_regex(pattern).python, 0
    while position <= len(text) and (match := compiled.search(text, position)):
        yield match
        is_at_pair = not match[0] and text[match.end() : match.end() + 1] > "\uffff"
        if is_at_pair and not may_split_pairs and compiled.match("\ud83d\ude00", 1):
            raise ValueError("The regular expression has an empty match at a surrogate pair")
        position = match.end() + (not match[0])


@lru_cache(maxsize=256)
def parse_replacement(replacement: str, group_count: int) -> list[str | int] | None:
    """Literal characters and group numbers. None if Java rejects `replacement`."""
    parts: list[str | int] = []
    for escaped, digits, plain in re.findall(
        r"\\(.)|\$(\d+)|(.)", replacement, re.DOTALL | re.ASCII
    ):
        if digits:
            length = sum(int(digits[: end + 1]) <= group_count for end in range(len(digits)))
            if not length:
                return None
            parts += [int(digits[:length]), *digits[length:]]
        elif plain in ("\\", "$"):
            return None
        else:
            parts.append(escaped or plain)
    return parts
