"""Queues, topics and subscriptions are on emulators. Event Grid and bucket rules are mocks."""

import json
import ssl
import subprocess
from contextlib import contextmanager

import pytest

from ingest_core import ConfigError
from tests.support.clouds import ACCOUNT
from tests.support.feeds import ACCOUNT_ID, AzureFeed, PubSubFeed
from tests.support.proxy import proxy
from tests.support.zones import ids


@pytest.fixture
def event_grid(tmp_path, monkeypatch):
    """Its options, and its subscriptions by id. Azure's client sends tokens only over TLS."""
    pem = tmp_path / "loopback.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True
    )
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    subscriptions = {}

    def rule(method, path):
        def answer(body):
            name = "/" + path.partition("?")[0].lstrip("/")
            if method == "DELETE":
                return subscriptions.pop(name, {})
            subscriptions[name] = json.loads(body)["properties"]
            return {"properties": {"provisioningState": "Succeeded"}}

        return "create" if method == "PUT" else "answer", answer

    with proxy("", rule, tls) as mock:
        where = {"management_endpoint": mock["endpoint"], "subscription_id": "s"}
        yield where | {"resource_group": "g", "bearer_token": "token"}, subscriptions


def test_azure_set_up_is_repeatable_and_torn_down(azure, event_grid):
    access, subscriptions = event_grid
    access["connection_string"] = azure.connection_string
    stream = azure.stream(use_notifications=True, notification_options=access)
    stream.run()
    made = stream.set_up_notifications()
    [(name, subscription), _] = subscriptions.items()
    queue = subscription["destination"]["properties"]["queueName"]
    AzureFeed(azure, queue).land("a.json", ids(1))

    assert name == f"{ACCOUNT_ID}/providers/Microsoft.EventGrid/eventSubscriptions/{queue}"
    assert subscription["filter"]["subjectBeginsWith"].endswith(f"/{azure.bucket}/blobs/in/")
    assert (stream.run().discovery, azure.ids()) == ("notifications", [1])
    assert [found.stream_id for found in stream.list_notifications()] == [made.stream_id]
    assert queue in stream.tear_down_notifications()
    assert (subscriptions, stream.list_notifications()) == ({}, [])


def test_azure_set_up_says_what_it_lacks(azure):
    access = {"connection_string": azure.connection_string}

    with pytest.raises(ConfigError, match="subscriptionId and resourceGroup"):
        azure.run(use_notifications=True, notification_options=access)
    assert ACCOUNT not in str(azure.stream().notification_permissions())


@contextmanager
def bucket_rules(gcs):
    rules = {
        "theirs": {"id": "theirs", "topic": "//pubsub.googleapis.com/projects/another/topics/top"}
    }

    def rule(method, path):
        def answer(body):
            if "serviceAccount" in path:
                return {"email_address": "agent@example.com"}
            if method == "POST":
                name = str(len(rules))
                rules[name] = json.loads(body) | {"id": name}
                return rules[name]
            if method == "DELETE":
                return rules.pop(path.partition("?")[0].rpartition("/")[2])
            return {"items": list(rules.values())}

        return (
            ("answer", answer)
            if "notificationConfigs" in path or "serviceAccount" in path
            else None
        )

    with proxy(gcs.endpoint, rule) as options:
        yield options, rules


@pytest.mark.parametrize("option", ["use_notifications", "use_managed_file_events"])
@pytest.mark.sampled
def test_gcs_set_up_is_repeatable_and_torn_down(gcs, pubsub, option):
    with bucket_rules(gcs) as (through, rules):
        options = {option: True, "source_storage_options": through}
        options["notification_options"] = {"project_id": "test-project"}
        outer = gcs.stream(**options)
        inner = gcs.stream(**options, source=f"{gcs.source}/x", table=f"{gcs.table}2")
        outer.run(), inner.run()
        PubSubFeed(gcs, outer.set_up_notifications().route).land("a.json", ids(1))

        assert [rule.get("object_name_prefix") for rule in rules.values()] == [None, None]
        assert (outer.run().discovery, gcs.ids()) == ("notifications", [1])
        assert len(outer.list_notifications()) == 2
        inner.tear_down_notifications()
        assert (len(rules), len(outer.list_notifications())) == (2, 1)
        outer.tear_down_notifications()
        assert (list(rules), outer.list_notifications()) == (["theirs"], [])


def test_gcs_streams_beyond_the_rule_limit_share_one_rule(gcs, pubsub):
    with bucket_rules(gcs) as (through, rules):
        options = {"use_notifications": True, "source_storage_options": through}
        options["notification_options"] = {"project_id": "test-project"}
        sources = [f"{gcs.source}/{index:02}" for index in range(11)]
        for index, source in enumerate(sources):
            stream = gcs.stream(**options, source=source, table=f"{gcs.table}{index}")
            stream.set_up_notifications()

        assert len(rules.keys() - {"theirs"}) == 1
        assert sorted(found.source for found in stream.list_notifications()) == sources


@pytest.mark.slow
def test_gcs_subscription_with_a_topic_for_its_prefix_keeps_that_topic(gcs, pubsub, monkeypatch):
    with bucket_rules(gcs) as (through, rules):
        stream = gcs.stream(
            use_notifications=True,
            source_storage_options=through,
            notification_options={"project_id": "test-project"},
        )
        with monkeypatch.context() as patch:
            method = "ingest_core.discovery.queues.gcs.GcsService._choose_rule_prefix"
            patch.setattr(method, lambda *_: "in/")
            route = stream.set_up_notifications().route

        assert stream.set_up_notifications().route == route
        assert [rule.get("object_name_prefix") for rule in rules.values()] == [None, "in/"]


@pytest.mark.parametrize("directory", ["in", "in/a", "in/a/b", "in/a/b/c"])
@pytest.mark.sampled
def test_azure_directory_renamed_to_contain_source_files_is_loaded(azure, event_grid, directory):
    access, subscriptions = event_grid
    access["connection_string"] = azure.connection_string
    stream = azure.stream(
        source=f"{azure.source}/a/b", use_notifications=True, notification_options=access
    )
    stream.run()
    feed = AzureFeed(azure, stream.list_notifications()[0].queue)
    azure.land("a/b/c/1.json", ids(1))
    event = feed.event(directory, "DirectoryRenamed", "RenameDirectory")
    for event_filter in (subscription["filter"] for subscription in subscriptions.values()):
        is_included = event["eventType"] in event_filter["includedEventTypes"]
        if is_included and event["subject"].startswith(event_filter["subjectBeginsWith"]):
            feed.send(json.dumps(event))

    assert (stream.run().events, azure.ids()) == ({"folder": 1}, [1])


def test_azure_queue_in_another_account_receives_the_events_of_the_source(azure, event_grid):
    """Azurite has one account, which holds the queue. A public container acts as `premium`."""
    access, subscriptions = event_grid
    access |= {"connection_string": azure.connection_string, "queue_resource_group": "queues"}
    azure.client.set_container_access_policy({}, public_access="container")
    stream = azure.stream(
        source=f"abfss://{azure.bucket}@premium.dfs.core.windows.net/in",
        source_storage_options={"endpoint": f"{azure.endpoint}/{ACCOUNT}", "skip_signature": True},
        use_notifications=True,
        notification_options=access,
    )
    stream.run()
    feed = AzureFeed(azure, stream.list_notifications()[0].queue)
    azure.land("a.json", ids(1))
    source_account_id = ACCOUNT_ID.replace(ACCOUNT, "premium")
    feed.send(json.dumps(feed.event("in/a.json") | {"topic": source_account_id}))

    assert (stream.run().events, azure.ids()) == ({"file": 1}, [1])
    for name, subscription in subscriptions.items():
        assert name.startswith(f"{source_account_id}/")
        queue_account_id = subscription["destination"]["properties"]["resourceId"]
        assert queue_account_id == ACCOUNT_ID.replace("/g/", "/queues/")
