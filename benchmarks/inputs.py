"""Folders of seeded files. Each is made once, and kept in BENCH_INPUTS if that is set."""

import atexit
import csv
import functools
import gzip
import itertools
import json
import os
import random
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import xlsxwriter
from records import baskets, dated_visits, deep, escaped, orders, sparse, visits

FILES_A_FOLDER = 50


class Input(NamedTuple):
    folder: Path
    rows: int | None
    partition_by: str = ""

    @property
    def suffix(self):
        return "".join(next(p for p in self.folder.rglob("*") if p.is_file()).suffixes)


def fill(folder, suffix, files, rows, records=visits, first=0):
    """Gives the number of rows."""
    for number in range(first, first + files):
        hour = number // FILES_A_FOLDER
        path = Path(folder, f"{hour // 24:03}/{hour % 24:02}/{number:07}{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[suffix](path, list(itertools.islice(records(random.Random(number)), rows)))
    return files * rows


def link_copies(source, folder, copies):
    """Hard links, which take no room and are separate files to every tool."""
    for copy in range(copies):
        shutil.copytree(source.folder, Path(folder, f"copy{copy}"), copy_function=os.link)
    return Input(Path(folder), source.rows * copies)


def warm(source):
    """So that every tool finds it in the page cache."""
    for path in source.folder.rglob("*.*"):
        path.read_bytes()


def _lines(records):
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    return "".join(encode(record) + "\n" for record in records).encode()


def write_json(path, records):
    path.write_bytes(_lines(records))


def _flat(records):
    return [dict(list(record.items())[:-2]) for record in records]


def _write_csv(path, records):
    with path.open("w", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(out, list(records[0])[:-2], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(records)


def _write_xml(path, records):
    rows = ("".join(f"<{k}>{escape(str(v))}</{k}>" for k, v in r.items()) for r in _flat(records))
    body = "".join(f"  <row>{row}</row>\n" for row in rows)
    path.write_text(f'<?xml version="1.0"?>\n<rows>\n{body}</rows>\n', "utf-8")


def _write_avro(path, records):
    records, types = _flat(records), {int: "long", str: "string", float: "double", bool: "boolean"}
    fields = [{"name": k, "type": ["null", types[type(v)]]} for k, v in records[0].items()]
    with path.open("wb") as out:
        fastavro.writer(out, {"type": "record", "name": "Row", "fields": fields}, records, "snappy")


def _write_orc(path, records):
    pyarrow.orc.write_table(pa.Table.from_pylist(records), path, compression="zstd")


def _write_excel(path, records):
    records = _flat(records)
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([records[0], *(record.values() for record in records)]):
            sheet.write_row(number, 0, list(row))


def _blobs(size):
    return lambda rng: iter(lambda: rng.randbytes(size), None)


def _lopsided(folder):
    return fill(folder, ".json", 1, 600_000) + fill(folder, ".json", 5_000, 2, first=1)


_WRITERS = {
    ".json": write_json,
    ".log": write_json,
    ".json.gz": lambda path, records: path.write_bytes(gzip.compress(_lines(records), 6)),
    ".csv": _write_csv,
    ".parquet": lambda path, records: pq.write_table(pa.Table.from_pylist(records), path),
    ".xml": _write_xml,
    ".avro": _write_avro,
    ".orc": _write_orc,
    ".xlsx": _write_excel,
    ".bin": lambda path, records: path.write_bytes(records[0]),
}


def _of(*how):
    return lambda folder: fill(folder, *how)


ORDERS = {
    "orders-small-files": _of(".json", 20_000, 20, orders),
    "orders-large-files": _of(".json", 8, 200_000, orders),
    "orders-csv": _of(".csv", 8, 200_000, orders),
}
WRONG = {
    "orders-1%-wrong": _of(".json", 8, 200_000, lambda rng: orders(rng, 0.01)),
    "orders-all-wrong": _of(".json", 8, 200_000, lambda rng: orders(rng, 1)),
}
SHAPES = {
    "tiny": _of(".json", 10, 20),
    "sparse": _of(".json", 8, 50_000, sparse),
    "deep": _of(".json", 8, 40_000, deep),
    "lists-of-structs": _of(".json", 8, 50_000, baskets),
    "escapes": _of(".json", 8, 60_000, escaped),
    "gzip": _of(".json.gz", 40, 15_000),
    "one-huge-many-tiny": _lopsided,
    "partitioned": _of(".json", 8, 75_000, dated_visits),
    "csv-small-files": _of(".csv", 5_000, 40),
    "parquet-small-files": _of(".parquet", 2_000, 100),
    "parquet-large-files": _of(".parquet", 8, 200_000),
}
OTHER_FORMATS = {
    "xml-small-files": _of(".xml", 5_000, 20),
    "xml-large-files": _of(".xml", 4, 100_000),
    "avro-small-files": _of(".avro", 2_000, 100),
    "avro-large-files": _of(".avro", 6, 200_000),
    "orc-small-files": _of(".orc", 2_000, 100),
    "orc-large-files": _of(".orc", 6, 200_000),
    "excel-small-files": _of(".xlsx", 1_000, 40),
    "excel-large-files": _of(".xlsx", 4, 100_000),
    "text-small-files": _of(".log", 10_000, 20),
    "text-large-files": _of(".log", 6, 200_000),
    "binaryFile-small-files": _of(".bin", 10_000, 1, _blobs(10 << 10)),
    "binaryFile-large-files": _of(".bin", 40, 1, _blobs(10 << 20)),
}
_ALL = ORDERS | WRONG | SHAPES | OTHER_FORMATS


@functools.cache
def _home():
    if not (home := os.environ.get("BENCH_INPUTS")):
        atexit.register(shutil.rmtree, home := tempfile.mkdtemp())
    return Path(home).resolve()


def named(name):
    """One of the inputs above, or else a folder of that name."""
    if name not in _ALL:
        return Input(Path(name).resolve(), None)
    folder, count = _home() / name, _home() / f"{name}.rows"
    if not count.exists():
        count.write_text(str(_ALL[name](folder)))
        os.sync()
    return Input(folder, int(count.read_text()), "day" * (name == "partitioned"))
