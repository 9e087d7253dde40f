"""The options of a stream: what they are, and how their names and values are read."""

from ingest_core.options.declarations import (
    ACCESS_OPTIONS,
    DEFAULTS,
    FILE_PATH,
    INGESTED_AT,
    METADATA,
    OPTIONS,
    RESCUED_DATA,
    SOURCE_FILE,
    STICKY_OPTIONS,
    Options,
)
from ingest_core.options.function import Function
from ingest_core.options.names import by_own_names
from ingest_core.options.sinking import FUNCTION_OPTIONS

__all__ = [
    "ACCESS_OPTIONS",
    "DEFAULTS",
    "FILE_PATH",
    "FUNCTION_OPTIONS",
    "INGESTED_AT",
    "METADATA",
    "OPTIONS",
    "RESCUED_DATA",
    "SOURCE_FILE",
    "STICKY_OPTIONS",
    "Function",
    "Options",
    "by_own_names",
]
