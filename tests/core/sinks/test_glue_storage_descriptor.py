"""Spark's Hive client rejects a Glue table that has no input format, output format or SerDe."""

import boto3
import pytest

from tests.support.zones import ids


@pytest.mark.parametrize("existing_input_format", [None, "", "com.example.InputFormat"])
def test_missing_hive_classes_are_filled_in_and_others_kept(s3, existing_input_format):
    glue = boto3.client("glue", endpoint_url=s3.endpoint)
    if existing_input_format is not None:
        existing = {"Location": s3.table, "InputFormat": existing_input_format}
        existing["SerdeInfo"] = {"Parameters": {"serialization.format": "1"}}
        glue.create_database(DatabaseInput={"Name": s3.bucket})
        glue.create_table(
            DatabaseName=s3.bucket, TableInput={"Name": "orders", "StorageDescriptor": existing}
        )
    s3.land("a.json", ids(1))

    s3.run(glue_table=f"{s3.bucket}.orders")

    storage = glue.get_table(DatabaseName=s3.bucket, Name="orders")["Table"]["StorageDescriptor"]
    default_input_format = "org.apache.hadoop.mapred.SequenceFileInputFormat"
    assert storage["InputFormat"] == (existing_input_format or default_input_format)
    assert storage["OutputFormat"].endswith(".HiveSequenceFileOutputFormat")
    assert storage["SerdeInfo"]["SerializationLibrary"].endswith(".LazySimpleSerDe")
    assert storage["SerdeInfo"]["Parameters"]["path"] == s3.table
