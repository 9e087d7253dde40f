"""Get batches read, under a schema that holds them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from ingest_core.engine.backlog import Batch, OnSplit
from ingest_core.engine.batch_transform import BatchTransformer
from ingest_core.engine.crash_marker import CrashMarker
from ingest_core.engine.crash_probes import probe_files
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.gatherer import Gatherer
from ingest_core.engine.holdings import Holdings
from ingest_core.engine.pool import Pool
from ingest_core.engine.reading import Gathered
from ingest_core.engine.rewrite import rewrite
from ingest_core.engine.schema_search import FoundSchema, SchemaSearch
from ingest_core.engine.session import Session
from ingest_core.engine.stopwatch import Stopwatch
from ingest_core.engine.work import Job, SchemaTooWideError
from ingest_core.errors import WORKER_DIED, FunctionError, IngestError, InternalError
from ingest_core.formats import FORMATS
from ingest_core.results import RunResult
from ingest_core.schema.changes import Changes
from ingest_core.schema.merge import Conflict
from ingest_core.schema.types import Struct

SAMPLE_FILES = 1_000
SAMPLE_BYTES = 50 << 30
_DISMISSIBLE = (FunctionError, InternalError)


class Loader:
    def __init__(
        self,
        session: Session,
        evolution: Evolution,
        holdings: Holdings,
        batches: Iterable[Batch],
        pool: Pool,
        result: RunResult,
        clock: Stopwatch | None = None,
        marker: CrashMarker | None = None,
        on_split: OnSplit | None = None,
    ) -> None:
        """`on_split` must add to `batches` the files that do not fit in a batch."""
        self._on_split = on_split
        self._result = result
        self._session = session
        self._evolution = evolution
        self._batches = batches
        self._pool = pool
        self._marker = marker if marker and marker.needs_probes else None
        self._may_read_ahead = self._marker is None  # later batches have not been probed
        self._gatherer = gatherer = Gatherer(session, holdings, pool, self._result.worker_seconds)
        clock = clock or Stopwatch("transform")
        self._transformer = BatchTransformer(session, evolution, gatherer, batches, clock)
        self._search = SchemaSearch(session, evolution, pool, gatherer, self._transformer)

    def load(self, batch: Batch) -> tuple[Job, Gathered]:
        """Read and transform the first batch. Raises `UnknownFieldException` for new columns."""
        try:
            self._probe_files(batch)
            if self._session.options.transform:  # its output will decide the columns
                self._replace_placeholder(Struct())
            elif self._session.options.schema:
                self._replace_placeholder(self._evolution.schema)
            if not self._evolution.is_known:
                self._infer(batch)
            return self._load_batch(batch)
        except IngestError as error:
            if error.file_fault or error.code == WORKER_DIED or isinstance(error, _DISMISSIBLE):
                with suppress(IngestError):  # `ingest dismiss` needs a checkpoint
                    self._session.begin()
            raise

    def _replace_placeholder(self, schema: Struct) -> None:
        if self._evolution.has_placeholder_table:
            rewrite(self._session, partial(self._evolution.replace_placeholder, schema), self._pool)

    def _load_batch(self, batch: Batch) -> tuple[Job, Gathered]:
        evolution = self._evolution
        while True:
            while evolution.is_wider_than_table:
                changes = Changes.between(self._session.sink.schema, evolution.schema)
                self._result.count_widened(changes.retyped_names)
                rewrite(self._session, evolution.widened_table, self._pool)
                self._session.schema_versions.refresh()
            job = evolution.job()
            self._gatherer.shorten_batch(batch, self._on_split)
            self._read_ahead(job)
            with suppress(Conflict, SchemaTooWideError):  # the search rejects the files at fault
                gathered = self._gatherer.gather_rows(batch, job, self._on_split)
                if not gathered.widened_by:
                    if self._gatherer.reject_headerless_files([batch], [gathered], job.schema):
                        continue
                    if not self._transformer.transform_batch(batch, job, gathered):
                        continue
                    self._gatherer.sizer.forget_sizes(batch.files)
                    return job, gathered
            if not evolution.is_known:
                self._infer(batch)
                continue
            found = self._find_wider_schema(batch)
            if found.widened_by and (change := evolution.widen(found.schema, found.widened_by)):
                raise change

    def sample(self) -> list[Batch]:
        whole, rest = self._sample()
        return [*whole, rest]

    def try_out(self, sample: Sequence[Batch]) -> tuple[Struct, list[tuple[Batch, Gathered]]]:
        """For a dry run: the schema that those files lead to, and what comes of them."""
        evolution, gatherer, guess = self._evolution, self._gatherer, None
        if not evolution.is_known or self._session.options.looks_for_columns:
            guess = self._find_schema(sample).schema
        job = evolution.job(guess)
        results = gatherer.gather_batches(sample, job)
        if gatherer.reject_headerless_files(sample, results, job.schema):
            results = gatherer.gather_batches(sample, job)
        return job.schema, list(zip(sample, results, strict=True))

    def _find_schema(self, batches: Sequence[Batch]) -> FoundSchema:
        found = self._search.find_schema(batches)
        self._result.kept_as_text |= found.kept_as_text
        return found

    def _find_wider_schema(self, batch: Batch) -> FoundSchema:
        """Infer new columns' types from a whole sample, so that the batch size has no effect."""
        options = self._session.options
        infers_types = options.infer_column_types or FORMATS[str(options.format)].has_types
        if infers_types and options.adds_columns and self._may_read_ahead:
            whole, rest = self._sample()
            if whole:  # otherwise `batch` is larger than a sample
                return self._find_sample_schema(whole, rest)
        return self._find_schema([batch])

    def _find_sample_schema(self, whole: Sequence[Batch], rest: Batch) -> FoundSchema:
        try:
            return self._find_schema([*whole, rest])
        finally:
            rest.discard()

    def _probe_files(self, batch: Batch) -> None:
        if self._marker:
            sample = [] if self._evolution.is_known else self.sample()
            files = list({c.file: c for one in [batch, *sample] for c in one.files}.values())
            # Empty tasks start the workers, so that no file is blamed for a kill during start-up.
            for _ in range(self._pool.workers):
                self._pool.submit(self._evolution.job(), [])
            self._pool.wait_until_idle()
            parts = self._session, self._evolution, self._gatherer, self._transformer
            probe_files(files, self._marker, *parts)
            self._marker = None

    def _read_ahead(self, job: Job) -> None:
        """Keep every worker busy while the driver commits."""
        if self._pool.workers > 1 and self._may_read_ahead:
            gatherer, task_count, usage = self._gatherer, 0, 0.0
            for index, batch in enumerate(self._batches):
                gatherer.shorten_batch(batch, self._on_split)
                reading = gatherer.start_reading(batch, job)
                task_count += len(reading) if index else 0
                if job.options.has_batch_function:  # these batches are in memory together
                    usage += sum(map(gatherer.sizer.estimate_usage, batch.files))
                if task_count >= 2 * self._pool.workers or usage >= self._pool.workers / 2:
                    return

    def _infer(self, batch: Batch) -> None:
        whole, rest = self._sample()
        found = self._find_sample_schema(whole, rest)
        if not (found.has_columns or whole):  # the files beyond the sample are about to be loaded
            found = self._find_schema([batch])
        if found.has_columns:
            files = (c.file for one in whole or [batch] for c in one.files)
            first = next((f for f in files if f not in self._gatherer.rejected), None)
            caused_by = self._session.source.url(first.key) if first else None
            self._replace_placeholder(found.schema)
            self._evolution.save(found.schema, caused_by)

    def _sample(self) -> tuple[list[Batch], Batch]:
        """The batches that lie within the sample's limits, and the part of the next that does."""
        whole: list[Batch] = []
        files = size = 0
        for batch in self._batches:
            for place, candidate in enumerate(batch.files):
                if files >= SAMPLE_FILES or size >= SAMPLE_BYTES:
                    return whole, Batch(batch.files[:place])
                files, size = files + 1, size + candidate.file.size
            whole.append(batch)
        return whole, Batch([])
