"""Objects in an offline storage tier, and blobs that cannot be deleted, on moto and Azurite."""

import pytest

from ingest_core import FilesSetAsideError
from ingest_core.engine import restored_files
from tests.support.feeds import SqsFeed
from tests.support.proxy import proxy
from tests.support.tiers import mark_slow
from tests.support.zones import S3Zone, ids

DELETE_AT_ONCE = {"clean_source": "DELETE", "retention_duration": "0 seconds"}


@pytest.fixture(params=["s3", "azure"])
def cloud(request):
    return request.getfixturevalue(request.param)


def archive_object(zone, key):
    if isinstance(zone, S3Zone):
        content = zone.content(key)
        zone.client.put_object(Bucket=zone.bucket, Key=key, Body=content, StorageClass="GLACIER")
    else:
        zone.client.get_blob_client(key).set_standard_blob_tier("Archive")


def restore_object(zone, key):
    if isinstance(zone, S3Zone):
        zone.client.restore_object(Bucket=zone.bucket, Key=key, RestoreRequest={"Days": 1})
    else:
        zone.client.get_blob_client(key).set_standard_blob_tier("Hot")


def list_codes(stream, state):
    return [file.code for file in stream.file_states(state)]


def run_expecting_archived(stream, **arguments):
    with pytest.raises(FilesSetAsideError, match="archive storage tier") as failure:
        stream.run(**arguments)
    assert {file.code for file in failure.value.result.set_aside_files} == {"CF_FILE_ARCHIVED"}


# The second name is read by the cloud's own SDK, since obstore rejects it.
@pytest.mark.parametrize("name", ["a.json", *mark_slow("x//a.json")])
def test_archived_file_fails_one_run_and_loads_after_restore(cloud, name):
    cloud.land(name, ids(1))
    cloud.land("b.json", ids(2))
    archive_object(cloud, f"in/{name}")
    stream = cloud.stream()

    run_expecting_archived(stream)
    assert (stream.run().batches, stream.backlog().files, cloud.ids()) == (0, 0, [2])
    assert list_codes(stream, "set_aside") == ["CF_FILE_ARCHIVED"]
    restore_object(cloud, f"in/{name}")

    assert stream.backlog().files == 1
    assert (stream.run().files, cloud.ids(), list_codes(stream, "set_aside")) == (1, [1, 2], [])


@pytest.mark.parametrize(
    "discovery", ["incremental listing", *mark_slow("notifications", "given list")]
)
def test_restored_file_loads_without_a_full_listing(s3, local, discovery):
    names = [f"2020-01-0{day}/part.json" for day in range(1, 6)]
    for index, name in enumerate(names):
        s3.land(name, ids(index))
    archive_object(s3, f"in/{names[0]}")
    options, arguments = {}, {}
    if discovery == "notifications":
        options = SqsFeed(s3).options
    elif discovery == "given list":
        arguments = {"files": names}
    else:
        options = {"use_incremental_listing": True, "look_back": "0 seconds"}
    stream = s3.stream(table=local.table, **options)

    run_expecting_archived(stream, **arguments)
    assert stream.run(**arguments).files == 0
    restore_object(s3, f"in/{names[0]}")
    result = stream.run(**arguments)

    assert (result.discovery, local.ids()) == (discovery, [0, 1, 2, 3, 4])


def test_idle_run_checks_one_sample_and_a_bulk_restore_loads_in_one_run(s3, local, monkeypatch):
    monkeypatch.setattr(restored_files, "_SAMPLE_SIZE", 2)
    for index in range(5):
        s3.land(f"{index}.json", ids(index))
        archive_object(s3, f"in/{index}.json")
    stream = s3.stream(table=local.table)
    run_expecting_archived(stream)

    paths = []
    with proxy(s3.endpoint, lambda _, path: paths.append(path)) as options:
        s3.run(table=local.table, storage_options=options)
    assert sum(path.endswith(".json") for path in paths) == 2
    for index in range(5):
        restore_object(s3, f"in/{index}.json")
    assert (stream.run().files, local.ids()) == (5, [0, 1, 2, 3, 4])


@pytest.mark.slow
def test_archived_file_that_has_grown_keeps_its_rows_and_extends_after_restore(cloud, local):
    stream = cloud.stream(table=local.table)
    cloud.land("a.json", ids(1))
    stream.run()
    cloud.land("a.json", ids(1, 2))
    cloud.land("b.json", ids(3))
    archive_object(cloud, "in/a.json")

    run_expecting_archived(stream)
    assert (stream.run().batches, local.ids()) == (0, [1, 3])
    restore_object(cloud, "in/a.json")
    stream.run()

    assert local.ids() == [1, 2, 3]


def test_dismissed_archived_file_is_not_loaded_after_restore(s3, local):
    s3.land("b.json", ids(2))
    url = s3.land("a.json", ids(1))
    archive_object(s3, "in/a.json")
    stream = s3.stream(table=local.table)
    run_expecting_archived(stream)

    stream.dismiss(files=[url])
    restore_object(s3, "in/a.json")

    assert (stream.run().files, local.ids()) == (0, [2])


@pytest.mark.parametrize("clean_source", ["DELETE", *mark_slow("MOVE")])
@pytest.mark.parametrize("obstacle", ["archive tier", "snapshot"])
def test_file_that_cannot_be_cleaned_is_reported_once(azure, local, obstacle, clean_source):
    url = azure.land("a.json", ids(1))
    azure.land("b.json", ids(2))
    azure.run(table=local.table)
    if obstacle == "snapshot":
        azure.client.get_blob_client("in/a.json").create_snapshot()
    else:
        archive_object(azure, "in/a.json")
    options = DELETE_AT_ONCE | {"clean_source": clean_source}
    if clean_source == "MOVE":
        options["move_destination"] = f"{azure.root}/done"
    stream = azure.stream(table=local.table, **options)

    [remark] = stream.run().remarks
    version = local.delta().version()

    assert (remark.first, "CF_CLEAN_SKIPPED" in remark.what) == (url, True)
    assert (stream.run().remarks, local.delta().version()) == ([], version)
    assert (azure.keys("in/"), local.ids()) == (["in/a.json"], [1, 2])
    assert "CF_CLEAN_SKIPPED" in list_codes(stream, "loaded")


def test_archived_file_at_the_move_destination_does_not_block_cleaning(s3, local):
    s3.land("a.json", ids(1))
    s3.write("done/a.json", s3.content("in/a.json"))
    archive_object(s3, "done/a.json")
    options = DELETE_AT_ONCE | {"clean_source": "MOVE", "move_destination": f"{s3.root}/done"}

    assert s3.run(table=local.table, **options).cleaned == 1
    assert s3.keys("done/") == ["done/a.json", "done/a~1.json"]
