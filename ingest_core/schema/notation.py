"""How numbers and times are written: what the options say, with Spark's patterns as regexes."""

import itertools
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

_MONTHS = """january february march april may june july august september october november
december""".split()  # noqa: SIM905
_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_NUMBERS = {"y": "year", "u": "year", "M": "month", "L": "month", "d": "day", "m": "minute"}
_NUMBERS |= {"H": "hour", "h": "hour", "K": "hour", "s": "second"}
NAME = r"\pL[\pL\pM]+\.?"
ZONE = r"Z|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|UTC|GMT"


@dataclass(frozen=True)
class Notation:
    date_format: str | None = None
    timestamp_format: str | None = None
    timestamp_ntz_format: str | None = None
    time_zone: str | None = None
    locale: str | None = None

    @property
    def has_patterns(self) -> bool:
        return bool(self.date_format or self.timestamp_format)

    @property
    def decimal_mark(self) -> str | None:
        return self.locale and str(cldr(self.locale).number_symbols["latn"]["decimal"])

    @property
    def is_day_first(self) -> bool | None:
        """In a date that ends with its year."""
        order = self.locale and re.findall("[dMy]", cldr(self.locale).date_formats["short"].pattern)
        return order[0] == "d" if order and order[0] != "y" else None

    @property
    def is_pattern_day_first(self) -> bool | None:
        """The same for `date_format`."""
        regex = pattern_regex(self.date_format) if self.date_format else ""
        order = re.findall("<(day|month|year)>", regex)
        return order[0] == "day" if len(order) == 3 and order[0] != "year" else None


@lru_cache
def cldr(locale: str) -> Any:
    """Raises `ValueError`. Spark calls its default locale `US`."""
    import babel

    try:
        return babel.Locale.parse("en_US" if locale == "US" else locale.replace("-", "_"))
    except ValueError, babel.UnknownLocaleError:
        raise ValueError("give a language tag such as de-DE or en-US") from None


@lru_cache
def month_numbers(locale: str | None) -> dict[str, str]:
    """By name in lower case, with no full stop. English names are always known."""
    names = [(name[:size], n) for n, name in enumerate(_MONTHS, 1) for size in (3, 4, None)]
    if locale:
        uses = itertools.product(("format", "stand-alone"), ("wide", "abbreviated"))
        for context, width in uses:
            names += [(name, n) for n, name in cldr(locale).months[context][width].items()]
    return {name.lower().rstrip("."): str(number) for name, number in names}


@lru_cache
def pattern_regex(pattern: str) -> str:
    """One of Spark's datetime patterns, for RE2. Raises `ValueError`."""
    tokens = [match[0] for match in _TOKEN.finditer(pattern)]
    is_number = [t[0] in _NUMBERS or t[0] == "S" for t in tokens] + [False]
    parts, depth = [], 0
    for place, token in enumerate(tokens):
        depth += {"[": 1, "]": -1}.get(token, 0)
        if depth < 0 or token == "'":
            raise ValueError(f"{token} has no partner")
        parts.append(_part(token, is_packed=is_number[place - 1] or is_number[place + 1]))
    regex = "".join(parts) + ")?" * depth
    names = re.findall(r"\?P<(\w+)>", regex)
    if "year" not in names or len(set(names)) < len(names):
        raise ValueError("give the year, and no field twice. MM is the month, and mm the minute")
    if "minute" in names and "hour" not in names:
        raise ValueError("it has minutes but no hour. MM is the month, and mm the minute")
    return regex


def _part(token: str, is_packed: bool) -> str:
    letter, size = token[0], len(token)
    if letter in "yu":
        return rf"(?P<year>\d{{{2 if size == 2 else 4}}})"
    if letter in "ML" and size > 2:
        return f"(?P<month>{NAME})"
    if letter in _NUMBERS and size <= 2:
        digits = r"\d\d" if is_packed and size == 2 else r"\d\d?"
        return f"(?P<{_NUMBERS[letter]}>{digits})"
    if letter in "XxZOz":
        return f"(?P<zone>{ZONE})"
    known = {"S": rf"(?P<fraction>\d{{1,{size}}})", "a": "(?P<half>[AP]M)", "E": NAME}
    known |= {"[": "(?:", "]": ")?"}
    if letter in known:
        return known[letter]
    if letter.isascii() and letter.isalpha():
        raise ValueError(
            f"{token} is not supported. Write it like yyyy-MM-dd'T'HH:mm:ss.SSSXXX, from the "
            "letters y M d E H h a m s S X Z, with other text in single quotes"
        )
    text = token[1:-1].replace("''", "'") or "'" if letter == "'" else token
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)
