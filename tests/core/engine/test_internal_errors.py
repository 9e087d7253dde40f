"""A programming error is reported as one, and is never blamed on a file or a store."""

import io
from base64 import b64encode

import duckdb
import fastavro
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from ingest_core import IngestError
from ingest_core.engine.rows import RowBuilder
from ingest_core.formats import avro, parquet
from ingest_core.ledger.index import Index
from ingest_core.queries import running
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids


def create_raiser(error):
    def raise_error(*_, **__):
        raise error

    return raise_error


def run_and_get_internal_error(stream):
    with pytest.raises(IngestError) as failure:
        stream.run()
    error = failure.value
    assert (error.code, error.retryable, error.__cause__) == ("CF_INTERNAL_ERROR", False, None)
    assert "in raise_error" in error.message
    return error


@pytest.mark.parametrize(
    ("owner", "name"), [(DeltaTable, "create_write_transaction"), (Index, "get")]
)
def test_type_error_is_an_internal_error_without_secrets(local, monkeypatch, owner, name):
    local.land("a.json", ids(1))
    stream = local.stream(storage_options={"aws_secret_access_key": "hunter2-hunter2"})
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, create_raiser(TypeError("bad argument testsecret123")))
        error = run_and_get_internal_error(stream)

    assert error.message.endswith("TypeError: bad argument ***")
    assert (stream.run().files, local.ids()) == (1, [1])


@pytest.mark.slow
def test_type_error_in_a_store_client_is_an_internal_error(memory, monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    memory.land("a.json", ids(1))
    monkeypatch.setattr(MemoryFileSystem, "ls", create_raiser(TypeError("bad argument")))

    run_and_get_internal_error(memory.stream())


@pytest.mark.parametrize(("owner", "name"), [(RowBuilder, "build"), (parquet, "_decode_batch")])
def test_unimplemented_arrow_path_names_the_file_and_sets_none_aside(
    local, monkeypatch, owner, name
):
    url = local.land("a.parquet", pa.table({"id": [1]}))
    local.land("b.parquet", pa.table({"id": [2]}))
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, create_raiser(pa.ArrowNotImplementedError("no kernel")))
        error = run_and_get_internal_error(local.stream())

    assert f"Reading {url} failed" in error.message
    assert (error.result.set_aside, local.run().files) == (0, 2)


def test_damaged_parquet_schema_that_arrow_calls_unimplemented_is_set_aside(local):
    table = pa.table({"id": [1]})
    stored = table.schema.serialize().to_pybytes()
    damaged = stored.replace(b"\x01\x40\0\0\0", b"\x01\x70\0\0\0")  # a width of 112 bits
    with pytest.raises(pa.ArrowNotImplementedError):
        pa.ipc.read_schema(pa.py_buffer(damaged))
    local.land("a.parquet", encode(table).replace(b64encode(stored), b64encode(damaged)))

    assert run_and_get_set_aside(local.stream())["a.parquet"].code == "CF_UNREADABLE_FILE"


def test_key_error_in_the_avro_reader_is_not_taken_for_damage(local, monkeypatch):
    content = io.BytesIO()
    schema = {"type": "record", "name": "row", "fields": [{"name": "id", "type": "long"}]}
    fastavro.writer(content, schema, ids(1))
    local.land("a.avro", content.getvalue())
    monkeypatch.setattr(avro, "plan_for", create_raiser(KeyError("type")))

    run_and_get_internal_error(local.stream())


def test_internal_error_in_a_stream_with_a_transform_omits_the_message(local, monkeypatch):
    local.land("a.json", ids(1))
    monkeypatch.setattr(RowBuilder, "build", create_raiser(KeyError("078-05-1120")))

    error = run_and_get_internal_error(local.stream(transform="SELECT id"))

    assert error.message.endswith("KeyError: <redacted>")


def test_duckdb_internal_error_sets_no_file_aside(local, monkeypatch):
    local.land("a.json", ids(1))
    monkeypatch.setattr(running, "create_functions", create_raiser(duckdb.InternalException("bug")))

    error = run_and_get_internal_error(local.stream(transform="SELECT id"))

    assert error.result.set_aside == 0


def test_exception_from_on_event_reaches_the_caller_unchanged(local):
    local.land("a.json", ids(1))

    with pytest.raises(KeyError, match="mine"):
        local.stream().run(on_event=create_raiser(KeyError("mine")))
