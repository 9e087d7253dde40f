"""Valid Parquet, Avro and ORC files load exactly, and none is reported as damaged."""

import random
import struct
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyorc
import pytest

from ingest_core.formats import thrift
from tests.support.binary_formats import (
    append_orc_footer_fields,
    edit_parquet_footer,
    encode_avro,
    encode_orc,
    encode_parquet,
    mark_orc_as_java,
)
from tests.support.set_aside import run_and_get_set_aside

FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799
BIGNUMERIC_MAX = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"
BIGNUMERIC_TEXTS = {
    2**255 - 1: BIGNUMERIC_MAX,
    -(2**255): f"-{BIGNUMERIC_MAX[:-1]}8",
    0: "0." + "0" * 38,
    -1: "-0." + "0" * 37 + "1",
    15 * 10**37: "1.5" + "0" * 37,
}


def create_decimal_schema(kind, precision, scale, **attributes):
    decimal = {"logicalType": "decimal", "precision": precision, "scale": scale}
    return {"type": kind} | decimal | attributes


def test_avro_bignumeric_loads_as_exact_text(local):
    fields = {
        "plain": ["null", create_decimal_schema("bytes", 77, 38)],
        "fixed": create_decimal_schema("fixed", 76, 38, name="Fixed", size=32),
        "nested": {"type": "array", "items": "Fixed"},
    }
    values = [number.to_bytes(32, signed=True) for number in BIGNUMERIC_TEXTS]
    local.land(
        "a.avro", encode_avro(fields, [{"plain": v, "fixed": v, "nested": [v]} for v in values])
    )
    local.run()

    assert local.rows() == [
        {"plain": text, "fixed": text, "nested": [text]} for text in BIGNUMERIC_TEXTS.values()
    ]


def test_parquet_bignumeric_loads_as_exact_text(local):
    content = b"".join(number.to_bytes(32, "little", signed=True) for number in BIGNUMERIC_TEXTS)
    values = pa.Array.from_buffers(pa.decimal256(76, 38), 5, [None, pa.py_buffer(content)])
    nested = pa.ListArray.from_arrays(pa.array(range(6), pa.int32()), values)
    local.land("a.parquet", encode_parquet({"plain": values, "nested": nested}))
    local.run()

    assert local.rows() == [{"plain": text, "nested": [text]} for text in BIGNUMERIC_TEXTS.values()]


@pytest.mark.parametrize("binary_type", [pa.binary(), pa.binary(40)])
@pytest.mark.sampled(every=4)
def test_parquet_decimal_wider_than_arrows_loads_as_exact_text(local, binary_type):
    def annotate_leaves(footer):
        for element in footer[2].content[1]:
            if 1 in element:
                fields = {6: 5, 7: 10, 8: 90}  # DECIMAL, its scale and its precision
                element.update({key: thrift.Value(thrift.I32, n) for key, n in fields.items()})

    generator = random.Random(0)
    numbers = [generator.randrange(-(10**90) + 1, 10**90) // 10**n for n in range(90)]
    values = pa.array([n.to_bytes(40, signed=True) for n in numbers] + [None], binary_type)
    content = encode_parquet({"v": values, "s": pa.StructArray.from_arrays([values], ["v"])})
    local.land("a.parquet", edit_parquet_footer(content, annotate_leaves))
    local.run()

    expected = [f"{Decimal(f'{number}E-10'):f}" for number in numbers] + [None]
    assert local.rows() == [{"v": text, "s": {"v": text}} for text in expected]


@pytest.mark.slow
def test_wide_decimal_fits_a_hinted_decimal_or_is_rescued(local):
    values = [{"v": n.to_bytes(32, signed=True)} for n in (15 * 10**37, 2**255 - 1)]
    local.land("a.avro", encode_avro({"v": create_decimal_schema("bytes", 77, 38)}, values))
    local.run(schema_hints="v DECIMAL(38,9)")

    assert local.column("v") == [Decimal("1.5"), None]
    assert local.rescued() == [None, {"v": BIGNUMERIC_MAX}]


def test_avro_big_decimal_keeps_each_values_scale(local):
    schema = {"type": "bytes", "logicalType": "big-decimal"}
    # The unscaled value 125 as bytes, and then the scales 2 and -3.
    local.land(
        "a.avro", encode_avro({"v": schema}, [{"v": b"\x02\x7d\x04"}, {"v": b"\x02\x7d\x05"}])
    )
    local.run()

    assert local.column("v") == ["1.25", "125E+3"]


def test_invalid_avro_decimal_annotation_is_ignored(local):
    content = encode_avro({"v": create_decimal_schema("bytes", 4, 2)}, [{"v": b"\x01"}])
    content = content.replace(b'"scale": 2', b'"scale": 9')
    local.land("a.avro", content)
    local.run()

    assert local.column("v") == [b"\x01"]


@pytest.mark.parametrize("format", ["avro", "parquet", "orc"])
@pytest.mark.sampled(every=4)
def test_binary_metadata_is_ignored(local, format):
    signature = b"\xd7\xff\x00\xfe"
    avro = encode_avro({"id": "long"}, [{"id": 1}], metadata={"KEY!": "SIGN"})
    contents = {
        "avro": avro.replace(b"SIGN", signature).replace(b"KEY!", signature),
        "parquet": encode_parquet({"id": [1]}, {signature: signature}),
        "orc": encode_orc("struct<id:int>", [(1,)], {"KEY!": signature}).replace(
            b"KEY!", signature
        ),
    }
    local.land(f"a.{format}", contents[format])
    local.run()

    assert local.ids() == [1]


@pytest.mark.slow
def test_avro_lz4_block_is_read(local):
    local.land("a.avro", encode_avro({"id": "long"}, [{"id": 1}, {"id": 2}], codec="lz4"))
    local.run()

    assert local.ids() == [1, 2]


def test_avro_snappy_block_with_a_wrong_checksum_is_set_aside(local):
    content = encode_avro({"s": "string"}, [{"s": "amount=1"}], codec="snappy")
    local.land("a.avro", content.replace(b"amount=1", b"amount=7"))

    assert "checksum" in run_and_get_set_aside(local.stream())["a.avro"].reason


def test_orc_unions_load_as_avro_unions_do(local):
    values = [1, "a", None, 2]
    rows = [{"u": v, "items": [v, "b"], "by_key": {"k": v}, "one": 5, "wide": 6} for v in values]
    avro_union, orc_union = ["null", "int", "string"], "uniontype<int,string>"
    avro_fields = {
        "u": avro_union,
        "items": {"type": "array", "items": avro_union},
        "by_key": {"type": "map", "values": avro_union},
        "one": ["int"],
        "wide": ["int", "long"],
    }
    orc_schema = (
        f"struct<u:{orc_union},items:array<{orc_union}>,by_key:map<string,{orc_union}>,"
        "one:uniontype<int>,wide:uniontype<int,bigint>>"
    )
    avro_zone = local.fresh()
    avro_zone.land("a.avro", encode_avro(avro_fields, rows))
    avro_zone.run()
    local.land("a.orc", encode_orc(orc_schema, [tuple(row.values()) for row in rows]))
    local.run()

    assert local.column("u")[1:3] == [{"member0": None, "member1": "a"}, None]
    assert (local.types(), local.rows()) == (avro_zone.types(), avro_zone.rows())


def test_orc_sentinel_timestamps_load_at_any_depth(local):
    schema = (
        "struct<id:int,t:timestamp,u:uniontype<int,string>,instant:timestamp with local time zone,"
        "nested:array<struct<t:timestamp,d:date,price:decimal(4,2)>>,by_key:map<int,timestamp>>"
    )
    times = [(FIRST_SECOND, 0), (LAST_SECOND, 999_999_000), None]
    rows = [(1, t, 2, t, [(t, 0, Decimal("1.50"))], {3: t}) for t in times]
    local.land("a.orc", encode_orc(schema, rows))
    local.run()

    assert local.rescued() == [None] * 3
    assert local.rows() == [
        {
            "id": 1,
            "t": t,
            "u": {"member0": 2, "member1": None},
            "instant": t and t.replace(tzinfo=UTC),
            "nested": [{"t": t, "d": date(1970, 1, 1), "price": Decimal("1.50")}],
            "by_key": [(3, t)],
        }
        for t in (datetime.min, datetime.max, None)
    ]


@pytest.mark.slow
def test_orc_sentinel_late_in_a_stripe_loses_and_repeats_no_row(local, monkeypatch):
    monkeypatch.setattr("ingest_core.formats.batches._MOST_ROWS", 700)
    rows = [(n, (LAST_SECOND if n == 2_500 else n, 0)) for n in range(3_000)]
    local.land("a.orc", encode_orc("struct<id:int,t:timestamp>", rows))
    local.run()

    table = local.read().sort_by("id")
    assert table["t"].cast(pa.int64()).to_pylist() == [t[0] * 10**6 for _, t in rows]


@pytest.mark.slow
def test_orc_sentinels_load_from_a_file_that_is_read_in_ranges(local):
    rows = [(n, random.Random(n).randbytes(1_000), (LAST_SECOND, 0)) for n in range(10_000)]
    content = encode_orc("struct<id:int,noise:binary,t:timestamp>", rows, stripe_size=1 << 20)
    local.land("a.orc", mark_orc_as_java(content, "hybrid"))
    local.run()

    assert local.ids() == list(range(10_000))
    assert set(local.column("t")) == {datetime.max.replace(microsecond=0)}


@pytest.mark.slow
def test_orc_writer_zone_that_only_java_knows_is_resolved(local):
    # Each Java id replaces an IANA name of the same length and the same rules.
    zone_ids = {"PRC": "CTT", "Etc/GMT-8": "GMT+08:00", "Etc/GMT+5": "GMT-05:00", "ROK": "XYZ"}
    expected = [datetime(1800, 1, 1, 12), datetime(2020, 7, 1, 12), datetime(9999, 12, 31)]
    for index, (name, zone_id) in enumerate(zone_ids.items()):
        zone = ZoneInfo(name)
        offset = zone.utcoffset(expected[1])
        rows = [((int((t - offset).replace(tzinfo=UTC).timestamp()), 0),) for t in expected]
        content = encode_orc("struct<t:timestamp>", rows, timezone=zone)
        assert content.count(name.encode()) == 1
        content = content.replace(name.encode(), zone_id.encode())
        local.land(f"{index}.orc", mark_orc_as_java(content, "hybrid"))

    set_aside = run_and_get_set_aside(local.stream())

    assert "not supported: the writer's time zone 'XYZ'" in set_aside["3.orc"].reason
    assert local.column("t") == expected * 3


def test_parquet_with_encrypted_columns_is_set_aside_as_unsupported(local):
    def mark_as_encrypted(footer):
        # ColumnChunk.crypto_metadata, with a key of the column's own.
        path = thrift.Value(thrift.LIST, (thrift.BINARY, [b"ids"]))
        crypto = {2: thrift.Value(thrift.STRUCT, {1: path})}
        footer[4].content[1][0][1].content[1][0][8] = thrift.Value(thrift.STRUCT, crypto)

    local.land("a.parquet", edit_parquet_footer(encode_parquet({"ids": [[1]]}), mark_as_encrypted))

    assert "not supported" in run_and_get_set_aside(local.stream())["a.parquet"].reason


@pytest.mark.slow
def test_nanoseconds_beside_a_sentinel_are_rescued_from_orc(local):
    rows = [((LAST_SECOND, 999_999_999),), ((0, 1_001),), ((1, 0),)]
    local.land("a.orc", encode_orc("struct<t:timestamp>", rows))
    local.run()

    assert local.column("t")[0] == datetime.max
    assert local.rescued() == [
        {"t": "9999-12-31 23:59:59.999999999"},
        {"t": "1970-01-01 00:00:00.000001001"},
        None,
    ]


def test_nanoseconds_beside_a_sentinel_are_rescued_from_int96(local):
    values = pa.array([0, 1_001], pa.timestamp("ns"))
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    content = encode_parquet({"t": values}, use_deprecated_int96_timestamps=True, **options)
    sentinel = struct.pack("<qi", 86_400 * 10**9 - 1, 5_373_484)
    local.land("a.parquet", content.replace(struct.pack("<qi", 0, 2_440_588), sentinel))
    local.run()

    assert local.column("t")[0] == datetime.max.replace(tzinfo=UTC)
    assert local.rescued() == [
        {"t": "9999-12-31 23:59:59.999999999Z"},
        {"t": "1970-01-01 00:00:00.000001001Z"},
    ]


@pytest.mark.slow
def test_nested_int96_fits_an_existing_timestamp_ntz_field(local):
    columns = {"s": [{"t": datetime.max}]}
    local.land("a.parquet", encode_parquet(columns))
    local.run()
    local.land("b.parquet", encode_parquet(columns, use_deprecated_int96_timestamps=True))
    local.run()

    assert (local.column("s"), local.rescued()) == (columns["s"] * 2, [None, None])


@pytest.mark.slow
def test_spark_timestamp_ntz_in_orc_is_a_timestamp(local):
    long_type = pyorc.BigInt()
    long_type.set_attributes({"spark.sql.catalyst.type": "timestamp_ntz"})
    content = encode_orc(pyorc.Struct(t=long_type), [(FIRST_SECOND * 10**6,)])
    local.land("a.orc", mark_orc_as_java(content, "hybrid"))
    local.run()

    assert local.column("t") == [datetime.min]


@pytest.mark.parametrize("partition_column", ["d", "t"])
@pytest.mark.sampled(every=4)
def test_years_1_and_9999_survive_partition_values_statistics_and_checkpoints(
    local, partition_column
):
    for index, value in enumerate((datetime.min, datetime.max)):
        instant = value.replace(tzinfo=UTC)
        columns = {"id": [index], "d": [value.date()], "t": [instant], "ntz": [value]}
        local.land(f"{index}.parquet", encode_parquet(columns))
    local.run(partition_by=[partition_column])
    local.delta().create_checkpoint()

    for index, value in enumerate((datetime.min, datetime.max)):
        instant = value.replace(tzinfo=UTC)
        for name, expected in (("d", value.date()), ("t", instant), ("ntz", value)):
            matches = local.delta().to_pyarrow_dataset().to_table(filter=pc.field(name) == expected)
            assert matches["id"].to_pylist() == [index]


@pytest.mark.slow
def test_parquet_enum_is_a_string_and_fits_an_existing_binary_column(local):
    def annotate_as_enum(footer):
        for element in footer[2].content[1][1:]:
            element[6] = thrift.Value(thrift.I32, 4)

    local.land("a.parquet", encode_parquet({"old": [b"HEARTS"]}))
    local.run()
    content = encode_parquet({"old": [b"CLUBS"], "new": [b"SPADES"]})
    local.land("b.parquet", edit_parquet_footer(content, annotate_as_enum))
    local.run()

    assert local.rows() == [{"old": b"HEARTS", "new": None}, {"old": b"CLUBS", "new": "SPADES"}]


@pytest.mark.slow
def test_parquet_map_with_optional_keys_loads_as_a_map(local):
    def annotate_as_map(footer):
        group = footer[2].content[1][1]
        del group[10]
        group[6] = thrift.Value(thrift.I32, 1)
        # Without its element group, a list of pairs has the layout of the maps that Presto wrote.
        elements = footer[2].content[1]
        elements[2][5] = elements.pop(3)[5]
        for chunk in footer[4].content[1][0][1].content[1]:
            del chunk[3].content[3].content[1][2]

    pair = pa.field("element", pa.struct({"key": pa.string(), "value": pa.int32()}), nullable=False)
    values = pa.array([[("a", 1), ("b", None)], None, []], pa.list_(pair))
    content = encode_parquet({"m": values})
    local.land("a.parquet", edit_parquet_footer(content, annotate_as_map))
    local.run()

    assert local.column("m") == [[("a", 1), ("b", None)], None, []]
    assert local.types()["m"]["type"] == "map"


@pytest.mark.slow
def test_valid_file_with_an_unsupported_feature_is_not_called_damaged(local):
    encryption = b"\x52\x04\x1a\x02\x08\x01"  # one variant, whose root is column 1
    plain = encode_orc("struct<id:int>", [(None,)])
    local.land("encrypted.orc", append_orc_footer_fields(plain, encryption))
    local.land("root.orc", encode_orc("int", [1]))
    schema = "struct<u:uniontype<timestamp,string>>"
    local.land("union.orc", encode_orc(schema, [((LAST_SECOND, 0),)]))
    local.land("codec.avro", encode_avro({"id": "int"}, [{"id": 1}]).replace(b"null", b"lzfo"))

    for format, file_count in (("orc", 3), ("avro", 1)):
        stream = local.stream(table=f"{local.table}_{format}", path_glob_filter=f"*.{format}")
        reasons = [file.reason for file in run_and_get_set_aside(stream).values()]
        assert ["that is not supported" in reason for reason in reasons] == [True] * file_count
