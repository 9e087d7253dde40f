"""One task of a rewrite: copy some of a table's files, losing no value of the rows that stay."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pyarrow as pa

from ingest_core.engine.reshaping import reshaped
from ingest_core.engine.stores import opened
from ingest_core.engine.table_files import open_file, reading
from ingest_core.errors import BadFile, TableError
from ingest_core.formats.cell_budget import UnlimitedCellBudget
from ingest_core.formats.json_cells import pack_list
from ingest_core.formats.json_columns import JsonColumn
from ingest_core.formats.json_objects import ObjectParser, attempt
from ingest_core.formats.parquet import ParquetReader
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile
from ingest_core.options import SOURCE_FILE, Options
from ingest_core.schema.arrow import Integers, Mask
from ingest_core.schema.columns import Members, RawColumn
from ingest_core.schema.conform import Conformer
from ingest_core.schema.conventions import Decisions, FileEvidence
from ingest_core.schema.evidence import BlockEvidence, EvidenceCollector
from ingest_core.schema.nulls import is_all_null, take_values
from ingest_core.schema.setting import Setting
from ingest_core.schema.typed_column import TypedColumn
from ingest_core.schema.types import Field, Struct
from ingest_core.sinks.constraints import table_rows
from ingest_core.sinks.layout import OWN_DATA_FILE, DataFile, Layout, TableFile
from ingest_core.sinks.partitions import partition_value
from ingest_core.sinks.writer import Writer
from ingest_core.storage import StateStore

_ROWS_TOGETHER = 20_000

Thinned = tuple[TableFile, Mask | None]
"""A file, and the rows to leave out, if there are any."""


def rewrite_files(
    options: Options,
    run: str,
    table: str,
    old: Struct,
    new: Layout,
    files: Sequence[Thinned],
    decisions: Mapping[str, Decisions],
) -> list[DataFile]:
    store = opened(run, options.open_state, table)
    writer, is_copy = Writer(store, new), old == new.schema
    for stored, dropped in _joined(_read(options, store, old, files)):
        members = _get_members(old, new, stored)
        if not is_copy:
            urls, indices = _index_source_files(members)
            own_decisions = [decisions.get(url, {}) for url in urls]
            collector = EvidenceCollector(len(urls), {}, options.notation, own_decisions)
            _attach_evidence(options, old, members, collector, indices)
        columns, _ = reshaped(options, new, members, Conformer(), is_copy)
        if dropped.any():
            kept = np.flatnonzero(~dropped)
            columns = {name: take_values(values, kept) for name, values in columns.items()}
        try:
            if rows := int((~dropped).sum()):
                writer.add(table_rows(new, columns, rows))
        except BadFile:
            raise TableError(
                "CF_SCHEMA_CHANGE_REFUSED",
                "A NOT NULL column has a value that its other type cannot hold. The table is as it "
                "was. Delete such rows first.",
            ) from None
    writer.flush()
    return writer.files


def collect_evidence(
    options: Options, run: str, table: str, old: Struct, new: Layout, files: Sequence[TableFile]
) -> dict[str, FileEvidence]:
    """Convert the rows as `rewrite_files` would, and return the evidence by `_source_file`."""
    store, evidence = opened(run, options.open_state, table), dict[str, FileEvidence]()
    for stored, _ in _joined(_read(options, store, old, [(file, None) for file in files])):
        members = _get_members(old, new, stored)
        urls, indices = _index_source_files(members)
        collector = EvidenceCollector(len(urls), {}, options.notation, scans_all_columns=True)
        block = _attach_evidence(options, old, members, collector, indices)
        Conformer().conform(members, len(stored), new.schema)
        collector.add_block(block)
        for url, part in zip(urls, collector.build_evidence(), strict=True):
            evidence[url] = evidence[url].merge(part, is_disjoint=True) if url in evidence else part
    return evidence


def _read(
    options: Options, store: StateStore, old: Struct, files: Sequence[Thinned]
) -> Iterator[tuple[pa.RecordBatch, Mask]]:
    def fetch(file: TableFile) -> SourceFile:
        with reading(store, file):
            source = open_file(store, file, whole=True)
            if file.size <= SEGMENT_BYTES and store.read_concurrency > 1:
                source.segment(0)
            return source

    with ThreadPoolExecutor(store.read_concurrency) as threads:
        sources = threads.map(fetch, (file for file, _ in files))
        for (file, dropped), source in zip(files, sources, strict=True):
            with reading(store, file):
                end = 0
                reader = ParquetReader(options)
                reader.is_table_file = True
                # Another writer's statistics are not trusted with this.
                reader.skips_null_columns = bool(OWN_DATA_FILE.fullmatch(file.key))
                for block in reader.blocks(source):
                    rows, start, end = block.content, end, end + len(block.content)
                    mask = np.zeros(len(rows), np.bool_) if dropped is None else dropped[start:end]
                    yield _with_partition(rows, old, file), mask


def _with_partition(rows: pa.RecordBatch, old: Struct, file: TableFile) -> pa.RecordBatch:
    for name, text in file.partition_values.items():
        if f := old.get(name):
            rows = rows.drop_columns([n for n in rows.schema.names if old.get(n) is f])
            rows = rows.append_column(f.name, pa.repeat(partition_value(text, f.type), len(rows)))
    return rows


def _joined(parts: Iterator[tuple[pa.RecordBatch, Mask]]) -> Iterator[tuple[pa.RecordBatch, Mask]]:
    """Fitting a block costs about the same however few rows it has."""
    batches, masks, rows, size = list[pa.RecordBatch](), list[Mask](), 0, 0
    for batch, mask in parts:
        rows, size = rows + len(batch), size + (own_size := batch.get_total_buffer_size())
        is_full = rows > _ROWS_TOGETHER or size > SEGMENT_BYTES
        if batches and (is_full or batch.schema != batches[0].schema):
            yield _concatenated(batches), np.concatenate(masks)
            batches, masks, rows, size = [], [], len(batch), own_size
        batches.append(batch)
        masks.append(mask)
    if batches:
        yield _concatenated(batches), np.concatenate(masks)


def _concatenated(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if len(batches) > 1 else batches[0]


def _get_members(old: Struct, new: Layout, stored: pa.RecordBatch) -> Members:
    pairs = zip(stored.schema.names, stored.columns, strict=True)
    filled = ((name, values) for name, values in pairs if not is_all_null(values))
    members = [(f.name, _column(f, new, values)) for n, values in filled if (f := old.get(n))]
    return members or [(old.fields[0].name, TypedColumn(pa.nulls(len(stored))))]


def _index_source_files(members: Members) -> tuple[list[str], Integers]:
    """Return the distinct values of `_source_file`, and each row's index into them."""
    if (column := dict(members).get(SOURCE_FILE)) is None:
        return [""], np.zeros(len(members[0][1]), np.int32)
    urls = column.text.fill_null("").dictionary_encode()
    return urls.dictionary.to_pylist(), urls.indices.to_numpy()


def _attach_evidence(
    options: Options, old: Struct, members: Members, collector: EvidenceCollector, files: Integers
) -> BlockEvidence:
    """Text is read as a load would read it, except that its file's separator is not known."""
    texts = [column.text for name, column in members if (f := old.get(name)) and f.type == "string"]
    block = BlockEvidence(collector, files, None, texts)
    setting = Setting(options.notation, files, block, None)
    for name, column in members:
        column.within(setting.for_field(name))
    return block


def _column(old: Field, new: Layout, values: pa.Array) -> RawColumn:
    """A string that becomes nested is read as the JSON from which it was kept."""
    if old.type != "string" or isinstance((new.schema.get(old.name) or old).type, str):
        return TypedColumn(values)

    def as_json(text: str | None) -> msgspec.Raw:
        is_nested = text and text[0] in "[{" and attempt(msgspec.json.decode, text) is not None
        return msgspec.Raw(text.encode() if text and is_nested else msgspec.json.encode(text))

    return JsonColumn(
        pack_list(list(map(as_json, values.to_pylist()))),
        ObjectParser(False, UnlimitedCellBudget()),
    )
