"""Pass a batch through the user's transform, and write what comes back."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.engine.functions import blaming, function_of
from ingest_core.engine.lineage_guard import check_lineage_not_assigned
from ingest_core.engine.redaction import Redactor
from ingest_core.engine.reshaping import reshaped
from ingest_core.engine.sampling import Collector
from ingest_core.engine.source_file_column import build_function_input
from ingest_core.engine.work import Findings, Job, own_columns
from ingest_core.errors import BadFile, FunctionError, IngestError, TableError
from ingest_core.options import INGESTED_AT, METADATA, SOURCE_FILE, Options
from ingest_core.results import Remark
from ingest_core.schema.arrow import to_arrow
from ingest_core.schema.causes import add_counts
from ingest_core.schema.conform import Conformer
from ingest_core.schema.infer import Inference
from ingest_core.schema.merge import overlay, widest
from ingest_core.schema.notation import Notation
from ingest_core.schema.setting import Setting
from ingest_core.schema.typed_column import TypedColumn
from ingest_core.schema.types import Struct, settle
from ingest_core.sinks.constraints import table_rows
from ingest_core.sinks.layout import Layout
from ingest_core.sinks.merge import require_sequence
from ingest_core.sinks.sequence_precision import check_precision_kept
from ingest_core.sinks.writer import Writer

_ROWS_AT_ONCE = 65_536
_QUERIED_BYTES = 32 << 20
_MAX_SLICE_BYTES = 64 << 20
_ADVICE = (
    "None of that batch is loaded. Correct the transform or the file and run again, or skip the "
    "file with `ingest dismiss TABLE PATH`."
)


class Transformed:
    """What the transform made of rows from those files. `found` gives up its rows."""

    def __init__(self, options: Options, found: Findings, urls: Sequence[str]) -> None:
        self.rescued = Counter[str]()
        """By file, the rows that first had a value rescued when they were shaped."""
        self._options = options
        self._found = found
        self._urls = urls
        self._what = urls[0] + (f" or one of {len(urls) - 1:,} files after it" if urls[1:] else "")
        given, found.batches = build_function_input(found.batches), []
        function = function_of(options, "transform")
        with blaming(options.transform, self._what, _ADVICE, Redactor(given)):
            self._rows = _as_table(function(given))
        check_lineage_not_assigned(options, given, self._rows)
        with _attributable_to_file():
            check_precision_kept(options, given, self._rows)
        self._remark_on_losses(given)

    @classmethod
    def of_nothing(cls, options: Options, columns: Struct) -> Transformed:
        """A query's columns follow from those that it is given."""
        return cls(options, Findings(batches=[_empty(pa.schema(to_arrow(columns)))]), ["no file"])

    def columns(self, table: Struct) -> Struct:
        """The table's columns with those of the rows, and wider if the stream may widen them."""
        options, own = self._options, own_columns(self._options)
        reserved = {f.name.lower() for f in own.fields}
        inference = Inference(True, widest, reserved, [] if options.widens_types else [()])
        for batch in self._rows.to_batches(_ROWS_AT_ONCE) or [_empty(self._rows.schema)]:
            pairs = zip(batch.schema.names, map(TypedColumn, batch.columns), strict=True)
            try:
                table = inference.widen(table, list(pairs))
            except BadFile as error:
                raise self._create_table_error(error) from None
        dropped = {METADATA} - set(self._rows.column_names)
        return overlay(settle(table), Struct(tuple(f for f in own.fields if f.name not in dropped)))

    def shaped(self, layout: Layout, ingested_at: int) -> Iterator[pa.RecordBatch]:
        """The rows as the table's."""
        options, found, conformer = self._options, self._found, Conformer()
        setting = Setting(Notation(options.date_format))
        stamp = pa.scalar(ingested_at, to_arrow("timestamp"))
        urls = pa.array(self._urls, pa.string())
        for batch in self._rows.to_batches(_ROWS_AT_ONCE):
            members = list(zip(batch.schema.names, batch.columns, strict=True))
            if options.lineage_columns:
                members = [member for member in members if member[0].lower() != INGESTED_AT]
                members.append((INGESTED_AT, pa.repeat(stamp, len(batch))))
            given = [(name, TypedColumn(values).within(setting)) for name, values in members]
            with _attributable_to_file():
                columns, newly = reshaped(options, layout, given, conformer)
            files = pa.nulls(len(batch), pa.string())
            if options.lineage_columns:  # otherwise a column of that name is the user's own
                files = columns.get(SOURCE_FILE, files)
            is_named = pc.is_in(files, urls)
            found.is_traceable &= pc.all(is_named, min_count=0).as_py()
            self.rescued.update(pc.if_else(is_named, files, urls[0]).filter(newly).to_pylist())
            try:
                require_sequence(options, columns)
                yield table_rows(layout, columns, len(batch))
            except BadFile as error:
                raise self._create_table_error(error) from None
        add_counts(found.rescues, conformer.counts)

    def _create_table_error(self, fault: BadFile) -> TableError:
        reason = fault.redact_message()
        error = TableError(
            fault.code,
            f"The table cannot take what the transform made of {self._what}, "
            f"so none of it is loaded. {reason}",
        )
        error.file_fault = BadFile(fault.code, f"After the transform: {reason}")
        return error

    def _remark_on_losses(self, given: pa.Table) -> None:
        if (column := self._options.rescue_column) is None:
            return
        is_rescued = given[column].is_valid()
        kept = len(self._rows[column].drop_null()) if column in self._rows.column_names else 0
        if kept < pc.sum(is_rescued, min_count=0).as_py():
            urls = self._urls[:1]
            if self._options.lineage_columns:
                urls = given[SOURCE_FILE].filter(is_rescued).unique().to_pylist()
            what = "Rescued values were dropped by the transform"
            step = f"keep {column}, and the rows that have it"
            self._found.remarks.append(Remark(what, len(urls), urls[0], step))


class QueryWriter:
    """A worker's `Writer`, with a query before it. That goes row by row, so any cut will do."""

    def __init__(
        self, job: Job, found: Findings, urls: Sequence[str], writer: Writer | Collector
    ) -> None:
        self.files = writer.files
        self.rescued = Counter[str]()
        self._job = job
        self._found = found
        self._urls = urls
        self._writer = writer
        self._buffered = 0
        self._failure: IngestError | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        # DuckDB allocates the all-null columns that share a buffer here, and `nbytes` counts them.
        slice_count = batch.nbytes // _MAX_SLICE_BYTES + 1
        row_count = -(-len(batch) // slice_count)
        for start in range(0, len(batch), row_count):
            self._found.batches.append(rows := batch.slice(start, row_count))
            self._buffered += rows.nbytes
            if self._buffered >= _QUERIED_BYTES:
                self._query()

    def _query(self) -> None:
        assert self._job.output is not None
        try:
            if self._failure is None:
                rows = Transformed(self._job.options, self._found, self._urls)
                for batch in rows.shaped(self._job.output, self._job.stamp):
                    self._writer.add(batch)
                self.rescued += rows.rescued
        except (FunctionError, TableError) as error:
            self._failure = error  # the file may yet prove unreadable, and be set aside
        self._found.batches, self._buffered = [], 0

    def flush(self) -> None:
        if self._found.batches:
            self._query()
        if self._failure:
            raise self._failure
        self._writer.flush()

    def discard(self) -> None:
        self._found.batches = []
        self._writer.discard()


@contextmanager
def _attributable_to_file() -> Iterator[None]:
    """Mark a `TableError` as depending on the rows, so that their file can be set aside."""
    try:
        yield
    except TableError as error:
        error.file_fault = BadFile(error.code, error.message)
        raise


def _as_table(returned: object) -> pa.Table:
    if not hasattr(returned, "__arrow_c_stream__"):
        raise TypeError(
            f"it returned {type(returned).__name__}, not an Arrow table, a Polars or pandas "
            "DataFrame, or a DuckDB relation"
        )
    table = pa.table(returned)
    if not table.num_columns:
        raise TypeError("it returned no column")
    for f in table.schema:
        if not _is_storable(f.type):
            raise ValueError(f"Delta cannot hold its column {f.name}, of type {f.type}. Cast that")
    # pandas numbers its rows, and after a filter those numbers become a column.
    return table.drop_columns(
        [n for n in table.column_names if re.fullmatch(r"__index_level_\d+__", n)]
    )


def _is_storable(arrow: pa.DataType) -> bool:
    odd = (pa.types.is_interval, pa.types.is_union, pa.types.is_run_end_encoded)
    inner = (arrow.field(place).type for place in range(arrow.num_fields))
    return (
        arrow != pa.struct([]) and not any(f(arrow) for f in odd) and all(map(_is_storable, inner))
    )


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)
