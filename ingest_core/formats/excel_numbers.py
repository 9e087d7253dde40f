"""Tell a text cell `1.234`, which may mean 1234, from the numeric cell 1.234.

In a sheet's CSV only text cells are quoted, and parsing drops the quotes. A trailing space
carries the difference through the parser.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import content_of
from ingest_core.schema.columns import TextColumn
from ingest_core.schema.numbers import respell
from ingest_core.schema.setting import Converted

_NUMBER = r"-?[1-9]\d{0,2}\.\d{3} *"
_TEXT_CELL = re.compile(rf'"(?<![^,\n]")({_NUMBER})"(?=[,\n])'.encode())


def mark_text_numbers(csv: bytes) -> bytes:
    return _TEXT_CELL.sub(rb'"\1 "', csv)


class SheetColumn(TextColumn):
    """`text` has the cells without the space that `mark_text_numbers` added."""

    def __init__(self, marked: pa.Array) -> None:
        self._marked = text = marked
        if b"." in (content := content_of(marked)) and b" " in content:
            text = pc.replace_substring_regex(marked, f"^({_NUMBER}) $", r"\1")
        super().__init__(text)

    def _respell(self, lenient: bool) -> Converted:
        return respell(self._marked, self.setting, lenient, self._is_parsed)
