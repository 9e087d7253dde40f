"""The program that decodes ORC for `orc.py`. It imports only Arrow, so as to start quickly.

It answers pickled calls of `_Decoder`'s methods on the socket that is its standard input, until
that is closed. It may first send back calls of the file's own methods, as tuples.
"""

import io
import os
import pickle
import resource
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.orc

_MAX_REPLY_BYTES = 64 << 20
_STREAMS_PER_COLUMN = 4
_CODEC_STATE_BYTES = 256 << 10


class _Decoder:
    def __init__(self) -> None:
        self._line = socket.socket(fileno=0).makefile("rwb")
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._schema, self._column_count = pa.schema([]), 0

    def serve(self) -> None:
        call = pickle.load(self._line)
        while True:
            try:
                answer = getattr(self, call[0])(*call[1:])
            except Exception as error:
                # pyorc has exception types of its own for damage.
                is_pyorc_error = "pyorc" in type(error).__module__
                answer = OSError(str(error)) if is_pyorc_error else error.with_traceback(None)
            call = self._exchange(answer)

    def _exchange(self, message: object) -> Any:
        pickle.dump(message, self._line, pickle.HIGHEST_PROTOCOL)
        self._line.flush()
        return pickle.load(self._line)

    def open(self, content: bytes | None, memory_limit: int) -> list[object]:
        """Return the counts of columns, rows and stripes, and the file tail.

        A large file comes without `content`.
        """
        if not self._column_count:  # no earlier file has set a limit for decoding the footer
            _limit_memory(memory_limit)
        calls = {n: partial(self._call, n) for n in ("read", "seek", "tell")}
        remote = SimpleNamespace(closed=False, seekable=lambda: True, **calls)
        self._source = remote if content is None else io.BytesIO(content)
        self._orc = orc = pyarrow.orc.ORCFile(
            pa.PythonFile(remote, "r") if content is None else pa.BufferReader(content)
        )
        if not (schema := orc.schema).equals(self._schema):
            self._schema, self._column_count = schema, _count_columns(pa.struct(schema))
        column_count = self._column_count
        stream_bytes = 2 * orc.compression_size + _CODEC_STATE_BYTES  # input and output buffers
        _limit_memory(memory_limit + _STREAMS_PER_COLUMN * column_count * stream_bytes)
        return [column_count, orc.nrows, orc.nstripes, orc.reader.serialized_file_tail()]

    def _call(self, *call: object) -> Any:
        return self._exchange(call)

    def set_zone_directory(self, directory: str) -> None:
        os.environ["TZDIR"] = directory

    def read_time_zone(self, stripe_index: int) -> str:
        from ingest_core.formats.orc_timestamps import read_writer_time_zone

        return read_writer_time_zone(self._source, stripe_index)

    def start_stripe(
        self, stripe_index: int, batch_rows: int, skip_count: int, use_pyorc: bool
    ) -> bytes | None:
        """Return the first batch after `skip_count` rows."""
        if use_pyorc:
            from ingest_core.formats.orc_timestamps import read_stripe_batches

            batches = read_stripe_batches(self._source, self._orc, stripe_index, batch_rows)
        else:
            batches = self._orc.iter_batches(batch_rows, [stripe_index])
        self._batches = _skip_rows(batches, skip_count)
        return self.read_batch()

    def read_batch(self) -> bytes | None:
        """The next batch, in Arrow's stream format."""
        if (batch := next(self._batches, None)) is None:
            return None
        if len(batch) > 1 and batch.get_total_buffer_size() > _MAX_REPLY_BYTES:
            raise MemoryError
        batch.validate(full=True)  # or merely to read it back might abort
        out = io.BytesIO()
        with pa.ipc.new_stream(out, batch.schema) as writer:
            writer.write_batch(batch)
        return out.getvalue()


def _skip_rows(batches: Iterator[pa.RecordBatch], skip_count: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if skip_count < len(batch):
            yield batch[max(skip_count, 0) :]
        skip_count -= len(batch)


def _count_columns(arrow_type: pa.DataType) -> int:
    """Count leaf columns. Arrow takes any bytes for a name, so each name is decoded as a check."""
    fields = [arrow_type.field(index) for index in range(arrow_type.num_fields)]
    return sum(_count_columns(field.type) for field in fields if field.name is not None) or 1


@lru_cache(maxsize=1)
def _limit_memory(additional_bytes: int) -> None:
    """Make allocations fail beyond `additional_bytes` more than now. Only Linux enforces it."""
    with suppress(OSError, ValueError, OverflowError):
        data_pages = int(Path("/proc/self/statm").read_text().split()[5])
        limit = data_pages * resource.getpagesize() + additional_bytes
        resource.setrlimit(
            resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1])
        )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pa.set_memory_pool(pa.system_memory_pool())  # the default reserves memory ahead of the limit
    with suppress(EOFError, ConnectionError):
        _Decoder().serve()
