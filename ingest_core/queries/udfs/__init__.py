"""Row-by-row Python implementations of what DuckDB's SQL cannot compute as Spark does.

They return None for invalid input, so the SQL decides between null and an error.
"""

from ingest_core.queries.udfs import datetimes, json_paths, numbers, strings
from ingest_core.queries.udfs.registry import create_functions

__all__ = ["create_functions", "datetimes", "json_paths", "numbers", "strings"]
