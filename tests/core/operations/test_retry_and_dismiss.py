import pytest

from ingest_core import ConfigError, FilesSetAsideError, Stream
from tests.support.zones import ids


def test_retry_loads_a_file_once_what_stopped_it_is_gone(zone):
    zone.land("a.json", ids(1))
    stream = zone.stream(schema="id INT")
    stream.run()
    zone.delta().alter.add_constraint({"small": "id < 5"})
    zone.land("b.json", ids(7))
    with pytest.raises(FilesSetAsideError):
        stream.run()
    zone.land("c.json", ids(2))

    with pytest.raises(FilesSetAsideError):
        stream.retry()
    zone.delta().alter.drop_constraint("small")

    assert (stream.retry().files, zone.ids(), stream.status().set_aside) == (1, [1, 7], 0)
    assert stream.retry().files == 0


def test_options_of_a_retry_do_not_become_the_streams(local):
    local.land("a.json", ids(1))
    local.land("b.json", ids(2))
    local.run()
    local.land("a.json", ids(3))
    local.land("b.json", ids(4))
    with pytest.raises(FilesSetAsideError):
        local.run()

    local.stream(on_change="replace").retry(glob="a*")

    assert (local.ids(), local.run().batches) == ([2, 3], 0)
    assert Stream.from_table(local.table).on_change is None


@pytest.mark.parametrize("has_table", [False, True])
def test_dismissed_file_stays_quiet_until_it_changes(local, has_table):
    if has_table:
        local.land("a.json", ids(1))
    url = local.land("bad.json.gz", b"\x1f\x8b cut")
    stream = local.stream()
    with pytest.raises(FilesSetAsideError):
        stream.run()

    assert stream.dismiss() == [url]

    assert (stream.status().set_aside, stream.status().dismissed, stream.dismiss()) == (0, 1, [])
    assert local.run(infer_column_types=True).set_aside == stream.retry().set_aside == 0
    with pytest.raises(FilesSetAsideError):
        stream.retry(files=[url])
    assert stream.dismiss(glob="*.gz") == [url]
    local.land("bad.json.gz", b"\x1f\x8b cut again")
    with pytest.raises(FilesSetAsideError):
        stream.run()


def test_retry_says_which_files_have_gone(local):
    url = local.land("bad.parquet", "x")
    with pytest.raises(FilesSetAsideError):
        local.run()
    local.remove("in/bad.parquet")

    assert [remark.first for remark in local.stream().retry().remarks] == [url]


def test_file_that_is_loaded_cannot_be_dismissed(local):
    local.land("a.json", ids(1))
    local.run()

    with pytest.raises(ConfigError, match="None of those"):
        local.stream().dismiss(files=["a.json"])
