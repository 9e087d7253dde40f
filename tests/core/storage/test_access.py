"""Spellings of locations, and where credentials come from and go."""

import http.server
import re
import sys
import threading
import zipfile
from functools import partial
from pathlib import Path

import fsspec
import pytest

from ingest_core import ConfigError, StorageError, Stream
from tests.support.clouds import ACCOUNT, KEY
from tests.support.proxy import proxy
from tests.support.zones import encode, ids


@pytest.fixture
def requests(monkeypatch):
    """The path and the headers of each request that reaches a proxy."""
    seen, parse = [], http.server.BaseHTTPRequestHandler.parse_request

    def parse_request(self):
        parsed = parse(self)
        seen.append((self.path, self.headers))
        return parsed

    monkeypatch.setattr(http.server.BaseHTTPRequestHandler, "parse_request", parse_request)
    return seen


def signers(requests, bucket):
    return {
        (
            re.search(r"Credential=(\w+)", sent["Authorization"])[1],
            sent["X-Amz-Security-Token"] or None,
        )
        for path, sent in requests
        if bucket in path
    }


def test_source_and_table_are_each_signed_with_their_own_keys(s3, requests, monkeypatch):
    table = s3.fresh()
    s3.land("a.json", ids(1))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-environment")

    with proxy(s3.endpoint, lambda *_: None) as through:
        own = through | {"access_key_id": "theirs", "secret_access_key": "secret"}
        ours = through | {"access_key_id": "ours", "secret_access_key": "secret"}
        s3.run(table=table.table, storage_options=ours, source_storage_options=own)

    assert signers(requests, s3.bucket) == {("theirs", None)}
    assert signers(requests, table.bucket) == {("ours", None)}
    assert table.ids() == [1]


def test_role_is_assumed_for_the_source(s3, local, requests):
    s3.land("a.json", ids(1))
    role = {"role_arn": "arn:aws:iam::123456789012:role/reader", "sts_endpoint": s3.endpoint}

    with proxy(s3.endpoint, lambda *_: None) as through:
        local.run(source=f"{s3.source}/a*", source_storage_options=through | role)

    assert {key[:4] for key, _ in signers(requests, s3.bucket)} == {"ASIA"}
    assert local.ids() == [1]


def test_one_set_of_options_serves_two_clouds(s3, azure):
    azure.land("a.json", ids(1))
    both = {"endpoint": s3.endpoint, "connection_string": azure.connection_string}

    s3.run(source=azure.source, storage_options=both)

    assert s3.ids() == [1]


@pytest.mark.parametrize("scheme", ["abfss", "abfs", "wasbs"])
def test_azure_url_may_name_the_account(azure, scheme):
    azure.land("a.json", ids(1))
    root = f"{scheme}://{azure.bucket}@{ACCOUNT}.dfs.core.windows.net"
    options = {"account_key": KEY, "endpoint": f"{azure.endpoint}/{ACCOUNT}"}

    Stream(f"{root}/in", f"{root}/table", storage_options=options).run()

    assert azure.ids() == [1]
    assert Stream.from_table(f"{root}/table", storage_options=options).backlog().files == 0


def test_azure_sign_in_comes_from_the_environment(azure, monkeypatch):
    azure.land("a.json", ids(1))
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azure.connection_string)

    assert Stream(azure.source, azure.table).run().files == 1


def test_azure_shared_access_signature_is_used(azure, local):
    from azure.storage.blob import generate_container_sas

    azure.land("a.json", ids(1))
    grant = partial(generate_container_sas, ACCOUNT, azure.bucket, KEY, expiry="2099-01-01")
    options = {"account_name": ACCOUNT, "endpoint": f"{azure.endpoint}/{ACCOUNT}"}
    weak, enough = grant(permission="r"), grant(permission="rl")

    with pytest.raises(StorageError):
        local.run(source=azure.source, storage_options=options | {"sas_token": weak})
    local.run(source=azure.source, storage_options=options | {"sas_token": enough})

    assert local.ids() == [1]


def test_gcs_objects_are_read_as_stored_through_its_xml_api(s3, local, requests):
    """That API is close enough to S3's for moto to stand in."""
    s3.land("d/a.json", ids(1))

    with proxy(s3.endpoint, lambda *_: None) as through:
        options = {"base_url": through["endpoint"], "bearer_token": "token"}
        runs = [local.run(source=f"gs://{s3.bucket}/in", storage_options=options) for _ in "12"]

    assert [run.files for run in runs] == [1, 0]
    assert {sent["Accept-Encoding"] for path, sent in requests if "json" in path} == {"gzip"}


@pytest.mark.parametrize("kind", ["s3", "azure", "gcs"])
@pytest.mark.parametrize("source", ["", "/a*"])
@pytest.mark.sampled
def test_throttling_is_waited_out(request, local, kind, source):
    zone = request.getfixturevalue(kind)
    zone.land("a.json", ids(1))
    refused = set()

    def rule(method, path):
        is_first = (method, path) not in refused
        refused.add((method, path))
        return ("refuse", 503) if is_first else None

    with proxy(zone.endpoint, rule) as options:
        if kind == "azure":
            options = zone.storage_options | {
                "azure_storage_endpoint": f"{options['endpoint']}/{ACCOUNT}"
            }
        result = local.run(source=zone.source + source, source_storage_options=options)

    assert (len(refused) > 1, result.set_aside, local.ids()) == (True, 0, [1])


def test_filesystem_object_is_a_source_whose_faults_are_retried(local):
    class Flaky(type(fsspec.filesystem("dir", path="/"))):
        faults = 1

        def cat_file(self, *args, **kwargs):
            self.faults -= 1
            if self.faults == 0:
                raise ConnectionResetError
            return super().cat_file(*args, **kwargs)

    local.land("d/a.json", ids(1))
    stream = local.stream(source="in/*/", filesystem=Flaky(local.root))

    assert [stream.run(workers=2).files, stream.run().files] == [1, 0]
    assert stream.filesystem.faults < 0
    with pytest.raises(ConfigError, match="cannot be written as JSON"):
        stream.to_json()


@pytest.mark.parametrize("inner", ["", "d", "*/*.json"])
def test_chained_url_reads_inside_an_archive(local, inner):
    with zipfile.ZipFile(path := Path(local.root, "drop.zip"), "w") as archive:
        archive.writestr("d/a.json", encode(ids(1)))
    source = f"zip://{inner}::file://{path}"

    assert [local.run(source=source).files, Stream.from_table(local.table).run().files] == [1, 0]
    assert local.column("_source_file") == [f"zip://d/a.json::file://{path}"]


def test_web_folder_is_a_source(local):
    local.land("d/a.json", ids(1))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=local.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            source = f"http://127.0.0.1:{server.server_port}/in/"
            assert [local.run(source=source).files for _ in "12"] == [1, 0]
        finally:
            server.shutdown()


def test_keys_of_the_table_are_not_handed_to_fsspec(s3):
    stream = s3.stream(source="ftp://127.0.0.1/in").with_storage_options({"secret": "hush-hush"})

    assert not stream.source_access("fsspec")


def test_unknown_scheme_and_missing_extra_are_named(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)

    with pytest.raises(ConfigError, match=r"CF_UNSUPPORTED_STORE.*nope"):
        local.run(source="nope://a/b")
    with pytest.raises(ConfigError, match=r"cloudfiles-ingest\[gcs\]"):
        local.run(source="gs://a/b", storage_options={"endpoint": "http://127.0.0.1:9"})


def test_azure_key_of_the_environment_does_not_beat_a_given_signature(azure, monkeypatch):
    from azure.storage.blob import generate_container_sas

    azure.land("a.json", ids(1))
    sas = generate_container_sas(
        ACCOUNT, azure.bucket, KEY, permission="racwdl", expiry="2099-01-01"
    )
    string = f"BlobEndpoint={azure.endpoint}/{ACCOUNT};SharedAccessSignature={sas}"
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "b3RoZXI=")

    assert azure.run(storage_options={"connection_string": string}).files == 1
    with pytest.raises(ConfigError, match="is for the account"):
        azure.run(
            table="abfss://c@other.dfs.core.windows.net/t",
            storage_options={"connection_string": string},
        )


def test_token_that_could_be_for_two_clouds_is_refused():
    with pytest.raises(ConfigError, match="azure_bearer_token or google_bearer_token"):
        Stream("gs://a/in", "az://c/t", storage_options={"bearer_token": "t"}).source_access("gcs")


def test_source_whose_secrets_were_left_out_does_not_get_the_tables(s3):
    stream = s3.stream(source_storage_options={"secret": "theirs"})

    assert not Stream.from_json(stream.to_json()).source_access("s3")


def test_requester_pays_through_both_clients(s3, local, requests):
    s3.land("a.json", ids(1))

    with proxy(s3.endpoint, lambda *_: None) as through:
        local.run(source=f"{s3.source}/*.json", storage_options=through | {"request_payer": True})

    assert {sent["x-amz-request-payer"] for _, sent in requests} == {"requester"}
    assert local.ids() == [1]


def test_endpoint_of_a_profile_is_taken_by_both_clients(s3, tmp_path, monkeypatch):
    keys = "aws_access_key_id=one\naws_secret_access_key=two"
    (tmp_path / "config").write_text(f"[profile lab]\n{keys}\nendpoint_url={s3.endpoint}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))

    store = Stream(s3.source, "t", storage_options={"profile": "lab"}).open_source(s3.source)

    assert store.delta_options()["aws_endpoint"] == store._boto.meta.endpoint_url == s3.endpoint
