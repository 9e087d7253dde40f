import os

import fsspec
import pyarrow as pa
import pytest

from ingest_core import ConfigError, StorageError
from tests.support.clouds import ACCOUNT
from tests.support.zones import encode, ids


def test_file_with_older_mtime_is_still_loaded(local):
    local.land("b.json", ids(2))
    local.run()
    os.utime(local.land("a.json", ids(1)), (1, 1))

    assert [local.run().files, local.run().files] == [1, 0]
    assert local.ids() == [1, 2]


def test_files_are_known_by_name_not_by_position(zone):
    zone.land("k1.json", ids(1))
    zone.land("k3.json", ids(3))
    zone.run()
    zone.land("k2.json", ids(2))
    zone.remove("in/k3.json")
    zone.land("k4.json", ids(4))

    assert zone.run().files == 2
    assert zone.ids() == [1, 2, 3, 4]


def test_second_run_in_one_process_sees_a_new_upload(zone):
    stream = zone.stream()
    zone.land("a.json", ids(1))
    stream.run()
    zone.land("b.json", ids(2))
    stream.run()

    assert zone.ids() == [1, 2]


def test_empty_source_is_a_success_that_writes_nothing(zone):
    result = zone.run()

    assert (result.files, result.table_version) == (0, None)
    assert zone.keys("table") == []


def test_missing_bucket_or_folder_is_an_error(zone):
    with pytest.raises(StorageError, match=r"CF_SOURCE_NOT_FOUND.*-gone"):
        zone.run(source=f"{zone.root}-gone/in", schema="id INT", include_existing_files=False)

    assert zone.keys("table") == []


ODD_NAMES = [
    "a b",
    "a+b",
    "100%",
    "%20",
    "a#b",
    "it's",
    "x[1]",
    "x1",
    "é/ü",
    "q?v=1",
    "*",
    "a\tb",
    "{a,b}",
]


def test_odd_names_are_names(zone):
    urls = [zone.land(f"{name}.json", ids(n)) for n, name in enumerate(ODD_NAMES)]
    zone.land("empty.json", "")

    assert [zone.run().files, zone.run().files] == [len(urls), 0]
    table = zone.read().to_pydict()
    assert dict(zip(table["_source_file"], table["id"], strict=True)) == {
        url: str(n) for n, url in enumerate(urls)
    }


def test_folder_markers_and_keys_that_are_no_paths(s3):
    for marker in ["in/", "in/day/", "in/day_$folder$"]:
        s3.write(marker, b"")
    for n, name in enumerate(["day/a.json", "day//b.json", "day/./c.json"]):
        s3.land(name, ids(n))
    s3.write("inbox/other.json", encode(ids(9)))

    assert [s3.run().files, s3.run().files] == [3, 0]
    assert s3.ids() == [0, 1, 2]


def test_source_and_table_may_have_odd_names(zone):
    zone.write("q3 [1]+é%20#/a.json", encode(ids(1)))
    zone.table = f"{zone.root}/my table é"

    assert [zone.run(source=f"{zone.root}/q3 [1]+é%20#/").files for _ in "12"] == [1, 0]
    assert zone.ids() == [1]


def test_name_that_is_not_utf8_is_loaded(local):
    local.land(os.fsdecode(b"caf\xe9.json"), ids(1))

    assert [local.run().files, local.run().files] == [1, 0]


def test_links_are_followed_but_not_round_in_circles(local):
    local.write("elsewhere/a.json", encode(ids(1)))
    os.symlink(f"{local.root}/elsewhere", f"{local.source}/linked")
    os.symlink(local.source, f"{local.source}/loop")
    os.symlink("nowhere", f"{local.source}/dangling.json")
    os.mkfifo(f"{local.source}/pipe.json")

    local.run()

    assert local.ids() == [1]


def test_hidden_and_unfinished_files_are_skipped_and_counted(zone):
    skipped = [
        "_SUCCESS",
        ".a.json",
        "a.json.tmp",
        "a.PART",
        "a.crdownload",
        "a._COPYING_",
        "~$a.json",
    ]
    for name in [*skipped, "_temporary/0/a.json", "_temporary/1/a.json", "x/.git/a.json"]:
        zone.land(name, ids(0))
    zone.land("_day=1/a.json", ids(1))

    assert zone.run().skipped == len(skipped) + 2
    assert zone.ids() == [1]


def test_upload_is_loaded_once_it_has_its_final_name(local):
    partial = local.land("x.csv.part", "id\n1\n")
    local.run()
    os.rename(partial, partial.removesuffix(".part"))
    local.run()

    assert local.ids() == [1]


def test_table_and_state_inside_the_source_are_never_loaded(zone):
    zone.table = f"{zone.source}/table"
    stream = zone.stream(checkpoint=f"{zone.source}/state", schema_location=f"{zone.source}/s/")
    zone.land("a.json", ids(1))
    stream.run()
    zone.land("table2/b.json", ids(2))

    assert [stream.run().files, stream.run().files] == [1, 0]
    assert zone.ids() == [1, 2]


def test_table_cannot_be_its_own_source(local):
    with pytest.raises(ConfigError, match="both the source and the table"):
        local.run(table=local.source + "/")


def test_source_may_be_one_file(zone):
    url = zone.land("a.csv", "id\n1\n")
    zone.land("b.csv", "id\n2\n")

    assert [zone.run(source=url).files, zone.run(source=url).files] == [1, 0]
    assert zone.column("_source_file") == [url]


def test_second_name_for_a_file_or_folder_does_not_double_it(local):
    local.land("day1/a.json", ids(1))
    local.land(".store/b", ids(2))
    for link, target in {
        "latest": "day1",
        "last.json": "day1/a.json",
        "b.json": ".store/b",
        "self": "self",
    }.items():
        os.symlink(target, f"{local.source}/{link}")

    local.run()

    assert local.ids() == [1, 2]


@pytest.mark.parametrize("name", ["a%20b", "a#2", "a?b"])
def test_table_name_is_not_read_as_a_url(s3, name):
    s3.land("a.json", ids(1))

    assert [s3.run(table=f"{s3.root}/{name}").files for _ in "12"] == [1, 0]
    assert {key.split("/")[0] for key in s3.keys("a")} == {name}


@pytest.mark.parametrize("target", ["a.tmp", "_k=v", ".k=v/a", "lost+found/a", "../k=v/a"])
def test_link_to_a_file_that_is_not_listed_itself_is_loaded(local, target):
    local.land(target, ids(1))
    os.symlink(target, f"{local.source}/a.json")

    local.run()

    assert local.ids() == [1]


@pytest.mark.parametrize("way", ["link", "filesystem", "azure"])
def test_table_inside_the_source_is_known_under_another_spelling(request, way):
    zone = request.getfixturevalue("azure" if way == "azure" else "local")
    zone.land("a.parquet", pa.table({"id": [1]}))
    zone.table = f"{zone.source}/d/table"
    options = {}
    if way == "link":
        os.mkdir(f"{zone.root}/volume")
        os.symlink("../volume", f"{zone.source}/d")
    elif way == "filesystem":
        options["filesystem"] = fsspec.filesystem("file")
    else:
        options["source"] = f"abfss://{zone.bucket}@{ACCOUNT}.dfs.core.windows.net/in"

    assert [zone.run(**options).files for _ in "12"] == [1, 0]


@pytest.mark.parametrize("way", ["list", "glob"])
def test_link_that_is_named_beside_its_target_does_not_double_it(local, way):
    local.land("d/a.json", ids(1))
    os.symlink("d", f"{local.source}/cur")
    os.symlink("d/a.json", f"{local.source}/last.json")

    if way == "list":
        local.stream().run(files=["cur/a.json", "last.json"])
        local.run()
    else:
        local.run(source=f"{local.source}/{{cur,d,last.json}}")

    assert local.ids() == [1]
