"""Probe on behalf of a sensor, which has a deadline, and may have an event loop to keep clear."""

import copy
import functools
import logging
import threading
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from typing import NamedTuple

import msgspec

from ingest_core.engine.processes import start_processes
from ingest_core.errors import IngestError
from ingest_core.options import Options
from ingest_core.results import Backlog

_PROCESSES = 4
_STARTING = threading.Lock()


class Revision(NamedTuple):
    value: str
    """`Status.revision`, or empty if there is no table."""
    batch: int
    """The latest committed batch when `value` was read."""


class ProbeResult(msgspec.Struct):
    """A field is None if it could not be read in time."""

    backlog: Backlog | None = None
    revision: Revision | None = None


def probe(
    options: Options, stop_at: int | None, seconds: float, cached: Revision | None
) -> ProbeResult:
    """Returns a partial result if a slow store or a ledger restore exceeds `seconds` by 25%."""
    result, done = ProbeResult(), Future[None]()

    def ask() -> None:
        try:
            from ingest_core.engine.probes import backlog
            from ingest_core.engine.revision import read_revision

            result.backlog = backlog(options, stop_at, seconds)
            try:
                result.revision = read_revision(options, result.backlog.batch, cached)
            except IngestError as error:  # a queue's depth is valid without access to the table
                logging.getLogger("ingest_core").warning(
                    "Changes to the table cannot be detected: %s", error
                )
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=ask, name="cloudfiles-probe", daemon=True).start()
    if wait([done], 1.25 * seconds).done:
        done.result()
    return copy.copy(result)


def probe_apart(
    options: Options, stop_at: int | None, seconds: float, cached: Revision | None
) -> ProbeResult:
    """In one of a few lasting processes, so as to hold neither this one's lock nor its memory."""
    with _STARTING:
        processes = _processes()
    try:
        return processes.submit(probe, options, stop_at, seconds, cached).result()
    except BrokenExecutor:
        _processes.cache_clear()
        raise IngestError("CF_WORKER_DIED", "The probe's process was killed. Try again.") from None


@functools.cache
def _processes() -> Executor:
    return start_processes(_PROCESSES)
