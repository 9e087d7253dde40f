"""Start worker processes on this machine."""

import gc
import importlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ingest_core.engine.startup import tune_process

_LOG = logging.getLogger(__name__)
_WORKER = "ingest_core.engine.worker"
_MOST_FORKED = 8


@dataclass
class _Forked:
    executor: Executor
    count: int
    is_awake: bool = False


_forked: list[_Forked] = []


@contextmanager
def forked_ahead(workers: int | None) -> Iterator[None]:
    """Spare a run's workers most of their start, by forking them before it is known to need any.

    Only for a process that is ours, and has yet to start a thread or use deltalake or obstore.
    """
    count = (workers or len(os.sched_getaffinity(0))) if sys.platform == "linux" else 0
    if not 1 < count <= _MOST_FORKED or threading.active_count() > 1 or "deltalake" in sys.modules:
        yield
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing.connection import wait
    from multiprocessing.process import BaseProcess

    def end_together() -> None:
        """One that dies in the middle of a result leaves the pool reading until all have."""
        wait([child.sentinel for child in children])
        for child in children:
            child.kill()

    fork = multiprocessing.get_context("fork")
    executor: Any = ProcessPoolExecutor(count, fork, _prepare_worker, (os.getpid(), ()))
    children: list[BaseProcess] = []
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        try:
            executor.submit(int)
            children += multiprocessing.active_children()
            executor._result_queue._writer.close()
            threading.Thread(target=end_together, daemon=True).start()
            _forked.append(_Forked(executor, count))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        yield
    finally:
        _forked.clear()
        for child in children:
            child.kill()
        executor.shutdown(cancel_futures=True)


def wake_forked() -> None:
    """Have them import what they need, while the driver is busy."""
    if _forked and not _forked[0].is_awake:
        _forked[0].is_awake = True
        try:
            for _ in range(_forked[0].count):
                _forked[0].executor.submit(_import, [_WORKER])
        except BrokenExecutor:
            _forked.clear()


@contextmanager
def worker_processes(workers: int, most: int) -> Iterator[tuple[Executor, int]]:
    """At least so many, and how many they are."""
    if _forked and not workers <= _forked[0].count <= most:
        _forked.clear()
    wake_forked()
    count = _forked[0].count if _forked else workers
    executor = _RestartingExecutor(count, _forked[0].executor if _forked else None)
    try:
        yield executor, count
    finally:
        executor.kill_own_workers()


class _RestartingExecutor(Executor):
    """A worker's death fails the tasks that were submitted. Later tasks get new workers."""

    def __init__(self, workers: int, forked: Executor | None) -> None:
        self._workers = workers
        self._forked = forked
        self._executor = forked or start_processes(workers, _WORKER)

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            return self._executor.submit(fn, *args, **kwargs)
        except BrokenExecutor:
            _LOG.warning("A worker process died. Restarting the workers and retrying their tasks.")
            _forked.clear()
            self.kill_own_workers()
            self._executor = start_processes(self._workers, _WORKER)
            return self._executor.submit(fn, *args, **kwargs)

    def kill_own_workers(self) -> None:
        if self._executor is not self._forked:
            executor: Any = self._executor
            executor.shutdown(kill_workers=True)


def start_processes(workers: int, *modules: str) -> Executor:
    """loky neither forks this process, which deltalake forbids, nor imports `__main__` again."""
    import multiprocessing

    import loky

    executor: Executor = loky.ProcessPoolExecutor(
        workers, initializer=_prepare_worker, initargs=(os.getpid(), modules)
    )
    # Some task runners are daemons, which may not have children lest those be orphaned.
    # These watch for that themselves.
    driver = multiprocessing.current_process()
    was_daemon, driver.daemon = driver.daemon, False
    try:
        executor.submit(int)
    finally:
        driver.daemon = was_daemon
    return executor


def _prepare_worker(driver: int, modules: Sequence[str]) -> None:
    def exit_with_driver() -> None:
        while os.getppid() == driver:
            time.sleep(0.25)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C means
    threading.Thread(target=exit_with_driver, daemon=True).start()
    tune_process()
    _import(modules)


def _import(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
