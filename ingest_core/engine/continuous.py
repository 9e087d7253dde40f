"""Run on a timer until told to stop. Each trigger opens the stream afresh, so nothing builds up."""

import logging
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ingest_core.engine.journal import Journal
from ingest_core.engine.run import Request, run
from ingest_core.errors import ConfigError, FilesSetAsideError, IngestError, StorageError, printable
from ingest_core.options import Options
from ingest_core.options.values import seconds
from ingest_core.results import RunResult, counted

_LOG = logging.getLogger("ingest_core")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PATIENCE_SECONDS = 300
_LEAST_PAUSE = 0.01
_LEAST_PAUSE_AFTER_FAILURE = 1


def run_continuously(
    options: Options, request: Request, every: object, is_stoppable: bool
) -> RunResult:
    """Unless the caller can set `request.stop`, a signal does."""
    if request.given is not None:
        raise ConfigError(
            "CF_INVALID_OPTION", "A list of files is loaded once. Leave out it or processing_time."
        )
    interval, stop = interval_of(every), request.stop
    journal = Journal(processing_time=interval)
    failing_since, has_failures, has_worked = None, False, False
    is_main = threading.current_thread() is threading.main_thread()
    with _stopping_on_signals(stop) if is_main and not is_stoppable else nullcontext():
        while not stop.is_set():
            began, pause = time.monotonic(), interval
            try:
                try:
                    run(options, request, journal)
                except FilesSetAsideError:  # each has been logged
                    has_failures = True
                failing_since, has_worked = None, True
            except IngestError as error:
                if stop.is_set() and error.code == "CF_WORKER_DIED":
                    break  # the signal went to the whole process group
                failing_since = failing_since or began
                is_passing = isinstance(error, StorageError) and has_worked
                if not is_passing or time.monotonic() - failing_since > PATIENCE_SECONDS:
                    error.result = journal.result
                    raise
                _LOG.warning(
                    "This trigger failed, and the next will try again: %s", printable(str(error))
                )
                pause = max(interval, _LEAST_PAUSE_AFTER_FAILURE)
            with journal.clock.timing("idle"):
                stop.wait(max(began + pause - time.monotonic(), _LEAST_PAUSE))
    if has_failures:
        failure = FilesSetAsideError(
            "CF_FILES_SET_ASIDE",
            f"The stream has stopped. It set aside {counted(journal.result.set_aside, 'file')}. "
            "`ingest files TABLE --state set_aside` lists those that still are.",
        )
        failure.result = journal.result
        raise failure
    return journal.result


def interval_of(every: object) -> float:
    try:
        is_number = re.fullmatch(r"\d+(\.\d+)?", str(every))
        return seconds(f"{every} s" if is_number else every)
    except ValueError as error:
        raise ConfigError("CF_INVALID_OPTION", f"Invalid processing_time: {error}.") from None


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """A second signal does what it did before."""
    before = {number: signal.getsignal(number) for number in _SIGNALS}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def handle(*_: object) -> None:
        restore()
        # On this thread, `set` could wait for the lock that an interrupted `wait` holds.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()
