import json
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable

from ingest_core import CheckpointError, ConfigError, FilesSetAsideError, StorageError, Stream
from ingest_core.databricks import read_stream
from tests.support.zones import ids


def reader(zone, source=None):
    return (
        read_stream.format("cloudFiles")
        .option("cloudFiles.format", "json")
        .option("storage_options", zone.storage_options)
        .load(source or zone.source)
    )


def writer(zone, frame=None, checkpoint="checkpoint"):
    stream = (frame or reader(zone)).writeStream
    return stream.option("checkpointLocation", f"{zone.root}/{checkpoint}")


def load(zone, frame=None, checkpoint="checkpoint"):
    return writer(zone, frame, checkpoint).trigger(availableNow=True).start(zone.table)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_databricks_pipeline_runs_with_its_first_word_changed(zone, monkeypatch):
    monkeypatch.setenv("INGEST_WAREHOUSE", f"{zone.root}/lake/")
    zone.table = f"{zone.root}/lake/main/shop/orders"

    def pipeline():
        query = (
            read_stream.format("cloudFiles")
            .option("cloudFiles.format", "csv")
            .option("cloudFiles.schemaLocation", f"{zone.root}/schemas")
            .options(header=True, sep=";", storage_options=zone.storage_options)
            .schema("id INT, day DATE")
            .load(zone.source)
            .writeStream.format("delta")
            .outputMode("append")
            .option("checkpointLocation", f"{zone.root}/checkpoint")
            .option("mergeSchema", "true")
            .partitionBy("day")
            .queryName("orders to bronze")
            .trigger(availableNow=True)
            .toTable("Main.shop.`orders`")
        )
        assert query.awaitTermination() is None
        return query

    zone.land("a.csv", "id;day\n1;2027-01-01\n2;2027-01-02\n")
    progress = pipeline().lastProgress
    assert pipeline().lastProgress["numInputRows"] == 0
    zone.land("b.csv", "id;day\n3;2027-01-02\n")
    assert pipeline().result.files == 1

    assert zone.ids() == [1, 2, 3]
    assert zone.types() == {"id": "integer", "day": "date"}
    assert zone.delta().metadata().partition_columns == ["day"]
    assert (progress.name, progress["numInputRows"]) == ("orders to bronze", 2)
    assert progress["sources"][0]["metrics"]["numFilesOutstanding"] == "0"
    assert json.loads(progress.json)["sink"]["numOutputRows"] == 2


def test_builders_change_in_place_as_sparks_do_but_read_stream_never_does(local):
    local.land("a.data", "1|x\n")
    building = read_stream.format("cloudFiles")
    for key, value in {"cloudFiles.format": "json", "CLOUDFILES.FORMAT": "csv"}.items():
        building.option(key, value)
    building.options(header="false", sep="|", nullValue=None)
    load(local, building.load(local.source))

    assert local.rows() == [{"_c0": "1", "_c1": "x"}]
    assert read_stream.load("x").writeStream.to_stream(local.table + "2").sep is None


def test_schema_may_be_a_struct_type(local):
    class StructType:
        def jsonValue(self):
            column = {"name": "id", "type": "long", "nullable": True, "metadata": {}}
            return {"type": "struct", "fields": [column]}

    local.land("a.json", ids(1))
    load(local, read_stream.format("cloudFiles").schema(StructType()).load(local.source))

    assert local.types() == {"id": "long"}


def test_two_checkpoints_feed_one_table_and_a_lost_one_is_refused(local):
    local.land("x/a.json", ids(1))
    local.land("y/a.json", ids(2))
    for name in "xyxy":
        load(local, reader(local, f"{local.source}/{name}"), name)
    renamed = writer(local, reader(local, f"{local.source}/x"), "x").queryName("new")
    renamed.trigger(once=True).start(local.table)
    assert Stream.from_table(local.table, checkpoint=f"{local.root}/y").status().rows == 1
    local.remove("x")

    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_MISSING"):
        load(local, reader(local, f"{local.source}/x"), "x")
    assert local.ids() == [1, 2]


def test_lost_checkpoint_is_refused_whatever_its_stream_was_named(local):
    local.land("a.json", ids(1))
    local.run(checkpoint=f"{local.root}/checkpoint")
    local.remove("checkpoint")

    for attempt in (writer(local).queryName("new"), writer(local, checkpoint="elsewhere")):
        with pytest.raises(CheckpointError, match="CF_CHECKPOINT_MISSING"):
            attempt.trigger(availableNow=True).start(local.table)


def test_foreach_batch_gets_a_number_and_needs_no_table(local):
    seen = []

    def upsert(rows, batch_id):
        seen.append((f"batch {batch_id}", batch_id + 1, rows["id"].to_pylist()))
        batch_id.append(local.table, rows)

    local.land("a.json", ids(1))
    for _ in range(2):
        writer(local).foreachBatch(upsert).trigger(availableNow=True).start().awaitTermination()

    assert seen == [("batch 1", 2, ["1"])]
    assert local.ids() == [1]


@pytest.mark.parametrize(
    "transform", [lambda rows: rows.filter(pc.field("id") != "1"), "SELECT * WHERE id <> 1"]
)
def test_transform_stands_in_for_dataframe_methods(local, transform):
    local.land("a.json", ids(1, 2))
    for method in ("withColumn", "select", "groupBy"):
        assert not hasattr(reader(local), method)
        with pytest.raises(ConfigError, match=rf"DataFrame\.{method}\. Use transform"):
            getattr(reader(local), method)
    load(local, reader(local).transform(transform))

    assert local.ids() == [2]


def test_processing_time_loads_in_the_background_until_stopped(local):
    query = writer(local).trigger(processingTime="0.05 seconds").start(local.table)
    try:
        assert (query.awaitTermination(0.1), query.lastProgress) == (False, None)
        local.land("_a", ids(1))
        Path(local.source, "_a").rename(f"{local.source}/a.json")
        until(lambda: query.lastProgress)
        local.land("_b", ids(2))
        Path(local.source, "_b").rename(f"{local.source}/b.json")
        query.processAllAvailable()
        assert local.ids() == [1, 2]
    finally:
        query.stop()

    assert (query.isActive, query.awaitTermination(1), query.exception()) == (False, True, None)
    assert query.status["message"] == "Stopped"
    assert [progress.batchId for progress in query.recentProgress] == [1, 2]


def test_failure_is_never_silent(local):
    query = writer(local, reader(local, f"{local.root}/nowhere")).start(local.table)
    with pytest.raises(StorageError, match="nowhere does not exist"):
        query.awaitTermination()
    local.land("a.json.gz", b"\x1f\x8bno gzip")
    with pytest.raises(FilesSetAsideError):
        load(local)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trigger", "end"), [("availableNow=True", ""), ("processingTime='1 hour'", "wait")]
)
def test_script_that_awaits_nothing_loads_and_ends(local, trigger, end):
    local.land("a.json", ids(1))
    script = f"""from ingest_core.databricks import read_stream
query = read_stream.load({local.source!r}).writeStream.trigger({trigger}).start({local.table!r})
while {end!r} and not query.lastProgress: query.awaitTermination(0.05)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=100)

    assert (done.returncode, local.ids()) == (0, [1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: read_stream.format("kafka"), "Only Auto Loader"),
        (lambda w: read_stream.load(), "no source"),
        (lambda w: w.format("parquet"), "Only Delta"),
        (lambda w: w.outputMode("complete"), "merge_keys"),
        (lambda w: w.trigger(continuous="1 second"), "availableNow"),
        (lambda w: w.trigger(processingTime="soon").start("t"), "processing_time"),
        (lambda w: w.clusterBy("id"), "DataStreamWriter.clusterBy"),
        (lambda w: w.start(), "table's path"),
        (lambda w: w.start("dbfs:/mnt/orders"), "DBFS"),
        (lambda w: w.toTable("main.shop.orders"), "INGEST_WAREHOUSE"),
        (lambda w: w.option("warehouse", "w").toTable("main.`..`.orders"), "catalog.schema.table"),
        (lambda w: w.option("checkpointLocaton", "x").start("t"), "checkpointLocation"),
        (lambda w: w.option("allowComments", "true").start("t"), "broken record"),
    ],
)
def test_what_cannot_be_moved_over_is_refused_at_once(local, monkeypatch, call, message):
    monkeypatch.chdir(local.root)
    local.land("a.json", ids(1))
    with pytest.raises(ConfigError, match=message):
        call(writer(local))
    assert local.keys("") == ["in/a.json"]


def test_names_are_folders_under_the_warehouse(local):
    local.land("a.json", ids(1))
    lake = f"{local.root}/lake"
    to_stream = reader(local).writeStream.option("warehouse", lake).to_stream

    assert to_stream("Orders").table == f"{lake}/main/default/orders"
    assert to_stream("shop.orders").table == f"{lake}/main/shop/orders"
    assert to_stream("delta.`/lake/a.b`").table == "/lake/a.b"
    assert Stream("in", "a.b.c").table == "a.b.c"
    local.run(table="dev.shop.orders", warehouse=lake)
    assert DeltaTable(f"{lake}/dev/shop/orders").count() == 1
    assert Stream.from_table("dev.shop.orders", warehouse=lake).status().rows == 1
