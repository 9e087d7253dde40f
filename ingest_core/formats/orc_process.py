"""An ORC file that is open in a process that runs `orc_decoder.py`."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from ingest_core.errors import BadFile, TooManyColumns, unreadable
from ingest_core.formats.batches import (
    PROBE_ROWS,
    create_size_fault,
    create_unsupported_fault,
    get_batch_rows,
)
from ingest_core.formats.decoder_process import DecoderCrashError, DecoderPool
from ingest_core.formats.java_time_zones import read_zone_file
from ingest_core.formats.orc_footer import OrcFooter, estimate_footer_bytes
from ingest_core.formats.record_buffer import MAX_RECORD_BYTES
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile
from ingest_core.schema.types import MAX_COLUMNS

_POOL = DecoderPool("orc_decoder.py")
_MEMORY_LIMIT_BYTES = 512 << 20
_MAX_FOOTER_BYTES = 2 * MAX_RECORD_BYTES
_SMALL_FILE_ROWS = 8 * PROBE_ROWS
_MISSING_ZONE = re.compile(r"Time zone file (.*) does not exist")


class OrcFile:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self._exit_stack = ExitStack()

    def open(self) -> None:
        """Call it again to replace a process that has crashed."""
        self.close()
        if self._file.info.size > _MAX_FOOTER_BYTES:  # the decoder may fail even to receive it
            self._check_footer_size(_MAX_FOOTER_BYTES)
        self._decoder = self._exit_stack.enter_context(_POOL.acquire(self._file))
        content = self._file.segment(0) if self._file.info.size <= SEGMENT_BYTES else None
        try:
            reply = self._call_decoder("open", content, _MEMORY_LIMIT_BYTES)
        except DecoderCrashError:
            self._check_footer_size()
            raise _create_crash_fault() from None
        except MemoryError:
            self._check_footer_size()
            raise _create_memory_fault() from None
        self._column_count, self._row_count, self.stripe_count, file_tail = reply
        if self._column_count > MAX_COLUMNS:
            raise TooManyColumns.of(MAX_COLUMNS)
        self.footer = OrcFooter(file_tail)
        if self.footer.has_encrypted_columns:
            raise create_unsupported_fault("ORC", "encrypted columns")

    def _check_footer_size(self, max_bytes: int = MAX_RECORD_BYTES) -> None:
        """The C++ writer stores each column's minimum and maximum string whole in the footer."""
        with suppress(IndexError, ValueError):  # the postscript is damaged
            if estimate_footer_bytes(self._file) > max_bytes:
                raise create_size_fault("A value or the footer", MAX_RECORD_BYTES)

    def close(self) -> None:
        self._exit_stack.close()

    def read_time_zone(self, stripe_index: int) -> str:
        try:
            return str(self._decoder("read_time_zone", stripe_index))
        except DecoderCrashError, MemoryError:
            raise _create_crash_fault() from None

    def read_stripe(self, index: int) -> Iterator[pa.RecordBatch]:
        """Resume with smaller batches if memory runs out, or with pyorc if Arrow needs it."""
        needs_probe = self._row_count > _SMALL_FILE_ROWS
        batch_rows = PROBE_ROWS if needs_probe else _SMALL_FILE_ROWS
        read_count, use_pyorc = 0, False
        while True:
            try:
                batch = self._call("start_stripe", index, batch_rows, read_count, use_pyorc)
                if needs_probe and batch:
                    row_bytes = batch.get_total_buffer_size() // len(batch)
                    batch_rows, needs_probe = get_batch_rows(row_bytes, self._column_count), False
                    continue
                while batch is not None:
                    if batch.get_total_buffer_size() > MAX_RECORD_BYTES * len(batch):
                        raise create_size_fault("A row", MAX_RECORD_BYTES)
                    read_count += len(batch)
                    yield batch
                    batch = self._call("read_batch")
                return
            except (DecoderCrashError, MemoryError) as error:
                if isinstance(error, DecoderCrashError):
                    # ORC's C++ library crashes when an allocation fails, as well as on damage.
                    if self.footer.estimate_decoded_bytes() < _MEMORY_LIMIT_BYTES // 8:
                        raise _create_crash_fault() from None
                    if batch_rows > 1:
                        self.open()
                if batch_rows == 1:
                    raise _create_memory_fault() from None
                batch_rows = max(1, batch_rows // 32)
            except (OSError, pa.ArrowException) as error:
                if missing := _MISSING_ZONE.search(str(error)):
                    self._provide_zone(missing[1])
                    continue
                if "nanosecond" not in str(error):
                    raise
                if use_pyorc:
                    feature = "a timestamp outside the years 1678 to 2261 in a column with a union"
                    raise create_unsupported_fault("ORC", feature) from None
                use_pyorc = True

    def _provide_zone(self, missing_path: str) -> None:
        """Point the decoder at a directory that has the zone file which the system lacks."""
        parts = missing_path.split("/")
        zone_id = next(filter(read_zone_file, ("/".join(parts[-n:]) for n in (3, 2, 1))), None)
        if zone_id is None:
            raise create_unsupported_fault("ORC", f"the writer's time zone {parts[-1][:100]!r}")
        directory = _create_zone_directory(zone_id, os.getpid()).name
        if missing_path.startswith(directory):
            raise RuntimeError(f"{missing_path} was removed while in use")
        self._decoder("set_zone_directory", directory)

    def _call(self, *call: object) -> Any:
        reply = self._call_decoder(*call)
        return reply and pa.ipc.open_stream(reply).read_next_batch()

    def _call_decoder(self, *call: object) -> Any:
        try:
            return self._decoder(*call)
        except (OSError, pa.ArrowException) as error:
            if "bad_alloc" in str(error):
                raise MemoryError from None
            raise


@cache
def _create_zone_directory(zone_id: str, process_id: int) -> TemporaryDirectory[str]:
    """ORC remembers that a path is missing, so each zone gets a complete directory of its own."""
    directory = TemporaryDirectory(prefix=f"cloudfiles-zones-{process_id}-")
    for name in {"GMT", "UTC", zone_id}:
        path = Path(directory.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(read_zone_file(name) or b"")
    return directory


def _create_crash_fault() -> BadFile:
    return unreadable("It is not a whole ORC file: it crashes Arrow's reader")


def _create_memory_fault() -> BadFile:
    return unreadable(
        f"A row or a stripe's dictionaries need more than {_MEMORY_LIMIT_BYTES >> 20} MiB "
        "of memory to decode, unless the file is damaged",
        "Write the file again with smaller stripes or values.",
    )
