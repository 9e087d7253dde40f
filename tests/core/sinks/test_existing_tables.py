import json
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from ingest_core import FilesSetAsideError, TableError
from tests.support.zones import ids


def create(zone, fields, **how):
    return DeltaTable.create(
        zone.table, pa.schema(fields), storage_options=zone.storage_options, **how
    )


def edit_first_commit(zone, kind, change):
    path = Path(zone.table, "_delta_log", f"{0:020d}.json")
    actions = [json.loads(line) for line in path.read_text().splitlines()]
    change(next(action[kind] for action in actions if kind in action))
    path.write_text("\n".join(map(json.dumps, actions)))


def test_table_keeps_its_types_rows_and_spelling(zone):
    old = pa.table({"ID": pa.array([1], pa.int16()), "other": [0.5]})
    write_deltalake(zone.table, old, storage_options=zone.storage_options)
    zone.land("a.json", [{"id": 2, "new": 1}, {"id": 70_000}])
    zone.run()

    assert zone.types() == {"ID": "short", "other": "double", "new": "string"}
    assert zone.column("ID") == [2, None, 1]
    assert zone.rescued() == [None, {"id": 70_000}, None]


@pytest.mark.parametrize(
    ("bad", "column"),
    [
        ({"o": {"k": 1}}, "id"),
        ({"id": "x"}, "id"),
        ({"id": 9, "o": {}}, "o.k"),
        ({"id": 9, "ls": [None]}, "ls.element"),
    ],
)
def test_file_that_breaks_not_null_is_set_aside(local, bad, column):
    required = pa.field("k", pa.int64(), nullable=False)
    create(
        local, [required.with_name("id"), ("o", pa.struct([required])), ("ls", pa.list_(required))]
    )
    local.land("a.json", [{"id": 1, "o": {"k": 1}, "ls": [1]}, {"id": 2}])
    local.land("b.json", [{"id": 8}, bad])
    local.land("c.json", ids(3))

    with pytest.raises(FilesSetAsideError, match=rf"b\.json.* {column}, which is NOT NULL"):
        local.run(ignore_corrupt_files=True)

    assert local.ids() == [1, 2, 3]


def test_not_null_in_an_explicit_schema_is_enforced(local):
    local.land("a.json", ids(1))
    local.land("b.json", ids(None))

    with pytest.raises(FilesSetAsideError, match="NOT NULL"):
        local.run(schema="id INT NOT NULL")

    assert local.ids() == [1]


def test_schema_that_lacks_a_required_column_is_refused(local):
    create(local, [pa.field("key", pa.int64(), nullable=False)])
    local.land("a.json", ids(1))

    with pytest.raises(TableError, match="requires key"):
        local.run(schema="id INT")

    assert local.delta().version() == 0


@pytest.mark.parametrize("bad", [-1, None])
def test_file_that_breaks_a_check_is_set_aside(zone, bad):
    create(zone, [("id", pa.int64()), ("Unit Price", pa.float64())])
    zone.delta().alter.add_constraint({"priced": "`Unit Price` > 0"})
    for n in range(5):
        zone.land(
            f"{n}.json", [{"id": n, "Unit Price": 1}, {"id": n, "Unit Price": bad if n == 3 else 2}]
        )

    with pytest.raises(FilesSetAsideError, match=r"3\.json.*constraint priced"):
        zone.run()

    assert zone.ids() == [0, 0, 1, 1, 2, 2, 4, 4]


def test_check_added_during_a_run_binds_the_batches_read_ahead(local):
    create(local, [("id", pa.int64())])
    for n in (1, 2, 30):
        local.land(f"{n}.json", ids(n))

    def constrain(event):
        if getattr(event, "batch", None) == 1:
            local.delta().alter.add_constraint({"small": "id < 10"})

    with pytest.raises(FilesSetAsideError, match="constraint small"):
        local.stream(max_files_per_trigger=1).run(workers=2, on_event=constrain)

    assert local.ids() == [1, 2]


def test_check_that_cannot_be_evaluated_is_refused(local):
    create(local, [("id", pa.int64())])
    setting = {"delta.constraints.odd": "spark_only(id)"}
    edit_first_commit(local, "metaData", lambda metadata: metadata["configuration"].update(setting))
    local.land("a.json", ids(1))

    with pytest.raises(TableError, match="constraint odd"):
        local.run()

    assert local.keys("table") == [f"table/_delta_log/{0:020d}.json"]


def test_varchar_length_is_enforced(local):
    create(
        local, [pa.field("id", pa.string(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"})]
    )
    local.land("a.json", ids("12"))
    local.land("b.json", ids("123"))

    with pytest.raises(FilesSetAsideError, match=r"b\.json"):
        local.run()

    assert local.ids() == [12]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping_is_respected_as_the_schema_grows(zone, mode):
    fields = [
        ("id", pa.int64()),
        ("the day", pa.string()),
        ("ls", pa.list_(pa.struct([("k", pa.int64())]))),
    ]
    create(zone, fields, configuration={"delta.columnMapping.mode": mode}, partition_by="the day")
    zone.delta().alter.add_constraint({"positive": "id > 0"})
    first = {"id": 1, "the day": "mon", "ls": [{"k": 1}]}
    zone.land("a.json", [first])
    zone.run(infer_column_types=True)
    second = {"id": 2, "the day": "tue", "ls": [{"k": 2, "n": 3}], "new": {"x": True}}
    zone.land("b.json", [second])
    zone.run(infer_column_types=True)

    assert zone.rows() == [first | {"ls": [{"k": 1, "n": None}], "new": None}, second]
    assert pa.table(zone.delta().scan(predicate="id = 2").read_all()).num_rows == 1


def test_table_feature_that_cannot_be_written_is_refused_before_writing(local):
    create(local, [("id", pa.int64())])
    protocol = {"minWriterVersion": 7, "writerFeatures": ["rowTracking", "domainMetadata"]}
    edit_first_commit(local, "protocol", lambda old: old.update(protocol))
    local.land("a.json", ids(1))

    with pytest.raises(TableError, match="rowTracking"):
        local.run()

    assert local.keys("table") == [f"table/_delta_log/{0:020d}.json"]


def test_other_partitioning_than_the_tables_is_refused(local):
    create(local, [("id", pa.int64()), ("day", pa.string())], partition_by="day")
    local.land("a.json", [{"id": 1, "day": "mon"}])

    with pytest.raises(TableError, match="partitioned by day, not by id"):
        local.run(partition_by="id")

    local.run()
    assert local.delta().partitions() == [{"day": "mon"}]


def test_partition_date_that_would_make_the_table_unreadable_sets_its_file_aside(local):
    for name, day in {"a": 0, "b": 3_000_000}.items():
        local.land(f"{name}.parquet", pa.table({"id": [day], "d": pa.array([day], pa.date32())}))

    with pytest.raises(FilesSetAsideError, match="9999"):
        local.run(partition_by="d")

    assert local.ids() == [0]
