"""Read a Delta table's commits from its log, for the actions that deltalake does not expose."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import batched
from typing import Any
from urllib.parse import unquote

import msgspec

from ingest_core.errors import StorageError
from ingest_core.sinks.layout import TableFile
from ingest_core.storage import StateStore

APP_ID_PREFIX = "cloudfiles-ingest/"
MANIFEST_KEY = "cloudfiles-ingest.files"
"""In `commitInfo`, holds the manifest of a batch."""
SCHEMA_REWRITE_KEY = "cloudfiles-ingest.schemaRewrite"
"""In `commitInfo`, marks a rewrite that changes column types and keeps every row."""


class _FileAction(msgspec.Struct, rename="camel"):
    path: str
    data_change: bool = True
    size: int | None = None
    partition_values: dict[str, str | None] | None = None
    deletion_vector: Any = None

    def to_table_file(self) -> TableFile:
        return TableFile(unquote(self.path), self.size or 0, self.partition_values or {}, None)


class _Transaction(msgspec.Struct, rename="camel"):
    app_id: str
    version: int


class _Action(msgspec.Struct, rename="camel"):
    add: _FileAction | None = None
    remove: _FileAction | None = None
    txn: _Transaction | None = None
    commit_info: dict[str, Any] | None = None
    meta_data: msgspec.Raw = msgspec.Raw()


@dataclass
class LogEntry:
    """The actions of one table version."""

    version: int
    commit_info: dict[str, Any] = field(default_factory=dict)
    transactions: dict[str, int] = field(default_factory=dict)
    added: list[TableFile] = field(default_factory=list)
    removed: list[TableFile] = field(default_factory=list)
    removes_rows: bool = False
    """False for an append and for a compaction."""
    has_deletion_vectors: bool = False
    has_metadata: bool = False

    @property
    def is_external_change(self) -> bool:
        """Whether a writer other than a stream may have deleted or updated rows."""
        is_ours = SCHEMA_REWRITE_KEY in self.commit_info or any(
            app_id.startswith(APP_ID_PREFIX) for app_id in self.transactions
        )
        return self.removes_rows and not is_ours


def read_log_entry(store: StateStore, version: int) -> LogEntry | None:
    """Return None if log retention has deleted the entry."""
    key = f"_delta_log/{version:020d}.json"
    if (content := store.get(key)) is None:
        return None
    try:
        actions = msgspec.json.Decoder(_Action).decode_lines(content)
    except msgspec.DecodeError as error:
        raise StorageError(
            "CF_TABLE_ERROR",
            f"The Delta log entry {store.url(key)} cannot be parsed: {error}. "
            "Restore it from a backup, and run again.",
        ) from None
    entry = LogEntry(version)
    for action in actions:
        entry.commit_info |= action.commit_info or {}
        entry.has_metadata |= bool(action.meta_data)
        if action.txn:
            entry.transactions[action.txn.app_id] = action.txn.version
        if action.add:
            entry.added.append(action.add.to_table_file())
        if action.remove:
            entry.removed.append(action.remove.to_table_file())
            entry.removes_rows |= action.remove.data_change
        if file_action := action.add or action.remove:
            entry.has_deletion_vectors |= file_action.deletion_vector is not None
    return entry


def iter_log_backwards(
    store: StateStore, newest_version: int, oldest_version: int = 0
) -> Iterator[LogEntry]:
    """Yield entries from `newest_version` down. Stop early at the first one that has expired."""
    versions = range(newest_version, oldest_version - 1, -1)
    with ThreadPoolExecutor(store.read_concurrency) as threads:
        for group in batched(versions, store.read_concurrency, strict=False):
            for entry in threads.map(lambda version: read_log_entry(store, version), group):
                if entry is None:
                    return
                yield entry
