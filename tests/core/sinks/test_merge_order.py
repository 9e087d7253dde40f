import json
import random
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from ingest_core import ConfigError, FilesSetAsideError, Stream, TableError
from tests.support.merges import MERGE, build_rows, read_values, write_file


def reverse_rows(rows):
    return rows.sort_by([("_source_file", "descending")])


def drop_lineage(rows):
    return rows.select(["id", "seq", "v"])


def load_in_each_way(local, files, **options):
    """Return the values after one batch, a batch for each file, and runs in both orders."""
    results = []
    for batch_size, runs in [
        (10, [files]),
        (1, [files]),
        (10, [[file] for file in files]),
        (10, [[file] for file in reversed(files)]),
    ]:
        zone = local.fresh()
        for run_files in runs:
            for file in run_files:
                write_file(zone, *file)
            zone.run(**MERGE | options, max_files_per_trigger=batch_size)
        results.append(read_values(zone))
    return results


@pytest.mark.parametrize("transform", [None, "SELECT id, seq, v", reverse_rows])
@pytest.mark.sampled
def test_tie_goes_to_newer_file_then_later_path(local, transform):
    files = [
        ("LOAD1.json", build_rows((1, 5, "older")), 1),
        ("20260101.json", build_rows((1, 5, "first"), (1, 5, "newer"), (2, 5, "a")), 2),
        ("20260102.json", build_rows((2, 5, "b")), 2),
    ]

    assert load_in_each_way(local, files, transform=transform) == [["b", "newer"]] * 4


@pytest.mark.parametrize("options", [{"lineage_columns": False}, {"transform": drop_lineage}])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_tie_without_source_file_goes_to_newer_file_of_a_run(local, options, batch_size):
    write_file(local, "b.json", build_rows((1, 5, "older")), 1)
    write_file(local, "a.json", build_rows((1, 5, "newer")), 2)

    local.run(**MERGE, **options, max_files_per_trigger=batch_size)

    assert read_values(local) == ["newer"]


def test_touched_file_keeps_the_time_of_its_load(local):
    write_file(local, "a.json", build_rows((1, 5, "older")), 1)
    local.run(**MERGE)
    write_file(local, "a.json", build_rows((1, 5, "older")), 9)
    local.run(**MERGE)
    write_file(local, "b.json", build_rows((1, 5, "newer")), 2)

    local.run(**MERGE)
    local.stream(**MERGE).replay(files="a.json")

    assert read_values(local) == ["newer"]


def test_only_appended_records_of_a_grown_file_count_as_newer(local):
    first_part = build_rows((1, 5, "stale"))
    write_file(local, "a.json", first_part, 1)
    write_file(local, "c.json", build_rows((2, 5, "loaded before")), 9)
    local.run(**MERGE)
    write_file(local, "a.json", first_part + build_rows((2, 5, "appended")), 3)
    local.run(**MERGE)
    write_file(local, "b.json", build_rows((1, 5, "corrected")), 2)

    local.run(**MERGE)

    assert read_values(local) == ["appended", "corrected"]


def encode_parquet(sequence_type):
    return lambda value, v: pa.table({"id": [1], "seq": pa.array([value], sequence_type), "v": [v]})


def encode_json(value, v):
    return f'{{"id": 1, "before": {{"seq": "0.0000009"}}, "seq": {value}, "v": "{v}"}}\n'


def encode_csv(value, v):
    return f"id,seq,v\n1,{value},{v}\n"


NANOSECONDS = encode_parquet(pa.timestamp("ns", "UTC"))


@pytest.mark.parametrize(
    ("extension", "encode", "low", "high"),
    [
        ("json", encode_json, '"2026-01-01T00:00:00.0000001Z"', '"2026-01-01T00:00:00.00000090Z"'),
        ("csv", encode_csv, "2026-01-01 00:00:00", "2026-01-01T01:00:00.000000001+01:00"),
        ("parquet", NANOSECONDS, 10**18 + 100, 10**18 + 900),
        ("parquet", NANOSECONDS, -1500, -1000),
        ("json", encode_json, 2**64, 2**64 + 1),
        ("parquet", encode_parquet(pa.decimal128(30, 25)), Decimal(1), 1 + Decimal("1e-25")),
    ],
)
@pytest.mark.sampled(every=3)
def test_sequence_is_compared_at_full_precision(local, extension, encode, low, high):
    files = [
        (f"1.{extension}", encode(high, "high"), 1),
        (f"2.{extension}", encode(low, "low"), 2),
    ]

    assert load_in_each_way(local, files) == [["high"]] * 4


def test_sequence_in_a_custom_format_keeps_its_nanoseconds(local):
    files = [
        ("1.csv", encode_csv("2026-01-01 00:00:00:000000900", "high"), 1),
        ("2.csv", encode_csv("2026-01-01 00:00:00:000000100", "low"), 2),
    ]
    pattern = "yyyy-MM-dd HH:mm:ss:SSSSSSSSS"

    assert load_in_each_way(local, files, timestamp_format=pattern) == [["high"]] * 4


def test_renamed_sequence_keeps_its_nanoseconds(local):
    files = [("1.parquet", NANOSECONDS(900, "high"), 1), ("2.parquet", NANOSECONDS(100, "low"), 2)]
    options = {"transform": "SELECT id, seq AS time, v", "sequence_by": "time"}

    assert load_in_each_way(local, files, **options) == [["high"]] * 4


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"schema_evolution_mode": "none"}, FilesSetAsideError),
        ({"transform": drop_lineage}, (TableError, FilesSetAsideError)),
    ],
)
def test_nanosecond_sequence_without_rescued_data_is_refused(local, options, error):
    local.land("1.parquet", NANOSECONDS(0, "low"))
    local.run(**MERGE, **options)
    local.land("2.parquet", NANOSECONDS(900, "high"))

    with pytest.raises(error, match="finer than microseconds"):
        local.run(**MERGE, **options)


def test_sequence_columns_are_compared_in_order(local):
    def build_row(id_, fraction, lsn, v):
        return {"id": id_, "ts": f"2026-01-01T00:00:00.{fraction}Z", "lsn": lsn, "v": v}

    files = [
        ("1.json", [build_row(1, "5", "10", "lsn"), build_row(2, "0000002", "1", "ts")], 1),
        ("2.json", [build_row(1, "5", "9", "x"), build_row(2, "0000001", "2", "x")], 2),
    ]

    assert load_in_each_way(local, files, sequence_by="ts, lsn") == [["lsn", "ts"]] * 4


def test_each_sequence_column_is_validated(local):
    local.land("1.json", build_rows((1, 1, "a")))

    with pytest.raises(ConfigError, match="sequence_by v is text"):
        local.run(merge_keys="id", sequence_by=["seq", "v"])
    with pytest.raises(ConfigError, match="one of merge_keys"):
        local.stream(merge_keys="id", sequence_by=["seq", "ID"])


def test_stored_single_sequence_name_is_read(local):
    local.land("1.json", build_rows((1, 1, "a")))
    local.run(**MERGE)
    path = Path(local.table, "_checkpoints/default/stream.json")
    identity = json.loads(path.read_text())
    identity["options"]["sequence_by"] = "seq"
    path.write_text(json.dumps(identity))

    assert Stream.from_table(local.table).sequence_by == ("seq",)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(every=4)
def test_merge_matches_model_for_random_batches_and_runs(local, seed):
    generator = random.Random(seed)
    options = {
        "merge_keys": ["id", "region"],
        "sequence_by": ["ts", "lsn"],
        "partition_by": generator.choice(["", "region", "lsn"]),
        "transform": generator.choice([None, None, reverse_rows]),
    }
    names = [f"{number}.json" for number in range(7)]
    generator.shuffle(names)
    expected = {}
    for name in names:
        modified_at, rows = generator.randrange(3), []
        for position in range(generator.randint(1, 12)):
            key = generator.randrange(3), generator.choice("ab")
            nanoseconds, lsn = generator.choice([0, 800, 1000]), generator.choice([9, 10])
            value = f"{name}:{position}"
            time = f"2026-01-01T00:00:00.{nanoseconds:09}Z"
            rows.append({"id": key[0], "region": key[1], "ts": time, "lsn": lsn, "v": value})
            version = nanoseconds, lsn, modified_at, name, position, value
            expected[key] = max(version, expected.get(key, version))
        write_file(local, name, rows, modified_at)
        if name == names[-1] or generator.random() < 0.3:
            local.run(**options, max_files_per_trigger=generator.randint(1, 4))
    local.stream(**options).replay(files=generator.sample(names, 2))

    assert read_values(local) == sorted(version[-1] for version in expected.values())
