"""The columns that the expressions in spark_answers.json read, with their edge values."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from math import inf, nan

import pyarrow as pa

ROW = {
    "i": [7],
    "neg": [-7],
    "n": pa.nulls(1, pa.int64()),
    "d": [1.75],
    "half": [2.5],
    "big": [12345678.5],
    "dec": pa.array([Decimal("2.75")], pa.decimal128(10, 2)),
    "s": ["Hello world"],
    "ns": pa.nulls(1, pa.string()),
    "pad": ["  x "],
    "num": ["42"],
    "frac": ["1.55"],
    "yes": ["yes"],
    "b": [True],
    "ts": [datetime(2024, 1, 31, 23, 4, 5, 678000, UTC)],
    "dt": [date(2024, 1, 31)],
    "tstr": ["2024-01-31 23:04:05"],
    "dmy": ["31/01/2024"],
    "arr": [["b", "a"]],
    "st": [{"x": 1, "y": "q"}],
    "m": pa.array([[("k", "v")]], pa.map_(pa.string(), pa.string())),
    "j": ['{"a":{"b":3},"t":"x","l":[5]}'],
}


def _build_decimals(precision, scale, text):
    return pa.array([None, *map(Decimal, text.split())], pa.decimal128(precision, scale))


def _split_texts(text):
    return [None, "", *text.split("|")]


_TIMES = [
    datetime.fromisoformat(text)
    for text in (
        "1969-12-31 23:59:59.5",
        "1900-03-01 00:00:00",
        "2021-01-03 12:00:00",
        "2024-01-31 23:04:05.678901",
        "2024-02-29 00:07:09.05",
        "2024-03-31 02:30:00",  # does not exist in Europe/Oslo
        "2024-10-27 02:30:00",  # occurs twice there
        "2050-07-01 13:00:00",
    )
]
EDGE_VALUES = {
    "texts": [
        *_split_texts(" |Hello world|  a b\t|a,b,,c|o'NEIL x-ray 1st|100%_\\|\xa0x\x0b\x1f\r\n"),
        *("a.b|c\n", "straße İǅ ΟΔΟΣ ﬁn", "é😀e\u0301中 lo"),
    ],
    "needles": _split_texts("o|,|lo|😀|.| "),
    "numeric_texts": _split_texts(
        " |0|-0|+7|007| 12 |\t12\n|\xa012|127|128|-129|32768|2147483648|-9223372036854775808"
        "|9223372036854775808|1.|.5|.|1.55|-2.345|0.005|1e2|1E-2|1.5e+3|1e|1e400|1e-400|1_000"
        "|1,000|0x1F|1d|1.5F|1L|NaN|nan|-NaN|inf|-Infinity|+INF|abc|--1|1 2|99999999.995"
        "|0.1234567890123456789012345678901234567890123|16777217|4.35"
    ),
    "boolean_texts": _split_texts("true|FALSE| t |f|Y|n|yes|No|1|0|2|on|off|tr|1.0"),
    "time_texts": _split_texts(
        "2024|2024-1|2024-1-5|2024-01-31| 2024-01-31\n|2024-02-30|2024-13-01|2024/01/31|20240131"
        "|24-01-31|0002-01-01|1582-10-10|9999-12-31|+2024-01-31|2024-01-31T|2024-01-31 junk"
        "|2024-01-31x|2024-01-31 5|2024-01-31 5:6|2024-01-31T23:04:05|2024-01-31 23:04:05."
        "|2024-01-31 23:04:05.1234567891|2024-01-31 23:04:05.9999999|2024-01-31T23:04:05.678Z"
        "|2024-01-31T23:04:05+05:30|2024-01-31 23:04:05 -0800|2024-01-31 23:04:05+1"
        "|2024-01-31 23:04:05+19:00|2024-01-31 23:04:05 UTC|2024-01-31 23:04:05 GMT+2"
        "|2024-01-31 23:04:05 PST|2024-10-27 02:30:00 Europe/Oslo|2024-01-31 23:04:05 Nowhere"
        "|2024-01-31T23:04Z|2024-01-31 24:00:00|2024-01-31 23:59:60|2024-01-31t23:04:05"
        "|2024-01-31  23:04:05|2024-01-31 11:04:05 PM|infinity|epoch|1706742245|0000-00-00"
    ),
    "formatted_dates": _split_texts(
        "31/01/2024|1/2/2024|01/02/75|01/02/00|30/02/2024|31/01/24| 31/01/2024|31/01/2024 x"
        "|31/01/202|20240131|2024013|31-Jan-2024|31-JAN-2024|31-January-2024|May 5, 2024|2024-03"
        "|2024-01-31|2024-366|2023-366|00/01/2024"
    ),
    "formatted_times": _split_texts(
        "2024-01-31 23:04:05|2024-01-31 3:04:05|2024-01-31 24:00:00|2024-01-31 23:04:60"
        "|2024-01-31 23:04:05.6|2024-01-31 23:04:05.678|2024-01-31 23:04:05.678901"
        "|2024-01-31 23:04:05.123456789|2024-01-31T23:04:05Z|2024-01-31T23:04:05+02:00"
        "|2024-01-31T23:04:05-0530|2024-01-31T23:04:05+02|2024-01-31T23:04:05+00:00"
        "|2024-01-31T23:04:05+19:00|2024-01-31t23:04:05z|01/31/2024 12:04 AM|01/31/2024 12:04 pm"
        "|01/31/2024 01:04 PM|01/31/2024 13:04 PM|01/31/2024 00:04 AM|20240131230405"
        "|31/Jan/2024:23:04:05 -0700|1969-12-31 23:59:59|2024-01-31"
    ),
    "json_texts": [
        *_split_texts('x|[1,{"a":2}]|{}|null|{"a":null}|{"a":true}|{"a":""}|{"a":1,"a":2}'),
        *('{"a": 1.10}', '{"a": 12345678.5}', '{"a": 1E3}', '{"a": -0}', '{"a": 1,}', "{'a': 'x'}"),
        *('{"a": 123456789012345678901234567890}', '{"a": "\\u00e9\\n\\"\\/"}', '{"a": 1} junk'),
        *('{"a": {"b": [1.50, null, "\\u001f\\u00e9"], "c": 1}}', '{"a": [{"b": 1}, {"b": 2}]}'),
        *('{"a": NaN}', '{"a": "x\ty"}', '{"a": 1, "b"', '{"a b": 1, "a.b": 2}', '{"a": [null]}'),
        '{"a": null, "a": 2}',
    ],
    "encoded_texts": _split_texts("SGk=|SGk|SG k=|S|SGk=x|4869|F|zz|a%20b+c|%C3%A9|%E9|%|é"),
    "zones": _split_texts(
        "UTC|Z|Europe/Oslo|America/New_York|Asia/Kolkata|+05:30|-8|GMT+2|UTC-03:00|PST|EST|CET"
        "|IST|Etc/GMT+5|europe/oslo|Nowhere"
    ),
    "counts": pa.array([None, -20, -2, -1, 0, 1, 2, 3, 20], pa.int32()),
    "lengths": pa.array([None, -1, 0, 1, 3, 14], pa.int32()),
    "tinyints": pa.array([None, -128, -7, 0, 2, 127], pa.int8()),
    "smallints": pa.array([None, -32768, 0, 400, 32767], pa.int16()),
    "ints": pa.array([None, -(2**31), -15, -1, 0, 25, 2**31 - 1], pa.int32()),
    "bigints": [None, -(2**63), -7, -1, 0, 3, 2**53 + 1, 2**63 - 1],
    "epochs": [None, -1, 0, 1_600_000_000, 4_102_444_800],
    "floats": pa.array([None, -2.5, 0, 0.1, 2.675, 16777216, 1e-5, 3e38, nan, inf], pa.float32()),
    "doubles": [
        *(None, -2.5, -0.0, 0.0, 0.1, 0.5, 1.0, 1.005, 2.675, 3.5, 1e-3, 1.5e-4, 12345678.5),
        *(1e7, 3e9, 1e19, 1.5e300, nan, inf, -inf),
    ],
    "samples": [index**3 / 100_003 for index in range(1, 300)],
    "factors": [None, -3.0, 0.0, 0.3, 2.0, 1e300, nan],
    "decimals": _build_decimals(10, 2, "-2.50 -0.05 0 0.45 3 2.75 99999999.99"),
    "wide_decimals": _build_decimals(
        38, 18, "-1.5 0 0.000000000000000001 0.1234565 12345678901234567890.123456789012345678"
    ),
    "booleans": [None, False, True],
    "conditions": [None, False, True],
    "binaries": [None, b"", b"Hi", "é😀".encode(), b"x" * 100],
    "dates": [
        None,
        date(4, 2, 1),
        date(2023, 2, 28),
        date(2024, 12, 30),
        *map(datetime.date, _TIMES),
    ],
    "timestamps": [None, *(time.replace(tzinfo=UTC) for time in _TIMES)],
    "local_timestamps": [None, *_TIMES],
    "text_arrays": [None, [], [None], ["b", "a", "b"], ["o", None, "", "é", None, "Z"]],
    "int_arrays": pa.array([None, [], [None], [3, 1, 3], [2, None, -1]], pa.list_(pa.int32())),
    "long_arrays": [None, [], [3, None], [1, 1, 5]],
    "double_arrays": [None, [], [nan, 1e10, None, -1.5, nan]],
    "structs": [None, {"x": None, "Y z": None}, {"x": 1, "Y z": 'a"\\/\x1f\né'}],
    "struct_arrays": [None, [], [{"x": 1, "y": "a"}, None, {"x": None, "y": "b"}]],
    "maps": pa.array(
        [None, [], [("o", 1), ("k", None), ("", 3)]], pa.map_(pa.string(), pa.int64())
    ),
}
COLUMNS = {name: pa.array(values) for name, values in (ROW | EDGE_VALUES).items()}


def get_column_names(sql):
    words = re.findall(r"\w+", re.sub(r"'(?:[^'\\]|\\.)*'", "", sql))
    return tuple(dict.fromkeys(word for word in words if word in COLUMNS)) or ("i",)


def build_table(column_names):
    """One row for each combination of the columns' values."""
    indices = zip(*product(*(range(len(COLUMNS[name])) for name in column_names)), strict=True)
    return pa.table(
        {n: COLUMNS[n].take(list(i)) for n, i in zip(column_names, indices, strict=True)}
    )
