"""Write a table's Parquet files, in bounded memory. They are invisible until committed."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ingest_core.options import SOURCE_FILE
from ingest_core.schema.arrow import decoded
from ingest_core.schema.nulls import take_rows
from ingest_core.schema.types import width
from ingest_core.sinks.layout import FULL, DataFile, Layout
from ingest_core.sinks.partitions import format_partition_directory, partition_text
from ingest_core.sinks.statistics import leaves, statistics
from ingest_core.storage import StateStore

_BUFFER_BYTES = 96 << 20
_ARRAY_OVERHEAD_BYTES = 512
_SAMPLE_ROWS = 1_000
_FOOTER_METADATA = {"org.apache.spark.version": "3.5.0"}
"""Spark reads a file's dates as proleptic Gregorian only if this key is 3.0.0 or later. Without
it, Spark 3 fails on a date before 1582-10-15 or a timestamp before 1900, or rebases the value."""


class Writer:
    def __init__(
        self,
        store: StateStore,
        layout: Layout,
        deduplicate: Callable[[pa.Table], pa.Table] | None = None,
    ) -> None:
        """`deduplicate` gets the buffered rows before partitioning changes their order."""
        self.files: list[DataFile] = []
        self._store = store
        self._layout = layout
        self._batches: list[pa.RecordBatch] = []
        self._buffered = 0
        self._width = width(layout.schema)
        self._partition_by = self._stored_names(*layout.partition_by)
        self._deduplicate = deduplicate

    def _stored_names(self, *names: str) -> list[str]:
        return [self._layout.stored_name(f) for f in map(self._layout.schema.get, names) if f]

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._buffered += batch.get_total_buffer_size() + _ARRAY_OVERHEAD_BYTES * self._width
        if self._buffered >= _BUFFER_BYTES:
            self.flush(FULL)

    def flush(self, mark: str = "") -> None:
        if self._batches:
            table = pa.Table.from_batches(self._batches)
            self._batches, self._buffered = [], 0
            if self._deduplicate:
                table = self._deduplicate(table)
            repetitive = _repetitive(table)
            for values, rows in _partitions(table, self._partition_by):
                self._write(rows, values, repetitive, mark if len(rows) == len(table) else "")

    def discard(self) -> None:
        self._batches, self._buffered = [], 0
        while self.files:
            self._store.delete(self.files.pop().key)

    def _write(
        self, table: pa.Table, values: dict[str, str | None], repetitive: list[str], mark: str
    ) -> None:
        out = pa.BufferOutputStream()
        footers: list[Any] = []
        with pq.ParquetWriter(
            out,
            table.schema,
            compression="zstd",
            use_dictionary=repetitive,
            store_schema=False,
            metadata_collector=footers,
        ) as parquet:
            parquet.write_table(table, row_group_size=table.num_rows)
            parquet.add_key_value_metadata(_FOOTER_METADATA)
        content = out.getvalue()
        directories = (format_partition_directory(name, value) for name, value in values.items())
        key = "/".join([*directories, f"part-{uuid.uuid4()}{mark}.zstd.parquet"])
        self._store.put(key, memoryview(content).cast("B"))
        always = set(self._stored_names(SOURCE_FILE))
        bounds = statistics(table, footers[0].row_group(0), self._layout.indexed_columns, always)
        self.files.append(DataFile(key, content.size, values, table.num_rows, bounds))


def _repetitive(table: pa.Table) -> list[str]:
    """The columns that are worth a dictionary. Building one for the others is wasted time."""
    return [
        ".".join(leaf.path)
        for leaf in leaves(table.slice(0, _SAMPLE_ROWS))
        if pa.types.is_dictionary(leaf.values.type)
        or 2 * pc.count_distinct(leaf.values).as_py() < len(leaf.values)
    ]


def _partitions(table: pa.Table, by: list[str]) -> Iterator[tuple[dict[str, str | None], pa.Table]]:
    if not by:
        yield {}, table
        return
    keys = [decoded(table[name]).combine_chunks() for name in by]
    codes = np.array([key.dictionary_encode("encode").indices.to_numpy() for key in keys])
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
    data = table.drop_columns(by)
    if len(starts):
        data = take_rows(data, order)
    for start, end in itertools.pairwise([0, *starts.tolist(), len(table)]):
        texts = (partition_text(key[order[start]]) for key in keys)
        yield dict(zip(by, texts, strict=True)), data.slice(start, end - start)
