"""Check a `foreach_batch` target against the checkpoint before a batch is written or skipped."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import xxhash

from ingest_core.engine.existing_rows import (
    ALREADY_LOADED,
    TAKEOVER_ADVICE,
    skips_existing_rows_check,
)
from ingest_core.engine.foreign import check_not_loaded_by_spark
from ingest_core.engine.session import Session
from ingest_core.errors import CheckpointError
from ingest_core.ledger.records import Commit
from ingest_core.sinks.delta_log import APP_ID_PREFIX
from ingest_core.sinks.lineage_queries import iter_source_files

if TYPE_CHECKING:
    from deltalake import DeltaTable

_TARGETS_DIRECTORY = "targets"


def get_function_app_id(session: Session) -> str:
    return f"{APP_ID_PREFIX}{session.options.name}/{session.stream_id}"


def list_targets(session: Session) -> list[str]:
    """Return the URLs of the tables to which `MicroBatch.append` has written."""
    store, urls = session.checkpoint.store, []
    for name in store.names(_TARGETS_DIRECTORY):
        content = store.get(f"{_TARGETS_DIRECTORY}/{name}") or b""
        if name == xxhash.xxh3_64_hexdigest(content):
            urls.append(content.decode())
    return urls


class CheckpointGuard:
    """Each write records three transactions in its target.

    The batch and its attempt show whether the checkpoint is older than the target. The third is
    named after the source and holds the stream's id, which shows a checkpoint that was replaced.
    """

    def __init__(self, session: Session, batch: int, source_urls: Sequence[str]) -> None:
        self.refusal: CheckpointError | None = None
        """Kept so that the run fails with it, even if the function has caught it."""
        self._session = session
        self._batch = batch
        self._source_urls = source_urls
        source = f"{session.where}\0{session.options.path_glob_filter}".encode()
        self._source_app_id = f"{APP_ID_PREFIX}source-{xxhash.xxh3_64_hexdigest(source)}"
        self._stream_number = xxhash.xxh3_64_intdigest(session.stream_id.encode()) >> 1

    @cached_property
    def _attempt(self) -> int:
        ledger = self._session.ledger
        if ledger.head.batch == self._batch:
            return ledger.head.attempt
        return ledger.log.chain(self._batch - 1, ledger.head)[0][0].attempt

    def get_transactions(self, app_id: str) -> dict[str, int]:
        return {
            app_id: self._batch,
            f"{app_id}/attempt": self._attempt,
            self._source_app_id: self._stream_number,
        }

    def register_target(self, url: str) -> None:
        key = f"{_TARGETS_DIRECTORY}/{xxhash.xxh3_64_hexdigest(url.encode())}"
        if self._session.checkpoint.store.get(key) != url.encode():
            self._session.checkpoint.store.put(key, url.encode())

    def has_batch(self, table: DeltaTable, app_id: str) -> bool:
        """Raises `CheckpointError` if `table` has batches that the checkpoint does not know."""
        try:
            return self._has_batch(table, app_id)
        except CheckpointError as error:
            self.refusal = error
            raise

    def _has_batch(self, table: DeltaTable, app_id: str) -> bool:
        if not (batch := table.transaction_version(app_id)):
            self._check_first_write(table)
            return False
        if not self._is_in_history(batch, table.transaction_version(f"{app_id}/attempt")):
            self._raise_mismatch(
                "CF_CHECKPOINT_MISMATCH",
                f"{table.table_uri} has a batch {batch} that {self._session.checkpoint.store.root} "
                "does not record, as happens when an older backup of the checkpoint is restored. "
                "Writing would skip or duplicate rows. Restore the latest checkpoint, or",
            )
        return batch >= self._batch

    def _is_in_history(self, batch: int, attempt: int | None) -> bool:
        """`attempt` is None in a table that was last written under checkpoint format 3."""
        ledger = self._session.ledger
        if batch > ledger.head.batch:  # a racing run may be ahead
            self._session.sync()
        if batch > ledger.head.batch:
            return False
        return attempt is None or ledger.holds(Commit(batch, attempt)) is not False

    def _check_first_write(self, table: DeltaTable) -> None:
        stream_number = table.transaction_version(self._source_app_id)
        if stream_number == self._stream_number or skips_existing_rows_check(self._session):
            return
        check_not_loaded_by_spark(self._session, table.table_uri, table.history())
        if stream_number is not None or self._has_source_rows(table):
            self._raise_mismatch(
                ALREADY_LOADED,
                f"{table.table_uri} already has rows from {self._session.where}, but "
                f"{self._session.checkpoint.store.root} has no record of them. Writing would "
                "duplicate rows. Restore the checkpoint that loaded them, or",
            )

    def _has_source_rows(self, table: DeltaTable) -> bool:
        urls = set(self._source_urls)
        pages = iter_source_files(table, min(urls), max(urls)) if urls else ()
        return any(not urls.isdisjoint(page) for page in pages)

    def _raise_mismatch(self, code: str, message: str) -> NoReturn:
        raise CheckpointError(code, f"{message} delete this one and {TAKEOVER_ADVICE}")
