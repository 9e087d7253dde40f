"""IAM policies: those that set-up attaches, and those that a user must grant."""

import json
from typing import Any

from ingest_core.discovery.queues.base import VENDOR
from ingest_core.options import Options
from ingest_core.storage import canonical, kind_of

_READ_QUEUE = "ChangeMessageVisibility DeleteMessage GetQueueAttributes ReceiveMessage"
_FIND_QUEUE = "GetQueueUrl ListQueueTags"
_MAKE_QUEUE = "CreateQueue DeleteQueue GetQueueAttributes SetQueueAttributes TagQueue UntagQueue"
_MAKE_TOPIC = """CreateTopic DeleteTopic ListSubscriptionsByTopic SetTopicAttributes Subscribe
    TagResource Unsubscribe"""
_MAKE_RULE = "DeleteRule PutRule PutTargets RemoveTargets TagResource"


def may_send(service: str, action: str, resource: str, sender: str) -> str:
    """Lets that one bucket, topic or rule send, and no other."""
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": f"{service}.amazonaws.com"},
        "Action": action,
        "Resource": resource,
        "Condition": {"ArnEquals": {"aws:SourceArn": sender}},
    }
    return json.dumps(_policy(statement))


def needed_permissions(
    options: Options, bucket: str, folder: str, partition: str
) -> dict[str, Any]:
    queues, whole = f"arn:{partition}:sqs:*:*:{VENDOR}-*", f"arn:{partition}:s3:::{bucket}"
    on_files = "GetObject" if options.clean_source == "OFF" else "DeleteObject GetObject"
    source = [_allow("s3", "ListBucket", whole), _allow("s3", on_files, f"{whole}/{folder}*")]
    if options.clean_source == "MOVE" and kind_of(str(options.move_destination)) == "s3":
        archive = canonical(str(options.move_destination)).replace(
            "s3://", f"arn:{partition}:s3:::", 1
        )
        source.append(_allow("s3", "ListBucket", archive.partition("/")[0]))
        source.append(_allow("s3", "AbortMultipartUpload GetObject PutObject", f"{archive}/*"))
    if options.queue_url:
        queue = f"arn:{partition}:sqs:*:" + ":".join(options.queue_url.split("/")[-2:])
        return {"run": _policy(*source, _allow("sqs", _READ_QUEUE, queue))}
    return {
        "run": _policy(*source, _allow("sqs", f"{_READ_QUEUE} {_FIND_QUEUE}", queues)),
        "set_up": _policy(
            _allow("s3", "GetBucketNotification ListBucket PutBucketNotification", whole),
            _allow("sqs", f"{_MAKE_QUEUE} {_FIND_QUEUE}", queues),
            _allow("sqs", "ListQueues", "*"),
            _allow("sns", _MAKE_TOPIC, f"arn:{partition}:sns:*:*:{VENDOR}-*"),
            _allow("events", _MAKE_RULE, f"arn:{partition}:events:*:*:rule/{VENDOR}-*"),
        ),
    }


def _allow(service: str, actions: str, resource: str) -> dict[str, Any]:
    named = sorted(f"{service}:{action}" for action in actions.split())
    return {"Effect": "Allow", "Action": named, "Resource": resource}


def _policy(*statements: dict[str, Any]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}
