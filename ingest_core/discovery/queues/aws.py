"""Set up S3 notifications: bucket to SNS topic to SQS queue, or bucket to EventBridge to queue.

S3 refuses two rules that overlap, so streams share a topic where one covers their prefix, and take
EventBridge where a rule that is not ours is in the way.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote_plus, unquote_plus, urlsplit

from ingest_core.discovery.queues.aws_policies import may_send, needed_permissions
from ingest_core.discovery.queues.base import VENDOR, Queue, Service, queue_name
from ingest_core.discovery.queues.sqs import SqsQueue
from ingest_core.errors import ConfigError
from ingest_core.options import Options
from ingest_core.results import Notifications
from ingest_core.storage import aws
from ingest_core.storage.s3 import S3Store

_RULE_KINDS = ("TopicConfigurations", "QueueConfigurations", "LambdaFunctionConfigurations")
_MOST_RULES = 100
_ATTEMPTS = 5
_ABSENT = re.compile("NonExistentQueue|QueueDoesNotExist|NotFound")
_QUEUE_SETTINGS = {
    "MessageRetentionPeriod": str(14 * 86_400),
    "VisibilityTimeout": "60",
    "SqsManagedSseEnabled": "true",
}


class AwsService(Service):
    source: S3Store

    def __init__(self, options: Options, source: S3Store) -> None:
        super().__init__(options, source)
        url = urlsplit(options.queue_url or "")
        if region := re.search(r"sqs[\w-]*\.([a-z]{2}(-[a-z]+)+-\d+)\.", url.netloc):
            self.access["region"] = region[1]
        self._endpoint = self.access.get("endpoint") or source.endpoint
        if self._endpoint == source.endpoint and aws.is_amazon(self._endpoint):
            self._endpoint = ""  # it serves S3 alone
        if options.queue_url and not (self._endpoint and aws.is_amazon(url.netloc)):
            self._endpoint = f"{url.scheme}://{url.netloc}"
        with self.doing("sign in"):
            self._session = aws.open_session(self.access)
            self._sqs = self._client("sqs")

    def _client(self, service: str) -> Any:
        endpoint = self.source.endpoint if service == "s3" else self._endpoint
        return aws.open_client(self._session, service, endpoint)

    def _find(self, stream_id: str) -> tuple[str | None, dict[str, str]]:
        """The stream's queue, and its tags."""
        with _if_there():
            url = self._sqs.get_queue_url(QueueName=queue_name(stream_id))["QueueUrl"]
            return url, self._sqs.list_queue_tags(QueueUrl=url).get("Tags", {})
        return None, {}

    def open(self, stream_id: str) -> Queue | None:
        with self.doing("open the queue"):
            if self.options.queue_url:
                return SqsQueue(self._sqs, self.options.queue_url, self.doing)
            url, tags = self._find(stream_id)
            if url is None or "ready" not in tags:
                return None
            queue = SqsQueue(self._sqs, url, self.doing)
            queue.set_up_at = float(tags["ready"])
            return queue

    def set_up(self, stream_id: str) -> None:
        with self.doing("set up notifications"):
            s3, sqs, name = self._client("s3"), self._sqs, queue_name(stream_id)
            rules = self._bucket_rules(s3)
            url, tags = self._find(stream_id)
            url = url or sqs.create_queue(QueueName=name, Attributes=_QUEUE_SETTINGS)["QueueUrl"]
            arn = self._arn(url)
            _, partition, _, region, account, _ = arn.split(":")
            topic, prefix = self._route(rules, tags.get("route"), f"{region}:{account}")
            service, resource = ("sns", topic) if topic else ("events", f"rule/{name}")
            sender = f"arn:{partition}:{service}:{region}:{account}:{resource}"
            # First, so that a tear-down finds whatever a set-up that was cut short had made.
            sqs.tag_queue(QueueUrl=url, Tags=self._tags() | {"route": sender})
            policy = may_send(service, "sqs:SendMessage", arn, sender)
            sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
            if topic:
                is_new = self._through_topic(s3, sender, prefix, arn)
            else:
                is_new = self._through_eventbridge(s3, name, arn)
            if is_new or "ready" not in tags:
                sqs.tag_queue(QueueUrl=url, Tags={"ready": f"{time.time():.3f}"})

    def _arn(self, url: str) -> str:
        reply = self._sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
        return str(reply["Attributes"]["QueueArn"])

    def _route(
        self, rules: dict[str, Any], before: str | None, owner: str
    ) -> tuple[str | None, str]:
        """The name and the prefix of the topic to use. None for EventBridge."""
        if before and ":events:" in before:
            return None, ""
        # Characters that S3 wants encoded are left to the subscription's filter.
        wanted = "" if self.options.use_managed_file_events else _plain(self.folder, r"[\w.-]")
        every = [rule for kind in _RULE_KINDS for rule in rules.get(kind, ())]
        taken = [
            (rule.get("TopicArn", ""), _prefix_of(rule))
            for rule in every
            if any("ObjectCreated" in event for event in rule["Events"])
        ]
        for topic, prefix in taken:
            name = self._topic_name(prefix)
            if topic.endswith(f":{owner}:{name}") and self.folder.startswith(prefix):
                return name, prefix
        overlaps = any(p.startswith(wanted) or wanted.startswith(p) for _, p in taken)
        return (None if overlaps or len(every) >= _MOST_RULES else self._topic_name(wanted)), wanted

    def _through_topic(self, s3: Any, topic: str, prefix: str, queue: str) -> bool:
        """True if the bucket had not been sending there."""
        sns, (_, partition, _, _, _, name) = self._client("sns"), topic.split(":")
        sns.create_topic(Name=name)
        tags = self._tags() | {"source": f"s3://{self.source.bucket}/{prefix}"[:250]}
        sns.tag_resource(ResourceArn=topic, Tags=_pairs(tags))
        policy = may_send("s3", "sns:Publish", topic, f"arn:{partition}:s3:::{self.source.bucket}")
        sns.set_topic_attributes(TopicArn=topic, AttributeName="Policy", AttributeValue=policy)
        settings = {"RawMessageDelivery": "true"}
        if own := _plain(self.folder, r"[\w.=-]"):
            spellings = sorted({own, quote_plus(own), quote_plus(own, "/")})
            keys = {"key": [{"prefix": spelling} for spelling in spellings]}
            settings["FilterPolicyScope"] = "MessageBody"
            settings["FilterPolicy"] = json.dumps({"Records": {"s3": {"object": keys}}})
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes=settings)
        rule: dict[str, Any] = {"Id": name, "TopicArn": topic, "Events": ["s3:ObjectCreated:*"]}
        if prefix:
            rule["Filter"] = {"Key": {"FilterRules": [{"Name": "prefix", "Value": prefix}]}}
        # The bucket's rules are replaced as a whole, so a rival's write may undo this one.
        for attempt in range(_ATTEMPTS):
            rules = self._bucket_rules(s3)
            topics = rules.setdefault("TopicConfigurations", [])
            if any(other["TopicArn"] == topic for other in topics):
                return attempt > 0
            topics.append(rule)
            self._write_rules(s3, rules)
            time.sleep(0.2 * attempt)
        return True

    def _through_eventbridge(self, s3: Any, name: str, queue: str) -> bool:
        self._require_own_bucket(s3, queue.split(":")[4])
        events = self._client("events")
        detail: dict[str, Any] = {"bucket": {"name": [self.source.bucket]}}
        if own := _plain(self.folder, r"[\w.=-]"):
            spellings = sorted({own, quote_plus(own, "/")})
            detail["object"] = {"key": [{"prefix": spelling} for spelling in spellings]}
        pattern = {"source": ["aws.s3"], "detail-type": ["Object Created"], "detail": detail}
        events.put_rule(Name=name, EventPattern=json.dumps(pattern), Tags=_pairs(self._tags()))
        reply = events.put_targets(Rule=name, Targets=[{"Id": VENDOR, "Arn": queue}])
        for failure in reply.get("FailedEntries", ()):
            raise RuntimeError(failure.get("ErrorMessage"))
        rules = self._bucket_rules(s3)
        if "EventBridgeConfiguration" in rules:
            return False
        self._write_rules(s3, rules | {"EventBridgeConfiguration": {}})
        return True

    def _require_own_bucket(self, s3: Any, account: str) -> None:
        """A bucket sends to the EventBridge of its own account alone."""
        try:
            s3.get_bucket_notification_configuration(
                Bucket=self.source.bucket, ExpectedBucketOwner=account
            )
        except Exception as error:
            if aws.error_code(error) != "AccessDenied":
                raise
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"{self.source.root} is in another account, and has a notification rule in the "
                "way of ours. Have its owner send events to a queue, and give that as queue_url.",
            ) from None

    def _bucket_rules(self, s3: Any) -> dict[str, Any]:
        reply = s3.get_bucket_notification_configuration(Bucket=self.source.bucket)
        return {key: value for key, value in reply.items() if key != "ResponseMetadata"}

    def _write_rules(self, s3: Any, rules: dict[str, Any]) -> None:
        # Validation would send a test event to everyone else's destination, and fail with theirs.
        s3.put_bucket_notification_configuration(
            Bucket=self.source.bucket,
            NotificationConfiguration=rules,
            SkipDestinationValidation=True,
        )

    def existing(self) -> list[Notifications]:
        found = []
        with self.doing("list notifications"):
            pages = self._sqs.get_paginator("list_queues").paginate(
                QueueNamePrefix=f"{VENDOR}-", PaginationConfig={"PageSize": 1000}
            )
            for url in (url for page in pages for url in page.get("QueueUrls", ())):
                stream_id = url.rpartition(f"{VENDOR}-")[2]
                _, tags = self._find(stream_id)
                if self._is_of_this_bucket(tags):
                    route = tags.get("route", "")
                    found.append(
                        Notifications(stream_id, tags["source"], url, route, "ready" in tags)
                    )
        return found

    def _is_of_this_bucket(self, tags: dict[str, str]) -> bool:
        here = f"{tags.get('source')}/".startswith(f"s3://{self.source.bucket}/")
        return here and tags.get("vendor") == VENDOR

    def tear_down(self, stream_id: str) -> list[str]:
        with self.doing("tear down notifications"):
            url, tags = self._find(stream_id)
            if url is None or (tags and not self._is_of_this_bucket(tags)):
                return []
            self._sqs.untag_queue(QueueUrl=url, TagKeys=["ready"])
            removed, route = [], tags.get("route", "")
            with _if_there():
                if ":events:" in route:
                    events, name = self._client("events"), queue_name(stream_id)
                    events.remove_targets(Rule=name, Ids=[VENDOR])
                    events.delete_rule(Name=name)
                    removed.append(route)
                elif route:
                    removed += self._leave_topic(route, self._arn(url))
            self._sqs.delete_queue(QueueUrl=url)
            return [*removed, url]

    def _leave_topic(self, topic: str, queue: str) -> list[str]:
        sns, s3 = self._client("sns"), self._client("s3")
        pages = sns.get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic)
        subscriptions = [item for page in pages for item in page["Subscriptions"]]
        own = [item["SubscriptionArn"] for item in subscriptions if item["Endpoint"] == queue]
        for subscription in own:
            sns.unsubscribe(SubscriptionArn=subscription)
        if len(own) < len(subscriptions):
            return own
        rules = self._bucket_rules(s3)
        topics = rules.get("TopicConfigurations", [])
        if (others := [rule for rule in topics if rule["TopicArn"] != topic]) != topics:
            self._write_rules(s3, rules | {"TopicConfigurations": others})
        sns.delete_topic(TopicArn=topic)
        return [*own, topic]

    def permissions(self) -> dict[str, Any]:
        return needed_permissions(
            self.options, self.source.bucket, self.folder, self._sqs.meta.partition
        )


@contextmanager
def _if_there() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _ABSENT.search(aws.error_code(error)):
            raise


def _plain(folder: str, character: str) -> str:
    """The leading folders whose names have only such characters."""
    match = re.match(rf"({character}+/)*", folder, re.ASCII)
    return match[0] if match else ""


def _prefix_of(rule: dict[str, Any]) -> str:
    filters = rule.get("Filter", {}).get("Key", {}).get("FilterRules", ())
    return next((unquote_plus(f["Value"]) for f in filters if f["Name"].lower() == "prefix"), "")


def _pairs(tags: dict[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
