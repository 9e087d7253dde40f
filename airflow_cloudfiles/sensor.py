"""A task that waits for files."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

from airflow_cloudfiles.assets import Outlets
from airflow_cloudfiles.operator import CloudFilesIngestOperator
from airflow_cloudfiles.task import StreamTask, failing_at_once, payload_of
from ingest_core import Decision, IngestError

_MEMORY = "cloudfiles"


class CloudFilesSensor(StreamTask, BaseSensorOperator):
    """Wait until `ingest_core.FiringRule` says that a run is due. The XCom value gives the depth.

    It takes the arguments of `StreamTask` and of any sensor.

    :param deferrable: Wait in the triggerer.
    """

    ui_color = "#e6f1f2"

    def __init__(
        self,
        *,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = deferrable
        # To every sensor, this is the longest pause that exponential back-off may reach.
        self.max_wait = self._coerce_max_wait(self.rule.to_dict()["max_wait"])
        self._memory: Any = None

    def poke(self, context: Context) -> PokeReturnValue:
        if self.reschedule:
            self._memory = context["task_state_store"].get(_MEMORY)
        decision = self.check(self._memory) if self._memory else self._check_first(context)
        if self.reschedule and decision.memory != self._memory:
            context["task_state_store"].set(_MEMORY, decision.memory)
        self._memory = decision.memory
        return PokeReturnValue(decision.fire, payload_of(decision))

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        # A failure is left for the trigger to meet, since `soft_fail` is applied on resuming.
        with suppress(AirflowFailException, IngestError):
            if (decision := self._check_first(context)).fire:
                return payload_of(decision)
            self._memory = decision.memory
        return self.defer_until_ready(self._memory, self.poke_interval, self.timeout)

    def _check_first(self, context: Context) -> Decision:
        """The rule detects changes to the table only from its first probe on."""
        decision = self.check()
        if decision.fire or not (loaders := list(self._find_loaders(context))):
            return decision
        with failing_at_once():
            stream = self.connected_stream()
            status = stream.status()
        for loader in loaders:
            if Outlets(loader, stream, status, context).is_owed():
                reason = f"The table has changes that task {loader.task_id} has not announced."
                self.log.info("%s", reason)
                return dataclasses.replace(decision, fire=True, reason=reason)
        return decision

    def _find_loaders(self, context: Context) -> Iterator[CloudFilesIngestOperator]:
        """Yield the downstream tasks that load this stream and have outlets."""
        checkpoint = self.plain_stream().checkpoint_location
        for task in self.get_flat_relatives(upstream=False):
            if isinstance(task, CloudFilesIngestOperator) and task.outlets:
                try:
                    stream = self.render_template(task.plain_stream(), context)
                except Exception:  # its fields may depend on tasks that have not run yet
                    continue
                if stream.checkpoint_location == checkpoint:
                    yield task

    def execute_complete(self, context: Context, event: dict[str, Any]) -> dict[str, Any]:
        self.take_in(event)
        if event["status"] == "timeout":
            raise AirflowSensorTimeout(f"No run was due in {self.timeout:g} s. {event['reason']}")
        return event
