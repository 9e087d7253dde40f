"""A file that several symbolic links lead to is loaded once."""

import os
import shutil
from pathlib import Path

import fsspec
import pytest

from ingest_core import FilesSetAsideError
from tests.support.zones import encode, ids

FILE = "outside/sub/a.json"
TARGETS = {"directory": "outside", "subdirectory": "outside/sub", "file": FILE}


def create_link(local, name, target):
    """Return the key of FILE through the new link."""
    name += ".json" if target.endswith(".json") else ""
    os.symlink(f"{local.root}/{target}", f"{local.source}/{name}")
    return name + FILE.removeprefix(target)


def run_stream(local, mode, *keys):
    stream = local.stream(use_incremental_listing=mode == "incremental")
    return stream.run(files=keys if mode == "given" else None)


@pytest.fixture(autouse=True)
def outside_file(local):
    local.write(FILE, encode(ids(1)))


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_links_found_together_load_the_file_under_the_first_name(local, batch_size):
    keys = [create_link(local, name, target) for name, target in TARGETS.items()]
    stream = local.stream(max_files_per_trigger=batch_size)

    assert stream.backlog().files == 1
    assert [stream.run().files, stream.run().files] == [1, 0]
    assert local.column("_source_file") == [f"{local.source}/{min(keys)}"]


@pytest.mark.parametrize("mode", ["listing", "incremental", "given"])
@pytest.mark.parametrize(
    ("first", "second"),
    [("directory", "directory"), ("directory", "file"), ("file", "subdirectory")],
)
def test_later_link_that_sorts_earlier_adds_only_appended_rows(local, mode, first, second):
    run_stream(local, mode, create_link(local, "z", TARGETS[first]))
    key = create_link(local, "a", TARGETS[second])
    assert run_stream(local, mode, key).files == 0

    local.write(FILE, encode(ids(1, 2)))
    run_stream(local, mode, key)

    assert local.ids() == [1, 2]


@pytest.mark.parametrize("row_ids", [[1], [1, 2]])
def test_renamed_link_does_not_load_its_rows_again_on_a_new_host(local, cache, row_ids):
    create_link(local, "z", "outside")
    local.run()
    os.rename(f"{local.source}/z", f"{local.source}/a")
    local.write(FILE, encode(ids(*row_ids)))
    shutil.rmtree(cache)

    local.run()

    assert (local.ids(), local.stream().backlog().files) == (row_ids, 0)


def test_restored_link_does_not_repeat_rows_loaded_in_its_absence(local):
    create_link(local, "a", "outside")
    local.run()
    for row_count, (old, new) in enumerate(["ab", "ba", "ab"], 2):
        os.rename(f"{local.source}/{old}", f"{local.source}/{new}")
        local.write(FILE, encode(ids(*range(1, row_count + 1))))
        local.run()

    assert local.ids() == [1, 2, 3, 4]


def test_cleaning_removes_both_file_links_and_a_new_file_at_that_path_loads(local):
    stream = local.stream(clean_source="DELETE", retention_duration="0")
    for name in "ab":
        create_link(local, name, FILE)
    for _ in range(2):
        stream.run()
    assert (local.ids(), os.listdir(local.source)) == ([1], [])

    local.write(FILE, encode(ids(22)))
    create_link(local, "c", FILE)
    stream.run()

    assert local.ids() == [1, 22]


def test_second_link_after_recovery_loads_nothing(local, cache):
    create_link(local, "z", "outside")
    local.run()
    shutil.rmtree(local.stream().checkpoint_location)
    local.stream().recover()

    create_link(local, "a", "outside")

    assert local.run().files == 0


def test_loaded_directory_that_is_moved_out_and_linked_twice_loads_nothing(local):
    create_link(local, "other", "outside")
    local.land("old/b.json", ids(2))
    local.run()
    os.rename(f"{local.source}/old", f"{local.root}/moved")
    for name in ("old", "archive"):
        create_link(local, name, "moved")

    assert (local.run().files, local.ids()) == (0, [1, 2])


def test_second_link_to_an_excluded_file_loads_nothing(local):
    create_link(local, "z", "outside")
    local.run(include_existing_files=False)

    create_link(local, "a", "outside")

    assert local.run(include_existing_files=False).files == 0


@pytest.mark.parametrize("globs", [("l*", "*"), ("d*", "l*")])
def test_change_of_glob_between_a_link_and_its_target_loads_nothing(local, globs):
    local.land("day/b.json", ids(2))
    os.symlink("day", f"{local.source}/latest")

    assert [local.run(source=f"{local.source}/{glob}").files for glob in globs] == [1, 0]


def test_link_that_is_pointed_at_other_files_loads_them(local):
    create_link(local, "current", "outside")
    local.run()
    local.write("next/b.json", encode(ids(2)))
    Path(local.source, "current").unlink()
    for name, target in {"current": "next", "previous": "outside"}.items():
        create_link(local, name, target)

    local.run()

    assert local.ids() == [1, 2]


def test_explain_names_the_path_that_was_loaded(local):
    first = create_link(local, "z", "outside")
    local.run()

    [state] = local.stream().explain(create_link(local, "a", "outside"))

    assert (state.state, first in state.reason) == ("skipped", True)


def test_local_disk_through_fsspec_loads_the_file_once(local):
    for name in "za":
        create_link(local, name, FILE)
        local.run(filesystem=fsspec.filesystem("file"))

    assert local.ids() == [1]


def test_file_of_a_renamed_link_is_not_cleaned_if_its_rows_are_missing(local):
    create_link(local, "z", "outside")
    local.run()
    os.rename(f"{local.source}/z", f"{local.source}/a")
    local.run()
    assert "identical_files" not in str(local.stream().doctor().to_dict())
    local.delta().delete()

    with pytest.raises(FilesSetAsideError, match="The table has 0 of"):
        local.run(clean_source="DELETE", retention_duration="0")

    assert Path(local.root, FILE).exists()
