from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

MARCH_4, MARCH_14 = date(2026, 3, 4), date(2026, 3, 14)


def land(zone, *values, sep=";", other="x", name="a.csv"):
    zone.land(name, f"v{sep}w\n" + "".join(f'"{v}"{sep}"{other}"\n' for v in values))


@pytest.mark.parametrize("type_", ["DOUBLE", "DECIMAL(12,3)"])
@pytest.mark.parametrize(
    ("values", "how", "expected"),
    [
        (["3,25"], {}, ["3.25"]),
        (["3,25"], {"sep": ","}, ["3.25"]),
        (["1,234"], {}, [None]),
        (["1,234"], {"sep": ","}, [None]),
        (["1.234"], {}, [None]),
        (["1.234"], {"other": "2.5"}, ["1.234"]),
        (["1.234"], {"sep": ","}, ["1.234"]),
        (["1,234", "3,25"], {}, ["1.234", "3.25"]),
        (["1,234"], {"other": "3,25"}, ["1.234"]),
        (["1,234"], {"other": "2.1"}, [None]),
        (["1,234"], {"other": "2.1", "sep": ","}, ["1234"]),
        (["1.234", "3,25"], {}, [None, "3.25"]),
        (["1.234"], {"other": "3,25"}, [None]),
        (["1.234", "1.234,5"], {}, ["1234", "1234.5"]),
        (["1,234", "3,25", "3.25"], {}, [None, "3.25", "3.25"]),
        (["1'234.5", "1,23,456", "\N{MINUS SIGN}2"], {}, ["1234.5", "123456", "-2"]),
    ],
)
def test_number_is_read_if_its_file_allows_one_reading(local, type_, values, how, expected):
    land(local, *values, **how)

    result = local.run(schema_hints=f"v {type_}")

    assert [v and Decimal(str(v)) for v in local.column("v")] == [
        e and Decimal(e) for e in expected
    ]
    assert local.rescued() == [
        None if e else {"v": v} for v, e in zip(values, expected, strict=True)
    ]
    assert [r.cause for r in result.rescues] == ["ambiguous number"] * expected.count(None)
    assert ("locale" in str(result)) == (None in expected)


def test_one_file_settles_nothing_for_an_earlier_one(local):
    local.land("a.csv", "v;d\n1,234;04/03/2026\n")
    local.land("b.csv", "v;d\n3,25;14/03/2026\n")
    local.run(schema_hints="v DOUBLE, d DATE")

    assert local.column("v") == [None, 3.25]
    assert local.column("d") == [None, MARCH_14]


@given(
    numbers=st.lists(st.decimals(-(10**8), 10**8, places=3), min_size=1, max_size=5),
    locale=st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE"]),
    is_given=st.booleans(),
)
def test_number_in_a_locale_is_right_or_rescued(local, numbers, locale, is_given):
    zone, written = local.fresh(), [format_decimal(n, locale=locale) for n in numbers]
    land(zone, *written)
    zone.run(schema_hints="v DECIMAL(12,3)", locale=locale if is_given else None)

    for number, text, value in zip(numbers, written, zone.column("v"), strict=True):
        assert value == number or (value is None and not is_given), text


def test_locale_leaves_the_numbers_of_json_alone(local):
    local.land("a.json", '{"v":1.234}\n{"v":"1.234"}\n{"v":"4.5"}\n')
    local.run(schema="v DOUBLE", locale="de")

    assert local.column("v") == [1.234, 1234, None]


@pytest.mark.parametrize(
    ("values", "how", "type_"),
    [
        (["1,5", "2"], {}, "double"),
        (["12.000", "7"], {"other": "1.234,5"}, "long"),
        (["1,2", "3,10"], {"sep": ","}, "string"),
        (["123 456 789"], {"other": "1,5"}, "string"),
        (["10.200.100.101"], {}, "string"),
        (["(1)", "2"], {}, "string"),
        (["4 Mar 2026", "2026/3/14"], {}, "date"),
        (["03/04/2026", "03/14/2026 1:05 PM"], {}, "timestamp"),
        (["20260304"], {}, "long"),
        (["before 4 Mar 2026"], {}, "string"),
        (["2026-03-04 09:00-10:00"], {}, "string"),
    ],
)
def test_inference(local, values, how, type_):
    land(local, *values, **how)

    assert (local.run(infer_column_types=True).rescued_rows, local.types()["v"]) == (0, type_)


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        (["03/04/2026"], "dateFormat"),
        (["1,234"], "locale"),
        (["kg", "1", "2", "Total"], "'kg'"),
        (["$1.50"], "unit"),
    ],
)
def test_column_that_nearly_has_a_type_stays_text_and_the_result_says_why(local, values, advice):
    land(local, *values)

    assert advice in local.run(infer_column_types=True).kept_as_text["v"]
    assert local.column("v") == values


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["03/04/2026"], {}, [None]),
        (["04.03.26", "14-Mar-26"], {}, [None, None]),
        (["03/03/2026"], {}, [date(2026, 3, 3)]),
        (["04/03/2026", "14/03/2026"], {}, [MARCH_4, MARCH_14]),
        (["3/4/2026", "3/14/2026"], {}, [MARCH_4, MARCH_14]),
        (["3/4/2026", "3/14/2026", "14/3/2026"], {}, [None, MARCH_14, MARCH_14]),
        (["March 4th, 2026", "04-MAR-2026", "20260304", "2026-03-04 00:00:00"], {}, [MARCH_4] * 4),
        (["04.03.2026", "4. März 2026"], {"locale": "de"}, [MARCH_4] * 2),
        (["03/04/2026"], {"locale": "US"}, [MARCH_4]),
        (["04/03/26", "2026-03-04"], {"date_format": "dd/MM/yy"}, [MARCH_4] * 2),
        (["2026-04-03"], {"date_format": "yyyy-dd-MM"}, [MARCH_4]),
    ],
)
def test_date_is_read_if_its_order_is_settled(local, values, options, expected):
    land(local, *values)

    result = local.run(schema_hints="v DATE", **options)

    assert local.column("v") == expected
    assert local.rescued() == [
        None if e else {"v": v} for v, e in zip(values, expected, strict=True)
    ]
    assert ("dateFormat" in str(result)) == (None in expected)


def test_date_in_another_order_than_the_format_is_rescued(local):
    land(local, "03/14/2026", "31/02/2026")
    local.run(schema_hints="v DATE", date_format="dd/MM/yyyy")

    assert local.column("v") == [None, None]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("2026-03-04 13:05:00 UTC", {}),
        ("Wed, 04 Mar 2026 14:05:00 +0100", {}),
        ("04/Mar/2026:08:05:00 -0500", {}),
        ("2026-03-04 14:05", {"time_zone": "Europe/Oslo"}),
        ("2026-03-04 18:35", {"time_zone": "GMT+5:30"}),
        ("2026-03-04T13:05:00Z", {"time_zone": "Asia/Tokyo"}),
        ("03/04/2026 1:05 pm", {"date_format": "MM/dd/yyyy"}),
        ("20260304130500000", {"timestamp_format": "yyyyMMddHHmmssSSS"}),
        ("2026-03-04T13:05:00", {"timestamp_format": "yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]"}),
        ("1 o'clock 05 PM, 4.3.2026", {"timestamp_format": "h 'o''clock' mm a, d.M.yyyy"}),
        (
            "mercredi 4 mars 2026 13h05",
            {"timestamp_format": "EEEE d MMMM yyyy HH'h'mm", "locale": "fr"},
        ),
    ],
)
def test_timestamp(local, text, options):
    local.land("a.json", [{"o": [{"at": text}]}])
    local.run(schema_hints="o.element.at TIMESTAMP", **options)

    assert local.column("o") == [[{"at": datetime(2026, 3, 4, 13, 5, tzinfo=UTC)}]]
    assert local.rescued() == [None]


def test_summer_time_goes_on_after_2037(local):
    land(local, "2045-07-01 12:00", "2045-03-26 02:30", "2045-10-29 02:30", "9999-12-31 23:00")
    local.run(schema_hints="v TIMESTAMP", time_zone="Europe/Oslo")

    assert [v and v.hour for v in local.column("v")] == [10, None, 0, 22]
    assert list(map(bool, local.rescued())) == [False, True, True, False]


def test_digits_that_all_fit_the_pattern_are_dates(local):
    local.land("a.csv", "day,id\n20260304,1\n20260314,20260304\n")
    local.run(infer_column_types=True, date_format="yyyyMMdd")

    assert local.types() == {"day": "date", "id": "long"}


def test_time_at_a_clock_change_is_rescued(local):
    land(local, "2026-03-29 02:30", "2026-10-25 02:30")

    [rescue] = local.run(schema_hints="v TIMESTAMP", time_zone="Europe/Oslo").rescues

    assert local.column("v") == [None, datetime(2026, 10, 25, 0, 30, tzinfo=UTC)]
    assert (rescue.cause, rescue.values) == ("clock change", 2)


def test_result_counts_rescues_by_column_and_cause(local):
    local.land("a.json", '{"o":{"n":"x","new":1},"ls":[1,"a","b"],"N":1}\n{"n":1,"n":2}\n{"')

    result = local.run(schema="o STRUCT<n: INT>, ls ARRAY<INT>, n INT", reader_case_sensitive=True)

    assert {(r.column, r.cause): r.values for r in result.rescues} == {
        ("ls.element", "wrong type"): 2,
        ("o.n", "wrong type"): 1,
        ("o.new", "unknown column"): 1,
        ("N", "letter case"): 1,
        ("n", "repeated name"): 1,
        ("_corrupt_record", "broken record"): 1,
    }
