import datetime
import gzip
import json
import logging
import subprocess
import sys

import pytest

from ingest_core import (
    CheckpointError,
    ConfigError,
    FilesSetAsideError,
    FunctionError,
    Stream,
    UnknownFieldException,
)
from ingest_core.databricks import sql, stream_of
from tests.support import runner
from tests.support.zones import ids


def run(zone, statement, **how):
    text = statement.replace("$T", f"delta.`{zone.table}`").replace("$S", zone.source)
    return sql(text, {"storage_options": zone.storage_options}, **how)


def refresh(zone, columns="*", rest="", arguments="", **how):
    return run(
        zone,
        f"CREATE OR REFRESH STREAMING TABLE $T AS SELECT {columns} "
        f"FROM STREAM read_files('$S'{arguments}) {rest}",
        **how,
    )


def test_streaming_table_has_the_defaults_of_read_files(zone):
    zone.land("a.json", [{"id": 1, "at": {"lat": 1.5}}])
    arguments = f", format => 'json', cloudFiles.schemaLocation => '{zone.root}/s'"
    arguments += ", `cloudFiles.maxFilesPerTrigger` => 1, multiLine => false"
    refresh(zone, arguments=arguments)
    zone.land("b.json", [{"id": "two", "new": True}])
    result = refresh(zone, arguments=arguments)

    assert (result.files, result.restarts) == (1, 1)
    assert zone.rows() == [
        {"id": 1, "at": {"lat": 1.5}, "new": None},
        {"id": None, "at": None, "new": True},
    ]
    assert zone.rescued() == [None, {"id": "two"}]
    assert zone.keys("s/_schemas")


def test_select_list_and_where_run_on_each_batch(local):
    local.land("a.json", [{"Größe": 1.9, "Id": 1, "j": '{"K": "v"}'}, {"Id": 2}])
    local.land("b.json", [{"Größe": 3.0, "Id": 3}])
    columns = "f.*, CAST(`größe` AS INT) AS Size, _metadata.file_name, j:k, current_date() AS day"
    refresh(local, columns, "AS f WHERE f.id <> 2 -- a comment", ", maxFilesPerTrigger => 1")

    assert list(local.types()) == ["Größe", "Id", "j", "Size", "file_name", "k", "day"]
    assert [(r["Id"], r["Size"], r["file_name"], r["k"]) for r in local.rows()] == [
        (1, 1, "a.json", "v"),
        (3, 3, "b.json", None),
    ]


@pytest.mark.parametrize(
    ("columns", "rest"), [("id, explode(xs) AS x", ""), ("*", "LATERAL VIEW explode(xs) v AS x")]
)
def test_a_row_may_become_several(local, columns, rest):
    local.land("a.json", [{"id": 1, "xs": [7, 8]}, {"id": 2, "xs": []}])
    refresh(local, columns, rest)

    assert sorted((row["id"], row["x"]) for row in local.rows()) == [(1, 7), (1, 8)]


@pytest.mark.parametrize(
    "columns",
    [
        "CAST(n AS BIGINT), u.age",
        "* EXCEPT (card, u), u.age",
        "n, u.age AS age, '***' AS card",
        "*, sha2('salt', 256) AS card, named_struct('k', 1) AS u, u.age",
    ],
)
def test_rescued_values_are_kept_but_not_those_that_the_query_hides(local, columns):
    hidden = {"card": "4111-1111", "u": {"pin": "x42", "age": "old"}}
    local.land("a.json", [{"n": "many"} | hidden, {"card": "5555-5555"}])
    local.land("b.json", '{"n": 1}\n{"card": "4111-2222"}\n')
    hints = "n INT, card BIGINT, u STRUCT<pin INT, age INT>"
    result = refresh(local, columns, arguments=f", schemaHints => '{hints}'")

    assert local.rescued() == [{"n": "many", "u": {"age": "old"}}, None, None, None]
    assert "Rescued values were dropped" in str(result)


@pytest.mark.parametrize("columns", ["*, 1 AS one", "n, _rescued_data"])
def test_query_that_hides_nothing_or_names_the_column_keeps_all_rescued_data(local, columns):
    local.land("a.json", '{"n": 1}\n{x\n')
    refresh(local, columns)

    assert local.rescued() == [None, {"_corrupt_record": "{x"}]


def test_nested_columns_are_spread_and_exploded_as_in_spark(local):
    local.land("a.json", [{"o": {"A b": 1, "c": 2}, "xs": [], "ls": [{"k": 5}], "s": 400}])
    columns = "o.*, _metadata.* EXCEPT (file_path), explode_outer(xs) AS x, ls.k, s * 100 AS big"
    refresh(local, columns, arguments=", schemaHints => 's SMALLINT'")

    [row] = local.rows()
    assert row.items() >= {"A b": 1, "c": 2, "file_name": "a.json", "x": None, "big": 40000}.items()
    assert (row["k"], "file_path" in row) == ([5], False)


@pytest.mark.slow
def test_workers_run_the_query_on_ranges_and_a_failure_leaves_no_file(local):
    lines = "".join(f'{number},"{"x" * 200}\nmore"\n' for number in range(120_000))
    local.land("a.csv", "id,note\n" + lines)
    how = {"arguments": ", inferColumnTypes => false", "workers": 2}
    refresh(local, "CAST(id AS INT)", "WHERE id % 2 = 0", **how)
    written = local.keys("table/")
    local.land("b.csv", "id,note\n" + lines + "oops,x\n")
    with pytest.raises(FilesSetAsideError, match=r"b\.csv: The query failed"):
        refresh(local, "CAST(id AS INT)", "WHERE id % 2 = 0", **how)

    assert local.ids() == list(range(0, 120_000, 2))
    assert [key for key in local.keys("table/") if "part-" in key and key not in written] == []


def test_query_is_judged_by_the_final_types_and_sets_only_the_failing_file_aside(local):
    local.land("a.json", [{"v": 5_000_000_000, "s": "1"}])
    local.land("b.json", [{"v": 1.5, "s": "2"}])
    local.land("c.json", [{"v": 1, "s": "three"}])
    with pytest.raises(FilesSetAsideError, match=r"c\.json"):
        refresh(local, "v * v AS v, CAST(s AS INT)", arguments=", maxFilesPerTrigger => 1")

    assert local.column("v") == [2.5e19, 2.25]


@pytest.mark.slow
def test_unreadable_file_fixes_no_schema_and_its_values_fail_no_query(local, monkeypatch):
    monkeypatch.setattr("ingest_core.engine.transforming._QUERIED_BYTES", 1)
    stream = local.stream(transform="SELECT *, 1 AS one", schema_evolution_mode="rescue")
    local.land("a.json", "{broken")
    stream.run()
    local.land("b.json", ids(1))
    stream.run()
    lines = b"".join(b'{"id": "x%d"}\n' % number for number in range(1_500_000))
    local.land("c.json.gz", gzip.compress(lines, 1)[:-100])
    local.land("d.json", ids(2))
    with pytest.raises(FilesSetAsideError, match=r"c\.json\.gz"):
        stream.with_options({"transform": "SELECT string(int(id))"}).run()

    assert local.column() == [None, "1", "2"]


def test_query_feeds_a_merge_and_a_table_whose_types_differ(local):
    local.land("a.json", [{"k": 1, "s": 1, "v": 5}, {"k": 1, "s": 2, "v": 6}])
    merge = {"merge_keys": "k", "sequence_by": "seq", "infer_column_types": True}
    local.run(transform="SELECT k, s AS seq, v", **merge)
    local.land("b.json", [{"k": 1, "s": 3, "v": 7}, {"k": 2, "s": 1, "v": 8}])
    result = local.run(transform="SELECT k, s AS seq, v / 2 AS v", **merge)

    assert sorted(local.read().select(["k", "v"]).to_pylist(), key=str) == [
        {"k": 1, "v": None},
        {"k": 2, "v": 4},
    ]
    assert (result.rescued_rows, local.stream().explain("b.json")[0].rescued_rows) == (1, 1)


@pytest.mark.slow
def test_query_killed_at_any_write_loads_each_row_once(local):
    def prepare(zone):
        zone.land("a.json", ids(1, 2))
        return zone.stream(transform="SELECT id * 10 AS id WHERE id > 1")

    for zone, stream in runner.at_each_step(local, prepare):
        stream.run()
        assert zone.ids() == [20]


def test_where_that_drops_a_rescued_value_says_so(local):
    local.land("a.json", [{"id": 1, "n": 1}, {"id": 2, "n": "many"}])
    result = refresh(local, rest="WHERE id = 1", arguments=", schemaHints => 'n INT'")

    assert "keep _rescued_data, and the rows that have it" in str(result)


def test_stream_of_a_statement_is_stored_and_replayed_like_any_other(local):
    local.land("a.json", ids(1, 2))
    statement = f"""CREATE STREAMING TABLE shop.orders AS
        SELECT id * 10 AS id, input_file_name() AS f FROM STREAM(read_files("{local.source}"));"""
    stream = stream_of(statement, {"warehouse": local.root})
    local.table = f"{local.root}/main/shop/orders"
    Stream.from_json(stream.to_json()).run()
    local.land("a.json", ids(3))
    Stream.from_table(local.table).replay(glob="*")

    assert local.rows() == [{"id": 30, "f": f"{local.source}/a.json"}]


def test_clauses_describe_the_table_and_if_not_exists_leaves_one_alone(local):
    statement = """CREATE STREAMING LIVE TABLE IF NOT EXISTS $T PARTITIONED BY (id) COMMENT "Orders"
        TBLPROPERTIES ("quality" = "bronze", delta.appendOnly = true)
        AS SELECT * FROM cloud_files("$S", "json", map("cloudFiles.maxFilesPerTrigger", "1"))"""
    local.land("a.json", ids(1))
    run(local, statement)
    local.land("b.json", ids(2))
    assert run(local, statement).files == 0
    version = run(local, statement.replace("IF NOT EXISTS", "")).table_version

    metadata = local.delta().metadata()
    assert (metadata.partition_columns, metadata.description) == (["id"], "Orders")
    assert metadata.configuration == {"quality": "bronze", "delta.appendOnly": "true"}
    assert (local.column(), local.delta().version()) == (["1", "2"], version)


def test_value_that_fails_the_query_is_traced_to_its_file_and_nothing_is_lost(local):
    for name, value in zip("abc", ("1", "1.5", "3"), strict=True):
        local.land(f"{name}.json", [{"id": value}])
    with pytest.raises(FilesSetAsideError, match=r"1 file:\s+\S*/b\.json: The query failed"):
        refresh(local, "CAST(id AS INT)")
    with pytest.raises(FunctionError, match="nope"):
        refresh(local, "nope")
    with pytest.raises(FunctionError, match="EXCEPT names nope"):
        refresh(local, "* EXCEPT (nope)")
    refresh(local, "try_cast(id AS INT)")

    assert local.column() == [1, None, 3]


@pytest.mark.parametrize(
    ("columns", "rest", "message"),
    [
        ("count(*) AS n", "", "An aggregate would see one batch"),
        ("id", "GROUP BY id", "GROUP BY would"),
        ("DISTINCT id", "", "DISTINCT would"),
        ("row_number() OVER (ORDER BY id) AS n", "", "window function would"),
        ("*", "LIMIT 5", "LIMIT would"),
        ("*", "JOIN other USING (id)", "A join would"),
        ("*", "WHERE id IN (SELECT id FROM other)", "subquery"),
        ("*", "UNION ALL SELECT 1", "UNION"),
        ("geomean(id) AS n", "", "function geomean"),
        ("monotonically_increasing_id() AS n", "", "function monotonically"),
        ("read_text('/etc/hostname') AS n", "", "function read_text"),
        ("explode(a) AS x, explode(b) AS y", "", "LATERAL VIEW"),
        ("current_user() AS who", "", "Write its value"),
        ("id + 1", "", "Give it one with AS"),
        ("id, 1 AS ID", "", "two columns"),
        ("*", "WHERE id = :id", "A parameter"),
    ],
)
def test_query_that_is_wrong_batch_by_batch_is_refused(local, columns, rest, message):
    local.land("a.json", ids(1))
    with pytest.raises(ConfigError, match=message):
        refresh(local, columns, rest)
    assert local.keys("table") == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DROP TABLE $T", "Give CREATE STREAMING TABLE"),
        ("", "0 statements"),
        ("SELECT 1; SELECT 2", "2 statements"),
        ("SELECT * FROM $T", "reads only cloud_files_state"),
        ("SELECT * FROM read_csv('/etc/hostname')", "reads only cloud_files_state"),
        ("SELECT " + "(" * 5000, "recursion depth"),
        ("CREATE STREAMING TABLE $T AS SELECT * FROM read_files('$S')", "FROM STREAM"),
        ("CREATE STREAMING TABLE $T AS SELECT * FROM STREAM other", "FROM STREAM read_files"),
        ("CREATE STREAMING TABLE $T AS\nSELECT * FROM STREAM read_files('$S'", "line 2"),
        ("CREATE STREAMING TABLE $T AS $F, formt => 'json')", "Did you mean 'format'"),
        ("CREATE STREAMING TABLE $T AS $F, 'json')", "has no name"),
        ("CREATE STREAMING TABLE $T (id INT) AS $F)", "CAST them"),
        ("CREATE STREAMING TABLE $T (CONSTRAINT c EXPECT (id > 0)) AS $F)", "in WHERE"),
        ("CREATE STREAMING TABLE $T SCHEDULE EVERY 1 HOUR AS $F)", "Dagster or Airflow"),
        ("CREATE STREAMING TABLE $T CLUSTER BY (id) AS $F)", "CLUSTER BY"),
        ("CREATE STREAMING TABLE $T TBLPROPERTIES (delta.enableRowTracking=true) AS $F)", "only"),
        ("COPY INTO $T FROM '$S'", "FILEFORMAT"),
        ("COPY INTO $T FROM '$S' FILEFORMAT = JSON FILE = ('a')", "none of"),
        ("COPY INTO $T BY POSITION FROM '$S' FILEFORMAT = CSV", "_c0"),
        ("COPY INTO $T FROM '$S' FILEFORMAT = JSON COPY_OPTIONS ('force' = 'true')", "replay"),
        ("COPY INTO $T FROM (SELECT max(id) m FROM '$S') FILEFORMAT = JSON", "An aggregate"),
        ("COPY INTO $T FROM '$S' WITH (CREDENTIAL named) FILEFORMAT = JSON", "named credential"),
    ],
    ids=lambda text: text[-30:],
)
def test_statement_that_cannot_be_run_says_why(local, statement, message):
    local.land("a.json", ids(1))
    with pytest.raises(ConfigError, match=message):
        run(local, statement.replace("$F", "SELECT * FROM STREAM read_files('$S'"))
    assert local.keys("table") == []


def test_copy_into_loads_a_file_once_however_it_is_chosen(zone):
    for number, name in enumerate(("a.json", "b.json", "sub/c.json", "sub/d.json", "e.json")):
        zone.land(name, ids(number))
    copy = "COPY INTO $T FROM '$S' FILEFORMAT = JSON "
    clauses = ["PATTERN = 'a.json'", "FILES = ('a.json', 'sub/c.json', 'gone.json')"]
    clauses += ["PATTERN = '[ab].json'", "", "PATTERN = 'sub/*.json'", "FILES = ('e.json')"]

    assert [run(zone, copy + clause).files for clause in clauses] == [1, 1, 1, 1, 1, 0]
    assert zone.ids() == [0, 1, 2, 3, 4]
    assert zone.types() == {"id": "long"}


def test_copy_into_takes_several_folders_but_never_one_within_another(local):
    local.land("x/a.json", ids(1))
    local.land("y/a.json", ids(2))
    local.land("y/z/a.json", ids(3))
    for folder in "xyxy":
        run(local, f"COPY INTO $T FROM '$S/{folder}/' FILEFORMAT = JSON")
    for folder in ("", "/y/z", "/x/a.json"):
        with pytest.raises(ConfigError, match="would be loaded twice"):
            run(local, f"COPY INTO $T FROM '$S{folder}' FILEFORMAT = JSON")
    assert len(run(local, "SELECT * FROM cloud_files_state(TABLE($T))")) == 2
    local.remove("table/_checkpoints")
    for folder in "xy":
        with pytest.raises(CheckpointError, match="CF_CHECKPOINT_MISSING"):
            run(local, f"COPY INTO $T FROM '$S/{folder}' FILEFORMAT = JSON")

    assert local.ids() == [1, 2]


def test_copy_into_has_its_own_defaults(local):
    local.land("a.csv", "1\t2027-01-31\n")
    statement = r"""COPY INTO $T FROM (SELECT _c0::bigint id, to_date(_c1) AS day FROM '$S')
        FILEFORMAT = CSV {} FORMAT_OPTIONS ('sep' = '\t')"""
    assert run(local, statement.format("VALIDATE 5 ROWS")).sample[0]["id"] == "1"
    assert run(local, statement.format("VALIDATE ALL")).rows == 1
    assert local.keys("table") == []
    run(local, statement.format(""))

    assert local.rows() == [{"id": 1, "day": datetime.date(2027, 1, 31)}]


def test_copy_into_adds_columns_only_with_merge_schema(local):
    statement = """COPY INTO $T FROM '$S' FILEFORMAT = CSV
        FORMAT_OPTIONS ('header' = 'true', 'inferSchema' = 'true', 'mergeSchema' = 'true')"""
    local.land("a.csv", "id\n1\n")
    run(local, statement)
    local.land("b.csv", "id,new\n2,x\n")
    with pytest.raises(UnknownFieldException):
        run(local, statement)
    run(local, statement + " COPY_OPTIONS ('mergeSchema' = 'true')")

    assert local.rows() == [{"id": 1, "new": None}, {"id": 2, "new": "x"}]


@pytest.mark.parametrize(
    "source",
    ["'$S' WITH (CREDENTIAL ($K))", "(SELECT id FROM '$S' WITH (CREDENTIAL ($K)))"],
)
@pytest.mark.slow
def test_credentials_in_a_statement_are_used_and_never_kept_or_shown(s3, source, caplog):
    caplog.set_level(logging.DEBUG, "sqlglot")
    s3.land("a.json", ids(1))
    keys = "AWS_SECRET_KEY = 'planted-secret', AWS_ACCESS_KEY = 'planted-id'"
    statement = f"COPY INTO $T FROM {source.replace('$K', keys)} FILEFORMAT = JSON;"
    run(s3, statement)
    texts = [s3.content(key).decode("latin-1") for key in s3.keys("table")]
    for start in range(0, len(statement), 3):
        try:
            run(s3, statement[:start] + statement[start + 2 :], dry_run=True)
        except Exception as error:
            texts.append(repr(error))

    assert s3.ids() == [1]
    assert [text for text in [*texts, caplog.text] if "planted-s" in text] == []
    text = statement.replace("$T", "delta.`/t`").replace("$S", s3.source)
    stream = stream_of(text, {"name": "n"})
    assert stream.source_storage_options["secret_access_key"] == "planted-secret"


def test_cloud_files_state_takes_any_select(zone):
    zone.land("a.json", ids(1, 2))
    zone.land("b.json", ids(3))
    zone.run()
    checkpoint = f"{zone.table}/_checkpoints/default"

    for place in ("TABLE($T)", f"'{checkpoint}'", f"'{checkpoint}/sources/0'"):
        found = run(
            zone,
            f"""WITH s AS (SELECT * FROM cloud_files_state({place}))
            SELECT ingestion_state, count(*) AS Files, sum(rows) AS n FROM s
            WHERE commit_time > current_timestamp() - INTERVAL 1 DAY GROUP BY ALL""",
        )
        assert found.to_pylist() == [{"ingestion_state": "INGESTED", "Files": 2, "n": 3}]


def test_command_runs_a_statement_and_prints_rows_as_text(local):
    def ingest(*words, input=None):
        command = [sys.executable, "-m", "ingest_core", *words]
        return subprocess.run(command, input=input, capture_output=True, text=True, cwd=local.root)

    local.land("a\x1b[2J.json", ids(1))
    where = ("--warehouse", "lake")
    load = "CREATE STREAMING TABLE a.b.c AS SELECT id FROM STREAM read_files('in')"
    state = "SELECT path, size, commit_time FROM cloud_files_state(TABLE(a.b.c))"

    assert json.loads(ingest("sql", "-", "--json", *where, input=load).stdout)["rows"] == 1
    assert json.loads(ingest("sql", state, "--json", *where).stdout)["rows"][0]["size"] == 10
    assert "a\\x1b[2J.json  10" in ingest("sql", state, *where).stdout
    assert ingest("status", "a.b.c", "-o", "warehouse=lake").returncode == 0
    assert ingest("sql", load).returncode == 2
