import gzip
import random
import tracemalloc
import zlib
from compression import zstd

import pyarrow as pa
import pytest

from ingest_core import ConfigError
from tests.support.containers import COMPRESSORS, add_size_prefix, compress_raw_snappy
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids

SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x03\x00\x00\x00abc"


def create_lines(start, stop):
    return encode([{"id": number, "note": f"é{number**5}"} for number in range(start, stop)])


@pytest.mark.parametrize("suffix", ["", ".json.gz"])
def test_codec_is_detected_whatever_the_name(local, suffix):
    for index, (name, compress) in enumerate(COMPRESSORS.items()):
        local.land(name + suffix, compress(create_lines(100 * index, 100 * index + 100)))
    local.run(format="json")

    assert local.ids() == list(range(100 * len(COMPRESSORS)))


def test_concatenated_streams_with_zero_padding_are_read_to_the_end(local):
    for index, (name, compress) in enumerate(COMPRESSORS.items()):
        parts = [encode(ids(2 * index)), b"", encode(ids(2 * index + 1))]
        local.land(name, b"".join(map(compress, parts)) + bytes(512))
    local.run(format="json")

    assert local.ids() == list(range(2 * len(COMPRESSORS)))


def test_unusual_framings_are_read(local):
    lines = [encode(ids(number)) for number in range(9)]
    long_window = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 30})
    xerial_header = b"\x82SNAPPY\x00" + (1).to_bytes(4) * 2
    files = {
        "plain.json.gz": lines[0],
        "plain.json.snappy": lines[1],
        "double.json.gz": gzip.compress(gzip.compress(lines[2])),
        "skippable-zstd": SKIPPABLE_FRAME + zstd.compress(lines[3]) + SKIPPABLE_FRAME,
        "skippable-lz4": SKIPPABLE_FRAME + COMPRESSORS["lz4"](lines[4]),
        "long-window": long_window.compress(lines[5]) + long_window.flush(),
        "raw.json.snappy": compress_raw_snappy(lines[6]),
        "raw.json.deflate": zlib.compress(lines[7], wbits=-15),
        "xerial": xerial_header + add_size_prefix(compress_raw_snappy(lines[8])),
        "empty.json.snappy": bytes(4),
        "empty.json.deflate": zlib.compress(b""),
    }
    for name, content in files.items():
        local.land(name, content)
    local.run(format="json")

    assert (local.ids(), any(local.rescued())) == (list(range(9)), False)


def test_text_that_starts_like_a_magic_number_is_text(local):
    starts = ["BZh", "BZh9", "PK", "x^", "x^é", "HK", "8O", "ORC", "PAR1", "MZ", "BM", "GIF89a"]
    expected = [f"{start},value" for start in starts]
    for index, line in enumerate(expected):
        local.land(f"{index:02}.log", f"{line}\n".encode("cp1252"))
    local.run()

    assert local.column("value") == expected


def test_truncated_or_damaged_stream_sets_the_file_aside(local):
    generator = random.Random(16)
    names = set()
    for name, compress in COMPRESSORS.items():
        first, second = compress(create_lines(0, 200)), compress(create_lines(200, 220))
        damaged = {
            "cut": first[: generator.randrange(20, len(first))],
            "last-byte": first[:-1],
            "second-header": first + b"\x7f\x7f" + second[2:],
        }
        if not name.startswith("hadoop"):  # which has no checksum
            offset = len(first) // 2
            damaged["flip"] = first[:offset] + bytes([first[offset] ^ 1]) + first[offset + 1 :]
        for damage, content in damaged.items():
            names.add(f"{name}-{damage}")
            local.land(f"{name}-{damage}", content)
    local.land("valid", ids(1))

    assert set(run_and_get_set_aside(local.stream(format="json"))) == names
    assert local.ids() == [1]


def test_too_many_compression_layers_set_the_file_aside(local):
    content = encode(ids(1))
    for _ in range(4):
        content = gzip.compress(content)
    local.land("a.json.gz", content)

    assert "more than 3 times" in run_and_get_set_aside(local.stream())["a.json.gz"].reason


def test_compressed_parquet_is_read_and_an_inner_codec_is_left_alone(local):
    tables = [encode(pa.table({"id": [number]})) for number in range(3)]
    local.land("a.parquet.gz", gzip.compress(tables[0]))
    local.land("b.snappy.parquet", tables[1])
    local.land("c.parquet.snappy", tables[2])
    local.run()

    assert local.ids() == [0, 1, 2]


@pytest.mark.parametrize("name", ["data.zip", "stream-1-ab12"])
def test_name_without_a_format_asks_for_the_option(local, name):
    local.land(name, gzip.compress(b"{}"))

    with pytest.raises(ConfigError, match=f"{name}.*set format"):
        local.run()


@pytest.mark.slow
def test_large_compressed_file_without_an_extension_is_not_split(local):
    content = encode([{"id": number, "pad": "x" * 1_000} for number in range(26_000)])
    local.land("large", gzip.compress(content, 0))
    local.stream(format="json").run(workers=2)

    assert local.ids() == list(range(26_000))


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["gzip", "bzip2", "zstd", "lz4"])
def test_memory_does_not_grow_with_the_compression_ratio(local, codec):
    local.land("a.log", COMPRESSORS[codec]((b"x" * 9_999 + b"\n") * 8_000))
    tracemalloc.start()
    try:
        row_count = local.stream().run(workers=1).rows
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert row_count == 8_000
    assert peak_bytes < 40 << 20


def test_merge_waits_for_unfinished_text_but_not_for_a_compressed_file(local):
    local.land("compressed", gzip.compress(encode(ids(1))))
    local.land("plain.json.gz", b'{"id": 2}\n{"id": 3')
    local.run(format="json", merge_keys=["id"], sequence_by="_source_file")

    assert local.ids() == [1]
