"""Partition values, as the Delta protocol spells them."""

import re
from urllib.parse import quote

import pyarrow as pa

from ingest_core.schema.arrow import to_arrow
from ingest_core.schema.types import Type

_MAX_LABEL_LENGTH = 100


def partition_text(value: pa.Scalar) -> str | None:
    if not value.is_valid:
        return None
    if pa.types.is_dictionary(value.type):
        return partition_text(value.value)
    if pa.types.is_decimal(value.type):
        return f"{value.as_py():f}"
    if pa.types.is_timestamp(value.type) and value.type.tz:
        # Spark reads a value that has no offset in its session time zone.
        utc_text: str = value.cast(pa.timestamp("us")).cast(pa.string()).as_py()
        return f"{utc_text.replace(' ', 'T')}Z"
    text: str = value.cast(pa.string()).as_py()
    if pa.types.is_floating(value.type):
        return text.replace("nan", "NaN").replace("inf", "Infinity")
    return text


def partition_value(text: str | None, type_: Type) -> pa.Scalar:
    if text is None:
        return pa.scalar(None, to_arrow(type_))
    if type_ == "timestamp":  # UTC, with or without the suffix
        return pa.scalar(text.removesuffix("Z")).cast(pa.timestamp("us")).cast(to_arrow(type_))
    return pa.scalar(text).cast(to_arrow(type_))


def format_partition_directory(name: str, value: str | None) -> str:
    """Return a path segment that no store alters. Readers take `value` from the log instead."""
    label = "__HIVE_DEFAULT_PARTITION__" if value is None else value
    segment = "=".join(quote(part, safe="")[:_MAX_LABEL_LENGTH] for part in (name, label))
    # `quote` leaves dots unescaped, and Azure and SMB strip them from the end of a segment.
    return re.sub(r"\.$", "%2E", segment)
