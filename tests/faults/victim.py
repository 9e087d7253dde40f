"""One run in a process of its own, and the faults that strike it from within."""

import errno
import logging
import os
import signal
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from deltalake.exceptions import DeltaError

from ingest_core import FunctionError, MicroBatch, StorageError, Stream
from ingest_core.discovery.queues.sqs import SqsQueue
from ingest_core.engine import cleaning, compaction, loader
from ingest_core.ledger import ledger, snapshots
from ingest_core.storage import objects
from ingest_core.storage.s3 import S3Store
from tests.faults import disks
from tests.support import runner

TIME_OUT = 0.4
AT_START = -1
_HUNG = 120


@dataclass
class Plan:
    stream: str
    host: Path
    method: str = "run"
    arguments: dict = field(default_factory=dict)
    environment: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)
    """For some of its steps, a kind of fault and its details."""
    has_short_timeout: bool = False

    @property
    def replayed_names(self):
        return self.arguments["files"] if self.method in ("replay", "retry") else []


class Pause(NamedTuple):
    """Where a run is suspended."""

    step: str
    is_cleaning: bool
    is_committing: bool
    """Whether it has checked its data files and has yet to commit them."""


class RunError(NamedTuple):
    code: str
    """For an error without one, the name of its class."""
    is_storage_failure: bool
    text: str


class Run:
    """The campaign's end of it."""

    def __init__(self, plan, trial_log):
        self.plan, self.struck, self.steps, self.log = plan, [], [], []
        self.error = self.pause = None
        self._trial_log = trial_log
        self._pipe, theirs = runner.PROCESSES.Pipe()
        self._process = runner.PROCESSES.Process(target=_live, args=(plan, theirs))
        self._process.start()
        theirs.close()

    def wait(self):
        """Return when it has ended or paused."""
        while self._pipe.poll(_HUNG):
            try:
                what, detail = self._pipe.recv()
            except EOFError, ConnectionError:
                self._process.join(_HUNG)
                assert self._process.exitcode in (0, -signal.SIGKILL), self._process
                self.struck += ["kill"] * bool(self._process.exitcode)
                self._log_progress(f"met {self.struck}")
                return
            if what == "paused":
                self.pause = detail
                self._log_progress(f"is at {detail}")
                return
            if what == "error":
                self.error = detail
            else:
                getattr(self, what).append(detail)
        raise AssertionError("a run has hung")

    def _log_progress(self, progress):
        plan = self.plan
        self._trial_log.append(f"  {plan.method} {plan.arguments} with {plan.faults} {progress}")
        lines = [*self.log, self.error.text.partition("\nTraceback")[0]] if self.error else self.log
        self._trial_log += [f"    {line[:400]}" for line in lines]

    def check_error(self, expected_codes=(), may_storage_fail=False):
        """A run may always fail for a file that it sets aside."""
        codes = {"CF_FILES_SET_ASIDE", *expected_codes}
        codes |= {"KeyboardInterrupt"} if "interrupt" in self.struck else set()
        if error := self.error:
            is_expected = error.code in codes or (may_storage_fail and error.is_storage_failure)
            assert is_expected, f"{self.plan.method} failed with {error.text}"

    def resume(self):
        with suppress(ConnectionError):  # it has been killed meanwhile
            self._pipe.send(None)

    @property
    def report(self):
        """Its failure. One that ended as it was about to fail has only its log."""
        is_failing = any("delete unreported/" in what for _, what in self.steps)
        is_cut_short = {"kill", "interrupt"} & set(self.struck)
        return str(self.log if is_failing and is_cut_short else self.error)

    def end(self):
        self._process.kill()
        self._pipe.close()


def _live(plan, pipe):
    lock = threading.RLock()

    def tell(what, detail=None):
        with lock:
            pipe.send((what, detail))

    def step(number, what, is_done):
        tell("steps", (time.monotonic(), what))
        match plan.faults.get(number):
            case ("kill", 0):
                runner.die()
            case ("kill", delay):
                threading.Timer(delay, runner.die).start()
            case ("interrupt",):
                tell("struck", "interrupt")
                signal.raise_signal(signal.SIGINT)
            case ("pause",):
                with lock:  # other threads stop at their next step
                    tell("paused", _describe_pause(what, is_done))
                    pipe.recv()
            case ("full disk", folder, pages_left):
                disks.fill(folder, pages_left)
            case ("failed write",) if not what.startswith("Index"):
                tell("struck", "error after write" if is_done else "failed write")
                if "Store." in what:
                    raise StorageError("CF_STORAGE_ERROR", "The campaign has failed this write.")
                raise OSError(errno.EIO, "The campaign has failed this commit")

    handler = logging.Handler()
    handler.emit = lambda record: tell("log", record.getMessage())
    logging.getLogger("ingest_core").addHandler(handler)
    logging.getLogger("ingest_core").setLevel(logging.INFO)
    os.environ.update(plan.environment, INGEST_CACHE_DIR=str(plan.host / "cache"))
    os.environ["TMPDIR"] = tempfile.tempdir = str(plan.host)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _hurry(plan.has_short_timeout)
    runner.watch_steps(step, [(MicroBatch, "append")])
    if AT_START in plan.faults:
        disks.fill(*plan.faults[AT_START][1:])
    try:
        try:
            getattr(Stream.from_json(plan.stream), plan.method)(**plan.arguments)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    except BaseException as error:
        tell("error", _describe_error(error))
    os._exit(0)


def _describe_pause(step, is_done):
    is_cleaning = any(frame.filename == cleaning.__file__ for frame in traceback.extract_stack())
    return Pause(step, is_cleaning, "create_write_transaction" in step and not is_done)


def _describe_error(error):
    # The campaign's foreach_batch function does nothing but write to a table.
    is_append_failure = isinstance(error, FunctionError) and isinstance(
        error.__cause__, OSError | DeltaError | StorageError
    )
    code = getattr(error, "code", type(error).__name__)
    text = f"{error}\n{traceback.format_exc()}"
    return RunError(code, is_append_failure or isinstance(error, StorageError), text)


def _hurry(has_short_timeout):
    """So that a few files and seconds meet what otherwise takes thousands."""
    loader.SAMPLE_FILES = 2
    snapshots.BATCHES_APART, ledger.LOG_KEPT = 4, 3
    compaction.SURPLUS, compaction._BATCHES_APART = 4, 3
    open_queue, delta_options = SqsQueue.__init__, S3Store.delta_options

    def open_without_waits(queue, client, *more):
        event = "provide-client-params.sqs.ReceiveMessage"
        client.meta.events.register(event, lambda params, **_: params.update(WaitTimeSeconds=0))
        open_queue(queue, client, *more)

    SqsQueue.__init__ = open_without_waits
    if has_short_timeout:
        objects.SILENCE_SECONDS = TIME_OUT
        S3Store.delta_options = lambda s: delta_options(s) | {"timeout": f"{TIME_OUT * 1000:.0f}ms"}
