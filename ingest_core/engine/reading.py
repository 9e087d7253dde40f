"""Deal a batch's files out as tasks, and gather what became of each file."""

import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from msgspec import structs

from ingest_core.engine.changes import Verdict
from ingest_core.engine.convention_check import ConventionCheck, Verification
from ingest_core.engine.pool import Pool
from ingest_core.engine.reach import check_reports
from ingest_core.engine.session import Session
from ingest_core.engine.task_recovery import Task, TaskRecovery, create_failed_report
from ingest_core.engine.work import (
    Fault,
    Findings,
    Job,
    Outcome,
    Piece,
    Report,
    create_size_fault,
    outcome_of,
)
from ingest_core.errors import TOO_OLD
from ingest_core.formats import FORMATS, codec_of, work_to_parse
from ingest_core.formats.source_file import SEGMENT_BYTES
from ingest_core.ledger.records import Candidate, Copy
from ingest_core.schema.conventions import Conventions
from ingest_core.schema.merge import overlay
from ingest_core.schema.types import Struct
from ingest_core.sinks.layout import DataFile
from ingest_core.storage import FileInfo, Store

if TYPE_CHECKING:
    from ingest_core.engine.batch_transform import TransformOutput

_LOG = logging.getLogger(__name__)
_HELD = {
    "cleaning": Outcome(fault=Fault.CHANGED),
    "too_old": Outcome(
        fault=Fault.BAD,
        code=TOO_OLD,
        reason="It is as old as files that max_file_age has forgotten, so it may have been loaded "
        "before. If it has not, upload or touch it again.",
    ),
}


def work_of(file: FileInfo, source: Store) -> int:
    """About how much work a file is, in bytes of parsing."""
    return source.file_cost + work_to_parse(file.key, file.size)


@dataclass
class Gathered(Findings):
    schema: Struct
    widened_by: str = ""
    has_columns: bool = False
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    data_files: list[DataFile] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """For the files that already had rows."""
    stamp: int = 0
    conventions: Conventions = field(default_factory=dict)
    """The stream's, with those that this batch establishes."""
    output: TransformOutput | None = None
    """The result of a transform that the driver runs."""

    def with_rows(self, source: Store) -> dict[str, Outcome]:
        """By URL."""
        return {source.url(key): outcome for key, outcome in self.outcomes.items() if outcome.rows}


class Reading:
    """One batch being read. A task holds whole files, or one range of one file.

    So when a range fails, the rest of that file can be dropped without touching other files.
    """

    def __init__(
        self,
        session: Session,
        pool: Pool,
        job: Job,
        files: Sequence[Candidate],
        verdicts: dict[str, Verdict],
        budget: int = 0,
    ) -> None:
        """`budget` limits the decoded bytes of all tasks together, unless it is 0."""
        self.job = job = replace(job, stamp=time.time_ns() // 1000, conventions=session.conventions)
        replayed = {c.file.key: c.known for c in files if c.is_replayed and c.known}
        self._check = ConventionCheck(job, replayed)
        self._initial_conventions = job.conventions
        self._verdicts = verdicts
        self._pool = pool
        self._session = session
        self._source = session.source
        self._sink = session.sink
        self._held = {c.file.key: _HELD[c.held] for c in files if c.held}
        self._held |= {key: v.outcome for key, v in verdicts.items() if not v.is_read}
        files_to_read = [c for c in files if c.file.key not in self._held]
        self._budget_per_byte = budget and budget / (sum(c.file.size for c in files_to_read) or 1)
        dealt = self._deal(files_to_read)
        _LOG.debug("Reading %d files with %d columns", len(files), len(job.schema.fields))
        self._tasks = [(pieces, self._submit_task(pieces)) for pieces in dealt]
        self._gathered: Gathered | None = None

    def __len__(self) -> int:
        return len(self._tasks)

    def _submit_task(self, pieces: list[Piece]) -> Future[Report]:
        for piece in pieces if self._budget_per_byte else ():
            piece.budget = math.ceil(self._budget_per_byte * (piece.end - piece.start))
        return self._pool.submit(self.job, pieces)

    def serves(self, job: Job) -> bool:
        """Whether this gives what reading afresh for that job would."""
        guess_held = self.job.grow and self._gathered and not self._gathered.widened_by
        return job == self.job or bool(guess_held and job.writes_the_same_as(self.job))

    def is_valid_after(self, conventions: Conventions) -> bool:
        """False if it was gathered after other conventions, which may give other values."""
        return self._gathered is None or conventions == self._initial_conventions

    def _deal(self, files: Sequence[Candidate]) -> Iterator[list[Piece]]:
        layout = self.job.output or self.job.layout
        target = self._pool.task_bytes(is_partitioned=bool(layout and layout.partition_by))
        step = max(target // SEGMENT_BYTES, 1) * SEGMENT_BYTES
        whole: list[Piece] = []
        for candidate in files:
            file, copy = candidate.file, candidate.copy
            verdict = self._verdicts.get(file.key)
            if verdict and verdict.loaded_size:
                whole.append(Piece(file, 0, file.size, copy, verdict.loaded_size))
            elif file.size > 1.5 * step and self._pool.workers > 1 and self._can_be_split(file):
                yield from _evenly(whole, target, self._source)
                whole = []
                for start in range(0, file.size, step):
                    yield [Piece(file, start, min(start + step, file.size), copy)]
            else:
                whole.append(Piece(file, 0, file.size, copy))
        yield from _evenly(whole, target, self._source)

    def _can_be_split(self, file: FileInfo) -> bool:
        is_compressed = codec_of(self._source.name(file.key)) is not None
        return FORMATS[str(self.job.options.format)].can_be_split and not is_compressed

    def gather(self, worker_seconds: dict[str, float], conventions: Conventions) -> Gathered:
        """Wait for every task. `conventions` are the stream's before this batch."""
        if self._gathered is None:
            self._initial_conventions = conventions
            conventions = self._wait_until_verified(conventions)
            if self._pool.is_remote:
                check_reports(self._session, [(p, task.result()) for p, task in self._tasks])
            for _, future in self._tasks:
                self._source.count("GET", future.result().requests)
                for phase, seconds in future.result().seconds.items():
                    worker_seconds[phase] = worker_seconds.get(phase, 0) + seconds
            self._gathered = self._combine()
            self._gathered.conventions = conventions
        return self._gathered

    def _wait_until_verified(self, conventions: Conventions) -> Conventions:
        """Repeat the tasks that used a wrong decimal mark or date order."""
        while True:
            self._wait(self.job, self._tasks)
            for file, copy in self._split_files_with(Fault.NEEDS_WHOLE_FILE).items():
                index = [pieces[0].file for pieces, _ in self._tasks].index(file)
                self._drop(file.key)
                whole = [Piece(file, 0, file.size, copy)]
                self._tasks.insert(index, (whole, self._submit_task(whole)))
            self._wait(self.job, self._tasks)
            while (verification := self._check.verify_tasks(self._tasks, conventions)).surveys:
                self._survey_files(verification.surveys)
            if not verification.stale_keys:
                return verification.conventions
            self._tasks = [new for old in self._tasks for new in self._repeat(old, verification)]

    def _survey_files(self, pieces: list[Piece]) -> None:
        job = replace(self.job, layout=None, output=None, is_survey=True)
        groups = _evenly(pieces, self._pool.task_bytes(), self._source)
        tasks = [(group, self._pool.submit(job, group)) for group in groups]
        self._wait(job, tasks)
        self._source.count("GET", sum(future.result().requests for _, future in tasks))
        self._check.add_surveys(tasks)

    def _repeat(self, task: Task, verification: Verification) -> Iterator[Task]:
        """If `task` has a stale file, submit it with final decisions. Other failures stand."""
        pieces, future = task
        stale_keys, decisions = verification.stale_keys, verification.decisions
        if not any(piece.file.key in stale_keys for piece in pieces):
            yield task
            return
        self._delete_files(future)
        self._source.count("GET", future.result().requests)
        for has_failed, group in itertools.groupby(
            zip(pieces, future.result().outcomes, strict=True),
            lambda pair: bool(pair[1].fault) and pair[0].file.key not in stale_keys,
        ):
            if has_failed:
                yield from (([p], create_failed_report(self.job, outcome)) for p, outcome in group)
            else:
                new = [
                    structs.replace(p, decisions=decisions.get(p.file.key, {})) for p, _ in group
                ]
                yield new, self._submit_task(new)

    def _wait(self, job: Job, tasks: list[Task]) -> None:
        TaskRecovery(self._pool, job, self._source).wait_for_tasks(tasks)

    def _split_files_with(self, fault: Fault) -> dict[FileInfo, Copy | None]:
        tasks = self._tasks
        return {
            p[0].file: p[0].copy for p, task in tasks if task.result().outcomes[0].fault is fault
        }

    def _combine(self) -> Gathered:
        gathered = Gathered(self.job.schema, verdicts=self._verdicts, stamp=self.job.stamp)
        parts: defaultdict[str, list[Outcome]] = defaultdict(list)
        for pieces, future in self._tasks:
            for piece, outcome in zip(pieces, future.result().outcomes, strict=True):
                parts[piece.file.key].append(outcome)
        gathered.outcomes = {key: _whole(outcomes) for key, outcomes in parts.items()}
        for key, outcome in gathered.outcomes.items():
            if len(parts[key]) == 1:
                continue
            if outcome.decoded_size > self.job.options.max_decoded_file_bytes:
                fault = create_size_fault(self.job.options)
                gathered.outcomes[key] = outcome = outcome_of(fault, self._source)
            if outcome.fault:
                self._drop(key)
        for _, future in self._tasks:
            report = future.result()
            gathered.data_files += report.data_files
            gathered.has_columns |= bool(report.columns_seen)
            gathered.add(report)
            report.batches = []
            if report.widened_by:
                gathered.schema = overlay(gathered.schema, report.schema, self.job.merge)
                gathered.widened_by = gathered.widened_by or report.widened_by
        gathered.outcomes |= self._held
        return gathered

    def _drop(self, key: str) -> None:
        for pieces, future in self._tasks:
            if pieces[0].file.key == key:
                self._delete_files(future)
        self._tasks = [task for task in self._tasks if task[0][0].file.key != key]

    def discard(self) -> None:
        """Give up, and remove what was written. Only for files that no commit can name."""
        for _, future in self._tasks:
            self._pool.abandon(future)
            future.add_done_callback(self._delete_files)
        if self._gathered and self.job.hands_back_rows:  # the driver wrote these
            self._sink.discard(self._gathered.data_files)

    def _delete_files(self, future: Future[Report]) -> None:
        if not future.cancelled() and future.exception() is None:
            self._sink.discard(future.result().data_files)


def _evenly(pieces: list[Piece], target: int, source: Store) -> Iterator[list[Piece]]:
    """In their order, and in as few tasks as are each about `target` at most."""
    works = [work_of(piece.file, source) for piece in pieces]
    total = sum(works) or 1
    tasks = math.ceil(total / target)
    if tasks == 1:
        yield from filter(None, [pieces])
        return
    middles = (end - work / 2 for end, work in zip(itertools.accumulate(works), works, strict=True))
    for _, group in itertools.groupby(pieces, lambda _: int(next(middles) * tasks / total)):
        yield list(group)


def _whole(parts: list[Outcome]) -> Outcome:
    if len(parts) == 1:
        return parts[0]
    if failed := [part for part in parts if part.fault]:
        # A file that was changing as it was read may only have seemed bad.
        return min(failed, key=lambda part: part.fault is Fault.BAD)
    return Outcome(
        sum(part.rows for part in parts),
        sum(part.rescued_rows for part in parts),
        [digest for part in parts for digest in part.digests],
        skipped_lines=tuple(line for part in parts for line in part.skipped_lines),
        decoded_size=sum(part.decoded_size for part in parts),
    )
