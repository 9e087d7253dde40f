import sys

import pytest

from ingest_core import StorageError, Stream
from tests.support.proxy import proxy
from tests.support.zones import ids


def land_two(s3):
    s3.land("m.csv", "id\n1\n")
    s3.land("n.csv", "id\n2\n")


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 403, 500, 503])
@pytest.mark.parametrize("schema", [None, "id INT"])
def test_file_whose_first_read_fails_is_loaded_once(s3, status, schema):
    land_two(s3)
    faults = [("refuse", status)]

    def rule(method, path):
        return faults.pop() if faults and path.endswith("m.csv") else None

    with proxy(s3.endpoint, rule) as options:
        result = s3.run(storage_options=options, schema=schema)

    assert not faults
    assert (result.set_aside, s3.ids()) == (0, [1, 2])


@pytest.mark.parametrize(("status", "loaded"), [(400, 0), (403, 1)])
def test_lasting_fault_fails_the_run_and_marks_no_file_bad(s3, status, loaded):
    land_two(s3)

    def rule(method, path):
        return ("refuse", status) if path.endswith("m.csv") else None

    with (
        proxy(s3.endpoint, rule) as options,
        pytest.raises(StorageError, match=r"m\.csv") as failure,
    ):
        s3.run(storage_options=options)

    assert (failure.value.result.files, failure.value.result.set_aside) == (loaded, 0)
    s3.run()
    assert s3.ids() == [1, 2]


def test_fault_after_a_file_was_set_aside_is_not_one_to_retry(s3):
    s3.land("a.csv", b"\0\0\0")
    land_two(s3)

    def rule(method, path):
        return ("refuse", 400) if path.endswith("n.csv") else None

    with (
        proxy(s3.endpoint, rule) as options,
        pytest.raises(StorageError, match=r"a\.csv") as failure,
    ):
        s3.run(storage_options=options, schema="id INT", max_files_per_trigger=1)

    assert not failure.value.retryable


def test_source_table_and_checkpoint_may_be_in_different_stores(local, s3):
    s3.land("a.json", ids(1))
    stream = s3.stream(table=local.table, checkpoint=f"s3a://{s3.bucket}/state")

    assert [stream.run().files, stream.run().files] == [1, 0]
    assert local.ids() == [1]


def test_endpoint_and_profile_come_from_the_environment(s3, tmp_path, monkeypatch):
    s3.land("a.json", ids(1))
    (tmp_path / "keys").write_text("[work]\naws_access_key_id=one\naws_secret_access_key=two\n")
    with monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
        patch.setenv("AWS_PROFILE", "work")
        patch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
        Stream(s3.source, s3.table).run()

    assert s3.ids() == [1]


def test_table_that_cannot_be_written_gives_a_clear_error(local):
    local.land("a.json", ids(1))
    local.write("table", b"a file is in the way")

    with pytest.raises(StorageError, match=local.table):
        local.run()


def test_credentials_that_are_renewed_during_a_run_reach_the_table(s3, tmp_path, monkeypatch):
    for n in range(3):
        s3.land(f"{n}.json", ids(n))
    issuer = tmp_path / "issuer.py"
    issuer.write_text(
        "import datetime as d, json, uuid\n"
        "soon = (d.datetime.now(d.UTC) + d.timedelta(minutes=12)).isoformat()\n"
        "keys = dict(AccessKeyId=uuid.uuid4().hex, SecretAccessKey='secret', Expiration=soon)\n"
        "print(json.dumps(dict(keys, Version=1)))\n"
    )
    (tmp_path / "config").write_text(f"[default]\ncredential_process={sys.executable} {issuer}\n")
    with monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        patch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        assert s3.run(max_files_per_trigger=1).batches == 3

    assert s3.ids() == [0, 1, 2]
