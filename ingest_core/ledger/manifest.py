"""The manifest of a batch: its files' sizes and digests, kept in the table's own commit.

`recover` reads it when the checkpoint is lost. It is zlib-compressed, base64-encoded, and has one
fixed-size entry for each file. Like the rest of the Delta log, it expires.
"""

import base64
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import xxhash

from ingest_core.errors import ROWS_MISSING
from ingest_core.ledger.records import FileRecord
from ingest_core.storage import FileInfo
from ingest_core.storage.base import url_in

_HEADER = struct.Struct("<q")
_ENTRY = struct.Struct("<8s8sqqqqqqq??")
_NO_DIGEST = bytes(8)


class ManifestEntry(NamedTuple):
    """The fields of a `FileRecord`. `digest` is empty for a file that has given no rows."""

    digest: str
    size: int
    modified_us: int
    content_size: int
    row_count: int
    first_stamp: int
    last_stamp: int
    first_batch: int
    is_dismissed: bool
    has_missing_rows: bool
    last_batch: int

    def is_version(self, file: FileInfo) -> bool:
        return (self.size, self.modified_us) == (file.size, file.modified_ns // 1000)


def hash_url(url: str) -> bytes:
    return xxhash.xxh3_64_digest(url.encode())


def encode_manifest(batch: int, records: Iterable[FileRecord], source_root: str) -> str:
    """Of `records`, include those that a recovery could not derive from the table's rows alone."""
    parts = [_HEADER.pack(batch)]
    for r in records:
        is_loaded = r.latest_batch == batch and (r.content or r.state == "loaded")
        if is_loaded or r.state == "dismissed" or r.code == ROWS_MISSING or r.earlier_links:
            url_hash = hash_url(url_in(source_root, r.file.key))
            digest = bytes.fromhex(r.content.digest) if r.content else _NO_DIGEST
            version = r.file.size, r.file.modified_ns // 1000
            content_size = r.content.size if r.content else 0
            figures = content_size, r.rows, r.stamps[0], r.stamp, r.batch or 0
            flags = r.state == "dismissed", r.code == ROWS_MISSING
            parts.append(_ENTRY.pack(url_hash, digest, *version, *figures, *flags))
    return base64.b64encode(zlib.compress(b"".join(parts), 1)).decode()


def decode_manifest(manifest: str) -> tuple[int, Iterator[tuple[bytes, ManifestEntry]]]:
    """Return the batch, and each entry with the hash of its file's URL."""
    content = zlib.decompress(base64.b64decode(manifest))
    [batch] = _HEADER.unpack_from(content)
    return batch, (
        (
            url_hash,
            ManifestEntry._make(["" if digest == _NO_DIGEST else digest.hex(), *rest, batch]),
        )
        for url_hash, digest, *rest in _ENTRY.iter_unpack(content[_HEADER.size :])
    )
