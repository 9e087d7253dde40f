"""Read batches on a pool, leaving out the files that have been rejected."""

from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary

from ingest_core.engine.backlog import Batch, OnSplit
from ingest_core.engine.batch_sizing import BatchSizer
from ingest_core.engine.changes import Action, Verdict, judge
from ingest_core.engine.header_check import find_headerless_files
from ingest_core.engine.holdings import Holdings
from ingest_core.engine.pool import Pool
from ingest_core.engine.reading import Gathered, Reading
from ingest_core.engine.session import Session
from ingest_core.engine.work import Job, Outcome, outcome_of
from ingest_core.errors import TOO_LARGE, WORKER_DIED, BadFile
from ingest_core.formats.header import Header
from ingest_core.schema.types import Struct
from ingest_core.storage import FileInfo


class Gatherer:
    """A rejected file is not read again: every later reading reports its recorded outcome."""

    def __init__(
        self, session: Session, holdings: Holdings, pool: Pool, worker_seconds: dict[str, float]
    ) -> None:
        self.rejected: dict[FileInfo, Outcome] = {}
        self.sizer = BatchSizer(session.options, session.source)
        self._session = session
        self._holdings = holdings
        self._pool = pool
        self._worker_seconds = worker_seconds
        self._excluded_files = WeakKeyDictionary[Reading, set[FileInfo]]()
        """For each reading, the files that are known to contribute nothing to it."""

    def reject_file(self, file: FileInfo, fault: BadFile) -> None:
        self.rejected[file] = outcome_of(fault, self._session.source)

    def gather_batches(self, batches: Sequence[Batch], job: Job) -> list[Gathered]:
        readings = [self.start_reading(batch, job) for batch in batches]
        results, conventions = [], self._session.conventions
        for index, batch in enumerate(batches):
            if not readings[index].is_valid_after(conventions):
                batch.discard()
                readings[index] = self.start_reading(batch, job)
            results.append(readings[index].gather(self._worker_seconds, conventions))
            conventions = results[-1].conventions
        for batch, reading, gathered in zip(batches, readings, results, strict=True):
            failures = find_failures([batch], [gathered])
            self._excluded_files[reading].update(failures)
            # Finding these again would kill more workers, or fill their memory.
            self.rejected |= {
                f: o for f, o in failures.items() if o.code in (WORKER_DIED, TOO_LARGE)
            }
            if self.sizer.is_active:
                self.sizer.record_sizes(batch.files, gathered.outcomes)
        return results

    def gather_rows(self, batch: Batch, job: Job, on_split: OnSplit | None = None) -> Gathered:
        """Read `batch` until no task drops rows. With `on_split`, shorten it to fit in memory."""
        while True:
            self.shorten_batch(batch, on_split)
            [gathered] = self.gather_batches([batch], job)
            if self.shorten_batch(batch, on_split):
                continue
            if gathered.widened_by or not gathered.is_over_budget:
                return gathered
            batch.discard()  # its files fit together, and are now read without a budget

    def shorten_batch(self, batch: Batch, on_split: OnSplit | None) -> bool:
        """Return whether files were passed to `on_split`. A plan's files are fixed."""
        if on_split is None or batch.resumed or not self.sizer.is_active:
            return False
        if batch.reading is not None and not self.sizer.is_measured(batch.files):
            return False  # an estimate is no reason to cancel it
        if (file_count := self.sizer.count_fitting_files(batch.files)) >= len(batch.files):
            return False
        batch.discard()
        batch.files, remainder = batch.files[:file_count], Batch(batch.files[file_count:])
        on_split(batch, remainder)
        return True

    def start_reading(self, batch: Batch, job: Job) -> Reading:
        """Reuse the batch's reading if it gives the result that a new one would."""
        files = (c.file for c in batch.files) if self.rejected else ()
        rejected = {file for file in files if file in self.rejected}
        if batch.reading is not None:
            if batch.reading.serves(job) and rejected <= self._excluded_files[batch.reading]:
                return batch.reading
            batch.reading.discard()
        if batch.verdicts is None:
            batch.verdicts = judge(self._session, self._holdings, batch.files)
        verdicts = batch.verdicts | {
            file.key: Verdict(Action.WAIT, outcome=self.rejected[file]) for file in rejected
        }
        budget = 0 if batch.resumed else self.sizer.get_budget(batch.files)
        batch.reading = Reading(self._session, self._pool, job, batch.files, verdicts, budget)
        self._excluded_files[batch.reading] = rejected
        return batch.reading

    def reject_headerless_files(
        self, batches: Sequence[Batch], results: Iterable[Gathered], schema: Struct | None
    ) -> bool:
        """Return whether any was found. `schema` is None until the stream has one."""
        headers = [pair for gathered in results for pair in gathered.headers]
        if headers and not (schema and schema.fields) and not self._session.options.transform:
            own_names = self._session.options.own_names
            names = tuple(
                f.name for f in self._session.sink.schema.fields if f.name not in own_names
            )
            if len(names) > 1:  # a header-only file has created the table
                headers.append(("", Header(names, is_certain=True)))
        faults = find_headerless_files(headers, schema, self._session.options) if headers else {}
        for file in (c.file for batch in batches for c in batch.files) if faults else ():
            if file.key in faults:
                self.reject_file(file, faults[file.key])
        return bool(faults)


def find_failures(
    batches: Sequence[Batch], results: Sequence[Gathered]
) -> Mapping[FileInfo, Outcome]:
    return {
        candidate.file: outcome
        for batch, gathered in zip(batches, results, strict=True)
        for candidate in batch.files
        if (outcome := gathered.outcomes[candidate.file.key]).fault
    }
