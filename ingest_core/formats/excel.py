"""Workbooks. A sheet is written out as CSV, so that titles, headers and types work alike."""

import dataclasses
from collections.abc import Iterator, Sequence

from ingest_core.errors import unreadable
from ingest_core.formats.base import Block, RawRows
from ingest_core.formats.csv import CsvReader
from ingest_core.formats.csv_columns import Rows
from ingest_core.formats.excel_address import SET_ADDRESS, parse_address
from ingest_core.formats.excel_numbers import SheetColumn, mark_text_numbers
from ingest_core.formats.excel_sheets import select_sheet
from ingest_core.formats.excel_workbook import CsvStyle, open_workbook
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.text import Text
from ingest_core.options import Options

MAX_FILE_BYTES = 256 << 20


class ExcelReader(CsvReader):
    def __init__(self, options: Options) -> None:
        self._address = options.data_address
        self._skip_rows = options.skip_rows or 0
        self._style = CsvStyle(
            options.notation.decimal_mark or ".",
            bool(options.ignore_leading_white_space),
            bool(options.ignore_trailing_white_space),
        )
        as_csv = dataclasses.replace(
            options,
            sep=",",
            multi_line=True,
            skip_rows=None if options.skip_rows is None else 0,
            ignore_leading_white_space=False,
            ignore_trailing_white_space=False,
        )
        super().__init__(as_csv)

    def check_file_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            limit = f"{MAX_FILE_BYTES >> 20} MiB"
            raise unreadable(f"The workbook is larger than {limit}", "Save it as CSV.")

    def parse(self, blocks: Sequence[Block[Rows]]) -> Iterator[RawRows]:
        for raw in super().parse(blocks):
            members = [(name, SheetColumn(column.text)) for name, column in raw.members]
            yield raw._replace(members=members, usual_mark=None, has_true_points=True)

    def _open(self, file: SourceFile) -> Text:
        return Text(self._as_csv(file))

    def _as_csv(self, file: SourceFile) -> Iterator[bytes]:
        is_empty = True
        for chunk in self._iter_chunks(file):
            if chunk.strip(b",\n"):
                is_empty = False
                yield mark_text_numbers(chunk)
        if is_empty and self._address:
            raise unreadable(f"There is nothing at {self._address!r}", SET_ADDRESS)

    def _iter_chunks(self, file: SourceFile) -> Iterator[bytes]:
        self.check_file_size(file.info.size)
        with open_workbook(file, file.between(0, file.end)) as workbook:
            name, cell_range = parse_address(self._address or "", workbook.visibility)
            if name:
                workbook.load_sheet(name)
            if name := name or select_sheet(workbook, file):
                yield from workbook.iter_csv(
                    name, cell_range.skip_rows(self._skip_rows), self._style
                )
