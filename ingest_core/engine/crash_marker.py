"""Detect runs that die repeatedly at the same batch, and record which file they were loading.

A run that is killed cannot report anything, so it leaves a marker in the checkpoint while it loads.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from ingest_core.engine.session import Session
from ingest_core.errors import StorageError
from ingest_core.storage import FileInfo

_LOG = logging.getLogger(__name__)
_KEY = "running.json"
_CRASHES_TO_ISOLATE = 2
_CRASHES_TO_PROBE = 3
_PROBE_CRASHES_TO_BLAME = 3


class _State(msgspec.Struct):
    run: str
    batch: int
    crash_count: int = 0
    """Consecutive earlier runs that started at `batch` and did not remove the marker."""
    probed_file: FileInfo | None = None
    fatal_probes: list[FileInfo] = []
    """The `probed_file` of those runs, for each file on which consecutive runs died."""

    def is_fatal(self, file: FileInfo) -> bool:
        return self.fatal_probes.count(file) >= _PROBE_CRASHES_TO_BLAME


class CrashMarker:
    """A run that is still alive looks like one that died. That costs only time."""

    def __init__(self, session: Session) -> None:
        self._store = session.checkpoint.store
        self._can_use_processes = not session.source.is_in_process
        self._state = _State(session.token, session.ledger.head.batch)

    @property
    def needs_worker_process(self) -> bool:
        """Whether files must be read outside the calling process, however small they are."""
        return self._can_use_processes and self._state.crash_count >= _CRASHES_TO_ISOLATE

    @property
    def needs_probes(self) -> bool:
        """Whether runs die despite that: in a transform, or with their whole container."""
        return self._state.crash_count >= _CRASHES_TO_PROBE

    def is_fatal(self, file: FileInfo) -> bool:
        return self._state.is_fatal(file)

    @contextmanager
    def record_probe(self, file: FileInfo) -> Iterator[None]:
        self._write(file)
        try:
            yield
        finally:
            self._write(None)

    @contextmanager
    def record_run(self) -> Iterator[None]:
        with suppress(StorageError):  # a failing store is reported by the commit
            content = msgspec.json.encode(self._state)
            if (existing := self._store.claim(_KEY, content)) != content:
                self._inherit(existing)
        try:
            yield
        finally:
            with suppress(StorageError):
                self._store.delete(_KEY)

    def _inherit(self, content: bytes) -> None:
        state = self._state
        with suppress(msgspec.DecodeError, UnicodeError):
            previous = msgspec.json.decode(content, type=_State)
            if previous.batch == state.batch:
                state.crash_count = previous.crash_count + 1
                # A fatal file kills every run that probes it. Deaths elsewhere acquit the others.
                state.fatal_probes = [
                    file
                    for file in (*previous.fatal_probes, previous.probed_file)
                    if file and (file == previous.probed_file or previous.is_fatal(file))
                ]
        self._write(None)
        if state.crash_count >= _CRASHES_TO_ISOLATE:
            _LOG.warning(
                "%d earlier runs did not finish batch %d. Checking whether a file kills them.",
                state.crash_count,
                state.batch + 1,
            )

    def _write(self, probed_file: FileInfo | None) -> None:
        self._state.probed_file = probed_file
        self._store.put(_KEY, msgspec.json.encode(self._state))
