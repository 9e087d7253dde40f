"""What a `foreach_batch` function gets beside its rows."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self

from ingest_core.storage import StateStore
from ingest_core.storage.credentials import omit_empty_session_token

if TYPE_CHECKING:
    from deltalake import CommitProperties, DeltaTable

_ATTEMPTS = 30


class TargetGuard(Protocol):
    """Compares a target table's transactions with the stream's checkpoint."""

    def get_transactions(self, app_id: str) -> dict[str, int]: ...

    def has_batch(self, table: DeltaTable, app_id: str) -> bool: ...

    def register_target(self, url: str) -> None: ...


class MicroBatch(int):
    """A batch may come again after a failure, with the same `id` and the same rows.

    It is also that number, as Spark's `batch_id` is.
    """

    def __new__(cls, id: int, *_: object) -> Self:
        return super().__new__(cls, id)

    def __init__(
        self, id: int, app_id: str, open_table: Callable[[str], StateStore], guard: TargetGuard
    ) -> None:
        self.id = id
        """It rises, but not always by one."""
        self.app_id = app_id
        """Belongs to this checkpoint alone, so that a fresh one can count from 1 again."""
        self._open_table = open_table
        self._guard = guard
        self._appends = Counter[str]()

    @property
    def transaction(self) -> CommitProperties:
        """The `commit_properties` of one write of your own to a table that `is_in` has cleared."""
        return self._transaction(self.app_id)

    def is_in(self, table: DeltaTable) -> bool:
        """Write through this same object: deltalake then refuses if another run got in between.

        Raises `CheckpointError` if the table has batches that the checkpoint does not record.
        """
        return self._guard.has_batch(table, self.app_id)

    def append(self, table: str | os.PathLike[str], rows: Any, **options: Any) -> bool:
        """Add rows to a Delta table once, creating it and adding columns as needed.

        It uses the stream's storage options, and passes `options` to `write_deltalake`.
        False if an earlier call for this batch has done it.
        """
        import pyarrow as pa
        from deltalake import CommitProperties, DeltaTable, write_deltalake
        from deltalake.exceptions import CommitFailedError

        from ingest_core.sinks.truncation import check_not_truncated

        store, rows = self._open_table(os.fspath(table)), pa.table(rows)
        self._appends[store.root] += 1
        app_id = f"{self.app_id}/append-{self._appends[store.root]}"
        url = store.delta_url()
        has_own_access = bool(options.get("storage_options"))
        access = options.pop("storage_options", None) or store.delta_options()
        options = {"mode": "append", "schema_mode": "merge"} | options
        for tries_left in reversed(range(_ATTEMPTS)):
            try:
                with omit_empty_session_token(access) as credentials:
                    if not DeltaTable.is_deltatable(url, credentials):
                        # With retries, the loser of a race would replace the winner's table.
                        once = CommitProperties(max_commit_retries=0)
                        write_deltalake(
                            url,
                            rows[:0],
                            storage_options=credentials,
                            commit_properties=once,
                            **options,
                        )
                    target = DeltaTable(url, storage_options=credentials)
                if is_new := not self._guard.has_batch(target, app_id):
                    if options["schema_mode"] != "overwrite":
                        check_not_truncated(rows, pa.schema(target.schema().to_arrow()), store.root)
                    if not has_own_access:
                        self._guard.register_target(store.root)
                    once = self._transaction(app_id)
                    write_deltalake(target, rows, commit_properties=once, **options)
                break
            except CommitFailedError:
                if not tries_left:
                    raise
        return is_new

    def _transaction(self, app_id: str) -> CommitProperties:
        from deltalake import CommitProperties, Transaction

        versions = self._guard.get_transactions(app_id)
        return CommitProperties(app_transactions=[Transaction(*item) for item in versions.items()])

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (self.id,)
