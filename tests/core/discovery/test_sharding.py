import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import ORDERS, Model
from tests.support.proxy import listings
from tests.support.zones import ids

RANDOM = random.Random(1)
SHAPES = {
    "numbered": [f"part-{n:08}.json" for n in range(20_000)],
    "random": [f"{RANDOM.getrandbits(128):032x}.json" for _ in range(20_000)],
    "dated": [
        f"{datetime(2026, 11, 1) + timedelta(hours=n // 10):%Y/%m/%d/%H}/{n}" for n in range(20_000)
    ],
    "lopsided": [f"big/x/y/{n:06}" for n in range(19_000)] + [f"s{n}/a" for n in range(1_000)],
}


@given(
    st.lists(st.text("019af-/é\uff01😀", min_size=1, max_size=5).map("k{}k".format), max_size=300),
    st.sampled_from(list(ORDERS)),
    st.booleans(),
    st.integers(2, 12),
)
def test_every_key_is_listed_whatever_the_order(keys, order, takes_offsets, page_size):
    store = Model(keys, order, takes_offsets, page_size)

    assert {file.key for file in store.listed()} == set(keys)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_large_listing_is_complete_and_wastes_little(shape, order):
    store = Model(SHAPES[shape], order, page_size=100)

    assert {file.key for file in store.listed()} == set(SHAPES[shape])
    assert len(store.calls) < 2.5 * 200


@pytest.mark.parametrize("shape", SHAPES)
def test_many_pages_are_asked_for_at_once(shape):
    class Slow(Model):
        open = most = 0

        def pages(self, *args):
            for page in super().pages(*args):
                self.open += 1
                self.most = max(self.most, self.open)
                time.sleep(0.02)
                self.open -= 1
                yield page

    store = Slow(SHAPES[shape], page_size=100)
    store.listed()

    assert store.most >= 12


def test_small_source_takes_one_request(s3):
    for name in ["a.json", "b/c/d.json", "e/f.json"]:
        s3.land(name, ids(1))

    with listings(s3) as (options, queries):
        s3.run(storage_options=options)

    assert len(queries) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3", "azure"])
def test_real_server_is_listed_in_shards(request, kind, monkeypatch):
    zone = request.getfixturevalue(kind)
    names = [f"{n:03}.json" for n in range(120)] + ["060//odd.json", "060/_SUCCESS"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(zone.land, names, map(ids, range(len(names)))))
    monkeypatch.setattr(type(zone.stream().open_source(zone.source)), "page_size", 7)

    result = zone.run()

    assert (zone.ids(), result.skipped) == (list(range(121)), 1)
