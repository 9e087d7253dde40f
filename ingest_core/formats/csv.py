"""The CSV reader: detect each file's dialect, cut it into blocks, and parse those."""

import functools
import re
from collections.abc import Iterator, Sequence

from ingest_core.errors import REDACTED, BadFile, unreadable
from ingest_core.formats import format_of
from ingest_core.formats.base import BLOCK_BYTES, Block, RawRows, Reader
from ingest_core.formats.csv_blocks import cut_records
from ingest_core.formats.csv_cache import DetectionCache
from ingest_core.formats.csv_candidates import SAMPLE_BYTES, Sample
from ingest_core.formats.csv_columns import Rows, halve_rows, parse_rows
from ingest_core.formats.csv_dialect import Detection, DialectDetector
from ingest_core.formats.csv_sample import decode_cell
from ingest_core.formats.csv_sections import TOTAL, SectionFilter
from ingest_core.formats.header import Header
from ingest_core.formats.markup import reject_markup
from ingest_core.formats.source_file import CannotResume, SourceFile
from ingest_core.formats.text import Text, last_line_end
from ingest_core.options import Options

_MIN_SAMPLE_ROWS = 3
_TAIL_BYTES = 1 << 10
_JSON = re.compile(rb'\s*\[?\s*\{\s*"')


class CsvReader(Reader[Rows]):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._detector = DialectDetector(options)
        self._cache = DetectionCache()

    def _open(self, file: SourceFile) -> Text:
        return Text.of(file, self.options.encoding)

    def blocks(self, file: SourceFile) -> Iterator[Block[Rows]]:
        text = self._open(file)
        self._reject_other_format(text.head, file)
        if (detection := self._detect_dialect(text, file)) is None:
            if any(text.blocks(functools.partial(self._find_content, file))):
                raise unreadable("No header was found near its start", "Check skip_rows.")
            return
        if file.loaded_size:
            self._check_loaded_part(detection, file.open_loaded_part())
        dialect = detection.dialect
        if detection.skipped_lines:
            self._report_skipped_lines(detection, file)
        sections = SectionFilter(detection, file, text.head)
        text.skip(detection.data_start)
        tail = b""
        for rows in text.blocks(functools.partial(cut_records, text, dialect, sections)):
            yield Block(rows._replace(header=detection.file_header), rows.size, dialect)
            tail = rows.valid[-_TAIL_BYTES:] or tail
        if file.end < file.info.size:
            if sections.has_state:
                text.require_whole_file()
        elif TOTAL.match(last_line := tail.rstrip(b' \t\r\n,;"').rpartition(b"\n")[2]):
            remark = "A last row that may be a total is loaded as a row"
            file.remarks[remark] = self._quote_line(last_line)

    def get_header(self, block: Block[Rows]) -> Header | None:
        return block.content.header

    def parse(self, blocks: Sequence[Block[Rows]]) -> Iterator[RawRows]:
        return parse_rows([block.content for block in blocks], self.options)

    def halves(self, block: Block[Rows]) -> list[Block[Rows]]:
        return [Block(half, half.size, block.layout) for half in halve_rows(block.content)]

    def _reject_other_format(self, head: bytes, file: SourceFile) -> None:
        if head[:64].lstrip()[:1] not in (b"{", b"[", b"<"):
            return
        reject_markup(head, "CSV")
        other = "json" if self.options.header is not False and _JSON.match(head) else None
        if (other := other or format_of(file.name)) in ("json", "xml"):
            raise unreadable(
                f"It is not CSV: it holds {other.upper()}",
                "Check the format option, or move the file out of the source.",
            )

    def _detect_dialect(self, text: Text, file: SourceFile) -> Detection | None:
        head, names = text.head, self.known_names
        if detection := self._cache.get_detection(head):
            return detection
        detection = self._detector.detect(Sample.from_head(head), file, names)
        if len(head) > SAMPLE_BYTES and not (
            detection and len(detection.winner.rows) >= _MIN_SAMPLE_ROWS
        ):
            text.require_whole_file()  # its rows are longer than a range's view of the head
            detection = self._detector.detect(Sample.from_head(head, BLOCK_BYTES), file, names)
        if detection:
            if not names and (header := detection.file_header) and header.is_certain:
                # The stream has no schema yet, and the next pass will know these names.
                names = self.known_names = frozenset(map(str.lower, header.names))
            self._cache.add_detection(head, detection, names)
        return detection

    def _check_loaded_part(self, detection: Detection, loaded_part: SourceFile) -> None:
        """Raise `CannotResume` if the appended rows have changed how the file is read."""
        try:
            earlier = self._detect_dialect(self._open(loaded_part), loaded_part)
        except BadFile:
            raise CannotResume from None
        if not earlier or earlier.dialect.names != detection.dialect.names:
            raise CannotResume

    def _report_skipped_lines(self, detection: Detection, file: SourceFile) -> None:
        for line in detection.skipped_lines:
            file.record_skipped(decode_cell(line))
        if detection.has_title and not file.start:
            lines = detection.skipped_lines
            detail = f"{len(lines)}, from {self._quote_line(lines[0])}"
            file.remarks["Lines around the header skipped"] = detail

    def _quote_line(self, line: bytes) -> str:
        return REDACTED if self.options.transform else repr(decode_cell(line)[:60])

    def _find_content(self, file: SourceFile, text: bytes, is_last: bool) -> tuple[bool, bytes]:
        """Return whether a line is neither blank nor a comment, and the incomplete last line."""
        end, comment = len(text) if is_last else last_line_end(text), self.options.comment.encode()
        for line in text[:end].splitlines():
            if comment and line.startswith(comment):
                file.record_skipped(decode_cell(line))
            elif line.strip(b' \t,;|"'):
                return True, text[end:]
        return False, text[end:]
