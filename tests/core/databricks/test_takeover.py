import json
import os
import shutil
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ingest_core import CheckpointError, ConfigError, FilesSetAsideError, InternalError, TableError
from ingest_core.cli.main import execute
from tests.support import runner
from tests.support.zones import encode, ids

AT = "2026-12-01T08:00:00.000+00:00"


def databricks_loaded(zone, *numbers, operation="STREAMING UPDATE"):
    """A table as deltalake writes it, with Databricks' name for the operation."""
    rows = pa.table({"id": pa.array(numbers, pa.int64())})
    write_deltalake(zone.table, rows, storage_options=zone.storage_options)
    log = f"table/_delta_log/{0:020d}.json"
    zone.write(log, zone.content(log).replace(b'"WRITE"', json.dumps(operation).encode()))
    return [exported(zone.land(f"{n}.json", ids(n))) for n in numbers]


def exported(path, state="INGESTED", commit_time=AT, **others):
    times = {"discovery_time": AT, "commit_time": commit_time}
    return {"path": path, "size": 10, **times, "ingestion_state": state} | others


def as_csv(rows):
    cells = [rows[0], *(["null" if v is None else str(v) for v in row.values()] for row in rows)]
    return "".join(",".join(line) + "\r\n" for line in cells)


def as_typed(rows):
    table, time = pa.Table.from_pylist(rows), pa.timestamp("us", "UTC")
    return table.cast(pa.schema(f.with_type(time) if "time" in f.name else f for f in table.schema))


@pytest.mark.parametrize(
    ("name", "form"), [("s.csv", as_csv), ("s.json", list), ("s.parquet", as_typed), ("", as_typed)]
)
def test_export_seeds_the_ledger_so_that_no_file_loads_twice(zone, name, form):
    rows = databricks_loaded(zone, 1, 2)
    rows.append(exported(zone.land("3.json", ids(3)), None, None))
    rows.append(exported(zone.land("4.json", ids(4)), "SKIPPED_MISSING"))
    rows += [exported(f"{zone.source}/archived.json"), rows[0]]
    zone.land("5.json", ids(5))
    state = form(rows)
    if name:
        zone.write(f"export/{name}", encode(state))
        state = f"{zone.root}/export"

    assert zone.stream().take_over(state=state, dry_run=True).waiting == 3
    assert zone.keys("table/_checkpoints") == []
    result = zone.stream().take_over(state=state)

    assert (result.files, result.gone, result.waiting, result.set_aside) == (2, 1, 3, 0)
    assert zone.run().files == 3
    assert zone.ids() == [1, 2, 3, 4, 5]
    assert "before this stream took" in zone.stream().explain("1.json")[0].reason


def test_cut_off_takes_the_older_files_as_loaded(local, capsys):
    databricks_loaded(local, 1, 2)
    for name in ("1.json", "2.json"):
        os.utime(f"{local.source}/{name}", (0, datetime(2026, 6, 1, tzinfo=UTC).timestamp()))
    local.land("3.json", ids(3))

    assert execute(["takeover", local.source, local.table, "--before", "2026-06-02"]) == 0
    assert "2 files taken as loaded. The next run will load 1 file" in capsys.readouterr().out
    os.utime(local.land("late.json", ids(4)), (0, 1))
    local.run()
    local.remove("table/_checkpoints")
    local.stream().recover()
    local.run(clean_source="DELETE", retention_duration="0")
    assert local.ids() == [1, 2, 3, 4]
    assert {"in/1.json", "in/2.json"} <= set(local.keys("in"))


def test_file_that_databricks_had_not_finished_waits_for_a_decision(local):
    rows = databricks_loaded(local, 1, 2)
    rows[1]["commit_time"] = None
    rows.append(exported(local.land("3.json", ids(3)), "PROCESSING", None))
    rows.append(exported(local.land("4.json", ids(4)), "SKIPPED_CORRUPTED"))
    rows.append(exported(local.land("5.json", ids(5)), None, None, discovery_time=None))

    local.write("state.csv", as_csv(rows).replace("null", "NaT").encode())

    assert local.stream().take_over(state=f"{local.root}/state.csv").set_aside == 4
    assert local.run(infer_column_types=True).files == 0
    local.stream().dismiss(files=["2.json"])
    local.stream().retry()
    assert local.ids() == [1, 2, 3, 4, 5]


def test_recovery_after_a_takeover_neither_doubles_its_files_nor_drops_its_backlog(local):
    rows = databricks_loaded(local, 1)
    os.utime(f"{local.source}/1.json", (0, 1))
    local.land("2.json", ids(2))
    local.land("3.json", ids(3))
    local.stream().take_over(state=as_typed(rows))
    local.stream().run(files=["2.json"])
    local.remove("table/_checkpoints")

    assert local.stream().recover().set_aside == 1
    assert local.run().files == 0
    local.stream().retry()
    assert local.ids() == [1, 2, 3]


def test_export_with_only_paths_confirms_only_files_from_before_the_cut_off(local):
    databricks_loaded(local, 1)
    local.land("a b.json", ids(7))
    os.utime(f"{local.source}/1.json", (0, 1))
    local.land("new.json", ids(2))
    state = pa.table({"path": ["dbfs:/mnt/in/1.json", "dbfs:/mnt/in/a%20b.json"]})
    take_over = partial(local.stream().take_over, state=state, moved_from="/mnt/in/")

    assert take_over(dry_run=True).set_aside == 2
    result = take_over(before="2000-01-01")
    local.run()
    assert (result.presumed, result.set_aside, local.ids()) == (1, 1, [1, 2])
    assert "no commit_time" in str(result)
    local.stream().retry()
    assert local.ids() == [1, 2, 7]


def test_old_file_that_the_export_lacks_is_reported_and_loaded(local):
    rows = databricks_loaded(local, 1)
    os.utime(local.land("missed.json", ids(2)), (0, 1))
    result = local.stream().take_over(state=as_typed(rows))
    local.run()

    assert result.passed_over_files == [f"{local.source}/missed.json"]
    assert local.ids() == [1, 2]


def test_file_that_changes_after_databricks_loaded_it_follows_the_streams_rule(local):
    rows = databricks_loaded(local, 1, 2)
    local.land("1.json", ids(10))
    local.stream().take_over(state=as_typed(rows))
    local.land("2.json", ids(20))

    with pytest.raises(FilesSetAsideError, match="2 files"):
        local.run()
    local.run(allow_overwrites=True)
    assert local.ids() == [1, 2, 10, 20]


@pytest.mark.slow
def test_takeover_killed_at_any_write_is_whole_or_can_be_repeated(local):
    def prepare(zone):
        local.write("state.json", encode(databricks_loaded(zone, 1, 2)))
        zone.land("3.json", ids(3))
        return zone.stream()

    state = f"{local.root}/state.json"
    for zone, stream in runner.at_each_step(local, prepare, ("take_over", {"state": state})):
        try:
            stream.run()
        except CheckpointError:
            stream.take_over(state=state)
            stream.run()
        assert zone.ids() == [1, 2, 3]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({}, "Give an export, or a cut-off"),
        ({"before": "2999-01-01"}, "in the future"),
        ({"before": "last week"}, "is no time"),
        ({"state": "nowhere.csv"}, "nowhere.csv cannot be read"),
        ({"state": pa.table({"file": ["1.json"]})}, "no path"),
        ({"state": pa.table({"path": ["s3://other/1.json"]})}, "--moved-from"),
        ({"state": pa.table({"path": ["/m/in/1.json"]}), "moved_from": "/m"}, "no path can be"),
    ],
)
def test_takeover_that_might_double_or_skip_files_is_refused(local, how, message):
    databricks_loaded(local, 1)
    with pytest.raises(ConfigError, match=message):
        local.stream().take_over(**how)
    assert local.keys("table/_checkpoints") == []


def test_takeover_needs_a_table_and_a_stream_that_has_not_begun(local):
    local.land("1.json", ids(1))
    with pytest.raises(ConfigError, match="no Delta table"):
        local.stream().take_over(before="2026-01-01")
    local.run()
    with pytest.raises(ConfigError, match="has begun"):
        local.stream().take_over(before="2026-01-01")


@pytest.mark.parametrize("operation", ["STREAMING UPDATE", "COPY INTO"])
def test_new_stream_does_not_load_a_databricks_tables_history_again(local, operation):
    databricks_loaded(local, 1, operation=operation)
    for version in range(1, 130):
        local.write(f"table/_delta_log/{version:020d}.json", b'{"commitInfo":{"operation":"X"}}')
    before = local.keys("")
    filtered = local.stream(modified_after="2020-01-01", include_existing_files=False)
    appending = local.stream(foreach_batch=lambda rows, batch: batch.append(local.table, rows))
    for call in (local.run, local.stream().dry_run, filtered.run, appending.run):
        with pytest.raises(CheckpointError, match=r"CF_TAKEOVER_NEEDED.*ingest takeover"):
            call()
    assert local.keys("") == before
    local.stream().take_over(before="1970-01-01")
    assert local.run().files == 1


@pytest.mark.slow
def test_setting_up_a_queue_first_neither_lifts_the_guard_nor_bars_a_takeover(s3, monkeypatch):
    rows, stream = databricks_loaded(s3, 1), s3.stream(use_notifications=True)
    stream.set_up_notifications()
    with pytest.raises(CheckpointError, match="CF_TAKEOVER_NEEDED"):
        stream.run()
    s3.land("2.json", ids(2))
    with monkeypatch.context() as patch:
        patch.delattr("ingest_core.ledger.checkpoint.write_identity")  # so it ends after its notes
        with pytest.raises(InternalError, match="NameError"):
            stream.take_over(before=datetime.now(UTC))
    stream.status()
    stream.take_over(state=as_typed(rows))
    stream.run()

    assert s3.ids() == [1, 2]


def test_takeover_covers_the_files_that_another_pattern_would_choose(local, cache):
    databricks_loaded(local, 1, 2)
    local.land("sub/3.json", ids(3))
    narrow = local.stream(source=f"{local.source}/1*", recursive_file_lookup=False)

    assert narrow.take_over(before=datetime.now(UTC)).files == 3
    assert local.run(recursive_file_lookup=True).files == 0
    shutil.rmtree(cache)
    local.remove(local.keys("table/_checkpoints/default/notes")[0])
    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_DAMAGED"):
        local.run()


@pytest.mark.parametrize(
    ("option", "key", "content"),
    [
        ("checkpoint", "metadata", b'{"id":"5a6e"}'),
        ("checkpoint", "offsets/0", b"v1\n{}"),
        ("checkpoint", "_schemas/0", b"v1\n{}"),
        ("schema_location", "_schemas/0", b"v1\n{}"),
    ],
)
def test_databricks_checkpoint_is_refused_before_anything_is_written(zone, option, key, content):
    zone.land("1.json", ids(1))
    zone.write(f"theirs/{key}", content)
    stream = zone.stream(include_existing_files=False, **{option: f"{zone.root}/theirs"})
    for call in (stream.run, lambda: stream.take_over(before="2026-01-01")):
        with pytest.raises(CheckpointError, match="CF_DATABRICKS_CHECKPOINT"):
            call()
    assert zone.keys("") == ["in/1.json", f"theirs/{key}"]


@pytest.mark.parametrize(
    ("feature", "readers"),
    [("rowTracking", []), ("clustering", []), ("typeWidening", ["typeWidening"]), ("new", ["new"])],
)
def test_unwritable_feature_is_refused_before_anything_is_written(local, feature, readers):
    databricks_loaded(local, 1, operation="WRITE")
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers}
    protocol["writerFeatures"] = [feature, "domainMetadata"]
    Path(local.table, f"_delta_log/{1:020d}.json").write_text(json.dumps({"protocol": protocol}))
    before = local.keys("")
    stream = local.stream(include_existing_files=False, transform="SELECT id")
    for call in (stream.run, lambda: stream.take_over(before="2026-01-01")):
        with pytest.raises(TableError, match=f"(?i)CF_UNSUPPORTED_TABLE_FEATURE.*{feature}"):
            call()
    assert local.keys("") == before
