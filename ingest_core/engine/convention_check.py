"""Verify the decimal marks and date orders that a batch's tasks used, file by file in order.

Each file is decided under the conventions that the files before it have established, so the
result is the same for any batch size, split size and worker count.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from ingest_core.engine.task_recovery import Task
from ingest_core.engine.work import Fault, Job, Outcome, Piece
from ingest_core.errors import WORKER_DIED
from ingest_core.ledger.records import FileRecord
from ingest_core.schema.conventions import (
    AMBIGUOUS,
    Conventions,
    Decision,
    Decisions,
    FileEvidence,
    decide_file,
    depends_on_context,
    get_convention,
    get_replay_conventions,
    is_confirmed,
    qualify_path,
    update_conventions,
)


class _PieceResult(NamedTuple):
    piece: Piece
    outcome: Outcome
    provisional: Decisions


@dataclass
class Verification:
    conventions: Conventions
    """The stream's conventions after these files."""
    decisions: dict[str, Decisions] = field(default_factory=dict)
    """By file key."""
    stale_keys: set[str] = field(default_factory=set)
    """The files that were read with other decisions."""
    surveys: list[Piece] = field(default_factory=list)
    """The files whose evidence is incomplete. Until they are surveyed, nothing else is final."""


class ConventionCheck:
    """Keeps each file's evidence across the passes of one batch."""

    def __init__(self, job: Job, replayed: Mapping[str, FileRecord]) -> None:
        """`replayed` has the record of the earlier load of each replayed file, by key."""
        self._replayed = replayed
        self._job = job
        self._notation = job.options.notation
        self._evidence: dict[str, FileEvidence] = {}
        self._surveyed_keys: set[str] = set()

    def add_surveys(self, tasks: Sequence[Task]) -> None:
        for pieces, future in tasks:
            for piece, outcome in zip(pieces, future.result().outcomes, strict=True):
                self._surveyed_keys.add(piece.file.key)
                self._add_evidence(piece.file.key, outcome.evidence)

    def verify_tasks(self, tasks: Sequence[Task], conventions: Conventions) -> Verification:
        files: dict[str, list[_PieceResult]] = {}
        for pieces, future in tasks:
            report = future.result()
            for piece, outcome in zip(pieces, report.outcomes, strict=True):
                if outcome.evidence or outcome.fault or piece.file.key in self._evidence:
                    result = _PieceResult(piece, outcome, report.provisional_decisions)
                    files.setdefault(piece.file.key, []).append(result)
        verification = Verification(conventions)
        verified: dict[tuple[int, int], Decisions] = {}
        for key, results in files.items():
            # Most files of a task share one evidence object, and change no convention.
            piece, outcome, provisional = results[0]
            is_simple = len(results) == 1 and key not in self._surveyed_keys
            is_simple &= not (outcome.fault or piece.loaded_size) and piece.decisions is None
            is_simple &= key not in self._replayed
            identity = id(outcome.evidence), id(provisional)
            if is_simple and identity in verified:
                self._add_evidence(key, outcome.evidence)
                verification.decisions[key] = verified[identity]
                continue
            before = verification.conventions
            self._verify_file(key, results, verification)
            if verification.conventions is not before:
                verified.clear()
            elif is_simple and key not in verification.stale_keys and not verification.surveys:
                verified[identity] = verification.decisions[key]
        return verification

    def _verify_file(
        self, key: str, results: Sequence[_PieceResult], verification: Verification
    ) -> None:
        piece, conventions = results[0].piece, verification.conventions
        failures = [result.outcome for result in results if result.outcome.fault]
        if not failures:
            parts = (result.outcome.evidence or FileEvidence() for result in results)
            self._add_evidence(key, reduce(lambda a, b: a.merge(b, is_disjoint=True), parts))
        evidence = self._evidence.get(key, FileEvidence())
        decisions: dict[str, Decision] = {}
        is_incomplete = False
        for name, member in evidence.get_members():
            applicable = conventions
            if record := self._replayed.get(key):
                applicable = get_replay_conventions(conventions, member, record.rescued_rows > 0)
            decided = decide_file(member, applicable, self._notation)
            decisions |= {qualify_path(name, path): value for path, value in decided.items()}
            is_incomplete |= self._is_incomplete(piece, member, applicable)
            conventions = update_conventions(conventions, decided, member)
        verification.decisions[key] = decisions
        if piece.decisions is not None:
            needs_survey, is_stale = False, piece.decisions != decisions
        elif failures:
            needs_survey = any(map(self._may_depend_on_decisions, failures))
            is_stale = needs_survey and evidence.has_ambiguous_values
        else:
            needs_survey = False
            is_stale = not all(_is_read_as_decided(result, decisions) for result in results)
        if key not in self._surveyed_keys and (needs_survey or (is_incomplete and not failures)):
            verification.surveys.append(Piece(piece.file, 0, piece.file.size, piece.copy))
        if is_stale:
            verification.stale_keys.add(key)
        if not failures:
            verification.conventions = conventions

    def _add_evidence(self, key: str, evidence: FileEvidence | None) -> None:
        """A later pass may lack a column, if its final decision made that column a string."""
        if evidence:
            earlier = self._evidence.get(key, evidence)
            is_same = earlier is evidence
            self._evidence[key] = evidence if is_same else earlier.merge(evidence, False)

    def _may_depend_on_decisions(self, failure: Outcome) -> bool:
        """A constraint or a query may have failed only on a value's provisional reading."""
        is_bad = failure.fault is Fault.BAD and failure.code != WORKER_DIED
        return is_bad and (failure.is_provisional or self._job.output is not None)

    def _is_incomplete(self, piece: Piece, evidence: FileEvidence, stored: Conventions) -> bool:
        for column in evidence.columns:
            if column.seen & AMBIGUOUS:
                convention = get_convention(stored, column.path, self._notation)
                if piece.loaded_size and not is_confirmed(column, convention):
                    return True
                if depends_on_context(column, convention, evidence.context, evidence.unscanned):
                    return True
        return False


def _is_read_as_decided(result: _PieceResult, decisions: Decisions) -> bool:
    return all(
        result.provisional.get(path, Decision()).select(seen)
        == decisions[qualify_path(name, path)].select(seen)
        for name, member in (result.outcome.evidence or FileEvidence()).get_members()
        for path, seen, _ in member.columns
    )
