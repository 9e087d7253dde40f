"""Measure the decoded size of a task's files, for a stream whose function takes a whole batch."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ingest_core.engine.batch_sizing import SOURCE_FILE_ROW_BYTES
from ingest_core.engine.parsing import Pending
from ingest_core.engine.work import Job, Outcome, Piece, create_size_fault
from ingest_core.schema.arrow import Integers, to_arrow
from ingest_core.schema.nulls import get_slot_bytes
from ingest_core.schema.types import Struct, Type, storable


class SizeMeter:
    """A block counts as its decompressed bytes or as its rows in memory, whichever is larger."""

    def __init__(self, job: Job, pieces: Sequence[Piece]) -> None:
        self._options = job.options
        self._pieces = pieces
        self._sizes = np.zeros(len(pieces), np.int64)
        self._budget = sum(piece.budget for piece in pieces)
        self._slot_bytes = _sum_slot_bytes(job.schema)
        self._lineage_bytes = SOURCE_FILE_ROW_BYTES * job.options.lineage_columns

    def check_stored_size(self, index: int) -> None:
        """Refuse a file without reading it, if it is too large even before it is decoded."""
        piece = self._pieces[index]
        if piece.file.size - piece.loaded_size > self._options.max_decoded_file_bytes:
            raise create_size_fault(self._options)

    def add_blocks(
        self, pending: Pending, row_counts: Integers, batches: Sequence[pa.RecordBatch]
    ) -> None:
        """`row_counts` is by file. `batches` is empty in a task that only infers the schema."""
        indices, sizes = zip(*((index, block.size) for index, block in pending), strict=True)
        block_bytes = np.bincount(indices, sizes, len(self._sizes))
        shares = block_bytes / max(block_bytes.sum(), 1)
        row_bytes = np.maximum(
            row_counts * self._slot_bytes, shares * sum(b.nbytes for b in batches)
        )
        row_bytes += row_counts * self._lineage_bytes
        self._sizes += np.maximum(block_bytes, row_bytes).astype(np.int64)

    def find_oversized_files(self) -> list[int]:
        return [
            int(index)
            for index in np.flatnonzero(self._sizes > self._options.max_decoded_file_bytes)
        ]

    def set_sizes(self, outcomes: Sequence[Outcome]) -> None:
        for outcome, size in zip(outcomes, self._sizes.tolist(), strict=True):
            outcome.decoded_size = 0 if outcome.fault else size

    @property
    def is_over_budget(self) -> bool:
        return bool(0 < self._budget < self._sizes.sum())


def _sum_slot_bytes(type_: Type) -> int:
    """Return the bytes that a row of nulls takes."""
    if isinstance(type_, Struct):
        return sum(_sum_slot_bytes(f.type) for f in type_.fields)
    return get_slot_bytes(to_arrow(storable(type_)))
