"""An SQS queue of S3 events, sent directly, through SNS or through EventBridge."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote_plus

from ingest_core.discovery.queues.base import Guard, Message, Notice, Queue, reading
from ingest_core.storage.aws import error_code

_COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]


class SqsQueue(Queue):
    most_at_once = 10

    def __init__(self, client: Any, url: str, doing: Guard) -> None:
        self.name = url
        self.is_ordered = url.endswith(".fifo")
        self._client = client
        self._doing = doing
        names = [*_COUNTS, "MessageRetentionPeriod", "VisibilityTimeout"]
        found = client.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"]
        self._depth = sum(int(found.get(name, 0)) for name in _COUNTS)
        self.retention = float(found["MessageRetentionPeriod"])
        self.lease = min(max(int(found["VisibilityTimeout"]), 2), 600)

    def depth(self) -> int:
        return self._depth

    def receive(self) -> list[Message]:
        with self._doing("read the queue"):
            try:
                reply = self._client.receive_message(
                    QueueUrl=self.name,
                    MaxNumberOfMessages=self.most_at_once,
                    VisibilityTimeout=self.lease,
                    WaitTimeSeconds=1,  # without a wait, only some of the servers are asked
                    MessageSystemAttributeNames=["SentTimestamp"],
                )
            except Exception as error:
                if error_code(error) == "OverLimit":  # other runs hold all that may be held
                    return []
                raise
        return [
            Message(
                item["MessageId"],
                item["ReceiptHandle"],
                int(item.get("Attributes", {}).get("SentTimestamp", 0)) / 1000,
                reading(_notices, item["Body"]),
            )
            for item in reply.get("Messages", ())
        ]

    def delete(self, messages: Sequence[Message]) -> list[Message]:
        with self._doing("delete messages"):
            reply = self._client.delete_message_batch(
                QueueUrl=self.name, Entries=_entries(messages)
            )
        return [messages[int(failure["Id"])] for failure in reply.get("Failed", ())]

    def hide(self, messages: Sequence[Message], seconds: int) -> None:
        entries = _entries(messages, VisibilityTimeout=seconds)
        with self._doing("hide messages"):
            self._client.change_message_visibility_batch(QueueUrl=self.name, Entries=entries)


def _entries(messages: Sequence[Message], **more: int) -> list[dict[str, Any]]:
    return [{"Id": str(n), "ReceiptHandle": m.receipt, **more} for n, m in enumerate(messages)]


def _notices(body: str) -> list[Notice]:
    event = json.loads(body)
    if event.get("Type") == "Notification":
        event = json.loads(event["Message"])
    if event.get("Event") == "s3:TestEvent":
        return [Notice("test")]
    if "detail-type" not in event:
        return [_from_record(record) for record in event["Records"]]
    if event["detail-type"] != "Object Created":
        return [Notice("deleted" if event["detail-type"] == "Object Deleted" else "other")]
    bucket, file = event["detail"]["bucket"]["name"], event["detail"]["object"]
    etag = file.get("etag") or file.get("eTag", "")
    # AWS does not say whether EventBridge encodes keys.
    return [Notice("file", bucket, file["key"], etag, unquote_plus(file["key"]))]


def _from_record(record: dict[str, Any]) -> Notice:
    name = record["eventName"].removeprefix("s3:")
    if not name.startswith("ObjectCreated"):
        is_deletion = name.startswith(("ObjectRemoved", "LifecycleExpiration"))
        return Notice("deleted" if is_deletion else "other")
    bucket, file = record["s3"]["bucket"]["name"], record["s3"]["object"]
    return Notice("file", bucket, unquote_plus(file["key"]), file.get("eTag", ""))
