"""Time the formats that `run.py` leaves out, each beside the fastest one-shot load of it."""

import sys

import inputs
import loads
import measure

READERS = {
    "xml": ["lxml"],
    "avro": ["polars"],
    "orc": ["pyarrow"],
    "excel": ["polars"],
    "text": ["polars", "duckdb"],
    "binaryFile": ["duckdb"],
}

measure.heading("Input", "Rows", *loads.OURS, "Fastest reader")
for name in sys.argv[1:] or inputs.OTHER_FORMATS:
    format, source = name.partition("-")[0], inputs.named(name)
    options = ["--format", format, *["-o", "row_tag=row"] * (format == "xml")]
    runs = loads.compare([*loads.OURS, *READERS[format]], source, 3, options)
    ours, typed = (runs.pop(tool).seconds for tool in loads.OURS)
    best = min(runs, key=runs.get)
    fastest = f"{runs[best].seconds / ours:.1f} ({best})"
    measure.row(name, f"{source.rows:,}", f"{ours:.2f} s", f"{typed / ours:.1f}", fastest)
