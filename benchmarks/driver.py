"""What a file costs the driver, which no number of workers can share: `driver.py WEED`."""

import json
import os
import statistics
import sys
import tempfile
import time
import uuid

import inputs
import measure
import s3
import servers

from ingest_core import Stream

REPEATS = 3


def own_seconds(output):
    """With one worker nothing overlaps, so the rest of the run is the driver's."""
    result = json.loads(output)
    return (result["seconds"]["total"] - sum(result["worker_seconds"].values())) / result["files"]


def on_disk(source):
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "ingest_core", "run", source.folder, "t", "--json", "--workers", 1]
        run = measure.python(*command, "-o", "auto_compact=false", cwd=out, INGEST_CACHE_DIR=out)
    assert json.loads(run.output)["rows"] == source.rows
    return own_seconds(run.output)


def on_s3(endpoint, rows, batch):
    options = "--workers", 1, "-o", f"max_files_per_trigger={batch}"
    return own_seconds(s3.load("ingest", endpoint, rows, *options).output)


def on_dask(endpoint, rows, address):
    """This process is the driver, so its processor time includes Dask's client."""
    table, start = f"s3://bench/{uuid.uuid4().hex}", time.process_time()
    result = Stream(s3.SOURCE, table, storage_options={"endpoint": endpoint}).run(executor=address)
    assert result.rows == rows
    return (time.process_time() - start) / result.files


def report(what, measured, *arguments):
    seconds = statistics.median(measured(*arguments) for _ in range(REPEATS))
    measure.row(what, f"{seconds * 1e6:.0f} µs", f"{1 / seconds:,.0f}")


measure.heading("Driver", "A file", "Files a second")
source = inputs.named("orders-small-files")
with tempfile.TemporaryDirectory() as folder:
    os.environ["INGEST_CACHE_DIR"] = f"{folder}/cache"
    report("Local disk", on_disk, inputs.link_copies(source, f"{folder}/in", 5))
    with servers.seaweedfs(sys.argv[1]) as near, servers.delayed(near, 30) as far:
        servers.upload(near, source.folder, "in")
        report("S3 on loopback", on_s3, near, source.rows, 1_000)
        for batch in (1_000, 10_000):
            report(f"S3 30 ms away, {batch:,} files a batch", on_s3, far, source.rows, batch)
        with servers.dask(workers=2) as address:
            report("Processor time with Dask", on_dask, near, source.rows, address)
