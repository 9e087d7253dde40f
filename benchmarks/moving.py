"""Time the builder and SQL beside `ingest run` and one-shot DuckDB, and time a take-over."""

import functools
import shutil
import sys
import tempfile
from pathlib import Path

import inputs
import measure
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

BUILDER = """from ingest_core.databricks import read_stream
reader = read_stream.format("cloudFiles").option("cloudFiles.inferColumnTypes", "true")
reader.load("in").writeStream.trigger(availableNow=True).start("table")"""
DUCKDB = """import duckdb, deltalake
query = "SELECT *, amount * quantity AS total FROM read_json('in/**/*.json', filename = true)"
deltalake.write_deltalake("table", duckdb.sql(query + " WHERE quantity > 0").to_arrow_reader())"""
CREATE = "CREATE STREAMING TABLE delta.`./table` AS SELECT {} FROM STREAM read_files('in') {}"
COPY = """COPY INTO delta.`./table` FROM 'in' FILEFORMAT = JSON
    FORMAT_OPTIONS ('recursiveFileLookup' = 'true')"""
SHAPED = "*, amount * quantity AS total, _metadata.file_path AS filename", "WHERE quantity > 0"
INGEST = ["-m", "ingest_core"]
COMMANDS = {
    "`ingest run`": [*INGEST, "run", "in", "table", "--infer-types"],
    "The builder": ["-c", BUILDER],
    "`SELECT *`": [*INGEST, "sql", CREATE.format("*", "")],
    "`COPY INTO`": [*INGEST, "sql", COPY],
    "A list and `WHERE`": [*INGEST, "sql", CREATE.format(*SHAPED)],
    "The same in one-shot DuckDB": ["-c", DUCKDB],
}


def timed(folder, command, rows, prepare=None):
    for name in ("table", "cache"):
        shutil.rmtree(Path(folder, name), ignore_errors=True)
    if prepare:
        prepare()
    run = measure.python(*command, cwd=folder, INGEST_CACHE_DIR="cache")
    if DeltaTable(f"{folder}/table").count() != rows:
        sys.exit(f"{command} did not leave {rows} rows")
    return run


def loads(name):
    with tempfile.TemporaryDirectory() as folder:
        source = inputs.link_copies(inputs.named(name), f"{folder}/in", 1)
        inputs.warm(source)
        cases = {k: functools.partial(timed, folder, c, source.rows) for k, c in COMMANDS.items()}
        runs = measure.medians(cases, 5)
    plain = runs["`ingest run`"].seconds
    return [f"{r.seconds:.2f} s, {r.seconds / plain:.2f}, {r.mebibytes:.0f}" for r in runs.values()]


def takeover():
    with tempfile.TemporaryDirectory() as folder:
        source = inputs.link_copies(inputs.named("orders-small-files"), f"{folder}/in", 5)
        lines = [f"{path},2027-01-01T00:00:00Z" for path in source.folder.rglob("*.json")]
        Path(folder, "state.csv").write_text("\n".join(["path,commit_time", *lines]))
        command = [*INGEST, "takeover", "in", "table", "--state", "state.csv"]
        create = functools.partial(write_deltalake, f"{folder}/table", pa.table({"id": [1]}))
        run = measure.medians({"": lambda: timed(folder, command, 1, create)}, 3)[""]
    print(f"\nTaking over {len(lines):,} files: {run.seconds:.2f} s, {run.mebibytes:.0f} MiB")


names = ("orders-small-files", "orders-large-files")
measure.heading("Time, over `ingest run`'s, and MiB", *names)
for cells in zip(COMMANDS, *map(loads, names), strict=True):
    measure.row(*cells)
takeover()
