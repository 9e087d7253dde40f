import gzip
import os
import shutil

import pyarrow as pa
import pytest

from ingest_core import Backlog, FilesSetAsideError, UnknownFieldException
from tests.support.zones import encode, ids

PARQUET = encode(pa.table({"id": [2]}))
GZIP = gzip.compress(encode(ids(2)))


@pytest.mark.parametrize(
    ("good", "name", "broken", "repaired"),
    [
        (("a.parquet", pa.table({"id": [1]})), "b.parquet", PARQUET[:-9], PARQUET),
        (("a.json", ids(1)), "b.json.gz", GZIP[:-6], GZIP),
        (("a.json", ids(1)), "b.json", '[{"id": 2},', '[{"id": 2}]'),
        (("a.json", ids(1)), "b.json", "id,name\n2,x\n", ids(2)),
        (("a.csv", "id\n1\n"), "b.csv", PARQUET, "id\n2\n"),
    ],
    ids=["parquet", "gzip", "array", "not json", "not csv"],
)
def test_unreadable_file_fails_one_run_and_loads_once_repaired(zone, good, name, broken, repaired):
    zone.land(*good)
    url = zone.land(name, broken)

    with pytest.raises(FilesSetAsideError) as failure:
        zone.run()

    assert url in str(failure.value)
    assert (failure.value.result.files, failure.value.result.set_aside) == (1, 1)
    assert zone.ids() == [1]
    assert zone.run().set_aside == 0
    [file] = zone.stream().file_states("set_aside")
    assert (file.path, file.code, file.rows) == (url, "CF_UNREADABLE_FILE", 0)

    zone.land(name, repaired)
    zone.run()
    assert zone.ids() == [1, 2]
    assert zone.stream().status().set_aside == 0


def test_ignore_corrupt_files_only_spares_the_failure(local):
    local.land("a.json", ids(1))
    url = local.land("b.json", "[{")

    result = local.run(ignore_corrupt_files=True)

    assert [problem.path for problem in result.set_aside_files] == [url]
    assert local.stream().status().set_aside == 1


def test_unreadable_first_file_is_remembered_before_there_is_a_table(zone, cache):
    zone.land("a.json", "[{")
    with pytest.raises(FilesSetAsideError):
        zone.run()
    shutil.rmtree(cache)
    assert zone.run().table_version is None

    zone.land("b.json", [{"id": 1}])
    zone.run(schema_evolution_mode="rescue", ignore_corrupt_files=True)
    shutil.rmtree(cache)
    assert zone.rows() == [{"id": "1"}]
    assert zone.stream().status().set_aside == 1


def test_file_set_aside_is_tried_again_when_a_reading_option_changes(local):
    local.land("a.csv", "id,name\n1,x\n")
    with pytest.raises(FilesSetAsideError):
        local.run(format="json")

    assert local.run(format="csv").rows == 1


@pytest.mark.parametrize("ignored", [False, True])
def test_file_deleted_after_listing_is_set_aside_and_loads_if_it_returns(zone, ignored):
    zone.land("a.json", ids(1))
    zone.land("b.json", ids(2))
    stream = zone.stream(ignore_missing_files=ignored)

    def delete(event):
        if isinstance(event, Backlog):
            zone.remove("in/b.json")

    if ignored:
        assert stream.run(on_event=delete).set_aside == 1
    else:
        with pytest.raises(FilesSetAsideError, match="deleted"):
            stream.run(on_event=delete)

    zone.land("b.json", ids(2))
    stream.run()
    assert zone.ids() == [1, 2]


def test_touched_or_uploaded_again_file_adds_nothing(zone):
    url = zone.land("a.json", ids(1))
    zone.run()
    zone.land("a.json", ids(1))
    if os.path.exists(url):
        os.utime(url, (1, 1))

    result = zone.run()

    assert (result.files, result.set_aside, zone.ids()) == (0, 0, [1])
    assert zone.stream().backlog().files == 0


def test_replaced_file_is_set_aside_and_its_old_rows_stay(zone):
    zone.land("a.json", ids(1))
    zone.run()
    zone.land("a.json", ids(2))

    with pytest.raises(FilesSetAsideError, match="changed since it was loaded"):
        zone.run(ignore_corrupt_files=True)

    assert zone.run(infer_column_types=True).set_aside == 0
    assert zone.ids() == [1]
    zone.land("a.json", ids(1))
    zone.run()
    assert [(file.state, file.rows) for file in zone.stream().file_states()] == [("loaded", 1)]
    assert zone.ids() == [1]


def test_file_that_had_only_a_header_loads_when_its_rows_come(local):
    local.land("a.csv", "id,name\n")
    assert local.run(infer_column_types=True).files == 1
    local.land("a.csv", "id,name\n1,x\n")
    local.run(infer_column_types=True)

    assert local.rows() == [{"id": 1, "name": "x"}]


def test_run_that_fails_for_another_cause_still_names_what_it_set_aside(local):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", "[{")
    local.land("c.json", [{"new": 1}])

    with pytest.raises(UnknownFieldException, match=r"set aside 1 file:\s+\S+b\.json"):
        local.stream(max_files_per_trigger=1).run(restart=False)


def test_key_that_is_listed_but_cannot_be_fetched_fails_only_one_run(s3):
    s3.land("a.json", ids(1))
    s3.land("b.json/", ids(2))

    with pytest.raises(FilesSetAsideError):
        s3.run()

    assert s3.run().set_aside == 0
