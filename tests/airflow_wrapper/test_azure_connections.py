"""The endpoint and the identity that an Azure connection resolves to. No request is sent."""

import json

import pytest

from airflow_cloudfiles import CloudFilesHook
from ingest_core import ConfigError, Stream
from ingest_core.storage.azure_account import AzureAccount


@pytest.fixture
def resolve_account(monkeypatch):
    def resolve_account(url_host, **fields):
        monkeypatch.setenv("AIRFLOW_CONN_AZURE", json.dumps(fields))
        stream = CloudFilesHook("azure").with_access(Stream("az://container/in", "table"))
        return AzureAccount(url_host, stream.source_access("azure"))

    return resolve_account


@pytest.mark.parametrize(
    ("host", "url_account", "expected_url"),
    [
        ("lake.blob.core.windows.net", "landing", "https://landing.blob.core.windows.net"),
        ("http://127.0.0.1:9/lake", "landing", "https://landing.blob.core.windows.net"),
        ("http://127.0.0.1:9/lake", "lake", "http://127.0.0.1:9/lake"),
    ],
)
def test_host_is_used_only_for_its_own_account(resolve_account, host, url_account, expected_url):
    account = resolve_account(
        f"{url_account}.dfs.core.windows.net",
        conn_type="wasb",
        host=host,
        login="app",
        password="secret",
        extra={"tenant_id": "tenant"},
    )

    assert (account.name, account.blob_url) == (url_account, expected_url)


@pytest.mark.parametrize(
    ("extra", "expected_authority", "expected_domain"),
    [
        ({"cloud_environment": "AzureChinaCloud"}, "login.chinacloudapi.cn", "chinacloudapi.cn"),
        ({"client_secret_auth_config": {"authority": "127.0.0.1:9"}}, "127.0.0.1:9", "windows.net"),
    ],
)
def test_sovereign_authority_reaches_the_credential(
    resolve_account, monkeypatch, extra, expected_authority, expected_domain
):
    monkeypatch.setattr("azure.identity.ClientSecretCredential", lambda *_, **keywords: keywords)
    fields = {"conn_type": "azure", "host": "lake", "login": "app", "password": "secret"}

    account = resolve_account("", **fields, extra=extra | {"tenantId": "tenant"})

    assert account.identity == {"authority": expected_authority}
    assert account.blob_url == f"https://lake.blob.core.{expected_domain}"


def test_workload_identity_reaches_the_credential(resolve_account, monkeypatch):
    monkeypatch.setattr("azure.identity.DefaultAzureCredential", dict)
    extra = {"managed_identity_client_id": "client", "workload_identity_tenant_id": "tenant"}

    identity = resolve_account("", conn_type="adls", host="lake", extra=extra).identity

    assert identity["managed_identity_client_id"] == "client"
    assert identity["workload_identity_tenant_id"] == "tenant"


def test_unknown_cloud_environment_is_refused(resolve_account):
    with pytest.raises(ConfigError, match="cloud_environment"):
        resolve_account("", conn_type="azure", host="lake", extra={"cloud_environment": "Other"})
