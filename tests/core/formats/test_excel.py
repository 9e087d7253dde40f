import io
from datetime import UTC, date, datetime, timedelta

import pytest
import xlsxwriter

from ingest_core import FilesSetAsideError

TABLE = [["id", "zip", "price", "day"], [1, "00501", 1.234, date(2026, 3, 4)], [2, "7", 2, None]]
ROWS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]


def workbook(corner=(0, 0), hidden=(), **sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name.replace("_", " "))
            sheet.hidden = name in hidden
            for number, row in enumerate(rows):
                sheet.write_row(corner[0] + number, corner[1], row)
    return out.getvalue()


SAVED = {
    "plain": workbook(A=TABLE),
    "offset": workbook((3, 2), A=TABLE),
    "title": workbook(A=[["Orders of May"], [], *TABLE]),
    "groups": workbook(A=[["Keys", None, "Facts"], *TABLE]),
    "notes": workbook(Cover=[["Read me"], ["first"]], A=TABLE, Empty=[]),
    "hidden": workbook(hidden=["Lists"], A=TABLE, Lists=[[1, 2], [3, 4]]),
}


@pytest.mark.parametrize("how", SAVED)
def test_workbook_as_people_save_it_gives_the_clean_rows(local, how):
    local.land("a.xlsx", SAVED[how])
    local.run(infer_column_types=True)

    assert (local.rows(), local.rescued()) == (ROWS, [None, None])


def test_cells_are_text_until_types_are_asked_for(local):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "[h]:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list("abcdef"))
        sheet.write_row(1, 0, [3, True, 'x,\n"y"', timedelta(hours=36)])
        sheet.write_formula(1, 4, "=1/0", value="#DIV/0!")
        sheet.write_formula(1, 5, "=1+1", value=2)
    local.land("a.xlsx", out.getvalue())
    local.run()

    assert list(local.rows()[0].values()) == ["3", "true", 'x,\n"y"', "36:00:00", "#DIV/0!", "2"]


@pytest.mark.parametrize("locale", [None, "de-DE"])
def test_true_numbers_and_times_do_not_depend_on_text_beside_them(local, locale):
    rows = [["n", "typed", "at"], [1.234, "1.234,5", datetime(2026, 3, 4, 5, 6)], ["7.000,5"]]
    local.land("a.xlsx", workbook(A=rows))
    local.run(infer_column_types=True, locale=locale, timestamp_format="dd.MM.yyyy HH:mm")

    assert local.rows()[:1] == [
        {"n": 1.234, "typed": 1234.5, "at": datetime(2026, 3, 4, 5, 6, 0, 0, UTC)}
    ]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"data_address": "q1"}, [{"a": "1", "b": "2"}]),
        ({"data_address": "'my orders'!B2:C3"}, [{"id": "1", "zip": "00501"}]),
        ({"data_address": "Q1!C2", "header": False}, [{"_c0": "b"}, {"_c0": "2"}]),
    ],
)
def test_second_table_is_never_dropped_in_silence(local, options, rows):
    local.land("a.xlsx", workbook((1, 1), My_orders=TABLE, Q1=[["a", "b"], [1, 2]]))

    with pytest.raises(FilesSetAsideError, match=r"'My orders', 'Q1'.*data_address"):
        local.run()

    with pytest.raises(FilesSetAsideError, match="nothing at 'Q1!F9'"):
        local.run(data_address="Q1!F9")

    local.run(**options)
    assert local.rows() == rows


@pytest.mark.parametrize("content", [SAVED["plain"][:-50], "a,b\n1,2\n"])
def test_what_is_no_workbook_is_set_aside(local, content):
    local.land("a.xlsx", content)

    with pytest.raises(FilesSetAsideError, match="not a whole Excel file"):
        local.run()
