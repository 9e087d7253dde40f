import boto3
import pytest

from ingest_core import StorageError, TableError
from tests.support.zones import OWN_COLUMNS, ids


@pytest.fixture
def glue(moto):
    return boto3.client("glue", endpoint_url=moto)


def entry(glue, s3):
    return glue.get_table(DatabaseName=s3.bucket, Name="orders")["Table"]


def columns(table):
    named = table["StorageDescriptor"]["Columns"]
    return {c["Name"]: c["Type"] for c in named if c["Name"] not in OWN_COLUMNS}


def test_table_is_registered_and_its_columns_follow_the_schema(s3, glue):
    stream = s3.stream(
        glue_table=f"{s3.bucket}.Orders",
        partition_by="day",
        schema_hints="day DATE, at TIMESTAMP_NTZ, m MAP<STRING, DECIMAL(9, 2)>",
        infer_column_types=True,
    )
    stream.run()
    s3.land("a.json", [{"Id": 1, "day": "2027-01-01"}])
    stream.run()
    first = entry(glue, s3)
    stream.run()
    assert entry(glue, s3) == first
    first["StorageDescriptor"]["Columns"][0]["Comment"] = "The order"
    kept = {k: first[k] for k in ("Name", "StorageDescriptor", "PartitionKeys", "Parameters")}
    glue.update_table(DatabaseName=s3.bucket, TableInput=kept | {"Description": "Ours"})
    s3.land("b.json", [{"Id": 2, "lines": [{"unit price": 1.5}]}])
    stream.run()

    table, usual = entry(glue, s3), {"id": "bigint", "at": "timestamp"}
    usual["m"] = "map<string,decimal(9,2)>"
    assert columns(table) == usual | {"lines": "array<struct<`unit price`:double>>"}
    assert table["PartitionKeys"] == [{"Name": "day", "Type": "date"}]
    assert table["StorageDescriptor"]["Location"] == s3.table
    assert table["Parameters"]["table_type"] == "delta"
    assert table["Description"] == "Ours"
    assert table["StorageDescriptor"]["Columns"][0]["Comment"] == "The order"
    stream.revert_schema(1)
    assert columns(entry(glue, s3)) == usual


def test_entry_of_another_table_is_left_alone(s3, glue):
    glue.create_database(DatabaseInput={"Name": s3.bucket})
    theirs = {"Name": "orders", "StorageDescriptor": {"Location": "s3://other/orders"}}
    glue.create_table(DatabaseName=s3.bucket, TableInput=theirs)
    s3.land("a.json", ids(1))

    with pytest.raises(TableError, match="is s3://other/orders, not"):
        s3.run(glue_table=f"{s3.bucket}.orders")
    assert entry(glue, s3)["StorageDescriptor"] == theirs["StorageDescriptor"]


def test_run_that_cannot_reach_glue_fails_and_the_next_registers(s3, glue, monkeypatch):
    s3.land("a.json", ids(1))
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_GLUE", "no address")
        with pytest.raises(StorageError, match="CF_CATALOG_ERROR: The rows are loaded") as failure:
            s3.run(glue_table=f"{s3.bucket}.orders")
    s3.run(glue_table=f"{s3.bucket}.orders")

    assert (failure.value.result.rows, s3.ids()) == (1, [1])
    assert columns(entry(glue, s3)) == {"id": "string"}
