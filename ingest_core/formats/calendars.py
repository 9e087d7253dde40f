"""Which calendar a file's dates use, according to its metadata or else the rebase options."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from ingest_core.options import Options

Metadata = Mapping[bytes, bytes]

SPARK_VERSION_KEY = b"org.apache.spark.version"
_VERSION = re.compile(rb"(\d{1,4})\.(\d{1,4})")


class RebaseMode(StrEnum):
    CORRECTED = "CORRECTED"
    """The proleptic Gregorian calendar, which Delta uses."""
    LEGACY = "LEGACY"
    """The hybrid calendar of `java.util`, which is Julian before 1582-10-15."""
    EXCEPTION = "EXCEPTION"
    """Reject the values that Spark rejects: dates before 1582-10-15, timestamps before 1900."""
    UNKNOWN = "UNKNOWN"
    """The writer may have used either calendar. Reject the values before 1582-10-15."""


class RebaseSpec(NamedTuple):
    mode: RebaseMode
    time_zone: str = "UTC"
    """The zone whose local dates and times the writer converted."""
    option: str = "datetimeRebaseMode"


def choose_rebase_spec(option_value: str | None, may_be_hybrid: bool) -> RebaseSpec:
    """For an Avro or ORC file that does not state its calendar."""
    default = RebaseMode.UNKNOWN if may_be_hybrid else RebaseMode.CORRECTED
    return RebaseSpec(RebaseMode(option_value or default))


class ParquetRebaseSpecs(NamedTuple):
    dates: RebaseSpec
    timestamps: RebaseSpec
    int96: RebaseSpec


def get_parquet_rebase_specs(
    metadata: Metadata, created_by: str, datetime_option: str | None, int96_option: str | None
) -> ParquetRebaseSpecs:
    datetimes = _get_spark_spec(metadata, b"org.apache.spark.legacyDateTime", (3, 0))
    int96 = _get_spark_spec(metadata, b"org.apache.spark.legacyINT96", (3, 1))
    if hive_dates := _get_hive_spec(metadata, b"writer.date.proleptic"):
        # Hive's key covers only dates. It computes INT96 days in the hybrid calendar regardless.
        corrected, legacy = RebaseSpec(RebaseMode.CORRECTED), RebaseSpec(RebaseMode.LEGACY)
        return ParquetRebaseSpecs(hive_dates, corrected, legacy)
    # Hive 2 and Sqoop record only the name of Parquet's Java library. Spark before 2.4.6 adds its
    # schema, which other libraries keep when they rewrite a file.
    is_java = created_by.partition(" ")[0] == "parquet-mr" and b"iceberg.schema" not in metadata
    has_spark_schema = b"org.apache.spark.sql.parquet.row.metadata" in metadata
    default = RebaseMode.UNKNOWN if is_java or has_spark_schema else RebaseMode.CORRECTED
    if is_java and has_spark_schema:
        default = RebaseMode.LEGACY
    datetimes = datetimes or RebaseSpec(RebaseMode(datetime_option or default))
    int96_mode = RebaseMode(int96_option or default)
    int96 = int96 or RebaseSpec(int96_mode, option="int96RebaseMode")
    return ParquetRebaseSpecs(datetimes, datetimes, int96)


def get_avro_rebase_spec(metadata: Metadata, options: Options) -> RebaseSpec:
    # Spark before 2.4.6 is recognisable by its default record name, and Hive 3 by its zone key.
    may_be_hybrid = (
        b'"topLevelRecord"' in metadata[b"avro.schema"] or b"writer.time.zone" in metadata
    )
    return (
        _get_spark_spec(metadata, b"org.apache.spark.legacyDateTime", (3, 0))
        or _get_hive_spec(metadata, b"writer.proleptic")
        or choose_rebase_spec(options.datetime_rebase_mode, may_be_hybrid)
    )


def _get_spark_spec(
    metadata: Metadata, legacy_key: bytes, first_proleptic_version: tuple[int, int]
) -> RebaseSpec | None:
    """The rule of Spark's `DataSourceUtils.getRebaseSpec`."""
    version = _VERSION.match(metadata.get(SPARK_VERSION_KEY, b""))
    is_old = version and (int(version[1]), int(version[2])) < first_proleptic_version
    if is_old or legacy_key in metadata:
        time_zone = metadata.get(b"org.apache.spark.timeZone", b"UTC").decode(errors="replace")
        return RebaseSpec(RebaseMode.LEGACY, time_zone)
    return RebaseSpec(RebaseMode.CORRECTED) if version else None


def _get_hive_spec(metadata: Metadata, proleptic_key: bytes) -> RebaseSpec | None:
    if proleptic_key not in metadata:
        return None
    is_proleptic = metadata[proleptic_key].lower() == b"true"
    return RebaseSpec(RebaseMode.CORRECTED if is_proleptic else RebaseMode.LEGACY)
