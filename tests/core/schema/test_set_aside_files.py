"""A file that is set aside changes no schema, and a schema conflict blocks no other file."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.support.failing_transforms import parse_ids
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids


def read_stored_schemas(zone):
    return b"".join(map(zone.content, zone.keys("table/_checkpoints/default/_schemas"))).decode()


def create_checked_table(zone, **configuration):
    write_deltalake(zone.table, pa.table({"id": [9]}), configuration=configuration)
    zone.delta().alter.add_constraint({"positive": "id > 0"})


@pytest.mark.parametrize("configuration", [{}, {"delta.columnMapping.mode": "name"}])
def test_file_that_breaks_a_check_adds_no_column(local, configuration):
    create_checked_table(local, **configuration)
    local.land("a.json", [{"id": -1, "price": "free", "extra": 1}])
    local.land("b.json", [{"id": 2, "price": 5}])

    assert list(run_and_get_set_aside(local.stream(infer_column_types=True))) == ["a.json"]

    assert local.types() == {"id": "long", "price": "long"}
    assert "extra" not in read_stored_schemas(local)


def test_file_that_breaks_a_check_widens_no_type(local):
    create_checked_table(local)
    local.land("a.json", [{"id": -1.5}])
    local.land("b.json", ids(2))

    run_and_get_set_aside(local.stream(schema_evolution_mode="addNewColumnsWithTypeWidening"))

    assert (local.types(), local.ids()) == ({"id": "long"}, [2, 9])


def test_file_that_breaks_a_check_does_not_trigger_fail_on_new_columns(local):
    create_checked_table(local)
    local.land("a.json", [{"id": -1, "extra": 1}])

    stream = local.stream(schema_evolution_mode="failOnNewColumns")

    assert list(run_and_get_set_aside(stream)) == ["a.json"]


def test_file_that_is_broken_after_its_first_rows_does_not_affect_first_inference(local):
    rows = encode([{"id": "text", "extra": "x" * 1000}] * 6000)
    local.land("a.json", rows + b"{broken\n")
    local.land("b.json", ids(2))

    run_and_get_set_aside(local.stream(infer_column_types=True, mode="FAILFAST"))

    assert local.types() == {"id": "long"}
    assert "extra" not in read_stored_schemas(local)


@pytest.mark.parametrize("transform", ["SELECT CAST(id AS BIGINT) AS id, *", parse_ids])
@pytest.mark.parametrize(("has_table", "batch_size"), [(False, 1), (False, 9), (True, 9)])
@pytest.mark.sampled(every=4)
def test_file_that_fails_a_transform_adds_no_column(local, transform, has_table, batch_size):
    stream = local.stream(transform=transform, max_files_per_trigger=batch_size)
    local.land("a.json", ids(1))
    if has_table:
        stream.run()
    local.land("b.json", [{"id": "two", "extra": 1}])
    local.land("c.json", ids(3))

    assert list(run_and_get_set_aside(stream)) == ["b.json"]

    assert (local.types(), local.ids()) == ({"id": "long"}, [1, 3])
    assert "extra" not in read_stored_schemas(local)


def test_minority_type_at_first_inference_is_set_aside_and_rescued_on_retry(local):
    local.land("a.parquet", pa.table({"id": [1], "ref": [{"x": 1}]}))
    local.land("b.parquet", pa.table({"id": [2], "ref": [20]}))
    local.land("c.parquet", pa.table({"id": [3], "ref": [30]}))

    [(name, problem)] = run_and_get_set_aside(local.stream()).items()

    assert (name, problem.code) == ("a.parquet", "CF_FAILED_TO_INFER_SCHEMA.CANNOT_MERGE")
    assert local.types() == {"id": "long", "ref": "long"}
    local.stream().retry()
    assert local.rescued() == [{"ref": {"x": 1}}, None, None]


def test_files_that_together_have_too_many_columns_are_set_aside(local):
    for number in range(3):
        local.land(f"{number}.json", [{f"k{number}_{n}": 1 for n in range(1500)}])
    local.land("z.json", ids(1))

    problems = run_and_get_set_aside(local.stream())

    assert [p.code for p in problems.values()] == ["CF_TOO_MANY_COLUMNS"] * 3
    assert local.rows() == [{"id": "1"}]


def test_file_with_a_text_sequence_at_first_inference_is_set_aside(local):
    for number, sequence in enumerate([1, "n/a", 3]):
        local.land(f"{number}.json", [{"id": number, "seq": sequence}])

    problems = run_and_get_set_aside(local.stream(merge_keys=["id"], sequence_by="seq"))

    assert (list(problems), local.ids(), local.types()["seq"]) == (["1.json"], [0, 2], "long")
