"""Partitions and statistics, as deltalake and ClickHouse read them."""

import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st


def clickhouse(zone, query):
    # In its own process: chdb does not share one well with other native libraries.
    query = query.replace("TABLE", f"deltaLakeLocal('{zone.table}')")
    script = "import chdb, sys; sys.stdout.buffer.write(chdb.query(sys.argv[1], 'Arrow').bytes())"
    done = subprocess.run([sys.executable, "-c", script, query], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pa.ipc.open_file(done.stdout).read_all().to_pylist()


@pytest.mark.parametrize("partition_by", [(), ("city", "paid")])
def test_second_reader_agrees_with_deltalake(local, partition_by):
    options = {
        "infer_column_types": True,
        "schema_hints": "at TIMESTAMP, price DECIMAL(9,2)",
        "partition_by": partition_by,
    }
    base = {"at": "2026-03-04T05:06:07.000008Z", "price": 1.25, "o": {"ls": [1, 2]}, "paid": True}
    local.land(
        "a.json", [base | {"id": 1, "city": "São Paulo"}, base | {"id": 2, "city": "a/b=c%"}]
    )
    local.run(**options)
    local.land("b.json", [base | {"id": 3, "city": None, "price": "free", "Cost Total $": 1.5}])
    local.run(**options)

    assert (
        clickhouse(local, "SELECT * FROM TABLE ORDER BY id")
        == local.read().sort_by("id").to_pylist()
    )
    query = "SELECT id FROM TABLE WHERE id >= 2 AND price = 1.25 AND at > '2026-03-04 05:06:07'"
    assert clickhouse(local, query) == [{"id": 2}]


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("STRING", ["a b", "../x", "é=%2F", "x" * 400, "null", None]),
        ("INT", [-1, 0, None]),
        ("DOUBLE", [1.5, 1e300]),
        ("DECIMAL(20,9)", ["0", "0.000000001"]),
        ("BOOLEAN", [True, False]),
        ("DATE", ["2026-03-04"]),
        ("TIMESTAMP", ["2026-03-04T05:06:07.000008+01:00"]),
    ],
)
def test_partitioned_table_holds_the_same_rows_as_a_plain_one(zone, type_, values):
    plain = zone.fresh()
    for where, partition_by in ((zone, ["P"]), (plain, [])):
        where.land("a.json", [{"id": n, "p": value} for n, value in enumerate(values * 2)])
        where.run(schema=f"id INT, p {type_}", partition_by=partition_by)

    def rows(where):
        return where.read().select(["id", "p"]).sort_by("id").to_pylist()

    assert rows(zone) == rows(plain)
    assert len(zone.delta().file_uris()) == len(values)


def test_empty_partition_value_is_rescued_since_delta_reads_it_as_null(local):
    local.land("a.json", [{"id": 1, "p": ""}])
    local.run(partition_by="p")

    assert (local.column("p"), local.rescued()) == ([None], [{"p": ""}])


def test_files_can_be_skipped_by_their_statistics(local):
    for n in range(3):
        record = {
            "id": n,
            "tags": ["x"],
            "o": {"at": f"2026-03-0{n + 1}T00:00:00.000001Z"},
            "s": f"{n}" * 50,
        }
        local.land(f"{n}.json", [record, {"id": n}])
    local.run(infer_column_types=True, schema_hints="o.at TIMESTAMP", max_files_per_trigger=1)

    for predicate in ["id = 1", f"s = '{'1' * 50}'", f"_source_file = '{local.source}/1.json'"]:
        assert len(local.delta().file_uris(file_pruning_predicate=predicate)) == 1
    files = pa.table(local.delta().get_add_actions(flatten=True)).sort_by("min.id").to_pylist()
    assert (files[0]["num_records"], files[0]["null_count.o.at"]) == (2, 1)
    assert files[0]["min.o.at"] <= datetime(2026, 3, 1, 0, 0, 0, 1, UTC) <= files[0]["max.o.at"]


@given(
    st.one_of(
        st.lists(values, min_size=1, max_size=4)
        for values in (
            st.text("a\U0010ffff\uffff", min_size=31, max_size=35),
            st.floats(),
            st.integers(-(2**63), 2**63 - 1),
            st.datetimes(),
            st.decimals(-(10**20), 10**20, places=4),
        )
    )
)
def test_statistics_never_exclude_a_value(local, values):
    zone = local.fresh()
    zone.land("a.parquet", pa.table({"v": values}))
    zone.run()

    [file] = pa.table(zone.delta().get_add_actions(flatten=True)).to_pylist()
    low, high = file.get("min.v"), file.get("max.v")
    assert all(
        (low is None or low <= value) and (high is None or value <= high) for value in values
    )
