"""Cut CSV text into blocks of records that are correctly quoted and belong to the table."""

import numpy as np

from ingest_core.formats.csv_columns import Rows
from ingest_core.formats.csv_dialect import Dialect
from ingest_core.formats.csv_sections import MIN_VECTORISED_BYTES, SectionFilter
from ingest_core.formats.csv_syntax import Syntax, compile_grammar, find_malformed_end
from ingest_core.formats.text import Text, last_line_end


def cut_records(
    text: Text, dialect: Dialect, sections: SectionFilter, buffer: bytes, is_last: bool
) -> tuple[Rows, bytes]:
    """Return the complete records of `buffer`, and the remainder."""
    syntax, end = dialect.syntax, len(buffer) if is_last else last_line_end(buffer)
    is_plain = not (syntax.has_escape(buffer) or _has_comment(buffer, syntax.comment))
    has_quote = syntax.has_quote(buffer)
    has_paired_quotes = is_plain and has_quote and _has_paired_quotes(buffer, end, syntax)
    if has_paired_quotes or (is_plain and not has_quote):
        records, misquoted = buffer[:end], list[bytes]()
    else:
        records, misquoted, end = _remove_misquoted(text, syntax, sections, buffer[:end], is_last)
    records, foreign = sections.filter_records(records, has_paired_quotes)
    return Rows(dialect, records, misquoted + foreign), buffer[end:]


def _remove_misquoted(
    text: Text, syntax: Syntax, sections: SectionFilter, lines: bytes, is_last: bool
) -> tuple[bytes, list[bytes], int]:
    """Separate each line whose quotes are invalid, so that it cannot absorb the next lines.

    Return the valid records, those lines, and the offset of any incomplete record.
    """
    grammar, valid, misquoted, start = compile_grammar(syntax), [], [], 0
    while start < len(lines):
        match = grammar.records.match(lines, start)
        assert match is not None
        valid.append(match[0])
        if (start := match.end()) == len(lines):
            break
        if grammar.open_record.match(lines, start):
            if not is_last:
                break
            text.require_whole_file()  # the range ends inside a record
        line = lines[start : find_malformed_end(syntax, lines, start)]
        if line[:1] == syntax.comment:
            sections.skip_comment(line)
        else:
            misquoted.append(line.rstrip(b"\r\n"))
        start += len(line)
    return b"".join(valid), misquoted, start


def _has_comment(text: bytes, mark: bytes) -> bool:
    return bool(mark) and (text.startswith(mark) or b"\n" + mark in text or b"\r" + mark in text)


def _has_paired_quotes(buffer: bytes, end: int, syntax: Syntax) -> bool:
    """A fast test for the usual text, in which every second quote opens a cell."""
    if end < MIN_VECTORISED_BYTES or not syntax.multi_line or len(syntax.sep) > 1:
        return False
    text = np.frombuffer(buffer, np.uint8, end)
    quotes = np.flatnonzero(text == ord(syntax.quote))
    outside = np.concatenate([quotes[0::2] - 1, quotes[1::2] + 1])
    is_edge = np.isin(np.arange(256), list(b"\r\n" + syntax.quote + syntax.sep))
    return len(quotes) % 2 == 0 and bool(is_edge[text.take(outside, mode="clip")].all())
