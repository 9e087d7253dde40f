"""Split one JSON value slowly, for what msgspec refuses or overlooks.

That is `NaN`, single quotes, half a surrogate pair, and a key that comes twice. Each function
raises `ValueError` or `RecursionError` for text that is not JSON at all.
"""

import json
import re

# Numbers stay text: only the end of each value is wanted.
_VALUE = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_STRING = re.compile(rb"""["](?:[^"\\]++|\\.)*+"?|'((?:[^'\\]++|\\.)*+)[']""", re.DOTALL)
_PUNCTUATION = re.compile(r"[ \t\r\n]*([\[\]{}:,])[ \t\r\n]*")


def members(record: bytes) -> list[tuple[str, bytes]]:
    """Each key of an object, with the exact text of its value."""
    if b"'" in record:
        record = _STRING.sub(_in_double_quotes, record)
    parts = _parts(record, "{", ":,", "}")
    if not all(key.startswith(b'"') for key in parts[::2]):
        raise ValueError("a key is not a string")
    keys = list(map(json.loads, parts[::2]))
    "".join(keys).encode()  # half a surrogate pair cannot name a column
    return list(zip(keys, parts[1::2], strict=True))


def _in_double_quotes(string: re.Match[bytes]) -> bytes:
    if string[1] is None:
        return string[0]
    swaps = {b'"': b'\\"', b"\\'": b"'"}
    return b'"%b"' % re.sub(rb'\\.|"', lambda part: swaps.get(part[0], part[0]), string[1])


def elements(array: bytes) -> list[bytes]:
    return _parts(array, "[", ",", "]")


def _parts(content: bytes, opener: str, separators: str, closer: str) -> list[bytes]:
    text = content.decode().rstrip()
    parts: list[bytes] = []
    expected, position = opener, 0
    while (mark := _PUNCTUATION.match(text, position)) and mark[1] == expected:
        if not parts and text[mark.end() :] == closer:
            return parts
        position = _VALUE(text, mark.end())[1]
        expected = separators[len(parts) % len(separators)]
        parts.append(text[mark.end() : position].encode())
    if not parts or text[position:].lstrip() != closer:
        raise ValueError("not one whole value")
    return parts
