import json
import os
import time
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from ingest_core import ConfigError, TableError
from tests.support import runner
from tests.support.zones import encode, ids


def small_files(zone, number=4, **options):
    for n in range(number):
        zone.land(f"{n:03}.json", [{"id": n, "p": f"a/{n % 2}%", f"c{n // 50}": {"x": [n]}}])
    stream = zone.stream(max_files_per_trigger=1, infer_column_types=True, **options)
    return stream, stream.run()


def test_many_small_batches_leave_few_files(local):
    stream, result = small_files(local, 61)

    assert (result.compacted, len(local.delta().file_uris())) == (61, 1)
    assert local.read()["id"].to_pylist() == list(range(61))
    assert stream.status().revision.endswith("-61")
    log = sorted(Path(local.table, "_delta_log").glob("*.json"))[-1].read_text()
    assert '"dataChange":true' not in log


def test_compaction_can_be_left_to_optimize(zone):
    stream, _ = small_files(zone, 6, auto_compact=False, partition_by="p")
    zone.delta().alter.set_table_properties({"delta.appendOnly": "true"})
    before = zone.read().sort_by("id")

    assert stream.optimize(dry_run=True).files_joined == len(zone.delta().file_uris()) == 6
    result = stream.optimize()

    assert (result.files_joined, result.files_written, stream.optimize().files_joined) == (6, 2, 0)
    assert zone.read().sort_by("id") == before


def test_only_our_own_old_leftovers_are_deleted(local):
    stream, _ = small_files(local, partition_by="p")
    version, folder = local.delta().version(), Path(local.keys("table/p=a%2F0%25")[0]).parent
    name = "part-{}.snappy.parquet".format
    old = [f"{folder}/{name('0' * 36)}", f"{folder}/.0123456789abcdef.tmp"]
    kept = [f"table/in/{name('1' * 36)}", "table/notes.txt"]
    for key in old + kept:
        local.write(key, b"x")
    for key in local.keys("table"):
        os.utime(Path(local.root, key), (0, time.time() - 8 * 86_400))
    local.write(fresh := f"{folder}/{name('2' * 36)}", b"x")
    os.utime(Path(local.root, fresh), (0, time.time() - 2 * 3_600))

    assert stream.optimize().files_deleted == 2

    assert set(local.keys("table")) & {*old, *kept, fresh} == {*kept, fresh}
    assert stream.optimize(older_than="1 hour").files_deleted == 1
    earlier = local.delta()
    earlier.load_as_version(version)
    assert len(earlier.to_pyarrow_table(engine="datafusion")) == len(local.read()) == 4
    with pytest.raises(ConfigError, match="1 hour at least"):
        stream.optimize(older_than="0")


def test_files_past_the_tables_own_retention_are_deleted(zone):
    stream, _ = small_files(zone, partition_by="p")
    zone.delta().alter.set_table_properties(
        {"delta.deletedFileRetentionDuration": "interval 0 hours"}
    )
    stream.optimize()
    time.sleep(1.1)
    stream.optimize()

    assert (len([k for k in zone.keys("table") if "/part-" in k]), zone.ids()) == (2, [0, 1, 2, 3])


@pytest.mark.slow
def test_kill_at_every_step_of_compaction(zone):
    steps = runner.at_each_step(
        zone, lambda z: small_files(z, partition_by="p")[0], ("optimize", {})
    )
    for here, stream in steps:
        assert here.ids() == [0, 1, 2, 3]
        stream.optimize()
        assert (here.ids(), len(here.delta().file_uris())) == ([0, 1, 2, 3], 2)


def test_compactions_race_with_each_other_and_with_runs(zone, monkeypatch):
    monkeypatch.setenv("SURPLUS", "3")
    stream, _ = small_files(zone)
    for number in range(4, 24):
        zone.land(f"x{number}.json", ids(number))

    calls = [None, None, ("optimize", {}), ("optimize", {})]
    runner.race(*(runner.start(stream, call=call) for call in calls))

    assert zone.ids() == list(range(24))
    assert len(zone.delta().file_uris()) < 20


def adopt(zone, path, columns, partition):
    """Add a file by hand, as another engine might."""
    zone.write(f"table/{path}", content := encode(columns))
    action = {"path": path, "partitionValues": partition, "size": len(content)}
    entry = json.dumps({"add": action | {"modificationTime": 1, "dataChange": True}})
    zone.write(f"table/_delta_log/{zone.delta().version() + 1:020}.json", entry.encode())


def test_file_that_deltalake_cannot_remove_is_not_copied(local):
    stream, _ = small_files(local, partition_by="p")
    for number in (8, 9):
        adopt(local, f"p=Zürich/{number}.parquet", pa.table({"id": [number]}), {"p": "Zürich"})

    with pytest.raises(TableError, match="escaped in its own way"):
        stream.optimize()
    assert local.ids() == [0, 1, 2, 3, 8, 9]


def test_other_writers_files_are_joined_less_the_fields_that_were_dropped(local):
    stream, _ = small_files(local, 1)
    adopt(local, "a+b.parquet", pa.table({"id": [5], "c0": [{"x": [5], "gone": 1}]}), {})

    assert stream.optimize().files_joined == 2

    rows = local.read().sort_by("id")
    assert (rows["c0"].to_pylist(), rows["_rescued_data"].null_count) == (
        [{"x": [0]}, {"x": [5]}],
        2,
    )


def test_table_that_maps_columns_by_id_is_not_copied_by_name(local):
    DeltaTable.create(
        local.table, pa.schema({"id": pa.int64()}), configuration={"delta.columnMapping.mode": "id"}
    )

    with pytest.raises(TableError, match="by id"):
        small_files(local)[0].optimize()
