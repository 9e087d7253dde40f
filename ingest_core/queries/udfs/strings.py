"""String functions that work on code points, Java's regular expressions and encodings."""

import base64
import hashlib
import re
import zlib
from urllib.parse import quote_plus, unquote_plus

from ingest_core.queries.java_regex import find_matches, parse_replacement
from ingest_core.queries.udfs.registry import udf


@udf
def upper(text: str) -> str:
    return text.upper()


@udf
def lower(text: str) -> str:
    return text.lower()


@udf
def capitalize_words(text: str) -> str:
    return " ".join(map(str.capitalize, text.split(" ")))


@udf
def reverse(text: str) -> str:
    return text[::-1]


@udf
def count_edits(first: str, second: str) -> int:
    distances = list(range(len(second) + 1))
    for row, character in enumerate(first, 1):
        previous, distances = distances, [row]
        for column, other in enumerate(second):
            substitution = previous[column] + (character != other)
            distances.append(min(substitution, previous[column + 1] + 1, distances[-1] + 1))
    return distances[-1]


@udf
def cut_at_delimiter(text: str, delimiter: str, count: int) -> str:
    """Spark's substring_index, in which occurrences of `delimiter` may overlap."""
    if not (delimiter and count):
        return ""
    starts = [match.start() for match in re.finditer(f"(?={re.escape(delimiter)})", text)]
    if abs(count) > len(starts):
        return text
    return text[: starts[count - 1]] if count > 0 else text[starts[count] + len(delimiter) :]


@udf
def extract_match(text: str, pattern: str, group: int) -> str | None:
    return next((match[group] or "" for match in find_matches(pattern, text)), None)


@udf
def extract_matches(text: str, pattern: str, group: int) -> list[str]:
    return [match[group] or "" for match in find_matches(pattern, text)]


@udf
def replace_matches(text: str, pattern: str, replacement: str) -> str | None:
    pieces, position = [], 0
    for match in find_matches(pattern, text, may_split_pairs=not replacement):
        if (parts := parse_replacement(replacement, match.re.groups)) is None:
            return None
        pieces.append(text[position : match.start()])
        pieces += (part if isinstance(part, str) else match[part] or "" for part in parts)
        position = match.end()
    return "".join(pieces) + text[position:]


@udf
def split(text: str, pattern: str, limit: int) -> list[str]:
    pieces: list[str] = []
    position = 0
    for match in find_matches(pattern, text, may_split_pairs=not pattern):
        if len(pieces) == limit - 1 or (not pattern and match.end() == len(text)):
            break
        if match.end():  # an empty match at the start gives no leading piece
            pieces.append(text[position : match.start()])
            position = match.end()
    return [*pieces, text[position:]]


@udf
def compute_crc32(data: bytes) -> int:
    return zlib.crc32(data)


@udf
def compute_sha2(data: bytes, bits: int) -> str | None:
    return hashlib.new(f"sha{bits}", data).hexdigest() if bits in (224, 384, 512) else None


@udf
def decode_base64(text: str) -> bytes | None:
    """Java's MIME decoder skips characters outside the alphabet, and needs no padding."""
    data, _, rest = re.sub(r"[^A-Za-z0-9+/=]", "", text).partition("=")
    if len(data) % 4 == 1 or ("=" in text and (len(data) % 4, rest) not in ((2, "="), (3, ""))):
        return None
    return base64.b64decode(data + "==")


@udf
def encode_url(text: str) -> str:
    return quote_plus(text, safe="*").replace("~", "%7E")


@udf
def decode_url(text: str) -> str | None:
    return None if re.search(r"%(?![0-9a-fA-F]{2})", text) else unquote_plus(text)
