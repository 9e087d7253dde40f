"""The public object."""

from __future__ import annotations

import dataclasses
import functools
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from ingest_core.errors import ConfigError
from ingest_core.operable import Cluster, Operable, crew_of, require
from ingest_core.operations.choice import Location, names_of
from ingest_core.options import (
    ACCESS_OPTIONS,
    DEFAULTS,
    FUNCTION_OPTIONS,
    OPTIONS,
    STICKY_OPTIONS,
    Function,
    by_own_names,
)
from ingest_core.results import (
    Backlog,
    Event,
    Notifications,
    Preview,
    RunResult,
    SchemaHistory,
    Status,
)
from ingest_core.storage.credentials import StorageOptions


class Stream(Operable):
    """Files in `source`, loaded into the Delta table at `table`, each exactly once.

    A stream is an immutable value, and building one does no I/O.
    """

    if not TYPE_CHECKING:  # type checkers keep the dataclass's own signature

        def __new__(cls, *args, **options):
            for name in options.keys() - OPTIONS.keys():
                [own] = by_own_names([(name, None)])
                raise ConfigError(
                    "CF_UNKNOWN_OPTION_KEYS_ERROR",
                    f"Write {name!r} as {own!r} here, or use Stream.from_options.",
                )
            return super().__new__(cls)

        @functools.wraps(Operable.__init__)
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            if options.keys() != OPTIONS.keys():  # dataclasses.replace passes every option
                self._mark_explicit(name for name, value in options.items() if value is not None)

    def _mark_explicit(self, names: Iterable[str]) -> None:
        """Distinguish a default value that the caller passed from an omitted option."""
        object.__setattr__(self, "reset_options", (*self.reset_options, *STICKY_OPTIONS & {*names}))
        self._normalize_reset_options()

    @classmethod
    def from_options(cls, source: Location, table: Location, options: Mapping[str, Any]) -> Self:
        """Build a stream from options under their Auto Loader names or their own."""
        return cls(**by_own_names([("source", source), ("table", table), *options.items()]))

    @classmethod
    def from_table(
        cls,
        table: Location,
        *,
        name: str = "default",
        checkpoint: Location | None = None,
        warehouse: Location | None = None,
        storage_options: Mapping[str, Any] | None = None,
        source_storage_options: Mapping[str, Any] | None = None,
        notification_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """The stream that feeds a table, as its checkpoint records it. This reads storage."""
        from ingest_core.engine import probes

        where = cls("-", table, name=name, checkpoint=checkpoint, warehouse=warehouse)
        where = where.with_storage_options(storage_options or {})
        recorded = probes.recorded_options(where)
        for option in recorded.keys() & FUNCTION_OPTIONS:
            recorded[option] = recorded[option] and Function(recorded[option], is_recorded=True)
        recorded.update(table=where.table, checkpoint=checkpoint)
        return cls(**recorded).with_storage_options(
            where.storage_options, source=source_storage_options, notifications=notification_options
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """The stream less its secrets. Supply those again with `with_storage_options`."""
        if self.filesystem is not None:
            raise ConfigError(
                "CF_INVALID_OPTION",
                "A filesystem object cannot be written as JSON. "
                "Give the source as a URL, with source_storage_options.",
            )
        return json.dumps(self.to_dict(), sort_keys=True)

    def serialize(self) -> dict[str, Any]:
        """Return the options without secrets. Airflow calls this to store the stream in XCom."""
        # Airflow also calls it to display a task's fields, so only `deserialize` may raise.
        filesystem = self.filesystem and {"filesystem": type(self.filesystem).__name__}
        return self.to_dict() | (filesystem or {})

    @classmethod
    def deserialize(cls, data: Mapping[str, Any], version: int = 0) -> Self:
        """Rebuild a stream from the result of `serialize`. Airflow passes `version`."""
        for name in data.keys() & {"filesystem", *FUNCTION_OPTIONS}:
            function = Function(data[name])
            if name == "filesystem" or not (function.is_query or function.has_import_path):
                remedy = (
                    "a URL as the source" if name == "filesystem" else "a module-level function"
                )
                raise ConfigError(
                    "CF_INVALID_OPTION",
                    f"The stream's {name} {data[name]} cannot be passed between tasks. "
                    f"Use {remedy}, or define the stream in the DAG file.",
                )
        return cls(**data)

    @property
    def has_secrets(self) -> bool:
        """Whether `to_json` leaves something out."""
        access = (StorageOptions(getattr(self, name)) for name in ACCESS_OPTIONS)
        return any(options.public() != options.given for options in access)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """A copy with these options, under either of their names, in place of its own."""
        changes = by_own_names(options.items())
        resets = Stream("-", "-", reset_options=changes.pop("reset_options", ()))
        changes = {name: DEFAULTS[name] for name in resets.reset_options} | changes
        stream = dataclasses.replace(self, **changes)
        stream._mark_explicit(changes)
        return stream

    def with_storage_options(
        self,
        storage_options: Mapping[str, Any],
        *,
        source: Mapping[str, Any] | None = None,
        notifications: Mapping[str, Any] | None = None,
    ) -> Self:
        """A copy with these laid over its own storage, source storage and notification options."""
        given = zip(ACCESS_OPTIONS, (storage_options, source, notifications), strict=True)
        changes: dict[str, Any] = {name: new for name, new in given if new}
        checked = dataclasses.replace(self, **changes)
        for name in changes:
            changes[name] = StorageOptions(getattr(self, name)) | getattr(checked, name)
        return dataclasses.replace(self, **changes)

    def run(
        self,
        *,
        workers: int | None = None,
        executor: Cluster | None = None,
        restart: bool = True,
        on_event: Callable[[Event], None] | None = None,
        files: Iterable[Location] | None = None,
        processing_time: timedelta | str | float | None = None,
        stop: threading.Event | None = None,
    ) -> RunResult:
        """Load what is in the source now, in micro-batches, then return.

        Any number of runs may overlap, and a run may be killed at any moment.

        Args:
            workers: How many processes read; 1 means this one. By default a small backlog is
                read in this process, and a large one on every core. With an `executor` it is how
                many tasks that runs at once, where it cannot tell.
            executor: Where to list, read and write: a Dask `Client`, the address of a Dask
                scheduler, or any `concurrent.futures.Executor`. This process commits.
            restart: Whether to carry on after a new column has been added to the schema. If
                false, `UnknownFieldException` is raised, and the next run carries on.
            on_event: Called, on this thread, after listing and after each batch and restart.
                Without it, those events go to the `ingest_core` logger.
            files: Paths or URLs in the source, or relative to it, in place of a listing.
            processing_time: Do not return, but begin again at this interval, until `stop` is set
                or, without that, until SIGINT or SIGTERM.
            stop: Once it is set, the run returns after the batch that it is on.

        Raises:
            FilesSetAsideError: Once, after loading the rest, if files were newly set aside.
            IngestError: For any other failure. Its `result` is what the run had committed.
        """
        from ingest_core.engine.journal import Journal
        from ingest_core.engine.run import Request, run

        with crew_of(workers, executor) as crew:
            request = Request(
                crew, restart, on_event, names_of(files), stop=stop or threading.Event()
            )
            if processing_time is None:
                return run(self, request, Journal())
            from ingest_core.engine.continuous import run_continuously

            return run_continuously(self, request, processing_time, is_stoppable=bool(stop))

    def dry_run(
        self, *, rows: int = 10, workers: int | None = None, executor: Cluster | None = None
    ) -> Preview:
        """What a run would make of the first 1,000 files or 50 GB that a listing finds waiting.

        Nothing is written, and no message is taken. `rows` is the size of the samples.
        """
        require(0, rows=rows)
        from ingest_core.engine.preview import preview

        with crew_of(workers, executor) as crew:
            return preview(self, rows, crew)

    def schema_history(self) -> SchemaHistory:
        """Each version of the schema, and the file that caused it."""
        from ingest_core.engine import schema_history

        return schema_history.history(self)

    def accept_columns(self, *columns: str) -> SchemaHistory:
        """Add columns that `failOnNewColumns` stopped at: all of them, or those named.

        A name may come with a type, as in `coupon STRING`, and need not then have been seen.
        """
        from ingest_core.engine import schema_history

        return schema_history.accept(self, columns)

    def revert_schema(self, version: int) -> SchemaHistory:
        """Take back what one version added or widened.

        If the table has the change, it is rewritten in one commit, and the values that no longer
        have a place are rescued.
        """
        from ingest_core.engine import publishing, schema_history

        history = schema_history.revert(self, version)
        publishing.publish(self)
        return history

    def backlog(self, *, stop_at: int | None = None, timeout: float | None = None) -> Backlog:
        """The depth of the queue, or a count of what a run would read. Changes nothing.

        Args:
            stop_at: Stop listing once this many files are found.
            timeout: Stop listing after this many seconds.
        """
        from ingest_core.engine import probes

        return probes.backlog(self, stop_at, timeout)

    def set_up_notifications(self) -> Notifications:
        """Give the stream a queue that its source sends events to. It can be repeated."""
        from ingest_core.engine import notifications

        return notifications.set_up(self)

    def list_notifications(self) -> list[Notifications]:
        """What has been set up for this and other streams on the source's bucket."""
        from ingest_core.engine import notifications

        return notifications.service_of(self).existing()

    def tear_down_notifications(self, stream_id: str | None = None) -> list[str]:
        """Remove what was set up for this stream, or for the one with that id, and name it."""
        from ingest_core.engine import notifications

        return notifications.tear_down(self, stream_id)

    def notification_permissions(self) -> dict[str, Any]:
        """What must be granted to `run`, and to `set_up`."""
        from ingest_core.engine import notifications

        return notifications.service_of(self).permissions()

    def status(self) -> Status:
        from ingest_core.engine import probes

        return probes.status(self)

    def __repr__(self) -> str:
        access = {name: getattr(self, name) for name in ACCESS_OPTIONS}
        shown = self.to_dict() | {name: options for name, options in access.items() if options}
        return f"Stream({', '.join(f'{name}={value!r}' for name, value in shown.items())})"
