"""An empty reply from a queue that still has messages does not end the run."""

import json

import pytest

from ingest_core.discovery.queues.sqs import SqsQueue
from tests.support.tiers import mark_slow
from tests.support.zones import ids


@pytest.mark.parametrize("is_depth_stale", [False, *mark_slow(True)])
@pytest.mark.slow
def test_one_run_drains_a_fifo_message_group(sqs_feed, monkeypatch, is_depth_stale):
    zone, sqs = sqs_feed.zone, sqs_feed.sqs
    attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
    url = sqs.create_queue(QueueName=f"{zone.bucket}.fifo", Attributes=attributes)["QueueUrl"]
    stream = sqs_feed.started(queue_url=url, fetch_parallelism=1)
    for index in range(21):
        zone.land(f"{index}.json", ids(index))
        detail = {"bucket": {"name": zone.bucket}, "object": {"key": f"in/{index}.json"}}
        body = json.dumps({"detail-type": "Object Created", "detail": detail})
        sqs.send_message(QueueUrl=url, MessageBody=body, MessageGroupId="files")
    if is_depth_stale:
        monkeypatch.setattr(SqsQueue, "depth", lambda _: 0)

    assert (stream.run().messages, zone.ids()) == (21, list(range(21)))


def test_empty_reply_is_retried_while_depth_remains(sqs_feed, monkeypatch):
    stream = sqs_feed.started(fetch_parallelism=1)
    sqs_feed.land("a.json", ids(1))
    empty_replies, receive = [[], []], SqsQueue.receive
    monkeypatch.setattr(
        SqsQueue, "receive", lambda queue: empty_replies.pop() if empty_replies else receive(queue)
    )

    assert (stream.run().files, sqs_feed.depth()) == (1, 0)


@pytest.mark.slow
def test_run_ends_when_another_consumer_holds_the_remaining_messages(sqs_feed):
    stream = sqs_feed.started(fetch_parallelism=1)
    sqs_feed.land("a.json", ids(1))
    sqs_feed.sqs.receive_message(QueueUrl=sqs_feed.url, VisibilityTimeout=600)

    assert (stream.run().messages, sqs_feed.depth()) == (0, 1)


@pytest.mark.slow
def test_early_empty_pubsub_reply_is_retried_when_depth_is_unknown(gcs_feed, monkeypatch):
    from google.cloud.pubsub_v1 import SubscriberClient, types

    stream = gcs_feed.started(fetch_parallelism=1)
    gcs_feed.land("a.json", ids(1))
    empty_replies, pull = [types.PullResponse()], SubscriberClient.pull

    def pull_after_empty_reply(client, **request):
        return empty_replies.pop() if empty_replies else pull(client, **request)

    monkeypatch.setattr(SubscriberClient, "pull", pull_after_empty_reply)

    assert (stream.run().files, empty_replies) == (1, [])
