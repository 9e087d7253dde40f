"""A zone with a queue of the user's own, on each cloud.

moto sends real events. Azurite and the GCS emulator send none, so theirs are written here, in the
shapes that the clouds document.
"""

import base64
import json
import uuid
from urllib.parse import quote_plus

import boto3

from tests.support.clouds import ACCOUNT

LEASE = 2
ACCOUNT_ID = (
    f"/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/{ACCOUNT}"
)


class Feed:
    def land(self, name, content):
        url = self.zone.land(name, content)
        self.announce(f"in/{name}")
        return url

    def stream(self, **options):
        return self.zone.stream(**self.options | options)

    def started(self, **options):
        """A stream that has made its first listing."""
        stream = self.stream(**options)
        assert stream.run().discovery == "listing"
        return stream


class SqsFeed(Feed):
    def __init__(self, zone):
        self.zone = zone
        self.sqs = boto3.client("sqs", endpoint_url=zone.endpoint)
        settings = {"VisibilityTimeout": str(LEASE)}
        self.url = self.sqs.create_queue(QueueName=zone.bucket, Attributes=settings)["QueueUrl"]
        self.arn = f"arn:aws:sqs:us-east-1:123456789012:{zone.bucket}"
        self.options = {"queue_url": self.url}

    def send(self, body):
        self.sqs.send_message(QueueUrl=self.url, MessageBody=body)

    def announce(self, path, bucket=None, deleted=False, time="2020-01-01T00:00:00.000Z", etag=""):
        s3 = {
            "bucket": {"name": bucket or self.zone.bucket},
            "object": {"key": quote_plus(path, "/"), "eTag": etag},
        }
        name = "ObjectRemoved:Delete" if deleted else "ObjectCreated:Put"
        self.send(json.dumps({"Records": [{"eventName": name, "eventTime": time, "s3": s3}]}))

    def depth(self):
        found = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])
        return sum(int(n) for name, n in found["Attributes"].items() if "NumberOf" in name)

    def visible(self):
        reply = self.sqs.receive_message(QueueUrl=self.url, VisibilityTimeout=0)
        return bool(reply.get("Messages"))


class AzureFeed(Feed):
    def __init__(self, zone, name=None):
        from azure.storage.queue import QueueClient

        self.zone = zone
        self.queue = QueueClient.from_connection_string(zone.connection_string, name or zone.bucket)
        if not name:
            self.queue.create_queue()
        access = {"connection_string": zone.connection_string}
        self.options = {"queue_name": zone.bucket, "notification_options": access}

    def send(self, body):
        self.queue.send_message(body)

    def event(self, path, name="BlobCreated", api="PutBlob", bucket=None):
        container = bucket or self.zone.bucket
        return {
            "topic": ACCOUNT_ID,
            "subject": f"/blobServices/default/containers/{container}/blobs/{path}",
            "eventType": f"Microsoft.Storage.{name}",
            "eventTime": "2020-01-01T00:00:00.0000000Z",
            "data": {"api": api},
        }

    def announce(self, path, bucket=None, deleted=False):
        event = self.event(path, "BlobDeleted" if deleted else "BlobCreated", bucket=bucket)
        self.send(base64.b64encode(json.dumps(event).encode()).decode())

    def depth(self):
        return self.queue.get_queue_properties().approximate_message_count

    def visible(self):
        return bool(self.queue.peek_messages())


class PubSubFeed(Feed):
    def __init__(self, zone, topic=None):
        from google.cloud import pubsub_v1

        self.zone = zone
        self.publisher, self.subscriber = pubsub_v1.PublisherClient(), pubsub_v1.SubscriberClient()
        name = f"t{uuid.uuid4().hex}"
        self.topic, self.path = (
            topic or f"projects/test/topics/{name}",
            f"projects/test/subscriptions/{name}",
        )
        if not topic:
            self.publisher.create_topic(name=self.topic)
            self.subscriber.create_subscription(name=self.path, topic=self.topic)
        self.options = {"subscription": self.path}

    def send(self, body, **attributes):
        self.publisher.publish(self.topic, body.encode(), **attributes).result()

    def announce(self, path, bucket=None, deleted=False):
        name = "OBJECT_DELETE" if deleted else "OBJECT_FINALIZE"
        self.send("", eventType=name, bucketId=bucket or self.zone.bucket, objectId=path)

    def depth(self):
        """Of those that are not hidden: Pub/Sub tells of no others."""
        from google.api_core.exceptions import DeadlineExceeded

        try:
            reply = self.subscriber.pull(subscription=self.path, max_messages=100, timeout=0.5)
        except DeadlineExceeded:
            return 0
        if receipts := [item.ack_id for item in reply.received_messages]:
            self.subscriber.modify_ack_deadline(
                subscription=self.path, ack_ids=receipts, ack_deadline_seconds=0
            )
        return len(receipts)

    def visible(self):
        return bool(self.depth())
