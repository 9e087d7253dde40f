"""Fill the ledger's index with records as S3 would give them: `ledger.py [MILLIONS]`."""

import random
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import measure
import msgspec
import psutil
from records import START

from ingest_core.ledger.index import Index
from ingest_core.ledger.records import Content, FileRecord, Receipt
from ingest_core.storage import FileInfo

FILES = int(sys.argv[1] if sys.argv[1:] else 10) * 10**6
BATCH = 1_000
rng = random.Random(0)


def key(number):
    hour = START + timedelta(hours=number // 10_000)
    return f"{hour:%Y/%m/%d/%H}/orders-{number * 0x9E3779B97F4A7C15 % 2**64:016x}.json"


def receipt(first):
    def record(number):
        size, at = rng.randrange(10**5), 1_800_000_000 + number // 3
        file = FileInfo(key(number), size, at * 10**9, f'"{rng.randbytes(16).hex()}"')
        content = Content(size, rng.randbytes(8).hex())
        return FileRecord(file, "loaded", first // BATCH, 20, 0, content, stamp=first, found_at=at)

    return Receipt(records=list(map(record, range(first, first + BATCH))))


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def look_up(index, keys, are_known):
    assert all((record is not None) == are_known for record in index.get(keys))


measure.heading(f"With {FILES:,} files", "A file")
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as snapshot:
    index = Index(Path(folder, "index"))
    writes = [timed(index.apply, receipt(first)) for first in range(0, FILES, BATCH)]
    measure.row("Recording the last million", f"{sum(writes[-1_000:]):.1f} µs")
    for name, first in (("loaded", 0), ("new", FILES)):
        keys = sorted(key(first + rng.randrange(FILES)) for _ in range(100_000))
        seconds = timed(look_up, index, keys, not first)
        measure.row(f"Looking up scattered {name} files", f"{seconds * 10:.1f} µs")
    measure.row("Making a snapshot", f"{timed(index.export, snapshot) / FILES * 1e6:.2f} µs")
    measure.row("The index, and each snapshot", f"{snapshot.tell() / FILES:.0f} bytes")
    measure.row("A receipt", f"{len(msgspec.json.encode(receipt(0))) / BATCH:.0f} bytes")
    print(f"\nThe process holds {psutil.Process().memory_info().rss >> 20} MiB.")
    index.close()
