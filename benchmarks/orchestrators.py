"""Measure what an orchestrator feels: loading definitions, ticks, its event loop, many streams."""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from history import Landing
from inputs import named

from ingest_core import Stream

STREAMS = 20
DEFINING = {
    "dagster": """
import dagster as dg
def define():
    from dagster_cloudfiles import build_cloudfiles_asset, build_queue_depth_sensor
    for stream in streams():
        build_queue_depth_sensor(build_cloudfiles_asset(stream))
""",
    "airflow": """
import airflow.triggers.base
from airflow.sdk import DAG, Asset, AssetWatcher, BaseSensorOperator
with DAG("own"):
    BaseSensorOperator(task_id="own", outlets=[Asset("s3://own/own")])
def define():
    from airflow_cloudfiles import CloudFilesIngestOperator, QueueDepthTrigger
    for n, stream in enumerate(streams()):
        watcher = AssetWatcher("depth", QueueDepthTrigger(stream))
        with DAG(f"load_{n}", schedule=Asset(f"landing_{n}", watchers=[watcher])):
            CloudFilesIngestOperator(task_id="load", stream=stream)
""",
}
TIMING = f"""
import time
def streams():
    from ingest_core import Stream
    return [Stream(f"s3://in/{{n}}", f"s3://lake/t{{n}}") for n in range({STREAMS})]
start = time.perf_counter()
define()
print(time.perf_counter() - start)
"""


def report(what, figure):
    print(f"| {what} | {figure} |", flush=True)


def defining():
    for name, script in DEFINING.items():
        outputs = [
            subprocess.check_output([sys.executable, "-c", script + TIMING]) for _ in range(5)
        ]
        seconds = statistics.median(float(output.split()[-1]) for output in outputs)
        report(
            f"Importing and defining {STREAMS} streams, beyond {name} itself", f"{seconds:.2f} s"
        )


def ticks(stream, cache):
    import dagster as dg

    from dagster_cloudfiles import build_cloudfiles_asset, build_queue_depth_sensor

    sensor = build_queue_depth_sensor(build_cloudfiles_asset(stream, resource_key=None))
    shutil.rmtree(cache)
    for state in ("no cache", "a cache"):
        start = time.perf_counter()
        tick = sensor(dg.build_sensor_context(instance=dg.DagsterInstance.ephemeral()))
        assert tick.skip_reason.skip_message == "No files are waiting.", tick
        report(
            f"A tick that lists every file, with {state}", f"{time.perf_counter() - start:.1f} s"
        )


async def longest_stall(streams, seconds):
    from airflow_cloudfiles import QueueDepthTrigger

    async def watch(stream):
        async for _ in QueueDepthTrigger(stream, poke_interval=1).run():
            pass

    watchers = [asyncio.create_task(watch(stream)) for stream in streams]
    longest, end = 0, time.monotonic() + seconds
    while (before := time.monotonic()) < end:
        await asyncio.sleep(0.01)
        longest = max(longest, time.monotonic() - before - 0.01)
    assert not any(watcher.done() for watcher in watchers)
    return longest


def side_by_side(root):
    source, rows, _ = named("orders-small-files")

    def load(tables):
        start = time.perf_counter()
        command = [sys.executable, "-m", "ingest_core", "run", source]
        runs = [subprocess.Popen([*command, t], stdout=subprocess.DEVNULL) for t in tables]
        assert {run.wait() for run in runs} == {0}
        seconds = time.perf_counter() - start
        assert {Stream.from_table(table).status().table_rows for table in tables} == {rows}
        return seconds

    one, all_ = load([f"{root}/one"]), load([f"{root}/{n}" for n in range(STREAMS)])
    report(
        f"{STREAMS} loads of 20,000 files at once, against one", f"{all_ / one:.0f} times as long"
    )


with tempfile.TemporaryDirectory() as folder:
    root = Path(folder).resolve()
    os.environ |= {"AIRFLOW_HOME": f"{root}/airflow", "INGEST_CACHE_DIR": f"{root}/cache"}
    os.environ |= {"AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING", "PYTHONDONTWRITEBYTECODE": ""}
    print("| What | Figure |\n|---|---|")
    defining()
    side_by_side(root)
    landings = [Landing(root / f"small-{n}", 1_000) for n in range(STREAMS - 1)]
    landings.append(Landing(root / "large", 1_000_000))
    streams = [Stream(landing.source, landing.root / "table") for landing in landings]
    for stream in streams:
        stream.run()
    ticks(streams[-1], root / "cache")
    stall = asyncio.run(longest_stall(streams, 60))
    report(f"The longest stall of an event loop with {STREAMS} watchers", f"{stall:.3f} s")
