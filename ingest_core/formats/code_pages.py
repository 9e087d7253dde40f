"""Ask chardet for the code page of a file that is not UTF-8, and refuse a doubtful answer."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import chardet

from ingest_core.errors import unreadable
from ingest_core.formats.chunks import ChunkStream

WESTERN = "cp1252"
_LATIN_MARGINS = {
    "cp1250": 1.5,
    "iso8859-2": 1.5,
    "cp1254": 0.7,
    "cp1257": 1.3,
    "cp437": 1.8,
    "cp850": 1.3,
    "mac-roman": 1.0,
}
"""Windows-1252 is in doubt if one of these has more than that multiple of its confidence."""
_NON_LATIN = (
    *("cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs"),
)
_NON_LATIN_MARGIN = 2
_MIN_LEAD = 3
"""Another code page needs this multiple of the confidence of every different reading."""
_MIN_EVIDENCE_BYTES = 8
_WINDOW_BYTES = 256 << 10
_SAMPLE_BYTES = 32 << 10
_ASCII = bytes(range(128))
_LINE = re.compile(rb"[^\r\n]{1,1000}[\x40-\xff]{0,1000}")
"""A long line is cut between words. The second byte of a character can be as low as 0x40."""
_CONTROL_BYTES = bytes(range(9)) + bytes(range(14, 32))
_GARBLED = re.compile(r"[a-z]{2}[£¥³¹¼¾±¶À-ÖØ-ÞŒŠŽŸ]|[£¥³¹¼¾±¶][a-zà-ÿ]{2}|[^\x00-\x7f]{5}")
"""A sign or a capital inside a word, or a long run of accents."""
_LETTERS = re.compile(
    r"[^\W\x00-\x7fµ²³¼½¾]|[^\x00-\x7f]{2}|[A-Za-z][^\x00-\x7f’\xa0][a-z]|[„†‡][a-z]"  # noqa: RUF001
)
"""What is, or in another code page may be, a non-ASCII letter."""
_UTF8_SEQUENCE = re.compile(
    rb"[\xc2-\xc5][\x80-\xbf]|[\xe2\xef][\x80-\xbf]{2}|\xf0\x9f[\x80-\xbf]{2}"
    rb"|(?:[\xc6-\xdf][\x80-\xbf]){2}|(?:[\xe0-\xef][\x80-\xbf]{2}){2}"
)


class _Reading(NamedTuple):
    encoding: str
    confidence: float
    text: str


def detect_wide_or_escaped(head: bytes) -> str | None:
    """Return the encoding of `head` if it is UTF-16, UTF-32 or ISO 2022."""
    sample = head[:_SAMPLE_BYTES]
    encoding = chardet.detect(sample, compat_names=False)["encoding"] or ""
    if not encoding.startswith(("utf-16", "utf-32", "iso2022")):
        return None
    # Cells that are padded with NUL can resemble UTF-16.
    return None if "\0" in sample.decode(encoding, "replace") else encoding


def detect_code_page(chunks: Iterator[bytes]) -> str:
    """Return the encoding of the whole content. Raises `BadFile` if it is in doubt.

    The result is `utf-8` for damaged UTF-8, so that the valid characters are never garbled.
    """
    lines = _sample_lines(chunks)
    sample = b"\n".join(lines).translate(None, _CONTROL_BYTES) + b"\n"
    readings, evidence_size = _rank_readings(sample), len(sample.translate(None, _ASCII))
    if _is_western(sample, readings, evidence_size):
        return "utf-8" if _UTF8_SEQUENCE.search(sample) else WESTERN
    if _has_utf8_text(lines):
        return "utf-8"
    if readings and evidence_size >= _MIN_EVIDENCE_BYTES:
        best = readings[0]
        if all(best.confidence > _MIN_LEAD * r.confidence for r in readings if r.text != best.text):
            return best.encoding
    candidates = dict.fromkeys(reading.encoding for reading in readings[:3])
    hint = f" (it may be {' or '.join(candidates)})" if candidates else ""
    raise unreadable(
        f"The text is not UTF-8, and its encoding is in doubt{hint}", "Set the encoding option."
    )


def _sample_lines(chunks: Iterator[bytes]) -> list[bytes]:
    """Return the first distinct non-ASCII lines, and each later line that has a new byte value."""
    lines: dict[bytes, None] = {}
    seen_bytes, size, window_count = _ASCII, 0, 0
    stream = ChunkStream(chunks)
    for window in stream.iter_chunks(_WINDOW_BYTES):
        if rest := _LINE.match(stream.peek(2_000)):
            window += stream.read(rest.end())
        is_filling = size < _SAMPLE_BYTES and window_count < 8
        if not window.translate(None, _ASCII if is_filling else seen_bytes):
            continue
        window_count += 1
        for line in itertools.filterfalse(bytes.isascii, _LINE.findall(window)):
            new_bytes = line.translate(None, seen_bytes)
            if new_bytes or (is_filling and size < _SAMPLE_BYTES and line not in lines):
                lines[line] = None
                seen_bytes += bytes(set(new_bytes))
                size += len(line)
    return list(lines)


def _rank_readings(sample: bytes) -> list[_Reading]:
    """Return the candidates that decode `sample`, by descending confidence."""
    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        prefer_superset=True,
        compat_names=False,
        include_encodings=(WESTERN, *_LATIN_MARGINS, *_NON_LATIN),
    )
    return [
        _Reading(encoding, result["confidence"], text)
        for result in results
        if (encoding := result["encoding"]) and (text := _decode(sample, encoding))
    ]


def _decode(sample: bytes, encoding: str) -> str | None:
    with suppress(UnicodeError):
        return sample.decode(encoding)
    return None


def _is_western(sample: bytes, readings: list[_Reading], evidence_size: int) -> bool:
    text = _decode(sample, WESTERN)
    if text is None or 20 * len(_GARBLED.findall(text)) > text.count("\n"):
        return False
    if not _LETTERS.search(text):  # chardet has no evidence on signs such as the euro's
        return True
    confidence = max((r.confidence for r in readings if r.text == text), default=0)
    has_one_byte = evidence_size == 1  # which cannot show another script
    return all(
        r.confidence <= confidence * _LATIN_MARGINS.get(r.encoding, _NON_LATIN_MARGIN)
        for r in readings
        if r.text != text and (r.encoding in _LATIN_MARGINS or not has_one_byte)
    )


def _has_utf8_text(lines: list[bytes]) -> bool:
    """Short runs of other encodings are valid UTF-8 by chance, but not many, and not long ones."""
    texts = (line.decode(errors="replace") for line in lines)
    counts = [(text.count("\ufffd"), sum(c > "\x7f" for c in text)) for text in texts]
    invalid_count, non_ascii_count = map(sum, zip(*counts, strict=True))
    return 2 * invalid_count <= non_ascii_count or any(
        not invalid and non_ascii > 5 for invalid, non_ascii in counts
    )
