"""Requests use the region, host, headers and operations that each service accepts."""

import http.server
import re
import subprocess

import pytest

from ingest_core import Stream
from tests.support.clouds import ACCOUNT
from tests.support.proxy import proxy
from tests.support.zones import ids


@pytest.fixture
def request_headers(monkeypatch):
    """The headers of each request that reaches a proxy."""
    headers, parse_request = [], http.server.BaseHTTPRequestHandler.parse_request

    def record_request(handler):
        is_parsed = parse_request(handler)
        headers.append(handler.headers)
        return is_parsed

    monkeypatch.setattr(http.server.BaseHTTPRequestHandler, "parse_request", record_request)
    return headers


@pytest.fixture
def write_aws_config(tmp_path, monkeypatch):
    def write_aws_config(text):
        (tmp_path / "config").write_text(text)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.delenv("AWS_REGION")
        monkeypatch.delenv("AWS_DEFAULT_REGION")

    return write_aws_config


@pytest.mark.parametrize("keys", [{}, {"access_key_id": "given", "secret_access_key": "secret"}])
def test_region_of_the_config_file_applies_to_static_keys(
    s3, write_aws_config, request_headers, keys
):
    s3.land("a.json", ids(1))
    write_aws_config("[default]\nregion = eu-west-2\n")

    with proxy(s3.endpoint, lambda *_: None) as options:
        assert s3.run(storage_options=options | keys).rows == 1

    scopes = (re.search(r"/([\w-]+)/s3/", headers["Authorization"]) for headers in request_headers)
    assert {scope[1] for scope in scopes} == {"eu-west-2"}


def test_endpoint_of_the_config_file_applies_to_environment_keys(write_aws_config):
    write_aws_config("[default]\nendpoint_url = http://127.0.0.1:9\n")

    store = Stream("s3://bucket/in", "table").open_source("s3://bucket/in")

    assert store.delta_options()["aws_endpoint"] == "http://127.0.0.1:9"


@pytest.mark.parametrize(
    ("environment_token", "keys"),
    [("", {}), ("other-token", {"access_key_id": "given", "secret_access_key": "secret"})],
)
@pytest.mark.sampled
def test_keys_without_a_session_token_send_no_token_header(
    s3, request_headers, monkeypatch, environment_token, keys
):
    s3.land("a.json", ids(1))
    s3.land("b.json", ids(2))
    monkeypatch.setenv("AWS_SESSION_TOKEN", environment_token)

    with proxy(s3.endpoint, lambda *_: None) as options:
        stream = s3.stream(storage_options=options | keys, max_files_per_trigger=1)
        assert (stream.run().rows, stream.optimize().files_joined) == (2, 2)
        s3.run(
            storage_options=options | keys,
            table=f"{s3.table}2",
            foreach_batch=lambda rows, batch: batch.append(f"{s3.table}2", rows),
        )

    assert {headers["x-amz-security-token"] for headers in request_headers} == {None}
    assert subprocess.getoutput("printenv AWS_SESSION_TOKEN") == environment_token


@pytest.mark.parametrize(
    ("options", "expected_endpoint"),
    [
        ({}, "https://s3.cn-north-1.amazonaws.com.cn"),
        ({"virtual_hosted_style_request": True}, "https://bucket.s3.cn-north-1.amazonaws.com.cn"),
    ],
)
def test_china_region_resolves_to_its_own_domain_and_partition(options, expected_endpoint):
    """No request is sent."""
    stream = Stream("s3://bucket/in", "table", storage_options=options | {"region": "cn-north-1"})

    store = stream.open_source("s3://bucket/in")

    assert store.delta_options()["aws_endpoint"] == expected_endpoint
    assert store._fast.config["endpoint"] == expected_endpoint
    assert set(re.findall(r"arn:([\w-]+):", str(stream.notification_permissions()))) == {"aws-cn"}


def test_azure_deletion_succeeds_where_blob_batch_is_rejected(azure):
    azure.write("table/leftover", b"x")

    def reject_batch(method, path):
        return ("refuse", 400) if "comp=batch" in path else None

    with proxy(azure.endpoint, reject_batch) as options:
        endpoint = {"azure_storage_endpoint": f"{options['endpoint']}/{ACCOUNT}"}
        stream = azure.stream(storage_options=azure.storage_options | endpoint)
        store = stream.open_state(azure.table)
        store.delete("leftover")
        store.delete("missing")

    assert azure.keys("table/") == []
