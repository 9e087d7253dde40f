"""Blocks to raw rows that know their files: how those write values, and what their paths say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.engine.work import Job, Report
from ingest_core.errors import unreadable
from ingest_core.formats import open_reader
from ingest_core.formats.base import Block, RawRows
from ingest_core.formats.source_file import SourceFile
from ingest_core.schema.arrow import Integers
from ingest_core.schema.columns import Members, RawColumn, TextColumn
from ingest_core.schema.conventions import Decisions
from ingest_core.schema.evidence import BlockEvidence, EvidenceCollector
from ingest_core.schema.setting import Converted, Setting

Pending = Sequence[tuple[int, Block[Any]]]
"""Blocks, each with the place of its file."""


class _FolderColumn(TextColumn):
    is_from_path = True

    def _respell(self, lenient: bool) -> Converted:
        """`month=03` is a number, as `month=12` is."""
        return Converted(pc.replace_substring_regex(self.text, r"^0(\d)$", r"\1"))


class Parser:
    def __init__(
        self, job: Job, files: Sequence[SourceFile], decisions: Sequence[Decisions]
    ) -> None:
        """`decisions` has the final ones for each file, or is empty."""
        self.reader = open_reader(job.options)
        self._options = job.options
        self._folders = _folder_columns(job, files)
        self.collector = EvidenceCollector(
            len(files), job.conventions, job.options.notation, decisions, job.is_survey
        )

    def parse(self, pending: Pending, evidence: list[BlockEvidence] | None = None) -> list[RawRows]:
        """In the result, `blocks` gives the index of each row's file. Raises `BadFile`.

        `evidence` receives objects that are filled in as the columns are converted.
        """
        places = np.array([place for place, _ in pending], np.int32)
        sources = [(index, block.member_name) for index, block in pending]
        evidence_indexes = np.array(self.collector.register_members(sources), np.int32)
        member_names = [name for _, name in sources]
        parsed = []
        for raw in self.reader.parse([block for _, block in pending]):
            if len(raw.blocks):
                if raw.corrupt is not None and self._options.mode == "FAILFAST":
                    fail_fast(raw.corrupt)
                files, origins = places[raw.blocks], evidence_indexes[raw.blocks]
                block = BlockEvidence(
                    self.collector, origins, raw.usual_mark, raw.neighbours, raw.has_true_points
                )
                if evidence is not None:
                    evidence.append(block)
                setting = Setting(
                    self._options.notation,
                    origins,
                    block,
                    raw.usual_mark,
                    raw.has_true_points,
                    is_only_column=len(raw.neighbours) == 1,
                )
                members = [
                    (name, self._plain(name, column).within(setting.for_field(name)))
                    for name, column in raw.members
                ]
                members += self._from_paths(files, setting)
                names = None
                if self._options.metadata_column and any(member_names):
                    names = pa.array(member_names, pa.string()).take(raw.blocks)
                parsed.append(RawRows(members, files, raw.corrupt, member_names=names))
        return parsed

    def add_evidence(self, report: Report) -> None:
        """Add what the driver needs to verify the decimal marks and date orders that were used."""
        report.provisional_decisions = self.collector.provisional
        for outcome, evidence in zip(report.outcomes, self.collector.build_evidence(), strict=True):
            # A range without numbers or dates may still have context for the other ranges.
            if not outcome.fault and (
                evidence.columns or evidence.members or len(report.outcomes) == 1
            ):
                outcome.evidence = evidence

    def _plain(self, name: str, column: RawColumn) -> RawColumn:
        """JSON quotes its times, and some numbers. A sequence must have them as they are meant."""
        is_sequence = name.lower() in map(str.lower, self._options.sequence_columns)
        return TextColumn(column.text) if is_sequence and self._options.format == "json" else column

    def _from_paths(self, files: Integers, setting: Setting) -> Members:
        columns = ((name, values.take(files)) for name, values in self._folders)
        return [
            (name, _FolderColumn(text).within(setting.for_field(name)))
            for name, text in columns
            if text.null_count < len(text) or self._options.partition_columns
        ]


def fail_fast(broken: pa.Array) -> None:
    if len(first := broken.drop_null()[:1]):
        excerpt = repr(first[0].as_py()[:200])
        raise unreadable(
            f"Under mode FAILFAST, a record is broken: {excerpt}",
            "Repair the file, or set mode=PERMISSIVE to keep such records as rescued data.",
            excerpt,
        )


def _folder_columns(job: Job, files: Sequence[SourceFile]) -> list[tuple[str, pa.Array]]:
    """For each name that is to be a column, each file's value.

    One that the schema cannot take is not rescued, since the path is no data that could be lost.
    """
    options, columns = job.options, []
    names = {key: name for file in files for key, (name, _) in file.folder_values.items()}
    if options.partition_columns is not None:
        names = {name.lower(): name for name in options.partition_columns}
    may_add = job.grow and (job.is_first or options.adds_columns or options.partition_columns)
    own = {name.lower() for name in options.own_names}
    for key, name in names.items():
        f = job.schema.get(name)
        is_taken = isinstance(f.type, str) if f else may_add and key not in own
        if is_taken:
            values = [file.folder_values.get(key, (name, None))[1] for file in files]
            columns.append((name, pa.array(values, pa.string())))
    return columns
