"""The `data_address` option, and A1 notation."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ingest_core.errors import unreadable

SET_ADDRESS = "Set data_address to a sheet, a range or both, such as Orders!B3:F90."
_CELL = r"\$?([A-Za-z]{1,3})\$?([1-9]\d{0,6})"
_RANGE = re.compile(rf"(?:(.+)!)?{_CELL}(?::{_CELL})?")


class CellRange(NamedTuple):
    """Zero-based indices from cell A1."""

    rows: slice = slice(0, None)
    columns: slice = slice(0, None)

    def skip_rows(self, row_count: int) -> CellRange:
        return self._replace(rows=slice(self.rows.start + row_count, self.rows.stop))


def parse_address(address: str, sheet_names: Collection[str]) -> tuple[str | None, CellRange]:
    """Return the sheet that `address` names, if any, and its range."""
    is_sheet_name = address.lower() in map(str.lower, sheet_names)
    if is_sheet_name or not (match := _RANGE.fullmatch(address)):
        return (_find_sheet(address, sheet_names) if address else None), CellRange()
    name, first_column, first_row, last_column, last_row = match.groups()
    rows = slice(int(first_row) - 1, last_row and int(last_row))
    columns = slice(_parse_column(first_column) - 1, last_column and _parse_column(last_column))
    return name and _find_sheet(name, sheet_names), CellRange(rows, columns)


def format_cell_reference(row_index: int, column_index: int) -> str:
    letters, column_number = "", column_index + 1
    while column_number:
        column_number, remainder = divmod(column_number - 1, 26)
        letters = chr(ord("A") + remainder) + letters
    return f"{letters}{row_index + 1}"


def _parse_column(letters: str) -> int:
    return sum(26**n * (ord(letter) - 64) for n, letter in enumerate(reversed(letters.upper())))


def _find_sheet(name: str, sheet_names: Collection[str]) -> str:
    unquoted = re.sub(r"^'(.*)'$", r"\1", name.rstrip("!")).replace("''", "'")
    for sheet_name in sheet_names:
        if sheet_name.lower() in (name.lower(), unquoted.lower()):
            return sheet_name
    raise unreadable(f"It has no sheet {name!r}, only {list(sheet_names)}", SET_ADDRESS)
