import os
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import ConfigError, Stream
from ingest_core.discovery.globs import start_of
from tests.support.proxy import listings
from tests.support.tiers import mark_slow
from tests.support.zones import encode, ids

TREE = """a.json b.json ab/1.json b/c/2.json b/c/d/3.json b/x/y/c/4.json b/c_file.json
    b/cookie/5.json e/c/6.json e/7.txt out.json/part.json""".split()  # noqa: SIM905


def plant(zone, names=TREE):
    for n, name in enumerate(names):
        zone.land(name, ids(n))


def loaded(zone):
    return {url.removeprefix(f"{zone.source}/") for url in zone.column("_source_file")}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.json", "a.json b.json out.json/part.json"),
        ("?.json", "a.json b.json"),
        ("a*", "a.json ab/1.json"),
        ("*/c/", "b/c/2.json b/c/d/3.json e/c/6.json"),
        ("[c-e]/*", "e/c/6.json e/7.txt"),
        ("[^b-e]*/*", "ab/1.json out.json/part.json"),
        ("{a.json,b/{cookie,c/d},nothing}", "a.json b/cookie/5.json b/c/d/3.json"),
        ("b/**/c/*.json", "b/c/2.json b/x/y/c/4.json"),
        ("**.txt", "e/7.txt"),
        ("{b/c,b/*/d,b/c*e}", "b/c/2.json b/c/d/3.json b/cookie/5.json"),
    ],
)
@pytest.mark.parametrize(
    "anywhere", ["local", "memory", *mark_slow("s3", "azure", "gcs")], indirect=True
)
def test_glob_chooses_files_and_whole_folders(anywhere, pattern, expected):
    plant(anywhere)

    runs = [anywhere.run(source=f"{anywhere.source}/{pattern}", format="json") for _ in "12"]

    assert loaded(anywhere) == set(expected.split())
    assert [run.files for run in runs] == [len(expected.split()), 0]


def test_loose_globber_crosses_folders_as_auto_loaders_does(zone):
    plant(zone)

    zone.run(source=f"{zone.source}/*/c/", use_strict_globber=False)

    assert loaded(zone) == {name for name in TREE if "/c" in name}


def test_braces_list_only_their_prefixes(s3):
    plant(s3, [f"y=2027/m=0{month}/a.json" for month in range(1, 6)])

    with listings(s3) as (options, queries):
        s3.run(source=f"{s3.source}/{{y=2027/m=01,y=2027/m=02}}", storage_options=options)

    assert sorted(q["prefix"] for q in queries) == ["in/y=2027/m=01/", "in/y=2027/m=02/"]
    assert s3.ids() == [0, 1]


def test_star_in_the_middle_lists_one_level_and_what_matches(s3):
    plant(s3, [f"{site}/{kind}/a.json" for site in ("eu1", "eu2", "us") for kind in ("x", "y")])

    with listings(s3) as (options, queries):
        s3.run(source=f"{s3.source}/eu*/x", storage_options=options)

    assert sorted((q["prefix"], "delimiter" in q) for q in queries) == [
        ("in/eu", True),
        ("in/eu1/x/", False),
        ("in/eu2/x/", False),
    ]


def test_pattern_may_be_widened_on_one_checkpoint(local):
    plant(local)
    local.run(source=f"{local.source}/{{ab,b/c}}")

    assert local.run(source=f"{local.source}/{{ab,b/c,e/c}}").files == 1
    assert Stream.from_table(local.table).source == f"{local.source}/{{ab,b/c,e/c}}"


def test_brackets_are_a_name_if_there_is_one_and_stay_so(zone):
    zone.write("q[1]/a.json", encode(ids(1)))
    zone.write("q1/b.json", encode(ids(2)))
    zone.run(source=f"{zone.root}/q[1]/*.json")
    zone.remove("q[1]/a.json")

    assert zone.run(source=f"{zone.root}/q[1]/*.json").files == 0
    assert zone.ids() == [1]


def test_backslash_makes_a_star_a_name(local):
    plant(local, ["*.json", "a.json"])

    local.run(source=f"{local.source}/\\*.json")

    assert local.ids() == [0]


def test_hidden_name_is_loaded_only_if_spelled_out(zone):
    plant(zone, ["a/_data/1.json", "a/_other/2.json", "_b/_data/3.json"])

    zone.run(source=f"{zone.source}/*/_data")

    assert zone.ids() == [0]


def test_link_is_loaded_if_the_glob_leaves_its_target_out(local):
    local.land("day1/a.json", ids(1))
    os.symlink("day1", f"{local.source}/latest")

    local.run(source=f"{local.source}/l*")

    assert local.ids() == [1]


def test_name_filter_looks_at_the_files_own_name(zone):
    plant(zone)

    zone.run(path_glob_filter="{[1-3],part}.json")

    assert loaded(zone) == {"ab/1.json", "b/c/2.json", "b/c/d/3.json", "out.json/part.json"}


def test_without_recursion_only_partition_folders_are_entered(zone):
    plant(zone, ["a.json", "dt=1/h=2/b.json", "dt=1/old/c.json", "old/d.json"])

    assert zone.run(recursive_file_lookup=False).skipped == 2
    assert zone.ids() == [0, 1]


@pytest.mark.parametrize(
    "after",
    ["2027-01-01", "2027-01-01 01:00:00.000000 UTC+1", "2027-01-01t00:00z", datetime(2027, 1, 1)],
)
def test_times_are_bounds_that_are_left_out(local, after):
    start = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
    for n in range(4):
        os.utime(local.land(f"{n}.json", ids(n)), (0, start + n))

    local.run(modified_after=after, modified_before="2027-01-01T00:00:03")

    assert local.ids() == [1, 2]


@pytest.mark.parametrize("pattern", ["{a,b", "{a,b}" * 20, "{" * 50 + "}" * 50])
def test_wrong_or_vast_pattern_is_refused(local, pattern):
    with pytest.raises(ConfigError, match="CF_INVALID_GLOB"):
        local.run(source=f"{local.source}/{pattern}")


PIECES = {"a": "a", "b": "b", "?": "[^/]", "*b": "[^/]*b", "[^a]": "[^a/]", "{a,b/a}": "(a|b/a)"}
SEGMENTS = st.lists(st.sampled_from(list(PIECES)), min_size=1, max_size=2) | st.just(["**"])


@given(
    st.lists(SEGMENTS, min_size=1, max_size=3),
    st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4),
)
def test_pattern_agrees_with_a_regular_expression(segments, names):
    regex = "".join(
        "([^/]+/)*" if segment == ["**"] else "".join(map(PIECES.get, segment)) + "/"
        for segment in segments
    )
    place = start_of("/".join(map("".join, segments)))
    for name in names:
        place = place and place.step(name)

    assert bool(place and place.is_matched) == bool(re.fullmatch(regex, "/".join(names) + "/"))
