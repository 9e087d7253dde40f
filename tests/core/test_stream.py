import copy
import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from ingest_core import ConfigError, Stream


def test_options_go_by_either_name_in_any_case():
    options = {
        "cloudFiles.format": "JSON",
        "cloudfiles.maxfilespertrigger": "500",
        "cloudFiles.maxBytesPerTrigger": "10g",
        "infer_column_types": "True",
        "checkpointLocation": "state",
    }

    assert Stream.from_options("in", "out", options) == Stream(
        "in",
        "out",
        format="json",
        max_files_per_trigger=500,
        max_bytes_per_trigger=10 << 30,
        infer_column_types=True,
        checkpoint="state",
    )


def test_stream_is_an_immutable_value_that_survives_json():
    schema = pa.schema(
        [
            ("a b", pa.list_(pa.struct([("k", pa.decimal128(5, 2))]))),
            pa.field("id", pa.int64(), False),
        ]
    )
    stream = Stream(
        Path("in"), "s3://b/t", schema=schema, partition_by=["id"], storage_options={"region": "x"}
    )

    assert stream.schema == "`a b` ARRAY<STRUCT<k: DECIMAL(5,2)>>, id BIGINT NOT NULL"
    copies = [
        Stream.from_json(stream.to_json()),
        pickle.loads(pickle.dumps(stream)),
        copy.deepcopy(stream),
    ]
    assert {stream, *copies} == {stream}
    with pytest.raises(dataclasses.FrozenInstanceError):
        stream.format = "csv"


def test_building_a_stream_loads_no_heavy_library():
    script = (
        "import sys; from ingest_core import Stream; Stream('s3://a/b', 't', schema='id INT');"
        "print({'pyarrow', 'deltalake', 'obstore', 'rocksdict', 'boto3'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_misspelt_option_is_refused_with_a_suggestion():
    with pytest.raises(ConfigError, match=r"CF_UNKNOWN_OPTION_KEYS_ERROR.*Did you mean 'header'"):
        Stream.from_options("in", "out", {"hedaer": "true"})
    with pytest.raises(ConfigError, match="Did you mean 'header'"):
        Stream("in", "out", hedaer=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cloudFiles.pathRewrites": "true"}, "CF_UNSUPPORTED_OPTION"),
        ({"cloudFiles.maxFilesPerTriger": "1"}, "Did you mean 'cloudFiles.maxFilesPerTrigger'"),
        ({"format": "yaml"}, "choose from json, csv, xml"),
        ({"max_files_per_trigger": 0}, "1 or more"),
        ({"max_bytes_per_trigger": "lots"}, "such as 500m"),
        ({"header": "maybe"}, "true or false"),
        ({"name": "../x"}, "letters, digits"),
        ({"encoding": "klingon"}, "such as UTF-8"),
        ({"sep": ";", "delimiter": ","}, "given twice"),
        ({"schema_hints": "id BIGIN"}, "CF_INVALID_SCHEMA_HINTS_OPTION.*found 'BIGIN'"),
        ({"schema": "id INT, ID INT"}, "named twice"),
        ({"schema": "id DECIMAL(50,2)"}, "1 to 38 digits"),
        ({"schema": "id " + "ARRAY<" * 5000}, "nested 30 deep"),
        ({"schema": "id INT", "schemaEvolutionMode": "addNewColumns"}, "CF_ADD_NEW_NOT_SUPPORTED"),
        ({"schema": "id INT", "schemaHints": "id INT"}, "only one"),
        ({"checkpoint": "ftp://host/x"}, "CF_UNSUPPORTED_STORE"),
    ],
)
def test_wrong_option_is_refused_when_the_stream_is_built(options, message):
    with pytest.raises(ConfigError, match=message):
        Stream.from_options("in", "out", options)


def test_key_pasted_into_a_url_is_refused_and_not_repeated():
    with pytest.raises(ConfigError, match="storage_options") as failure:
        Stream("s3://id:hush@bucket/in", "out")

    assert "hush" not in str(failure.value)
