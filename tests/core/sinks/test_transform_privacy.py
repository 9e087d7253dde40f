"""With a transform, a raw value reaches no stored state, result, error or log."""

import hashlib
import logging
import traceback

import pyarrow as pa
import pytest

from ingest_core import FilesSetAsideError, FunctionError, IngestError
from tests.support.set_aside import run_and_get_set_aside

SECRETS = ("078-05-1120", "Whitcher")
QUERY = "SELECT id, sha2(ssn, 256) AS ssn"
GOOD_FILE = "id,ssn\n1,219-09-9999\n"


def hash_ssn(rows):
    digests = [hashlib.sha256(str(ssn).encode()).hexdigest() for ssn in rows["ssn"].to_pylist()]
    return pa.table({"id": rows["id"], "ssn": digests, "_source_file": rows["_source_file"]})


def parse_ssn(rows):
    try:
        [int(ssn) for ssn in rows["ssn"].to_pylist()]
    except ValueError as error:
        raise RuntimeError("invalid ssn") from error
    return rows


@pytest.fixture
def run_and_find_leaks(local, caplog):
    """Dry-run and run a stream, and return the secrets in its outputs and its files."""
    caplog.set_level(logging.DEBUG, "ingest_core")

    def run(stream):
        texts = []
        for action in (stream.dry_run, stream.run):
            try:
                result = action()
            except IngestError as error:
                texts += traceback.format_exception(error)
                result = error.result
            texts += [str(result), str(result and result.to_dict())]
        texts += [caplog.text, *(local.content(k).decode("latin-1") for k in local.keys("table"))]
        return [secret for secret in SECRETS if secret in "".join(texts)]

    return run


@pytest.mark.parametrize("transform", [QUERY, hash_ssn])
@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.parametrize("content", ["2,078-05-1120\n3,x\n", "Hilda,Whitcher\nAda,Byron\n"])
@pytest.mark.sampled(every=4)
def test_headerless_file_is_set_aside(local, run_and_find_leaks, transform, has_schema, content):
    stream = local.stream(transform=transform)
    local.land("b.csv", GOOD_FILE)
    local.land("c.csv", GOOD_FILE)
    if has_schema:
        stream.run()
    local.land("a.csv", content)

    assert run_and_find_leaks(stream) == []

    [state] = stream.file_states("set_aside")
    assert ("header" in state.reason, local.ids()) == (True, [1, 1])


def test_two_unrelated_first_rows_at_first_inference_are_both_set_aside(local, run_and_find_leaks):
    local.land("a.csv", "Hilda,Whitcher\nAda,Byron\n")
    local.land("b.csv", GOOD_FILE)

    assert run_and_find_leaks(local.stream(transform=hash_ssn)) == []

    assert len(list(local.stream().file_states("set_aside"))) == 2
    run_and_get_set_aside(local.stream(transform=hash_ssn, schema_hints="ssn STRING"))
    assert local.ids() == [1]


@pytest.mark.parametrize("transform", [QUERY, hash_ssn])
@pytest.mark.parametrize("header", [None, True])
def test_only_file_being_headerless_leaks_nothing(local, run_and_find_leaks, transform, header):
    local.land("a.csv", "2,078-05-1120\n3,x\n")

    assert run_and_find_leaks(local.stream(transform=transform, header=header)) == []


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,ssn\n2,078-05-1120,extra\n", {"mode": "FAILFAST"}),
        (b"id,ssn\n2,078-05-1120\xff\n", {"encoding": "utf-8"}),
        ("078-05-1120\nid,ssn\nx,y\nz,w\n", {}),
        ("For 078-05-1120\n\nid,ssn\n2,3\n4,5\n", {}),
        ("id,ssn\n2,3\nTotal,078-05-1120\n", {}),
        ("id,ssn\n2,3\n3,4\n4,5\n5,078-05-1120\n", {"infer_column_types": True}),
        ("2,078-05-1120\n3,x\n", {"schema_evolution_mode": "rescue"}),
        ("id,ssn,note2,078-05-1120,x\n3,y,z\n", {"schema_evolution_mode": "addNewColumns"}),
        ("2,078-05-1120\n3,x\n", {"schema_evolution_mode": "failOnNewColumns"}),
    ],
)
def test_reasons_and_remarks_quote_no_content(local, run_and_find_leaks, content, options):
    stream = local.stream(transform="SELECT id", **options)
    if "schema_evolution_mode" in options:
        local.land("a.csv", GOOD_FILE)
        stream.run()
    local.land("b.csv", content)

    assert run_and_find_leaks(stream) == []


@pytest.mark.parametrize("transform", ["SELECT CAST(ssn AS INT) AS ssn", parse_ssn])
@pytest.mark.parametrize("other_file_count", [0, 1])
def test_transform_error_quotes_no_value(local, run_and_find_leaks, transform, other_file_count):
    local.land("a.csv", "id,ssn\n2,078-05-1120\n")
    for number in range(other_file_count):
        local.land(f"{number}.csv", "id,ssn\n1,7\n")

    assert run_and_find_leaks(local.stream(transform=transform)) == []


def test_exception_that_quotes_no_value_is_the_cause(local):
    local.land("a.csv", GOOD_FILE)

    with pytest.raises(FunctionError, match="absent") as failure:
        local.run(transform=lambda rows: rows["absent"])

    assert isinstance(failure.value.__cause__, KeyError)


def test_header_with_only_new_names_loads_once_they_are_hinted(local):
    local.land("a.csv", GOOD_FILE)
    local.run(transform="SELECT *")
    local.land("b.csv", "city,zip\nOslo,0150\n")
    run_and_get_set_aside(local.stream(transform="SELECT *"))

    assert local.run(transform="SELECT *", schema_hints="city STRING").files == 1


def test_reason_quotes_the_record_without_a_transform(local):
    local.land("a.csv", "id,ssn\n2,078-05-1120,extra\n")

    with pytest.raises(FilesSetAsideError, match="078-05-1120"):
        local.run(mode="FAILFAST")
