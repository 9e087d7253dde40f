"""Where `clean_source` MOVE keeps files. Nothing there is ever overwritten."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

from ingest_core.engine.session import Session
from ingest_core.errors import ConfigError, FileArchived
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile, file_digest
from ingest_core.ledger.records import Content, FileRecord
from ingest_core.storage import FileInfo, Store


def begins_with(store: Store, file: FileInfo, content: Content) -> bool:
    if file.size < content.size or not content.digest:
        return False
    return file_digest(SourceFile(store, file, 0, content.size).digests()) == content.digest


class Archive:
    def __init__(self, session: Session) -> None:
        self._source = session.source
        self._store = session.archive
        self._selection = session.selection(with_archive=False)
        there = self._store.address()
        key = self._selection.key_at(there)
        is_listed = key is not None and self._selection.place(key and key + "/")
        owned = (session.sink.store.address() + "/", session.checkpoint.store.address() + "/")
        if is_listed or f"{there}/".startswith(owned):
            fault = "files would be loaded again" if is_listed else "the table or checkpoint is"
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"move_destination {self._store.root} is where {fault}. Choose a folder beside "
                "the source, or one in it whose name starts with _.",
            )

    def keep(self, record: FileRecord, expected: Content) -> str | None:
        """Copy a loaded file here and return its URL, or None if its digest is not `expected`."""
        reader = SourceFile(self._source, record.file, 0, record.file.size)
        with tempfile.SpooledTemporaryFile(SEGMENT_BYTES // 8) as copy:
            for start in range(0, record.file.size, SEGMENT_BYTES):
                copy.write(reader.segment(start))
            content = Content(record.file.size, file_digest(reader.digests()))
            if expected.digest and expected != content:
                return None
            for key in self._names(record):
                self._refuse_if_listed(key, record)
                found = self._store.stat(key)
                copy.seek(0)
                if found is None and self._store.create(key, cast(BinaryIO, copy)):
                    break
                found = found or self._store.stat(key)
                with suppress(FileArchived):  # it cannot be compared, so the next name is tried
                    is_same_size = found and found.size == content.size
                    if found and is_same_size and begins_with(self._store, found, content):
                        break
        return self._store.url(key)

    def _refuse_if_listed(self, key: str, record: FileRecord) -> None:
        """A destination above the source leads back into it for some names."""
        there = self._store.address(key)
        in_source = self._selection.key_at(there)
        is_listed = in_source is not None and self._selection.wants(in_source)
        if is_listed or there == self._source.address(record.file.key):
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"{self._store.url(key)} is in the source, so nothing can be moved there. "
                "Choose another move_destination.",
            )

    def _names(self, record: FileRecord) -> Iterator[str]:
        """`a.json`, and then `a~12.json` for batch 12."""
        key = record.file.key or self._source.root.rpartition("/")[2]
        folder, slash, name = key.rpartition("/")
        stem, dot, extensions = name.partition(".")
        yield key
        for number in itertools.count(record.batch or 0):
            yield f"{folder}{slash}{stem}~{number}{dot}{extensions}"
