"""Turn raw rows into a table's rows: conformed, with what was rescued and where they came from."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.engine.parsing import fail_fast
from ingest_core.engine.work import FILE_METADATA, Job
from ingest_core.formats.base import RawRows
from ingest_core.formats.source_file import SourceFile
from ingest_core.options import FILE_PATH, INGESTED_AT, METADATA, SOURCE_FILE
from ingest_core.schema import json_text
from ingest_core.schema.arrow import Mask, to_arrow, valid
from ingest_core.schema.causes import Cause, Counts
from ingest_core.schema.columns import TextColumn
from ingest_core.schema.conform import Conformer, Rescued
from ingest_core.schema.nulls import take_values
from ingest_core.sinks.constraints import table_rows
from ingest_core.sinks.layout import Layout
from ingest_core.sinks.merge import require_sequence
from ingest_core.sinks.sequence_precision import require_rescue_column


class Built(NamedTuple):
    batch: pa.RecordBatch
    rescued: Mask
    """Of the raw rows, those in the batch that held something which fits no column."""
    dropped: pa.Array | None
    """The text of each raw row that is left out of the batch."""
    counts: Counts


class RowBuilder:
    def __init__(self, job: Job, layout: Layout, files: Sequence[SourceFile]) -> None:
        self._schema = job.schema
        self._options = options = job.options
        self._layout = layout
        self._files = files
        self._urls = pa.array([file.url for file in files], pa.string())
        self._paths = json_text.strings(self._urls)
        self._now = pa.scalar(job.stamp).cast(to_arrow("timestamp"))
        # The table may spell them in another letter case.
        self._own = {n: f.name if (f := layout.schema.get(n)) else n for n in options.own_names}

    def build(self, raw: RawRows) -> Built:
        """Raises `BadFile`."""
        rows, files, options = len(raw.blocks), raw.blocks, self._options
        conformer = Conformer(options.reader_case_sensitive)
        members, columns, rescued = list(raw.members), {}, []
        if raw.corrupt is not None and options.keeps_broken_records:
            name = options.corrupt_column
            if name in self._own:
                columns[self._own[name]] = raw.corrupt
            elif self._schema.get(name):
                members.append((name, TextColumn(raw.corrupt)))
            else:
                conformer.count((name,), Cause.BROKEN_RECORD, valid(raw.corrupt))
                rescued.append((name, json_text.strings(raw.corrupt)))
        # Delta reads an empty partition value as null.
        arrays, misfits = conformer.conform(members, rows, self._schema, self._layout.partition_by)
        columns |= zip((f.name for f in self._schema.fields), arrays, strict=True)
        document = rescue_document(misfits + rescued, self._paths.take(files))
        if options.rescue_column and document is not None:
            columns[self._own[options.rescue_column]] = document
        if options.lineage_columns:
            columns[self._own[SOURCE_FILE]] = pa.DictionaryArray.from_arrays(files, self._urls)
            columns[self._own[INGESTED_AT]] = pa.repeat(self._now, rows)
        if options.metadata_column:
            columns[self._own[METADATA]] = self._build_metadata(raw)
        flagged = np.zeros(rows, np.bool_) if document is None else valid(document)
        dropped = None if options.keeps_broken_records else self._broken(raw, misfits)
        if dropped is not None:
            kept = ~valid(dropped)
            indices = np.flatnonzero(kept)
            columns = {name: take_values(values, indices) for name, values in columns.items()}
            rows, flagged = int(kept.sum()), flagged & kept
        if options.merge_keys:
            require_rescue_column(options, conformer.counts)
            if not options.transform:
                require_sequence(options, columns)
        return Built(table_rows(self._layout, columns, rows), flagged, dropped, conformer.counts)

    def _broken(self, raw: RawRows, misfits: Rescued) -> pa.Array | None:
        """With nowhere to rescue it, a value of the wrong type breaks its record too."""
        texts = [] if raw.corrupt is None else [raw.corrupt]
        wrong = [
            (name, values)
            for name, values in misfits
            if (f := self._schema.get(name)) and isinstance(f.type, str)
        ]
        if wrong and not self._options.rescue_column:
            rows = valid(json_text.objects(wrong))
            texts.append(json_text.objects([(n, c.json(rows & c.present)) for n, c in raw.members]))
        if texts and self._options.mode == "FAILFAST":
            fail_fast(pc.coalesce(*texts))
        return pc.coalesce(*texts) if texts else None

    def _build_metadata(self, raw: RawRows) -> pa.Array:
        metadata = self._metadata.take(raw.blocks)
        if raw.member_names is None:
            return metadata
        fields = [*metadata.flatten()[:-1], raw.member_names]
        return pa.StructArray.from_arrays(fields, fields=list(metadata.type))

    @cached_property
    def _metadata(self) -> pa.Array:
        facts = [
            (
                *(file.url, file.name.rpartition("/")[2], file.info.size),
                *(file.start, file.end - file.start, file.info.modified_ns // 1000, None),
            )
            for file in self._files
        ]
        return pa.array(facts, to_arrow(FILE_METADATA))


def rescue_document(rescued: Rescued, paths: pa.Array) -> pa.Array | None:
    """`paths` is JSON text."""
    if not rescued:
        return None
    values = json_text.objects([(n + "#2" if n == FILE_PATH else n, v) for n, v in rescued])
    unclosed = pc.utf8_slice_codeunits(values, 0, -1)
    return json_text.concat(unclosed, f',"{FILE_PATH}":', paths, "}")
