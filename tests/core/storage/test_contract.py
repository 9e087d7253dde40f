"""What every store promises."""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ingest_core import StorageError
from ingest_core.storage import FileChanged, s3
from tests.core.discovery.test_listing import ODD_NAMES
from tests.support.zones import ids


def store_of(zone, **options):
    stream = zone.stream(**options)
    return stream.open_source(stream.source)


def listed(store, prefix="", **options):
    pages = list(store.pages(prefix, **options))
    files = {file.key: file for page in pages for file in page.files}
    return files, sorted(folder for page in pages for folder in page.folders)


def overwrite(zone, name, content):
    time.sleep(1.1 if zone.root.startswith("gs:") else 0.02)  # its generations are in seconds
    zone.land(name, content)


def test_one_level_is_listed_with_its_folders(anywhere):
    for name in ["a", "b/c", "b/d/e", "bb/f"]:
        anywhere.land(name, "x")
    anywhere.write("inbox/other", b"x")
    store = store_of(anywhere)

    assert [
        (sorted(files), folders) for files, folders in (listed(store, p) for p in ("", "b/", "no/"))
    ] == [
        (["a"], ["b", "bb"]),
        (["b/c"], ["b/d"]),
        ([], []),
    ]
    if store.is_flat:
        assert sorted(listed(store, deep=True)[0]) == ["a", "b/c", "b/d/e", "bb/f"]
        assert sorted(listed(store, "b", deep=True)[0]) == ["b/c", "b/d/e", "bb/f"]
        assert {"b/d/e", "bb/f"} <= set(listed(store, after="b/d", deep=True)[0])


def test_file_is_the_same_version_however_it_is_found(anywhere):
    anywhere.land("a b+é.csv", "0123456789")
    store = store_of(anywhere)
    found = [listed(store, deep=deep)[0]["a b+é.csv"] for deep in (False, True)]

    assert found == [store.stat("a b+é.csv")] * 2
    assert store.read(found[0], 2, 5) == b"234"
    assert store.stat("a b") is None


def test_only_the_version_that_was_listed_is_read_or_removed(anywhere):
    anywhere.land("a", "old")
    store = store_of(anywhere)
    old = store.stat("a")
    overwrite(anywhere, "a", "new")

    with pytest.raises(FileChanged):
        store.read(old, 0, 3)
    assert not store.remove(old)
    assert anywhere.content("in/a") == b"new"
    new = store.stat("a")
    assert [store.remove(new), store.remove(new), anywhere.keys("in")] == [True, False, []]
    with pytest.raises(FileNotFoundError):
        store.read(new, 0, 3)


def test_create_never_overwrites(anywhere):
    store = store_of(anywhere)

    assert store.create("x/a", io.BytesIO(b"first"))
    if not anywhere.root.startswith("gs:"):  # that emulator ignores the condition
        assert not store.create("x/a", io.BytesIO(b"second"))
    assert anywhere.content("in/x/a") == b"first"


def test_large_file_is_created_in_parts(request, monkeypatch):
    zone = request.getfixturevalue("s3")
    monkeypatch.setattr(s3, "_PART_BYTES", 5 << 20)
    content = bytes(range(256)) * (44 << 10)

    assert store_of(zone).create("a", io.BytesIO(content))
    assert not store_of(zone).create("a", io.BytesIO(content[::-1]))
    assert zone.content("in/a") == content


def test_missing_bucket_or_folder_is_not_an_empty_one(anywhere):
    with pytest.raises(StorageError, match="CF_SOURCE_NOT_FOUND"):
        anywhere.run(source=f"{anywhere.root}-gone/in")


def test_each_file_is_loaded_once(anywhere):
    urls = [anywhere.land(f"{name}.json", ids(n)) for n, name in enumerate(ODD_NAMES)]
    first = anywhere.run()
    anywhere.land("x/y/z.json", ids(len(urls)))

    assert [first.files, anywhere.run().files, anywhere.run().files] == [len(urls), 1, 0]
    assert anywhere.ids() == list(range(len(urls) + 1))
    assert set(urls) < set(anywhere.column("_source_file"))


def test_source_may_be_one_file(anywhere):
    url = anywhere.land("a.csv", "id\n1\n")
    anywhere.land("a.csv2", "id\n2\n")

    assert [anywhere.run(source=url).files for _ in "12"] == [1, 0]


@pytest.mark.slow
def test_worker_processes_reach_the_source(anywhere):
    for n in range(4):
        anywhere.land(f"{n}.json", ids(n))

    anywhere.stream(max_files_per_trigger=2).run(workers=2)

    assert anywhere.ids() == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", ["local", "s3", "azure"])
def test_one_of_several_claims_wins(request, kind):
    zone = request.getfixturevalue(kind)
    store = zone.stream().open_state(zone.table)

    with ThreadPoolExecutor(4) as threads:
        winners = set(threads.map(store.claim, ["f/b"] * 4, [b"1", b"2", b"3", b"4"]))
    store.put("f/a", b"x")
    store.put("f/c", b"x")
    store.delete("f/c")

    assert winners == {store.get("f/b")}
    assert [store.names("f"), store.names("f", after="a"), store.get("f/c")] == [
        ["a", "b"],
        ["b"],
        None,
    ]
