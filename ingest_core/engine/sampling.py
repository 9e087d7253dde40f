"""Stand-ins for a `Writer`, which hand rows back to the driver."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.engine.batch_compression import BatchCompressor
from ingest_core.engine.work import Findings
from ingest_core.options import Options
from ingest_core.schema.arrow import valid
from ingest_core.schema.typed_column import TypedColumn
from ingest_core.sinks.layout import DataFile

_LONGEST = 2_000
_ROWS_FOR_A_TRANSFORM = 1_000
_BYTES_FOR_A_TRANSFORM = 1 << 20
_MIN_UNCOMPRESSED_BYTES = 8 << 20


class Collector:
    """Keeps every row, for a transform.

    Passing rows between processes copies them twice, and they may wait for earlier batches. So
    those beyond twice the `stored_size` of their files are compressed.
    """

    def __init__(self, report: Findings, stored_size: int = 0) -> None:
        self.files: list[DataFile] = []
        self._report = report
        self._compressor = BatchCompressor(max(2 * stored_size, _MIN_UNCOMPRESSED_BYTES))

    def add(self, batch: pa.RecordBatch) -> None:
        self._report.batches.append(self._compressor.compress_if_needed(batch))

    def flush(self) -> None:
        """Nothing is buffered."""

    def discard(self) -> None:
        self._report.batches, self._report.sample, self._report.rescued_sample = [], [], []


class Sampler(Collector):
    """In a dry run, keeps a few rows as text, and a few more to try a transform on."""

    def __init__(self, report: Findings, rows: int, options: Options) -> None:
        super().__init__(report)
        self._rows = rows
        self._rescue_column = (options.rescue_column or "").lower()
        self._room = _ROWS_FOR_A_TRANSFORM if options.transform and rows else 0
        self._free_bytes = _BYTES_FOR_A_TRANSFORM

    def add(self, batch: pa.RecordBatch) -> None:
        if self._room > 0 and self._free_bytes > 0:
            row_count = min(
                self._room, len(batch) * self._free_bytes // batch.nbytes + 1, len(batch)
            )
            self._report.batches.append(head := batch.take(np.arange(row_count)))
            self._room -= row_count
            self._free_bytes -= head.nbytes
        self._fill(self._report.sample, batch)
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name.lower() == self._rescue_column and column.null_count < len(column):
                indices = np.flatnonzero(valid(column))[: self._rows]
                self._fill(self._report.rescued_sample, batch.take(indices))

    def _fill(self, sample: list[dict[str, str | None]], batch: pa.RecordBatch) -> None:
        if len(batch := batch[: self._rows - len(sample)]):
            columns = map(TypedColumn, batch.columns)
            texts = [pc.coalesce(c.text, c.json(c.present)) for c in columns]
            cut = [pc.utf8_slice_codeunits(text, 0, _LONGEST) for text in texts]
            sample += pa.RecordBatch.from_arrays(cut, names=batch.schema.names).to_pylist()
