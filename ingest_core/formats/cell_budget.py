"""Limits on the cells that one call of `Reader.parse` may create."""

from ingest_core.errors import BadFile, unreadable

MAX_EMPTY_CELLS = 10_000_000
MAX_RECORD_EMPTY_CELLS = 25_000_000
"""Higher, because a single record cannot be split."""
MAX_LIST_VALUES = 3_000_000


class TooManyCells(Exception):
    """Memory goes by rows times columns, so these blocks must be parsed a half at a time."""


def create_record_fault() -> BadFile:
    """For a single record that raises `TooManyCells`."""
    return unreadable(
        f"A record has a list or map of more than {MAX_LIST_VALUES:,} values, or objects whose "
        f"differing keys make more than {MAX_RECORD_EMPTY_CELLS:,} empty cells",
        "Hint that column as STRING, or split the record.",
    )


class CellBudget:
    """Counts the empty cells, at any depth, of the columns that occur in the text."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.is_single_record = False
        self._cell_count = 0

    def check_cells(self, empty_cell_count: int) -> None:
        limit = MAX_RECORD_EMPTY_CELLS if self.is_single_record else MAX_EMPTY_CELLS
        if self._cell_count + empty_cell_count > limit:
            raise TooManyCells

    def add_cells(self, empty_cell_count: int) -> None:
        self.check_cells(empty_cell_count)
        self._cell_count += empty_cell_count

    def check_values(self, json_text: bytes) -> None:
        """Call before each value of `json_text` becomes a Python object."""
        if len(json_text) > 2 * MAX_LIST_VALUES and json_text.count(b",") > MAX_LIST_VALUES:
            raise TooManyCells


class UnlimitedCellBudget(CellBudget):
    """For values that are already in a table, and so cannot be refused."""

    def check_cells(self, empty_cell_count: int) -> None:
        pass

    def check_values(self, json_text: bytes) -> None:
        pass
