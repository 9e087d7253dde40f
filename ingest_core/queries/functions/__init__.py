"""Spark's functions and operators in DuckDB's SQL. Importing a module registers its overloads.

Every overload needs a recorded answer in tests/core/databricks/spark_answers.json.
"""

from ingest_core.queries.functions import (
    aggregates,
    arithmetic,
    containers,
    datetimes,
    json,
    logic,
    matching,
    rounding,
    strings,
)

__all__ = [
    "aggregates",
    "arithmetic",
    "containers",
    "datetimes",
    "json",
    "logic",
    "matching",
    "rounding",
    "strings",
]
