import pyarrow as pa
import pytest

from ingest_core import Backlog, ConfigError, Restarted, TableError, UnknownFieldException
from ingest_core.engine import loader
from tests.support.zones import ids

SCHEMAS = "table/_checkpoints/default/_schemas"


def drifted(zone, **options):
    zone.land("a.json", ids(1))
    zone.run(**options)
    zone.land("b.json", ids(2))
    return zone.land("c.json", [{"id": 3, "coupon": "X"}])


def test_new_column_is_saved_and_the_run_restarts_itself(zone):
    url = drifted(zone)
    events = []

    result = zone.stream().run(on_event=events.append)

    assert (result.restarts, result.new_columns) == (1, ["coupon"])
    assert Restarted(("coupon",), url) in events
    assert sum(isinstance(event, Backlog) for event in events) == 1
    assert zone.column("coupon") == [None, None, "X"]
    assert zone.keys(SCHEMAS) == [f"{SCHEMAS}/0", f"{SCHEMAS}/1"]


def test_caller_can_catch_the_exception_and_run_again(local):
    url = drifted(local)

    with pytest.raises(UnknownFieldException) as failure:
        local.stream().run(restart=False)

    change = failure.value
    assert change.code == "UNKNOWN_FIELD_EXCEPTION.NEW_FIELDS_IN_RECORD_WITH_FILE_PATH"
    assert (change.columns, change.path, change.retryable) == (("coupon",), url, True)
    assert local.ids() == [1]
    assert local.stream().run(restart=False).rows == 2


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_thirty_batches_each_with_a_new_column_are_one_run(local, workers):
    local.land("00.json", ids(0))
    local.run()
    for n in range(1, 31):
        local.land(f"{n:02d}.json", [{"id": n, f"c{n}": n}])

    result = local.stream(max_files_per_trigger=1).run(workers=workers)

    assert (result.batches, result.restarts, result.rescued_rows) == (30, 30, 0)
    assert local.ids() == list(range(31))
    assert local.column("c30")[-1] == "30"


def test_rescue_mode_keeps_the_schema(local):
    drifted(local, schema_evolution_mode="rescue")
    local.run(schema_evolution_mode="rescue")

    assert list(local.types()) == ["id"]
    assert local.rescued() == [None, None, {"coupon": "X"}]


def test_fail_mode_fails_until_the_column_is_accepted(local):
    mode = {"schema_evolution_mode": "failOnNewColumns"}
    drifted(local, **mode)

    for _ in range(2):
        with pytest.raises(UnknownFieldException, match=r"c\.json: coupon STRING") as failure:
            local.run(**mode)
        assert not failure.value.retryable
    assert local.keys(SCHEMAS) == [f"{SCHEMAS}/0"]

    local.run(**mode, schema_hints="coupon STRING")
    assert local.column("coupon") == [None, None, "X"]


def test_mode_none_drops_new_columns_and_says_so(local):
    drifted(local, schema_evolution_mode="none")

    result = local.run(schema_evolution_mode="none")

    assert local.read().column_names == ["id", "_source_file", "_ingested_at"]
    assert (result.rows, result.rescued_rows, result.incomplete_rows) == (2, 0, 1)


@pytest.mark.parametrize("schema", ["id int", pa.schema([("id", pa.int32())])])
def test_explicit_schema_rescues_unknown_columns(local, schema):
    drifted(local, schema=schema)
    local.run(schema=schema)

    assert local.types() == {"id": "integer"}
    assert local.rescued() == [None, None, {"coupon": "X"}]


def test_explicit_schema_creates_the_table_before_any_file_lands(local):
    assert local.run(schema="id INT").table_version == 0
    assert local.types() == {"id": "integer"}


def test_fields_are_added_inside_structs_and_lists(zone):
    zone.land("a.json", [{"o": {"ls": [{"k": "a"}]}}])
    zone.run(infer_column_types=True)
    zone.land("b.json", [{"o": {"ls": [{"k": "b", "n": 1}]}, "w": 5}])

    assert zone.run(infer_column_types=True).new_columns == ["o.ls.element.n", "w"]
    assert zone.rows() == [
        {"o": {"ls": [{"k": "a", "n": None}]}, "w": None},
        {"o": {"ls": [{"k": "b", "n": 1}]}, "w": 5},
    ]


def test_fields_with_no_value_yet_become_text(local):
    local.land("a.json", [{"geo": None, "o": {}, "ls": []}])
    local.run(infer_column_types=True)
    local.land("b.json", '{"geo":{"lat":3},"o":{"k":1},"ls":[2]}')
    local.run(infer_column_types=True)

    assert local.rows() == [
        {"geo": None, "o": "{}", "ls": []},
        {"geo": '{"lat":3}', "o": '{"k":1}', "ls": ["2"]},
    ]
    assert "void" not in str(local.types())


@pytest.mark.parametrize("most_files", [2, 3, 10])
def test_inference_stops_at_the_end_of_the_sample(local, monkeypatch, most_files):
    monkeypatch.setattr(loader, "SAMPLE_FILES", 3)
    for n, value in enumerate([1, 2, 2.5, "x"]):
        local.land(f"{n}.json", [{"v": value}])

    local.run(infer_column_types=True, max_files_per_trigger=most_files)

    assert local.column("v") == [1, 2, 2.5, None]
    assert local.rescued()[-1] == {"v": "x"}


def test_hints_type_their_columns_and_leave_the_order_alone(local):
    local.land(
        "a.json", [{"a": 1, "ship": {"city": "Oslo", "lat": 1.5}, "ls": [{"q": 2}], "my col": 3}]
    )
    local.run(schema_hints="absent DATE, `my col` INT, ship.lat DOUBLE, ls.element.q INT")

    [row] = local.rows()
    assert list(row.items()) == [
        ("a", "1"),
        ("ship", {"lat": 1.5, "city": "Oslo"}),
        ("ls", [{"q": 2}]),
        ("my col", 3),
        ("absent", None),
    ]


def test_hint_that_contradicts_the_table_is_refused(local):
    drifted(local)

    with pytest.raises(TableError, match=r"id is STRING.*would write BIGINT"):
        local.run(schema_hints="id BIGINT")

    assert local.run().rows == 2


@pytest.mark.parametrize(
    ("strict", "values", "rescued"), [(False, ["1", "2"], None), (True, ["1", None], {"ID": 2})]
)
def test_name_in_another_letter_case(local, strict, values, rescued):
    local.land("a.json", [{"id": 1}, {"ID": 2}])
    local.run(reader_case_sensitive=strict)

    assert (local.column("id"), local.rescued()) == (values, [None, rescued])


def test_own_columns_can_be_renamed_and_switched_off(local):
    local.land("a.json", ids(1))
    local.run(rescued_data_column="leftovers", lineage_columns=False)

    assert local.read().column_names == ["id", "leftovers"]


def test_hinted_corrupt_record_column_takes_broken_lines(local):
    local.land("a.json", '{"id":1}\n{"id":')
    local.run(schema_hints="_corrupt_record STRING")

    assert local.column("_corrupt_record") == [None, '{"id":']


def test_missing_partition_column_is_refused_before_anything_is_written(local):
    local.land("a.json", ids(1))

    with pytest.raises(ConfigError, match=r"Cannot partition by day.*id STRING"):
        local.run(partition_by="day")

    assert local.keys("table") == []
