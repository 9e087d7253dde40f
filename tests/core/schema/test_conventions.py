"""One decimal mark and date order for each column of a file, checked against the stream's."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from ingest_core import FilesSetAsideError
from ingest_core.engine import worker
from tests.core.engine.test_batching_independence import Batching, patch_sizes
from tests.core.formats.test_excel import workbook

APRIL_3, MARCH_4, APRIL_14 = date(2026, 4, 3), date(2026, 3, 4), date(2026, 4, 14)
AMBIGUOUS, DAY_FIRST, MONTH_FIRST = "03/04/2026", "14/04/2026", "04/14/2026"
DATE, DOUBLE, INFERRED = (
    {"schema_hints": "v DATE"},
    {"schema_hints": "v DOUBLE"},
    {"infer_column_types": True},
)
SMALL_BLOCKS = Batching(1_000, 1, 100_000, 200)
SMALL_RANGES = Batching(1_000, 3, 300, 200)
SEPARATORS = {"tsv": "\t", "csv": ",", "semicolon.csv": ";"}


def write_file(zone, name, values, others=None):
    """Write column `v`, with `id` and a text column `w` beside it."""
    stem, extension = name.split(".", 1)
    rows = [
        (f"{stem}{index:04}", value, other)
        for index, (value, other) in enumerate(
            zip(values, others or "x" * len(values), strict=True)
        )
    ]
    lines = (SEPARATORS[extension].join(f'"{c}"' for c in row) for row in [("id", "v", "w"), *rows])
    zone.land(name, "".join(line + "\n" for line in lines))


def run_stream(zone, options, batching=Batching()):  # noqa: B008
    stream = zone.stream(max_files_per_trigger=batching.batch_file_count, **options)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(batching.worker_count) as pool:
        if batching.split_bytes:
            patch_sizes(patch, batching)
        return stream.run(workers=batching.worker_count, executor=pool)


def get_values(zone, name="v"):
    """In order of `id`. A rescued value is given as its text, after checking that it is null."""
    values = []
    for row in zone.read().sort_by("id").to_pylist():
        rescued = json.loads(row["_rescued_data"] or "{}").get(name)
        assert (rescued is None) != (row[name] is None)
        values.append(rescued or row[name])
    return values


def load_files(zone, options, *files):
    """Run once for each list of values. Return the last result."""
    for index, values in enumerate(files):
        write_file(zone, f"{'abcd'[index]}.tsv", values)
        result = zone.run(**options)
    return result


@pytest.fixture
def task_log(monkeypatch):
    """The pieces of each task, other than the one that guesses the schema."""
    tasks, load = [], worker.load

    def record_task(job, pieces, head_only=False):
        tasks.extend([] if head_only else [pieces])
        return load(job, pieces, head_only)

    monkeypatch.setattr(worker, "load", record_task)
    return tasks


@pytest.mark.parametrize("batching", [SMALL_BLOCKS, SMALL_RANGES])
@pytest.mark.parametrize("options", [DOUBLE, INFERRED, {"schema": "id STRING, v DOUBLE, w STRING"}])
@pytest.mark.sampled(every=3)
def test_last_rows_decide_the_decimal_mark_of_earlier_blocks(local, options, batching):
    write_file(local, "a.tsv", [*["1.500"] * 60, "3,25", "1.234,50"])

    run_stream(local, options | {"rescued_data_column": "_rescued_data"}, batching)

    assert get_values(local) == [*[1500] * 60, 3.25, 1234.5]


@pytest.mark.parametrize("batching", [SMALL_BLOCKS, SMALL_RANGES])
@pytest.mark.sampled(every=4)
def test_contradictory_dates_in_distant_blocks_settle_nothing(local, batching):
    write_file(local, "a.tsv", [DAY_FIRST, *[AMBIGUOUS] * 60, MONTH_FIRST])

    assert "dateFormat" in str(run_stream(local, DATE, batching))
    assert get_values(local) == [APRIL_14, *[AMBIGUOUS] * 60, APRIL_14]


@pytest.mark.parametrize("batching", [SMALL_BLOCKS, SMALL_RANGES])
@pytest.mark.sampled(every=4)
def test_other_column_in_an_earlier_block_is_evidence(local, batching):
    others = [MONTH_FIRST, *"x" * 60]
    write_file(local, "a.csv", [*["2026-04-03"] * 60, AMBIGUOUS], others)

    run_stream(local, DATE, batching)

    assert get_values(local)[-1] == MARCH_4


def test_date_type_is_inferred_when_the_first_block_is_ambiguous(local):
    write_file(local, "a.csv", [*[AMBIGUOUS] * 60, MONTH_FIRST])

    run_stream(local, INFERRED, SMALL_BLOCKS)

    assert get_values(local) == [*[MARCH_4] * 60, APRIL_14]


@pytest.mark.parametrize("format", ["json", "xml"])
def test_nested_fields_are_decided_separately_for_the_whole_file(local, format):
    pairs = [*[(AMBIGUOUS, AMBIGUOUS)] * 30, (DAY_FIRST, MONTH_FIRST)]
    records = [{"o": {"a": a, "b": [b]}} for a, b in pairs]
    rows = "".join(f"<r><o><a>{a}</a><b>{b}</b></o></r>\n" for a, b in pairs)
    local.land(f"a.{format}", records if format == "json" else f"<rows>\n{rows}</rows>")
    options = {"schema_hints": "o STRUCT<a: DATE, b: ARRAY<DATE>>"}

    run_stream(local, options | ({"row_tag": "r"} if format == "xml" else {}), SMALL_BLOCKS)

    assert local.column("o").count({"a": APRIL_3, "b": [MARCH_4]}) == 30


STREAM_CASES = {
    "ambiguous dates": (DATE, [DAY_FIRST], [AMBIGUOUS], [APRIL_14, APRIL_3]),
    "typo": (
        DATE,
        [DAY_FIRST],
        [AMBIGUOUS, "05/13/2026", AMBIGUOUS],
        [APRIL_14, APRIL_3, "05/13/2026", APRIL_3],
    ),
    "other order": (
        DATE,
        [DAY_FIRST],
        [AMBIGUOUS, AMBIGUOUS, MONTH_FIRST, MONTH_FIRST],
        [APRIL_14, AMBIGUOUS, AMBIGUOUS, MONTH_FIRST, MONTH_FIRST],
    ),
    "grouped digits": (DOUBLE, ["1.234,50"], ["1.500"], [1234.5, 1500]),
    "comma without grouping": (DOUBLE, ["3,25"], ["1,500", "1.500"], [3.25, 1.5, "1.500"]),
    "comma after point": (
        DOUBLE,
        ["1.500"],
        ["1.500", "3,25", "1.234,50"],
        [1.5, "1.500", "3,25", "1.234,50"],
    ),
    "point after comma": (DOUBLE, ["3,25"], ["3.25", "7"], [3.25, "3.25", 7]),
    "assumed point": (DOUBLE, ["1.500"], ["1,500"], [1.5, "1,500"]),
}


@pytest.mark.parametrize("case", STREAM_CASES)
@pytest.mark.parametrize("mode", ["two runs", "one batch", "two batches, inferred"])
@pytest.mark.sampled(every=5)
def test_later_file_is_checked_against_the_stream(local, case, mode):
    options, first, second, expected = STREAM_CASES[case]
    write_file(local, "a.tsv", first * 2)
    if mode == "two runs":
        local.run(**options)
    write_file(local, "b.tsv", second)

    if "inferred" in mode:
        result = run_stream(local, INFERRED, Batching(1, 2))
    else:
        result = local.run(**options)

    assert get_values(local) == [expected[0], *expected]
    has_rescues = any(isinstance(value, str) for value in expected)
    assert (("dateFormat" if options is DATE else "locale") in str(result)) == has_rescues


def test_numeric_cells_of_a_sheet_are_independent_of_its_text_cells(local):
    rows = [["id", "v", "w"], [1, "1.234", "1.234"], [2, 2.345, "2.345 "], [3, "1.234,5", "x"]]
    local.land("a.xlsx", workbook(A=rows))
    local.land("b.xlsx", workbook(A=[["id", "v", "w"], [4, 3.25, "x"], [5, 1.234, "x"]]))

    local.run(**DOUBLE)

    assert get_values(local) == [1234, 2.345, 1234.5, 3.25, 1.234]
    assert get_values(local, "w")[:2] == ["1.234", "2.345 "]


@pytest.mark.parametrize(
    ("name", "values", "others", "expected"),
    [
        ("a.tsv", ["1.200", "15"], None, ["1.200", 15]),
        ("a.tsv", ["1.200", "15"], ["2.5", "x"], [1.2, 15]),
        ("a.csv", ["1.200", "15"], None, [1.2, 15]),
        ("a.tsv", ["1.200"], ["1,125"], ["1.200"]),
    ],
)
@pytest.mark.sampled(every=4)
def test_three_decimals_are_rescued_if_they_may_be_a_digit_group(
    local, name, values, others, expected
):
    write_file(local, name, values, others)

    local.run(**DOUBLE)

    assert get_values(local) == expected


def test_ambiguous_file_is_rescued_after_the_feed_has_shown_the_other_order(local):
    load_files(local, DATE, [DAY_FIRST] * 2, [MONTH_FIRST] * 2, [AMBIGUOUS], [AMBIGUOUS, DAY_FIRST])

    assert get_values(local)[2:] == [MONTH_FIRST, MONTH_FIRST, AMBIGUOUS, APRIL_3, APRIL_14]


def test_typo_does_not_change_the_stream(local):
    load_files(local, DATE, [DAY_FIRST] * 2, ["05/13/2026"], [AMBIGUOUS])

    assert get_values(local) == [APRIL_14, APRIL_14, "05/13/2026", APRIL_3]


@pytest.mark.slow
def test_conflict_in_one_column_makes_the_others_ambiguous(local):
    options = {"schema_hints": "v DATE, w DATE"}
    write_file(local, "a.csv", [DAY_FIRST] * 2, [DAY_FIRST] * 2)
    write_file(local, "b.csv", [AMBIGUOUS] * 2, [MONTH_FIRST] * 2)

    local.run(**options)

    assert get_values(local) == [APRIL_14, APRIL_14, AMBIGUOUS, AMBIGUOUS]


@pytest.mark.slow
def test_stream_does_not_settle_a_file_whose_separator_suggests_the_other_mark(local):
    write_file(local, "a.csv", ["2.5"] * 2)
    write_file(local, "b.semicolon.csv", ["1,500", "1.500"])

    local.run(**DOUBLE)

    assert get_values(local) == [2.5, 2.5, "1,500", "1.500"]


@pytest.mark.parametrize(
    ("options", "name", "value", "first", "later", "expected"),
    [
        (DATE, "date_format", "MM/dd/yyyy", DAY_FIRST, AMBIGUOUS, [APRIL_14, MARCH_4, MARCH_4]),
        (DATE, "locale", "en-US", DAY_FIRST, AMBIGUOUS, [APRIL_14, MARCH_4, MARCH_4]),
        (DOUBLE, "locale", "de-DE", "2.5", "1.500", [2.5, 1500, 1500]),
    ],
)
@pytest.mark.sampled(every=4)
def test_option_changes_the_convention(local, options, name, value, first, later, expected):
    load_files(local, options, [first] * 2)
    write_file(local, "b.tsv", [later])
    local.run(**options, **{name: value})
    write_file(local, "c.tsv", [later])

    local.run(**options, reset_options=[name])

    assert get_values(local) == [expected[0], *expected]


@pytest.mark.slow
def test_replay_with_an_option_repairs_a_file_and_keeps_the_convention(local):
    load_files(local, DATE, [DAY_FIRST] * 2, [MONTH_FIRST, AMBIGUOUS])
    local.stream(**DATE, date_format="MM/dd/yyyy").replay(files=["b.tsv"])
    write_file(local, "c.tsv", [AMBIGUOUS])

    local.run(**DATE)

    assert get_values(local) == [APRIL_14, APRIL_14, APRIL_14, MARCH_4, APRIL_3]


@pytest.mark.slow
def test_replay_reads_an_earlier_file_with_the_convention(local):
    load_files(local, DATE, [AMBIGUOUS], [MONTH_FIRST] * 2)
    assert get_values(local) == [AMBIGUOUS, APRIL_14, APRIL_14]

    local.stream(**DATE).replay(files=["a.tsv"])

    assert get_values(local) == [MARCH_4, APRIL_14, APRIL_14]


def test_convention_survives_the_loss_of_the_checkpoint(local):
    load_files(local, DATE, [MONTH_FIRST] * 2)
    local.remove("table/_checkpoints")
    local.stream(**DATE).recover()
    write_file(local, "b.tsv", [AMBIGUOUS])

    local.run(**DATE)

    assert get_values(local) == [APRIL_14, APRIL_14, MARCH_4]


@pytest.mark.slow
def test_dry_run_establishes_nothing(local):
    write_file(local, "a.tsv", [MONTH_FIRST] * 2)
    write_file(local, "b.tsv", [AMBIGUOUS])

    assert [row["v"] for row in local.stream(**DATE).dry_run().sample][2] == "2026-03-04"

    local.remove("in/a.tsv")
    local.run(**DATE)
    assert get_values(local) == [AMBIGUOUS]


@pytest.mark.slow
def test_file_that_is_set_aside_establishes_nothing(local):
    load_files(local, DATE, ["2026-04-03"])
    local.delta().alter.add_constraint({"short_id": "id < 'b0001' OR id > 'c'"})
    write_file(local, "b.tsv", [MONTH_FIRST, MONTH_FIRST])
    write_file(local, "c.tsv", [DAY_FIRST, AMBIGUOUS])

    with pytest.raises(FilesSetAsideError, match="short_id"):
        local.run(**DATE)

    assert get_values(local) == [APRIL_3, APRIL_14, APRIL_3]


@pytest.mark.parametrize("batching", [SMALL_BLOCKS, SMALL_RANGES])
@pytest.mark.sampled(every=4)
def test_provisional_reading_that_breaks_a_constraint_does_not_set_the_file_aside(local, batching):
    load_files(local, DOUBLE, ["2000"])
    local.delta().alter.add_constraint({"large": "v > 1000"})
    write_file(local, "b.tsv", [*["1.500"] * 60, "1.234,50"])

    run_stream(local, DOUBLE, batching)

    assert get_values(local) == [2000, *[1500] * 60, 1234.5]


@pytest.mark.slow
def test_provisional_reading_that_fails_a_query_does_not_set_the_file_aside(local):
    write_file(local, "a.tsv", [*["1.500"] * 60, "1.234,50"])
    query = "SELECT *, 1 / (v - 1.5) AS ratio"

    run_stream(local, DOUBLE | {"transform": query}, SMALL_RANGES)

    assert get_values(local) == [*[1500] * 60, 1234.5]


@pytest.mark.slow
def test_rows_appended_to_a_conflicting_file_are_rescued(local):
    load_files(local, DATE, [DAY_FIRST] * 2, [MONTH_FIRST] * 2)
    write_file(local, "b.tsv", [MONTH_FIRST, MONTH_FIRST, AMBIGUOUS])

    local.run(**DATE)

    assert get_values(local) == [APRIL_14, APRIL_14, MONTH_FIRST, MONTH_FIRST, AMBIGUOUS]


def test_retype_decides_once_for_each_file_and_establishes_the_convention(local, monkeypatch):
    monkeypatch.setattr("ingest_core.engine.rewrite_files._ROWS_TOGETHER", 1)
    load_files(local, {}, ["1.500"], ["7"])
    load_files(local, {}, ["1.500", "1.234,50", "3,25"])  # appended, so in another data file
    local.stream(**DOUBLE).replay(files=["b.tsv"], retype=True)
    write_file(local, "c.tsv", ["2.500"])

    local.run(**DOUBLE)

    assert get_values(local) == [1500, 1234.5, 3.25, 7, 2500]


@pytest.mark.parametrize("batching", [SMALL_BLOCKS, SMALL_RANGES])
@pytest.mark.parametrize(
    "values", [["12.5"], ["1.500"], ["2026-04-03"], ["1.500", "7"], [DAY_FIRST, AMBIGUOUS]]
)
@pytest.mark.sampled(every=5)
def test_consistent_files_are_read_once(local, task_log, values, batching):
    for name in ("a.csv", "b.csv"):
        write_file(local, name, values * 30)

    result = run_stream(local, INFERRED, batching)

    pieces = [(piece.file.key, piece.start) for task in task_log for piece in task]
    assert (result.rescued_rows, len(pieces)) == (0, len(set(pieces)))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(every=12)
def test_table_is_the_same_for_any_runs_batches_ranges_and_workers(local, seed):
    rng = random.Random(seed)
    options, common, rare = rng.choice(
        [
            (DATE, [AMBIGUOUS, "2026-01-01"], [DAY_FIRST, MONTH_FIRST]),
            (DOUBLE, ["1.500", "1,500", "7"], ["3.25", "3,25", "1.234,5", "1,234.5"]),
        ]
    )
    files = []
    for stem in "abcd":
        row_count, usual = rng.choice([1, 3, 50]), rng.sample(common, rng.randint(1, 2))
        values, others = rng.choices(usual, k=row_count), ["x"] * row_count
        for column in rng.choices([values, values, others], k=rng.randrange(4)):
            column[rng.randrange(row_count)] = rng.choice(rare)
        files.append((f"{stem}.{rng.choice(list(SEPARATORS))}", values, others))
    options = options | {"format": "csv"}
    for file in files:
        write_file(local, *file)
        local.run(**options)

    for batching in (Batching(), SMALL_BLOCKS, SMALL_RANGES._replace(batch_file_count=2)):
        zone = local.fresh()
        for file in files:
            write_file(zone, *file)
        run_stream(zone, options, batching)
        assert get_values(zone) == get_values(local), batching
