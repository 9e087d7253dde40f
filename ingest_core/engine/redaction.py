"""Remove a transform's input values from the text of its errors."""

import re
import traceback
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import REDACTED
from ingest_core.options import INGESTED_AT, METADATA, SOURCE_FILE
from ingest_core.schema.typed_column import TypedColumn

_WORD = re.compile(r"[^\W_]+")
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_ADJACENT = re.compile(rf"{REDACTED}(?:[^\w'\"<]{{0,2}}{REDACTED})+")
_MAX_MESSAGE_LENGTH = 1_000
_MIN_SUBSTRING_LENGTH = 4


class RedactedError(Exception):
    """Replaces an exception whose message quotes input values, and has its traceback."""


class Redactor:
    """Libraries quote values whole, truncated or escaped, so each word is looked up on its own."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows = rows
        self._matches: dict[str, bool] = {}

    def redact_text(self, text: str) -> str:
        """Only the start of a long text is kept."""
        text = _WORD.sub(self._redact_word, text[:_MAX_MESSAGE_LENGTH])
        return _ADJACENT.sub(REDACTED, _QUOTED.sub(_redact_quotation, text))

    def redact_error(self, error: BaseException) -> BaseException:
        """`error` itself, if neither it nor an exception chained to it quotes a value."""
        pending = [traceback.TracebackException.from_exception(error)]
        while pending:
            link = pending.pop()
            text = " ".join([str(link), *(link.__notes__ or ())])
            if self.redact_text(text) != text:
                message = f"{type(error).__name__}: {self.redact_text(str(error))}"
                return RedactedError(message).with_traceback(error.__traceback__)
            pending += filter(None, [link.__cause__, link.__context__, *(link.exceptions or ())])
        return error

    def _redact_word(self, match: re.Match[str]) -> str:
        word = match[0]
        if word not in self._matches:
            is_short = len(word) < _MIN_SUBSTRING_LENGTH and not word.isdigit()
            pattern = rf"(^|[^\pL\pN]){word}($|[^\pL\pN])" if is_short else word
            self._matches[word] = any(
                pc.any(pc.match_substring_regex(values, pattern, ignore_case=True)).as_py()
                for values in self._texts
            )
        return REDACTED if self._matches[word] else word

    @cached_property
    def _texts(self) -> list[pa.Array]:
        names = self._rows.column_names
        # A name that is no identifier may come from a row that was mistaken for a header.
        texts = [pa.array([name for name in names if not name.isidentifier()], pa.string())]
        for name, column in zip(names, self._rows.columns, strict=True):
            if name not in (SOURCE_FILE, INGESTED_AT, METADATA):
                for typed in map(TypedColumn, column.chunks):
                    texts.append(pc.unique(pc.coalesce(typed.text, typed.json(typed.present))))
        return texts


def _redact_quotation(match: re.Match[str]) -> str:
    """The rest of a quotation that contains a value may be an escaped part of that value."""
    return f"{match[0][0]}{REDACTED}{match[0][-1]}" if REDACTED in match[0] else match[0]
