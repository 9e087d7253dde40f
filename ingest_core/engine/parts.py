"""The batches of one commit once they are read, and what the ledger records of their rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ingest_core.engine.backlog import Batch
from ingest_core.engine.changes import Action
from ingest_core.engine.file_order import FileOrder, build_modification_times
from ingest_core.engine.holdings import Load
from ingest_core.engine.reading import Gathered
from ingest_core.engine.session import Session
from ingest_core.engine.work import Job
from ingest_core.ledger.records import FileRecord
from ingest_core.options import SOURCE_FILE
from ingest_core.sinks.layout import Layout

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class Part:
    """A batch that has been read."""

    batch: Batch
    job: Job
    gathered: Gathered
    layout: Layout | None = None
    """That of its data files, once the table has their columns."""
    output_row_counts: Counter[str] = field(default_factory=Counter)
    """By `_source_file`, the rows that a transform in the driver returned."""

    def count_output_rows(self, rows: pa.RecordBatch) -> None:
        if self.layout and (f := self.layout.schema.get(SOURCE_FILE)):
            counts = rows[self.layout.stored_name(f)].value_counts().to_pylist()
            self.output_row_counts.update({c["values"]: c["counts"] for c in counts})

    def keys(self, action: Action) -> list[str]:
        """Of the loaded files that were read again, with success, to that end."""
        verdicts, outcomes = self.gathered.verdicts, self.gathered.outcomes
        return [k for k, v in verdicts.items() if v.action is action and not outcomes[k].fault]

    @property
    def replaced(self) -> set[Load]:
        verdicts = self.gathered.verdicts
        return {load for key in self.keys(Action.REPLACE) for load in verdicts[key].loads}


def get_replaced_loads(parts: Sequence[Part]) -> dict[str, frozenset[Load]]:
    """By file key, the rows that those parts replace."""
    return {k: part.gathered.verdicts[k].loads for part in parts for k in part.keys(Action.REPLACE)}


def build_file_order(session: Session, parts: Sequence[Part]) -> FileOrder | None:
    """Return None unless the stream merges."""
    if not session.options.merge_keys:
        return None
    verdicts = {key: v for part in parts for key, v in part.gathered.verdicts.items()}
    return FileOrder(session, (c for part in parts for c in part.batch.files), verdicts)


def annotate_records(
    session: Session, parts: Sequence[Part], records: list[FileRecord]
) -> list[FileRecord]:
    """Set `modification_times` in a merge, and `output_row_count` after a Python transform."""
    options = session.options
    if not (options.merge_keys or options.has_python_transform):
        return records
    sources = {c.file.key: (c, part) for part in parts for c in part.batch.files}

    def annotate(record: FileRecord) -> FileRecord:
        candidate, part = sources[record.file.key]
        verdict = part.gathered.verdicts.get(record.file.key)
        if part.gathered.outcomes[record.file.key].fault or (verdict and not verdict.is_read):
            return record
        action = verdict.action if verdict else None
        if options.merge_keys:
            times = build_modification_times(candidate, action, part.gathered.stamp)
            record = replace(record, modification_times=times)
        known = candidate.known if action is Action.EXTEND else None
        earlier_count = known.output_row_count if known else 0
        if options.has_python_transform and earlier_count is not None:
            row_count = part.output_row_counts[session.source.url(record.file.key)]
            record = replace(record, output_row_count=earlier_count + row_count)
        return record

    return list(map(annotate, records))
