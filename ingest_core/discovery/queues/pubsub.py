"""A Pub/Sub subscription to the events of a GCS bucket."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from google.api_core import exceptions, retry

from ingest_core.discovery.queues.base import Guard, Message, Notice, Queue, reading

PULL_SECONDS = 5.0
"""A pull on an empty subscription waits for as long as it is let."""
_MAX_PULLS = 5
_PASSING = (
    exceptions.Aborted,
    exceptions.InternalServerError,
    exceptions.ResourceExhausted,
    exceptions.ServiceUnavailable,
    exceptions.Unknown,
)
_RETRY = retry.Retry(retry.if_exception_type(*_PASSING), timeout=120)


class Subscription(Queue):
    most_at_once = 1_000
    retention = 7 * 86_400
    lease = 10

    def __init__(
        self, client: Any, path: str, count: Callable[[str], int | None], doing: Guard
    ) -> None:
        self.name = path
        self._client = client
        self._count = count
        self._doing = doing
        with suppress(exceptions.PermissionDenied):  # the Subscriber role may not look at these
            found = client.get_subscription(subscription=path)
            self.lease = found.ack_deadline_seconds or self.lease
            self.is_ordered = found.enable_message_ordering
            if found.message_retention_duration:
                self.retention = found.message_retention_duration.total_seconds()
            self.set_up_at = int(found.labels.get("cloudfiles-ready", 0)) / 1000

    def depth(self) -> int | None:
        return self._count(self.name)

    def receive(self) -> list[Message]:
        """Pub/Sub may reply with no messages though it has some, so an early reply is retried."""
        deadline = time.monotonic() + PULL_SECONDS
        for _ in range(_MAX_PULLS):
            timeout = deadline - time.monotonic()
            if timeout > PULL_SECONDS / 10 and (messages := self._pull_messages(timeout)):
                return messages
        return []

    def _pull_messages(self, timeout: float) -> list[Message]:
        with self._doing("read the subscription"), suppress(exceptions.DeadlineExceeded):
            reply = self._client.pull(
                subscription=self.name,
                max_messages=self.most_at_once,
                timeout=timeout,
                retry=_RETRY,
            )
            return [
                Message(
                    item.message.message_id,
                    item.ack_id,
                    item.message.publish_time.timestamp(),
                    reading(_notices, dict(item.message.attributes)),
                )
                for item in reply.received_messages
            ]
        return []

    def delete(self, messages: Sequence[Message]) -> list[Message]:
        with self._doing("acknowledge messages"):
            try:
                receipts = [message.receipt for message in messages]
                self._client.acknowledge(subscription=self.name, ack_ids=receipts, retry=_RETRY)
            except exceptions.InvalidArgument:  # with exactly-once delivery, a lease ran out
                return list(messages)
        return []

    def hide(self, messages: Sequence[Message], seconds: int) -> None:
        with self._doing("hide messages"):
            self._client.modify_ack_deadline(
                subscription=self.name,
                ack_ids=[message.receipt for message in messages],
                ack_deadline_seconds=seconds,
            )


def _notices(attributes: Mapping[str, str]) -> list[Notice]:
    name = attributes["eventType"]
    if name != "OBJECT_FINALIZE":
        return [Notice("deleted" if name in ("OBJECT_DELETE", "OBJECT_ARCHIVE") else "other")]
    generation = attributes.get("objectGeneration", "")
    return [Notice("file", attributes["bucketId"], attributes["objectId"], generation)]
