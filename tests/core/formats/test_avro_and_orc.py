import gzip
import io
import random
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import psutil
import pyarrow as pa
import pyarrow.orc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import FilesSetAsideError
from ingest_core.engine import pool
from ingest_core.formats.source_file import SourceFile


def avro(fields, records, **how):
    listed = [{"name": name, "type": type_} for name, type_ in fields.items()]
    out = io.BytesIO()
    fastavro.writer(out, {"type": "record", "name": "n.Row", "fields": listed}, records, **how)
    return out.getvalue()


def orc(columns, **how):
    out = io.BytesIO()
    pyarrow.orc.write_table(pa.table(columns), out, **how)
    return out.getvalue()


def logical(type_, kind, **more):
    return {"type": type_, "logicalType": kind, **more}


def test_avro_values_arrive_as_written(local):
    point = {"type": "record", "name": "Point", "fields": [{"name": "x", "type": "int"}]}
    fields = {
        "id": ["null", "int", "long"],
        "day": logical("int", "date"),
        "at": ["null", logical("long", "timestamp-millis")],
        "price": logical("fixed", "decimal", name="P", size=4, precision=5, scale=2),
        "key": logical("string", "uuid"),
        "kind": {"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
        "home": point,
        "stops": {"type": "array", "items": ["null", "Point"]},
        "attrs": {"type": "map", "values": "Kind"},
        "either": ["null", "string", "long"],
        "raw": "bytes",
    }
    record = {
        "id": 2**40,
        "day": date(9999, 12, 31),
        "at": datetime(2026, 3, 4, 5, 6, 7, 8000, UTC),
        "price": Decimal("-1.50"),
        "key": str(uuid.UUID(int=5)),
        "kind": "B",
        "home": {"x": 1},
        "stops": [None, {"x": 2}],
        "attrs": {"k": "A"},
        "either": 7,
        "raw": b"\xff",
    }
    local.land("a.avro", avro(fields, [record]))
    local.run()

    expected = record | {"attrs": [("k", "A")], "either": {"member0": None, "member1": 7}}
    assert (local.rows(), local.rescued()) == ([expected], [None])


def typed(type_, values):
    return st.just((type_, values))


def nested(inner):
    def optional(pair):
        is_union = isinstance(pair[0], list)
        return pair if is_union else (["null", pair[0]], st.none() | pair[1])

    def record(pairs):
        fields = [{"name": f"f{n}", "type": type_} for n, (type_, _) in enumerate(pairs)]
        values = st.fixed_dictionaries({f"f{n}": v for n, (_, v) in enumerate(pairs)})
        return {"type": "record", "name": f"r{uuid.uuid4().hex}", "fields": fields}, values

    return (
        inner.map(optional)
        | inner.map(lambda p: ({"type": "array", "items": p[0]}, st.lists(p[1], max_size=3)))
        | inner.map(
            lambda p: ({"type": "map", "values": p[0]}, st.dictionaries(st.just("k"), p[1]))
        )
        | st.lists(inner, min_size=1, max_size=3).map(record)
    )


AVRO_TYPES = st.recursive(
    typed("boolean", st.booleans())
    | typed("int", st.integers(-(2**31), 2**31 - 1))
    | typed("long", st.integers(-(2**63), 2**63 - 1))
    | typed("float", st.floats(width=32, allow_nan=False))
    | typed("double", st.floats(allow_nan=False))
    | typed("string", st.text(max_size=3))
    | typed("bytes", st.binary(max_size=3))
    | typed(logical("int", "date"), st.dates())
    | typed(logical("long", "timestamp-micros"), st.datetimes(timezones=st.just(UTC))),
    nested,
    max_leaves=4,
)


@given(pair=AVRO_TYPES, data=st.data())
def test_any_avro_value_arrives_as_written(local, pair, data):
    zone, values = local.fresh(), data.draw(st.lists(pair[1], min_size=1, max_size=4))
    zone.land("a.avro", avro({"v": pair[0]}, [{"v": value} for value in values]))
    zone.run()

    assert zone.read()["v"].to_pylist(maps_as_pydicts="strict") == values


@pytest.mark.parametrize("type_", ["string", "bytes"])
def test_avro_block_with_a_wrong_count_is_set_aside(local, type_):
    whole = avro({"v": type_}, [{"v": v if type_ == "string" else v.encode()} for v in ("ab", "")])
    local.land("a.avro", whole.replace(b"\x04\x08\x04ab", b"\x02\x08\x04ab"))

    with pytest.raises(FilesSetAsideError, match="more than its records"):
        local.run()


def test_every_avro_codec_is_read(zone):
    codecs = ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"]
    for n, codec in enumerate(codecs):
        records = [{"id": 100 * n + i} for i in range(100)]
        zone.land(f"{n}.avro", avro({"id": "long"}, records, codec=codec, sync_interval=50))
    zone.land("z.avro.gz", gzip.compress(avro({"id": "long"}, [{"id": 600}])))
    zone.land("empty.avro", avro({"id": "long"}, []))
    zone.run()

    assert zone.ids() == list(range(601))


def test_what_is_no_avro_does_not_block_the_stream(local):
    whole, rng = avro({"id": "long"}, [{"id": 1}]), random.Random(0)
    for n in range(whole.index(b"avro.schema") + 14):
        local.land(
            f"{n}.avro", whole[:n] + bytes([whole[n] ^ rng.choice([1, 128])]) + whole[n + 1 :]
        )
    local.land("x.avro", "<!DOCTYPE html>")

    result = local.run(ignore_corrupt_files=True)

    assert result.set_aside > 10
    assert local.ids() == [1] * result.files


def test_avro_time_past_deltas_range_is_rescued_as_its_number(local):
    local.land(
        "a.avro", avro({"t": logical("long", "timestamp-millis")}, [{"t": 0}, {"t": 2**63 - 1}])
    )
    local.run()

    assert (local.types(), local.rescued()) == ({"t": "timestamp"}, [None, {"t": 2**63 - 1}])


def test_recursive_avro_is_refused_by_name(local):
    local.land("a.avro", avro({"next": ["null", "Row"]}, [{"next": None}]))

    with pytest.raises(FilesSetAsideError, match=r"n\.Row contains itself"):
        local.run()


WRITERS = {
    "avro": lambda **columns: avro(
        {n: {int: "long", str: "string"}[type(v[0])] for n, v in columns.items()},
        pa.table(columns).to_pylist(),
        codec="snappy",
    ),
    "orc": lambda **columns: orc(columns),
    "parquet": lambda **columns: pa.table(columns),
}


@pytest.mark.parametrize("format", WRITERS)
def test_new_column_is_added_and_a_wrong_type_rescued(local, format):
    local.land(f"a.{format}", WRITERS[format](id=[1]))
    local.run()
    local.land(f"b.{format}", WRITERS[format](id=["x"], coupon=["c"]))

    assert local.run().new_columns == ["coupon"]
    assert local.rows() == [{"id": 1, "coupon": None}, {"id": None, "coupon": "c"}]
    assert local.rescued() == [None, {"id": "x"}]


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.sampled(every=4)
def test_types_that_cannot_merge_are_named_with_their_files_and_a_hint(local, format, workers):
    local.land(f"a.{format}", WRITERS[format](id=[0]))
    local.land(f"b.{format}", WRITERS[format](id=[1], ref=[5]))
    second = local.land(f"c.{format}", WRITERS[format](id=[2], Ref=["A7"]))

    with pytest.raises(FilesSetAsideError) as failure:
        local.stream(max_files_per_trigger=workers).run(workers=workers)

    [problem] = failure.value.result.set_aside_files
    assert (problem.path, problem.code) == (second, "CF_FAILED_TO_INFER_SCHEMA.CANNOT_MERGE")
    assert problem.reason.startswith("ref is STRING in this file, but BIGINT elsewhere")
    assert "`ref STRING`" in problem.reason
    local.stream(schema_hints="ref STRING").replay(glob="b.*", retype=True)
    local.run(schema_hints="ref STRING")
    assert local.column("ref") == [None, "5", "A7"]


@pytest.mark.parametrize("format", ["avro", "orc"])
def test_file_cut_short_adds_no_rows_and_loads_once_repaired(local, format):
    whole = WRITERS[format](id=list(range(10, 20_000)))
    cuts = random.Random(0).sample(range(1, len(whole)), 20)
    for cut in cuts:
        local.land(f"{cut}.{format}", whole[:cut])
    local.land(f"good.{format}", WRITERS[format](id=[1]))

    assert local.run(ignore_corrupt_files=True).set_aside == 20
    assert local.ids() == [1]
    local.land(f"{cuts[0]}.{format}", whole)
    assert local.run().rows == 19_990


def test_orc_values_arrive_as_written(local):
    columns = {
        "at": pa.array([1_001], pa.timestamp("ns", "UTC")),
        "price": [Decimal("1.50")],
        "o": [{"ls": [1, None]}],
        "m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int32())),
    }
    local.land("a.orc", orc(columns))
    local.run()

    at = datetime(1970, 1, 1, 0, 0, 0, 1, UTC)
    assert local.rows() == [{"at": at, "price": 1.5, "o": {"ls": [1, None]}, "m": [("k", 1)]}]
    assert local.rescued() == [{"at": "1970-01-01 00:00:00.000001001Z"}]


def test_orc_time_beyond_arrows_range_is_never_wrapped(local):
    local.land("a.orc", orc({"at": [datetime(9999, 12, 31)]}))
    local.run()

    assert local.column("at") == [datetime(9999, 12, 31)]


@pytest.mark.slow
def test_large_orc_file_is_shared_out_by_stripe(local, monkeypatch):
    monkeypatch.setattr(pool, "_LARGEST_TASK", 1)
    noise = [random.Random(n).randbytes(1000) for n in range(20_000)]
    local.land("a.orc", orc({"id": range(20_000), "noise": noise}, stripe_size=1 << 20))
    local.stream(metadata_column=True).run(workers=2)

    assert local.ids() == list(range(20_000))
    assert len({facts["file_block_start"] for facts in local.column("_metadata")}) == 3


def test_orc_damage_that_crashes_arrow_sets_only_that_file_aside(local):
    columns = {
        "id": range(50),
        "s": [f"x{n}" for n in range(50)],
        "l": [[1, 2]] * 50,
        "st": [{"a": 1, "b": "x"}] * 50,
        "d": [Decimal("1.5")] * 50,
        "m": pa.array([[("a", 1)]] * 50, pa.map_(pa.string(), pa.int32())),
        "t": pa.array(range(50), pa.timestamp("ns")),
    }
    wholes = [orc(columns, compression=codec) for codec in ("uncompressed", "snappy")]
    # A segmentation fault in a stripe, and aborts for a decimal's precision and a null map key.
    for seed in (805, 5539, 18196):
        content, rng = bytearray(wholes[seed % 2]), random.Random(seed)
        for _ in range(rng.choice([1, 1, 2, 4])):
            byte = rng.randrange(256) if rng.random() < 0.5 else rng.randrange(20)
            content[-rng.randrange(1, min(len(content), 900))] = byte
        local.land(f"{seed}.orc", bytes(content))
    local.land("good.orc", wholes[0])

    result = local.run(ignore_corrupt_files=True)

    assert ["crashes Arrow" in file.reason for file in result.set_aside_files] == [True] * 3
    assert local.ids() == list(range(50))


@pytest.mark.parametrize("name", [b"outer", b"inner"])
def test_orc_column_whose_name_is_no_text_sets_its_file_aside(local, name):
    whole = orc({"id": [1], "outer": [{"inner": 2}]})
    local.land("a.orc", whole.replace(name, b"\xff" * len(name)))
    local.land("b.orc", whole)

    assert (local.run(ignore_corrupt_files=True).set_aside, local.ids()) == (1, [1])


def test_orc_file_is_not_blamed_for_a_decoder_that_is_killed_once(local, monkeypatch):
    def kill_decoders(*arguments):
        calls.append(arguments)
        # The first call reads the file's signature, before a decoder is acquired.
        for child in psutil.Process().children() if len(calls) > 1 else ():
            if not killed and "orc_decoder" in " ".join(child.cmdline()):
                killed.append(child)
                child.kill()
        return fetch(*arguments)

    fetch, calls, killed = SourceFile.segment, [], []
    local.land("a.orc", orc({"id": [1]}))
    local.run()
    local.land("b.orc", orc({"id": [2]}))
    with monkeypatch.context() as patch:
        patch.setattr(SourceFile, "segment", kill_decoders)
        result = local.run()

    assert (len(killed), result.set_aside, local.ids()) == (1, 0, [1, 2])
