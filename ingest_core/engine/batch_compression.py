"""Compress the rows that wait in memory for a transform, or for its output to be written."""

from collections.abc import Sequence

import pyarrow as pa

_MAX_UNCOMPRESSED_BYTES = 64 << 20


class BatchCompressor:
    """Leaves the first `uncompressed_bytes` as they are, so that a small batch loses no time."""

    def __init__(self, uncompressed_bytes: int = _MAX_UNCOMPRESSED_BYTES) -> None:
        self._free_bytes = min(uncompressed_bytes, _MAX_UNCOMPRESSED_BYTES)

    def compress_if_needed(self, batch: pa.RecordBatch) -> pa.RecordBatch | pa.Buffer:
        self._free_bytes -= batch.nbytes
        if self._free_bytes >= 0:
            return batch
        out = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(out, batch.schema, options=options) as stream:
            stream.write_batch(batch)
        return out.getvalue()


def decompress_batches(batches: Sequence[pa.RecordBatch | pa.Buffer]) -> list[pa.RecordBatch]:
    rows = list(map(decompress_batch, batches))
    if any(isinstance(batch, pa.Buffer) for batch in batches):
        # A function's library has its own allocator, which cannot reuse what Arrow's has kept.
        pa.default_memory_pool().release_unused()
    return rows


def decompress_batch(batch: pa.RecordBatch | pa.Buffer) -> pa.RecordBatch:
    if not isinstance(batch, pa.Buffer):
        return batch
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_stream(batch, options=options).read_next_batch()
