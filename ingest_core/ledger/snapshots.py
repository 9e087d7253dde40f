"""Copies of the index in the checkpoint, so that a new host need not read the whole log.

Two are kept. The log is kept from the older one on, so either is enough.
"""

import hashlib
import logging
import re
import tempfile

import xxhash

from ingest_core.ledger.index import Index, State
from ingest_core.storage import StateStore

_LOG = logging.getLogger(__name__)
_FOLDER = "snapshots"
_NAME = re.compile(r"(\d{12})-([0-9a-f]{16})\.tar")
_KEPT = 2
BATCHES_APART = 100
RECORDS_APART = 50_000
_RECORDS_AT_REST = 5_000


def is_due(state: State, at_rest: bool) -> bool:
    """`at_rest` is the end of a run, when no more batches will follow soon."""
    # Measured against the size of the index, so that uploads stay in proportion to new work.
    size = state.size
    records = max(_RECORDS_AT_REST, size // 100) if at_rest else max(RECORDS_APART, size // 4)
    batches = state.head.batch - state.snapshot_batch
    return state.records_since_snapshot >= records or batches >= max(BATCHES_APART, size // 10_000)


def upload(index: Index, store: StateStore) -> int:
    """Gives the batch up to which the log is no longer needed."""
    with tempfile.TemporaryFile() as archive:
        index.export(archive)
        archive.seek(0)
        digest = hashlib.file_digest(archive, xxhash.xxh3_64)
        archive.seek(0)
        store.put(f"{_FOLDER}/{index.state.head.batch:012d}-{digest.hexdigest()}.tar", archive)
    _LOG.debug("Uploaded an index snapshot at batch %d", index.state.head.batch)
    names = list(filter(_NAME.fullmatch, store.names(_FOLDER)))
    kept = sorted({name[:12] for name in names})[-_KEPT:]  # racing runs may each upload one
    for name in names:
        if name < kept[0]:
            store.delete(f"{_FOLDER}/{name}")
    return int(kept[0]) if len(kept) == _KEPT else 0


def restore(index: Index, store: StateStore, after: int, up_to: int) -> None:
    """Replace the index with the newest sound snapshot between those batches, if there is one."""
    for name in reversed(store.names(_FOLDER)):
        match = _NAME.fullmatch(name)
        if not (match and after < int(match[1]) <= up_to):
            continue
        with tempfile.TemporaryFile() as archive:
            digest = xxhash.xxh3_64()
            for chunk in store.chunks(f"{_FOLDER}/{name}") or ():
                digest.update(chunk)
                archive.write(chunk)
            if digest.hexdigest() == match[2]:
                archive.seek(0)
                index.restore(archive)
                _LOG.debug("Restored the index from the snapshot %s", name)
                return
            _LOG.warning("The index snapshot %s does not match its checksum, and is skipped", name)
