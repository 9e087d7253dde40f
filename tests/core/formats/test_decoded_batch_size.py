"""Parquet, Avro and ORC are read in blocks of a bounded decoded size, however small the file."""

import io
import random
import sys
from compression import zstd

import fastavro
import numpy as np
import pyarrow as pa
import pyorc
import pytest

from ingest_core.formats import avro_blocks, orc_process, parquet_batch_size
from ingest_core.formats.avro import AvroReader
from ingest_core.formats.batches import BatchReader
from ingest_core.formats.decoder_process import DecoderPool
from tests.support.binary_formats import encode_avro, encode_orc, encode_parquet
from tests.support.set_aside import run_and_get_set_aside

LONG_TEXT = "x" * 30_000
MAX_BLOCK_BYTES = 72 << 20


@pytest.fixture
def parsed_sizes(monkeypatch):
    """The total size of the blocks in each call of `parse`, for a run with one worker."""
    sizes = []
    for reader_class in (AvroReader, BatchReader):

        def record_size(reader, blocks, parse=reader_class.parse):
            sizes.append(sum(block.size for block in blocks))
            return parse(reader, blocks)

        monkeypatch.setattr(reader_class, "parse", record_size)
    return sizes


def create_skewed_dictionary(short_count, long_count):
    indices = np.repeat(np.array([0, 1], np.int32), [short_count, long_count])
    return pa.DictionaryArray.from_arrays(indices, ["a", LONG_TEXT])


def encode_skewed_lists():
    offsets = pa.array([0] * 500 + list(range(4_001)), pa.int32())
    lists = pa.ListArray.from_arrays(offsets, create_skewed_dictionary(0, 4_000))
    return encode_parquet({"v": lists})


SKEWED_ENCODERS = {
    "flat.parquet": lambda: encode_parquet({"v": create_skewed_dictionary(500, 4_000)}),
    "lists.parquet": encode_skewed_lists,
    "prefixes.parquet": lambda: encode_parquet(
        {"v": ["a"] * 500 + [LONG_TEXT] * 4_000},
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
    ),
    "dictionary.orc": lambda: encode_orc(
        "struct<v:string>", [("a",)] * 500 + [(LONG_TEXT,)] * 4_000, dict_key_size_threshold=1.0
    ),
    "block.avro": lambda: encode_avro(
        {"v": "string"}, [{"v": LONG_TEXT}] * 4_500, codec="zstandard", sync_interval=1 << 30
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SKEWED_ENCODERS)
def test_long_repeated_values_are_decoded_in_bounded_blocks(local, parsed_sizes, name):
    local.land(name, SKEWED_ENCODERS[name]())
    local.stream().run(workers=1)

    assert max(parsed_sizes) < MAX_BLOCK_BYTES
    assert local.delta().to_pyarrow_dataset().count_rows() == 4_500


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
@pytest.mark.sampled(every=3)
def test_avro_block_is_split_between_records(local, monkeypatch, codec):
    monkeypatch.setattr(avro_blocks, "BLOCK_BYTES", 97)
    monkeypatch.setattr(avro_blocks, "_MAX_PART_BYTES", {True: 64})
    generator = random.Random(codec)
    fields = {
        "id": "long",
        "tags": {"type": "array", "items": ["null", "double", "boolean"]},
        "text": "string",
        "code": {"type": "fixed", "name": "Code", "size": 3},
    }
    records = [
        {
            "id": index,
            "tags": [None] * generator.randrange(4),
            "text": "é" * generator.choice([0, 1, 70, 500]),
            "code": generator.randbytes(3),
        }
        for index in range(300)
    ]
    local.land("a.avro", encode_avro(fields, records, codec=codec, sync_interval=1 << 30))
    local.stream().run(workers=1)

    assert sorted(local.rows(), key=lambda row: row["id"]) == records


@pytest.mark.slow
def test_avro_null_records_count_by_their_columns(local, parsed_sizes, monkeypatch):
    monkeypatch.setattr(avro_blocks, "_MAX_COLUMN_BYTES", 1 << 20)
    fields = [{"name": f"c{index}", "type": "long"} for index in range(100)]
    schema = {"wide": ["null", {"type": "record", "name": "Wide", "fields": fields}]}
    local.land("a.avro", encode_avro(schema, [{"wide": None}] * 30_000, sync_interval=1 << 30))
    local.stream().run(workers=1)

    assert len(parsed_sizes) >= 3
    assert len(local.read()) == 30_000


@pytest.mark.slow
def test_avro_record_past_the_limit_is_set_aside(local, monkeypatch):
    monkeypatch.setattr(avro_blocks, "_MAX_RECORD_BYTES", {True: 5 << 20})
    output = io.BytesIO()
    for number in (8 << 20, 0):
        fastavro.schemaless_writer(output, "long", number)
    compressed = zstd.compress(output.getvalue() + bytes(8 << 20))
    header = encode_avro({"v": {"type": "array", "items": "int"}}, [], codec="zstandard")
    block = io.BytesIO(b"\x02")
    block.seek(1)
    fastavro.schemaless_writer(block, "bytes", compressed)
    local.land("a.avro", header + block.getvalue() + header[-16:])

    assert "A record in it needs more" in run_and_get_set_aside(local.stream())["a.avro"].reason


@pytest.mark.slow
def test_parquet_row_limit_applies_to_source_files_and_not_to_table_files(local, monkeypatch):
    for name in ("a", "b"):
        local.land(f"{name}.parquet", encode_parquet({"v": [LONG_TEXT]}))
        local.run()
    monkeypatch.setattr(parquet_batch_size, "_SMALL_GROUP_BYTES", 0)
    monkeypatch.setattr(parquet_batch_size, "MAX_RECORD_BYTES", 20_000)
    local.land("c.parquet", encode_parquet({"v": [LONG_TEXT]}))

    assert "A row in it" in run_and_get_set_aside(local.stream())["c.parquet"].reason
    local.stream().optimize()
    assert (len(local.delta().file_uris()), local.column("v")) == (1, [LONG_TEXT] * 2)


@pytest.mark.slow
def test_parquet_page_past_the_limit_is_set_aside(local, monkeypatch):
    monkeypatch.setattr(parquet_batch_size, "MAX_DECODE_BYTES", 2 << 20)
    columns, options = {"v": [LONG_TEXT] * 200}, {"use_dictionary": False, "compression": "zstd"}
    local.land("large.parquet", encode_parquet(columns, **options))
    local.land("small.parquet", encode_parquet(columns, write_batch_size=10, **options))

    assert "A page in it" in run_and_get_set_aside(local.stream())["large.parquet"].reason
    assert local.column("v") == columns["v"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_DATA")
def test_orc_decoder_that_runs_out_of_memory_retries_with_fewer_rows(local, monkeypatch):
    # A reused process may have free heap, which would count toward its baseline.
    monkeypatch.setattr(orc_process, "_POOL", DecoderPool("orc_decoder.py"))
    monkeypatch.setattr(orc_process, "_MEMORY_LIMIT_BYTES", 48 << 20)
    rows = [(index, f"{index}{LONG_TEXT * 4}") for index in range(800)]
    options = {"compression": pyorc.CompressionKind.ZSTD, "stripe_size": 1 << 30}
    schema = "struct<id:int,v:string>"
    local.land("direct.orc", encode_orc(schema, rows, **options))
    local.land("dictionary.orc", encode_orc(schema, rows, dict_key_size_threshold=1.0, **options))

    set_aside = run_and_get_set_aside(local.stream())

    assert "dictionaries need more than 48 MiB" in set_aside["dictionary.orc"].reason
    assert local.ids() == list(range(800))
