"""An Azure Storage queue of Event Grid's blob events, in its own schema or as CloudEvents."""

import base64
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from azure.core.exceptions import HttpResponseError

from ingest_core.discovery.queues.base import Guard, Message, Notice, Queue, reading

EVENT_TYPES = {
    "Microsoft.Storage.BlobCreated": "file",
    "Microsoft.Storage.BlobRenamed": "file",
    "Microsoft.Storage.DirectoryRenamed": "folder",
}
_SUBJECT = re.compile(r"/blobServices/default/containers/([^/]+)/blobs/(.*)", re.DOTALL)
_STILL_EMPTY = ("CreateFile", "SftpCreate")
_MOST_RECEIVED = 32


class StorageQueue(Queue):
    most_at_once = 1
    retention = 7 * 86_400  # Event Grid's default; the queue itself has no such setting
    lease = 60

    def __init__(self, client: Any, account: str, doing: Guard) -> None:
        self.name = str(client.url).partition("?")[0]
        self._client = client
        self._account = account
        self._doing = doing
        properties = client.get_queue_properties()
        self._depth = int(properties.approximate_message_count)
        self.set_up_at = float(properties.metadata.get("cloudfiles_ready", 0))

    def depth(self) -> int:
        return self._depth

    def receive(self) -> list[Message]:
        with self._doing("read the queue"):
            pages = self._client.receive_messages(
                messages_per_page=_MOST_RECEIVED, visibility_timeout=self.lease
            ).by_page()
            return [
                Message(
                    item.id,
                    item.pop_receipt,
                    item.inserted_on.timestamp(),
                    reading(self._notices, item.content),
                )
                for item in next(pages, ())
            ]

    def delete(self, messages: Sequence[Message]) -> list[Message]:
        [message] = messages
        with self._doing("delete messages"):
            try:
                self._client.delete_message(message.id, message.receipt)
            except HttpResponseError as error:
                if error.status_code not in (400, 404):  # another reader has had it since
                    raise
                return [message]
        return []

    def hide(self, messages: Sequence[Message], seconds: int) -> None:
        [message] = messages
        with self._doing("hide messages"), suppress(HttpResponseError):
            reply = self._client.update_message(
                message.id, message.receipt, visibility_timeout=seconds
            )
            message.receipt = reply.pop_receipt

    def _notices(self, body: str) -> list[Notice]:
        events = json.loads(body if body.lstrip()[0] in "[{" else base64.b64decode(body))
        return list(map(self._notice, events if isinstance(events, list) else [events]))

    def _notice(self, event: dict[str, Any]) -> Notice:
        name = event.get("eventType") or event["type"]
        if name not in EVENT_TYPES or event["data"].get("api") in _STILL_EMPTY:
            is_test = name.endswith("ValidationEvent")
            return Notice("deleted" if name.endswith("Deleted") else "test" if is_test else "other")
        subject = _SUBJECT.fullmatch(event["subject"])
        if subject is None:
            return Notice("unreadable")
        sender = (event.get("topic") or event.get("source") or "").lower()
        is_ours = sender.partition("/storageaccounts/")[2] in ("", self._account.lower())
        container, etag = subject[1] if is_ours else "", event["data"].get("eTag", "")
        is_folder = EVENT_TYPES[name] == "folder"
        return Notice("folder" if is_folder else "file", container, subject[2], etag)
