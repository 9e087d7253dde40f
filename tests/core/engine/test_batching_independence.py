"""The table depends on the files, and not on the batch size, the split size or the worker count."""

import csv
import io
import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
import pytest

import ingest_core.engine.worker  # noqa: F401  (so that its constants can be patched)
from ingest_core.engine.pool import Pool
from ingest_core.formats import batches, parquet, text  # noqa: F401  (likewise)

FORMATS = ["json", "csv", "parquet"]
STREAMS = {
    "plain": {},
    "select": {"transform": "SELECT *, id * 2 AS doubled WHERE key IS NULL OR key <> 3"},
    "merge": {"merge_keys": ["key"], "sequence_by": "sequence"},
}
SCHEMA_OPTIONS = [
    {"infer_column_types": True},
    {"infer_column_types": True, "schema_evolution_mode": "addNewColumnsWithTypeWidening"},
    {},
    {"infer_column_types": True, "schema_evolution_mode": "rescue"},
]
SEED_COUNT = int(os.environ.get("SEEDS", 4))
FILES_PER_DELIVERY = 4


class Batching(NamedTuple):
    batch_file_count: int = 1_000
    worker_count: int = 1
    split_bytes: int | None = None
    """With None, the product's own sizes for splits and blocks apply."""
    block_bytes: int | None = None


def generate_records(rng, file_index, format):
    """Later files have more columns, and each file chooses the type of those."""
    generators = {
        "integer": lambda: rng.randrange(1_000),
        "float": lambda: rng.randrange(1_000) + 0.25,
        "string": lambda: rng.choice(["red", "a, b", 'say "hi"', "blåbær", "two\nlines"]),
    }
    if format == "parquet" and file_index < FILES_PER_DELIVERY:
        del generators["string"]  # the first run refuses a column that is a number and a string
    optional_names = rng.sample([f"c{n}" for n in range(file_index + 1)], min(file_index + 1, 3))
    column_types = {name: rng.choice(["integer", *generators]) for name in optional_names}
    wrong_value_rate = rng.choice([0, 0.1])
    return [
        {
            "id": file_index * 1_000 + row_index,
            "key": rng.randrange(25),
            "sequence": rng.randrange(3),
            "amount": "plenty" if rng.random() < wrong_value_rate else rng.randrange(100),
        }
        | {name: generators[kind]() for name, kind in column_types.items()}
        for row_index in range(rng.choice([1, 5, 60]))
    ]


def encode_records(records, format, rng):
    """In a text format, some records after the first few are malformed."""
    malformed_indexes = {index for index in range(4, len(records)) if rng.random() < 0.04}
    if format == "parquet":
        columns = {name: [record[name] for record in records] for name in records[0]}
        if "plenty" in columns["amount"]:
            columns["amount"] = list(map(str, columns["amount"]))
        return pa.table(columns)
    if format == "json":
        return "".join(
            json.dumps(record)[:-1] + (", oops}\n" if index in malformed_indexes else "}\n")
            for index, record in enumerate(records)
        )
    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    writer.writerow(records[0])
    for index, record in enumerate(records):
        writer.writerow([*record.values(), *["oops"] * (index in malformed_indexes)])
    return output.getvalue()


def generate_deliveries(rng, format):
    """Return two lists of (name, content, mtime), and the record count. Names are in no order."""
    files, record_count = [], 0
    for index in range(2 * FILES_PER_DELIVERY):
        records = generate_records(rng, index, format)
        record_count += len(records)
        name = f"{rng.randrange(100):02}-{index}.{format}"
        mtime = 1_700_000_000 + rng.randrange(4)
        files.append((name, encode_records(records, format, rng), mtime))
    return [files[:FILES_PER_DELIVERY], files[FILES_PER_DELIVERY:]], record_count


def patch_sizes(monkeypatch, batching):
    """Make files of a few kilobytes split as files of many megabytes do."""
    sizes = {"SEGMENT_BYTES": batching.split_bytes, "BLOCK_BYTES": batching.block_bytes}
    for module_name, module in list(sys.modules.items()):
        for name in sizes.keys() & vars(module) if module_name.startswith("ingest_core.") else ():
            monkeypatch.setattr(module, name, sizes[name])
    monkeypatch.setattr(Pool, "task_bytes", lambda *_, **__: batching.split_bytes)


def load_deliveries(zone, deliveries, options, batching):
    """Run once for each delivery. Return the column types, the rows and each file's counts."""
    stream = zone.stream(
        schema_hints="id BIGINT, key BIGINT, sequence BIGINT, amount INT",
        max_files_per_trigger=batching.batch_file_count,
        **options,
    )
    with (
        pytest.MonkeyPatch.context() as patch,
        ThreadPoolExecutor(batching.worker_count) as threads,
    ):
        arguments = {"workers": batching.worker_count}
        if batching.split_bytes:  # worker processes would not have the patched sizes
            patch_sizes(patch, batching)
            arguments["executor"] = threads
        for files in deliveries:
            for name, content, mtime in files:
                os.utime(zone.land(name, content), (mtime, mtime))
            stream.run(**arguments)
    rows = zone.read().drop_columns("_ingested_at").to_pylist()
    for row in rows:  # the order of an object's keys has no meaning, and does vary
        row["_rescued_data"] = json.loads(row["_rescued_data"] or "null")
    row_texts = (json.dumps(row, default=str, sort_keys=True) for row in rows)
    return {
        "types": list(zone.types().items()),
        "files": [(file.state, file.rows, file.rescued_rows) for file in stream.file_states()],
        "rows": sorted(row_text.replace(zone.source, "") for row_text in row_texts),
    }


def check_batchings(zone, format, stream_kind, seed, batchings):
    deliveries, record_count = generate_deliveries(random.Random(f"{stream_kind} {seed}"), format)
    options = STREAMS[stream_kind] | SCHEMA_OPTIONS[seed % len(SCHEMA_OPTIONS)]
    expected = load_deliveries(zone.fresh(), deliveries, options, Batching())
    assert sum(row_count for _, row_count, _ in expected["files"]) == record_count
    assert len(expected["rows"]) == record_count or stream_kind != "plain"
    for batching in batchings:
        actual = load_deliveries(zone.fresh(), deliveries, options, batching)
        for aspect in expected:
            assert actual[aspect] == expected[aspect], f"the {aspect} differ with {batching}"


def list_cases():
    """Each format and kind of stream has one seed in the default tier, and the rest are slow."""
    for format_index, format in enumerate(FORMATS):
        for kind_index, stream_kind in enumerate(STREAMS):
            for seed in range(SEED_COUNT):
                is_default = seed == (format_index + kind_index) % len(SCHEMA_OPTIONS)
                marks = () if is_default else pytest.mark.slow
                yield pytest.param(format, stream_kind, seed, marks=marks)


@pytest.mark.parametrize(("format", "stream_kind", "seed"), list(list_cases()))
@pytest.mark.sampled(every=4)
def test_table_is_the_same_for_any_batch_size_split_size_and_worker_count(
    local, format, stream_kind, seed
):
    rng = random.Random(f"{format} {stream_kind} {seed}")
    split_batching = Batching(
        batch_file_count=rng.choice([2, 3, 1_000]),
        worker_count=rng.randint(2, 4),
        split_bytes=rng.randint(300, 900),
        block_bytes=rng.randint(200, 1_500),
    )

    check_batchings(local, format, stream_kind, seed, [Batching(1), split_batching])


@pytest.mark.slow
@pytest.mark.parametrize(("format", "stream_kind"), list(zip(FORMATS, STREAMS, strict=True)))
def test_table_is_the_same_with_worker_processes(local, format, stream_kind):
    check_batchings(local, format, stream_kind, 0, [Batching(1, 2), Batching(3, 3)])


@pytest.mark.parametrize("format", ["json", "csv"])
def test_patched_sizes_split_a_small_file(local, format):
    records = [{"id": number, "key": number} for number in range(200)]
    delivery = [(f"a.{format}", encode_records(records, format, random.Random(0)), 1_700_000_000)]

    load_deliveries(local, [delivery], {}, Batching(1, 2, 300, 200))

    assert len(local.delta().file_uris()) > 2


@pytest.mark.parametrize("ragged_row", ["1,0,first,extra", "1,0"])
def test_ragged_csv_row_loses_a_tie_to_a_later_row_of_its_file(local, ragged_row):
    local.land("a.csv", f"key,sequence,name\n2,0,a\n3,0,b\n{ragged_row}\n1,0,last\n")

    local.run(merge_keys=["key"], sequence_by="sequence")

    assert sorted(local.column("name")) == ["a", "b", "last"]
