"""Run tasks on an executor of the caller's, whose workers may be on other machines."""

import os
import pickle
import re
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from ingest_core.engine.pool import Crew
from ingest_core.errors import ConfigError, IngestError, needs_extra, worker_died
from ingest_core.schema.merge import Conflict
from ingest_core.storage.credentials import one_line

_SECONDS_A_LOOK = 0.2
_ADDRESS = re.compile(r"((tcp|tls|ws|wss)://)?(\[[\da-f:]+\]|[\w.-]+):\d+/?", re.IGNORECASE)


@contextmanager
def crew_on(given: object, workers: int | None) -> Iterator[Crew]:
    """What the caller has made stays open. A client made for an address is closed."""
    with ExitStack() as stack:
        if isinstance(given, str):
            given = stack.enter_context(_connect(given.strip()))
        client: Any = given
        if isinstance(given, Executor):
            cluster = _Cluster(given.submit)
            room = getattr(given, "_max_workers", None) or os.cpu_count()
        elif hasattr(client, "nthreads"):
            # Dask's own executor never answers if fetching a result fails.
            cluster = _Cluster(partial(client.submit, pure=False))
            try:
                room = sum(client.nthreads().values())
            except Exception as error:
                raise _failure(error) from None
            threading.Thread(target=cluster.watch, args=[client], daemon=True).start()
            if not room:
                warnings.warn("Waiting for a Dask worker to join.", RuntimeWarning, stacklevel=1)
        else:
            raise ConfigError(
                "CF_INVALID_OPTION",
                "executor must be a Dask Client, the address of a Dask scheduler, or a "
                f"concurrent.futures.Executor, and not {type(given).__name__}.",
            )
        stack.callback(cluster.close)
        yield Crew(workers or max(room or 0, 2), cluster)


def _connect(address: str) -> Any:
    if not _ADDRESS.fullmatch(address):
        raise ConfigError(
            "CF_INVALID_OPTION", "A Dask scheduler's address must read tcp://host:8786, or tls://."
        )
    with needs_extra("dask"):
        from distributed import Client
    try:
        return Client(address.rstrip("/"), set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise IngestError(
            "CF_EXECUTOR_FAILED",
            f"Could not reach the Dask scheduler at {address}: {one_line(error, {})}. "
            "Check the address and Dask's TLS settings, then run again.",
        ) from None


@cache
def _own_version() -> str:
    return version("cloudfiles-ingest")


class _Task:
    """Sealed, since Dask would search its arguments, log them, and take equal ones for one task."""

    __name__ = "cloudfiles"

    def __init__(self, call: Callable[[], Any]) -> None:
        self._version = _own_version()
        self._nonce = uuid.uuid4().hex
        self._call = pickle.dumps(call)

    def __call__(self) -> Any:
        if self._version != _own_version():
            raise ConfigError(
                "CF_EXECUTOR_FAILED",
                f"A worker has cloudfiles-ingest {_own_version()}, and the driver has "
                f"{self._version}. Install the same version on both.",
            )
        return pickle.loads(self._call)()


class _Cluster(Executor):
    """Its futures cannot be cancelled: Dask would let the task run on, and lose its file names."""

    def __init__(self, submit: Callable[[_Task], Any]) -> None:
        self._submit = submit
        self._running: dict[Future[Any], Any] = {}
        self._is_closed = threading.Event()

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        answer: Future[T] = Future()
        answer.set_running_or_notify_cancel()

        def pass_on(task: Any) -> None:
            try:
                self._settle(answer, task.result())
            except BaseException as error:
                self._settle(answer, _failure(error))

        try:
            self._running[answer] = task = self._submit(_Task(partial(fn, *args, **kwargs)))
            task.add_done_callback(pass_on)
        except Exception as error:
            raise _failure(error) from None
        return answer

    def _settle(self, answer: Future[Any], outcome: object) -> None:
        if self._running.pop(answer, None) is None:
            return
        if isinstance(outcome, Exception):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)

    def watch(self, client: Any) -> None:
        """A Dask client that has closed calls nobody back."""
        while not self._is_closed.wait(_SECONDS_A_LOOK):
            for answer in list(self._running) if client.status != "running" else ():
                self._settle(answer, _failure(ConnectionError("the scheduler is out of reach")))

    def close(self) -> None:
        self._is_closed.set()
        for answer, task in list(self._running.items()):
            self._settle(answer, _failure(ConnectionError("the run has ended")))
            with suppress(Exception):  # the cluster may be gone
                task.cancel()


def _failure(error: BaseException) -> Exception:
    if isinstance(error, IngestError | Conflict):
        return error
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
        return worker_died()
    cause = one_line(error, {})
    failure = IngestError(
        "CF_EXECUTOR_FAILED",
        f"The executor failed: {cause}. Nothing is lost. See that it is up, and that its scheduler "
        "and workers have this version of cloudfiles-ingest, then run again.",
    )
    failure.__cause__ = error
    return failure
