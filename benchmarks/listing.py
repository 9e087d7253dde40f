"""Time the listing of 100,000 keys with 50 ms added to each call: `listing.py PATH_TO_WEED`."""

import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import boto3
from servers import bucket, distant, seaweedfs

from ingest_core import Stream
from ingest_core.discovery.listing import Listing
from ingest_core.discovery.location import Source
from ingest_core.discovery.selection import Selection

KEYS = 100_000
REPEATS = 3
RANDOM = random.Random(0)
START = datetime(2026, 9, 1)
SHAPES = {
    "numbered": lambda n: f"part-{n:08}.json",
    "random": lambda n: f"{RANDOM.getrandbits(128):032x}.json",
    "hourly": lambda n: f"{START + timedelta(hours=n // 40):%Y/%m/%d/%H}/{n % 40}.json",
    "lopsided": lambda n: f"big/a/b/{n * 7}.json" if n % 10 else f"tenant{n % 970}/{n}.json",
}


def ours(endpoint, prefix):
    stream = Stream(f"s3://bench/{prefix}", "unused", storage_options={"endpoint": endpoint})
    selection = Selection(Source(stream.open_source(stream.source)), stream, [])
    return {file.key for page in Listing(selection).pages() for file in page}


def obstore_loop(endpoint, prefix):
    return {
        item["path"] for page in bucket(endpoint).list(prefix, chunk_size=1000) for item in page
    }


def boto3_loop(endpoint, prefix):
    pages = boto3.client("s3", endpoint_url=endpoint).get_paginator("list_objects_v2")
    replies = pages.paginate(Bucket="bench", Prefix=f"{prefix}/")
    return {item["Key"] for reply in replies for item in reply["Contents"]}


def timed(lister, endpoint, prefix):
    times = []
    for _ in range(REPEATS + 1):  # the first fills the caches
        start = time.perf_counter()
        keys = lister(endpoint, prefix)
        times.append(time.perf_counter() - start)
        assert len(keys) == KEYS, (lister, len(keys))
    return statistics.median(times[1:])


def fill(endpoint):
    boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket="bench")
    store = bucket(endpoint)
    with ThreadPoolExecutor(16) as threads:
        for shape, name in SHAPES.items():
            keys = [f"{shape}/{name(n)}" for n in range(KEYS)]
            list(threads.map(store.put, keys, [b"{}"] * KEYS))


def report(endpoint):
    print(f"| Keys | Server | Ours | obstore loop | boto3 loop |\n|{'---|' * 5}")
    for replay in (False, True):
        with distant(endpoint, replay) as far:
            for shape in SHAPES:
                own, *loops = (timed(way, far, shape) for way in (ours, obstore_loop, boto3_loop))
                ratios = " | ".join(f"{loop / own:.1f}" for loop in loops)
                server = "replayed" if replay else "live"
                print(f"| {shape} | {server} | {own:.2f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    with seaweedfs(sys.argv[1]) as server:
        fill(server)
        report(server)
