import os
from datetime import UTC, datetime

import pytest

from ingest_core import BatchCommitted, FilesSetAsideError
from ingest_core.engine import history
from tests.support.proxy import proxy
from tests.support.zones import ids


def test_progress_goes_to_the_callback_the_log_and_the_checkpoint(zone, caplog):
    for number in range(3):
        zone.land(f"{number}.json", ids(number, "x"))
    stream, events = zone.stream(max_files_per_trigger=2, schema="id INT"), []

    result = stream.run(on_event=events.append)
    zone.land("3.json", ids(3))
    with caplog.at_level("INFO", "ingest_core"):
        stream.run(), stream.run()

    first, second, third, idle = stream.history()
    assert [e.progress for e in events if isinstance(e, BatchCommitted)] == [first, second]
    expected = {"batchId": 1, "numInputRows": 4, "numFilesOutstanding": 1, "numRescuedRows": 2}
    assert first.to_dict().items() >= (expected | {"numBytesOutstanding": 22}).items()
    assert (first.rescues[0].column, idle.batch_id, idle.num_files_listed) == ("id", None, 4)
    assert min(third.input_rows_per_second, third.processed_rows_per_second) > 0
    assert (
        sum(sum(e.duration_ms.values()) for e in (first, second))
        < 1000 * result.seconds["total"] + 1
    )
    assert str(third) in caplog.text


def test_request_counts_are_those_that_the_server_saw(s3):
    for number in range(5):
        s3.land(f"{number}.json", ids(number))
    seen = []

    with proxy(s3.endpoint, lambda method, path: seen.append(path)) as options:
        s3.run(source_storage_options=options, schema="id INT")

    [entry] = s3.stream().history()
    lists = sum("list-type" in path for path in seen)
    assert (entry.num_list_requests, entry.num_get_requests) == (lists, len(seen) - lists)


def test_history_is_bounded_and_idle_runs_do_not_push_batches_out(local, monkeypatch):
    monkeypatch.setattr(history, "KEPT", dict.fromkeys(history.KEPT, 3))
    for number in range(10):
        if number < 5:
            local.land(f"{number}.json", ids(number))
        local.run()
    local.write("table/_checkpoints/default/history/idle/0.json", b"{damaged")

    assert [entry.batch_id for entry in local.stream().history()] == [3, 4, 5, None, None, None]
    assert len(local.keys("table/_checkpoints/default/history")) == 7


def test_files_has_the_columns_of_cloud_files_state(local):
    before = datetime.now(UTC).replace(microsecond=0)
    os.utime(local.land("a.json", ids(1, "x")), (0, 86_400))
    local.land("b.json.gz", b"\x1f\x8b")
    stream = local.stream(
        schema="id INT",
        clean_source="MOVE",
        move_destination=f"{local.root}/old",
        retention_duration="0",
    )
    assert stream.files().num_rows == 0
    with pytest.raises(FilesSetAsideError):
        stream.run()

    good, bad = stream.files().to_pylist()

    assert (
        good.items()
        >= {
            "create_time": datetime(1970, 1, 2, tzinfo=UTC),
            "processed_time": local.column("_ingested_at")[0],
            "archive_mode": "MOVE",
            "move_location": f"{local.root}/old/a.json",
            "ingestion_state": "INGESTED",
            "rows": 2,
            "rescued_rows": 1,
            "batch": 1,
            "error": None,
        }.items()
    )
    assert before <= good["discovery_time"] <= good["commit_time"] <= good["archive_time"]
    assert (bad["ingestion_state"], bad["commit_time"]) == ("SKIPPED_CORRUPTED", None)
    assert bad["error"].startswith("CF_UNREADABLE_FILE")


def test_any_path_has_an_answer(local):
    answers = {
        "d1/a.json": ("loaded", "has it"),
        "d1/deleted.json": ("loaded", "the table has 0"),
        "d1/blank.json": ("loaded", "held no rows"),
        "d1/bad.json.gz": ("set_aside", "Repair"),
        "d1/new.json": ("waiting", "next run"),
        "d1/_a.json": ("skipped", "hidden file"),
        "d1/a.json.part": ("skipped", "unfinished"),
        "d1/_tmp/a.json": ("skipped", "_tmp is hidden"),
        "d1/deep/a.json": ("skipped", "recursive_file_lookup"),
        "d1/a.csv": ("skipped", "path_glob_filter"),
        "d1/empty.json": ("skipped", "empty"),
        "d1/old.json": ("skipped", "modified_after"),
        "e1/a.json": ("skipped", "glob"),
        "d1": ("skipped", "folder"),
        "d1/nope.json": ("missing", "no such file"),
        "/elsewhere/a.json": ("outside", "not in the source"),
    }
    contents = {"d1/blank.json": "\n", "d1/bad.json.gz": b"\x1f\x8b", "d1/empty.json": ""}
    for name in list(answers)[:13]:
        if name != "d1/new.json":
            local.land(name, contents.get(name, ids(name)))
    os.utime(f"{local.source}/d1/old.json", (1, 1))
    stream = local.stream(
        source=f"{local.source}/d*/",
        path_glob_filter="*.json*",
        modified_after="2000-01-01",
        recursive_file_lookup=False,
    )
    with pytest.raises(FilesSetAsideError):
        stream.run()
    local.land("d1/new.json", ids(1))
    local.delta().delete("id = 'd1/deleted.json'")

    for (state, words), found in zip(answers.values(), stream.explain(*answers), strict=True):
        assert (found.state, words in found.reason) == (state, True), found
