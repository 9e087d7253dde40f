"""Retry a failed task, and bisect it to find the files that make it fail."""

import logging
from collections import Counter
from concurrent.futures import Future

from ingest_core.engine.pool import Pool, is_crash
from ingest_core.engine.work import Job, Outcome, Piece, Report, outcome_of
from ingest_core.errors import WORKER_DIED, BadFile, IngestError, InternalError, StorageError
from ingest_core.storage import Store

Task = tuple[list[Piece], Future[Report]]

_LOG = logging.getLogger(__name__)
_CRASHES_TO_BLAME = 3
_MAX_BLAMED_WITHOUT_SUCCESS = 5
DISMISS_ADVICE = "To load the other files without it, run `ingest dismiss TABLE PATH`."


def create_crash_fault() -> BadFile:
    return BadFile(
        WORKER_DIED,
        "Loading it alone repeatedly killed the process or exhausted its memory. Split or repair "
        "the file, or run `ingest retry` with more memory.",
    )


def create_failed_report(job: Job, outcome: Outcome) -> Future[Report]:
    future: Future[Report] = Future()
    future.set_result(Report([outcome], job.schema))
    return future


class TaskRecovery:
    """The retry state of the tasks of one batch."""

    def __init__(self, pool: Pool, job: Job, source: Store) -> None:
        self._pool = pool
        self._job = job
        self._source = source
        self._failure_counts = Counter[tuple[str, int, int, bool]]()
        self._crashing_urls: list[str] = []
        self._internal_error: InternalError | None = None

    def wait_for_tasks(self, tasks: list[Task]) -> None:
        """Replace failed tasks in place, in order, until every task has a report."""
        index = 0
        while index < len(tasks):
            pieces, future = tasks[index]
            if (error := future.exception()) is None:
                index += 1
                continue
            tasks[index : index + 1] = self._replace_task(pieces, error)
            if len(self._crashing_urls) >= _MAX_BLAMED_WITHOUT_SUCCESS:
                self._require_success(tasks)
        if self._internal_error:  # it did not recur in any single file
            raise self._internal_error

    def _replace_task(self, pieces: list[Piece], error: BaseException) -> list[Task]:
        identity = pieces[0].file.key, pieces[0].start, len(pieces), is_crash(error)
        self._failure_counts[identity] += 1
        failure_count = self._failure_counts[identity]
        url = self._source.url(pieces[0].file.key)
        _LOG.debug("Task of %d files from %r failed: %s", len(pieces), url, type(error).__name__)
        if isinstance(error, StorageError) and failure_count == 1:  # it may be transient
            return [(pieces, self._pool.submit(self._job, pieces))]
        fault = error.file_fault if isinstance(error, IngestError) else None
        if isinstance(error, InternalError):
            if len(pieces) == 1:
                error.message = f"Reading {url} failed. {DISMISS_ADVICE} {error.message}"
                raise error
            self._internal_error = error
        elif not (fault or is_crash(error)):
            raise error
        if len(pieces) > 1:
            submit = self._pool.run_exclusively if is_crash(error) else self._pool.submit
            halves = pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]
            return [(half, submit(self._job, half)) for half in halves]
        if fault is None:
            # One death fails every task in the pool, so only exclusive runs are evidence.
            if failure_count < _CRASHES_TO_BLAME:
                return [(pieces, self._pool.run_exclusively(self._job, pieces))]
            self._pool.run_exclusively(self._job, []).result()  # workers must survive an empty task
            self._crashing_urls.append(url)
            fault = create_crash_fault()
        return [(pieces, create_failed_report(self._job, outcome_of(fault, self._source)))]

    def _require_success(self, tasks: list[Task]) -> None:
        """If no file can be read, the environment is at fault and no file is set aside."""
        reports = (future.result() for _, future in tasks if future.exception() is None)
        if not any(outcome.rows for report in reports for outcome in report.outcomes):
            raise IngestError(
                WORKER_DIED,
                "Each file that was read alone killed its worker or exhausted its memory: "
                f"{', '.join(self._crashing_urls)}. None was set aside. Run again with more "
                "memory, or skip these files with `ingest dismiss TABLE PATH...`.",
            )
