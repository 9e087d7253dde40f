"""A run fails for the files that it sets aside. If it is killed first, a later run must."""

import logging
import os
from collections.abc import Container, Sequence
from contextlib import suppress

import msgspec

from ingest_core.engine.session import Session
from ingest_core.errors import StorageError
from ingest_core.ledger.records import FileRecord
from ingest_core.storage import FileInfo

_FOLDER = "unreported"


class Unreported:
    """A reminder is written before the commit, and removed once its files are in a failure."""

    def __init__(self, session: Session) -> None:
        self._ledger = session.ledger
        self._store = session.checkpoint.store
        self._taken: dict[str, Sequence[FileInfo]] = {}

    def remind_of(self, files: Sequence[FileInfo], batch: int) -> None:
        if files:
            name = f"{batch:012d}-{os.urandom(8).hex()}.json"
            self._store.put(f"{_FOLDER}/{name}", msgspec.json.encode(files))
            self._taken[name] = files

    def take_over(self) -> list[FileRecord]:
        """The files that other runs have set aside and not reported. Those may yet do so too."""
        self._taken = dict.fromkeys(self._taken, ())  # the rest were for batches that it lost
        names = self._store.names(_FOLDER) if self._ledger.totals.files.get("set_aside") else []
        files: set[FileInfo] = set()
        for name in names:
            if name not in self._taken and name < f"{self._ledger.head.batch + 1:012d}":
                self._taken[name] = ()
                with suppress(ValueError):
                    content = self._store.get(f"{_FOLDER}/{name}") or b"[]"
                    files.update(msgspec.json.decode(content, type=list[FileInfo]))
        records = filter(None, self._ledger.get(sorted({file.key for file in files})))
        return [r for r in records if r.state == "set_aside" and r.file in files]

    def clear(self, reported: Container[FileInfo]) -> None:
        try:
            for name, files in self._taken.items():
                if all(file in reported for file in files):
                    self._store.delete(f"{_FOLDER}/{name}")
        except StorageError as error:
            logging.getLogger("ingest_core").warning("Files will be reported again: %s", error)
