"""A task that is one run of a stream."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import AssetAlias, Context, ObjectStoragePath
from airflow.sdk.exceptions import AirflowSkipException

from airflow_cloudfiles.assets import Outlets, table_asset
from airflow_cloudfiles.fields import TEMPLATE
from airflow_cloudfiles.joins import find_join
from airflow_cloudfiles.task import StreamTask, failing_at_once, url_of
from airflow_cloudfiles.unfinished import Mark
from ingest_core import Duration, Event, IngestError, RunResult, Status, Stream, seconds_of

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors.base import OperatorLineage


class _Stop(BaseException):
    """Nothing in a run takes it for a fault of a file or a store."""


class CloudFilesIngestOperator(StreamTask):
    """Load the files that are there now, and return the run's figures as the XCom value.

    Retries and overlapping runs are safe. Unless `outlets` are given, the table is the outlet.
    It also takes the arguments of `StreamTask`.

    :param workers: How many processes read. Unless set, it suits the backlog.
    :param scheduler: The address of a Dask scheduler, whose workers then read. It is templated.
    :param skip_if_nothing_new: Skip, and so run nothing downstream, if the table has no new rows.
    :param deferrable: First wait in the triggerer until a run is due.
    :param poke_interval: Seconds between probes, when waiting.
    :param wait_timeout: After waiting this long, load whatever is there.
    """

    template_fields: Sequence[str] = (*StreamTask.template_fields, "scheduler")
    ui_color = "#d6ecf7"

    def __init__(
        self,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        skip_if_nothing_new: bool = True,
        deferrable: bool = False,
        poke_interval: float = 30,
        wait_timeout: Duration | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.workers = workers
        self.scheduler = scheduler
        self.skip_if_nothing_new = skip_if_nothing_new
        self.deferrable = deferrable
        self.poke_interval = poke_interval
        self.wait_timeout = (
            None if wait_timeout is None else seconds_of("wait_timeout", wait_timeout)
        )
        if kwargs.get("outlets") is None and not self.outlets:
            self.outlets = [self._default_outlet()]
        self._is_loading = self._is_killed = False
        self._result: RunResult | None = None
        self._status: Status | None = None

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        mapped = super().partial(**kwargs)
        arguments = mapped.kwargs
        if kwargs.get("outlets") is None and not arguments.get("outlets") and arguments["dag"]:
            arguments["outlets"] = [AssetAlias(f"{arguments['dag'].dag_id}.{arguments['task_id']}")]
        return mapped

    def _default_outlet(self) -> Any:
        table = self.table
        if table is None and isinstance(self.stream, Stream):  # it may be another task's output
            table = self.stream.table
        if isinstance(table, str | os.PathLike | ObjectStoragePath):
            url = str(url_of(table))
            if not TEMPLATE.search(url):
                return table_asset(url)
        return AssetAlias(f"{self.dag_id}.{self.task_id}")  # the table is known only at run time

    def execute(self, context: Context) -> dict[str, Any]:
        if self.deferrable and not (decision := self.check()).fire:
            with failing_at_once():
                stream = self.connected_stream()
                is_owed = Outlets(self, stream, stream.status(), context).is_owed()
            if not is_owed:
                Mark(stream, context).remove()
                self.defer_until_ready(decision.memory, self.poke_interval, self.wait_timeout)
        return self._load(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> dict[str, Any]:
        self.take_in(event)
        return self._load(context)

    def _load(self, context: Context) -> dict[str, Any]:
        with failing_at_once():
            stream = self.connected_stream()
            mark = Mark(stream, context)
            self._result = result = self._run(stream, mark)
            self._status = stream.status()
        outlets = Outlets(self, stream, self._status, context)
        complete = functools.partial(mark.complete, self._status.revision)
        if result.rows or not self.skip_if_nothing_new or outlets.is_owed():
            outlets.describe(result)
        elif join := find_join(self, is_mapped=context["ti"].map_index not in (None, -1)):
            self.log.info("Nothing is announced, but to skip would skip %s too.", join)
            self.outlets = []
        else:
            complete()
            raise AirflowSkipException(result.no_match_reason or "The table has no new rows.")
        self.on_success_callback = [complete, *self.on_success_callback]
        return result.to_dict()

    def _run(self, stream: Stream, mark: Mark) -> RunResult:
        def on_event(event: Event) -> None:
            self._log(event)
            self._is_loading = False  # a stop must not cut a message to the supervisor in two
            mark.renew()
            self._go_on()

        mark.renew()
        try:
            try:
                self._go_on()
                result = self._work(stream, on_event)
            finally:
                self._is_loading = False
        except _Stop:
            raise RuntimeError("The task was stopped. The next run carries on from here.") from None
        except IngestError as error:
            if error.result and error.result.files:
                self._result = error.result
                self._log(error.result)
            raise
        if result.no_match_reason:
            self.log.warning("%s", result)
        else:
            self._log(result)
        return result

    def _work(self, stream: Stream, on_event: Callable[[Event], None]) -> RunResult:
        return stream.run(workers=self.workers, executor=self.scheduler or None, on_event=on_event)

    def _log(self, event: object) -> None:
        self.log.info("%s", event)

    def _go_on(self) -> None:
        self._is_loading = True
        if self._is_killed:
            raise _Stop

    def on_kill(self) -> None:
        # Airflow calls this from its signal handler, so the exception lands in the run.
        self._is_killed = True
        if self._is_loading:
            self._is_loading = False
            raise _Stop

    def get_openlineage_facets_on_start(self) -> OperatorLineage[Any, Any]:
        from airflow_cloudfiles.lineage import lineage

        return lineage(self.plain_stream(), self._result, self._status)

    def get_openlineage_facets_on_complete(
        self, task_instance: object
    ) -> OperatorLineage[Any, Any]:
        return self.get_openlineage_facets_on_start()
