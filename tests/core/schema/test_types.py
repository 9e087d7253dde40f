import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import FilesSetAsideError

RESCUED = object()


def test_wrong_type_is_rescued_and_the_rest_of_the_row_kept(local):
    local.land("a.json", [{"ref": "A7", "n": 1}, {"ref": 42, "n": 2}, {"ref": 1.5, "n": 3}])
    local.run(schema_hints="ref BIGINT")

    assert local.rows() == [{"ref": None, "n": "1"}, {"ref": 42, "n": "2"}, {"ref": None, "n": "3"}]
    assert local.rescued() == [{"ref": "A7"}, None, {"ref": 1.5}]


DECLARED = {
    "INT": {
        " 7 ": 7,
        "+7": 7,
        "007": 7,
        "7.0": 7,
        "7e2": 700,
        "-0": 0,
        "2147483648": RESCUED,
        "0x1F": RESCUED,
        "1,000": 1000,
        "-": RESCUED,
        ".": RESCUED,
    },
    "BIGINT": {
        "-9223372036854775808": -(2**63),
        "9223372036854775808": RESCUED,
        "1e999": RESCUED,
        "100": 100,
    },
    "DOUBLE": {
        ".097": 0.097,
        "0.0": 0.0,
        "1e-5": 1e-5,
        "0.30000000000000004": 0.1 + 0.2,
        "0.10000000000000001": 0.1,
        "1.50000000000000000000": 1.5,
        "9007199254740993": RESCUED,
        "1e400": RESCUED,
        "1e-400": RESCUED,
        "-Inf": float("-inf"),
    },
    "FLOAT": {"0.5": 0.5, "16777217": RESCUED, "1e39": RESCUED},
    "DECIMAL(5,2)": {
        "3.25": Decimal("3.25"),
        "-.5": Decimal("-0.5"),
        "3.2500": Decimal("3.25"),
        "1e2": Decimal(100),
        "3.255": RESCUED,
        "1000": RESCUED,
        "3,25": Decimal("3.25"),
        "(1.50)": Decimal("-1.5"),
        "1.50-": Decimal("-1.5"),
        "$3": RESCUED,
    },
    "BOOLEAN": {"TRUE": True, "false": False, "2": RESCUED},
    "DATE": {
        "2024-02-29": date(2024, 2, 29),
        "2023-02-29": RESCUED,
        "03/04/2026": RESCUED,
        "2026-03-04 05:06": RESCUED,
    },
    "TIMESTAMP": {
        "2026-03-04T05:06:07+01:00": datetime(2026, 3, 4, 4, 6, 7, tzinfo=UTC),
        "2026-03-04 05:06": datetime(2026, 3, 4, 5, 6, tzinfo=UTC),
        "2026-03-04T00:00:00.123456000Z": datetime(2026, 3, 4, 0, 0, 0, 123456, tzinfo=UTC),
        "1700000000": RESCUED,
    },
    "TIMESTAMP_NTZ": {
        "2026-03-04 05:06:07": datetime(2026, 3, 4, 5, 6, 7),
        "2026-03-04 05:06:07Z": RESCUED,
    },
}


@pytest.mark.parametrize("type_", DECLARED)
def test_declared_type_takes_a_value_exactly_or_rescues_it(local, type_):
    cases = DECLARED[type_]
    local.land("a.csv", "v\n" + "".join(f'"{text}"\n' for text in cases))
    local.run(schema=f"v {type_}")

    assert local.column("v") == [None if value is RESCUED else value for value in cases.values()]
    assert local.rescued() == [{"v": t} if v is RESCUED else None for t, v in cases.items()]


def test_nanoseconds_are_rescued_beside_the_microseconds(local):
    local.land("a.json", [{"t": "2026-03-04T00:00:00.123456789Z"}])
    local.run(schema="t TIMESTAMP")

    assert local.column("t") == [datetime(2026, 3, 4, 0, 0, 0, 123456, tzinfo=UTC)]
    assert local.rescued() == [{"t": "2026-03-04T00:00:00.123456789Z"}]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("values", "type_"),
    [
        (["1", "-2"], "long"),
        (["1", ".5"], "double"),
        (["1", "00501"], "string"),
        (["1", "+4712"], "string"),
        (["1", "1" * 25], "decimal(38,0)"),
        (["0.5", "9007199254740993"], "decimal(38,1)"),
        (["1", "1" * 50], "string"),
        (["true", "False"], "boolean"),
        (["true", "1"], "string"),
        (["2026-03-04", "2026-03-05"], "date"),
        (["2026-03-04", "2026-03-04T05:06:07Z"], "timestamp"),
        (["2026-03-04", "03/04/2026"], "string"),
    ],
)
def test_inferred_type_holds_every_sampled_value_in_any_order(local, values, type_, order):
    for n, value in enumerate(values[::order]):
        local.land(f"{n}.csv", f"k,v\n1,{value}\n")

    result = local.run(infer_column_types=True, max_files_per_trigger=1)

    assert (local.types()["v"], result.rescued_rows, result.restarts) == (type_, 0, 0)


def test_guess_from_the_first_rows_is_corrected_by_the_last(local):
    local.land("a.json", '{"v":1,"w":null}\n' * 200_000 + '{"v":1.5,"w":[1],"x":true}\n')

    result = local.run(infer_column_types=True)

    assert (result.rows, result.rescued_rows, result.restarts) == (200_001, 0, 0)
    assert [local.types()[name] for name in "vx"] == ["double", "boolean"]


def test_inferred_column_does_not_rewrite_later_values(local):
    local.land("a.json", [{"zip": 12345, "day": "2026-03-04"}])
    local.run(infer_column_types=True)
    local.land("b.json", [{"zip": "00501"}])
    local.run(infer_column_types=True)

    assert local.types() == {"zip": "long", "day": "string"}
    assert local.rescued() == [None, {"zip": "00501"}]


def test_rescued_values_keep_their_nesting(local):
    record = {
        "o": {"n": "x", "k": 1, "new": 2},
        "ls": [1, "y"],
        "m": {"a": 1, "b": "z"},
        "i": {"x": 1},
    }
    local.land("a.json", [record, {"o": 5, "ls": {}, "m": [], "i": {"7": 1}}])
    local.run(schema="o STRUCT<n: INT, k: INT>, ls ARRAY<INT>, m MAP<STRING, INT>, i MAP<INT, INT>")

    assert local.rows() == [
        {"o": {"n": None, "k": 1}, "ls": [1, None], "m": [("a", 1), ("b", None)], "i": None},
        {"o": None, "ls": None, "m": None, "i": [(7, 1)]},
    ]
    assert local.rescued() == [
        {"o": {"n": "x", "new": 2}, "ls": [None, "y"], "m": {"b": "z"}, "i": {"x": 1}},
        {"o": 5, "ls": {}, "m": []},
    ]


def test_data_with_our_column_names_loses_nothing(local):
    url = local.land("a.json", [{"id": 1, "_rescued_data": "r", "_SOURCE_file": "s"}])
    local.run()

    assert local.column("_source_file") == [url]
    assert local.rescued() == [{"_rescued_data": "r", "_SOURCE_file": "s"}]


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('ab"\\é:\n', max_size=3).map("s{}".format)
)
OBJECTS = st.deferred(lambda: st.dictionaries(st.sampled_from("abc"), VALUES, max_size=3))
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


def assert_recoverable(written, stored, rescued):
    """Each written value is in its column, or at the same place in the rescued data."""
    if stored is None:
        assert written == rescued
    elif isinstance(stored, dict):
        for key, value in written.items():
            assert_recoverable(value, stored.get(key), (rescued or {}).get(key))
    elif isinstance(stored, list):
        for parts in zip(written, stored, rescued or [None] * len(stored), strict=True):
            assert_recoverable(*parts)
    elif isinstance(stored, str) and not isinstance(written, str):
        assert stored == json.dumps(written)
    else:
        assert (
            Decimal(str(stored)) == Decimal(str(written))
            if type(written) in (int, float)
            else stored == written
        )


@given(
    files=st.lists(st.lists(OBJECTS, min_size=1, max_size=4), min_size=1, max_size=3),
    mode=st.sampled_from(["addNewColumns", "rescue"]),
    infer=st.booleans(),
)
def test_columns_and_rescued_data_give_back_the_input(local, files, mode, infer):
    zone = local.fresh()
    for n, records in enumerate(files):
        zone.land(f"{n}.json", records)
        result = zone.run(schema_evolution_mode=mode, infer_column_types=infer)
        assert n or not result.rescued_rows

    written = [record for records in files for record in records]
    stored = zone.rows() if zone.types() else [{}] * len(written)
    for parts in zip(written, stored, zone.rescued(), strict=True):
        assert_recoverable(*parts)


def test_map_whose_keys_would_collide_is_rescued_whole(local):
    local.land("a.json", [{"m": {"1": "x", "01": "y"}}])
    local.run(schema="m MAP<INT, STRING>")

    assert (local.column("m"), local.rescued()) == ([None], [{"m": {"1": "x", "01": "y"}}])


@pytest.mark.slow
def test_advice_names_the_object_whose_keys_are_ids(local):
    fields = {f"f{n}": n for n in range(100)}
    local.land("a.json", [{"id": 1, "u": {f"k{n}": fields for n in range(60)}}])

    with pytest.raises(FilesSetAsideError, match="`u MAP<STRING, STRING>`"):
        local.run(infer_column_types=True)

    assert local.run(infer_column_types=True, schema_hints="u MAP<STRING, STRING>").rows == 1


def fields_of(types):
    named = st.dictionaries(st.sampled_from("abc"), types, min_size=1)
    return named.map(lambda fields: ", ".join(map(" ".join, fields.items())))


TYPES = st.recursive(
    st.sampled_from(["STRING", "TINYINT", "BIGINT", "DOUBLE", "DECIMAL(9,2)", "BOOLEAN"]),
    lambda inner: (
        inner.map("ARRAY<{}>".format)
        | inner.map("MAP<STRING, {}>".format)
        | fields_of(inner).map("STRUCT<{}>".format)
    ),
    max_leaves=4,
)


@given(records=st.lists(OBJECTS, min_size=1, max_size=6), schema=fields_of(TYPES))
def test_under_any_schema_columns_and_rescued_data_give_back_the_input(local, records, schema):
    zone = local.fresh()
    zone.land("a.json", records)
    zone.run(schema=schema)

    stored = zone.read().to_pylist(maps_as_pydicts="strict")
    for parts in zip(records, stored, zone.rescued(), strict=True):
        assert_recoverable(*parts)
