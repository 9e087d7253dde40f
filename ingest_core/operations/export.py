"""Read an export of Databricks' `cloud_files_state`, with the readers that load any file."""

import os
import tempfile
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from ingest_core.engine.journal import Journal
from ingest_core.engine.pool import Crew
from ingest_core.engine.run import Request, run
from ingest_core.errors import ConfigError, IngestError
from ingest_core.options import Options

_HINTS = """path STRING, size BIGINT, discovery_time TIMESTAMP, commit_time STRING,
    ingestion_state STRING"""
# Programs spell null in a few letters, and each in its own way.
_ROWS = """WITH files AS (SELECT path, size, discovery_time,
        date_part('epoch', try_cast(commit_time AS TIMESTAMP)) AS committed_at,
        coalesce(commit_time ~ '[0-9]', false) AS is_committed,
        CASE WHEN length(ingestion_state) > 4 THEN upper(ingestion_state) END AS state FROM export),
    tracked AS (SELECT count(*) > 0 AS has_states, min(discovery_time) AS since
        FROM files WHERE is_committed OR state IS NOT NULL)
    SELECT path, size, committed_at, is_committed, state, has_states,
        discovery_time >= since AS is_tracked
    FROM files CROSS JOIN tracked ORDER BY is_committed DESC, committed_at DESC"""


class Fate(Enum):
    LOADED = auto()
    PRESUMED = auto()
    """The export has no states at all, as from a runtime that keeps none."""
    UNCONFIRMED = auto()
    NOT_LOADED = auto()


class Exported(NamedTuple):
    path: str
    size: int | None
    committed_at: float | None
    fate: Fate
    state: str | None


def read_export(options: Options, export: Any) -> Iterator[Exported]:
    """`export` is a file or folder, or anything with Arrow's stream interface."""
    with tempfile.TemporaryDirectory() as scratch:
        place = shown = export
        if not isinstance(export, str | os.PathLike):
            if not hasattr(export, "__arrow_c_stream__"):
                raise refusal("The export is neither a path nor a table", "Give one of those")
            place, shown = f"{scratch}/export.parquet", "The export"
            pq.write_table(pa.table(export), place)
        loading = Options(
            place,
            f"{scratch}/table",
            schema_hints=_HINTS,
            lineage_columns=False,
            storage_options=options.storage_options,
        )
        try:
            rows = run(loading, Request(Crew(), on_event=lambda _: None), Journal()).rows
        except IngestError as error:
            problems = error.result.set_aside_files if error.result else ()
            cause = str(problems[0] if problems else error.message).rstrip(".")
            step = "Give it as .csv, .json or .parquet"
            raise refusal(f"{shown} cannot be read: {cause}", step) from None
        if not rows:
            raise refusal(f"{shown} names no file", "Check it, or give a cut-off time")
        engine = deltalake.QueryBuilder().register("export", deltalake.DeltaTable(loading.table))
        for batch in pa.RecordBatchReader.from_stream(engine.execute(_ROWS)):
            yield from (_exported(shown, **row) for row in batch.to_pylist())


def _exported(
    shown: object,
    path: str | None,
    size: int | None,
    committed_at: float | None,
    is_committed: bool,
    state: str | None,
    has_states: bool,
    is_tracked: bool | None,
) -> Exported:
    if not path:
        step = "Export SELECT * FROM cloud_files_state(...), with its header"
        raise refusal(f"{shown} has a row with no path", step)
    fate = Fate.UNCONFIRMED
    if not has_states:
        fate = Fate.PRESUMED
    elif state == "SKIPPED_MISSING" or (is_tracked and not (state or is_committed)):
        fate = Fate.NOT_LOADED
    elif is_committed and state in (None, "INGESTED"):
        fate = Fate.LOADED
    return Exported(path, size, committed_at, fate, state)


def refusal(cause: str, step: str) -> ConfigError:
    return ConfigError("CF_TAKEOVER_REFUSED", f"{cause}. Nothing has changed. {step}.")
