"""Batches are bounded by what their files decode to. Most tests scale the limits down."""

import gzip
import random
from collections import Counter
from compression import zstd

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from ingest_core.engine import batch_compression, transforming
from ingest_core.options import Options
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids

MAX_BATCH_BYTES = 100_000
MAX_FILE_BYTES = 200_000


@pytest.fixture
def small_limits(monkeypatch):
    for name, limit in [("batch", MAX_BATCH_BYTES), ("file", MAX_FILE_BYTES)]:
        get_limit = property(lambda o, limit=limit: limit if o.has_batch_function else float("inf"))
        monkeypatch.setattr(Options, f"max_decoded_{name}_bytes", get_limit)


def land_compressed_files(zone, row_counts, first_id=0, **extra):
    """Each row decodes to about 1 KB. Return the ids of each file, by URL."""
    files = {}
    for row_count in row_counts:
        files_ids = list(range(first_id, first_id := first_id + row_count))
        records = [{"id": id_, "text": "x" * 1_000, **extra} for id_ in files_ids]
        files[zone.land(f"{files_ids[0]:06}.json.gz", gzip.compress(encode(records)))] = files_ids
    return files


def count_rows_by_file(rows):
    return Counter(rows["_source_file"].to_pylist())


@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_transform_gets_whole_files_in_bounded_batches(local, small_limits, seed, has_schema):
    row_counts = random.Random(seed).choices([1, 20, 45, 150], k=8)
    files = land_compressed_files(local, row_counts)

    def check_batch(rows):
        counts = count_rows_by_file(rows)
        assert counts == {url: len(files[url]) for url in counts}
        assert rows.nbytes <= (MAX_BATCH_BYTES if len(counts) > 1 else MAX_FILE_BYTES)
        return rows

    schema = "id INT, text STRING" if has_schema else None
    result = local.run(transform=check_batch, schema=schema)

    assert result.batches > 1
    assert local.ids() == list(range(sum(row_counts)))


def test_shortened_foreach_batch_repeats_with_the_same_id_and_rows(local, small_limits):
    land_compressed_files(local, [40] * 5)
    calls = []

    def fail_once(rows, batch):
        calls.append((batch.id, sorted(map(int, rows["id"].to_pylist()))))
        assert len(calls) != 2

    stream = local.stream(foreach_batch=fail_once)
    with pytest.raises(Exception, match="batch 2"):
        stream.run()
    stream.run()

    assert calls[1] == calls[2]
    assert [len(batch_ids) for _, batch_ids in calls] == [80, 80, 80, 40]
    assert [id_ for batch_ids in dict(calls).values() for id_ in batch_ids] == list(range(200))


@pytest.mark.parametrize("option", ["transform", "foreach_batch"])
def test_file_past_the_limit_is_set_aside_and_loads_once_it_is_raised(
    local, small_limits, monkeypatch, option
):
    land_compressed_files(local, [2, 300, 2])

    def pass_rows(rows, batch=None):
        return batch.append(local.table + "_copy", rows) if batch else rows

    stream = local.stream(**{option: pass_rows})
    [(name, problem)] = run_and_get_set_aside(stream).items()
    monkeypatch.setattr(Options, "max_decoded_file_bytes", 10 * MAX_FILE_BYTES)
    result = stream.retry()

    assert (name, problem.code) == ("000002.json.gz", "CF_FILE_TOO_LARGE")
    assert "max_bytes_per_trigger" in problem.reason
    assert result.rows == 300
    local.table += "_copy" * (option == "foreach_batch")
    assert local.ids() == list(range(304))


@pytest.mark.slow
def test_small_file_of_gigabytes_is_set_aside_under_the_default_limits(local):
    frame = zstd.compress(encode([{"id": 0, "text": "x" * 50_000}] * 1_000))
    local.land("large.json.zst", frame * 100)
    local.land("small.json", ids(1))

    problems = run_and_get_set_aside(local.stream(transform=lambda rows: rows))

    assert "more than 256 MiB" in problems["large.json.zst"].reason
    assert local.ids() == [1]


def test_columns_that_a_file_lacks_count_toward_the_limit(local, small_limits):
    schema = ", ".join(["id INT", *(f"c{n} BIGINT" for n in range(100))])
    for n in range(3):
        local.land(f"{n}.json", ids(*range(100 * n, 100 * n + 100)))
    row_counts = []

    local.run(schema=schema, transform=lambda rows: row_counts.append(len(rows)) or rows)

    assert row_counts == [100, 100, 100]
    assert local.ids() == list(range(300))


@pytest.mark.slow
def test_new_column_in_a_later_part_of_a_batch_is_loaded(local, small_limits):
    land_compressed_files(local, [60, 60])
    land_compressed_files(local, [60], 120, late="yes")

    local.run(transform=lambda rows: rows)

    assert local.ids() == list(range(180))
    assert local.column("late") == [None] * 120 + ["yes"] * 60


def test_replay_has_bounded_batches_and_one_commit(local, small_limits):
    land_compressed_files(local, [40] * 4)
    row_counts = []
    stream = local.stream(transform=lambda rows: row_counts.append(len(rows)) or rows)
    stream.run()
    version = local.delta().version()

    stream.replay(glob="**")

    assert max(row_counts) == 80
    assert local.delta().version() == version + 1
    assert local.ids() == list(range(160))


def test_rows_that_a_worker_compresses_reach_the_transform_unchanged(local, monkeypatch):
    monkeypatch.setattr(batch_compression, "_MAX_UNCOMPRESSED_BYTES", 0)
    records = [{"id": 1, "tags": ["a", None], "point": {"x": 1.5}}, {"id": 2}]
    local.land("a.json", records)

    local.run(transform=lambda rows: rows, infer_column_types=True)

    assert local.rows() == [records[0], {"id": 2, "tags": None, "point": None}]


def test_merge_batch_is_bounded_by_its_row_count(local, monkeypatch):
    monkeypatch.setattr(Options, "max_batch_rows", 100)
    for n in range(4):
        records = [{"id": id_, "seq": n} for id_ in range(50)]
        local.land(f"{n}.json.gz", gzip.compress(encode(records)))

    result = local.run(merge_keys="id", sequence_by="seq")

    assert result.batches == 2
    assert local.ids() == list(range(50))
    assert set(local.column("seq")) == {3}


def test_select_that_widens_a_column_never_holds_a_whole_file(local, monkeypatch):
    options = {
        "transform": "SELECT id, text",
        "schema_evolution_mode": "addNewColumnsWithTypeWidening",
    }
    local.land("a.parquet", pa.table({"id": pa.array([0], pa.int32()), "text": ["x"]}))
    local.run(**options)
    local.land(
        "b.parquet", pa.table({"id": range(2**40, 2**40 + 400), "text": ["x" * 1_000] * 400})
    )
    monkeypatch.setattr(transforming, "_MAX_SLICE_BYTES", MAX_BATCH_BYTES)
    monkeypatch.setattr(transforming, "_QUERIED_BYTES", 1)
    row_counts, as_table = [], transforming._as_table
    monkeypatch.setattr(
        transforming, "_as_table", lambda t: row_counts.append(len(t)) or as_table(t)
    )

    local.run(**options)

    assert max(row_counts) <= 100
    assert local.types()["id"] == "long"
    assert local.ids() == [0, *range(2**40, 2**40 + 400)]


@pytest.mark.slow
def test_file_that_fails_a_select_widens_no_column(local):
    query = "SELECT id, CAST(text AS INT) AS number"
    stream = local.stream(transform=query, schema_evolution_mode="addNewColumnsWithTypeWidening")
    local.land("a.parquet", pa.table({"id": pa.array([0], pa.int32()), "text": ["1"]}))
    stream.run()
    local.land("b.parquet", pa.table({"id": [2**40], "text": ["one"]}))

    assert list(run_and_get_set_aside(stream)) == ["b.parquet"]
    assert local.types()["id"] == "integer"


def test_dry_run_tries_a_transform_on_few_long_rows(local):
    local.land("a.json.gz", gzip.compress(encode([{"text": "x" * 100_000}] * 100)))
    sizes = []

    def measure_rows(rows):
        sizes.append(pc.sum(pc.binary_length(rows["text"])).as_py())
        return rows

    assert local.stream(transform=measure_rows).dry_run().rows == 100
    assert 0 < max(sizes) < 1_500_000


@pytest.mark.parametrize("option", ["transform", "foreach_batch"])
def test_file_limit_is_independent_of_the_path_length(local, small_limits, option):
    for name in ("a.parquet", f"{'d' * 200}/{'f' * 200}.parquet"):
        local.land(name, pa.table({"id": range(2_000)}))
    row_counts = []

    result = local.run(**{option: lambda rows, batch=None: row_counts.append(len(rows)) or rows})

    assert result.rows == 4_000
    assert set(row_counts) == {2_000}


@pytest.mark.parametrize("option", ["transform", "foreach_batch"])
@pytest.mark.sampled(every=2)
def test_rows_of_one_file_share_the_memory_of_its_url(local, option):
    url = local.land(f"{'f' * 200}.parquet", pa.table({"id": range(300_000)}))
    columns = []

    local.run(**{option: lambda rows, batch=None: columns.append(rows["_source_file"]) or rows})

    [urls] = columns
    assert (urls.type, urls.unique().to_pylist(), len(urls)) == (pa.string(), [url], 300_000)
    assert urls.get_total_buffer_size() < len(url) * len(urls) / 3
