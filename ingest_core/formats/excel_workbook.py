"""An open workbook: calls to `excel_decoder.py`, its memory limit, and its errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ingest_core.errors import BadFile, unreadable
from ingest_core.formats.batches import reading
from ingest_core.formats.decoder_process import Decoder, DecoderCrashError, DecoderPool
from ingest_core.formats.excel_address import CellRange, format_cell_reference
from ingest_core.formats.excel_package import ARCHIVE_ERRORS, ExpansionError, prepare_workbook
from ingest_core.formats.source_file import SourceFile
from ingest_core.schema.types import MAX_COLUMNS

MIN_MEMORY_LIMIT = 384 << 20
MEMORY_PER_FILE_BYTE = 48
"""calamine takes about 120 bytes for a cell, and an xlsx file spends 3 to 8 bytes on one."""

_POOL = DecoderPool("excel_decoder.py")


class CsvStyle(NamedTuple):
    decimal_mark: str
    trim_left: bool
    trim_right: bool


class Workbook:
    def __init__(self, decoder: Decoder, visibility: dict[str, bool]) -> None:
        self._decoder = decoder
        self.visibility = visibility
        """Whether each worksheet is visible, by name."""

    def load_sheet(self, name: str) -> tuple[int, int]:
        """Return the height and width of the rectangle that the sheet uses."""
        height, width = self._decoder("load_sheet", name)
        return height, width

    def read_texts(self, name: str, max_length: int) -> list[str | None]:
        """Return the start of each text cell of a loaded sheet, and None for each other value."""
        texts: list[str | None] = self._decoder("read_texts", name, max_length)
        return texts

    def iter_csv(self, name: str, cell_range: CellRange, style: CsvStyle) -> Iterator[bytes]:
        """Yield the lines of a loaded sheet in chunks of about 1 MiB. Text is always quoted."""
        width = self._decoder("select_range", name, *cell_range, style._asdict())
        if width > MAX_COLUMNS:
            raise unreadable(
                f"Sheet {name!r} spans {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
                "The usual cause is a stray cell far from the table",
                "Delete that cell, or set data_address to the range of the table.",
            )
        try:
            is_last = False
            while not is_last:
                chunk = self._decoder("read_csv")
                is_last = chunk["is_last"]
                yield chunk["csv"]
        except LookupError as error:
            raise unreadable(
                f"The formula in cell {format_cell_reference(*error.args)} of sheet {name!r} has "
                "no saved result, or only the 0 that a library writes in place of one",
                "Recalculate and save the workbook in a spreadsheet application, have its "
                "producer write values, or leave the cell out with data_address.",
            ) from None


@contextmanager
def open_workbook(file: SourceFile, content: bytes) -> Iterator[Workbook]:
    memory_limit = max(MIN_MEMORY_LIMIT, MEMORY_PER_FILE_BYTE * len(content))
    try:
        with (
            reading("Excel", ValueError, *ARCHIVE_ERRORS),
            _POOL.acquire(file, reuse=memory_limit == MIN_MEMORY_LIMIT) as decoder,
        ):
            try:
                yield Workbook(decoder, _list_sheets(decoder, content, memory_limit))
            except BadFile, ValueError, GeneratorExit:  # the decoder is still running
                decoder("close_workbook")
                raise
            decoder("close_workbook")
    except DecoderCrashError, ExpansionError:
        raise unreadable(
            f"Decoding the workbook takes more than the limit of {memory_limit >> 20} MiB. The "
            "usual causes are a stray cell far from the table and a long text in very many cells",
            "Delete the stray cell (Ctrl+End goes to it), or save the sheet as CSV.",
        ) from None


def _list_sheets(decoder: Decoder, content: bytes, memory_limit: int) -> dict[str, bool]:
    try:
        content, suffix = prepare_workbook(content, memory_limit)
        visibility: dict[str, bool] = decoder("open_workbook", content, suffix, memory_limit)
    except PermissionError:
        raise unreadable("It is encrypted with a password", "Save it without one.") from None
    if not visibility:
        raise unreadable("No worksheet was found in it")
    return visibility
