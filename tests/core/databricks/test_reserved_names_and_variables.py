"""A user's value is never overwritten, and a `${variable}` is never taken for a name."""

import datetime

import polars as pl
import pyarrow as pa
import pytest

from ingest_core import ConfigError, FunctionError, Stream
from ingest_core.databricks import read_stream
from tests.core.databricks.test_sql import refresh, run
from tests.support.zones import ids


@pytest.mark.parametrize(
    "name", ["_ingested_at", "_Ingested_At", "_source_file", "_rescued_data", "_metadata"]
)
def test_query_that_assigns_an_added_column_is_refused(local, name):
    local.land("a.json", ids(1))
    with pytest.raises(ConfigError, match=f"assigns {name.lower()}"):
        refresh(local, f"id, TIMESTAMP '2020-01-01' AS {name}")
    assert local.keys("table") == []


@pytest.mark.parametrize("columns", ["o.*", "o._ingested_at"])
def test_struct_field_with_the_name_of_an_added_column_is_refused(local, columns):
    local.land("a.json", [{"o": {"_ingested_at": "2020-01-01T00:00:00Z"}}])
    with pytest.raises(FunctionError, match="assigns _ingested_at"):
        refresh(local, columns)


def test_query_may_pass_the_added_columns_through(local):
    local.land("a.json", ids(1))
    refresh(local, "id, _ingested_at, _metadata.file_path AS _source_file")

    assert local.column("_source_file") == [f"{local.source}/a.json"]


def test_own_values_stay_without_lineage_columns(local):
    local.land("a.json", ids(1))
    local.run(transform="SELECT 5 AS _ingested_at, 6 AS _source_file", lineage_columns=False)

    assert (local.column("_ingested_at"), local.column("_source_file")) == ([5], [6])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_ingested_at", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)),
        ("_ingested_at", "yesterday"),
        ("_source_file", "a.json"),
    ],
)
def test_python_transform_that_assigns_a_lineage_column_is_refused(local, name, value):
    def assign(rows):
        return rows.drop_columns(name).append_column(name, pa.repeat(value, len(rows)))

    local.land("a.json", ids(1))
    with pytest.raises(FunctionError, match=f"assigns {name}"):
        local.run(transform=assign)

    assert local.run(transform=pl.from_arrow).rows == 1


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE STREAMING TABLE $T AS SELECT * FROM STREAM read_files('${landing}/x')",
        "CREATE STREAMING TABLE ${landing}.s.t AS SELECT * FROM STREAM read_files('$S')",
        "CREATE STREAMING TABLE a.b.t_${landing} AS SELECT * FROM STREAM read_files('$S')",
        "CREATE STREAMING TABLE $T COMMENT '${landing}' AS SELECT * FROM STREAM read_files('$S')",
        "COPY INTO $T FROM (SELECT '${landing}' AS zone FROM '$S') FILEFORMAT = JSON",
        "COPY INTO $T FROM '$S' FILEFORMAT = JSON PATTERN = '${landing}*'",
        "SELECT * FROM cloud_files_state(TABLE($T)) WHERE path = '${landing}'",
    ],
)
def test_variable_in_a_statement_is_refused(local, statement):
    local.land("a.json", ids(1))
    with pytest.raises(ConfigError, match=r"variable \$\{landing\}"):
        run(local, statement)
    assert local.keys("table") == []


@pytest.mark.parametrize("table", ["$catalog.s.t", ":catalog.s.t"])
def test_parameter_in_a_table_name_is_refused(local, table):
    with pytest.raises(ConfigError, match="A parameter"):
        run(local, f"CREATE STREAMING TABLE {table} AS SELECT * FROM STREAM read_files('$S')")


@pytest.mark.parametrize("name", ["source", "table", "checkpoint", "path_glob_filter", "transform"])
def test_variable_in_an_option_is_refused(local, name):
    value = "SELECT '${env}' AS env" if name == "transform" else f"{local.root}/${{env}}"
    options = {"source": local.source, "table": local.table, name: value}
    with pytest.raises(ConfigError, match=r"variable \$\{env\}"):
        Stream(**options).run()


def test_variable_in_the_builder_is_refused(local):
    writer = read_stream.load("${landing}/x").writeStream.trigger(availableNow=True)
    with pytest.raises(ConfigError, match=r"variable \$\{landing\}"):
        writer.start(local.table)
