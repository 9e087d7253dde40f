"""Carry rescued values through a query.

One that the query shows stays with its row. One that it leaves out must not reach the table by
having been rescued. If it computes with one or drops a malformed record, the query fails.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.options import Options
from ingest_core.queries.expressions import Expression, Origin, build_null
from ingest_core.queries.parsing import QueryFailed
from ingest_core.queries.plan import INPUT_TABLE, Plan, Read
from ingest_core.queries.rescued_document import Location, RescuedDocument, Selector
from ingest_core.queries.running import execute

_ROW_INDEX = Expression("row_index", "long")


def execute_with_rescued_data(plan: Plan, rows: pa.Table, options: Options) -> pa.Table:
    """Raises `QueryFailed`."""
    column = options.rescue_column
    table = rows.rename_columns([f"c{index}" for index in range(rows.num_columns)])
    columns = dict(plan.columns)
    if not (column and column in rows.column_names and rows[column].null_count < len(rows)):
        return _execute(plan, table, list(columns.items()))
    rescue = _Rescue(plan, options, rows[column].combine_chunks())
    if rescue.is_narrowed:  # a generator would repeat the whole document for each element
        columns[column] = build_null("string")
    table = table.append_column(_ROW_INDEX.sql, pa.array(np.arange(len(rows))))
    keys = [_ROW_INDEX, *(generator.position for generator in plan.generators)]
    result = _execute(plan, table, [*columns.items(), *(("", key) for key in keys)])
    documents = rescue.distribute([key.combine_chunks() for key in result.columns[len(columns) :]])
    result = result.select(range(len(columns)))
    if rescue.is_narrowed:
        return result.set_column(result.column_names.index(column), column, documents)
    return result


def _execute(plan: Plan, table: pa.Table, columns: Sequence[tuple[str, Expression]]) -> pa.Table:
    sql = plan.get_sql([column for _, column in columns])
    return execute(sql, {INPUT_TABLE: table}, [(name, column.type) for name, column in columns])


class _Rescue:
    def __init__(self, plan: Plan, options: Options, documents: pa.Array) -> None:
        column, self._corrupt_column = str(options.rescue_column), options.corrupt_column.lower()
        malformed = Read(Origin((self._corrupt_column,)), is_deep=True)
        self._documents = documents
        self._get_document = lru_cache(1)(lambda row: RescuedDocument(documents[row].as_py()))
        origins = (plan.get_origin(name, through_casts=True) for name in plan.outputs)
        self._shown = [Read(origin, is_deep=True) for origin in origins if origin]
        self._output_reads = [*plan.find_output_reads(), malformed]
        self._row_reads = list(plan.find_row_reads())
        if options.format != "csv":  # a malformed CSV record still has cells to filter on
            self._row_reads.append(malformed)
        paths = {origin.path for origin, _ in self._shown if not origin.generators}
        # Only a query that shows every column may show what is in none, such as a broken line.
        shows_all = plan.has_star and all((name,) in paths for name in plan.data_names)
        self.is_narrowed = isinstance(plan.outputs.get(column), Expression) and not shows_all
        is_filtered = any(origin.path == (column.lower(),) for origin, _ in self._row_reads)
        if is_filtered or column.lower() in plan.excepted_names:  # the user discards it on purpose
            self._row_reads = []

    def distribute(self, keys: list[pa.Array]) -> pa.Array:
        """The narrowed documents. `keys` give each output row's input row and positions."""
        has_document = self._documents.is_valid().take(keys[0])
        keys = [key.filter(has_document) for key in keys]
        kept: dict[int, set[Location]] = {}
        documents = pa.nulls(len(has_document), pa.string())
        if self.is_narrowed:
            outputs = zip(*(key.to_pylist() for key in keys), strict=True)
            texts = [self._narrow(row, rest, kept.setdefault(row, set())) for row, *rest in outputs]
            documents = pc.replace_with_mask(documents, has_document, pa.array(texts, pa.string()))
        elif self._row_reads:
            kept = {row: {()} for row in keys[0].to_pylist()}
        if selectors := _create_selectors(self._row_reads):
            for row in pc.indices_nonzero(self._documents.is_valid()).to_pylist():
                self._require_kept(self._get_document(row).find(selectors), kept.get(row, ()))
        return documents

    def _narrow(self, row: int, positions: list[int | None], kept: set[Location]) -> bytes | None:
        document = self._get_document(row)
        shown = document.find(_create_selectors(self._shown, positions))
        self._require_kept(document.find(_create_selectors(self._output_reads, positions)), shown)
        kept.update(shown)
        return document.encode(shown)

    def _require_kept(self, needed: Mapping[Location, str], kept: Collection[Location]) -> None:
        for location, path in needed.items():
            if any(location[:length] in kept for length in range(len(location) + 1)):
                continue
            if path == self._corrupt_column:
                raise QueryFailed(
                    "It would drop a malformed record. To load the other records, set "
                    "badRecordsPath or mode=DROPMALFORMED"
                )
            raise QueryFailed(
                f"It uses {path}, which has a value that does not fit its type and would be lost. "
                "Use schemaHints to give that column a type that holds the value, such as STRING"
            )


def _create_selectors(
    reads: Sequence[Read], positions: Sequence[int | None] = ()
) -> list[Selector]:
    """Without `positions`, a selector covers every element."""
    return [
        Selector(origin.path, tuple(positions[g] for g in origin.generators if positions), is_deep)
        for origin, is_deep in reads
    ]
