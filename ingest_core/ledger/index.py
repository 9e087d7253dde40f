"""A RocksDB index of the batch log, from a file's key to its latest record."""

import itertools
import logging
import shutil
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import rocksdict
from msgspec.structs import replace

from ingest_core.errors import CLEAN_SKIPPED, StorageError
from ingest_core.ledger.records import Commit, FileRecord, Receipt
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS

_LOG = logging.getLogger(__name__)
# No UTF-8 key holds any of these bytes, so they sort after every file's.
_INDEXED_LINKS = b"\xfb"
_BY_TARGET = b"\xfc"
_BEING_CLEANED = b"\xfd"
_BY_TIME = b"\xfe"
_STATE = b"\xff"
_ARCHIVED = _STATE + b"\x01"
_ARCHIVED_END = _STATE + b"\x02"
_TIME_BYTES = 5
_ENCODE = msgspec.msgpack.Encoder().encode
_DECODE = msgspec.msgpack.Decoder(FileRecord).decode


class IndexFailure(StorageError):
    """The local index cannot be used. It has been removed, and can be built again."""


class State(msgspec.Struct):
    """How far the index has read, and its totals. Written in one step with the records."""

    stream_id: str = ""
    head: Commit = msgspec.field(default_factory=Commit)
    notes: list[str] = msgspec.field(default_factory=list)
    last_batch_at: str | None = None
    files: dict[str, int] = msgspec.field(default_factory=dict)
    bytes: int = 0
    rows: int = 0
    rescued_rows: int = 0
    snapshot_batch: int = 0
    records_since_snapshot: int = 0
    retired: int = 0
    """Loaded files that count towards the totals, but have no record any more."""
    horizon_ns: int = 0
    """No file that was forgotten had been modified later than this."""
    is_timed: bool = False
    """Whether the files yet to be cleaned are indexed by time, which few streams need."""
    rewrite_batch: int = 0
    """The latest batch that changed or removed rows."""
    has_targets: bool = False
    """Whether any file is indexed by the target of a symbolic link."""
    rows_batch: int = 0
    """The latest batch in which a file gave rows."""
    conventions: dict[str, int] = msgspec.field(default_factory=dict)
    """By column path. See `schema.conventions`."""

    @property
    def size(self) -> int:
        return sum(self.files.values()) - self.retired


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._db: Any = None
        try:
            self._open()
        except IndexFailure:
            self._open()

    def _open(self) -> None:
        self._are_targets_current = False
        options = rocksdict.Options(raw_mode=True)
        options.set_compression_type(rocksdict.DBCompressionType.lz4())
        options.set_write_buffer_size(32 << 20)
        options.set_keep_log_file_num(1)
        options.set_max_open_files(256)
        blocks = rocksdict.BlockBasedOptions()
        blocks.set_bloom_filter(10, False)
        # They take 2 bytes a file. In the cache, those of a large table would not stay.
        blocks.set_cache_index_and_filter_blocks(False)
        options.set_block_based_table_factory(blocks)
        with self._guarded():
            was_cut_short = any(log.stat().st_size for log in self.folder.glob("*.log"))
            # Unless the family is named, it keeps the options stored with it, less the filter.
            self._db = rocksdict.Rdict(str(self.folder), options, {"default": options})
            stored = self._db.get(_STATE)
            self.state = msgspec.msgpack.decode(stored, type=State) if stored else State()
            # RocksDB takes a damaged end of its manifest for a write that was cut short. It then
            # drops the last tables, yet replays its own log, with a state that counts them.
            if was_cut_short:
                self._verify()

    def _verify(self) -> None:
        if sum(key < _INDEXED_LINKS for key in self._db.keys()) != self.state.size:  # noqa: SIM118
            raise ValueError("it has lost records")

    def close(self) -> None:
        if self._db is not None:
            with suppress(Exception):  # what was not flushed is read from the log again
                self._db.close()
            self._db = None

    def reset(self, stream_id: str) -> None:
        if self._db is None or self.state != State(self.state.stream_id):
            self._remove()
            self._open()
        self.state = State(stream_id)

    def get(self, keys: Sequence[str]) -> list[FileRecord | None]:
        with self._guarded():
            return [value and _DECODE(value) for value in self._db.get([k.encode() for k in keys])]

    def records(self) -> Iterator[FileRecord]:
        with self._guarded():
            for key, value in self._db.items():
                if key >= _INDEXED_LINKS:
                    return
                yield _DECODE(value)
            if self.state.size:  # the state comes last, and a damaged block ends the loop quietly
                raise ValueError("a block cannot be read")

    def get_by_target(self, target: str) -> FileRecord | None:
        """Return the record of the link that leads to `target`, or else of `target` itself."""
        with self._guarded():
            key = self._db.get(_BY_TARGET + target.encode())
        return self.get([key.decode() if key else target])[0]

    def index_targets(self, link_id: str, resolve_key: Callable[[str], str]) -> None:
        """If `link_id` is new, index by target the records that were written without one.

        Those are from an earlier format, a recovery or a note, or from before a directory was
        replaced by a link. They are scanned at most once while the index is open.
        """
        marker = _INDEXED_LINKS + link_id.encode()
        with self._guarded():
            if marker in self._db:
                return
            for record in () if self._are_targets_current else self.records():
                key = record.file.key
                if (target := resolve_key(key)) not in (key, record.target):
                    entry = _BY_TARGET + target.encode()
                    if entry not in self._db:
                        self._db[entry] = key.encode()
            self._db[marker] = b""
        self._are_targets_current = True
        if not self.state.has_targets:
            self.apply(Receipt(), has_targets=True)

    def being_cleaned(self) -> list[str]:
        return [entry[1:].decode() for entry in self._between(_BEING_CLEANED, _BY_TIME)]

    def list_archived_keys(self) -> list[str]:
        entries = self._between(_ARCHIVED, _ARCHIVED_END)
        return [entry.removeprefix(_ARCHIVED).decode() for entry in entries]

    def loaded_by(self, moment: float, after: bytes, most: int) -> tuple[list[str], bytes]:
        """Some files that were loaded by then and are yet to be cleaned, and where to go on."""
        if not self.state.is_timed:
            self._index_by_time()
        end = _by_time(max(int(moment) + 1, 0), "")
        entries = list(itertools.islice(self._between(after or _BY_TIME, end), most))
        keys = [entry[1 + _TIME_BYTES :].decode() for entry in entries]
        return keys, entries[-1] + b"\0" if entries else end

    def _between(self, start: bytes, end: bytes) -> Iterator[bytes]:
        with self._guarded():
            yield from itertools.takewhile(end.__gt__, self._db.keys(from_key=start))

    def _index_by_time(self) -> None:
        # Format 1 kept no times. No file was loaded later than the last batch.
        latest = _seconds(self.state.last_batch_at)
        with self._guarded():
            for record in self.records():
                if not record.at:
                    record = replace(record, at=latest)
                    self._db[record.file.key.encode()] = _ENCODE(record)
                if entry := _entry(record, True):
                    self._db[entry] = b""
        self.apply(Receipt(), is_timed=True)

    def apply(self, receipt: Receipt, **changes: Any) -> None:
        """Take in a receipt and those changes to the state, both or neither."""
        state = replace(self.state, files=dict(self.state.files), **changes)
        state.records_since_snapshot += len(receipt.records) + len(receipt.forgotten)
        state.rewrite_batch = state.head.batch if receipt.has_rewritten else state.rewrite_batch
        state.conventions = state.conventions | receipt.conventions
        now, appended = _seconds(receipt.written_at), set(receipt.appended)
        batch = rocksdict.WriteBatch(raw_mode=True)
        olds = self.get([record.file.key for record in receipt.records])
        for old, record in zip(olds, receipt.records, strict=True):
            if old:
                is_history = (old.is_cleaned and not record.at) or old.file.key in appended
                _drop(state, batch, old, is_history)
                if row_count := old.earlier_row_count + (old.rows if is_history else 0):
                    record = replace(record, earlier_row_count=row_count)
            if record.rows and record.latest_batch > state.rows_batch:
                state.rows_batch = record.latest_batch
            record = record if record.at else replace(record, at=now)
            _count(state, record, 1)
            batch.put(record.file.key.encode(), _ENCODE(record))
            # Of several paths to one target, the last to load any of its content is the owner.
            if record.target and not (
                old and (old.target, old.content) == (record.target, record.content)
            ):
                batch.put(_BY_TARGET + record.target.encode(), record.file.key.encode())
                state.has_targets = True
            if entry := _entry(record, state.is_timed):
                batch.put(entry, b"")
        for old in filter(None, self.get(receipt.forgotten)):
            _drop(state, batch, old, is_history=old.state == "loaded")
            batch.delete(old.file.key.encode())
            if old.target and self.get_by_target(old.target) == old:
                batch.delete(_BY_TARGET + old.target.encode())
            if old.cleaning != "done" and (old.content or old.state == "excluded"):
                state.horizon_ns = max(state.horizon_ns, old.file.modified_ns)
        batch.put(_STATE, _ENCODE(state))
        with self._guarded():
            self._db.write(batch)
        self.state = state

    def export(self, out: BinaryIO) -> None:
        """Write the whole index as a tar archive, and count that as its latest snapshot."""
        self.apply(Receipt(), snapshot_batch=self.state.head.batch, records_since_snapshot=0)
        with self._guarded(), tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            self._verify()  # the log will be deleted on the strength of this
            rocksdict.Checkpoint(self._db).create_checkpoint(f"{scratch}/copy")
            with tarfile.open(fileobj=out, mode="w") as archive:
                for path in sorted(Path(scratch, "copy").iterdir()):
                    archive.add(path, path.name)

    def restore(self, exported: BinaryIO) -> None:
        self._remove()
        with self._guarded(), tarfile.open(fileobj=exported, mode="r:") as archive:
            archive.extractall(self.folder, filter="data")
        self._open()

    def _remove(self) -> None:
        self.close()
        # RocksDB starts afresh without this file, so a removal cut short leaves no half index.
        with suppress(OSError):
            (self.folder / "CURRENT").unlink()
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except PROGRAMMING_ERRORS:
            raise
        except Exception as error:  # rocksdict raises nothing narrower
            _LOG.warning("The local index at %s failed and will be rebuilt: %s", self.folder, error)
            self._remove()
            raise IndexFailure(
                "CF_CACHE_ERROR",
                f"The local index at {self.folder} failed and was removed: {error}. Nothing is "
                "lost. Run again, with INGEST_CACHE_DIR on a disk that has room if this recurs.",
            ) from None


def _seconds(moment: str | None) -> int:
    return int(datetime.fromisoformat(moment).timestamp() if moment else time.time())


def _by_time(at: int, key: str) -> bytes:
    return _BY_TIME + at.to_bytes(_TIME_BYTES) + key.encode()


def _entry(record: FileRecord, is_timed: bool) -> bytes | None:
    """The second key under which cleaning, or the check for restored files, finds a record."""
    if record.is_awaiting_restore:
        return _ARCHIVED + record.file.key.encode()
    if record.cleaning == "begun":
        return _BEING_CLEANED + record.file.key.encode()
    is_due = is_timed and record.state == "loaded" and not record.cleaning
    is_due = is_due and record.code != CLEAN_SKIPPED
    return _by_time(record.at, record.file.key) if is_due else None


def _drop(state: State, batch: Any, record: FileRecord, is_history: bool) -> None:
    if is_history:
        state.retired += 1
        state.files[record.state] -= 1
        state.files["loaded"] = state.files.get("loaded", 0) + 1
    else:
        _count(state, record, -1)
    if entry := _entry(record, state.is_timed):
        batch.delete(entry)


def _count(state: State, record: FileRecord, sign: int) -> None:
    state.files[record.state] = state.files.get(record.state, 0) + sign
    state.rows += sign * record.rows
    state.rescued_rows += sign * record.rescued_rows
    state.bytes += sign * (record.content.size if record.content else 0)
