"""Refuse to replace a file's rows when the result would depend on files that are not replaced."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass

from ingest_core.engine.holdings import Holdings
from ingest_core.engine.parts import Part, get_replaced_loads
from ingest_core.engine.session import Session
from ingest_core.engine.trial_reading import Dependency, ReadBatch, TrialReader
from ingest_core.results import some

_MAX_RECORDED_NAMES = 20


@dataclass(frozen=True)
class Refusal:
    dependents: set[str]
    """The keys of the files that cannot be replaced alone."""
    required: set[str]
    """The keys of the files to replay with them."""
    cause: str
    blocker: str = ""
    """Why that replay is impossible and what to do instead, if it is."""

    def format_error(self, replayed: Collection[str]) -> str:
        """For a replay of the files `replayed`."""
        return (
            f"{some(sorted(self.dependents))} cannot be replayed alone: {self.cause}. No row has "
            f"changed. {self.blocker or _format_replay({*replayed, *self.required})}"
        )

    def format_reason(self) -> str:
        """For the record of each dependent file, which must stay small."""
        keys = self.dependents | self.required
        next_step = _format_replay(keys)
        if len(keys) > _MAX_RECORDED_NAMES:
            next_step = f"Replay it, and the refusal lists up to {len(keys):,} files to add."
        return f"Its old rows are not replaced: {self.cause}. {self.blocker or next_step}"


def _format_replay(keys: Collection[str]) -> str:
    return f"Replay these files together: {', '.join(sorted(keys))}"


def check_replacement(
    session: Session, holdings: Holdings, parts: Sequence[Part], read_batch: ReadBatch
) -> Refusal | None:
    """Simulate the replay with each required file added, until it requires no more."""
    if not get_replaced_loads(parts):
        return None
    with closing(TrialReader(session, read_batch)) as reader:
        dependencies = _find_dependencies(session, holdings, reader, parts)
        if not dependencies:
            return None
        dependents = set().union(*(dependency.dependents for dependency in dependencies))
        cause, required = dependencies[0].cause, set[str]()
        while dependencies:
            for dependency in dependencies:
                records = [r for r in dependency.required if r.file.key not in required]
                required.update(record.file.key for record in records)
                trial = reader.read_files(records)
                unavailable = (f"{k} ({why.rstrip('.')})" for k, why in trial.unavailable.items())
                if source := next(unavailable, dependency.unknown_source):
                    blocker = (
                        f"That may need {source}, which cannot be replayed with it. Instead, "
                        f"{dependency.workaround}."
                    )
                    return Refusal(dependents, required, cause, blocker)
                parts = [*parts, *trial.parts]
            dependencies = _find_dependencies(session, holdings, reader, parts)
        return Refusal(dependents, required, cause)


def _find_dependencies(
    session: Session, holdings: Holdings, reader: TrialReader, parts: Sequence[Part]
) -> list[Dependency]:
    from ingest_core.engine.merge_dependencies import find_merge_dependency
    from ingest_core.engine.transform_dependencies import find_transform_dependencies

    dependencies = list(find_transform_dependencies(session, holdings, reader, parts))
    if dependencies or not session.options.merge_keys:
        return dependencies
    return list(filter(None, [find_merge_dependency(session, holdings, reader, parts)]))
