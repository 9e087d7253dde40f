"""Checkpoints and tables as earlier releases wrote them. The fixtures are never written again."""

import json
import tarfile
from pathlib import Path

import pytest

from ingest_core.ledger.records import FORMAT_VERSION
from tests.support.clock import later
from tests.support.zones import LocalZone, ids

IDENTITY = "table/_checkpoints/default/stream.json"
MERGE = {"merge_keys": ["id"], "sequence_by": "at", "infer_column_types": True}
# Its options, its files loaded, set aside and excluded, and its rows.
CONTENTS = {
    1: ({}, (4, 1, 1), [0, 1, 2, 3]),
    2: ({}, (3, 2, 0), [0, 1, 2, 3]),
    3: (MERGE, (4, 1, 0), [0, 2, 9, 10]),
    4: ({}, (2, 1, 0), [0, 1, 2, 10]),
}


def unpacked(tmp_path, version):
    zone = LocalZone(tmp_path / "zone")
    with tarfile.open(Path(__file__).parents[2] / f"fixtures/format-{version}.tar.gz") as archive:
        archive.extractall(zone.root, filter="data")
    assert json.loads(zone.content(IDENTITY))["format_version"] == version
    stream = zone.stream(format="json", ignore_corrupt_files=True, **CONTENTS[version][0])
    stream.relocate()
    return zone, stream


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_whole_and_carries_on(tmp_path, version):
    zone, stream = unpacked(tmp_path, version)
    _, files, rows = CONTENTS[version]

    status = stream.status()
    assert ((status.files, status.set_aside, status.excluded), zone.ids()) == (files, rows)
    zone.land("new.json", [{"id": 99, "at": 1}])
    result = stream.run()
    grown = [4] if version == 2 else []  # that release had set a file aside for growing
    assert (result.files, zone.ids()) == (1 + len(grown), [*rows, *grown, 99])
    assert json.loads(zone.content(IDENTITY))["format_version"] == FORMAT_VERSION


def test_files_of_format_1_are_cleaned_though_it_kept_no_times(tmp_path, monkeypatch):
    zone, _ = unpacked(tmp_path, 1)
    cleaning = {"format": "json", "clean_source": "DELETE"}

    assert zone.run(**cleaning, retention_duration="90 years").cleaned == 0
    later(monkeypatch, days=31)
    assert zone.run(**cleaning).cleaned == 4
    assert zone.keys("in") == ["in/bad.json.gz", "in/old.json"]


def test_files_of_format_2_can_be_replayed(tmp_path):
    zone, stream = unpacked(tmp_path, 2)

    assert stream.status().revision[8:] == "-4"
    zone.land("1.json", ids(10, 11))
    assert stream.replay(files=["1.json"]).rows_removed == 1
    assert stream.retry(files=["3.json"]).rows == 1  # it had only grown
    assert zone.ids() == [0, 2, 3, 4, 10, 11]


def test_merge_of_format_3_goes_on_and_its_files_can_be_replayed(tmp_path):
    zone, stream = unpacked(tmp_path, 3)
    zone.land("4.json", [{"id": 0, "at": 4, "note": "older"}, {"id": 9, "at": 3}])
    stream.run()
    zone.land("1.json", [{"id": 11, "at": 1}])

    assert stream.replay(files=["1.json"]).rows_removed == 1
    rows = sorted(tuple(row.values()) for row in zone.rows())
    assert rows == [(0, 5, "newer"), (2, 1, None), (9, 3, None), (11, 1, None)]


def test_manifests_of_format_4_restore_a_grown_file(tmp_path):
    zone, stream = unpacked(tmp_path, 4)
    zone.remove("table/_checkpoints")
    stream.recover(moved_from="/tmp/format-4/in")
    zone.land("0.json", ids(0, 10, 20))

    assert stream.run().rows == 1
    assert stream.replay(files=["0.json"]).rows_removed == 3
    assert zone.ids() == [0, 1, 2, 10, 20]
