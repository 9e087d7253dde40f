"""What wrong values, an idle run and ten times the input cost, each against a plainer run."""

import argparse
import tempfile
from functools import partial

import inputs
import loads
import measure
from run import new_files

HINT = ["-o", "schema_hints=quantity BIGINT"]


def wrong_values(repeats):
    names = ["orders-large-files", *inputs.WRONG]
    cases = {name: partial(loads.first_load, "typed", inputs.named(name), HINT) for name in names}
    clean, *others = measure.medians(cases, repeats).values()
    for name, run in zip(inputs.WRONG, others, strict=True):
        report(f"{name}, against the clean typed run", run, clean)


def idle(repeats):
    with tempfile.TemporaryDirectory() as out:
        (run := partial(loads.load, "ingest", inputs.named("tiny"), out))()
        imports = partial(measure.python, "-c", "import pyarrow.parquet, deltalake")
        runs = measure.medians({"idle": run, "imports": imports}, 5 * repeats)
    report("Nothing new, against importing pyarrow and deltalake", *runs.values())


def ten_times(repeats):
    for name in inputs.ORDERS:
        with tempfile.TemporaryDirectory() as folder:
            sources = inputs.link_copies(inputs.named(name), folder, 10), inputs.named(name)
            cases = {source: partial(loads.first_load, "ingest", source) for source in sources}
            report(f"Ten times {name}", *measure.medians(cases, repeats).values())
    long, short = (new_files(["ingest"], repeats, copies)["ingest"] for copies in (50, 5))
    report("100 new files on 1,000,000, against 100,000", long, short)


def report(what, run, plainer):
    ratio = f"{run.seconds / plainer.seconds:.2f}"
    measure.row(what, f"{run.seconds:.2f} s", ratio, f"{run.mebibytes:,.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wrong_values, idle, ten_times)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {list(parts)}")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    measure.heading("Run", "Time", "Ratio", "MiB")
    for name in arguments.parts:
        parts[name](arguments.repeats)
