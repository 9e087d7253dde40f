"""Query a table's lineage columns through deltalake, which applies deletion vectors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from deltalake import DeltaTable, QueryBuilder

from ingest_core.options import INGESTED_AT, SOURCE_FILE


class LoadCount(NamedTuple):
    """The rows that share `_source_file` and `_ingested_at`, which is in microseconds."""

    url: str | None
    stamp: int
    row_count: int
    rescued_row_count: int


def iter_load_counts(
    table: DeltaTable, rescue_column: str | None, stamp_range: tuple[int, int] | None = None
) -> Iterator[list[LoadCount]]:
    """Yield pages of counts. With `stamp_range`, data files outside it are not read."""
    url, stamp, rescued = (
        _quote_column(table, name) for name in (SOURCE_FILE, INGESTED_AT, rescue_column or "")
    )
    condition = "true"
    if stamp_range:
        # File statistics are truncated to milliseconds.
        low, high = stamp_range[0] - 1_000, stamp_range[1] + 1_000
        condition = f"{stamp} BETWEEN to_timestamp_micros({low}) AND to_timestamp_micros({high})"
    query = (
        f"SELECT {url} AS url, {stamp} AS stamp, count(*) AS n, count({rescued}) AS rescued "
        f"FROM t WHERE {condition} GROUP BY {url}, {stamp}"
    )
    for urls, *figures in _execute(table, query):
        numbers = (column.cast("int64").fill_null(0).to_pylist() for column in figures)
        yield list(map(LoadCount, urls.to_pylist(), *numbers, strict=True))


def iter_source_files(table: DeltaTable, first_url: str, last_url: str) -> Iterator[list[str]]:
    """Yield pages of the distinct values of `_source_file` from `first_url` to `last_url`."""
    if (url := _quote_column(table, SOURCE_FILE)) != "NULL":
        low, high = ("'" + text.replace("'", "''") + "'" for text in (first_url, last_url))
        query = f"SELECT DISTINCT {url} FROM t WHERE {url} BETWEEN {low} AND {high}"
        for [urls] in _execute(table, query):
            yield urls.to_pylist()


def _quote_column(table: DeltaTable, name: str) -> str:
    """Return the column as an SQL identifier, or NULL if the table lacks it."""
    for field in table.schema().fields:
        if field.name.lower() == name.lower():
            return '"' + field.name.replace('"', '""') + '"'
    return "NULL"


def _execute(table: DeltaTable, query: str) -> Iterator[list[Any]]:
    import pyarrow as pa

    # Unlike deltalake's own reader, Arrow's releases the GIL while it waits for a batch.
    for batch in pa.RecordBatchReader.from_stream(
        QueryBuilder().register("t", table).execute(query)
    ):
        yield batch.columns
