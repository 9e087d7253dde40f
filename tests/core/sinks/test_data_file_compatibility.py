"""Data file paths, partition values and footers, as stores and other engines interpret them."""

import json
import os
import time
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TIMESTAMP = datetime(2026, 3, 4, 5, 6, 7, 8, UTC)


def list_data_files(zone):
    return sorted(Path(zone.table).rglob("part-*.parquet"))


def list_commit_files(zone):
    return sorted(Path(zone.table, "_delta_log").glob("*.json"))


def read_partition_values(zone):
    lines = (line for path in list_commit_files(zone) for line in path.read_text().splitlines())
    return [a["add"]["partitionValues"]["p"] for a in map(json.loads, lines) if "add" in a]


def replace_in_log(zone, old_text, new_text):
    contents = {path: path.read_text() for path in list_commit_files(zone)}
    assert any(old_text in content for content in contents.values())
    for path, content in contents.items():
        path.write_text(content.replace(old_text, new_text))


def test_partition_directory_has_no_character_that_a_store_alters(zone):
    values = ["Acme Inc.", ".", "..", "etc...", "x" * 99 + ".y", "a ", "a\\b", "a\tb", "~a", "é"]
    for name in ("a.json", "b.json"):
        zone.land(name, [{"p": value} for value in values])
        zone.run(partition_by="p")

    directories = {key.split("/")[1] for key in zone.keys("table/") if "/part-" in key}
    assert len(directories) == len(values)
    for directory in directories:
        assert directory.isascii()
        assert directory.isprintable()
        assert "\\" not in directory
        assert not directory.endswith((".", " "))
    zone.stream(partition_by="p").optimize()
    assert len(zone.delta().file_uris()) == len(values)
    assert sorted(zone.column("p")) == sorted(values * 2)


@pytest.mark.parametrize("logged_directory", ["p=acme.", "p=ACME"])
def test_optimize_keeps_live_file_that_is_listed_under_another_directory(local, logged_directory):
    local.land("a.json", [{"id": 1, "p": "acme"}])
    local.run(partition_by="p")
    replace_in_log(local, "p=acme/", f"{logged_directory}/")
    [live_file] = list_data_files(local)
    orphan_file = live_file.with_name(f"part-{'0' * 36}.zstd.parquet")
    orphan_file.write_bytes(b"orphan")
    for path in (live_file, orphan_file):
        os.utime(path, (time.time() - 30 * 86_400,) * 2)

    local.stream(partition_by="p").optimize()

    assert list_data_files(local) == [live_file]


@pytest.mark.parametrize(
    ("type_name", "text", "expected"),
    [
        ("TIMESTAMP", "2026-03-04T06:06:07.000008+01:00", "2026-03-04T05:06:07.000008Z"),
        ("TIMESTAMP", "0001-01-01T00:00:00Z", "0001-01-01T00:00:00.000000Z"),
        ("TIMESTAMP_NTZ", "2026-03-04T05:06:07", "2026-03-04 05:06:07.000000"),
    ],
)
def test_partition_value_has_utc_suffix_only_for_timestamp(local, type_name, text, expected):
    local.land("a.json", [{"id": 1, "p": text}])
    local.run(schema=f"id INT, p {type_name}", partition_by="p")

    assert read_partition_values(local) == [expected]
    assert local.column("p") == [datetime.fromisoformat(expected)]


@pytest.mark.parametrize("operation", ["optimize", "replay", "merge"])
def test_both_timestamp_partition_formats_are_one_partition(local, operation):
    options = {"schema": "id INT, seq INT, p TIMESTAMP", "partition_by": "p"}
    if operation == "merge":
        options |= {"merge_keys": ["id", "p"], "sequence_by": "seq"}
    row = {"p": TIMESTAMP.isoformat(), "seq": 1}
    first_file = local.land("a.json", [row | {"id": 1}])
    local.land("b.json", [row | {"id": 2}])
    local.run(**options)
    replace_in_log(local, "2026-03-04T05:06:07.000008Z", "2026-03-04 05:06:07.000008")
    local.land("c.json", [row | {"id": 1 if operation == "merge" else 3, "seq": 2}])
    local.run(**options)

    if operation == "optimize":
        local.stream(**options).optimize()
        assert len(local.delta().file_uris()) == 1
    elif operation == "replay":
        local.stream(**options).replay(files=[first_file])

    expected = [(1, 2), (2, 1)] if operation == "merge" else [(1, 1), (2, 1), (3, 2)]
    assert sorted((row["id"], row["seq"]) for row in local.rows()) == expected
    assert set(local.column("p")) == {TIMESTAMP}


def test_footer_declares_the_proleptic_gregorian_calendar(local):
    local.land("a.parquet", pa.table({"day": [date(1, 1, 1)]}))
    local.run()

    [data_file] = list_data_files(local)
    metadata = pq.read_metadata(data_file).metadata
    assert metadata.keys() == {b"org.apache.spark.version"}
    assert metadata[b"org.apache.spark.version"] >= b"3.1.0"
    assert local.column("day") == [date(1, 1, 1)]
