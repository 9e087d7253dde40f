"""Read option values, typed or as text. Each reader raises `ValueError` with what it wanted."""

import json
import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from ingest_core.errors import ConfigError
from ingest_core.schema import ddl
from ingest_core.storage import kind_of
from ingest_core.storage.credentials import StorageOptions

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400, "mo": 31 * 86_400}
_UNITS["y"] = 366 * 86_400
_SPAN = re.compile(
    r"(\d{1,12}(?:\.\d+)?) *(?:(mo)(?:nths?)?|(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?"
    r"|(h)(?:(?:ou)?rs?)?|(d)(?:ays?)?|(w)(?:eeks?)?|(y)(?:ears?)?)(?![a-z])[ ,]*"
)
_LONGEST = 100 * _UNITS["y"]
# The others bring table features that deltalake cannot write, or let the stream's marks expire.
_DELTA_PROPERTIES = (
    "appendOnly",
    "autoOptimize.autoCompact",
    "autoOptimize.optimizeWrite",
    "checkpointInterval",
    "dataSkippingNumIndexedCols",
    "deletedFileRetentionDuration",
    "enableChangeDataFeed",
    "logRetentionDuration",
)


def location(value: Any) -> str:
    path = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(path, str) or not path.strip() or "\0" in path:
        raise ValueError("give a path or a URL")
    if path.lower().startswith("dbfs:"):
        raise ValueError("DBFS exists only in Databricks, so give the URL of the bucket behind it")
    path = re.sub("^file:/(?!/)", "file:///", path)
    kind_of(path)
    return path


def state_location(value: Any) -> str:
    if kind_of(path := location(value)) == "fsspec":
        raise ConfigError(
            "CF_UNSUPPORTED_STORE",
            f"{path} cannot hold a table or a checkpoint. Use a local path, S3, Azure or GCS.",
        )
    return path


def text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("give some text")
    return value


def stream_name(value: Any) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", text(value), re.ASCII):
        raise ValueError("use up to 100 letters, digits, '_', '-' and '.'")
    return text(value)


def flag(value: Any) -> bool:
    spelling = str(value).strip().lower()
    if spelling not in ("true", "false"):
        raise ValueError("give true or false")
    return spelling == "true"


def count(least: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if not str(value).strip().isdecimal() or int(value) < least:
            raise ValueError(f"give a whole number, {least} or more")
        return int(value)

    return read


def byte_size(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", str(value).strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if not size:
        raise ValueError("give a size such as 500m or 10g")
    return size


def seconds(span: object) -> float:
    """The length of a `timedelta`, or of text such as `1 day 2 hours`."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    spelling = str(span).strip().lower().removeprefix("interval").strip()
    if spelling != "0" and (not spelling or _SPAN.sub("", spelling)):
        raise ValueError("give a length of time such as '30 minutes' or '1 day'")
    return sum(float(n) * _UNITS["".join(unit)] for n, *unit in _SPAN.findall(spelling))


def duration(least: str = "0") -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if not seconds(least) <= seconds(value) <= _LONGEST:
            raise ValueError(f"give {least} at least, and 100 years at most")
        return f"{seconds(value):.0f} seconds" if isinstance(value, timedelta) else str(value)

    return read


def moment(value: Any) -> str:
    """A time with no zone is in UTC."""
    spelling = re.sub(
        r" ?(?:UTC|GMT)(?:([+-])(\d\d?)(?::?(\d\d))?)?$",
        lambda zone: f"{zone[1] or '+'}{int(zone[2] or 0):02}:{zone[3] or '00'}",
        str(value).strip().upper(),
    )
    try:
        found = datetime.fromisoformat(spelling)
    except ValueError:
        raise ValueError("give a time such as 2027-01-31 or 2027-01-31T08:00:00+01:00") from None
    return found.replace(tzinfo=found.tzinfo or UTC).isoformat()


def flag_or(**others: bool) -> Callable[[Any], bool]:
    def read(value: Any) -> bool:
        spelling = str(value).strip().lower()
        return others[spelling] if spelling in others else flag(value)

    return read


def queue_url(value: Any) -> str:
    if not re.fullmatch(r"https?://[^/@?\s]+/[^?\s]+", text(value)):
        raise ValueError("give a URL such as https://sqs.REGION.amazonaws.com/ACCOUNT/NAME")
    return text(value)


def queue_name(value: Any) -> str:
    if "://" in text(value) or "?" in value:
        raise ValueError("give its name, not its URL")
    return text(value)


def tags(value: Any) -> tuple[tuple[str, str], ...]:
    pairs = value if isinstance(value, tuple) else _mapping(value).items()
    return tuple(sorted((text(key), str(tag)) for key, tag in pairs))


def table_properties(value: Any) -> tuple[tuple[str, str], ...]:
    pairs = tags(value)
    for key, _ in pairs:
        if key.lower().startswith("delta.") and key[6:] not in _DELTA_PROPERTIES:
            allowed = ", ".join(_DELTA_PROPERTIES)
            raise ValueError(f"leave out {key}. Of Delta's own, only these are set: {allowed}")
    return pairs


def glue_table(value: Any) -> str:
    if not re.fullmatch(r"[\w-]{1,255}\.[\w-]{1,255}", text(value), re.ASCII):
        raise ValueError("give database.table")
    return text(value).lower()  # as Glue stores it


def filesystem(value: Any) -> Any:
    if not hasattr(value, "unstrip_protocol"):
        raise ValueError("give an instance of fsspec.AbstractFileSystem")
    return value


def choice(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        for candidate in choices:
            if candidate.lower() == str(value).replace("_", "").strip().lower():
                return candidate
        raise ValueError(f"choose from {', '.join(choices)}")

    return read


def columns(value: Any) -> tuple[str, ...]:
    if value == "":
        return ()
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or len({text(n).lower() for n in names}) < len(names):
        raise ValueError("give column names, each once")
    return tuple(names)


def schema(value: Any) -> str:
    if hasattr(value, "jsonValue"):  # PySpark's StructType
        from ingest_core.schema.types import struct_from_json

        try:
            value = ddl.schema_text(struct_from_json(value.jsonValue()))
        except KeyError, TypeError:
            raise ValueError("give a StructType") from None
    if not isinstance(value, str):
        import pyarrow as pa

        from ingest_core.schema.arrow import struct_from_arrow
        from ingest_core.schema.types import settle

        if not isinstance(value, pa.Schema):
            raise ValueError("give DDL text, a pyarrow.Schema or a StructType")
        value = ddl.schema_text(settle(struct_from_arrow(value)))
    return ddl.schema_text(ddl.parse_schema(value))


def hints(value: Any) -> str:
    ddl.parse_hints(text(value))
    return text(value)


def storage_options(value: Any) -> StorageOptions:
    return StorageOptions(_mapping(value))


def _mapping(value: Any) -> Mapping[str, Any]:
    mapping = json.loads(value) if isinstance(value, str) else value
    if not isinstance(mapping, Mapping):
        raise ValueError("give a mapping, or a JSON object")
    return mapping
