"""Outliers, other columns and batch sizes do not decide how a stream reads later files."""

import pytest

from tests.core.engine.test_batching_independence import Batching
from tests.core.formats.test_excel import workbook
from tests.core.schema.test_conventions import (
    AMBIGUOUS,
    APRIL_3,
    APRIL_14,
    DATE,
    DAY_FIRST,
    DOUBLE,
    INFERRED,
    MARCH_4,
    MONTH_FIRST,
    SMALL_BLOCKS,
    SMALL_RANGES,
    get_values,
    load_files,
    run_stream,
    write_file,
)

ISO = "2026-04-03"

# The options, each file's values, and the expected values of all files but the first.
WEAK_CASES = {
    "comma settles nothing": (DOUBLE, [["1,5", "3"], ["1,200"]], ["1,200"]),
    "comma is withdrawn": (DOUBLE, [["1,5"], ["1.25"], ["2.375"]], [1.25, 2.375]),
    "point replaces comma": (
        DOUBLE,
        [["1,5"], ["1.25", "2.75"], ["1,200"]],
        [1.25, 2.75, 1200],
    ),
    "assumed point": (DOUBLE, [["1.500"], ["1.500", "1.234,5"]], ["1.500", 1234.5]),
    "assumed point settles nothing": (DOUBLE, [["1.500"] * 2, ["1.500", "15"]], ["1.500", 15]),
    "one grouped number": (DOUBLE, [["1.500", "1.234,5"], ["1.500"]], ["1.500"]),
    "order settles nothing": (DATE, [[DAY_FIRST], [AMBIGUOUS]], [AMBIGUOUS]),
    "order is withdrawn": (DATE, [[DAY_FIRST], [MONTH_FIRST], [AMBIGUOUS]], [APRIL_14, AMBIGUOUS]),
    "typo": (DATE, [[DAY_FIRST], [AMBIGUOUS, MONTH_FIRST]], [AMBIGUOUS, MONTH_FIRST]),
    "other order repeated": (
        DATE,
        [[DAY_FIRST], [AMBIGUOUS, MONTH_FIRST, MONTH_FIRST]],
        [MARCH_4, APRIL_14, APRIL_14],
    ),
}


@pytest.mark.parametrize("case", WEAK_CASES)
@pytest.mark.parametrize("is_one_batch", [True, False])
@pytest.mark.sampled(every=7)
def test_single_value_does_not_establish_a_convention(local, case, is_one_batch):
    options, files, expected = WEAK_CASES[case]
    for stem, values in zip("abc", files, strict=False):
        write_file(local, f"{stem}.tsv", values)
        if not is_one_batch:
            local.run(**options)
    local.run(**options)

    assert get_values(local)[len(files[0]) :] == expected


@pytest.mark.parametrize("batching", [SMALL_BLOCKS, SMALL_RANGES])
@pytest.mark.sampled(every=2)
def test_dates_among_iso_dates_do_not_establish_an_order(local, batching):
    write_file(local, "a.tsv", [*[DAY_FIRST] * 2, *[""] * 60, *[ISO] * 60])
    write_file(local, "b.tsv", [AMBIGUOUS])

    run_stream(local, DATE, batching)

    assert local.read().sort_by("id")["v"].to_pylist()[-2:] == [APRIL_3, None]


@pytest.mark.parametrize("extension", ["json", "xlsx"])
@pytest.mark.sampled(every=2)
def test_commas_among_native_numbers_do_not_establish_a_mark(local, extension):
    for stem, values in {"a": [1.25, 2.5, 7, "1,5", "2,5"], "b": ["1,200"]}.items():
        rows = [[f"{stem}{index}", value] for index, value in enumerate(values)]
        records = [{"id": key, "v": value} for key, value in rows]
        content = records if extension == "json" else workbook(A=[["id", "v"], *rows])
        local.land(f"{stem}.{extension}", content)
        local.run(**DOUBLE)

    assert get_values(local) == [1.25, 2.5, 7, 1.5, 2.5, "1,200"]


@pytest.mark.slow
def test_other_column_does_not_establish_a_convention(local):
    write_file(local, "a.tsv", [AMBIGUOUS] * 2, [DAY_FIRST] * 2)
    write_file(local, "b.tsv", [AMBIGUOUS])

    local.run(**DATE)

    assert get_values(local) == [APRIL_3, APRIL_3, AMBIGUOUS]


@pytest.mark.slow
def test_dotted_identifier_in_another_column_is_no_decimal_comma(local):
    write_file(local, "a.csv", ["1.500"], ["1.200.300"])
    write_file(local, "b.tsv", ["1.500"], ["1.200.300"])
    write_file(local, "c.tsv", ["2.375"])

    local.run(**DOUBLE)

    assert get_values(local) == [1.5, "1.500", 2.375]


@pytest.mark.parametrize("later", [[DAY_FIRST] * 2, [DAY_FIRST]])
@pytest.mark.sampled(every=2)
def test_replay_keeps_the_dates_of_a_file_older_than_the_convention(local, later):
    load_files(local, DATE, [MONTH_FIRST, AMBIGUOUS], later, later)

    local.stream(**DATE).replay(files=["a.tsv"])

    assert get_values(local)[:2] == [APRIL_14, MARCH_4]


@pytest.mark.slow
def test_replay_still_rescues_a_typo(local):
    load_files(local, DATE, [DAY_FIRST] * 2, [AMBIGUOUS, MONTH_FIRST, AMBIGUOUS])

    local.stream(**DATE).replay(files=["b.tsv"])

    assert get_values(local)[2:] == [APRIL_3, MONTH_FIRST, APRIL_3]


@pytest.mark.parametrize("content", ["v\n1.500\n15\n", 'v,n\n1.500,"1,200"\n15,"3,400"\n'])
@pytest.mark.parametrize("options", [INFERRED, DOUBLE])
@pytest.mark.sampled(every=3)
def test_three_decimals_are_a_fraction_in_an_ordinary_csv_file(local, content, options):
    local.land("a.csv", content)

    local.run(**options)

    assert sorted(local.column("v")) == [1.5, 15]


@pytest.mark.parametrize("batch_file_count", [1_000, 1])
@pytest.mark.parametrize(
    ("first", "expected"), [(["1.25", "2.5"], [1.25, 2.5, "3,25"]), (["1.25"], ["1.25", "3,25"])]
)
@pytest.mark.sampled(every=4)
def test_inferred_type_is_the_same_for_any_batch_size(local, first, expected, batch_file_count):
    write_file(local, "a.csv", first)
    write_file(local, "b.csv", ["3,25"])

    run_stream(local, INFERRED, Batching(batch_file_count))

    assert get_values(local) == expected


@pytest.mark.slow
def test_dropped_column_is_not_rescued_after_one_date_of_the_other_order(local):
    options = DATE | {"transform": lambda rows: rows.drop_columns(["v"])}

    load_files(local, options, [DAY_FIRST], [MONTH_FIRST])

    assert local.column("_rescued_data") == [None, None]
