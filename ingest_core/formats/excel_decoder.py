"""The decoder script that writes a sheet as CSV. It imports only calamine, to start quickly.

calamine allocates the whole rectangle that a sheet uses, copies a shared string into each cell that
refers to it, and aborts if an allocation fails. So it runs here, under a memory limit.
"""

import io
import itertools
import os
import pickle
import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    CellErrorType,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

_CHUNK_SIZE = 1 << 20


class _Decoder:
    def __init__(self) -> None:
        self._workbook: CalamineWorkbook
        self._sheets: dict[str, CalamineSheet] = {}
        self._lines: Iterator[str] = iter(())
        self._inherited_limits = resource.getrlimit(resource.RLIMIT_AS)

    def open_workbook(self, content: bytes, suffix: str, memory_limit: int) -> dict[str, bool]:
        """Return whether each worksheet is visible, by name."""
        soft_limit, hard_limit = self._inherited_limits
        if soft_limit != resource.RLIM_INFINITY:
            memory_limit = min(memory_limit, soft_limit)
        with suppress(ValueError, OSError):  # macOS rejects such a limit
            resource.setrlimit(resource.RLIMIT_AS, (memory_limit, hard_limit))
        try:
            self._workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        except CalamineError:
            import tempfile

            # calamine reports the cause only if a file name gives it the format.
            with tempfile.NamedTemporaryFile(suffix=suffix) as copy:
                copy.write(content)
                copy.flush()
                self._workbook = CalamineWorkbook.from_path(copy.name)
        return {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in self._workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }

    def close_workbook(self) -> None:
        self._sheets, self._lines = {}, iter(())
        vars(self).pop("_workbook", None)
        resource.setrlimit(resource.RLIMIT_AS, self._inherited_limits)

    def load_sheet(self, name: str) -> list[int]:
        """Return the height and width of the rectangle that the sheet uses."""
        sheet = self._sheets[name] = self._workbook.get_sheet_by_name(name, load_merged_cells=False)
        return [sheet.height, sheet.width]

    def read_texts(self, name: str, max_length: int) -> list[str | None]:
        """Return the start of each text cell, and None for each other cell that has a value."""
        rows = self._sheets[name].iter_rows()
        cells = (cell for row in rows for cell in row if cell != "")
        return [cell[:max_length] if isinstance(cell, str) else None for cell in cells]

    def select_range(self, name: str, rows: slice, columns: slice, style: dict[str, Any]) -> int:
        """Prepare `read_csv`, and return the width. `rows` and `columns` count from cell A1."""
        sheet = self._sheets[name]
        first_column = sheet.start[1] if sheet.start else 0
        start = max(columns.start - first_column, 0)
        stop = None if columns.stop is None else max(columns.stop - first_column, 0)
        indices = range(first_column, first_column + sheet.width)[start:stop]
        self._lines = _iter_lines(sheet, rows, slice(start, stop), indices, _CellFormats(**style))
        return len(indices)

    def read_csv(self) -> dict[str, Any]:
        """Return the next lines of the selected range."""
        lines, size = [], 0
        for line in self._lines:
            lines.append(line)
            if (size := size + len(line) + 1) >= _CHUNK_SIZE:
                break
        return {"csv": "\n".join([*lines, ""]).encode(), "is_last": size < _CHUNK_SIZE}


class _CellFormats(dict[type, Callable[[Any], str]]):
    """For each type of cell, the function that writes it as a CSV field."""

    def __init__(self, decimal_mark: str, trim_left: bool, trim_right: bool) -> None:
        self[type(None)] = lambda _: ""
        self[bool] = lambda cell: '"true"' if cell else '"false"'
        self[timedelta] = lambda cell: _quote_text(format_duration(cell))
        self[CellError] = _format_error
        self[int] = str
        self[float] = _format_number
        self[str] = _quote_text
        if decimal_mark != ".":
            self[float] = lambda cell: _quote_text(_format_number(cell).replace(".", decimal_mark))
        if trim_left or trim_right:
            self[str] = partial(_trim_text, " \t" * trim_left, " \t" * trim_right)

    def __missing__(self, cell_type: type) -> Callable[[Any], str]:
        return self.setdefault(cell_type, '"{}"'.format)  # dates and times


def _iter_lines(
    sheet: CalamineSheet, rows: slice, columns: slice, column_indices: range, formats: _CellFormats
) -> Iterator[str]:
    """Consecutive empty rows become one. A formula without a result raises `LookupError`."""
    empty_row, was_empty = [None] * len(column_indices), False
    all_rows = enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True))
    for row_index, whole_row in itertools.islice(all_rows, rows.start, rows.stop):
        row = whole_row[columns]
        if not ((is_empty := row == empty_row) and was_empty):
            try:
                yield ",".join([formats[type(cell)](cell) for cell in row])
            except LookupError as error:
                raise LookupError(row_index, column_indices[row.index(error.args[0])]) from None
        was_empty = is_empty


def format_duration(duration: timedelta) -> str:
    hours, remainder = divmod(abs(duration), timedelta(hours=1))
    return f"{'-' * (duration.days < 0)}{hours}{str(remainder)[1:]}"


def _format_number(number: float) -> str:
    text = repr(number)
    if "e" in text and 1e-6 <= abs(number) < 1:  # repr has an exponent below 1e-4
        digits, _, exponent = text.lstrip("-").replace(".", "").partition("e-")
        return f"{'-' * (number < 0)}0.{'0' * (int(exponent) - 1)}{digits}"
    return text.removesuffix(".0")


def _quote_text(text: str) -> str:
    return text and f'"{text.replace('"', '""')}"'


def _trim_text(left_characters: str, right_characters: str, text: str) -> str:
    return _quote_text(text.lstrip(left_characters).rstrip(right_characters))


def _format_error(error: CellError) -> str:
    if error.type == CellErrorType.GettingData:
        raise LookupError(error)
    return _quote_text(error.value)


def _call_method(decoder: _Decoder, name: str, *arguments: object) -> object:
    """Errors become built-in exceptions, which the parent can unpickle without calamine."""
    try:
        return getattr(decoder, name)(*arguments)
    except MemoryError:
        os.abort()  # as calamine does
    except PasswordError:
        return PermissionError()
    except (CalamineError, OSError, OverflowError) as error:
        if str(error).startswith("Cell limit exceeded"):
            os.abort()
        return ValueError(str(error))
    except Exception as error:
        return error
    except BaseException as panic:  # PyO3's PanicException cannot be imported
        return ValueError(str(panic))


def _serve_calls() -> None:
    channel, decoder = socket.socket(fileno=0).makefile("rwb"), _Decoder()
    while True:
        pickle.dump(_call_method(decoder, *pickle.load(channel)), channel)
        channel.flush()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ["RUST_BACKTRACE"] = "0"  # building one needs memory, which may have run out
    with suppress(EOFError, ConnectionError):
        _serve_calls()
