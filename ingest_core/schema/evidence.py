"""Count the shapes of numbers and dates in each file while a task converts them.

A file's decision is known only after its last block. A task therefore reads with provisional
decisions, and reports them so that the driver can verify them.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from ingest_core.schema.arrow import Integers
from ingest_core.schema.conventions import (
    AMBIGUOUS,
    AMBIGUOUS_POINT,
    COMMA_LIST,
    DATES,
    NUMBERS,
    POINT,
    ColumnEvidence,
    Conventions,
    Decision,
    Decisions,
    FileEvidence,
    decide_column,
    depends_on_context,
    get_convention,
    qualify_path,
)
from ingest_core.schema.notation import Notation
from ingest_core.schema.numbers import find_decimal_marks
from ingest_core.schema.setting import SEPARATOR_FLAGS, RowDecision, Setting, Shapes, apply_decision
from ingest_core.schema.times import find_date_orders

_SCANNERS = {NUMBERS: find_decimal_marks, DATES: find_date_orders}


class EvidenceCollector:
    def __init__(
        self,
        file_count: int,
        conventions: Conventions,
        notation: Notation,
        decisions: Sequence[Decisions] = (),
        scans_all_columns: bool = False,
    ) -> None:
        """`decisions` has the final ones for each file. If it is empty, they are provisional."""
        self.file_count = file_count
        """It includes the archive members so far, whose indexes follow those of the files."""
        self.decisions = decisions
        self._member_indexes: dict[tuple[int, str], int] = {}
        self.provisional: dict[str, Decision] = {}
        """By column, the union of the provisional decisions."""
        self._conventions = conventions
        self._notation = notation
        self._seen: dict[str, int] = {}
        self._counts: dict[tuple[str, int], Integers] = {}
        self._context, self._scanned, self._unscanned = np.zeros((3, file_count), np.int32)
        self._scanned[:] = self._always_scanned = NUMBERS | DATES if scans_all_columns else 0

    def register_members(self, sources: Sequence[tuple[int, str | None]]) -> list[int]:
        """Return the evidence index of each pair of a file index and a member name or None."""
        indexes, old_count = self._member_indexes, self.file_count
        for file_index, name in sources:
            if name and (file_index, name) not in indexes:
                indexes[file_index, name] = self.file_count
                self.file_count += 1
        if self.file_count > old_count:
            padding = (0, self.file_count - old_count)
            self._counts = {key: np.pad(counts, padding) for key, counts in self._counts.items()}
            self._context = np.pad(self._context, padding)
            self._unscanned = np.pad(self._unscanned, padding)
            self._scanned = np.pad(self._scanned, padding, constant_values=self._always_scanned)
        return [indexes[index, name] if name else index for index, name in sources]

    def get_decisions(self, path: str) -> list[Decision]:
        """Return the final decision on the column at `path` for each evidence index."""
        return [own.get(path, Decision()) for own in self.decisions] + [
            self.decisions[file_index].get(qualify_path(name, path), Decision())
            for file_index, name in self._member_indexes
        ]

    @property
    def has_ambiguous_values(self) -> bool:
        return any(shapes & AMBIGUOUS for shapes in self._seen.values())

    def get_convention(self, path: str) -> int:
        return get_convention(self._conventions, path, self._notation)

    def predict_decision(self, path: str, shapes: int, context: int) -> Decision:
        seen = self._seen[path] = self._seen.get(path, 0) | shapes
        decision = _predict_decision(shapes, seen, self.get_convention(path), context)
        if (earlier := self.provisional.setdefault(path, decision)) != decision:
            self.provisional[path] = earlier.merge(decision)
        return decision

    def add_block(self, block: BlockEvidence) -> None:
        """Call this once for each block, after all its columns are converted."""
        for (_, shape), (path, counts) in block.counts.items():
            counts = counts + self._counts.get((path, shape), 0)
            self._counts[path, shape] = np.minimum(counts, 2).astype(np.uint8)
        if block.columns:
            has_rows = np.bincount(block.files, minlength=self.file_count) > 0
            block.scan_columns(int(np.bitwise_or.reduce(self._scanned[has_rows])))
            self._scanned[has_rows] |= block.scanned
            self._unscanned[has_rows] |= (NUMBERS | DATES) & ~block.scanned
        self._context |= block.context

    def build_evidence(self) -> list[FileEvidence]:
        """One for each file. Files with equal evidence share one object."""
        rows = np.column_stack([self._context, self._unscanned, *self._counts.values()])
        distinct: dict[bytes, FileEvidence] = {}
        evidence = []
        for row in rows:
            if (key := row.tobytes()) not in distinct:
                distinct[key] = self._decode_row(*row.tolist())
            evidence.append(distinct[key])
        members: dict[int, list[tuple[str, FileEvidence]]] = {}
        for (file_index, name), index in self._member_indexes.items():
            members.setdefault(file_index, []).append((name, evidence[index]))
        for file_index, own in members.items():
            evidence[file_index] = FileEvidence(members=tuple(own))
        return evidence[: self.file_count - len(self._member_indexes)]

    def _decode_row(self, context: int, unscanned: int, *counts: int) -> FileEvidence:
        columns: dict[str, ColumnEvidence] = {}
        for (path, shape), count in zip(self._counts, counts, strict=True):
            if count:
                _, seen, repeated = columns.get(path, (path, 0, 0))
                columns[path] = ColumnEvidence(path, seen | shape, repeated | shape * (count > 1))
        return FileEvidence(tuple(columns.values()), context, unscanned)


class BlockEvidence:
    """The evidence in rows that are parsed together. `files` has each row's file index."""

    def __init__(
        self,
        collector: EvidenceCollector,
        files: Integers,
        usual_mark: str | None,
        columns: Sequence[pa.Array],
        has_true_points: bool = False,
    ) -> None:
        self.files = files
        self.columns = columns
        """The text of every column, if one column can be evidence for another."""
        self.counts: dict[tuple[int, int], tuple[str, Integers]] = {}
        """By the `id` of a column's setting and a shape: its path, and each file's value count."""
        self.scanned = 0
        self.context = np.zeros(collector.file_count, np.int32)
        self.context[files] = self._separator = SEPARATOR_FLAGS[usual_mark]
        self._context_union = self._separator
        self._collector = collector
        self._ignored_shapes = POINT if has_true_points else 0

    def count_shapes(self, setting: Setting, shapes: Shapes) -> Mapping[int, Integers]:
        """Record and return each file's number of values of each shape."""
        assert setting.files is not None
        counts = {
            shape: np.bincount(setting.files[rows], minlength=self._collector.file_count)
            for shape, rows in shapes.items()
        }
        # A column may be converted several times, and counts once.
        self.counts |= {(id(setting), shape): (setting.path, n) for shape, n in counts.items()}
        return counts

    def decide(self, setting: Setting, shapes: Shapes) -> RowDecision:
        collector, files = self._collector, setting.files
        assert files is not None
        counts = self.count_shapes(setting, shapes)
        if collector.decisions:
            table = np.array(collector.get_decisions(setting.path))
            return _apply_decisions(table, files, shapes)
        if self.columns and sum(shapes) & AMBIGUOUS:
            self._scan_if_needed(setting.path, counts)
        decision = collector.predict_decision(setting.path, sum(shapes), self._context_union)
        return apply_decision(decision, shapes)

    def _scan_if_needed(self, path: str, counts: Mapping[int, Integers]) -> None:
        kind = NUMBERS if sum(counts) & NUMBERS else DATES
        convention = self._collector.get_convention(path)
        seen_by_file = np.sum([shape * (n > 0) for shape, n in counts.items()], axis=0)
        if any(
            depends_on_context(ColumnEvidence(path, seen, seen), convention, self._separator, kind)
            for seen in set(seen_by_file.tolist())
        ):
            self.scan_columns(kind)

    def scan_columns(self, kinds: int) -> None:
        """Search every column for evidence on `kinds`: `NUMBERS`, `DATES` or both."""
        for kind, find_shapes in _SCANNERS.items():
            for text in self.columns if kind & kinds & ~self.scanned else ():
                for shape, rows in find_shapes(text).items():
                    if rows.any() and not shape & self._ignored_shapes:
                        self.context[self.files[rows]] |= shape
                        self._context_union |= shape
        self.scanned |= kinds


@cache
def _predict_decision(shapes: int, seen: int, convention: int, context: int) -> Decision:
    """Ambiguous values get the reading with the narrowest type, so that inference goes on.

    A type never narrows again, so only a final decision may make a column a string. Until then
    a possible list counts as conflicting, which it is if an earlier file establishes the point.
    """
    column = ColumnEvidence("", seen, seen)
    primary, alternate, conflicting, ambiguous = decide_column(column, convention, context)
    return Decision(
        primary | ambiguous & AMBIGUOUS & ~AMBIGUOUS_POINT,
        alternate | ambiguous & AMBIGUOUS_POINT,
        conflicting | ambiguous & COMMA_LIST,
    ).select(shapes)


def _apply_decisions(table: Integers, files: Integers, shapes: Shapes) -> RowDecision:
    """`table` has a `Decision` for each file.

    The driver repeats a task that finds a shape with no decision. Until then that shape counts
    as conflicting, which does not make its column a string, so the evidence is complete.
    """
    row_shapes = np.sum([shape * rows for shape, rows in shapes.items()], axis=0)
    primary, alternate, _, ambiguous = (own[files] & row_shapes > 0 for own in table.T)
    conflicting = (row_shapes > 0) & ~(primary | alternate | ambiguous)
    return RowDecision(primary, alternate, conflicting, ambiguous)
