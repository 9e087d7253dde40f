"""From batches that have been read to one commit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from ingest_core.engine.backlog import Batch, OnSplit
from ingest_core.engine.batch_transform import run_transform
from ingest_core.engine.changes import Action
from ingest_core.engine.displacement import Displacement, displace
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.gatherer import Gatherer
from ingest_core.engine.holdings import Holdings
from ingest_core.engine.parts import Part, annotate_records, build_file_order
from ingest_core.engine.pool import Pool
from ingest_core.engine.replacement_check import Refusal, check_replacement
from ingest_core.engine.rewrite import rewrite
from ingest_core.engine.session import Session
from ingest_core.engine.stopwatch import Stopwatch
from ingest_core.engine.suitability import refuse_unsuitable
from ingest_core.errors import StorageError
from ingest_core.ledger.records import FileRecord, Receipt
from ingest_core.schema.changes import Changes
from ingest_core.schema.types import Struct


class Committer:
    def __init__(
        self,
        session: Session,
        evolution: Evolution,
        holdings: Holdings,
        pool: Pool,
        clock: Stopwatch,
    ) -> None:
        self._session = session
        self._evolution = evolution
        self._holdings = holdings
        self._pool = pool
        self._clock = clock
        self._trial_gatherer = Gatherer(session, holdings, pool, {})

    def prepare(self, part: Part) -> bool:
        """See that the table has the part's columns. False if it must be read again."""
        if not self._provide_columns(part):
            return False
        # A replay checks all of its parts together.
        is_replay = any(candidate.is_replayed for candidate in part.batch.files)
        if not is_replay and (refusal := self.check_replacement([part])):
            reasons = dict.fromkeys(refusal.dependents, refusal.format_reason())
            self._holdings.refused_replacements |= reasons
            return False
        return True

    def check_replacement(self, parts: Sequence[Part]) -> Refusal | None:
        return check_replacement(self._session, self._holdings, parts, self._read_trial)

    def _read_trial(self, batch: Batch, on_split: OnSplit) -> Part:
        """Write a batch's rows under the current schema, into data files that are not committed."""
        session, job = self._session, replace(self._evolution.job(), grow=False)
        part = Part(batch, job, self._trial_gatherer.gather_rows(batch, job, on_split))
        run_transform(session, self._evolution, self._clock, job, part.gathered)
        if job.only_checks_query or not self._write_output(part):
            raise StorageError(
                "CF_TABLE_ERROR",
                f"Another writer changed the columns of {session.sink.store.root} while a "
                "replacement was being checked. No row has changed. Run again.",
            )
        return part

    def _provide_columns(self, part: Part) -> bool:
        if not self._evolution.still_wants(part.job.schema):
            return False
        if self._session.options.transform:
            if self._evolution.is_known:
                self._evolution.save(part.job.schema)
            if part.job.output:
                part.layout = part.job.output
                if not part.job.only_checks_query:
                    return self._provide(part.layout.schema)
                self._widen_and_provide(part.layout.schema)
                return False
            return self._write_output(part)
        part.layout = part.job.layout
        return self._evolution.provide_table(part.job.schema)

    def _write_output(self, part: Part) -> bool:
        """Write the result of a transform that the driver has run, if there is one."""
        session, sink, gathered = self._session, self._session.sink, part.gathered
        output, gathered.output = gathered.output, None
        if output is None:
            return True
        if output.table_schema != sink.schema:
            return False
        from ingest_core.engine.batch_compression import decompress_batch
        from ingest_core.sinks.merge import deduplicate_rows
        from ingest_core.sinks.writer import Writer

        columns, layout = output.columns, output.layout
        if not (self._widen_and_provide(columns) and sink.layout(columns) == layout):
            return False
        urls = list(gathered.with_rows(session.source))
        writer = Writer(
            sink.store, layout, partial(deduplicate_rows, session.options, layout, urls)
        )
        part.layout, gathered.data_files = layout, writer.files
        with self._clock.timing("write"):
            for batch in map(decompress_batch, output.batches):
                writer.add(batch)
                part.count_output_rows(batch)
            writer.flush()
        return True

    def _widen_and_provide(self, columns: Struct) -> bool:
        if Changes.between(self._session.sink.schema, columns).retyped:
            reshape = partial(self._evolution.widened_table, columns=columns)
            rewrite(self._session, reshape, self._pool)
        return self._provide(columns)

    def _provide(self, columns: Struct) -> bool:
        refuse_unsuitable(self._session, columns)
        is_provided = self._session.sink.provide(columns)
        self._session.begin()
        return is_provided

    def is_current(self, part: Part) -> bool:
        """Whether the part was read, and written, as it would be now."""
        sink = self._session.sink
        return (
            sink.head == self._session.ledger.head
            and all(
                verdict.verified_files <= sink.live_keys()
                for verdict in part.gathered.verdicts.values()
                if verdict.verified_files
            )
            and self._evolution.job().writes_the_same_as(part.job)
            and (
                part.layout is None
                or not self._session.options.transform
                or sink.suits(part.layout)
            )
        )

    def displace(self, parts: Sequence[Part]) -> Displacement:
        new = [file for part in parts for file in part.gathered.data_files]
        loads = {load for part in parts for load in part.replaced}
        order = build_file_order(self._session, parts)
        with self._clock.timing("write"):
            return displace(self._session, self._pool, self._holdings, new, loads, order)

    def commit(
        self, parts: Sequence[Part], records: list[FileRecord], displacement: Displacement
    ) -> bool | None:
        """Whether the table took it. None if that is past knowing.

        Unless it is false, the parts' files are no longer theirs to discard.
        """
        session = self._session
        appended = [key for part in parts for key in part.keys(Action.APPEND)]
        has_replaced = any(part.keys(Action.REPLACE) for part in parts)
        records = annotate_records(session, parts, records)
        receipt = Receipt(records=records, appended=appended, has_rewritten=has_replaced)
        conventions = session.find_changed_conventions(p.gathered.conventions for p in parts)
        receipt = structs.replace(receipt, conventions=conventions)
        layout = next((part.layout for part in parts if part.layout), None)
        readings = [part.batch.reading for part in parts]
        for part in parts:  # from here they may be in the table, whatever this process sees
            part.batch.reading = None
        files = [*displacement.copies, *displacement.kept]
        is_held = session.commit(receipt, files, layout, displacement.removal)
        if is_held:
            session.sink.discard(displacement.spent)
            self._holdings.forget()
        elif is_held is not None:
            for part, reading in zip(parts, readings, strict=True):
                part.batch.reading = reading
        return is_held
