import gzip
import multiprocessing
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ingest_core import Backlog, BatchCommitted, FilesSetAsideError
from ingest_core.storage.local import LocalStore
from tests.support.tiers import mark_slow
from tests.support.zones import encode, ids


def batches_of(stream, **how):
    events = []
    stream.run(on_event=events.append, **how)
    return [event.files for event in events if isinstance(event, BatchCommitted)]


def test_result_counts_what_was_committed(zone):
    zone.land("a.json", '{"id":1}\n{"id":"x"}\n')
    zone.land("b.json", '{"id":3}\n')

    result = zone.run(schema_hints="id INT", max_files_per_trigger=1)

    assert (result.files, result.bytes, result.rows, result.rescued_rows) == (2, 29, 3, 1)
    assert (result.batches, result.restarts, result.set_aside) == (2, 0, 0)
    assert result.table_version == zone.delta().version()
    assert set(result.seconds) == {
        "open",
        "discover",
        "load",
        "transform",
        "write",
        "commit",
        "clean",
        "total",
    }
    assert set(result.worker_seconds) == {"read", "conform", "write"}


def test_run_with_nothing_new_writes_only_its_progress(zone):
    zone.land("a.json", ids(1))
    version = zone.run().table_version
    before = zone.keys("table")

    result = zone.run()

    assert (result.files, result.batches, result.table_version) == (0, 0, version)
    assert [key for key in zone.keys("table") if "/history/idle/" not in key] == before


def test_batch_holds_a_thousand_files_at_most(local):
    for n in range(1001):
        local.land(f"{n}.json", ids(n))

    assert batches_of(local.stream()) == [1000, 1]
    assert local.ids() == list(range(1001))


def test_batch_ends_with_the_file_that_reaches_the_byte_limit(local):
    for n in range(7):
        local.land(f"{n}.json", f'{{"id":{n}}}'.ljust(300))

    assert batches_of(local.stream(max_bytes_per_trigger="1k")) == [4, 3]


def test_run_ends_though_files_keep_landing(zone):
    zone.land("0.json", ids(0))
    zone.land("1.json", ids(1))

    def land_more(event):
        if isinstance(event, BatchCommitted):
            zone.land(f"9{event.batch}.json", ids(9))

    assert zone.stream(max_files_per_trigger=1).run(on_event=land_more).files == 2
    assert zone.stream().backlog().files == 2


def test_file_still_being_written_waits_for_the_next_run(zone):
    zone.land("a.json", ids(1))
    zone.land("b.json", '{"id": 2}\n{"id"')

    def finish_writing(event):
        if isinstance(event, Backlog):
            zone.land("b.json", ids(2, 3))

    result = zone.stream().run(on_event=finish_writing)
    assert (result.files, result.waiting) == (1, 1)
    zone.run()
    assert zone.ids() == [1, 2, 3]


@pytest.mark.slow
def test_existing_files_can_be_left_out(zone):
    zone.land("old.json", ids(1))
    stream = zone.stream(include_existing_files=False)
    assert (stream.backlog().files, stream.run().files) == (0, 0)

    zone.land("new.json", ids(2))
    assert stream.run().files == 1
    assert zone.run(include_existing_files=True).files == 0
    assert zone.ids() == [2]
    assert [file.state for file in stream.file_states()] == ["loaded", "excluded"]


def test_first_run_on_an_empty_source_starts_the_clock(zone):
    stream = zone.stream(include_existing_files=False)
    stream.run()
    zone.land("new.json", ids(2))

    assert stream.run().files == 1


ROWS = 150_000
PAD = "é" * 60


def large(kind):
    """About 20 MB, which two workers take in ranges."""
    if kind == "lines.json":
        return "".join(f'{{"id":{n},"pad":"{PAD}"}}\n' for n in range(ROWS))
    if kind == "array.json":
        records = (f'{{\n "id": {n},\n "pad": "{PAD}"\n}}' for n in range(ROWS))
        return "[\n" + ",\n".join(records) + "\n]"
    if kind == "plain.csv":
        return "\ufeffid,pad\r\n" + "".join(f'{n},"{PAD}"\r\n' for n in range(ROWS))
    if kind == "multiline.csv":
        return "id,pad\n" + "".join(f'{n},"{PAD}\n7,7\n"\n' for n in range(ROWS))
    if kind == "utf16.csv":
        return ("id,pad\n" + "".join(f"{n},{PAD}\n" for n in range(ROWS))).encode("utf-16")
    if kind == "lines.json.gz":
        return gzip.compress(large("lines.json").encode(), 0, mtime=0)
    out = pa.BufferOutputStream()
    table = pa.table({"id": range(ROWS), "pad": [PAD] * ROWS})
    pq.write_table(table, out, row_group_size=9_000, use_dictionary=False, compression="none")
    return out.getvalue().to_pybytes()


@pytest.mark.parametrize(
    "kind",
    [
        "lines.json",
        *mark_slow("array.json", "plain.csv", "multiline.csv", "utf16.csv", "lines.json.gz"),
        "a.parquet",
    ],
)
@pytest.mark.sampled
def test_large_file_is_loaded_once_by_several_workers(local, kind):
    local.land(kind, large(kind))

    result = local.stream().run(workers=2)

    assert (result.files, result.rows, result.rescued_rows) == (1, ROWS, 0)
    assert local.ids() == list(range(ROWS))
    assert {pad.split("\n")[0] for pad in local.read()["pad"].unique().to_pylist()} == {PAD}
    written = [key for key in local.keys("table") if "/part-" in key]
    assert len(written) == len(local.delta().file_uris())
    assert (len(written) > 1) == (kind in ("lines.json", "plain.csv", "a.parquet"))
    # However it was shared out, the same bytes are recognised again.
    local.land(kind, large(kind))
    assert local.stream().run(workers=1).files == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "workers"), [("lines.json", 1), ("lines.json", 2), ("a.parquet", 2)]
)
def test_large_file_is_read_in_ranges_from_s3(s3, kind, workers):
    s3.land(kind, large(kind))

    s3.stream().run(workers=workers)

    assert s3.ids() == list(range(ROWS))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.sampled
def test_file_that_fails_near_its_end_adds_no_rows(local, workers):
    local.land("a.csv", "id,pad\n-1,x\n")
    local.land("b.csv", encode(large("plain.csv")) + b"7,\xff\n")
    local.land("c.csv", "id,pad\n-2,x\n")

    with pytest.raises(FilesSetAsideError, match=r"b\.csv.*not UTF-8"):
        local.stream().run(workers=workers)

    assert local.ids() == [-2, -1]


def test_workers_start_from_a_script_with_no_main_guard(local, tmp_path):
    local.land("a.json", ids(1))
    script = tmp_path / "script.py"
    script.write_text(
        "from ingest_core import Stream\n"
        f"print(Stream({local.source!r}, {local.table!r}).run(workers=2).rows)\n"
    )

    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)

    assert (done.stdout, done.stderr) == ("1\n", "")


@pytest.mark.slow
def test_workers_start_from_a_daemon_process(local):
    local.land("a.json", ids(1))
    context = multiprocessing.get_context("spawn")

    process = context.Process(target=local.stream().run, kwargs={"workers": 2}, daemon=True)
    process.start()
    process.join()

    assert process.exitcode == 0
    assert local.ids() == [1]


def test_partitioned_load_writes_a_file_a_partition_for_each_worker(local):
    for number in range(8):
        local.land(f"{number}.json", [{"day": n % 5, "pad": "x" * 999} for n in range(3_000)])

    assert local.stream(partition_by="day").run(workers=2).rows == 24_000
    assert len(local.delta().file_uris()) == 2 * 5


def test_large_parquet_file_is_fetched_twice_at_most(local, monkeypatch):
    rng = random.Random(0)
    columns = {name: [rng.randbytes(1_000) for _ in range(9_000)] for name in "abc"}
    local.land("a.parquet", table := pa.table(columns))
    fetched, read = [], LocalStore.read

    def counted(store, file, start, end):
        fetched.append(end - start)
        return read(store, file, start, end)

    monkeypatch.setattr(LocalStore, "read", counted)
    monkeypatch.setattr("ingest_core.formats.batches._MOST_ROWS", 1_000)
    local.stream(schema="a BINARY, b BINARY, c BINARY").run(workers=1)

    assert local.read().select(list(columns)).sort_by("a") == table.sort_by("a")
    assert sum(fetched) < 2.1 * len(local.content("in/a.parquet"))
