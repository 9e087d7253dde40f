import sys
import threading

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from ingest_core import ConfigError, FilesSetAsideError, FunctionError, Stream, TableError
from tests.support import functions, runner
from tests.support.zones import ids

DOUBLED = "tests.support.functions:doubled"


def with_pandas(rows):
    frame = rows.to_pandas()
    return frame[frame["id"] != 2].assign(next=lambda f: f["id"] + 1)


def with_polars(rows):
    return pl.from_arrow(rows).filter(pl.col("id") != 2).with_columns(next=pl.col("id") + 1)


def with_duckdb(rows):
    return duckdb.from_arrow(rows).query("t", "SELECT *, id + 1 AS next FROM t WHERE id != 2")


@pytest.mark.parametrize("transform", [with_pandas, with_polars, with_duckdb])
def test_polars_duckdb_and_pandas(local, transform):
    for name, numbers in {"a": (1, 2), "b": (4,)}.items():
        local.land(
            f"{name}.json", [{"id": n, "s": {"tags": ["x"]}, "at": "2027-01-01"} for n in numbers]
        )
    stream = local.stream(transform=transform, infer_column_types=True, schema_hints="at DATE")

    result = stream.run()

    assert (local.column("next"), list(local.types())) == ([2, 5], ["id", "s", "at", "next"])
    assert (local.column("s"), local.rescued()) == ([{"tags": ["x"]}] * 2, [None, None])
    assert (result.rows, result.rows_written, local.types()["at"]) == (3, 2, "date")
    assert (stream.replay(glob="a*").rows_removed, local.ids()) == (1, [1, 4])


def test_it_sees_each_batch_whole_and_need_not_travel_to_workers(zone):
    lock, seen = threading.Lock(), []

    def count(rows):
        with lock:
            seen.append(rows["id"].to_pylist())
        return rows

    for number in range(5):
        zone.land(f"{number}.json", ids(number))
    zone.stream(transform=count, max_files_per_trigger=3).run(workers=2)

    assert seen == [["0", "1", "2"], ["3", "4"]]


def test_tables_columns_are_its_output_and_the_files_columns_still_evolve(local):
    def rename(rows):
        return rows.rename_columns({"secret": "length"}).set_column(
            1, "length", pc.utf8_length(rows["secret"])
        )

    local.land("a.json", [{"id": 1, "secret": "hunter2"}])
    local.run(transform=rename)
    local.land("b.json", [{"id": 2, "secret": "hunter22", "new": "x"}])

    assert local.run(transform=rename).restarts == 1

    assert local.rows() == [
        {"id": "1", "length": 7, "new": None},
        {"id": "2", "length": 8, "new": "x"},
    ]
    assert not any(b"hunter2" in local.content(key) for key in local.keys("table"))


def test_output_that_does_not_fit_the_table_is_rescued_or_widens_it(local):
    def run(value, **options):
        local.land(f"{len(local.keys('in'))}.json", ids(1))
        return local.run(transform=lambda rows: rows.append_column("x", [[value]]), **options)

    run(pa.scalar(1, pa.int32()))
    assert run(2**40).rescued_rows == 1
    run(2**41, schema_evolution_mode="addNewColumnsWithTypeWidening")

    assert (local.column("x"), local.rescued()) == ([1, None, 2**41], [None, {"x": 2**40}, None])


def test_dropping_lineage_or_rescued_values_is_told_of_and_replay_doubles_nothing(local):
    local.land("a.json", [{"id": 1, "x": 2}])
    stream = local.stream(schema="id INT", transform=lambda rows: rows.select(["id"]))

    assert "dropped by the transform" in str(stream.run())

    with pytest.raises(FilesSetAsideError, match="without _source_file"):
        stream.replay(glob="*")
    assert local.ids() == [1]


def test_filter_that_lets_nothing_through_still_records_the_files(local):
    local.land("a.json", ids(1))
    stream = local.stream(transform=lambda rows: rows[:0])

    assert (stream.run().files, stream.run().files, local.ids()) == (1, 0, [])


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda rows: 1 / 0, "ZeroDivisionError"),
        (lambda rows: None, "returned NoneType"),
        (lambda rows: sys.exit(0), "SystemExit"),
        (lambda rows: duckdb.sql("SELECT INTERVAL 1 DAY AS span"), "column span"),
    ],
)
def test_failure_loads_nothing_and_names_the_batch(local, transform, message):
    local.land("a.json", ids(1))

    with pytest.raises(FunctionError, match=rf"a\.json.*{message}"):
        local.run(transform=transform)

    assert (local.run(transform=DOUBLED).files, local.column("double")) == (1, [2])


def test_constraints_hold_for_its_output(local):
    local.land("a.json", ids(1))
    local.run(transform=DOUBLED)
    local.delta().alter.add_constraint({"small": '"double" < 5'})
    local.land("b.json", ids(3))

    with pytest.raises(TableError, match=r"b\.json.*small"):
        local.run(transform=DOUBLED)


def test_it_feeds_a_partitioned_merge(local):
    def keyed(rows):
        number = rows["id"].cast(pa.int64())
        return rows.append_column("key", pc.bit_wise_and(number, 1)).append_column("n", number)

    local.land("a.json", ids(9, 10, 11, 2))
    local.run(transform=keyed, merge_keys="key", sequence_by="n", partition_by="key")

    assert local.ids() == [10, 11]


def test_it_is_stored_by_name_and_never_run_on_a_checkpoints_word(local):
    stream = local.stream(transform=functions.doubled)
    local.land("a.json", ids(1))

    assert Stream.from_json(stream.to_json()) == local.stream(transform=DOUBLED)
    assert stream.dry_run().sample[0]["double"] == "2"
    stream.run()
    with pytest.raises(ConfigError, match=f"-o transform={DOUBLED}"):
        Stream.from_table(local.table).replay(glob="*")
    with pytest.raises(ConfigError, match="cannot be imported"):
        local.run(transform="tests.support.functions:missing")
    with pytest.raises(ConfigError, match="no import path"):
        Stream.from_json(local.stream(transform=lambda rows: rows).to_json()).run()


@pytest.mark.slow
def test_kill_at_every_step_leaves_each_row_once(local):
    def prepare(zone):
        zone.land("a.json", ids(1, 2))
        return zone.stream(transform=DOUBLED)

    for zone, stream in runner.at_each_step(local, prepare):
        stream.run()
        assert zone.column("double") == [2, 4]


def test_it_is_not_dropped_by_leaving_it_out(local):
    local.land("a.json", ids(1))
    local.run(transform=DOUBLED)
    local.land("b.json", ids(2))

    with pytest.raises(ConfigError, match=f"transform={DOUBLED}"):
        local.run()
    with pytest.raises(ConfigError, match="as empty text"):
        local.stream().replay(glob="*")
    local.run(transform="")

    assert (Stream.from_table(local.table).run().files, local.column("double")) == (0, [2, None])


def test_categories_become_strings(local):
    local.land("a.json", ids(1))
    local.run(transform=lambda rows: pl.from_arrow(rows).cast({"id": pl.Categorical}))

    assert local.rows() == [{"id": "1"}]
