"""The driver's handle on a Delta table: create it, add columns, and commit batches."""

import itertools
import json
import logging
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import deltalake
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from ingest_core.errors import IngestError, StorageError
from ingest_core.ledger.records import Commit
from ingest_core.schema.changes import Changes
from ingest_core.schema.merge import additions, overlay
from ingest_core.schema.types import Struct, struct_from_json, to_json, walk
from ingest_core.sinks import inventory, rewriting, rules
from ingest_core.sinks.delta_log import APP_ID_PREFIX, MANIFEST_KEY
from ingest_core.sinks.layout import PHYSICAL_NAME, DataFile, Layout, LiveFile, Removal, TableFile
from ingest_core.sinks.refusals import Refusals
from ingest_core.storage import StateStore
from ingest_core.storage.credentials import omit_empty_session_token
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS, raise_if_internal

_LOG = logging.getLogger(__name__)
_CONFLICTS = 30
_FAILURES = 3

Actions = list[AddAction | RemoveAction]


class DeltaSink:
    """`head` and `schema` are those of the version at which the next commit will be made.

    deltalake accepts a repeated transaction, but refuses a handle that has missed one. So a
    commit is safe exactly when `head` was read from the handle that makes it.
    """

    def __init__(self, store: StateStore, stream_name: str, partition_by: Sequence[str]) -> None:
        self.store = store
        self.version: int | None = None
        self.head = Commit()
        self.schema = Struct()
        self.added = 0
        """How many data files this handle has committed."""
        self.commit_versions: dict[Commit, range] = {}
        """For each batch that this handle has committed, the versions of which one holds it."""
        self._table: DeltaTable | None = None
        self._access: dict[str, str] = {}
        self._partition_by = tuple(partition_by)
        self.app_id = APP_ID_PREFIX + stream_name
        self.attempt_app_id = f"{self.app_id}/attempt"
        self._refusals = Refusals(store, self._partition_by)
        self._files: inventory.Inventory | None = None

    @property
    def id(self) -> str | None:
        return None if self._table is None else str(self._table.metadata().id)

    @property
    def table(self) -> DeltaTable:
        assert self._table is not None
        return self._table

    def _inventory(self) -> inventory.Inventory:
        if self._files is None or self._files.version != self.table.version():
            self._files = inventory.Inventory(self.table)
        return self._files

    def count_rows(self) -> int | None:
        """From the log alone. None if some writer left a file's count out of it."""
        if self._table is None:
            return None
        with self.doing("read"):
            is_counted = not self._inventory().actions.column("num_records").null_count
            return self._table.count() if is_counted else None

    def reopen(self) -> None:
        """Read the log again from storage. `refresh` does not notice an overwritten commit."""
        self._table = self._files = self.version = None
        self.refresh()

    def refresh(self, own_commit: Commit | None = None) -> None:
        with self.doing("read"):
            access = self.store.delta_options()
            if self._table is not None and access == self._access:
                self._table.update_incremental()
            else:
                try:
                    with omit_empty_session_token(access) as options:
                        self._table = DeltaTable(self.store.delta_url(), storage_options=options)
                except TableNotFoundError:
                    if self._table is None:
                        return
                    raise
                self._access = access
            version = self._table.version()
            if own_commit and version - 1 == self.version:
                self.head = own_commit  # which saves reading the log for it
            elif version != self.version:
                batch = self._table.transaction_version(self.app_id)
                attempt = batch and self._table.transaction_version(self.attempt_app_id)
                self.head = Commit(batch or 0, attempt or 0)
                self.schema = struct_from_json(json.loads(self._table.schema().to_json()))
            self.version = version
            _LOG.debug("Table is at version %d, batch %d", version, self.head.batch)

    def layout(self, columns: Struct) -> Layout | None:
        """How to write those columns. None if that cannot be known until the table has them."""
        if self._table is None:
            named = [columns.get(name) for name in self._partition_by]
            if all(f and isinstance(f.type, str) and f.type != "binary" for f in named):
                return Layout(columns, tuple(f.name for f in named if f))
            return None
        metadata = self._table.metadata()
        settings = metadata.configuration
        layout = Layout(
            self._with(columns),
            tuple(metadata.partition_columns),
            tuple(rules.checks(settings, self.schema)),
            settings.get("delta.columnMapping.mode", "none").lower() != "none",
            int(settings.get("delta.dataSkippingNumIndexedCols", Layout.indexed_columns)),
        )
        self._refusals.check(self._table, self.schema, layout, columns)
        if layout.mapped and any(PHYSICAL_NAME not in f.metadata for _, f in walk(layout.schema)):
            return None
        return layout

    def refuse_unpartitionable(self, columns: Struct) -> None:
        if self._table is None and self.layout(columns) is None:
            self._refusals.partitioning(columns)

    def provide(self, columns: Struct) -> bool:
        """See that the table exists and has those columns.

        False if another writer changed its columns first, which may change what is wanted.
        """
        before = self.schema
        for attempt in self._attempts():
            if self._table is not None and not additions(self.schema, columns):
                return True
            if self.schema != before:
                break
            with attempt:
                if self._table is None:
                    self._create(columns)
                else:
                    self._add_columns(self._table, columns)
            self.refresh()
        return False

    def _create(self, columns: Struct) -> None:
        self.refuse_unpartitionable(columns)
        layout = self.layout(columns)
        assert layout is not None
        _LOG.debug("Creating the table with %d columns", len(columns.fields))
        with omit_empty_session_token(self.store.delta_options()) as options:
            DeltaTable.create(
                self.store.delta_url(),
                deltalake.Schema.from_json(json.dumps(to_json(columns))),
                partition_by=list(layout.partition_by),
                storage_options=options,
                commit_properties=_once(),
            )

    def _add_columns(self, table: DeltaTable, columns: Struct) -> None:
        wanted = self._with(columns)
        changed = Struct(tuple(f for f in wanted.fields if f != self.schema.get(f.name)))
        _LOG.debug("Adding or extending %d columns of the table", len(changed.fields))
        table.alter.add_columns(
            [deltalake.Field.from_json(json.dumps(f)) for f in to_json(changed)["fields"]],
            commit_properties=_once(),
        )

    def commit(
        self,
        commit: Commit,
        files: Sequence[DataFile] = (),
        layout: Layout | None = None,
        removal: Removal | None = None,
        origin: str | None = None,
        manifest: str | None = None,
    ) -> bool:
        """Make a batch true, unless it has been or its files no longer suit the table.

        False may also mean that it went through unacknowledged: the ledger will tell.
        """
        transactions = [
            Transaction(self.app_id, commit.batch),
            Transaction(self.attempt_app_id, commit.attempt),
        ]
        # Other writers' DELETE and MERGE do not conflict with a blind append.
        metadata: dict[str, Any] = {"isBlindAppend": removal is None}
        metadata |= {self.app_id: origin} if origin else {}
        metadata |= {MANIFEST_KEY: manifest} if manifest else {}
        # deltalake's own retries stop at a removal of the same file, but not at a new file.
        retries = 0 if removal and removal.seen is not None else None
        properties = CommitProperties(metadata, retries, transactions)
        for attempt in self._attempts():
            if self.head.batch != commit.batch - 1 or (layout and not self.suits(layout)):
                break
            if removal and not self.allows(removal):
                break
            self._verify_files_exist(files)
            with attempt:
                self._append(_actions(files, removal.files if removal else ()), properties)
                first_version = (self.version or 0) + 1
                self.refresh(own_commit=commit)
                self.commit_versions[commit] = range(first_version, (self.version or 0) + 1)
                self.added += len(files)
                return True
            self.refresh()
        return self.head == commit

    def swap(self, old: list[LiveFile], new: Sequence[DataFile]) -> bool:
        """Put files in the place of others, which hold the same rows or are done with.

        False if some of those have gone, which this very commit may have seen to.
        """
        for attempt in self._attempts():
            if not self.allows(Removal(old), changes_rows=not new):
                break
            self._verify_files_exist(new)
            with attempt:
                self._append(_actions(new, old, changes_rows=not new), None)
                self.refresh()
                return True
            self.refresh()
        return False

    def _verify_files_exist(self, files: Sequence[DataFile]) -> None:
        """VACUUM with a short retention deletes data files that no commit names yet."""
        keys = [file.key for file in files]
        with ThreadPoolExecutor(self.store.read_concurrency) as threads:
            for key, found in zip(keys, threads.map(self.store.stat, keys), strict=True):
                if found is None:
                    raise StorageError(
                        "CF_DATA_FILE_DELETED",
                        f"The data file {self.store.url(key)} was deleted before its commit, "
                        "probably by a VACUUM with a short retention. That commit was not made. "
                        "Run again, and keep the retention longer than a run takes.",
                    )

    def discard(self, files: Sequence[TableFile]) -> None:
        """Only for files that no reader needs. One that is left behind harms none."""
        with suppress(StorageError):
            for file in files:
                self.store.delete(file.key)

    def _append(self, actions: Actions, properties: CommitProperties | None) -> None:
        table = self.table
        partition_by = table.metadata().partition_columns
        _LOG.debug("Committing %d file actions on version %s", len(actions), self.version)
        table.create_write_transaction(
            actions, "append", table.schema(), partition_by, commit_properties=properties
        )

    def suits(self, layout: Layout) -> bool:
        is_reshaped = Changes.between(self.schema, layout.schema)
        return not is_reshaped and self.layout(layout.schema) == layout

    def allows(self, removal: Removal, changes_rows: bool = True) -> bool:
        live = self.live_keys()
        is_current = removal.seen in (None, live) and all(f.key in live for f in removal.files)
        return is_current and not self.obstacles(changes_rows)

    def obstacles(self, changes_rows: bool = True) -> list[str]:
        with self.doing("read"):
            return [*rewriting.obstacles(self.table, changes_rows), *self._inventory().obstacles]

    def own_layout(self) -> Layout:
        layout = self.layout(self.schema)
        assert layout is not None
        return layout

    def origin(self) -> str | None:
        """What the stream's latest commit said of it, if the log still has one."""
        return next(filter(None, (c.get(self.app_id) for c in self.commits())), None)

    def origins(self) -> Iterator[str]:
        """The same of every stream, for each commit."""
        return (
            said for c in self.commits() for key, said in c.items() if key.startswith(APP_ID_PREFIX)
        )

    def commits(self) -> Iterator[dict[str, Any]]:
        """What the log says of each, newest first, read as they are asked for."""
        with self.doing("read"):
            yield from self._table.history() if self._table else ()

    def set_properties(self, properties: Mapping[str, str]) -> None:
        """`comment` is the table's description."""
        others = dict(properties)
        comment = others.pop("comment", None)
        for attempt in self._attempts():
            metadata, alter = self.table.metadata(), self.table.alter
            with attempt:
                if comment not in (None, metadata.description):
                    alter.set_table_description(str(comment), commit_properties=_once())
                elif not others.items() <= metadata.configuration.items():
                    alter.set_table_properties(others, False, commit_properties=_once())
                else:
                    return
            self.refresh()

    def layout_to_rewrite(self, columns: Struct) -> Layout:
        """For files that have just those columns. Refuses a table that cannot be rewritten so."""
        layout = self.own_layout()
        with self.doing("read"):
            rewriting.refuse_obstacles(
                self.table, self.obstacles(), layout, columns, self.store.root
            )
        return replace(layout, schema=columns)

    def live_keys(self) -> frozenset[str]:
        with self.doing("read"):
            return self._inventory().keys

    def live_files(self, bounded: Sequence[str] = ()) -> dict[str, LiveFile]:
        """In the order in which they were written, with the bounds of the columns named."""
        layout = self.own_layout()
        with self.doing("read"):
            return inventory.live_files(self._inventory().actions, layout, bounded)

    def replace(self, files: Sequence[DataFile], columns: Struct) -> bool:
        """Make these all of the table, if nothing has been committed since `refresh`."""
        self._verify_files_exist(files)
        with self.doing("write"), suppress(CommitFailedError):
            return rewriting.overwrite(self.table, _actions(files), columns)
        return False

    def _attempts(self) -> Iterator[AbstractContextManager[None]]:
        """Guards for one try each. They swallow conflicts and a few failures, then give up."""
        failures = 0

        @contextmanager
        def attempt(number: int) -> Iterator[None]:
            nonlocal failures
            with self.doing("write"):
                try:
                    yield
                except (IngestError, *PROGRAMMING_ERRORS):
                    raise
                except Exception as error:
                    _LOG.debug("Table write attempt %d failed: %s", number, type(error).__name__)
                    failures += not isinstance(error, CommitFailedError)
                    if failures == _FAILURES or number == _CONFLICTS:
                        raise
                    time.sleep(random.uniform(0, 0.02 * number))

        return map(attempt, itertools.count())

    def _with(self, columns: Struct) -> Struct:
        # The rows already in the table have no value for a new column.
        nullable = Struct(tuple(replace(f, nullable=True) for f in columns.fields))
        return overlay(self.schema, nullable, self._refusals.type)

    @contextmanager
    def doing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except IngestError:
            raise
        except Exception as error:  # deltalake raises bare exceptions too
            rules.refuse_unreadable(error, self.store.root)
            raise_if_internal(error, self.store.options)
            raise StorageError(
                "CF_TABLE_ERROR",
                f"Could not {verb} the Delta table at {self.store.root}: "
                f"{self.store.describe(error)}. Nothing is lost: mend that and run again.",
            ) from None


def _once() -> CommitProperties:
    """For metadata: with retries, the loser of a race would overwrite what the winner wrote."""
    return CommitProperties(max_commit_retries=0)


def _actions(
    added: Sequence[DataFile], removed: Sequence[LiveFile] = (), changes_rows: bool = True
) -> Actions:
    now = time.time_ns() // 10**6
    return [
        # The log keeps no order, so the times do.
        *(
            AddAction(f.key, f.size, f.partition_values, at, changes_rows, f.statistics)
            for at, f in enumerate(added, now)
        ),
        *(RemoveAction(f.key, changes_rows, now, f.size, f.partition_values) for f in removed),
    ]
