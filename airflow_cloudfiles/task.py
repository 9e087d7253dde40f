"""What the operator and the sensor share: a templated stream, its connections, and deferral."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from airflow.sdk import BaseOperator, Context, ObjectStoragePath
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.serde import allow_class

from airflow_cloudfiles.fields import TEMPLATE, refuse_secrets
from airflow_cloudfiles.hook import CloudFilesHook
from ingest_core import ConfigError, Decision, Duration, FiringRule, IngestError, Stream

type Location = str | os.PathLike[str] | ObjectStoragePath

_CONNECTIONS = ("storage_conn_id", "source_conn_id", "queue_conn_id")
_GRACE_SECONDS = 120

allow_class(Stream)  # so that a task can receive one through XCom


class StreamTask(BaseOperator):
    """
    :param stream: What to load. Text in its paths and options is templated.
    :param source: In place of the stream's, or of a stream. Templated.
    :param table: In place of the stream's, or of a stream. Templated.
    :param options: Laid over the stream's, under their own names or Auto Loader's. Templated.
    :param storage_conn_id: See `CloudFilesHook`, also for `source_conn_id` and `queue_conn_id`.
    :param min_files: Wait for this many files. With neither this nor `min_bytes`, for one.
    :param min_bytes: Wait for this size, such as `500m`. A queue tells no size.
    :param max_wait: Stop waiting when anything has waited this long.
    """

    template_fields: Sequence[str] = ("stream", "source", "table", "options", *_CONNECTIONS)
    template_fields_renderers = {"stream": "py", "options": "json"}  # noqa: RUF012

    def __init__(
        self,
        *,
        stream: Stream | None = None,
        source: Location | None = None,
        table: Location | None = None,
        options: Mapping[str, Any] | None = None,
        storage_conn_id: str | None = None,
        source_conn_id: str | None = None,
        queue_conn_id: str | None = None,
        min_files: int | None = FiringRule.min_files,
        min_bytes: int | str | None = FiringRule.min_bytes,
        max_wait: Duration | None = FiringRule.max_wait,
        **kwargs: Any,
    ) -> None:
        refuse_secrets(source, table, options)
        super().__init__(**kwargs)
        if stream is None and (source is None or table is None):
            raise ConfigError("CF_INVALID_OPTION", "Give a stream, or a source and a table.")
        self.stream = stream
        self.source = source
        self.table = table
        self.options = options
        self.storage_conn_id = storage_conn_id
        self.source_conn_id = source_conn_id
        self.queue_conn_id = queue_conn_id
        # A task fires once, so it has nothing to cool down from.
        self.rule = FiringRule(
            min_files=min_files, min_bytes=min_bytes, max_wait=max_wait, cool_down=0
        )

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        refuse_secrets(*map(kwargs.get, ("source", "table", "options")))
        return super().partial(**kwargs)

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: Any = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        # Airflow puts the values that a mapped task got from XCom in seen_oids: they are data.
        if not isinstance(content, Stream) or id(content) in (seen_oids or ()):
            field = super().render_template(content, context, jinja_env, seen_oids)
            if any(content is own for own in (self.source, self.table, self.options)):
                with failing_at_once():
                    refuse_secrets(field)
            return field
        rendered = {
            name: self.render_template(value, context, jinja_env, seen_oids)
            for name, value in content.to_dict().items()
            if isinstance(value, str | list) and TEMPLATE.search(str(value))
        }
        with failing_at_once():
            return content.with_options(rendered)

    def plain_stream(self) -> Stream:
        """The stream that the rendered fields describe, without the connections' credentials."""
        places = {"source": self.source, "table": self.table}
        given = {name: url_of(place) for name, place in places.items() if place is not None}
        if not isinstance(options := self.options or {}, Mapping):
            raise ConfigError("CF_INVALID_OPTION", "Invalid options: give a mapping.")
        if self.stream is None:
            return Stream.from_options(given.get("source", ""), given.get("table", ""), options)
        return self.stream.with_options({**options, **given})

    def connected_stream(self) -> Stream:
        return CloudFilesHook(**self._connections()).with_access(self.plain_stream())

    def _connections(self) -> dict[str, str | None]:
        paths = {"storage_conn_id": self.table, "source_conn_id": self.source}
        return {name: getattr(self, name) or _conn_id_of(paths.get(name)) for name in _CONNECTIONS}

    def check(self, memory: str | None = None) -> Decision:
        with failing_at_once():
            decision = self.rule.check(self.connected_stream(), memory)
        log = self.log.warning if decision.backlog.no_match_reason else self.log.info
        log("%s", decision.reason)
        return decision

    def defer_until_ready(
        self, memory: str | None, interval: float, timeout: float | None
    ) -> NoReturn:
        from airflow_cloudfiles.trigger import DeferredWait  # which is slow to import on a worker

        with failing_at_once():
            trigger = DeferredWait(
                stream=self.plain_stream(),
                poke_interval=interval,
                deadline=None if timeout is None else time.time() + timeout,
                memory=memory,
                **self.rule.to_dict(),
                **self._connections(),
            )
        # Airflow's own time-out is for when no triggerer runs. It applies no other while deferred.
        limits = [] if timeout is None else [timeout + _GRACE_SECONDS]
        limits += [self.execution_timeout.total_seconds()] if self.execution_timeout else []
        self.defer(
            trigger=trigger, method_name="execute_complete", timeout=min(limits, default=None)
        )

    def take_in(self, event: Mapping[str, Any]) -> None:
        if event["status"] != "error":
            self.log.info("%s", event["reason"])
            return
        message = f"The triggerer could not probe the stream. {event['reason']}"
        if self.plain_stream().has_secrets:
            message += " The stream's own secrets do not go there: put them in a connection."
        raise RuntimeError(message) if event["retryable"] else AirflowFailException(message)


def url_of(place: Location) -> str | os.PathLike[str]:
    if not isinstance(place, ObjectStoragePath):
        return place
    return place.path if place.protocol in ("", "file") else f"{place.protocol}://{place.path}"


def _conn_id_of(place: object) -> str | None:
    return place.conn_id if isinstance(place, ObjectStoragePath) else None


def payload_of(decision: Decision) -> dict[str, Any]:
    return {
        "status": "ready" if decision.fire else "timeout",
        "reason": decision.reason,
        "files": decision.backlog.files,
        "bytes": decision.backlog.bytes,
    }


@contextmanager
def failing_at_once() -> Iterator[None]:
    """Spend no retries on a failure that they would repeat, or would hide."""
    try:
        yield
    except IngestError as error:
        if error.retryable:
            raise
        raise AirflowFailException(str(error)) from None
