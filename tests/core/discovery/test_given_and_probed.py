import io
import json
import time

import pytest

from ingest_core import ConfigError, FilesSetAsideError
from ingest_core.cli.main import execute
from ingest_core.storage.local import LocalStore
from tests.support.proxy import listings, proxy
from tests.support.zones import ids


def test_given_files_stand_in_for_listing(anywhere):
    urls = [anywhere.land(name, ids(n)) for n, name in enumerate(["a.json", "d/b.json", "c.json"])]

    result = anywhere.stream().run(files=[urls[0], "d/b.json", "a.json", "", "_SUCCESS"])

    assert (result.discovery, result.skipped, anywhere.ids()) == ("given list", 1, [0, 1])
    assert anywhere.run().files == 1


def test_given_files_make_no_listing(s3):
    url = s3.land("a.json", ids(1))

    with listings(s3) as (options, queries):
        assert s3.stream(storage_options=options).run(files=url).files == 1

    assert queries == []


@pytest.mark.parametrize("name", ["../other.json", "{root}/inbox/other.json"])
def test_file_outside_the_source_is_refused_before_any_is_loaded(zone, name):
    zone.land("a.json", ids(1))

    with pytest.raises(ConfigError, match=r"CF_FILE_OUTSIDE_SOURCE.*other\.json"):
        zone.stream().run(files=["a.json", name.format(root=zone.root)])

    assert zone.keys("table") == []


def test_given_file_that_is_missing_is_set_aside_until_it_comes(anywhere):
    anywhere.land("a.json", ids(1))
    with pytest.raises(FilesSetAsideError, match=r"b\.json"):
        anywhere.stream().run(files=["a.json", "b.json"])
    anywhere.land("b.json", ids(2))

    anywhere.stream().run(files=["a.json", "b.json"])

    assert anywhere.ids() == [1, 2]


def test_command_takes_the_output_of_find(local, monkeypatch, capsys):
    for n, name in enumerate(["d/a b.json", "c.json"]):
        local.land(name, ids(n))
    monkeypatch.chdir(local.root)
    monkeypatch.setattr("sys.stdin", io.StringIO("./in\n./in/d\r\n./in/d/a b.json\r\n\n"))

    assert execute(["run", "in", "table", "--files-from", "-", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["discovery"] == "given list"
    assert local.ids() == [0]


def test_probe_stops_at_a_threshold(local, monkeypatch):
    monkeypatch.setattr(LocalStore, "page_size", 100)
    for n in range(2_500):
        local.land(f"{n}.json", "{}")

    early, whole = local.stream().backlog(stop_at=10), local.stream().backlog(stop_at=9_999)

    assert 10 <= early.files < 2_500
    assert (early.is_complete, whole.is_complete, whole.files) == (False, True, 2_500)
    assert local.keys("table") == []


def test_probe_gives_up_on_a_slow_store_in_time(s3):
    s3.land("a.json", ids(1))

    with proxy(s3.endpoint, lambda _, path: time.sleep(3 * ("prefix=in" in path))) as options:
        backlog = s3.stream(storage_options=options).backlog(timeout=0.5)

    assert (backlog.files, backlog.is_complete) == (0, False)
