"""Find the schema that holds some batches. A file that is set aside has no effect on it."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from ingest_core.engine import schema_conflicts
from ingest_core.engine.backlog import Batch
from ingest_core.engine.batch_transform import BatchTransformer
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.gatherer import Gatherer, find_failures
from ingest_core.engine.pool import Pool, is_crash
from ingest_core.engine.reading import Gathered
from ingest_core.engine.session import Session
from ingest_core.engine.suitability import refuse_unsuitable
from ingest_core.engine.work import Job, Outcome, Piece, Report, SchemaTooWideError, refuse_too_wide
from ingest_core.errors import (
    REDACTED,
    BadFile,
    ConfigError,
    FunctionError,
    InternalError,
    StorageError,
    TableError,
)
from ingest_core.schema.merge import Conflict, overlay
from ingest_core.schema.types import Struct
from ingest_core.storage import FileInfo

_HEAD_FILES = 50
_EXAMPLE = re.compile(r"['\"].*['\"]")

FindFaults = Callable[[schema_conflicts.Schemas], Mapping[str, BadFile]]


@dataclass
class FoundSchema:
    schema: Struct
    has_columns: bool = False
    """Whether the files had any column."""
    widened_by: str = ""
    """The first file that did not fit the initial schema."""
    kept_as_text: dict[str, str] = field(default_factory=dict)
    failures: Mapping[FileInfo, Outcome] = field(default_factory=dict)
    has_late_failures: bool = False
    """Whether a file failed after a pass in which it may have widened the schema."""
    widening_indexes: set[int] = field(default_factory=set)
    """The indexes of the batches that widened the schema."""


class SchemaSearch:
    """A guess at a schema is tested by loading with it. If it holds, that work is kept."""

    def __init__(
        self,
        session: Session,
        evolution: Evolution,
        pool: Pool,
        gatherer: Gatherer,
        transformer: BatchTransformer,
    ) -> None:
        self._session = session
        self._evolution = evolution
        self._pool = pool
        self._gatherer = gatherer
        self._transformer = transformer

    def find_schema(self, batches: Sequence[Batch]) -> FoundSchema:
        """Start again whenever a file that may have contributed to the schema is rejected."""
        while True:
            try:
                start = self._guess_schema(batches[0])
                found = self._widen_until_stable(dataclasses.replace(start), batches)
                if found is None:
                    continue
                self._gatherer.rejected |= found.failures
                if found.has_late_failures or (
                    found.failures and self._guess_schema(batches[0]).schema != start.schema
                ):
                    continue
            except (Conflict, SchemaTooWideError) as error:
                self._reject_incompatible_files(batches, error)
                continue
            if self._check_key_columns(found, batches) and self._check_transform(found, batches):
                if self._session.options.transform:
                    reasons = found.kept_as_text.items()
                    found.kept_as_text = {name: _EXAMPLE.sub(REDACTED, r) for name, r in reasons}
                return found

    def _guess_schema(self, batch: Batch) -> FoundSchema:
        """The stream's schema, or one from the first rows, with its columns in their order."""
        evolution = self._evolution
        if evolution.is_known:
            return FoundSchema(evolution.schema)
        candidates = (c for c in batch.files if not (c.held or c.file in self._gatherer.rejected))
        pieces = [Piece(c.file, 0, c.file.size, c.copy) for c in islice(candidates, _HEAD_FILES)]

        def read_head(schema: Struct) -> Report:
            job = dataclasses.replace(evolution.job(schema), layout=None)
            return self._pool.submit(job, pieces, head_only=True).result()

        try:
            # Only the files can tell whether `value` in a hint is a field or part of a map.
            shapes = read_head(Struct()).schema if evolution.may_hint_maps else Struct()
            report = read_head(evolution.hinted(shapes))
        except Exception as error:
            if not (isinstance(error, StorageError | InternalError) or is_crash(error)):
                raise
            return FoundSchema(evolution.schema)  # the full read retries, and finds the file
        order = {name: index for index, name in enumerate(report.columns_seen)}
        fields = sorted(report.schema.fields, key=lambda f: order.get(f.name.lower(), len(order)))
        return FoundSchema(Struct(tuple(fields)), kept_as_text=report.kept_as_text)

    def _widen_until_stable(
        self, found: FoundSchema, batches: Sequence[Batch]
    ) -> FoundSchema | None:
        """Widen `found` until no file contradicts it. None if files were rejected on the way."""
        known = self._evolution.schema if self._evolution.is_known else None
        always_failed: set[FileInfo] | None = None
        while True:
            found.schema = self._evolution.adopt_table_types(found.schema)
            job = self._evolution.job(found.schema)
            results = self._test_schema(job, batches)
            if self._gatherer.reject_headerless_files(batches, results, known):
                return None
            found.failures = find_failures(batches, results)
            failed = set(found.failures)
            always_failed = failed if always_failed is None else always_failed & failed
            for index, result in enumerate(results):
                found.kept_as_text |= result.kept_as_text
                if result.widened_by:
                    found.schema = overlay(found.schema, result.schema, job.merge)
                    refuse_too_wide(found.schema, result.widened_by)
                    found.widened_by = found.widened_by or result.widened_by
                    found.widening_indexes.add(index)
            if not any(result.widened_by for result in results):
                found.has_columns = any(result.has_columns for result in results)
                found.has_late_failures = failed != always_failed
                return found
            assert found.schema != job.schema, "types must only ever widen"

    def _test_schema(self, job: Job, batches: Sequence[Batch]) -> list[Gathered]:
        """Load with a guess, or only check or learn the columns where loading would do harm."""
        if job.layout is None:  # the table must change before these rows can be written
            job = self._evolution.create_check_job(job)
        is_too_much = job.hands_back_rows and sum(bool(batch.files) for batch in batches) > 1
        # A query may fail only for the guess's types. If not, it fails again in its batch's turn.
        with suppress(*(FunctionError, TableError) if job.output else ()):
            if not is_too_much:
                return self._gatherer.gather_batches(batches, job)
        return self._gatherer.gather_batches(batches, _without_output(job))

    def _check_transform(self, found: FoundSchema, batches: Sequence[Batch]) -> bool:
        """Run the driver's transform on the batches that a new schema comes from.

        Return False if that rejected files. The output of the first batch is kept for its commit.
        """
        is_saved = self._session.options.adds_columns if self._evolution.is_known else True
        if not (self._session.options.transform and is_saved):
            return True
        job = self._evolution.job(found.schema)
        for index in sorted({0, *found.widening_indexes}) if job.hands_back_rows else ():
            if not self._check_batch(
                batches[index], job, not index, index in found.widening_indexes
            ):
                return False
        return True

    def _check_batch(self, batch: Batch, job: Job, is_next: bool, has_widened: bool) -> bool:
        """Transform `batch`, in parts if it is too large. Return False if files were rejected."""
        parts, on_split = [batch], None
        if not batch.resumed and self._gatherer.sizer.count_fitting_files(batch.files) < len(
            batch.files
        ):
            batch.discard()  # a copy is split, because the search may start again on `batch`
            parts, on_split = [Batch(batch.files)], lambda _, remainder: parts.append(remainder)
        for part in parts:
            # A later batch that fails as a whole fails again in its turn.
            with suppress(*() if is_next and part is parts[0] else (FunctionError, TableError)):
                gathered = self._gatherer.gather_rows(part, job, on_split)
                if not self._transformer.transform_batch(part, job, gathered):
                    return False
            if not (is_next and part is batch):
                part.discard()
            if not has_widened:
                break
        return True

    def _check_key_columns(self, found: FoundSchema, batches: Sequence[Batch]) -> bool:
        """Return False if files were rejected for their type of a partition or merge column."""
        options = self._session.options
        if self._evolution.is_known or options.transform or not found.has_columns:
            return True

        def check_schema(schema: Struct) -> None:
            refuse_unsuitable(self._session, self._evolution.table_columns(schema))

        try:
            check_schema(found.schema)
        except ConfigError:  # unless files are rejected, saving the schema raises it again
            return not self._reject_by_schema(
                batches, lambda s: schema_conflicts.find_unsuitable_files(s, check_schema)
            )
        return True

    def _reject_incompatible_files(
        self, batches: Sequence[Batch], error: Conflict | SchemaTooWideError
    ) -> None:
        job = self._evolution.job(self._evolution.schema)

        def find_faults(schemas: schema_conflicts.Schemas) -> Mapping[str, BadFile]:
            if isinstance(error, Conflict):
                return schema_conflicts.find_type_conflicts(schemas, job.merge)
            return schema_conflicts.find_excess_columns(schemas, job.schema)

        if not self._reject_by_schema(batches, find_faults):
            fault = schema_conflicts.create_fault(error)
            raise ConfigError(fault.code, fault.message) from None

    def _reject_by_schema(self, batches: Sequence[Batch], find_faults: FindFaults) -> bool:
        """Infer each file's schema on its own. Return whether any file was newly rejected."""
        gatherer, rejected_count = self._gatherer, len(self._gatherer.rejected)
        job = _without_output(self._evolution.job(self._evolution.schema))
        singles = {
            self._session.source.url(candidate.file.key): Batch([candidate])
            for batch in batches
            for candidate in batch.files
        }
        for single in singles.values():
            gatherer.start_reading(single, job)
        schemas = {}
        for url, single in singles.items():
            try:
                [gathered] = gatherer.gather_batches([single], job)
            except (Conflict, SchemaTooWideError) as error:
                gatherer.reject_file(single.files[0].file, schema_conflicts.create_fault(error))
                continue
            gatherer.rejected |= find_failures([single], [gathered])
            if gathered.has_columns:
                schemas[url] = gathered.schema
        for url, fault in find_faults(schemas).items():
            gatherer.reject_file(singles[url].files[0].file, fault)
        return len(gatherer.rejected) > rejected_count


def _without_output(job: Job) -> Job:
    return dataclasses.replace(job, layout=None, output=None)
