"""One task: read some pieces of files, and write their rows as uncommitted data files."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ingest_core.engine.bad_records import BadRecords
from ingest_core.engine.growth import Growth
from ingest_core.engine.parsing import Parser, Pending
from ingest_core.engine.rows import Built, RowBuilder
from ingest_core.engine.sampling import Collector, Sampler
from ingest_core.engine.size_meter import SizeMeter
from ingest_core.engine.stopwatch import Stopwatch
from ingest_core.engine.stores import opened
from ingest_core.engine.transforming import QueryWriter
from ingest_core.engine.work import (
    FILE_ERRORS,
    Fault,
    Job,
    Outcome,
    Piece,
    Report,
    create_size_fault,
    outcome_of,
)
from ingest_core.errors import REDACTED, BadFile, FunctionError, IngestError, TableError, unreadable
from ingest_core.formats.base import BLOCK_BYTES, Block
from ingest_core.formats.cell_budget import TooManyCells, create_record_fault
from ingest_core.formats.containers import read_blocks
from ingest_core.formats.header import Header
from ingest_core.formats.source_file import SEGMENT_BYTES, SourceFile
from ingest_core.results import Remark
from ingest_core.schema.arrow import Integers, valid
from ingest_core.schema.causes import add_counts
from ingest_core.schema.conform import Conformer
from ingest_core.schema.evidence import BlockEvidence
from ingest_core.schema.merge import Conflict
from ingest_core.schema.types import width
from ingest_core.sinks.layout import Layout
from ingest_core.sinks.merge import deduplicate_rows
from ingest_core.sinks.writer import Writer

_NARROW = 100


class _StartOver(Exception):
    """A file failed after some of its rows had been mixed with others."""


def load(job: Job, pieces: Sequence[Piece], head_only: bool = False) -> Report:
    """Safe to run twice: each run writes files of its own."""
    faults: dict[int, Outcome] = {}
    while True:
        task = _Task(job, pieces, faults)
        try:
            return task.run(head_only)
        except _StartOver:
            task.stop_writing()
        except (IngestError, Conflict) as error:
            with suppress(IngestError):
                task.stop_writing()
            is_range = pieces[0].end - pieces[0].start < pieces[0].file.size
            if not (is_range and job.output and isinstance(error, FunctionError | TableError)):
                raise
            faults[0] = Outcome(fault=Fault.NEEDS_WHOLE_FILE)  # it may have begun within a record


class _Task:
    def __init__(self, job: Job, pieces: Sequence[Piece], faults: dict[int, Outcome]) -> None:
        self._job = job
        self._pieces = pieces
        self._faults = faults
        self._source = opened(job.run, job.options.open_source, job.source)
        archive = cache(partial(opened, job.run, job.options.open_source))
        self._files = [
            SourceFile(
                self._source,
                p.file,
                p.start,
                p.end,
                (archive(p.copy.root), p.copy.file) if p.copy else None,
                p.loaded_size,
            )
            for p in pieces
        ]
        self._report = Report([], job.schema)
        decisions = [p.decisions for p in pieces if p.decisions is not None]
        self._parser = Parser(job, self._files, decisions)
        self._growth = Growth(job, self._report, self._parser, [f.url for f in self._files])
        self._rows, self._rescued, self._dropped = np.zeros((3, len(pieces)), np.int64)
        self._pending: list[tuple[int, Block[Any]]] = []
        self._pending_bytes = 0
        self._headers: dict[tuple[int, Header], None] = {}
        reader = self._parser.reader
        reader.use_schema(job.schema)
        self._most_bytes = BLOCK_BYTES * (
            reader.blocks_together if 0 < width(job.schema) <= _NARROW else 1
        )
        self._clock = Stopwatch("read", "conform", "write")
        self._output: tuple[RowBuilder, Writer | QueryWriter | Collector] | None = None
        self._bad_records: BadRecords | None = None
        if job.layout:
            self._output = RowBuilder(job, job.layout, self._files), self._open_writer(job.layout)
            if job.options.bad_records_path and job.sample_rows is None:
                self._bad_records = BadRecords(job.options, job.run)
        self._meter = SizeMeter(job, pieces) if job.options.has_batch_function else None

    def _open_writer(self, layout: Layout) -> Writer | QueryWriter | Collector:
        job, report = self._job, self._report
        urls = [file.url for index, file in enumerate(self._files) if index not in self._faults]
        writer: Writer | Collector
        if job.sample_rows is not None:
            writer = Sampler(report, job.sample_rows, job.options)
        elif job.hands_back_rows and job.options.transform.is_query:
            writer = Sampler(report, 1, job.options)  # the driver only needs to raise its error
        elif job.hands_back_rows:
            writer = Collector(report, sum(piece.end - piece.start for piece in self._pieces))
        else:
            table, layout = opened(job.run, job.options.open_state, job.table), job.output or layout
            writer = Writer(table, layout, partial(deduplicate_rows, job.options, layout, urls))
        return QueryWriter(job, report, urls, writer) if job.output else writer

    def run(self, head_only: bool) -> Report:
        digests = {}
        for place in self._fetched():
            try:
                if self._meter:
                    self._meter.check_stored_size(place)
                for block in read_blocks(self._parser.reader, self._files[place]):
                    self._add(place, block)
                    if head_only and self._rows.any():
                        return self._report
                    if place in self._faults:
                        break
                else:
                    digests[place] = self._files[place].digests()
            except FILE_ERRORS as error:
                self._reject(place, error)
        self._flush()
        report = self._report
        if self._output:
            with self._clock.timing("write"):
                self._output[1].flush()
            report.data_files = self._output[1].files
            if isinstance(writer := self._output[1], QueryWriter):
                self._rescued += [writer.rescued[file.url] for file in self._files]
        counts = zip((self._rows - self._dropped).tolist(), self._rescued.tolist(), strict=True)
        report.outcomes = [
            self._faults.get(place)
            or Outcome(rows, rescued, digests[place], skipped_lines=self._get_skipped_lines(place))
            for place, (rows, rescued) in enumerate(counts)
        ]
        if self._meter:
            self._meter.set_sizes(report.outcomes)
        self._parser.add_evidence(report)
        report.headers = [
            (self._files[index].info.key, header)
            for index, header in self._headers
            if index not in self._faults
        ]
        report.dropped_rows = int(self._dropped.sum())
        report.remarks += Remark.merged(
            Remark(what, 1, file.url, detail)
            for place, file in enumerate(self._files)
            if place not in self._faults
            for what, detail in file.remarks.items()
        )
        report.seconds, report.requests = self._clock.seconds(), self._source.usage["GET"]
        return report

    def _get_skipped_lines(self, file_index: int) -> tuple[str, ...]:
        lines = tuple(self._files[file_index].skipped_lines)
        return (REDACTED,) if lines and self._job.options.transform else lines

    def stop_writing(self) -> None:
        if self._output:
            self._output[1].discard()
            self._output = None

    def _fetched(self) -> Iterator[int]:
        """The place of each piece to read. From a remote store, small files are fetched ahead."""
        places = [place for place in range(len(self._pieces)) if place not in self._faults]
        if self._source.read_concurrency == 1:
            yield from places
            return
        with ThreadPoolExecutor(self._source.read_concurrency) as threads:
            yield from threads.map(self._fetch, places)

    def _fetch(self, place: int) -> int:
        if self._files[place].info.size <= SEGMENT_BYTES:
            with suppress(*FILE_ERRORS):  # it will be met again in its turn
                self._files[place].segment(0)
        return place

    def _add(self, place: int, block: Block[Any]) -> None:
        # A block waits for the next, so that a small file has been read to its end first.
        if self._pending and (
            self._pending_bytes + block.size > self._most_bytes
            or block.layout != self._pending[0][1].layout
        ):
            self._flush()
        if place not in self._faults:
            if header := self._parser.reader.get_header(block):
                if block.member_name:
                    header = header._replace(member_name=block.member_name)
                self._headers[place, header] = None
            self._pending.append((place, block))
            self._pending_bytes += block.size

    def _reject(self, place: int, error: BaseException) -> None:
        self._faults[place] = outcome_of(error, self._source, bool(self._job.options.transform))
        self._faults[place].is_provisional = self._parser.collector.has_ambiguous_values
        if self._rows[place]:
            raise _StartOver

    def _flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        self._take(pending)

    def _take(self, pending: Pending) -> None:
        """Take in blocks together. If that fails, halve them until the file at fault is found."""
        pending = [(place, block) for place, block in pending if place not in self._faults]
        if not pending:
            return
        try:
            self._take_together(pending)
            return
        except BadFile as error:
            if len(pending) == 1:
                self._reject(pending[0][0], error.name_member(pending[0][1].member_name))
                return
        except TooManyCells:
            self._most_bytes = BLOCK_BYTES
            if len(pending) == 1:
                [(place, block)] = pending
                halves, name = self._parser.reader.halves(block), block.member_name
                pending = [(place, half._replace(member_name=name)) for half in halves]
                if len(pending) == 1:
                    self._reject(place, create_record_fault().name_member(name))
                    return
        self._take(pending[: len(pending) // 2])
        self._take(pending[len(pending) // 2 :])

    def _take_together(self, pending: Pending) -> None:
        evidence: list[BlockEvidence] = []
        try:
            parsed = self._parser.parse(pending, evidence)
            with self._clock.timing("conform"):
                if self._job.grow and self._growth.take(parsed, pending):
                    self.stop_writing()
                built = list(map(self._output[0].build, parsed)) if self._output else []
                for raw in parsed if self._job.is_survey else ():
                    Conformer().conform(raw.members, len(raw.blocks), self._report.schema)
        except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
            raise unreadable(
                f"Its values cannot be converted: {error}", excerpt=str(error)
            ) from None
        # Nothing from here on can fail for one file's sake.
        for block in evidence:
            self._parser.collector.add_block(block)
        row_counts = np.zeros_like(self._rows)
        for raw in parsed:
            row_counts += self._by_file(raw.blocks)
            self._report.columns_seen |= dict.fromkeys(name.lower() for name, _ in raw.members)
        self._rows += row_counts
        if self._meter:
            self._meter.add_blocks(pending, row_counts, [rows.batch for rows in built])
            for index in self._meter.find_oversized_files():
                self._faults[index] = outcome_of(create_size_fault(self._job.options), self._source)
                raise _StartOver
            if self._meter.is_over_budget and self._output and self._job.sample_rows is None:
                self._report.is_over_budget, built = True, []
                self.stop_writing()
        with self._clock.timing("write"):
            for raw, rows in zip(parsed, built, strict=False):
                self._write(rows, raw.blocks)

    def _write(self, built: Built, files: Integers) -> None:
        assert self._output is not None
        self._rescued += self._by_file(files[built.rescued])
        add_counts(self._report.rescues, built.counts)
        if built.batch.num_rows:
            self._output[1].add(built.batch)
        if built.dropped is not None:
            self._dropped += self._by_file(dropped := files[valid(built.dropped)])
            if self._bad_records:
                for place in np.unique(dropped):
                    file, texts = self._files[place], built.dropped.filter(files == place)
                    records = texts.drop_null().to_pylist()
                    key = self._bad_records.add_records(file.url, file.info, file.start, records)
                    self._report.bad_records_key = key

    def _by_file(self, files: Integers) -> Integers:
        return np.bincount(files, minlength=len(self._files))
