"""Every sheet with content is loaded, recorded as skipped, or named in an error."""

from tests.support.set_aside import run_and_get_set_aside
from tests.support.workbooks import build_xlsx

TABLE = [["id", "name"], [1, "a"], [2, "b"]]
SENTENCES = [["Orders of May"], ["Amounts include tax and shipping."], ["Ask finance for details."]]


def test_notes_and_hidden_sheets_are_recorded_as_skipped(local):
    sheets = {"Orders": TABLE, "READ_ME": [["Draft"]], "Sheet3": SENTENCES, "Lists": TABLE}
    local.land("a.xlsx", build_xlsx(sheets | {"Empty": []}, hidden=["Lists"]))
    local.run()

    assert local.ids() == [1, 2]
    assert next(local.stream().file_states()).skipped_lines == (
        "Sheet 'READ_ME', which holds notes",
        "Sheet 'Sheet3', which holds notes",
        "Sheet 'Lists', which is hidden",
    )


def test_second_sheet_with_data_sets_the_file_aside(local):
    files = {
        "numbers.xlsx": {"Deleted": [["id"], [7], [8]]},
        "codes.xlsx": {"Deleted": [["id"], ["A-7"], ["A-8"]]},
        "names.xlsx": {"Cities": [["city"], ["New York"], ["Rio de Janeiro"]]},
        "row.xlsx": {"Late": [[3, "c"]]},
        "named-as-notes.xlsx": {"Notes": [["id"], ["A-7"], ["A-8"]]},
        "comments.xlsx": {"Reviews": [["comment"], *SENTENCES]},
        "long.xlsx": {"Reviews": SENTENCES * 20},
    }
    for name, sheets in files.items():
        local.land(name, build_xlsx({"Orders": TABLE} | sheets))
    local.land("hidden.xlsx", build_xlsx({"Cover": SENTENCES, "Orders": TABLE}, hidden=["Orders"]))

    problems = run_and_get_set_aside(local.stream())

    assert problems.keys() == {*files, "hidden.xlsx"}
    assert all("'Orders'" in p.reason and "data_address" in p.reason for p in problems.values())

    local.run(data_address="Orders")
    assert local.ids() == [1] * 8 + [2] * 8


def test_one_column_sheet_beside_notes_is_loaded(local):
    local.land("a.xlsx", build_xlsx({"Cover": SENTENCES, "Ids": [["id"], [7], [8]]}))
    local.run()

    assert local.ids() == [7, 8]


def test_blank_and_single_cell_sheets_are_recorded_as_skipped(local):
    sheets = {
        "Sheet1": [[" "]],
        "Orders": TABLE,
        "Sheet3": [[" ", "\u00a0"], ["  ", " "]],
        "Metadata": [["Report generated 2026-01-02"]],
    }
    local.land("a.xlsx", build_xlsx(sheets))
    local.run()

    assert local.ids() == [1, 2]
    assert next(local.stream().file_states()).skipped_lines == (
        "Sheet 'Sheet1', which is blank",
        "Sheet 'Sheet3', which is blank",
        "Sheet 'Metadata', which holds notes",
    )
