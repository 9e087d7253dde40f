"""Set up GCS notifications: a topic that the bucket publishes to, and a subscription to that."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from ingest_core.discovery.queues.base import VENDOR, Queue, Service, queue_name
from ingest_core.errors import ConfigError, needs_extra
from ingest_core.options import Options
from ingest_core.results import Notifications
from ingest_core.storage.credentials import environment
from ingest_core.storage.gcs import GcsStore, google_credentials, open_bucket

with needs_extra("gcs"):
    from google.api_core import exceptions
    from google.auth.transport.requests import AuthorizedSession
    from google.cloud.pubsub_v1 import PublisherClient, SubscriberClient

    from ingest_core.discovery.queues.pubsub import Subscription

_MONITORING = "https://monitoring.googleapis.com"
_DEPTH = "pubsub.googleapis.com/subscription/num_undelivered_messages"
_PUBLISHER = "roles/pubsub.publisher"
_LONGEST_FILTERED = 200  # a filter may have 256 bytes in all


class GcsService(Service):
    source: GcsStore

    def __init__(self, options: Options, source: GcsStore) -> None:
        super().__init__(options, source)
        self._is_emulated = bool(environment("PUBSUB_EMULATOR_HOST"))
        with self.doing("sign in"):
            self._credentials, project = google_credentials(self.access, self._is_emulated)
            self._subscriber = SubscriberClient(credentials=self._credentials)
        self._project_id = (
            self.access.get("project_id") or environment("GOOGLE_CLOUD_PROJECT") or project
        )

    @property
    def _project(self) -> str:
        if not self._project_id:
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"Notifications for {self.source.root} need a project. Give projectId.",
            )
        return self._project_id

    def _path(self, kind: str, name: str) -> str:
        return name if name.startswith("projects/") else f"projects/{self._project}/{kind}/{name}"

    def open(self, stream_id: str) -> Queue | None:
        own = self.options.subscription
        path = self._path("subscriptions", own or queue_name(stream_id))
        with (
            self.doing("open the subscription"),
            suppress(*(() if own else (exceptions.NotFound,))),
        ):
            return Subscription(self._subscriber, path, self._count, self.doing)
        return None

    def _count(self, path: str) -> int | None:
        """Pub/Sub keeps no count. Cloud Monitoring does, a minute or two late."""
        url = self.access.get("monitoring_endpoint") or (not self._is_emulated and _MONITORING)
        if not url:
            return None
        _, project, _, name = path.split("/")
        now = datetime.now(UTC)
        query = {
            "filter": f'metric.type="{_DEPTH}" AND resource.labels.subscription_id="{name}"',
            "interval.startTime": (now - timedelta(minutes=10)).isoformat(),
            "interval.endTime": now.isoformat(),
        }
        signed: Any = AuthorizedSession
        with suppress(OSError, LookupError), signed(self._credentials) as session:
            reply = session.get(f"{url}/v3/projects/{project}/timeSeries", params=query, timeout=10)
            return int(reply.json()["timeSeries"][0]["points"][0]["value"]["int64Value"])
        return None

    def _bucket(self) -> Any:
        return open_bucket(self.source.bucket, self._credentials, self.source.endpoint)

    def set_up(self, stream_id: str) -> None:
        labels = dict(self.options.resource_tags) | {"vendor": VENDOR}
        path = self._path("subscriptions", queue_name(stream_id))
        with self.doing("set up notifications"):
            prefix = self._choose_rule_prefix(path)
            name = self._topic_name(prefix)
            topic = self._path("topics", name)
            bucket, publisher = self._bucket(), PublisherClient(credentials=self._credentials)
            is_sending = any(rule.topic_name == name for rule in self._own_rules())
            with suppress(exceptions.AlreadyExists):
                publisher.create_topic(request={"name": topic, "labels": labels})
            if not is_sending:
                self._let_publish(publisher, topic, bucket)
                bucket.notification(
                    name,
                    self._project_id,
                    event_types=["OBJECT_FINALIZE"],
                    blob_name_prefix=prefix or None,
                ).create()
            wanted = {
                "name": path,
                "topic": topic,
                "ack_deadline_seconds": 60,
                "expiration_policy": {},  # never; else it goes after a month of no runs
                "labels": labels | {"cloudfiles-ready": f"{time.time() * 1000:.0f}"},
            }
            if prefix != self.folder:
                start = self.folder.encode()[:_LONGEST_FILTERED].decode(errors="ignore")
                start = start.partition('"')[0].partition("\\")[0]
                wanted["filter"] = f'hasPrefix(attributes.objectId, "{start}")'
            with suppress(exceptions.AlreadyExists):
                self._subscriber.create_subscription(request=wanted)

    def _choose_rule_prefix(self, subscription_path: str) -> str:
        """A bucket allows 10 rules for an event type, so streams share one that has no prefix.

        A subscription cannot change its topic, so one that has a topic for its prefix keeps it.
        """
        with suppress(exceptions.NotFound):
            topic = self._subscriber.get_subscription(subscription=subscription_path).topic
            if topic == self._path("topics", self._topic_name(self.folder)):
                return self.folder
        return ""

    def _get_source_url(self, subscription_path: str, rule_prefix: str | None) -> str:
        prefix = rule_prefix or ""
        with suppress(exceptions.NotFound, exceptions.PermissionDenied):
            condition = self._subscriber.get_subscription(subscription=subscription_path).filter
            prefix = condition.partition('"')[2].partition('"')[0] or prefix
        return f"gs://{self.source.bucket}/{prefix}".rstrip("/")

    def _let_publish(self, publisher: Any, topic: str, bucket: Any) -> None:
        """The bucket's events are sent by the service agent of the project that owns it."""
        bucket.reload()
        agent = bucket.client.get_service_account_email(str(bucket.project_number))
        with suppress(*((exceptions.MethodNotImplemented,) if self._is_emulated else ())):
            policy = publisher.get_iam_policy(request={"resource": topic})
            policy.bindings.add(role=_PUBLISHER, members=[f"serviceAccount:{agent}"])
            publisher.set_iam_policy(request={"resource": topic, "policy": policy})

    def existing(self) -> list[Notifications]:
        found = []
        with self.doing("list notifications"):
            publisher = PublisherClient(credentials=self._credentials)
            for rule in self._own_rules():
                topic = f"projects/{rule.topic_project}/topics/{rule.topic_name}"
                with suppress(exceptions.NotFound):
                    for path in publisher.list_topic_subscriptions(topic=topic):
                        _, is_ours, stream_id = path.partition(f"/subscriptions/{VENDOR}-")
                        if is_ours:
                            source = self._get_source_url(path, rule.blob_name_prefix)
                            found.append(Notifications(stream_id, source, path, topic, True))
        return list(dict.fromkeys(found))  # racing set-ups may each have added the rule

    def _own_rules(self) -> list[Any]:
        project = self._project
        rules = (r for r in self._bucket().list_notifications() if r.topic_project == project)
        return [r for r in rules if r.topic_name == self._topic_name(r.blob_name_prefix or "")]

    def tear_down(self, stream_id: str) -> list[str]:
        removed, path = [], self._path("subscriptions", queue_name(stream_id))
        with self.doing("tear down notifications"):
            publisher = PublisherClient(credentials=self._credentials)
            topics = {self._topic_name(prefix) for prefix in ("", self.folder)}
            with suppress(exceptions.NotFound):
                topic = self._subscriber.get_subscription(subscription=path).topic
                topics.add(topic.rpartition("/")[2])
                self._subscriber.delete_subscription(subscription=path)
                removed.append(path)
            for name in sorted(topics):
                topic = self._path("topics", name)
                with suppress(exceptions.NotFound):
                    if not any(publisher.list_topic_subscriptions(topic=topic)):
                        for rule in self._own_rules():
                            if rule.topic_name == name:
                                rule.delete()
                        publisher.delete_topic(topic=topic)
                        removed.append(topic)
        return removed

    def permissions(self) -> dict[str, Any]:
        objects = ["storage.objects.get", "storage.objects.list"]
        run = {
            "bucket": objects + ["storage.objects.delete"] * (self.options.clean_source != "OFF"),
            "subscription": ["pubsub.subscriptions.consume", "pubsub.subscriptions.get"],
            "project": ["monitoring.timeSeries.list"],
        }
        if self.options.clean_source == "MOVE":
            run["archive"] = ["storage.objects.create", "storage.objects.get"]
        if self.options.subscription:
            return {"run": run}
        verbs = "attachSubscription create delete get getIamPolicy setIamPolicy"
        project = [f"pubsub.topics.{verb}" for verb in verbs.split()]
        project += [f"pubsub.subscriptions.{verb}" for verb in ("create", "delete", "get")]
        bucket = ["storage.buckets.get", "storage.buckets.update", "storage.objects.list"]
        return {
            "run": run,
            "set_up": {"bucket": bucket, "project": [*project, "resourcemanager.projects.get"]},
        }
