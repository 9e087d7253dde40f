"""Which sheet to load, when `data_address` names none."""

import re

from ingest_core.errors import unreadable
from ingest_core.formats.excel_address import SET_ADDRESS
from ingest_core.formats.excel_workbook import Workbook
from ingest_core.formats.source_file import SourceFile

_MAX_NOTES_LENGTH = 50
_MAX_BLANK_CELL_COUNT = 10_000
_NOTES_NAME = re.compile(
    r"\b(about|cover|disclaimer|help|info(rmation)?|instructions?|notes?|read ?me"
    r"|deckblatt|hinweise?|lisez.moi|notas?|l[eé]ame)\b|説明|说明|說明|表紙",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"\s.*\s.*[.:!?]\s*$|(\s+\S+){5}|\u3002")
_NOTES_TITLES = {"notes", "readme", "instructions"}
_COLUMN_NAME = re.compile(r"\w+")
_CODE = re.compile(r"(?=.*\d)[!-~]+")


def select_sheet(workbook: Workbook, file: SourceFile) -> str | None:
    """Load the only sheet that has data and return its name. Record the others as skipped."""
    visible = [name for name, is_visible in workbook.visibility.items() if is_visible]
    hidden = [name for name, is_visible in workbook.visibility.items() if not is_visible]
    shapes = _load_sheets(workbook, visible)
    if len(shapes) > 1 or hidden:
        for name in [name for name, shape in shapes.items() if _is_blank(workbook, name, shape)]:
            file.record_skipped(f"Sheet {name!r}, which is blank")
            del shapes[name]
    if not shapes:
        shapes, hidden = _load_sheets(workbook, hidden), []
    notes = []
    if len(shapes) > 1 or hidden:
        notes = [name for name, shape in shapes.items() if _is_notes(workbook, name, shape)]
    candidates = [name for name in shapes if name not in notes]
    if not candidates:  # so the data may be in a hidden sheet
        candidates, notes = notes + list(_load_sheets(workbook, hidden)), []
    if len(candidates) > 1:
        raise unreadable(f"Each of its sheets {candidates} holds data", SET_ADDRESS)
    for name in notes:
        file.record_skipped(f"Sheet {name!r}, which holds notes")
    for name in hidden:
        file.record_skipped(f"Sheet {name!r}, which is hidden")
    return candidates[0] if candidates else None


def _load_sheets(workbook: Workbook, names: list[str]) -> dict[str, tuple[int, int]]:
    """Return the height and width of each sheet that is not empty."""
    return {name: shape for name in names if any(shape := workbook.load_sheet(name))}


def _is_blank(workbook: Workbook, name: str, shape: tuple[int, int]) -> bool:
    """Return whether the sheet has only whitespace."""
    return shape[0] * shape[1] <= _MAX_BLANK_CELL_COUNT and not _read_nonblank_cells(workbook, name)


def _read_nonblank_cells(workbook: Workbook, name: str) -> list[str | None]:
    """A value that is not text is None."""
    cells = workbook.read_texts(name, max_length=500)
    return [cell for cell in cells if cell is None or not cell.isspace()]


def _is_notes(workbook: Workbook, name: str, shape: tuple[int, int]) -> bool:
    """Notes are one short row or column of sentences, or of any words if the name says so.

    A single cell of words is a note too, since a table needs a header and a row.
    Numbers and codes are data under any sheet name, and so are sentences under a column name.
    """
    if min(shape) > 1 or max(shape) > _MAX_NOTES_LENGTH:
        return False
    cells = _read_nonblank_cells(workbook, name)
    texts = list(filter(None, cells))
    if len(cells) == 1 or _NOTES_NAME.search(name.replace("_", " ")):
        note_count = sum(not _CODE.fullmatch(text) for text in texts)
    elif texts and _COLUMN_NAME.fullmatch(texts[0]) and texts[0].lower() not in _NOTES_TITLES:
        return False
    else:
        note_count = sum(bool(_SENTENCE.search(text)) for text in texts)
    return 2 * note_count >= len(cells)
