import dataclasses
from datetime import date

import pytest

from ingest_core import ConfigError, Stream, TableError
from tests.support.zones import ids

MERGE = {"merge_keys": "id,line", "sequence_by": "seq"}
ORDER_LINES = [{"id": 1, "line": 1, "seq": 1}, {"id": 1, "line": 2, "seq": 2}]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("path_glob_filter", "*.csv"),
        ("modified_after", "2001-01-01"),
        ("recursive_file_lookup", False),
        ("date_format", "dd/MM/yyyy"),
        ("time_zone", "Europe/Oslo"),
        ("null_value", ""),
        ("quote", "'"),
        ("encoding", "latin1"),
        ("schema_hints", "id INT"),
        ("partition_columns", ""),
    ],
)
def test_omitted_option_is_refused_until_it_is_reset(local, name, value):
    local.land("1.csv", "id\n1\n")
    local.run(**{name: value})
    local.land("2.csv", "id\n2\n")

    with pytest.raises(ConfigError, match=f"reset_options={name}"):
        local.run()
    assert local.ids() == [1]

    local.run(reset_options=[name])
    assert (local.run().files, local.ids()) == (0, [1, 2])


def test_explicit_new_value_is_accepted_and_type_inference_may_be_omitted(local):
    local.land("1.csv", "id,day\n1,03/04/2026\n")
    local.run(date_format="dd/MM/yyyy", infer_column_types=True)
    local.land("2.csv", "id,day\n2,03/04/2026\n")

    local.run(date_format="MM/dd/yyyy")

    assert local.column("day") == [date(2026, 4, 3), date(2026, 3, 4)]


def test_explicit_default_value_is_accepted_after_serialization(local):
    local.land("1.json", ids(1))
    local.land("nested/2.json", ids(2))
    local.run(recursive_file_lookup=False)
    with pytest.raises(ConfigError, match="recursive_file_lookup"):
        dataclasses.replace(local.stream(), max_files_per_trigger=5).run()

    Stream.from_json(local.stream(recursive_file_lookup=True).to_json()).run()

    assert local.ids() == [1, 2]


def test_recorded_stream_can_reset_an_option_by_either_name(local):
    local.land("1.json", ids(1))
    local.land("2.json", ids(2))
    local.run(path_glob_filter="1.*")

    Stream.from_table(local.table).with_options({"reset_options": "pathGlobFilter"}).run()

    assert local.ids() == [1, 2]


def test_read_only_calls_accept_omitted_options(local):
    local.land("1.json", ids(1))
    local.run(path_glob_filter="*.json")
    stream = local.stream()

    assert (stream.backlog().files, stream.dry_run().files) == (0, 0)
    assert stream.status().rows == 1


@pytest.mark.parametrize("merge_keys", ["id", "id,line,status", "line"])
def test_changed_merge_keys_are_refused(local, merge_keys):
    local.land("1.json", ORDER_LINES)
    local.run(**MERGE)
    local.land("2.json", [{"id": 1, "line": 1, "seq": 3, "status": "paid"}])
    stream = local.stream(**MERGE | {"merge_keys": merge_keys})

    with pytest.raises(ConfigError, match="CF_MERGE_KEYS_CHANGED"):
        stream.run()
    assert stream.backlog().files == 1

    local.run(**MERGE | {"merge_keys": "LINE,id"})
    assert sorted(local.column("seq")) == [2, 3]


@pytest.mark.parametrize("name", ["default", "second"])
def test_added_merge_keys_are_refused_only_if_the_table_has_duplicates(local, name):
    local.land("a/1.json", ORDER_LINES)
    local.run(source=f"{local.source}/a", infer_column_types=True)
    directory = "a" if name == "default" else "b"
    local.land(f"{directory}/2.json", [{"id": 1, "line": 1, "seq": 3}])
    options = MERGE | {"source": f"{local.source}/{directory}", "name": name}

    with pytest.raises(ConfigError, match="several rows for one value of merge_keys=id,"):
        local.run(**options | {"merge_keys": "id"})

    local.run(**options)
    assert sorted(local.column("seq")) == [2, 3]


@pytest.mark.parametrize("transform", [None, "SELECT *"])
def test_merge_into_append_only_table_is_refused_before_any_commit(local, transform):
    local.land("a/1.json", ids(1))
    local.run(source=f"{local.source}/a", table_properties={"delta.appendOnly": "true"})
    version = local.delta().version()
    local.land("b/1.json", ORDER_LINES)

    with pytest.raises(TableError, match="append-only"):
        local.run(source=f"{local.source}/b", name="merge", transform=transform, **MERGE)

    assert local.delta().version() == version


def test_merge_with_append_only_property_is_refused(local):
    with pytest.raises(ConfigError, match="appendOnly"):
        local.stream(**MERGE, table_properties={"delta.appendOnly": "true"})
