import json

import pytest
from airflow.sdk import ObjectStoragePath

from airflow_cloudfiles import CloudFilesHook, CloudFilesIngestOperator
from ingest_core import ConfigError, Stream
from tests.support.clouds import ACCOUNT
from tests.support.feeds import SqsFeed
from tests.support.zones import ids


@pytest.fixture
def connect(monkeypatch):
    def connect(conn_type, login=None, password=None, host=None, **extra):
        name = f"c{len(made)}"
        made.append(name)
        fields = {"conn_type": conn_type, "login": login, "password": password, "host": host}
        monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(fields | {"extra": extra}))
        return name

    made = []
    return connect


def options_of(conn_id):
    return CloudFilesHook(conn_id).with_access(Stream("a", "b")).storage_options.given


@pytest.mark.slow
def test_aws_connection_assumes_its_role_and_reaches_each_service(s3, connect):
    feed = SqsFeed(s3)
    feed.land("a.json", ids(1))
    aws = connect(
        "aws",
        "id",
        "secret",
        endpoint_url="http://127.0.0.1:9",
        role_arn="arn:aws:iam::123456789012:role/loader",
        assume_role_kwargs={"ExternalId": "partner"},
        service_config={name: {"endpoint_url": s3.endpoint} for name in ("s3", "sqs", "sts")},
    )

    CloudFilesHook(aws).with_access(feed.stream(storage_options={})).run()

    assert (s3.ids(), feed.depth()) == ([1], 0)


@pytest.mark.parametrize("way", ["connection string", "password"])
@pytest.mark.sampled
def test_source_and_table_each_have_their_own_connection(azure, s3, connect, way):
    azure.land("a.json", ids(1))
    parts = dict(part.split("=", 1) for part in azure.connection_string.split(";") if part)
    wasb = connect("wasb", ACCOUNT, parts["AccountKey"], parts["BlobEndpoint"], sas_token="")
    if way == "connection string":
        wasb = connect("wasb", extra__wasb__connection_string=azure.connection_string)
    hook = CloudFilesHook(connect("aws", "id", "secret", endpoint_url=s3.endpoint), wasb)

    hook.with_access(Stream(azure.source, s3.table)).run()

    assert s3.ids() == [1]


def test_google_connection_reaches_its_bucket(gcs, connect, monkeypatch):
    gcs.land("a.json", ids(1))
    google = connect("google_cloud_platform", is_anonymous=True, project="test", num_retries=5)

    assert CloudFilesHook(google).with_access(gcs.stream()).run().rows == 1


def test_ways_to_sign_in_that_no_emulator_takes_become_the_right_options(connect):
    assert options_of(connect("adls", "app", "secret", "acme", tenant_id="t")) == {
        "azure_account_name": "acme",
        "azure_client_id": "app",
        "azure_client_secret": "secret",
        "azure_tenant_id": "t",
    }
    assert options_of(connect("wasb", sas_token="https://acme.blob.core.windows.net/?sig=1")) == {
        "azure_account_name": "acme",
        "azure_endpoint": "https://acme.blob.core.windows.net",
        "azure_sas_token": "sig=1",
    }
    assert options_of(connect("adls", "anyone", "sv=1&sig=2", "acme")) == {
        "azure_account_name": "acme",
        "azure_sas_token": "sv=1&sig=2",
    }
    assert options_of(connect("google_cloud_platform", keyfile_dict={"type": "x"})) == {
        "google_service_account_key": '{"type": "x"}'
    }
    assert options_of(connect("generic", host="h", port=22)) == {"port": 22}


@pytest.mark.parametrize(
    ("kind", "extra", "named"),
    [
        ("postgres", {}, "postgres"),
        ("aws", {"role_arn": "r", "assume_role_method": "assume_role_with_saml"}, "assume_role_"),
        ("aws", {"role_arn": "r", "assume_role_kwargs": {"Policy": "{}"}}, "Policy"),
        ("google_cloud_platform", {"impersonation_chain": "other"}, "impersonation_chain"),
    ],
)
def test_connection_that_would_sign_in_as_someone_else_is_refused(connect, kind, extra, named):
    with pytest.raises(ConfigError, match=named):
        options_of(connect(kind, **extra))


def test_source_connection_with_no_keys_gets_none_of_the_tables(connect):
    hook = CloudFilesHook(connect("aws", "id", "secret"), connect("aws"))

    assert dict(hook.with_access(Stream("s3://in/a", "s3://lake/a")).source_access("s3")) == {}


def test_storage_path_brings_its_connection(s3, connect):
    s3.land("a.json", ids(1))
    aws = connect("aws", "id", "secret", endpoint_url=s3.endpoint)
    source, table = (ObjectStoragePath(url, conn_id=aws) for url in (s3.source, s3.table))

    task = CloudFilesIngestOperator(task_id="load", source=source, table=table)

    assert (task.connected_stream().run().rows, task.outlets[0].uri) == (1, s3.table)
