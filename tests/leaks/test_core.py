import base64
import json
import logging
import os
import re
from concurrent.futures import ThreadPoolExecutor

import boto3
import fsspec
import pytest

from ingest_core import ConfigError, FilesSetAsideError, IngestError, Stream
from ingest_core.cli.main import execute
from ingest_core.databricks import read_stream, sql, stream_of
from tests.leaks.search import KEYS
from tests.support.clouds import ACCOUNT, KEY
from tests.support.feeds import AzureFeed, SqsFeed
from tests.support.zones import ids

NOWHERE = "http://127.0.0.1:9"


def keys(whose):
    return {name: f"{value}-{whose}" for name, value in KEYS.items()}


def signature(azure):
    from azure.storage.blob import generate_container_sas

    return generate_container_sas(
        ACCOUNT, azure.bucket, KEY, permission="racwdl", expiry="2099-01-01"
    )


def use_in_every_way(stream, land, search):
    land("a.json", ids(1))
    search.show(stream, stream.dry_run(), stream.backlog(), stream.run())
    land("b.json", [{"id": 2, "coupon": "X"}])
    land("c.json.gz", b"\x1f\x8b\x08 is damaged")
    search.show(search.fails(stream.run, FilesSetAsideError).result)
    search.show(stream.replay(glob="a.json"), stream.dismiss(), stream.optimize(), stream.recover())
    search.show(stream.status(), stream.history(), stream.schema_history(), stream.doctor())
    search.show(stream.files().to_pylist(), stream.explain("a.json"), page := stream.report())
    search.show(*map(base64.b64decode, re.findall(r"base64,([^\"]+)", page)))
    if stream.filesystem is None:
        search.show(stream.to_json())


def test_search_finds_what_is_planted(search, local, cache):
    local.land("a.json", [{"id": 1, "password": "hush"}])
    local.run()
    local.remove("in")
    assert search.leaks(local)

    local.remove("table")
    logging.getLogger("ingest_core.engine").debug("hush")
    os.write(2, KEY.encode())
    (cache / "note").write_text("?sig=abc")
    assert len(search.leaks()) == 3


@pytest.mark.slow
def test_options_for_the_table_the_source_and_the_queue(s3, search):
    feed = SqsFeed(s3)
    stream = feed.stream(
        storage_options=s3.storage_options | keys("table"),
        source_storage_options=s3.storage_options | keys("source"),
        notification_options=keys("queue"),
    )

    use_in_every_way(stream, feed.land, search)
    search.show(stream.notification_permissions(), stream.list_notifications())

    assert (s3.ids(), search.leaks(s3)) == ([1, 2], [])


@pytest.mark.slow
def test_environment_profile_and_auto_loaders_names(s3, search, given, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    profile = "[work]\n" + "".join(f"aws_{k}={v}\n" for k, v in keys("profile").items())
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", given("credentials", profile))
    feed = SqsFeed(s3)
    theirs = {"cloudFiles.awsAccessKey": "hush-a", "cloudFiles.awsSecretKey": "hush-b"}
    theirs |= {"cloudFiles.roleExternalId": "hush-c", "cloudFiles.stsEndpoint": s3.endpoint}
    theirs |= {"cloudFiles.roleArn": "arn:aws:iam::123456789012:role/queue"}
    stream = feed.stream(source_storage_options=s3.storage_options | {"profile": "work"})
    stream = stream.with_options(theirs)
    feed.land("a.json", ids(1))

    search.show(stream, stream.to_json(), stream.run(), stream.doctor(), stream.report())

    assert (s3.ids(), search.leaks(s3)) == ([1], [])


@pytest.mark.slow
def test_azure_key_signature_and_connection_string(azure, search):
    feed = AzureFeed(azure)
    signed = {"account_name": ACCOUNT, "endpoint": f"{azure.endpoint}/{ACCOUNT}"}
    stream = azure.stream(source_storage_options=signed | {"sas_token": signature(azure)})
    theirs = {"cloudFiles.connectionString": azure.connection_string, "queueName": azure.bucket}

    use_in_every_way(stream.with_options(theirs), feed.land, search)

    assert (azure.ids(), search.leaks(azure)) == ([1, 2], [])


@pytest.mark.slow
def test_filesystem_object(local, search):
    files = fsspec.filesystem("dir", path=local.root, password="hush")

    use_in_every_way(local.stream(source="in", filesystem=files), local.land, search)

    assert (local.ids(), search.leaks(local)) == ([1, 2], [])


@pytest.mark.slow
def test_command_line(s3, search, tmp_path):
    s3.land("a.json", ids(1))
    access = ["-o", f"storage_options={json.dumps(s3.storage_options | KEYS)}"]
    commands = [["run", s3.source, s3.table, "-o", "cloudFiles.awsSecretKey=hush"]]
    commands += [[name, s3.table] for name in ("status", "files", "history", "schema", "doctor")]

    statuses = {execute([*c, *access, *form]) for c in commands for form in ([], ["--json"])}
    statuses.add(execute(["report", s3.table, *access, "--output", str(tmp_path / "page.html")]))

    assert (statuses, s3.ids(), search.leaks(s3)) == ({0}, [1], [])


@pytest.mark.parametrize("command", ["run a", "status", "replay", "files"])
@pytest.mark.parametrize(
    "slip",
    [
        ['storage_options={"key": "hush"}'],
        ["cloudFiles.awsSecretKey=hush"],
        ["--keys", '{"key": "hush"}'],
        ["-o", 'storage_option={"key": "hush"}'],
        ["-o", "secret_access_key=hush"],
        ["-o", "cloudFiles.awsSecretKey", "hush"],
        ["-o", 'storage_options={"key": "hush"'],
        ["-o", 'source_storage_options={"key": "hush"'],
        ["-o", 'storage_options={"key":', '"hush"}'],
    ],
)
def test_slip_on_the_command_line(local, search, command, slip):
    status = execute([*command.split(), local.table, *slip])

    assert (status != 0, search.leaks()) == (True, [])


@pytest.mark.slow
def test_builder_and_glue(s3, search):
    s3.land("a.json", ids(1))
    reader = read_stream.options(storage_options=s3.storage_options | KEYS, glue_table="hidden.t")
    rows = reader.option("cloudFiles.awsSecretKey", "hush").load(s3.source)
    writer = rows.writeStream.trigger(availableNow=True)

    query = writer.start(s3.table)
    search.show(reader, rows, writer, query, query.recentProgress)
    search.show(boto3.client("glue", endpoint_url=s3.endpoint).get_tables(DatabaseName="hidden"))

    assert (s3.ids(), search.leaks(s3)) == ([1], [])


def test_sql(s3, search):
    s3.land("a.json", ids(1))
    keys = "AWS_ACCESS_KEY = 'hush-id', AWS_SECRET_KEY = 'hush-key'"
    copy = f"COPY INTO delta.`{s3.table}` FROM '{s3.source}' WITH (CREDENTIAL ({keys}))"
    copy += " FILEFORMAT = JSON"
    files = f"read_files('{s3.source}', `cloudFiles.awsSecretKey` => 'hush')"
    create = f"CREATE STREAMING TABLE delta.`{s3.table}2` AS SELECT id FROM STREAM {files}"
    options = {"storage_options": s3.storage_options}

    search.show(sql(copy, options), stream_of(copy, options), stream_of(create, options).to_json())
    for statement in (copy, create):
        for at in [space.end() for space in re.finditer(r"[ (']", statement)]:
            for slip in ("", "' ", ") ", "oops ", ", "):
                wrong = statement[:at] + (slip and slip + statement[at:])
                try:
                    search.show(stream_of(wrong, options))
                except IngestError as error:
                    search.show(error)

    assert (s3.ids(), search.leaks(s3)) == ([1], [])


URLS = [
    "s3://id:hush@bucket/in",
    "s3://id:a/hush@bucket/in",
    "s3://bucket/in?X-Amz-Signature=hush",
    "az://c/in?sv=1&sig=hush",
    "sftp://me:hush@127.0.0.1/in",
    "sftp://me@corp:hush@127.0.0.1/in",
    "ftp://me:a/hush@127.0.0.1",
    "http://127.0.0.1/a?api_key=hush",
    "https://me:hush@127.0.0.1/1/queue",
    "zip://a::sftp://me:hush@127.0.0.1/a.zip",
]
PLACES = "source table checkpoint schema_location bad_records_path move_destination queue_url"


@pytest.mark.parametrize("option", [*PLACES.split(), "queue_name", "subscription"])
def test_url_with_a_secret_is_refused_and_not_repeated(search, option):
    kind = {"queue_name": "az", "subscription": "gs"}.get(option, "s3")
    for url in URLS:
        options = {"source": f"{kind}://a/in", "table": "t", option: url}
        search.fails(lambda options=options: Stream(**options), ConfigError)

    assert search.leaks() == []


@pytest.mark.parametrize(
    "endpoint", ["http://me:hush@{}", "http://me:a@hush@{}", "http://{}/?sig=hush&token=hush"]
)
def test_secret_in_an_endpoint(local, search, refuser, endpoint):
    options = {"endpoint": endpoint.format(refuser.removeprefix("http://"))}
    streams = [
        local.stream(storage_options=options, **{place: f"s3://a/{name}"})
        for place, name in [("table", "t"), ("source", "in"), ("source", "in*")]
    ]

    for stream in streams:
        search.show(stream, stream.to_json())
        search.fails(stream.run)

    assert search.leaks() == []


def ways_to_sign_in(endpoint):
    azure = {"account_name": ACCOUNT, "endpoint": f"{endpoint}/{ACCOUNT}"}
    string = f"BlobEndpoint={endpoint}/{ACCOUNT};SharedAccessSignature=sv=1&sig=hush%2B1"
    return [
        ("s3", {"endpoint": endpoint} | KEYS),
        ("az", azure | {"sas_token": "sv=1&sig=hush%2B1"}),
        ("az", azure | {"bearer_token": "hush-token"}),
        ("az", {"connection_string": string}),
        ("gs", {"base_url": endpoint, "bearer_token": "hush-token"}),
    ]


@pytest.mark.slow
def test_store_that_refuses_or_is_unreachable(local, search, refuser, given, monkeypatch):
    profile = "[work]\n" + "".join(f"aws_{k}={v}\n" for k, v in keys("profile").items())
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", given("credentials", profile))
    ways = [*ways_to_sign_in(refuser), ("s3", {"endpoint": refuser, "profile": "work"})]
    streams = [
        local.stream(storage_options=options, **{place: f"{scheme}://bucket/a"})
        for scheme, options in [*ways, *ways_to_sign_in(NOWHERE)]
        for place in ("table", "checkpoint")
    ]
    streams += [  # a glob is listed by the cloud's own client
        local.stream(source=f"{scheme}://bucket/{path}", storage_options=options)
        for scheme, options in ways[:4] + ways[5:]
        for path in ("in", "in*")
    ]
    headers = {"headers": {"Authorization": "Bearer hush-token"}}
    streams.append(local.stream(source=f"{refuser}/in/", source_storage_options=headers))

    with ThreadPoolExecutor(len(streams)) as threads:  # each waits between its tries
        list(threads.map(lambda stream: search.fails(stream.run), streams))

    assert search.leaks() == []


def test_queue_that_refuses(s3, azure, gcs, search, refuser, monkeypatch):
    monkeypatch.delenv("PUBSUB_EMULATOR_HOST")  # or the key, which is no key, would not be read
    string = f"QueueEndpoint={refuser}/{ACCOUNT};SharedAccessSignature=sv=1&sig=hush"
    principal = {"clientId": "app", "tenantId": "t!", "cloudFiles.clientSecret": "hush-secret"}
    google = {"clientEmail": "a@b", "privateKeyId": "hush-id", "cloudFiles.privateKey": "hush\\n1"}
    streams = [
        s3.stream(queue_url=f"{refuser}/1/q", notification_options={"endpoint": refuser} | KEYS),
        azure.stream(queue_name="q").with_options({"cloudFiles.connectionString": string}),
        azure.stream(queue_name="q").with_options(principal),
        gcs.stream(subscription="projects/p/subscriptions/q").with_options(google),
    ]

    for stream in streams:
        search.show(stream, stream.to_json())
        search.fails(stream.backlog)

    assert search.leaks() == []


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("s3", KEYS | {"session_token": "hush-token\n"}),
        ("s3", KEYS | {"access_key_id": "hush-id\n"}),
        ("s3", KEYS | {"secret_acess_key": "hush-key"}),
        ("s3", KEYS | {"sse_customer_key_base64": "hush-key!"}),
        ("s3", {"client_kwargs": {"aws_secret_access_key": "hush-key"}}),
        ("az", {"account_name": ACCOUNT, "account_key": "hush-key!"}),
        ("az", {"account_name": ACCOUNT, "sas_token": "hush-token"}),
        ("az", {"account_name": ACCOUNT, "bearer_token": "hush-token\n"}),
        ("gs", {"service_account_key": '{"type": "service_account", "private_key": "hush-key"}'}),
        ("gs", {"service_account_key": '{"private_key": "hush-key'}),
        ("gs", {"service_account": '{"type": "service_account",\n"private_key": "hush-key"}'}),
    ],
    ids=range(11),
)
def test_secret_that_is_malformed_or_misplaced(local, search, refuser, scheme, options):
    options = options | {"base_url" if scheme == "gs" else "endpoint": refuser}

    for places in [{"table": f"{scheme}://a/t"}, {"source": f"{scheme}://a/in"}]:
        search.fails(lambda places=places: local.run(storage_options=options, **places))

    assert search.leaks() == []
