import pytest

from tests.support.feeds import LEASE, AzureFeed, PubSubFeed, SqsFeed
from tests.support.tiers import mark_slow


@pytest.fixture
def pubsub(pubsub_emulator, monkeypatch):
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", pubsub_emulator)
    monkeypatch.setattr("ingest_core.discovery.queues.pubsub.PULL_SECONDS", 1)


@pytest.fixture
def sqs_feed(s3):
    return SqsFeed(s3)


@pytest.fixture
def azure_feed(azure, monkeypatch):
    monkeypatch.setattr("ingest_core.discovery.queues.storage_queue.StorageQueue.lease", LEASE)
    return AzureFeed(azure)


@pytest.fixture
def gcs_feed(gcs, pubsub):
    return PubSubFeed(gcs)


# Azurite is the quickest of the three servers.
@pytest.fixture(params=["azure_feed", *mark_slow("sqs_feed", "gcs_feed")])
def feed(request):
    return request.getfixturevalue(request.param)
