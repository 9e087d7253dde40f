"""How a CSV file's cells are separated and quoted, as regular expressions."""

import itertools
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_MAX_SPLIT_CELLS = 100_000
"""Far more than a table has columns. The rest of a longer record stays one cell."""


@dataclass(frozen=True)
class Syntax:
    """RFC 4180 by default, except that a quote inside an unquoted cell is an ordinary character."""

    sep: bytes
    quote: bytes = b'"'
    escape: bytes = b""
    """Before a quote, or before itself in a quoted cell. Elsewhere it is ordinary text."""
    escapes_unquoted: bool = False
    """Whether `escape` also escapes separators, line breaks, and itself outside quotes."""
    comment: bytes = b""
    multi_line: bool = True
    trims_left: bool = False
    trims_right: bool = False

    @property
    def padding(self) -> bytes:
        return b" \t".translate(None, self.sep if len(self.sep) == 1 else b"")

    @property
    def escapable(self) -> tuple[bytes, ...]:
        """What may follow `escape`."""
        structural = (self.sep, b"\r", b"\n") if self.escapes_unquoted else ()
        return tuple(filter(None, (self.escape, self.quote, *structural)))

    def has_quote(self, text: bytes) -> bool:
        return bool(self.quote) and self.quote in text

    def has_escape(self, text: bytes) -> bool:
        return bool(self.escape) and self.escape in text

    def has_literal_escape(self, text: bytes) -> bool:
        """Return whether some `escape` in `text` escapes nothing, as in a Windows path."""
        for character in self.escapable:
            text = text.replace(self.escape + character, b"")
        return self.escape in text

    def split_record(self, record: bytes) -> list[tuple[bytes, bytes]]:
        """Return each cell's source text, as a pair of which one is empty: quoted, unquoted."""
        line = record.removesuffix(b"\n").removesuffix(b"\r")
        pattern, line = compile_grammar(self).cell, self.sep + line
        if len(line) <= _MAX_SPLIT_CELLS:
            return pattern.findall(line)
        matches = list(itertools.islice(pattern.finditer(line), _MAX_SPLIT_CELLS))
        cells = [(match[1] or b"", match[2] or b"") for match in matches]
        rest = line[matches[-1].end() :] if len(matches) == _MAX_SPLIT_CELLS else b""
        return [*cells, (b"", rest)] if rest else cells

    def parse_cells(self, record: bytes) -> list[bytes | None]:
        return self.decode_cells(self.split_record(record))

    def decode_cells(self, cells: list[tuple[bytes, bytes]]) -> list[bytes | None]:
        """An empty cell is None unless it is quoted."""
        if self.trims_right:
            cells = [(quoted, unquoted.rstrip(self.padding)) for quoted, unquoted in cells]
        if self.escape:
            cells = [(quoted, self._unescape(unquoted)) for quoted, unquoted in cells]
        escaped = compile_grammar(self).quoted_escape
        return [
            escaped.sub(rb"\1", quoted[1:-1]) if quoted else unquoted or None
            for quoted, unquoted in cells
        ]

    def _unescape(self, cell: bytes) -> bytes:
        """A producer that writes a literal `escape` has not doubled any, so those pairs stay."""
        if self.escape not in cell:
            return cell
        keeps_pairs = not self.escapes_unquoted or self.has_literal_escape(cell)
        kept = self.escape * 2 if keeps_pairs else None
        return compile_grammar(self).escape.sub(lambda m: m[0] if m[0] == kept else m[1], cell)


class Grammar(NamedTuple):
    cell: re.Pattern[bytes]
    """A separator and the cell after it, as a quoted group or else an unquoted one."""
    escape: re.Pattern[bytes]
    quoted_escape: re.Pattern[bytes]
    """An escape sequence or a doubled quote."""
    record: re.Pattern[bytes]
    records: re.Pattern[bytes]
    open_record: re.Pattern[bytes]
    """A record that the text ends in, inside quotes or after an escaped line break."""


@lru_cache
def compile_grammar(syntax: Syntax) -> Grammar:
    s, q, e = map(re.escape, (syntax.sep, syntax.quote, syntax.escape))
    pad = b"[%b]*+" % syntax.padding if len(syntax.sep) == 1 else rb"(?:(?!%b)[ \t])*+" % s
    left, right = pad * syntax.trims_left, pad * syntax.trims_right
    plain = rb"[^%b%b%b]*+" % (q or rb"\0", e, b"" if syntax.multi_line else rb"\r\n")
    q = q or b"(?!)"
    escapable = b"|".join(map(re.escape, syntax.escapable)) or b"(?!)"
    escape = b"%b(?:%b)?+" % (e, escapable) if e else b"(?!)"
    opened = b"%b%b(?:(?:%b%b|%b)%b)*+" % (q, plain, q, q, escape, plain)
    stop = rb"\r\n" + e * syntax.escapes_unquoted
    unquoted = (
        b"[^%b%b]*+" % (s, stop) if len(syntax.sep) == 1 else b"(?:(?!%b)[^%b])*+" % (s, stop)
    )
    if syntax.escapes_unquoted:
        unquoted = b"%b(?:%b%b)*+" % (unquoted, escape, unquoted)
    cell = b"%b(?:%b%b%b|(?!%b)%b)" % (left, opened, q, right, q, unquoted)
    start = b"(?!%b)" % re.escape(syntax.comment) if syntax.comment else b""
    cells = b"%b(?:%b%b)*+" % (start, cell, s)
    record = rb"%b%b(?:\r\n?|\n|(?<![\r\n])\Z)" % (cells, cell)
    return Grammar(
        re.compile(b"%b%b(?:(%b%b)%b|(%b))" % (s, left, opened, q, right, unquoted)),
        re.compile(b"%b(%b)" % (e or b"(?!)", escapable)),
        re.compile(b"(?:%b(?=%b)|%b)(%b)" % (q, q, e or b"(?!)", escapable)),
        re.compile(record),
        re.compile(b"(?:%b)*+" % record),
        re.compile(rb"%b%b(?:%b|(?!%b)%b)\Z" % (cells, left, opened, q, unquoted)),
    )


def find_line_end(text: bytes, start: int) -> int:
    match = _LINE.match(text, start)
    assert match is not None
    return match.end()


def find_malformed_end(syntax: Syntax, text: bytes, start: int) -> int:
    """Return the end of the line at `start`, and of each line that an escape joins to it."""
    end = find_line_end(text, start)
    while syntax.escapes_unquoted and end < len(text) and text[end - 2 : end - 1] == syntax.escape:
        end = find_line_end(text, end)
    return end
