"""Databricks' builder and SQL, each translated to a `Stream`."""

from ingest_core.databricks.builder import read_stream
from ingest_core.databricks.query import StreamingQuery
from ingest_core.databricks.sql import sql, stream_of

__all__ = ["StreamingQuery", "read_stream", "sql", "stream_of"]
