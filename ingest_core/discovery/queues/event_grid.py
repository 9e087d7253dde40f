"""Set up Azure notifications: a queue, and Event Grid subscriptions on the source's account.

An account has one system topic, which every subscription to it shares.
"""

import re
import time
from contextlib import suppress
from typing import Any

from ingest_core.discovery.queues.base import VENDOR, Queue, Service, queue_name
from ingest_core.errors import ConfigError, needs_extra
from ingest_core.options import Options
from ingest_core.results import Notifications
from ingest_core.storage.azure import AzureStore
from ingest_core.storage.azure_account import AzureAccount, find_queue_account_name
from ingest_core.storage.credentials import environment

with needs_extra("azure"):
    from azure.core.exceptions import ResourceExistsError, ResourceNotFoundError
    from azure.storage.queue import QueueServiceClient

    from ingest_core.discovery.queues.storage_queue import EVENT_TYPES, StorageQueue

_MANAGEMENT = "https://management.azure.com"
_DIRECTORY_RENAMED = "Microsoft.Storage.DirectoryRenamed"
_RENAMES_SUFFIX = "-renames"
_ACCOUNT_OPTION = re.compile(
    r"account_\w+|(access|master)_key|connection_string|endpoint|sas_\w+|skip_signature"
)


class AzureService(Service):
    source: AzureStore

    def __init__(self, options: Options, source: AzureStore) -> None:
        super().__init__(options, source)
        with self.doing("sign in"):
            self._account = self._open_queue_account()
            self._queues = QueueServiceClient(
                self._account.queue_url, **self._account.client_settings()
            )

    def _open_queue_account(self) -> AzureAccount:
        """`notification_options` may name another account: a premium one has no queues."""
        name = find_queue_account_name(self.own_access)
        if name in (None, self.source.account.name):
            return AzureAccount(self.source.host, self.access)
        options = {
            key: value
            for key, value in self.access.items()
            if key in self.own_access or not _ACCOUNT_OPTION.fullmatch(key)
        }
        return AzureAccount(f"{name}.{self.source.host.partition('.')[2]}", options)

    def open(self, stream_id: str) -> Queue | None:
        own = self.options.queue_name
        with self.doing("open the queue"), suppress(*(() if own else (ResourceNotFoundError,))):
            client = self._queues.get_queue_client(own or queue_name(stream_id))
            queue = StorageQueue(client, self.source.account.name or "", self.doing)
            return queue if own or queue.set_up_at else None
        return None

    def _event_grid(self) -> tuple[Any, str, str]:
        """Its subscriptions, and the resource ids of the source's account and the queue's."""
        with needs_extra("azure"):
            from azure.mgmt.eventgrid import EventGridManagementClient

        subscription = self.access.get("subscription_id") or environment("AZURE_SUBSCRIPTION_ID")
        group = self.access.get("resource_group")
        if not (subscription and group):
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"Setting up notifications for {self.source.root} takes the subscriptionId and "
                "resourceGroup of its account. Give those, or a queue of your own as queue_name.",
            )
        url = self.access.get("management_endpoint", _MANAGEMENT).rstrip("/")
        client = EventGridManagementClient(
            self._account.token_credential(),
            subscription,
            url,
            credential_scopes=[f"{url}/.default"],
        )
        template = (
            "/subscriptions/{}/resourceGroups/{}/providers/Microsoft.Storage/storageAccounts/{}"
        )
        queue_group = self.access.get("queue_resource_group", group)
        return (
            client.event_subscriptions,
            template.format(subscription, group, self.source.account.name),
            template.format(subscription, queue_group, self._account.name),
        )

    def _build_filters(self, name: str) -> dict[str, tuple[str, list[str]]]:
        """Return the path prefix and the event types of each event subscription, by its name.

        The subject of a directory renamed to be the source or its ancestor is shorter than the
        source's prefix. That takes a second subscription, since filters cannot be joined by OR.
        """
        file_event_types = [type_ for type_ in EVENT_TYPES if type_ != _DIRECTORY_RENAMED]
        return {
            name: (self.folder, file_event_types),
            name + _RENAMES_SUFFIX: (self.folder.partition("/")[0], [_DIRECTORY_RENAMED]),
        }

    def set_up(self, stream_id: str) -> None:
        with self.doing("set up notifications"):
            subscriptions, account, queue_account = self._event_grid()
            from azure.mgmt.eventgrid import models

            name = queue_name(stream_id)
            queue = self._queues.get_queue_client(name)
            # The names of metadata must be identifiers.
            tags = {re.sub(r"\W|^(?=\d)", "_", key): tag for key, tag in self._tags().items()}
            with suppress(ResourceExistsError):
                queue.create_queue(metadata=tags)
            destination = models.StorageQueueEventSubscriptionDestination(
                resource_id=queue_account, queue_name=name
            )
            container = f"/blobServices/default/containers/{self.source.bucket}"
            for subscription_name, (prefix, event_types) in self._build_filters(name).items():
                event_filter = models.EventSubscriptionFilter(
                    subject_begins_with=f"{container}/blobs/{prefix}",
                    included_event_types=event_types,
                    is_subject_case_sensitive=True,
                )
                subscription = models.EventSubscription(
                    destination=destination, filter=event_filter, labels=[VENDOR]
                )
                subscriptions.begin_create_or_update(
                    account, subscription_name, subscription
                ).result()
            before = queue.get_queue_properties().metadata or {}
            queue.set_queue_metadata({"cloudfiles_ready": f"{time.time():.3f}"} | before | tags)

    def existing(self) -> list[Notifications]:
        found = []
        with self.doing("list notifications"):
            for queue in self._queues.list_queues(f"{VENDOR}-", include_metadata=True):
                name, tags = str(queue.name), queue.metadata or {}
                container = re.match(r"\w+://([^/@]+)", tags.get("source", ""))
                if container and container[1] == self.source.bucket:
                    stream_id, route = name.removeprefix(f"{VENDOR}-"), f"Event Grid/{name}"
                    is_ready = "cloudfiles_ready" in tags
                    found.append(Notifications(stream_id, tags["source"], name, route, is_ready))
        return found

    def tear_down(self, stream_id: str) -> list[str]:
        removed = []
        for found in self.existing():
            if found.stream_id == stream_id:
                with self.doing("tear down notifications"):
                    subscriptions, account, _ = self._event_grid()
                    queue = self._queues.get_queue_client(found.queue)
                    queue.set_queue_metadata({"vendor": VENDOR, "source": found.source})
                    for name in self._build_filters(found.queue):
                        with suppress(ResourceNotFoundError):
                            subscriptions.begin_delete(account, name).result()
                    queue.delete_queue()
                    removed += [found.route, found.queue]
        return removed

    def permissions(self) -> dict[str, Any]:
        blobs = "Reader" if self.options.clean_source == "OFF" else "Contributor"
        # Keeping a message hidden is an update, which no narrower role allows.
        run = {
            "container": [f"Storage Blob Data {blobs}"],
            "queue": ["Storage Queue Data Contributor"],
        }
        if self.options.clean_source == "MOVE":
            run["archive"] = ["Storage Blob Data Contributor"]
        if self.options.queue_name:
            return {"run": run}
        roles = ["EventGrid EventSubscription Contributor", "Storage Queue Data Contributor"]
        # Event Grid asks for write access to the resource that it is to deliver to.
        return {
            "run": run,
            "set_up": {
                "account": [*roles, "Storage Account Contributor"],
                "container": ["Storage Blob Data Reader"],
            },
        }
