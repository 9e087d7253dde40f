"""Time a run of 100 new files as the stream's history grows, and print Markdown tables."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import measure
from servers import moto

NEW = 100
FILES_AN_HOUR = 100


class Landing:
    """Small JSON files in hourly folders that end at the present hour."""

    def __init__(self, root, history):
        self.root = Path(root)
        self.source = self.root / "in"
        self.files = 0
        self._now = datetime.now(UTC)
        for left in range(history, 0, -FILES_AN_HOUR):
            self.add(FILES_AN_HOUR, hours_ago=left // FILES_AN_HOUR)

    def names(self, count, hours_ago=0):
        folder = f"{self._now - timedelta(hours=hours_ago):%Y/%m/%d/%H}"
        self.files += count
        return [f"{folder}/{n:08}.json" for n in range(self.files - count, self.files)]

    def add(self, count, hours_ago=0):
        names = self.names(count, hours_ago)
        (self.source / names[0]).parent.mkdir(parents=True, exist_ok=True)
        for name in names:
            (self.source / name).write_text(row(name))

    def ingest(self, *options, source=None, cold=False):
        """Seconds, peak mebibytes, and the run's result."""
        if cold:
            shutil.rmtree(self.root / "cache")
        command = ["-m", "ingest_core", "run", source or self.source, self.root / "table", "--json"]
        command += [word for option in options for word in ("-o", option)]
        seconds, megabytes, output = measure.python(
            *command, INGEST_CACHE_DIR=str(self.root / "cache")
        )
        return seconds, megabytes, json.loads(output)


def row(name):
    return json.dumps({"file": name, "amount": len(name)}) + "\n"


def compare(label, landings, repeats, run, discovery):
    """`run(landing, cold)` lands 100 files and loads them."""
    small, large = landings
    cases = [(small, False), (large, False), (large, True)]
    rounds = [[run(*case) for case in cases] for _ in range(repeats)]
    for _, _, result in (one for round_ in rounds for one in round_):
        assert (result["files"], result["discovery"]) == (NEW, discovery), result
    base, warm, cold = (statistics.median(r[case][0] for r in rounds) for case in range(3))
    peak = max(one[1] for round_ in rounds for one in round_)
    print(
        f"| {label} | {base:.2f} s | {warm / base:.2f} | {cold / base:.2f} | {peak:.0f} MiB |",
        flush=True,
    )


def by_listing(landings, repeats, label, *options):
    def run(landing, cold):
        landing.add(NEW)
        return landing.ingest(*options, cold=cold)

    for landing in landings:
        landing.ingest(*options)
    compare(label.capitalize(), landings, repeats, run, label)


def by_queue(landings, repeats):
    """moto cannot hold a million files, so each checkpoint is pointed at an empty bucket."""
    with moto() as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        s3 = boto3.client("s3")

        def load(landing, cold):
            source = f"s3://{landing.root.name}/in"
            return landing.ingest("use_notifications=true", source=source, cold=cold)

        def run(landing, cold):
            for name in landing.names(NEW):
                s3.put_object(Bucket=landing.root.name, Key=f"in/{name}", Body=row(name))
            return load(landing, cold)

        for landing in landings:
            s3.create_bucket(Bucket=landing.root.name)
            state = landing.root / "table/_checkpoints/default"
            for path in [state / "stream.json", *state.glob("_schemas/*")]:
                moved = path.read_text().replace(
                    str(landing.source), f"s3://{landing.root.name}/in"
                )
                path.write_text(moved)
            load(landing, False)
        compare("SQS, on moto", landings, repeats, run, "notifications")


def as_history_grows(root, repeats, files):
    landings = [Landing(f"{root}/small", 1_000), Landing(f"{root}/large", files)]
    landings[0].ingest()
    seconds, megabytes, _ = landings[1].ingest()
    print(f"Loading {files:,} files took {seconds:.0f} s and {megabytes:.0f} MiB.\n")
    print(f"| Discovery | On 1,000 | On {files:,} | With no cache | Memory |\n|{'---|' * 5}")
    by_listing(landings, repeats, "listing")
    by_listing(landings, repeats, "incremental listing", "use_incremental_listing=true")
    by_queue(landings, repeats)


def as_batches_grow(root, repeats, batches):
    landings = [Landing(f"{root}/day", 1_400), Landing(f"{root}/long", batches)]
    for landing in landings:
        landing.ingest("max_files_per_trigger=1")
    print(f"| Discovery | After 1,400 batches | After {batches:,} | With no cache | Memory |")
    print(f"|{'---|' * 5}")
    by_listing(landings, repeats, "incremental listing", "use_incremental_listing=true")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["files", "batches"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--size", type=int, help="of the long history, in hundreds at least")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = os.path.realpath(folder)
        if arguments.part == "files":
            as_history_grows(root, arguments.repeats, arguments.size or 1_000_000)
        else:
            as_batches_grow(root, arguments.repeats, arguments.size or 20_000)


if __name__ == "__main__":
    main()
