"""The peak memory, over all its processes, in which `ingest run` loads or refuses an input."""

import argparse
import gzip
import math
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import inputs
import measure
import memory_cases
from deltalake import DeltaTable


def lines_of(suffix, rows):
    with tempfile.TemporaryDirectory() as folder:
        inputs.fill(folder, suffix, 1, rows)
        return next(Path(folder).rglob("*.*")).read_bytes().splitlines(True)


def write_large_file(name, mebibytes, directory, scale):
    """Return the number of rows."""
    head, tail, extra_row_count = b"", b"", 0
    lines = lines_of(".xml", 100_000)[2:-1] if name == "a.xml" else lines_of(".json", 200_000)
    body = b"".join(lines)
    if name == "a.xml":
        head, tail = b"<rows>", b"</rows>"
    elif name == "a.json":
        head, body, tail, extra_row_count = b"[", body.replace(b"\n", b","), b"{}]", 1
    else:
        body = gzip.compress(body, 1)
    copy_count = math.ceil(mebibytes * scale * memory_cases.MIB / len(body))
    with (directory / name).open("wb") as out:
        out.writelines([head, *[body] * copy_count, tail])
    return copy_count * len(lines) + extra_row_count


CASES = {
    "gzip-2GiB": (partial(write_large_file, "a.json.gz", 2_048), ["--infer-types"]),
    "array-1GiB": (partial(write_large_file, "a.json", 1_024), ["--infer-types"]),
    "xml-1GiB": (partial(write_large_file, "a.xml", 1_024), ["--infer-types", *memory_cases.XML]),
} | memory_cases.CASES


def run_case(name, scale):
    write_input, options = CASES[name]
    with tempfile.TemporaryDirectory() as directory:
        (source := Path(directory, "in")).mkdir()
        expected_row_count = write_input(source, scale)
        search_path = os.pathsep.join([str(Path(__file__).resolve().parent), *sys.path])
        environment = {"INGEST_CACHE_DIR": f"{directory}/cache", "PYTHONPATH": search_path}
        command = ["-m", "ingest_core", "run", "in", "t", *options]
        run = measure.python(*command, cwd=directory, may_fail=True, **environment)
        if b"CF_FILES_SET_ASIDE" in run.output:
            result = "Set aside"
        else:
            assert b"CF_" not in run.output, run.output.decode()
            row_count = DeltaTable(f"{directory}/t").count()
            assert row_count == expected_row_count or "merge" in name
            result = f"{row_count:,}"
        measure.row(name, result, f"{run.seconds:.1f} s", f"{run.mebibytes:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies each input's size")
    arguments = parser.parse_args()
    measure.heading("Input", "Rows", "Time", "MiB")
    for name in arguments.cases or CASES:
        run_case(name, arguments.scale)


if __name__ == "__main__":
    main()
