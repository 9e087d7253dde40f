import io
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ingest_core import FilesSetAsideError


def test_values_arrive_as_written(local):
    table = pa.table(
        {
            "id": pa.array([1, None], pa.int32()),
            "price": [Decimal("1.50"), None],
            "day": [date(2026, 3, 4), None],
            "at": [datetime(2026, 3, 4, 5, tzinfo=UTC), None],
            "raw": [b"\xff", None],
            "kind": pa.array(["a", None]).dictionary_encode(),
            "long": pa.array(["b", None], pa.large_string()),
            "o": [{"ls": [{"k": 1}, None]}, None],
            "m": pa.array([[("k", [1.5])], None], pa.map_(pa.string(), pa.list_(pa.float64()))),
            "nothing": [None, None],
        }
    )
    local.land("a.parquet", table)
    local.land("b.parquet", table)
    local.run()

    assert local.rows() == table.to_pylist() * 2
    assert (local.types()["id"], local.types()["nothing"]) == ("integer", "string")


def test_types_that_delta_lacks_get_ones_that_hold_their_values(local):
    table = pa.table(
        {
            "u8": pa.array([200], pa.uint8()),
            "u64": pa.array([2**63], pa.uint64()),
            "time": [time(1, 2, 3, 4)],
            "took": [timedelta(milliseconds=1500)],
            "ns": pa.array([1_001], pa.timestamp("ns")),
        }
    )
    local.land("a.parquet", table)
    local.run()

    assert local.rows() == [
        {
            "u8": 200,
            "u64": 2**63,
            "time": "01:02:03.000004",
            "took": Decimal("1.5"),
            "ns": datetime(1970, 1, 1, 0, 0, 0, 1),
        }
    ]
    assert local.rescued() == [{"ns": "1970-01-01 00:00:00.000001001"}]


def test_int96_keeps_both_far_dates_and_nanoseconds(local):
    far = pa.array([datetime(9999, 12, 31)])
    for name, values in (("a", far), ("b", pa.array([1_001], pa.timestamp("ns")))):
        out = io.BytesIO()
        pq.write_table(
            pa.table({"t": values}), out, use_deprecated_int96_timestamps=True, store_schema=False
        )
        local.land(f"{name}.parquet", out.getvalue())
    local.run()

    assert local.column("t")[0] == datetime(9999, 12, 31, tzinfo=UTC)
    assert local.rescued() == [None, {"t": "1970-01-01 00:00:00.000001001Z"}]


def test_later_types_are_cast_only_where_nothing_is_lost(local):
    local.land("a.parquet", pa.table({"n": [0.5], "fee": [1], "s": ["x"]}))
    local.run()
    later = {"n": [2, 2**53 + 1], "Fee": [3.0, 3.5], "s": [{"k": [1, None]}, None]}
    local.land("b.parquet", pa.table(later))
    local.run()

    assert local.rows()[1:] == [
        {"n": 2.0, "fee": 3, "s": '{"k":[1,null]}'},
        {"n": None, "fee": None, "s": None},
    ]
    assert local.rescued() == [None, None, {"n": 2**53 + 1, "Fee": 3.5}]


def test_widest_type_in_the_sample_wins(local):
    local.land("a.parquet", pa.table({"n": pa.array([1], pa.int16()), "d": [Decimal("10.5")]}))
    local.land("b.parquet", pa.table({"n": [2], "d": [Decimal("0.25")]}))
    local.run()

    assert local.types() == {"n": "long", "d": "decimal(4,2)"}


def test_bytes_in_one_file_and_numbers_in_another_share_a_column(local):
    local.land("a.parquet", pa.table({"v": [1]}))
    local.land("b.parquet", pa.table({"v": [b"\xff"]}))
    with pytest.raises(FilesSetAsideError, match="`v BINARY`"):
        local.run()
    local.stream(schema_hints="v BINARY").replay(glob="*", retype=True)

    assert local.column("v") == [b"1", b"\xff"]


def test_files_with_different_categories_load_together(local):
    for name in "ab":
        values = pa.array([f"{name}{n}" for n in range(70)]).cast(
            pa.dictionary(pa.int8(), pa.string())
        )
        local.land(
            f"{name}.parquet",
            pa.table({"v": values, "o": pa.StructArray.from_arrays([values], ["k"])}),
        )

    assert local.run().rows == 140
    assert local.rows()[-1] == {"v": "b69", "o": {"k": "b69"}}


def test_earliest_nanosecond_timestamp_is_kept(local):
    local.land("a.parquet", pa.table({"t": pa.array([1 - 2**63], pa.timestamp("ns"))}))
    local.run()

    assert local.rescued() == [{"t": "1677-09-21 00:12:43.145224193"}]


def test_int96_that_overflowed_in_spark_is_read_as_spark_reads_it(local):
    micros, day = 9_100_000_000_000_000_000, 86_400 * 10**6
    days, rest = divmod(2**64 - (micros + 2_440_588 * day), day)
    out = io.BytesIO()
    plain = {"compression": "none", "use_dictionary": False, "store_schema": False}
    pq.write_table(
        pa.table({"t": [datetime(1970, 1, 1)]}), out, use_deprecated_int96_timestamps=True, **plain
    )
    epoch, overflowed = struct.pack("<qi", 0, 2_440_588), struct.pack("<qi", -rest * 1000, -days)
    local.land("a.parquet", out.getvalue().replace(epoch, overflowed))
    local.run()

    assert local.read()["t"].cast(pa.int64()).to_pylist() == [micros]
