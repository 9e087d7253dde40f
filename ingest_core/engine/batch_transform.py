"""Run a transform on a batch in the driver, and find the files that make it fail."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ingest_core.engine.backlog import Batch
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.gatherer import Gatherer
from ingest_core.engine.reading import Gathered
from ingest_core.engine.session import Session
from ingest_core.engine.stopwatch import Stopwatch
from ingest_core.engine.suitability import refuse_unsuitable
from ingest_core.engine.work import Job
from ingest_core.errors import BadFile, FunctionError, IngestError, TableError
from ingest_core.ledger.records import Candidate
from ingest_core.schema.types import Struct
from ingest_core.sinks.layout import Layout

_CONTROLS_IN_BATCH = 8
_CONTROLS_AFTER_BATCH = 4
_CONFIRMATION_ROUNDS = 3

Faults = list[tuple[Candidate, BadFile]]


@dataclass
class TransformOutput:
    """Rows that satisfy the table's constraints. Nothing has been written or changed for them."""

    table_schema: Struct
    """The table's schema when the transform ran."""
    columns: Struct
    layout: Layout
    batches: list[Any]
    """From a `BatchCompressor`."""


def run_transform(
    session: Session, evolution: Evolution, clock: Stopwatch, job: Job, gathered: Gathered
) -> None:
    """Set `gathered.output`, if the job left rows for the driver to transform."""
    if not (job.hands_back_rows and gathered.batches):
        return
    from ingest_core.engine.batch_compression import BatchCompressor, decompress_batches
    from ingest_core.engine.transforming import Transformed

    assert not gathered.is_over_budget
    files = gathered.with_rows(session.source)
    with clock.timing("transform"):
        gathered.batches = decompress_batches(gathered.batches)
        rows = Transformed(session.options, gathered, list(files))
        columns = rows.columns(session.sink.schema)
        refuse_unsuitable(session, columns)
        layout = evolution.predict_layout(columns)
        # These may be copies, as from Polars, which are held together with the function's result.
        compressor = BatchCompressor()
        batches = list(map(compressor.compress_if_needed, rows.shaped(layout, gathered.stamp)))
    assert not session.options.transform.is_query, "the workers run each query that can succeed"
    for url, row_count in rows.rescued.items():
        files[url].rescued_rows += row_count
    gathered.output = TransformOutput(session.sink.schema, columns, layout, batches)


class BatchTransformer:
    def __init__(
        self,
        session: Session,
        evolution: Evolution,
        gatherer: Gatherer,
        batches: Iterable[Batch],
        clock: Stopwatch,
    ) -> None:
        self._session = session
        self._evolution = evolution
        self._gatherer = gatherer
        self._batches = batches
        self._clock = clock

    def transform_batch(self, batch: Batch, job: Job, gathered: Gathered) -> bool:
        """Set `gathered.output`. Return False if files were rejected instead."""
        try:
            self.run_transform(job, gathered)
        except (FunctionError, TableError) as error:
            batch.discard()
            files = [c for c in batch.files if gathered.outcomes[c.file.key].rows]
            if not (error.file_fault and (faults := self._find_faults(job, files, error))):
                raise
            for candidate, fault in faults:
                self._gatherer.reject_file(candidate.file, fault)
            return False
        return True

    def run_transform(self, job: Job, gathered: Gathered) -> None:
        run_transform(self._session, self._evolution, self._clock, job, gathered)

    def _find_faults(self, job: Job, files: list[Candidate], error: IngestError) -> Faults:
        """Empty if the failure may be transient or independent of the input."""
        assert error.file_fault is not None
        if self._session.options.transform.is_query:
            is_valid = self._evolution.is_query_valid(job.schema)
            return list(self._bisect(job, files, error.file_fault)) if is_valid else []
        if (control := self._find_control(job, files)) is None:
            return []
        faults = list(self._bisect(job, files, error.file_fault))
        for _ in range(_CONFIRMATION_ROUNDS if faults else 0):
            if not all(self._try_files(job, [candidate])[1] for candidate, _ in faults):
                return []
            if self._try_files(job, [control])[1]:
                return []
        return faults

    def _find_control(self, job: Job, files: Sequence[Candidate]) -> Candidate | None:
        """A file on which the function succeeds, from this batch or the next ones."""
        keys = {candidate.file.key for candidate in files}
        others = (c for batch in self._batches for c in batch.files if c.file.key not in keys)
        spread = files[:: -(-len(files) // _CONTROLS_IN_BATCH)] if len(files) > 1 else []
        for candidate in itertools.chain(spread, itertools.islice(others, _CONTROLS_AFTER_BATCH)):
            with suppress(IngestError):
                if self._try_files(job, [candidate])[0]:
                    return candidate
        return None

    def _bisect(
        self, job: Job, files: list[Candidate], fault: BadFile
    ) -> Iterator[tuple[Candidate, BadFile]]:
        if len(files) == 1:
            yield files[0], fault
            return
        for half in (files[: len(files) // 2], files[len(files) // 2 :]):
            if half_fault := self._try_files(job, half)[1]:
                yield from self._bisect(job, half, half_fault)

    def _try_files(self, job: Job, files: list[Candidate]) -> tuple[bool, BadFile | None]:
        """Return whether the transform ran and succeeded on these files, and its fault."""
        batch = Batch(files)
        try:
            gathered = self._gatherer.gather_rows(batch, job)
            if not gathered.widened_by:
                self.run_transform(job, gathered)
            return gathered.output is not None, None
        except (FunctionError, TableError) as error:
            if error.file_fault is None:
                raise
            return False, error.file_fault
        finally:
            batch.discard()
