"""A transform that fails on one file's rows sets only that file aside."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ingest_core import FunctionError, Stream
from tests.support.failing_transforms import parse_ids
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import ids


def land_files(zone, *values):
    for index, value in enumerate(values):
        zone.land(f"{index}.json", ids(value))


@pytest.mark.parametrize("mode", ["addNewColumns", "addNewColumnsWithTypeWidening"])
def test_failed_cast_sets_only_its_file_aside(local, mode):
    land_files(local, 1, "two", 3, "four")
    stream = local.stream(transform="SELECT CAST(id AS INT) AS id", schema_evolution_mode=mode)

    problems = run_and_get_set_aside(stream)

    assert {name: p.code for name, p in problems.items()} == dict.fromkeys(
        ["1.json", "3.json"], "CF_FUNCTION_FAILED"
    )
    assert (local.ids(), stream.run().files) == ([1, 3], 0)


def test_changed_query_reads_set_aside_files_again(local):
    land_files(local, 1, "two")
    run_and_get_set_aside(local.stream(transform="SELECT CAST(id AS INT) AS id"))

    assert local.run(transform="SELECT TRY_CAST(id AS INT) AS id").files == 1
    assert local.column() == [1, None]


def test_query_that_fails_on_no_rows_sets_no_file_aside(local):
    land_files(local, 1, 2)

    with pytest.raises(FunctionError, match="absent"):
        local.run(transform="SELECT absent")

    assert list(local.stream().file_states()) == []


@pytest.mark.parametrize("transform", ["SELECT CAST(id AS BIGINT) AS id", parse_ids])
def test_output_that_breaks_a_constraint_sets_its_file_aside(local, transform):
    write_deltalake(local.table, pa.table({"id": [9]}))
    local.delta().alter.add_constraint({"positive": "id > 0"})
    land_files(local, 1, -2, 3)

    problems = run_and_get_set_aside(local.stream(transform=transform))

    assert {name: p.code for name, p in problems.items()} == {
        "1.json": "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"
    }
    assert local.ids() == [1, 3, 9]


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_function_that_raises_on_one_file_sets_it_aside(local, batch_size):
    land_files(local, 1, "two", 3)
    stream = local.stream(transform=parse_ids, max_files_per_trigger=batch_size)

    [(name, problem)] = run_and_get_set_aside(stream).items()

    assert (name, local.ids()) == ("1.json", [1, 3])
    assert "parse_ids raises ValueError" in problem.reason


@pytest.mark.parametrize("failure_count", [1, 2, 3, 1000])
def test_function_that_fails_transiently_or_always_sets_no_file_aside(local, failure_count):
    land_files(local, *range(4))
    calls = []

    def fail_at_first(rows):
        calls.append(rows)
        if len(calls) <= failure_count:
            raise RuntimeError("the service is down")
        return rows

    with pytest.raises(FunctionError, match="service is down"):
        local.run(transform=fail_at_first)

    assert list(local.stream().file_states()) == []


def test_function_that_raises_os_error_on_one_file_sets_no_file_aside(local):
    land_files(local, 1, 2)

    def look_up_ids(rows):
        if "2" in rows["id"].to_pylist():
            raise TimeoutError
        return rows

    with pytest.raises(FunctionError) as failure:
        local.run(transform=look_up_ids)

    assert (failure.value.retryable, list(local.stream().file_states())) == (True, [])


def test_only_file_that_makes_a_function_raise_is_named_and_can_be_dismissed(local):
    land_files(local, "one")
    with pytest.raises(FunctionError, match=r"0\.json.*ingest dismiss"):
        local.run(transform=parse_ids)

    assert Stream.from_table(local.table).dismiss(files="0.json") == [f"{local.source}/0.json"]

    assert local.run(transform=parse_ids).files == 0
