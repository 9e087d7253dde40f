"""Reuse a CSV dialect for files that start with the same header of known columns."""

import re
from functools import lru_cache

from ingest_core.formats.csv_candidates import QUOTED_TEXT, Role
from ingest_core.formats.csv_dialect import Detection
from ingest_core.formats.csv_syntax import find_line_end

_MAX_ENTRIES = 1_000


class DetectionCache:
    """A hit is what detection would give: the known names decide all but what is checked here."""

    def __init__(self) -> None:
        self._by_header: dict[bytes, Detection] = {}

    def get_detection(self, head: bytes) -> Detection | None:
        detection = self._by_header.get(head[: find_line_end(head, 0)])
        return detection if detection and _is_regular(head, detection) else None

    def add_detection(self, head: bytes, detection: Detection, known_names: frozenset[str]) -> None:
        names, syntax = detection.dialect.names, detection.dialect.syntax
        if (
            len(self._by_header) < _MAX_ENTRIES
            and detection.winner.role is Role.HEADER
            and detection.data_start == find_line_end(head, 0)
            and 2 * len(known_names.intersection(detection.header)) > len(names) > 1
            and syntax.sep + b" " not in head[: detection.data_start]
            and b" " + syntax.sep not in head[: detection.data_start]
            and _is_regular(head, detection)
        ):
            self._by_header[head[: detection.data_start]] = detection


def _is_regular(head: bytes, detection: Detection) -> bool:
    """Return whether the rows below the header give no evidence of another dialect."""
    syntax, first_row = detection.dialect.syntax, detection.winner.first_row
    if b"\\" in head or (b"'" in head and syntax.sep + b"'" in head) or b"\n'" in head:
        return False
    if syntax.sep in (b"\t", b"\x01") and b'"' in head:
        return False
    start = detection.data_start
    line = head[start : (end := find_line_end(head, start))]
    if syntax.has_quote(line):
        line = QUOTED_TEXT.sub(b"0", line)
    if line.count(syntax.sep) != first_row.width - 1 or line.startswith(b"--"):
        return False
    # Text above numbers may be units, or the second row of the header.
    number = _compile_number_prefix(syntax.sep)
    return bool(number.search(head, start - 1, end)) or not number.search(
        head, end - 1, find_line_end(head, end)
    )


@lru_cache
def _compile_number_prefix(sep: bytes) -> re.Pattern[bytes]:
    return re.compile(rb'[\r\n%b]["$(. +\x80-\xff-]*+\d' % re.escape(sep))
