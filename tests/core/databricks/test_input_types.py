"""A transform's input has the table's types, so inference alters no value."""

from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ingest_core.databricks import read_stream
from tests.core.databricks.test_sql import refresh, run


def create_table(zone, **types):
    write_deltalake(zone.table, pa.schema(types).empty_table())


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ("*, _metadata.file_name", "code"),
        ("code AS renamed", "renamed"),
        ("trim(code) AS code", "code"),
    ],
)
def test_string_column_of_the_table_keeps_the_source_text(local, columns, name):
    create_table(local, **{name: pa.string()})
    local.land("a.csv", "id,code\n1,1.10\n2,12E3\n")
    refresh(local, columns)
    local.land("b.csv", "id,code\n3,TRUE\n")
    refresh(local, columns)

    assert sorted(local.column(name)) == ["1.10", "12E3", "TRUE"]


def test_copy_into_with_a_select_keeps_the_source_text(local):
    create_table(local, code=pa.string())
    local.land("a.json", '{"code": 1.10}\n{"code": 12E3}\n')
    run(local, "COPY INTO $T FROM (SELECT *, 1 AS one FROM '$S') FILEFORMAT = JSON")

    assert local.column("code") == ["1.10", "12E3"]


@pytest.mark.parametrize("transform", ["SELECT *, 1 AS one", lambda rows: rows])
def test_builder_transform_keeps_the_source_text(local, transform):
    create_table(local, code=pa.string())
    local.land("a.csv", "id,code\n1,1.10\n2,12E3\n")
    frame = read_stream.option("cloudFiles.inferColumnTypes", True).load(local.source)
    frame.transform(transform).writeStream.trigger(availableNow=True).start(local.table)

    assert local.column("code") == ["1.10", "12E3"]


def test_exploded_and_nested_values_get_the_types_of_their_columns(local):
    item = pa.struct({"code": pa.string(), "price": pa.decimal128(20, 2)})
    create_table(local, item=item, zip=pa.string())
    items = '[{"code": 1.10, "price": 0.1, "extra": 5}]'
    local.land("a.json", f'{{"items": {items}, "address": {{"zip": 1E3}}}}')
    refresh(local, "explode(items) AS item, address.zip")

    assert local.rows() == [
        {"item": {"code": "1.10", "price": Decimal("0.10"), "extra": 5}, "zip": "1E3"}
    ]


def test_computed_column_does_not_type_the_input_of_the_same_name(local):
    create_table(local, day=pa.date32(), tags=pa.string())
    local.land("a.json", [{"day": "03/04/2026", "tags": ["a", "b"]}])
    refresh(local, "to_date(day, 'dd/MM/yyyy') AS day, concat_ws(',', tags) AS tags")

    assert [(str(row["day"]), row["tags"]) for row in local.rows()] == [("2026-04-03", "a,b")]


def test_hint_wins_over_the_type_in_the_table(local):
    create_table(local, code=pa.string())
    local.land("a.csv", "id,code\n1,1.10\n")
    refresh(local, "code, code * 2 AS twice", arguments=", schemaHints => 'code DOUBLE'")

    assert local.column("twice") == [2.2]


def test_widening_mode_still_widens_a_column_that_the_query_passes_through(local):
    create_table(local, n=pa.int32())
    mode = ", schemaEvolutionMode => 'addNewColumnsWithTypeWidening'"
    for index, value in enumerate((1, 2**40)):
        local.land(f"{index}.json", [{"n": value}])
        refresh(local, "n, 1 AS one", arguments=mode)

    assert sorted(local.column("n")) == [1, 2**40]
