"""One load of an input by one tool, with its rows counted afterwards."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import inputs
import measure
import peers
import pyarrow.dataset
from deltalake import DeltaTable

OURS = {"ingest": [], "typed": ["--infer-types"]}


def load(tool, source, out, options=()):
    """Into what is in `out` already. `options` are ours alone."""
    table = f"{out}/lake/events"
    if tool in OURS:
        options = [
            *options,
            *["-o", f"partition_by={source.partition_by}"] * bool(source.partition_by),
        ]
        command = ["-m", "ingest_core", "run", source.folder, table, *OURS[tool], *options]
    else:
        command = [peers.__file__, tool, source.folder, source.suffix, out, source.partition_by]
    if tool == "spark" and not Path(out, "schema.json").exists():
        peers.describe_for_spark(source.folder, source.suffix, out)
    run = measure.python(*command, cwd=out, INGEST_CACHE_DIR=f"{out}/cache")
    is_delta = tool != "spark"
    rows = DeltaTable(table).count() if is_delta else pyarrow.dataset.dataset(table).count_rows()
    if rows != source.rows:
        sys.exit(f"{tool} loaded {rows} rows of {source.folder}, not {source.rows}")
    return run


def first_load(tool, source, options=()):
    inputs.warm(source)
    with tempfile.TemporaryDirectory() as out:
        return load(tool, source, out, options)


def compare(tools, source, repeats, options=()):
    cases = {tool: partial(first_load, tool, source, options) for tool in tools}
    return measure.medians(cases, repeats)


def count_rows(folder):
    """Of a folder that came from elsewhere, as we read it. Each peer must then agree."""
    with tempfile.TemporaryDirectory() as out:
        measure.python("-m", "ingest_core", "run", folder, f"{out}/t", INGEST_CACHE_DIR=out)
        return DeltaTable(f"{out}/t").count()
