"""Tell binary content from text, and name its type."""

import codecs
import re

from ingest_core.errors import BadFile, unreadable

PROBE_BYTES = 1 << 10
_SAMPLE_BYTES = 8 << 10
_PDF = b"%PDF-"
_CONTROL_BYTES = bytes([0, *range(2, 9), *range(0x0E, 0x20)])
"""Ctrl-A is left out: it is Hive's separator."""
_NON_CONTROL_BYTES = bytes(range(256)).translate(None, _CONTROL_BYTES)
# Hive separates nested values with 0x02 and 0x03, and terminals use 0x07, 0x08 and 0x1B.
_NON_TEXT_BYTES = frozenset([4, 5, 6, *range(0x0E, 0x1A)])
_BINARY_INTEGER = re.compile(
    rb"\0[\x04-\x08\x0e-\x19]|[\x04-\x08\x0e-\x19]\0|\A\0{1,3}[^\0]|\A[^\0]\0{1,3}\n\0"
)
_ISOLATED_NUL = re.compile(rb"[^\0]\0{1,3}(?=[^\0]\0)")
_TYPE_NAMES = {
    "pdf": "a PDF",
    "parquet": "Parquet",
    "avro": "Avro",
    "ole-storage": "an Excel workbook or another Office document",
    "image/": "an image",
}


def has_control_bytes(head: bytes) -> bool:
    return bool(head[:PROBE_BYTES].translate(None, _NON_CONTROL_BYTES))


def is_plain_text(head: bytes) -> bool:
    """A quick test that passes ordinary UTF-8. Content that fails it may still be text."""
    head = head[:PROBE_BYTES]
    return not (has_control_bytes(head) or head.startswith(_PDF)) and _is_utf8(head)


def require_text(head: bytes) -> None:
    """`head` is the start of the content, in an encoding that extends ASCII. Raises `BadFile`."""
    sample = head[:_SAMPLE_BYTES]
    if sample.startswith(_PDF) or (has_control_bytes(sample) and _is_binary(sample)):
        raise create_binary_error(_describe_type(sample))


def create_binary_error(type_name: str) -> BadFile:
    return unreadable(
        f"It is not text: it is {type_name}",
        "Check the format and encoding options, or move the file out of the source.",
    )


def _is_binary(sample: bytes) -> bool:
    """Fixed-width exports pad their cells with NUL, and logs hold a stray control byte or two."""
    if sample.startswith(b"Obj\x01"):  # an Avro schema can fill the sample
        return True
    non_text = [byte for byte in sample if byte in _NON_TEXT_BYTES]
    distinct_count = len(set(non_text))
    if len(non_text) * 100 > len(sample) and distinct_count > (2 if _is_utf8(sample) else 1):
        return True
    if b"\0" not in sample:
        return False
    if distinct_count > 1 or _BINARY_INTEGER.search(sample):
        return True
    sample = sample.rstrip(b"\0")
    has_lines = b"\n" in sample or b"\r" in sample or (bool(sample) and b"\0" not in sample)
    is_wide = len(_ISOLATED_NUL.findall(sample)) * 5 > len(sample)  # undetected UTF-16 or UTF-32
    return is_wide or not has_lines


def _is_utf8(head: bytes) -> bool:
    return head.isascii() or "\ufffd" not in codecs.utf_8_decode(head, "replace", False)[0]


def _describe_type(sample: bytes) -> str:
    import chardet

    if sample.startswith(b"ORC"):
        return "ORC"
    mime_type = chardet.detect(sample)["mime_type"] or ""
    if mime_type.startswith("text/") or mime_type in ("", "application/octet-stream"):
        return "binary data, with NUL bytes" if b"\0" in sample else "binary data"
    return next((name for key, name in _TYPE_NAMES.items() if key in mime_type), mime_type)
