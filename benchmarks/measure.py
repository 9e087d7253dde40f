"""Run a program as a whole process, for its time and the memory of all its processes."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_SETTINGS = {
    "PYTHONDONTWRITEBYTECODE": "",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
}
_SECONDS_A_SAMPLE = 0.05


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    """The peak of the sum of resident memory, in which shared libraries count once a process."""
    output: bytes = b""


def python(*arguments, cwd=None, may_fail=False, **settings):
    line, peak, has_ended = [sys.executable, *map(str, arguments)], 0, threading.Event()

    def watch():
        nonlocal peak
        while not has_ended.wait(_SECONDS_A_SAMPLE):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, environment = time.perf_counter(), os.environ | _SETTINGS | settings
        child = subprocess.Popen(line, cwd=cwd, env=environment, stdout=output, stderr=errors)
        process = psutil.Process(child.pid)
        threading.Thread(target=watch).start()
        status = child.wait()
        seconds = time.perf_counter() - start
        has_ended.set()
        output.seek(0)
        errors.seek(0)
        if status and not may_fail:
            sys.exit(f"{' '.join(line)} failed:\n{errors.read().decode()[-3000:]}")
        return Run(seconds, peak / 2**20, output.read() + (errors.read() if status else b""))


def medians(cases, repeats):
    """`cases` maps names to functions that give a `Run`. They take turns, in a shuffled order."""
    runs = {name: [] for name in cases}
    for _ in range(repeats):
        for name in random.sample(list(cases), len(cases)):
            runs[name].append(cases[name]())
    return {
        name: Run(statistics.median(r.seconds for r in its), max(r.mebibytes for r in its))
        for name, its in runs.items()
    }


def heading(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
