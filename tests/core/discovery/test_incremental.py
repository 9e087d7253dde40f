import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import FilesSetAsideError, StorageError
from ingest_core.discovery import positions
from ingest_core.storage import FileInfo
from tests.support.clock import later
from tests.support.model import Model
from tests.support.proxy import listings, proxy
from tests.support.zones import ids

LAYOUTS = [
    "%Y/%m/%d/%H/a",
    "dt=%Y-%m-%d/a%H",
    "eu/year=%Y/month=%m/day=%d/a%H",
    "log_%Y%m%dT%H00",
    "client=40412/%Y/%m/%d/a%H",
    "123456789012/orders_%Y%m%d_%H",
    "%Y-%m/a%d%H",
]
UNSORTED = ["%Y/%-m/%-d/a%H", "%d-%m-%Y/a%H", "%m/%d/%Y/a%H", "%Y/%b/%d/a%H"]


def day(ago):
    return f"{datetime.now(UTC) - timedelta(days=ago):%Y/%m/%d}"


def history(zone, **options):
    for ago in range(10):
        zone.land(f"{day(ago)}/a.json", ids(ago))
    stream = zone.stream(use_incremental_listing=True, **options)
    assert stream.run().discovery_reason == "no complete listing is on record"
    return stream


@given(
    st.sampled_from(LAYOUTS + UNSORTED),
    st.datetimes(datetime(2026, 1, 1), datetime(2028, 12, 31)),
    st.lists(st.tuples(st.sampled_from([1, 7, 23, 50, 900]), st.integers(-12, 14)), max_size=12),
    st.sampled_from([("bytes", True), ("slash first", True), ("bytes", False)]),
)
def test_no_file_is_missed_across_midnights_zones_and_downtime(layout, now, steps, habits):
    keys, skips = [f"{now - timedelta(days=n):{layout}}" for n in range(1, 60)], []
    for hours, zone in [(0, 0), *steps]:
        new = [f"{now + timedelta(hours=h + zone):{layout}}-{len(keys)}" for h in {0, hours}]
        now += timedelta(hours=hours)
        keys += new
        watcher = positions.Positions(skips, now.replace(tzinfo=UTC).timestamp(), None)
        found = Model(keys, *habits).listed(skips)
        watcher.watch(found)
        skips = watcher.ranges()

        assert set(new) <= {file.key for file in found}
        assert skips or layout in UNSORTED or layout == LAYOUTS[-1]


def test_requests_do_not_grow_with_history():
    start = datetime(2024, 1, 1)
    keys = [
        f"{site}/{start + timedelta(hours=n):%Y/%m/%d/%H}/a" for site in "xy" for n in range(20_000)
    ]
    watcher = positions.Positions([], time.time(), None)
    watcher.watch(FileInfo(key, 1, 1) for key in keys)
    store = Model([*keys, "new/1", "xx/2020/01/01/a"], page_size=100)

    found = {file.key for file in store.listed(watcher.ranges())}

    assert {"new/1", "xx/2020/01/01/a", keys[-1]} <= found
    assert len(store.calls) == 3


@pytest.mark.sampled(every=4)
def test_old_folders_wait_for_the_backfill(anywhere, monkeypatch):
    stream = history(anywhere)
    anywhere.land(f"{day(1)}/late.json", ids(10))
    anywhere.land("other/new.json", ids(11))

    assert stream.backlog().files == 2
    result = stream.run()
    assert (result.discovery, result.files) == ("incremental listing", 2)

    anywhere.land(f"{day(8)}/very-late.json", ids(12))
    later(monkeypatch, days=1)
    assert stream.backlog().listing_due
    assert stream.run().discovery_reason == "a backfill is due"
    assert anywhere.ids() == list(range(13))


def test_listing_begins_at_the_look_back(s3):
    history(s3, look_back="3 days")

    with listings(s3) as (options, queries):
        s3.run(use_incremental_listing=True, look_back="3 days", storage_options=options)

    assert sorted(q.get("start-after", "") for q in queries) == ["", f"in/{day(3)}"]


def test_old_local_folders_are_not_opened(local):
    stream = history(local)
    local.land(f"{day(8)}/late.json", ids(10))

    assert stream.run().files == 0
    assert local.run(use_incremental_listing=True, list_on_start=True).files == 1


def test_name_from_the_future_hides_nothing(local):
    local.land("2099/01/01/a.json", ids(10))
    stream = history(local)
    local.land(f"{day(0)}/b.json", ids(11))

    assert stream.run().files == 1


def test_numbered_names_are_listed_from_the_recent_ones(local, monkeypatch):
    monkeypatch.setattr(positions, "RECENT_FILES", 3)
    for n in [1, 2, 4, 5, 7, 8]:
        os.utime(local.land(f"export-{n:06}.json", ids(n)), (n, n))
    stream = local.stream(use_incremental_listing="true")
    stream.run()
    for n in [3, 6, 9]:
        local.land(f"export-{n:06}.json", ids(n))

    stream.run()

    assert local.ids() == [1, 2, 4, 5, 6, 7, 8, 9]


def test_names_that_do_not_sort_are_listed_in_full(local):
    for n, name in enumerate(["a1000.json", "a20000.json", "b.json"]):
        local.land(name, ids(n))
    stream = local.stream(use_incremental_listing=True)
    stream.run()
    local.land("a0999.json", ids(3))

    result = stream.run()

    assert (result.files, result.discovery) == (1, "listing")
    assert "sorts by arrival" in result.discovery_reason


def test_position_moves_only_when_a_run_succeeds(s3):
    for ago in (30, 20, 0):
        s3.land(f"{day(ago)}/a.json", ids(ago))
    options = {"use_incremental_listing": True, "max_files_per_trigger": 1, "schema": "id INT"}

    def rule(method, path):
        return ("refuse", 400) if path.endswith(f"{day(20)}/a.json") else None

    with proxy(s3.endpoint, rule) as through, pytest.raises(StorageError):
        s3.run(storage_options=through, **options)

    assert s3.run(**options).discovery == "listing"
    assert s3.ids() == [0, 20, 30]


def test_file_left_waiting_is_not_left_behind(s3, monkeypatch):
    for ago in (30, 0):
        s3.land(f"{day(ago)}/a.json", ids(ago))

    def rule(method, path):
        return ("refuse", 403) if path.endswith(f"{day(30)}/a.json") else None

    with proxy(s3.endpoint, rule) as through, pytest.raises(StorageError, match="DENIED"):
        s3.run(use_incremental_listing=True, storage_options=through)
    monkeypatch.setattr("ingest_core.discovery.listing.Listing.pages", lambda self: iter(()))

    assert s3.run(use_incremental_listing=True).discovery == "incremental listing"
    assert s3.ids() == [0, 30]


def test_changed_options_or_lost_state_list_in_full(local):
    local.land(f"{day(9)}/b.json", '{"id": "é"}'.encode("utf-16")[:-1])
    with pytest.raises(FilesSetAsideError):
        history(local, path_glob_filter="[ab].json")
    local.land(f"{day(9)}/c.json", ids(10))

    result = local.run(use_incremental_listing=True, reset_options="path_glob_filter")
    assert (result.files, result.discovery_reason) == (1, "the options have changed")

    local.write("table/_checkpoints/default/discovery.json", b"{broken")
    assert local.run(use_incremental_listing=True).discovery == "listing"


@pytest.mark.parametrize(
    ("name", "is_skipped"),
    [
        ("export-{n:06}.csv.gz", True),
        ("{time}-{id}.json", True),
        ("{time}000/part-0.json", True),
        ("part-{n:05}-{id}.c000.json", False),
        ("store={n:04}/sales.json", False),
        ("{n:04}_{time}.json", False),
    ],
)
def test_only_counters_and_clocks_are_taken_to_sort_by_arrival(name, is_skipped):
    now = int(time.time())
    watcher = positions.Positions([], now, None)
    for n in range(3_000, 4_500):
        key = name.format(n=n, time=now + n, id=f"{n * 0x9E3779B97F4A7C15:032x}")
        watcher.watch([FileInfo(key, 1, (now + n) * 10**9)])

    assert bool(watcher.ranges()) == is_skipped
