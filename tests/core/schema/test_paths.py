import pyarrow as pa
import pytest

from tests.support.zones import ids


def test_folders_become_columns_and_later_ones_are_added(zone):
    zone.land("month=03/city=S%C3%A3o%2FP/a.json", ids(1))
    zone.land("month=12/city=__HIVE_DEFAULT_PARTITION__/x=y.json", ids(2))
    zone.run(infer_column_types=True, partition_by="month")
    zone.land("month=13/plain/shop=7/b.json", ids(3))

    assert zone.run(infer_column_types=True).new_columns == ["shop"]
    assert zone.rows() == [
        {"id": 1, "month": 3, "city": "São/P", "shop": None},
        {"id": 2, "month": 12, "city": None, "shop": None},
        {"id": 3, "month": 13, "city": None, "shop": 7},
    ]


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({}, {"id": "1", "a": "01", "b": "2"}),
        ({"partition_columns": ""}, {"id": "1"}),
        ({"partition_columns": "B, c"}, {"id": "1", "B": "2", "c": None}),
        ({"schema": "id INT, a INT"}, {"id": 1, "a": 1}),
        ({"schema": "id INT", "schema_evolution_mode": "failOnNewColumns"}, {"id": 1}),
        ({"schema_evolution_mode": "rescue"}, {"id": "1", "a": "01", "b": "2"}),
    ],
)
def test_which_folders_count(local, options, row):
    local.land("a=01/b=2/a.json", ids(1))
    local.run(**options)

    assert (local.rows(), local.rescued()) == ([row], [None])


def test_folder_wins_over_the_file_whose_other_value_is_rescued(local):
    local.land("day=07/a.parquet", pa.table({"day": [7, 8, None]}))
    local.run()

    assert (local.column("day"), local.rescued()) == ([7] * 3, [None, {"day": 8}, None])


def test_folder_takes_the_type_that_other_files_give_its_column(local):
    local.land("day=7/a.parquet", pa.table({"id": [1]}))
    local.land("z.parquet", pa.table({"day": [8]}))
    local.run(max_files_per_trigger=1)

    assert local.column("day") == [7, 8]


def test_folder_in_a_schema_takes_no_cell_of_a_file_with_no_header(local):
    local.land("day=7/a.csv", "1,x\n")
    local.run(schema="id INT, v STRING, day INT")

    assert (local.rows(), local.rescued()) == ([{"id": 1, "v": "x", "day": 7}], [None])


def test_metadata_on_request(zone):
    url = zone.land("x/a b.json", '{"_metadata":1}')
    zone.run(metadata_column=True)

    [facts] = zone.column("_metadata")
    assert facts.pop("file_modification_time").year > 2025
    assert list(facts.values()) == [url, "a b.json", 15, 0, 15, None]
    assert zone.rescued() == [{"_metadata": 1}]


def test_hints_step_into_the_keys_and_values_of_a_map(local):
    values = pa.struct([("x", pa.int32()), ("y", pa.string())])
    maps = pa.array([[(1, {"x": 2, "y": "z"})]], pa.map_(pa.int32(), values))
    local.land("a.parquet", pa.table({"id": [1], "m": maps, "o": [{"value": 3}]}))
    hints = {"schema_hints": "m.key STRING, m.value.x DOUBLE, o.value STRING"}
    local.run(**hints)
    local.land("b.parquet", pa.table({"m": maps}))
    local.run(**hints)

    assert local.column("m") == [[("1", {"x": 2.0, "y": "z"})]] * 2
    assert (local.column("o")[0], local.rescued()) == ({"value": "3"}, [None, None])
