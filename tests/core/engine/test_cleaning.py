import itertools
import os
import time
from pathlib import Path

import pytest

from ingest_core import ConfigError, FilesSetAsideError, StorageError
from ingest_core.engine import cleaning
from ingest_core.engine.session import Session
from ingest_core.storage.local import LocalStore
from tests.support import runner
from tests.support.clock import later
from tests.support.clouds import ACCOUNT
from tests.support.feeds import SqsFeed
from tests.support.proxy import proxy
from tests.support.zones import encode, ids


def moving(zone, **options):
    move = {"clean_source": "move", "move_destination": f"{zone.root}/archive"}
    return zone.stream(**move | {"retention_duration": "0"} | options)


def archive(zone):
    return {key.removeprefix("archive/"): zone.content(key) for key in zone.keys("archive")}


def test_files_are_moved_with_their_folders(anywhere):
    for n, name in enumerate(["a.json", "d/b c.json", "_SUCCESS"]):
        anywhere.land(name, ids(n))

    assert moving(anywhere).run().cleaned == 2

    assert anywhere.keys("in") == ["in/_SUCCESS"]
    assert archive(anywhere) == {"a.json": encode(ids(0)), "d/b c.json": encode(ids(1))}
    assert next(moving(anywhere).file_states()).moved_to == f"{anywhere.root}/archive/a.json"


def test_idle_source_is_cleaned_once_the_retention_has_passed(zone, monkeypatch):
    monkeypatch.setattr(cleaning, "FILES_AT_ONCE", 2)
    for n in range(5):
        last = zone.land(f"{n}.json", ids(n))
    if os.path.exists(last):
        os.utime(last, (1, 1))  # retention counts from the commit
    zone.run()
    later(monkeypatch, days=29)
    assert zone.run(clean_source="DELETE").cleaned == 0
    later(monkeypatch, days=2)

    result = zone.run(clean_source="DELETE")

    assert (result.files, result.cleaned, zone.keys("in")) == (0, 5, [])
    assert zone.run(clean_source="DELETE").table_version == result.table_version


def test_new_file_under_an_archived_name_is_new_and_overwrites_nothing(zone):
    for n in (1, 2, 2):
        zone.land("export.json", ids(n))
        assert moving(zone).run().files == 1

    assert sorted(archive(zone).values()) == [encode(ids(n)) for n in (1, 2, 2)]
    assert (zone.ids(), zone.stream().status().rows) == ([1, 2, 2], 3)


def test_what_was_not_loaded_or_has_changed_stays(zone):
    zone.land("changed.json", ids(1))
    zone.land("bad.json.gz", "not gzip")
    with pytest.raises(FilesSetAsideError):
        zone.run()
    zone.land("changed.json", ids(22))
    zone.land("given.json", ids(3))
    zone.land("waiting.json", ids(4))

    moving(zone).run(files=["given.json"])

    assert zone.keys("in") == ["in/bad.json.gz", "in/changed.json", "in/waiting.json"]
    assert list(archive(zone)) == ["given.json"]


def test_file_that_changed_with_no_sign_is_not_moved(local):
    path = local.land("a.json", ids(1))
    local.run()
    before = os.stat(path)
    local.land("a.json", ids(2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(FilesSetAsideError, match="other content") as failure:
        moving(local).run()

    assert (failure.value.result.cleaned, local.keys("in")) == (0, ["in/a.json"])


def test_file_that_grows_just_before_its_removal_is_neither_lost_nor_doubled(local, monkeypatch):
    local.land("a.json", ids(1))
    remove = LocalStore.remove

    def grow_first(self, file):
        local.land("a.json", ids(1, 2))
        return remove(self, file)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "remove", grow_first)
        with pytest.raises(FilesSetAsideError, match="while it was being cleaned"):
            moving(local).run()
    moving(local).run()

    assert (local.ids(), local.keys("in")) == ([1], ["in/a.json"])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["MOVE", "DELETE"])
def test_kill_at_any_step_loses_and_doubles_nothing(local, mode):
    for step in itertools.count(0, 1 if mode == "MOVE" else 3):
        zone = local.fresh()
        zone.land("a.json", ids(1))
        zone.land("b.json", ids(2))
        zone.run()
        stream = moving(zone, clean_source=mode)
        finished = runner.finish(runner.release(runner.start(stream, die_at=step)))
        expected = [1, 2]
        if "in/a.json" not in zone.keys("in"):
            zone.land("a.json", ids(3))
            expected.append(3)
        stream.run()

        assert (zone.ids(), zone.keys("in")) == (expected, []), step
        kept = [content for name, content in archive(zone).items() if name[0] != "."]
        assert sorted(kept) == [encode(ids(n)) for n in expected if mode == "MOVE"]
        if finished:
            break
    assert step > 10


def die_after_one_removal(zone, monkeypatch):
    remove = LocalStore.remove

    def remove_and_die(self, file):
        if file.key != "a.json" or remove(self, file):
            raise KeyboardInterrupt

    for n, name in enumerate("abc"):
        zone.land(f"{name}.json", ids(n))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(LocalStore, "remove", remove_and_die)
        moving(zone).run()


def test_source_that_is_out_of_sight_after_a_kill_is_not_loaded_again(local, monkeypatch):
    die_after_one_removal(local, monkeypatch)
    os.rename(local.source, f"{local.root}/unmounted")
    os.mkdir(local.source)
    moving(local).run()
    os.rename(f"{local.root}/unmounted", local.source)

    moving(local).run()

    assert (local.ids(), local.keys("in"), local.stream().status().rows) == ([0, 1, 2], [], 3)


def test_same_bytes_after_a_kill_are_neither_loaded_nor_deleted_unseen(local, monkeypatch):
    die_after_one_removal(local, monkeypatch)
    local.land("a.json", ids(0))

    with pytest.raises(FilesSetAsideError, match="that file or a new one"):
        moving(local).run()

    assert (local.ids(), local.keys("in")) == ([0, 1, 2], ["in/a.json"])
    moving(local, on_change="append").retry()
    assert local.ids() == [0, 0, 1, 2]


def test_first_run_that_is_overtaken_by_cleaning_runs_doubles_nothing(local, monkeypatch):
    local.land("a.json", ids(1))
    begin = Session.begin

    def let_others_in(session):
        monkeypatch.setattr(Session, "begin", begin)
        moving(local).run()
        local.land("a.json", ids(22))
        moving(local).run()
        local.land("a.json", ids(333))
        begin(session)

    monkeypatch.setattr(Session, "begin", let_others_in)
    moving(local).run()
    moving(local).run()

    assert local.ids() == [1, 22, 333]


@pytest.mark.slow
def test_file_that_could_not_be_deleted_is_still_the_loaded_file(s3):
    for n in range(60):
        s3.land(f"a{n}.json", ids(n))
    s3.land("b.json", ids(60))

    def rule(method, path):
        return ("refuse", 403) if method == "DELETE" and "/in/a" in path else None

    with proxy(s3.endpoint, rule) as options, pytest.raises(StorageError) as failure:
        moving(s3, clean_source="DELETE", storage_options=options).run()
    s3.land("a0.json", ids(99, 0))
    with pytest.raises(FilesSetAsideError, match="changed"):
        s3.run()

    assert (failure.value.result.cleaned, s3.ids()) == (1, list(range(61)))


def test_file_is_never_its_own_archive(zone):
    url = zone.land("a.json", ids(1))

    with pytest.raises(ConfigError, match="move_destination"):
        moving(zone, source=url, move_destination=zone.source).run()

    assert zone.keys("in") == ["in/a.json"]


def test_archive_is_recognised_under_another_spelling(azure):
    source = f"abfss://{azure.bucket}@{ACCOUNT}.dfs.core.windows.net/in"

    with pytest.raises(ConfigError, match="loaded again"):
        moving(azure, source=source, move_destination=f"{azure.source}/done").run()


@pytest.mark.slow
def test_racing_runs_load_and_archive_each_file_once(local):
    for n in range(40):
        local.land(f"{n}.json", ids(n))
    stream = moving(local, max_files_per_trigger=5)

    racers = [runner.start(stream) for _ in range(3)]
    results = list(map(runner.finish, list(map(runner.release, racers))))
    stream.run()

    assert (local.ids(), local.keys("in"), len(archive(local))) == (list(range(40)), [], 40)
    assert sum(result["set_aside"] for result in results) == 0


def test_file_that_may_not_be_deleted_fails_the_run_and_holds_up_no_other(s3):
    for n in range(3):
        s3.land(f"{n}.json", ids(n))

    def rule(method, path):
        return ("refuse", 403) if method == "DELETE" and path.endswith("0.json") else None

    with (
        proxy(s3.endpoint, rule) as options,
        pytest.raises(StorageError, match=r"0\.json is loaded"),
    ):
        moving(s3, storage_options=options).run()

    assert s3.keys("in") == ["in/0.json"]
    assert (moving(s3).run().cleaned, s3.ids(), len(archive(s3))) == (1, [0, 1, 2], 3)


@pytest.mark.slow
def test_late_event_for_an_archived_file_is_a_duplicate(s3):
    feed = SqsFeed(s3)
    feed.land("a.json", ids(1))
    moving(s3, **feed.options).run()
    feed.announce("in/a.json")

    assert moving(s3, **feed.options).run().events == {"duplicate": 1}


@pytest.mark.parametrize("where", ["in", "in/done", "table/old"])
def test_archive_that_would_be_loaded_or_vacuumed_is_refused(local, where):
    local.land("a.json", ids(1))

    with pytest.raises(ConfigError, match="move_destination"):
        moving(local, move_destination=f"{local.root}/{where}").run()

    assert (local.keys("in"), local.keys("table")) == (["in/a.json"], [])


def test_archive_may_be_hidden_in_the_source_or_in_another_store(s3, local):
    s3.land("a.json", ids(1))
    moving(s3, move_destination=f"{s3.source}/_done").run()
    s3.land("b.json", ids(2))
    moving(s3, move_destination=f"{local.root}/archive").run()

    assert (s3.keys("in"), list(archive(local)), s3.ids()) == (
        ["in/_done/a.json"],
        ["b.json"],
        [1, 2],
    )


def test_old_files_are_forgotten_only_once_they_have_gone(local, monkeypatch):
    paths = [Path(local.land(f"{n}.json", ids(n))) for n in range(3)]
    stream = local.stream(max_file_age="14 days")
    stream.run()
    paths[0].unlink()
    paths[1].rename(hidden := paths[1].with_name("_hidden"))
    later(monkeypatch, days=13)
    assert stream.run().forgotten == 0
    later(monkeypatch, days=2)

    assert stream.run().forgotten == 2
    assert [file.path for file in stream.file_states()] == [str(paths[2])]
    assert (stream.run().files, stream.status().rows) == (0, 3)

    hidden.rename(paths[1])
    with pytest.raises(FilesSetAsideError, match=r"1\.json: It is as old"):
        stream.run()
    assert local.run(schema_hints="id STRING").files == 0
    os.utime(paths[1], (time.time() + 60,) * 2)
    assert stream.with_options({"reset_options": "schema_hints"}).run().files == 1


def test_file_that_the_options_pass_over_is_not_forgotten(local, monkeypatch):
    local.land("a.json", ids(1))
    local.run()
    later(monkeypatch, days=20)

    assert local.run(max_file_age="2 weeks", path_glob_filter="b*").forgotten == 0
    assert local.run(reset_options="path_glob_filter").files == 0


def test_cleaning_and_forgetting_leave_an_empty_ledger(zone, monkeypatch, tmp_path):
    zone.land("a.json", ids(1))
    stream = moving(zone, max_file_age="14d")
    stream.run()
    later(monkeypatch, days=15)

    assert stream.run().forgotten == 1
    monkeypatch.setenv("INGEST_CACHE_DIR", str(tmp_path / "new-host"))
    assert (list(stream.file_states()), stream.status().files) == ([], 1)


def test_age_below_two_weeks_is_refused(local):
    with pytest.raises(ConfigError, match="14 days at least"):
        local.stream(max_file_age="13 days")
