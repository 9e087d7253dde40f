"""Where tasks run: in this process, in worker processes, or on the caller's executor."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ingest_core.engine.error_boundary import report_internal_errors
from ingest_core.engine.processes import wake_forked, worker_processes
from ingest_core.engine.work import Job, Piece, Report
from ingest_core.errors import WorkerCrashError, worker_died

# Starting a process costs about as much as loading this much.
_BYTES_PER_WORKER = 16 << 20
_WORTH_PROCESSES = 2 * _BYTES_PER_WORKER
_SMALLEST_TASK = 4 << 20
_LARGEST_TASK = 64 << 20
_LARGEST_PARTITIONED_TASK = 128 << 20
_GRACE_SECONDS = 5


class Crew(NamedTuple):
    """Whom the caller has asked to do the work."""

    workers: int | None = None
    cluster: Executor | None = None
    """Its workers may be anywhere, and `workers` is then how many tasks it runs at once."""


@dataclass(frozen=True)
class Pool:
    executor: Executor
    workers: int
    work: int
    """The size of the backlog, in bytes of parsing."""
    least_task: int = _SMALLEST_TASK
    is_remote: bool = False
    abandoned: set[Future[Report]] = field(default_factory=set)
    _unfinished: set[Future[Report]] = field(default_factory=set)

    def task_bytes(self, is_partitioned: bool = False) -> int:
        """Small tasks share out more evenly, but each writes a file for each partition."""
        tasks, most = (1, _LARGEST_PARTITIONED_TASK) if is_partitioned else (4, _LARGEST_TASK)
        share = -(-self.work // (tasks * self.workers))
        return most if self.workers == 1 else min(max(share, self.least_task), most)

    def submit(self, job: Job, pieces: Sequence[Piece], head_only: bool = False) -> Future[Report]:
        future = self.executor.submit(_load, job, pieces, head_only)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def wait_until_idle(self) -> None:
        wait(self._unfinished.copy())

    def run_exclusively(self, job: Job, pieces: Sequence[Piece]) -> Future[Report]:
        """Run a task while no other runs, so that a worker's death can be attributed to it."""
        self.wait_until_idle()
        # A cluster gives up on workers that die too often, so there a child process takes the risk.
        future = self.executor.submit(_load_in_child if self.is_remote else _load, job, pieces)
        wait([future])
        return future

    def abandon(self, future: Future[Report]) -> None:
        future.cancel()
        self.abandoned.add(future)
        self.abandoned.difference_update(wait(self.abandoned, timeout=0).done)


def is_crash(error: BaseException | None) -> bool:
    """Whether a task failed because a worker died or ran out of memory."""
    return isinstance(error, BrokenExecutor | WorkerCrashError)


def _load_in_child(job: Job, pieces: Sequence[Piece]) -> Report:
    with open_pool(Crew(1), 0, isolate=True) as pool:
        return pool.submit(job, pieces).result()


def _load(job: Job, pieces: Sequence[Piece], head_only: bool = False) -> Report:
    from ingest_core.engine.worker import load  # a driver with workers never needs pyarrow

    try:
        with report_internal_errors(job.options):
            return load(job, pieces, head_only)
    except MemoryError:
        pass  # leaving the handler releases the task's frames, and the memory that they hold
    raise worker_died()


class _InProcess(Executor):
    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def expect(work: int) -> None:
    """The backlog is at least this large."""
    if work >= _WORTH_PROCESSES:
        wake_forked()


@contextmanager
def open_pool(
    crew: Crew, work: int, least_task: int = _SMALLEST_TASK, isolate: bool = False
) -> Iterator[Pool]:
    """With `isolate`, even a single worker is a separate process."""
    workers = most = crew.workers or 1
    if crew.workers is None and work >= _WORTH_PROCESSES:
        import loky

        most = loky.cpu_count()
        workers = min(most, work // _BYTES_PER_WORKER)
    here = crew.cluster or (_InProcess() if workers == 1 and not isolate else None)
    with nullcontext((here, workers)) if here else worker_processes(workers, most) as started:
        pool = Pool(*started, work, least_task, is_remote=crew.cluster is not None)
        try:
            yield pool
        except BrokenExecutor:
            raise worker_died() from None
        finally:
            # So that their files get removed. loky also fails on a cancelled task in its queue.
            wait(pool.abandoned, timeout=_GRACE_SECONDS)
