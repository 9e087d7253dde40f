"""Time the operations beside the same work done by hand, and watch a continuous run's memory."""

import itertools
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from deltalake import DeltaTable
from inputs import write_json
from records import visits

HERE = Path(__file__).parent.resolve()
INGEST = [sys.executable, "-m", "ingest_core"]
RUN = [*INGEST, "run", "in", "table", "--infer-types"]
MERGE = [*RUN, "-o", "merge_keys=visit", "-o", "sequence_by=millis"]
os.environ.update(INGEST_CACHE_DIR="cache", PYTHONPATH=str(HERE), PYTHONDONTWRITEBYTECODE="")


def call(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def land(folder, files, rows, seed=0):
    Path("in", folder).mkdir(parents=True, exist_ok=True)
    rng = random.Random(seed)
    for number in range(files):
        write_json(
            Path("in", folder, f"{seed}-{number:05}.json"), itertools.islice(visits(rng), rows)
        )


def compare(label, ours, peer=None, source="in"):
    """Each command starts from the table as it is now."""
    state = [name for name in ("table", "cache") if os.path.exists(name)]
    for name in state:
        shutil.copytree(name, f"saved/{name}")
    theirs = [sys.executable, HERE / "operation_peers.py", peer, os.path.abspath(source), "table"]
    times, counts = [[], []], set()
    for _ in range(3):
        for seconds, command in zip(times, [ours, theirs][: 2 if peer else 1], strict=False):
            seconds.append(call(command))
            counts.add(DeltaTable("table").count())
            for name in ("table", "cache"):
                shutil.rmtree(name, ignore_errors=True)
            for name in state:
                shutil.copytree(f"saved/{name}", name)
    shutil.rmtree("saved", ignore_errors=True)
    if len(counts) > 1:
        sys.exit(f"{label} left {counts} rows")
    mine = statistics.median(times[0])
    ratio = f"{statistics.median(times[1]) / mine:.1f}" if peer else ""
    print(f"| {label} | {counts.pop():,} | {mine:.2f} s | {ratio} |", flush=True)


def year():
    for day in range(365):
        land(f"{day:03}", 4, 2_000, day)
    call([*RUN, "-o", "maxFilesPerTrigger=4"])
    replay = [*INGEST, "replay", "table", "--glob", "200"]
    compare("Replay a day of a year's 1,460 files", replay, "replay", "in/200")
    shutil.rmtree("table/_checkpoints")
    compare("Recover that year's checkpoint", [*INGEST, "recover", "table"])


def merges():
    land("base", 6, 200_000)
    call(MERGE)
    for rows in (1_000, 400_000):
        shutil.rmtree("in/new", ignore_errors=True)
        land("new", 1, rows // 2)  # the same keys as the first rows of the table
        land("new", 1, rows // 2, seed=1)
        compare(f"Merge {rows:,} rows, half of them new", MERGE, "merge", "in/new")


def functions():
    for label, files, rows in (("10 files", 10, 20), ("300 MB", 6, 200_000)):
        shutil.rmtree("in", ignore_errors=True)
        land("", files, rows)
        transform = [*RUN, "-o", "transform=operation_peers:slow_visits"]
        compare(f"Filter {label} with Polars", transform, "transform")
        foreach = [*RUN, "-o", "foreach_batch=operation_peers:append"]
        compare(f"Append {label} from `foreach_batch`", foreach, "load")


def small_files():
    land("", 1_000, 100)
    call([*RUN, "-o", "maxFilesPerTrigger=1", "-o", "auto_compact=false"])
    compare("Optimize 1,000 small files", [*INGEST, "optimize", "table"], "compact")


def continuous():
    land("", 1, 100)
    command = [*RUN, "--processing-time", "0", "-o", "cleanSource=DELETE"]
    command += ["-o", "retention_duration=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        sizes, loads = [], (line for line in run.stderr if b" Batch " in line)
        try:
            for number, _ in zip(range(1, 1_501), loads, strict=False):
                write_json(Path("next"), itertools.islice(visits(random.Random(number)), 100))
                os.rename("next", f"in/{number}.json")
                if number % 300 == 0:
                    sizes.append(f"{psutil.Process(run.pid).memory_info().rss >> 20}")
        finally:
            run.terminate()
            run.communicate()
    files = len(DeltaTable("table").file_uris())
    print(
        f"\nMiB after each 300 batches of a continuous run: {', '.join(sizes)}; {files} data files"
    )


print("| Operation | Rows afterwards | `ingest` | By hand |\n|---|---|---|---|")
for case in sys.argv[1:] or ("year", "merges", "functions", "small_files", "continuous"):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        globals()[case]()
        os.chdir(HERE)
