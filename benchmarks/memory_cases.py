"""Inputs that decode to far more than their size. Each writer returns its number of rows."""

import gzip
import json
import os
import random
from compression import zstd
from functools import partial

import pyarrow.compute as pc

MIB = 1 << 20
COLUMNS = [f"c{index}" for index in range(3_000)]
XML = ["-o", "row_tag=row"]
TRANSFORM = ["-o", "transform=memory_cases:drop_debug_rows"]
POLARS = ["-o", "transform=memory_cases:drop_debug_rows_in_polars"]
FOREACH = ["-o", "foreach_batch=memory_cases:append_rows"]


def drop_debug_rows(rows):
    return rows.filter(pc.field("level") != "DEBUG")


def drop_debug_rows_in_polars(rows):
    import polars as pl

    return pl.from_arrow(rows).filter(pl.col("level") != "DEBUG")


def append_rows(rows, batch):
    batch.append("t", rows)


def write_logs(directory, scale, file_mebibytes=4):
    """128 MiB of gzip, at about 24:1. The files are hard links."""
    rng = random.Random(0)
    messages = [f"GET /orders/{n} was served by the primary replica. " * 4 for n in range(8)]
    records = (
        {"level": "INFO", "time": f"2027-01-01T00:{n // 600:02}:{n // 10 % 60:02}Z"}
        | {"request": rng.randrange(10**10), "message": rng.choice(messages)}
        for n in range(20_000)
    )
    member = gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode())
    member_count = round(file_mebibytes * MIB / len(member))
    (first := directory / "0.json.gz").write_bytes(member * member_count)
    file_count = max(round(128 * scale / file_mebibytes), 1)
    for index in range(1, file_count):
        os.link(first, directory / f"{index}.json.gz")
    return 20_000 * member_count * file_count


def write_repeated_text(name, head, unit, tail, mebibytes, directory, scale):
    """One zstd file, which is one row unless `unit` is a line."""
    count = MIB // len(unit)
    frame_count = round(mebibytes * scale)
    frames = [zstd.compress(head), zstd.compress(unit * count) * frame_count, zstd.compress(tail)]
    (directory / f"{name}.zst").write_bytes(b"".join(frames))
    return 1 if head else count * frame_count


def write_wide_table(suffix, wide_text, head, row, tail, directory, scale):
    """One row of 3,000 columns, and 300,000 rows that have one or two of them."""
    (directory / f"a.{suffix}").write_text(wide_text)
    (directory / f"b.{suffix}").write_text(head + row * round(300_000 * scale) + tail)
    return round(300_000 * scale) + 1


def _create_wide_json(wrap):
    wide, row = (json.dumps(wrap(r)) + "\n" for r in (dict.fromkeys(COLUMNS, 1), {"c1": 1}))
    return partial(write_wide_table, "json", wide, "", row, ""), ["--infer-types"]


def _create_long_record(name, head, unit, tail, mebibytes=63):
    options = XML * name.endswith("xml")
    return partial(write_repeated_text, name, head, unit, tail, mebibytes), options


_LOG_LINE = b'{"level":"INFO","message":"%b"}\n' % (b"x" * 200)
_write_gigabytes = partial(write_repeated_text, "a.json", b"", _LOG_LINE, b"", 3_000)
_WIDE_CSV = f"{','.join(COLUMNS)}\n{','.join('1' * len(COLUMNS))}\n"
_WIDE_XML = f"<row>{''.join(f'<{name}>1</{name}>' for name in COLUMNS)}</row>"
CASES = {
    "logs-transform": (write_logs, TRANSFORM),
    "logs-polars": (write_logs, POLARS),
    "large-logs-polars": (partial(write_logs, file_mebibytes=8), POLARS),
    "logs-foreach": (write_logs, FOREACH),
    "logs-select": (write_logs, ["-o", "transform=SELECT * WHERE level != 'DEBUG'"]),
    "logs-merge": (write_logs, ["-o", "merge_keys=request", "-o", "sequence_by=time"]),
    "gigabytes-transform": (_write_gigabytes, TRANSFORM),
    "gigabytes-foreach": (_write_gigabytes, FOREACH),
    "wide-json": _create_wide_json(lambda record: record),
    "wide-struct": _create_wide_json(lambda record: {"s": record}),
    "wide-csv": (partial(write_wide_table, "csv", _WIDE_CSV, "c1,c2\n", "1,2\n", ""), []),
    "wide-xml": (partial(write_wide_table, "xml", _WIDE_XML, "", "<row><c1>1</c1></row>", ""), XML),
    "long-json-line": _create_long_record("a.json", b'{"a":"', b"x", b'"}\n'),
    "long-json-element": _create_long_record("a.json", b'[{"a":"', b"x", b'"}]'),
    "long-csv-cell": _create_long_record("a.csv", b'a,b\n1,"', b'some ""text""\n', b'"\n'),
    "long-csv-line": _create_long_record("a.csv", b"a,b\n1,", b"x", b"\n"),
    "long-xml-text": _create_long_record("a.xml", b"<row><a>", b"x", b"</a></row>"),
    "long-text-line": _create_long_record("a.log", b"x", b"x", b"\n"),
    "too-long-json-line": _create_long_record("a.json", b'{"a":"', b"x", b'"}\n', 2_048),
}
