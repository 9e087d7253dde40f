"""Load small files from and to an S3 server on loopback, near and far: `s3.py WEED`."""

import os
import sys
import tempfile
import uuid
from functools import partial

import inputs
import measure
import peers
import servers
from deltalake import DeltaTable

FILES = 20_000
SOURCE = "s3://bench/in"


def load(tool, endpoint, rows, *options):
    out = f"s3://bench/{uuid.uuid4().hex}"
    command = ["-m", "ingest_core", "run", SOURCE, f"{out}/lake/events", "--json", *options]
    if tool == "dlt":
        command = [peers.__file__, tool, SOURCE, ".json", out, ""]
    access = {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):  # as dlt wants them
        access[f"CREDENTIALS__AWS_{name}"] = os.environ[f"AWS_{name}"]
    access["CREDENTIALS__ENDPOINT_URL"] = endpoint
    with tempfile.TemporaryDirectory() as folder:
        run = measure.python(*command, cwd=folder, INGEST_CACHE_DIR=folder, **access)
    if (loaded := DeltaTable(f"{out}/lake/events", storage_options=access).count()) != rows:
        sys.exit(f"{tool} loaded {loaded} rows, not {rows}")
    return run


if __name__ == "__main__":
    source = inputs.named("orders-small-files")
    with servers.seaweedfs(sys.argv[1]) as near, servers.delayed(near, 30) as far:
        servers.upload(near, source.folder, "in")
        cases = {
            "ingest": partial(load, "ingest", near, source.rows),
            "ingest, 30 ms away": partial(load, "ingest", far, source.rows),
            "dlt": partial(load, "dlt", near, source.rows),
        }
        runs = measure.medians(cases, 3)
    measure.heading("Tool", "Time", "Ratio", "Files a second", "MiB")
    for name, (seconds, mebibytes, _) in runs.items():
        figures = f"{seconds / runs['ingest'].seconds:.2f}", f"{FILES / seconds:,.0f}"
        measure.row(name, f"{seconds:.1f} s", *figures, f"{mebibytes:,.0f}")
