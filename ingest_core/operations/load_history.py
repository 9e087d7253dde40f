"""What the manifests in a table's log record about a stream's files."""

import sqlite3

from ingest_core.engine.session import Session
from ingest_core.ledger.manifest import ManifestEntry, decode_manifest, hash_url
from ingest_core.sinks.delta_log import APP_ID_PREFIX, MANIFEST_KEY


class LoadHistory:
    """The latest manifest entry of each file, spooled to disk to bound memory.

    A stream with no batch of its own adopts the manifests of the table's other streams.
    """

    def __init__(self, session: Session) -> None:
        self.incomplete_before_us = 0
        """Files may have been loaded before this time with no manifest to show it."""
        self._session = session
        self._db = sqlite3.connect("")  # a temporary file that goes with the process
        columns = ", ".join(ManifestEntry._fields)
        self._db.execute(f"CREATE TABLE entries (url_hash PRIMARY KEY, {columns}) WITHOUT ROWID")
        sink, oldest_batch, time_us = session.sink, None, 0
        for commit in sink.commits():
            time_us = commit.get("timestamp", 0) * 1_000
            app_ids = [key for key in commit if key.startswith(APP_ID_PREFIX)]
            if not (sink.app_id in app_ids if sink.head.batch else app_ids):
                continue
            if manifest := commit.get(MANIFEST_KEY):
                oldest_batch, entries = decode_manifest(manifest)
                self._db.executemany(
                    f"INSERT OR IGNORE INTO entries VALUES (?{', ?' * len(ManifestEntry._fields)})",
                    ((url_hash, *entry) for url_hash, entry in entries),
                )
            else:
                self.incomplete_before_us = max(self.incomplete_before_us, time_us)
        if sink.head.batch and oldest_batch != 1:  # log retention has deleted the first batches
            self.incomplete_before_us = max(self.incomplete_before_us, time_us)

    @property
    def is_complete(self) -> bool:
        """Whether every file that the stream has loaded has an entry."""
        return bool(self._session.sink.head.batch) and not self.incomplete_before_us

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> ManifestEntry | None:
        query = "SELECT * FROM entries WHERE url_hash = ?"
        entries = [
            ManifestEntry(*row[1:])
            for url in self._session.urls_of(key)
            for row in self._db.execute(query, (hash_url(url),))
        ]
        entry = max(entries, key=lambda entry: entry.last_batch, default=None)
        is_adopted = entry and not self._session.sink.head.batch
        return entry._replace(first_batch=0, last_batch=0) if entry and is_adopted else entry
