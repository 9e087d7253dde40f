"""The routes from S3 to SQS, and their set-up, on moto."""

import json

import boto3
import pytest

from ingest_core import ConfigError, Stream
from ingest_core.cli.main import execute
from tests.support.clock import later
from tests.support.zones import encode, ids

CREATED = ["s3:ObjectCreated:*"]


def client(zone, service):
    return boto3.client(service, endpoint_url=zone.endpoint)


def rules(zone):
    found = zone.client.get_bucket_notification_configuration(Bucket=zone.bucket)
    return {kind: value for kind, value in found.items() if kind != "ResponseMetadata"}


def configure(zone, **configuration):
    zone.client.put_bucket_notification_configuration(
        Bucket=zone.bucket, NotificationConfiguration=configuration
    )


def their_rule(feed, prefix):
    only = {"Key": {"FilterRules": [{"Name": "prefix", "Value": prefix}]}}
    configure(
        feed.zone,
        QueueConfigurations=[
            {"Id": "theirs", "QueueArn": feed.arn, "Events": CREATED, "Filter": only}
        ],
    )
    return rules(feed.zone)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["direct", "envelope", "raw", "eventbridge"])
def test_each_route_brings_odd_keys(sqs_feed, route):
    zone, queue = sqs_feed.zone, sqs_feed.arn
    stream = sqs_feed.started()
    if route == "direct":
        their_rule(sqs_feed, "in/")
    elif route == "eventbridge":
        events = client(zone, "events")
        pattern = {"detail": {"bucket": {"name": [zone.bucket]}}}
        events.put_rule(Name=zone.bucket, EventPattern=json.dumps(pattern))
        events.put_targets(Rule=zone.bucket, Targets=[{"Id": "q", "Arn": queue}])
        configure(zone, EventBridgeConfiguration={})
    else:
        sns = client(zone, "sns")
        topic = sns.create_topic(Name=zone.bucket)["TopicArn"]
        raw = {"RawMessageDelivery": str(route == "raw").lower()}
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes=raw)
        configure(zone, TopicConfigurations=[{"TopicArn": topic, "Events": CREATED}])
    urls = [zone.land(name, ids(1)) for name in ["day=07/q3 a+b.json", "x%20é.json"]]

    result = stream.run()

    assert zone.column("_source_file") == urls
    assert result.events.get("test", 0) == (route != "eventbridge")


@pytest.mark.slow
def test_eventbridge_key_is_tried_decoded_too(sqs_feed):
    stream = sqs_feed.started()
    sqs_feed.zone.land("a b=.json", ids(1))
    detail = {"bucket": {"name": sqs_feed.zone.bucket}, "object": {"key": "in/a+b%3D.json"}}
    sqs_feed.send(json.dumps({"detail-type": "Object Created", "detail": detail}))

    assert stream.run().files == 1


def test_first_run_sets_up_and_tear_down_leaves_what_was_there(sqs_feed):
    zone = sqs_feed.zone
    before = their_rule(sqs_feed, "other/")
    zone.land("old.json", ids(0))
    stream = zone.stream(use_notifications=True, resource_tags={"team": "data"})
    assert (stream.backlog().listing_due, stream.list_notifications()) == (True, [])

    stream.run()
    made = stream.set_up_notifications()
    zone.land("new.json", ids(1))

    assert (stream.backlog().files, stream.run().discovery) == (1, "notifications")
    assert (zone.ids(), stream.list_notifications()) == ([0, 1], [made])
    assert rules(zone)["QueueConfigurations"] == before["QueueConfigurations"]
    assert len(rules(zone)["TopicConfigurations"]) == 1
    assert sqs_feed.sqs.list_queue_tags(QueueUrl=made.queue)["Tags"]["team"] == "data"

    assert {made.queue, made.route} < set(stream.tear_down_notifications())
    assert (rules(zone), stream.list_notifications(), stream.tear_down_notifications()) == (
        before,
        [],
        [],
    )
    assert sqs_feed.depth() >= 1


def test_only_that_bucket_and_topic_may_send(s3):
    made = s3.stream().set_up_notifications()

    queue = client(s3, "sqs").get_queue_attributes(QueueUrl=made.queue, AttributeNames=["Policy"])
    topic = client(s3, "sns").get_topic_attributes(TopicArn=made.route)
    grants = [json.loads(found["Attributes"]["Policy"])["Statement"] for found in (queue, topic)]

    assert [(g["Action"], g["Condition"]["ArnEquals"]["aws:SourceArn"]) for [g] in grants] == [
        ("sqs:SendMessage", made.route),
        ("sns:Publish", f"arn:aws:s3:::{s3.bucket}"),
    ]


@pytest.mark.slow
def test_queue_that_was_set_up_anew_calls_for_a_listing(s3):
    stream = s3.stream(use_notifications=True)
    stream.run()
    stream.tear_down_notifications()
    s3.land("in-the-gap.json", ids(1))
    stream.set_up_notifications()

    assert stream.run().files == 1


@pytest.mark.slow
def test_set_up_that_a_rival_undid_is_mended_with_a_listing(s3, monkeypatch):
    stream = s3.stream(use_notifications=True)
    stream.run()
    configure(s3)
    s3.land("unannounced.json", ids(1))
    later(monkeypatch, minutes=11)

    assert stream.run().files == 1
    s3.land("announced.json", ids(2))
    assert (stream.run().discovery, s3.ids()) == ("notifications", [1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("option", ["use_managed_file_events", "use_notifications"])
def test_nested_streams_share_a_topic_until_the_last_goes(s3, option):
    outer = s3.stream(**{option: True})
    inner = s3.stream(**{option: True}, source=f"{s3.source}/k=v", table=f"{s3.root}/inner")
    outer.run(), inner.run()
    s3.land("k=v/a.json", ids(1))
    s3.land("b.json", ids(2))
    s3.write("elsewhere/c.json", encode(ids(3)))

    assert [outer.backlog().files, inner.backlog().files] == [2, 1]
    assert len(rules(s3)["TopicConfigurations"]) == 1
    outer.tear_down_notifications()
    s3.land("k=v/d.json", ids(4))
    assert inner.run().files == 2
    inner.tear_down_notifications()
    assert rules(s3) == {}


@pytest.mark.slow
def test_overlapping_rule_of_others_is_got_round_through_eventbridge(sqs_feed):
    zone = sqs_feed.zone
    before = their_rule(sqs_feed, "in/images/")
    stream = zone.stream(use_notifications=True)
    stream.run()
    zone.land("a.json", ids(1))

    assert (stream.run().discovery, zone.ids()) == ("notifications", [1])
    [made] = stream.list_notifications()
    assert made.route in stream.tear_down_notifications()
    assert rules(zone) == before
    assert made.stream_id not in str(client(zone, "events").list_rules())


def test_commands_set_up_list_and_remove_an_orphan(s3, capsys, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)

    def ingest(action, *more):
        assert execute(["notifications", action, s3.source, s3.table, "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)

    assert "sqs:CreateQueue" in str(ingest("setup", "--permissions")["set_up"])
    assert s3.keys("table") == []
    [made] = ingest("setup")["notifications"]
    s3.remove("table")
    assert ingest("list")["notifications"] == [made]
    assert made["queue"] in ingest("teardown", "--id", made["stream_id"])["removed"]


def test_own_queue_is_never_set_up_or_torn_down(sqs_feed):
    stream = sqs_feed.started()

    with pytest.raises(ConfigError, match="your own queue"):
        stream.set_up_notifications()
    assert (stream.tear_down_notifications(), sqs_feed.depth()) == ([], 0)
    assert list(stream.notification_permissions()) == ["run"]


def test_auto_loaders_names_are_taken(sqs_feed):
    zone = sqs_feed.zone
    theirs = {
        "cloudFiles.useNotifications": "true",
        "cloudFiles.queueUrl": sqs_feed.url,
        "cloudFiles.region": "us-east-1",
        "cloudFiles.awsAccessKey": "hush-id",
        "cloudFiles.awsSecretKey": "hush-key",
        "cloudFiles.backfillInterval": "interval 1 week",
        "cloudFiles.resourceTag.Team": "data",
    }
    stream = Stream.from_options(zone.source, zone.table, theirs).with_storage_options(
        zone.storage_options
    )
    stream.run()

    assert (
        stream.resource_tags
        == Stream.from_json(stream.to_json()).resource_tags
        == (("Team", "data"),)
    )


def test_topic_of_another_account_is_not_taken_for_ours(s3, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    role = {"role_arn": "arn:aws:iam::111111111111:role/dev", "sts_endpoint": s3.endpoint}
    first = s3.stream().set_up_notifications()

    second = s3.stream(name="dev", notification_options=role).set_up_notifications()

    assert ":sns:" in first.route
    assert ":events:us-east-1:111111111111:" in second.route
