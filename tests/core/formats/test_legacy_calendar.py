"""Dates and timestamps keep their calendar date, whichever calendar the file uses."""

import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ingest_core import ConfigError, FilesSetAsideError
from ingest_core.formats import thrift
from tests.support.binary_formats import (
    edit_parquet_footer,
    encode_avro,
    encode_orc,
    encode_parquet,
    mark_orc_as_java,
)

DAY_MICROS = 86_400 * 10**6
HYBRID_YEAR_1 = -719_164
PROLEPTIC_YEAR_1 = -719_162
VERSION = "org.apache.spark.version"
LEGACY_KEYS = {"org.apache.spark.legacyDateTime": "", "org.apache.spark.legacyINT96": ""}
AVRO_DATE = {"type": "int", "logicalType": "date"}
AVRO_TIMESTAMP = {"type": "long", "logicalType": "timestamp-micros"}


def get_julian_epoch_day(year, month, day):
    """Count the days of whole Julian years and months, independently of the product's formula."""
    month_lengths = [31, 28 + (year % 4 == 0), 31, 30, 31, 30, 31, 31, 30, 31, 30]
    year_days = 365 * (year - 1) + (year - 1) // 4
    return HYBRID_YEAR_1 + year_days + sum(month_lengths[: month - 1]) + day - 1


def create_dates(*days):
    return pa.array(days, pa.date32())


def create_instants(*micros):
    return pa.array(micros, pa.timestamp("us", "UTC"))


def encode_date_and_int96(day, metadata=None):
    columns = {"d": create_dates(day), "t": create_instants(day * DAY_MICROS)}
    return encode_parquet(columns, metadata, use_deprecated_int96_timestamps=True)


def mark_parquet_as_java(content):
    created_by = thrift.Value(thrift.BINARY, b"parquet-mr version 1.8.1 (build 4aba4dae)")
    return edit_parquet_footer(content, lambda footer: footer.update({6: created_by}))


def test_random_julian_dates_keep_their_year_month_and_day(local):
    generator = random.Random(0)
    expected = [date.fromordinal(generator.randrange(1, 577_700)) for _ in range(2_000)]
    expected += [date(year, 3, 1) - timedelta(n) for year in range(100, 1600, 100) for n in (0, 1)]
    expected.append(date(1582, 10, 4))
    days = [get_julian_epoch_day(*value.timetuple()[:3]) for value in expected]
    days += [get_julian_epoch_day(1000, 2, 29), -141_427, None, 2_932_896]
    expected += [date(1000, 3, 1), date(1582, 10, 15), None, date.max]
    local.land("a.parquet", encode_parquet({"d": create_dates(*days)}, {VERSION: "2.4.6"}))
    local.run()

    assert local.column("d") == expected


def test_parquet_footer_keys_decide_the_calendar_of_dates_and_of_int96(local):
    hybrid, proleptic = date(1, 1, 3), date(1, 1, 1)
    cases = [
        ({VERSION: "2.4.8"}, hybrid, hybrid),
        ({VERSION: "3.0.1"}, proleptic, hybrid),
        ({VERSION: "3.1.0"}, proleptic, proleptic),
        ({VERSION: "10.0.0"}, proleptic, proleptic),
        ({VERSION: "3.5.0", "org.apache.spark.legacyDateTime": ""}, hybrid, proleptic),
        ({VERSION: "3.5.0", "org.apache.spark.legacyINT96": ""}, proleptic, hybrid),
        ({"writer.date.proleptic": "false"}, hybrid, hybrid),
        ({"writer.date.proleptic": "true"}, proleptic, hybrid),
        ({}, proleptic, proleptic),
    ]
    for index, (metadata, _, _) in enumerate(cases):
        local.land(f"{index}.parquet", encode_date_and_int96(PROLEPTIC_YEAR_1, metadata))
    local.run()

    actual = [(row["d"], row["t"].date()) for row in local.rows()]
    assert actual == [case[1:] for case in cases]


@pytest.mark.parametrize("is_int96", [False, True])
def test_nested_parquet_values_are_rebased(local, is_int96):
    days, instants = create_dates(HYBRID_YEAR_1), create_instants(HYBRID_YEAR_1 * DAY_MICROS + 5)
    offsets = pa.array([0, None, 1], pa.int32())
    pairs = pa.StructArray.from_arrays([days, instants], ["d", "t"])
    columns = {
        "pairs": pa.ListArray.from_arrays(offsets, pairs),
        "by_day": pa.MapArray.from_arrays(offsets, days, instants),
    }
    metadata = {VERSION: "3.5.0"} | LEGACY_KEYS
    local.land(
        "a.parquet", encode_parquet(columns, metadata, use_deprecated_int96_timestamps=is_int96)
    )
    local.run()

    instant = datetime(1, 1, 1, 0, 0, 0, 5, UTC)
    assert local.rows() == [
        {"pairs": [{"d": date.min, "t": instant}], "by_day": [(date.min, instant)]},
        {"pairs": None, "by_day": None},
    ]


def test_timestamps_keep_their_local_time_in_the_writers_zone(local):
    zone = ZoneInfo("America/Los_Angeles")
    # Java's legacy API puts midnight in that zone at 08:00 UTC in any year before 1900.
    days = [get_julian_epoch_day(1001, 1, 1), (date(1800, 1, 1) - date(1970, 1, 1)).days, 0]
    micros = [day * DAY_MICROS + 8 * 3600 * 10**6 for day in days]
    columns = {"t": create_instants(*micros), "ntz": pa.array(micros, pa.timestamp("us"))}
    metadata = {VERSION: "3.5.0", "org.apache.spark.timeZone": zone.key} | LEGACY_KEYS
    local.land("a.parquet", encode_parquet(columns, metadata))
    local.run()

    assert local.column("t") == [datetime(year, 1, 1, tzinfo=zone) for year in (1001, 1800, 1970)]
    assert local.column("ntz") == columns["ntz"].to_pylist()


def test_avro_files_in_one_batch_each_use_their_own_calendar(local):
    fields = {"d": ["null", AVRO_DATE], "ts": {"type": "array", "items": AVRO_TIMESTAMP}}
    cases = [
        ({VERSION: "2.4.6"}, HYBRID_YEAR_1),
        ({VERSION: "3.5.0"}, PROLEPTIC_YEAR_1),
        ({VERSION: "3.5.0"} | LEGACY_KEYS, HYBRID_YEAR_1),
        ({"writer.proleptic": "false"}, HYBRID_YEAR_1),
        ({}, PROLEPTIC_YEAR_1),
    ]
    for index, (metadata, day) in enumerate(cases):
        records = [{"d": day, "ts": [day * DAY_MICROS]}]
        local.land(f"{index}.avro", encode_avro(fields, records, metadata=metadata))
    local.run()

    assert local.rows() == [{"d": date.min, "ts": [datetime(1, 1, 1, tzinfo=UTC)]}] * len(cases)


def test_orc_calendar_field_decides_the_calendar(local):
    def encode_day(day, **options):
        return encode_orc("struct<d:date,t:timestamp>", [(day, (day * 86_400, 0))], **options)

    local.land("a.orc", mark_orc_as_java(encode_day(HYBRID_YEAR_1), "hybrid"))
    local.land("b.orc", mark_orc_as_java(encode_day(PROLEPTIC_YEAR_1), "proleptic"))
    local.land("c.orc", mark_orc_as_java(encode_day(HYBRID_YEAR_1, metadata={VERSION: b"2.4.6"})))
    local.land("d.orc", encode_day(PROLEPTIC_YEAR_1))
    local.run()

    assert local.rows() == [{"d": date.min, "t": datetime.min}] * 4


@pytest.mark.slow
def test_orc_from_java_keeps_local_times_from_before_1900(local):
    expected = [datetime(year, 1, 1) for year in (1600, 1800, 1895, 2020)]
    standard_hours = {"America/Los_Angeles": -8, "Asia/Kolkata": 5.5, "Europe/Paris": 1}
    for index, (zone, hours) in enumerate(standard_hours.items()):
        seconds = [int(value.replace(tzinfo=UTC).timestamp() - hours * 3600) for value in expected]
        rows = [((second, 0),) for second in seconds]
        content = encode_orc("struct<t:timestamp>", rows, timezone=ZoneInfo(zone))
        local.land(f"{index}.orc", mark_orc_as_java(content, "hybrid"))
    local.run()

    assert local.column("t") == expected * len(standard_hours)


def test_parquet_from_spark_without_a_version_key_is_rebased(local):
    metadata = {"org.apache.spark.sql.parquet.row.metadata": "{}"}
    local.land("a.parquet", mark_parquet_as_java(encode_date_and_int96(HYBRID_YEAR_1, metadata)))
    local.run()

    assert local.rows() == [{"d": date.min, "t": datetime(1, 1, 1, tzinfo=UTC)}]


UNDECLARED_ENCODERS = {
    "parquet": lambda day: mark_parquet_as_java(encode_parquet({"d": create_dates(day)})),
    "avro": lambda day: encode_avro({"d": AVRO_DATE}, [{"d": day}], "topLevelRecord"),
    "orc": lambda day: mark_orc_as_java(encode_orc("struct<d:date>", [(day,)])),
}


@pytest.mark.parametrize("format", UNDECLARED_ENCODERS)
@pytest.mark.sampled(every=4)
def test_ancient_date_in_an_unknown_calendar_is_set_aside_until_the_option_is_set(local, format):
    local.land(f"a.{format}", UNDECLARED_ENCODERS[format](HYBRID_YEAR_1))
    local.land(f"b.{format}", UNDECLARED_ENCODERS[format](-141_427))

    with pytest.raises(FilesSetAsideError, match="Set datetimeRebaseMode to LEGACY"):
        local.run()
    assert local.column("d") == [date(1582, 10, 15)]
    local.run(datetime_rebase_mode="LEGACY")
    assert local.column("d") == [date.min, date(1582, 10, 15)]


@pytest.mark.slow
def test_rebase_options_apply_separately_and_never_override_the_file(local):
    local.land("a.parquet", mark_parquet_as_java(encode_date_and_int96(PROLEPTIC_YEAR_1)))
    local.land("b.parquet", encode_date_and_int96(PROLEPTIC_YEAR_1, {VERSION: "3.5.0"}))
    local.land("c.parquet", encode_date_and_int96(HYBRID_YEAR_1, {VERSION: "2.4.6"}))
    local.run(datetime_rebase_mode="corrected", int96_rebase_mode="legacy")

    assert local.column("d") == [date.min] * 3
    assert [instant.day for instant in local.column("t")] == [3, 1, 1]


@pytest.mark.slow
def test_exception_mode_sets_aside_a_timestamp_before_1900(local):
    local.land("a.parquet", encode_date_and_int96(-25_568))
    local.land("b.parquet", encode_date_and_int96(-25_567))

    with pytest.raises(FilesSetAsideError, match="Set int96RebaseMode"):
        local.run(datetime_rebase_mode="EXCEPTION", int96_rebase_mode="EXCEPTION")
    assert local.column("d") == [date(1900, 1, 1)]


@pytest.mark.slow
def test_rebase_option_does_not_apply_to_the_tables_own_files(local):
    for _ in range(2):  # deltalake records no calendar
        write_deltalake(local.table, pa.table({"d": [date(1000, 1, 1)]}), mode="append")
    local.land("a.parquet", encode_parquet({"d": create_dates(HYBRID_YEAR_1)}))
    stream = local.stream(datetime_rebase_mode="LEGACY")
    stream.run()
    stream.optimize()

    assert len(local.delta().file_uris()) == 1
    assert sorted(local.column("d")) == [date.min, date(1000, 1, 1), date(1000, 1, 1)]


def test_rebase_option_is_rejected_for_a_text_format(local):
    with pytest.raises(ConfigError, match="datetimeRebaseMode is for parquet, avro, orc"):
        local.stream(format="csv", datetime_rebase_mode="LEGACY")
