"""Have workers copy some of a table's files: under new columns, joined, or less some rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from ingest_core.engine.pool import Pool, is_crash
from ingest_core.engine.reach import check_written
from ingest_core.engine.session import Session
from ingest_core.schema.conventions import Decisions, FileEvidence
from ingest_core.schema.types import Struct
from ingest_core.sinks.layout import DataFile, Layout, TableFile

_MOST_FILES_A_TASK = 1_000

Copies = dict[tuple[str, ...], list[DataFile]]
"""For each group of files, by their keys, the files that replace it."""
GroupDecisions = Mapping[tuple[str, ...], Mapping[str, Decisions]]
"""For each group of files, the decisions by `_source_file`."""


def copy_files(
    session: Session,
    pool: Pool,
    old: Struct,
    new: Layout,
    files: Sequence[TableFile],
    dropped: Mapping[str, Any] | None = None,
    decisions: GroupDecisions | None = None,
) -> Copies:
    """`dropped` has a mask of the rows to leave out, for any file that has some.

    `decisions` apply to string columns that become numbers or dates.
    """
    place = session.options, session.token, session.sink.store.root

    def submit_group(group: list[TableFile]) -> Future[list[DataFile]]:
        masks = [(f, (dropped or {}).get(f.key)) for f in group]
        own_decisions = (decisions or {}).get(tuple(f.key for f in group), {})
        return pool.executor.submit(_rewrite_files, *place, old, new, masks, own_decisions)

    copies = _run_groups(pool, files, submit_group)
    if pool.is_remote:
        check_written(session.sink.store, [file.key for made in copies.values() for file in made])
    return copies


def survey_files(
    session: Session, pool: Pool, old: Struct, new: Layout, files: Sequence[TableFile]
) -> dict[tuple[str, ...], dict[str, FileEvidence]]:
    """For each group that `copy_files` forms, return the evidence by `_source_file`."""
    arguments = session.options, session.token, session.sink.store.root, old, new
    return _run_groups(pool, files, lambda g: pool.executor.submit(_survey_files, *arguments, g))


def _run_groups[T](
    pool: Pool, files: Sequence[TableFile], submit_group: Callable[[list[TableFile]], Future[T]]
) -> dict[tuple[str, ...], T]:
    tasks = [(group, submit_group(group)) for group in _groups(files, pool.task_bytes())]
    results = {}
    for group, task in tasks:
        if is_crash(task.exception()):  # a file that was being read ahead may have killed the pool
            pool.wait_until_idle()
            task = submit_group(group)
        results[tuple(file.key for file in group)] = task.result()
    return results


def _survey_files(*arguments: Any) -> dict[str, FileEvidence]:
    from ingest_core.engine.rewrite_files import collect_evidence

    return collect_evidence(*arguments)


def _rewrite_files(*arguments: Any) -> list[DataFile]:
    from ingest_core.engine.rewrite_files import rewrite_files

    return rewrite_files(*arguments)


def _groups(files: Sequence[TableFile], enough: int) -> Iterator[list[TableFile]]:
    """Within a partition they keep their order, so that rows of one time stay together."""
    group, size = list[TableFile](), 0
    for file in sorted(files, key=lambda file: str(file.partition_values)):
        if size >= enough or len(group) == _MOST_FILES_A_TASK:
            yield group
            group, size = [], 0
        group.append(file)
        size += file.size
    if group:
        yield group
