"""Time `ingest run` beside its peers, as whole processes, and print a Markdown table."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import inputs
import loads
import measure
from records import orders

PEERS = ["spark", "dlt", "duckdb", "polars"]
NEW_FILES = "orders-100-on-100000"


def report(name, runs):
    ours = runs.pop("ingest")
    cells = {
        tool: f"{run.seconds / ours.seconds:.2f} ({run.mebibytes:,.0f})"
        for tool, run in runs.items()
    }
    own = f"{ours.seconds:.2f} s ({ours.mebibytes:,.0f})"
    measure.row(name, own, *(cells.get(tool, "") for tool in ["typed", *PEERS]))


def new_files(tools, repeats, copies=5):
    """Each tool loads a history, and then in each round the same 100 new files."""
    with tempfile.TemporaryDirectory() as folder:
        source = inputs.link_copies(inputs.named("orders-small-files"), f"{folder}/in", copies)
        outs, counts = {tool: Path(folder, tool) for tool in tools}, dict.fromkeys(tools, 0)
        sources = [source]

        def again(tool):
            counts[tool] += 1
            if counts[tool] == len(sources):
                rows = inputs.fill(
                    source.folder / "new", ".json", 100, 20, orders, 100 * len(sources)
                )
                sources.append(source._replace(rows=sources[-1].rows + rows))
            return loads.load(tool, sources[-1], outs[tool])

        for tool, out in outs.items():
            out.mkdir()
            loads.load(tool, source, out)
        return measure.medians({tool: partial(again, tool) for tool in tools}, repeats)


def main():
    known = [*inputs.ORDERS, NEW_FILES, *inputs.SHAPES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=known, help=f"folders, or of {known}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    arguments = parser.parse_args()
    tools = [*loads.OURS, *arguments.peers]
    measure.heading("Input", *loads.OURS, *PEERS)
    for name in arguments.inputs:
        if name == NEW_FILES:
            incremental = [tool for tool in tools if tool not in ("duckdb", "polars")]
            report(name, new_files(incremental, arguments.repeats))
        else:
            source = inputs.named(name)
            source = source._replace(rows=source.rows or loads.count_rows(source.folder))
            report(name, loads.compare(tools, source, arguments.repeats))


if __name__ == "__main__":
    main()
