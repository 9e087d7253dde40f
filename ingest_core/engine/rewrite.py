"""Change the types of a table's columns, or drop some, by rewriting it in one commit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from ingest_core.engine.copying import Copies, copy_files
from ingest_core.engine.pool import Pool, open_pool
from ingest_core.engine.retyping import decide_retyped_columns
from ingest_core.engine.session import Session
from ingest_core.errors import StorageError
from ingest_core.schema.changes import Changes
from ingest_core.schema.types import Struct
from ingest_core.sinks.layout import DataFile

_MOST_ROUNDS = 200


def rewrite(session: Session, reshape: Callable[[Struct], Struct], pool: Pool | None) -> None:
    """Give the table the columns that `reshape` makes of those it has.

    The commit holds only on the very version that was read. When another writer gets in first,
    just the files that it added are rewritten before the next try.
    """
    sink, done, written_as = session.sink, Copies(), Struct()
    for _ in range(_MOST_ROUNDS):
        session.sync()
        target = reshape(sink.schema)
        if not Changes.between(sink.schema, target):
            return _discard(session, done)
        layout, live = replace(sink.layout_to_rewrite(target), checks=()), sink.live_files()
        since = Changes.between(written_as, target)
        stale = [g for g in done if since.removed or since.retyped or not live.keys() >= set(g)]
        _discard(session, {group: done.pop(group) for group in stale})
        written_as, covered = target, {key for group in done for key in group}
        rest = [file for key, file in live.items() if key not in covered]
        size = sum(file.size for file in rest)
        with nullcontext(pool) if pool else open_pool(session.crew, size) as workers:
            decisions = decide_retyped_columns(session, workers, layout, rest)
            done |= copy_files(session, workers, sink.schema, layout, rest, decisions=decisions)
        if sink.replace([file for files in done.values() for file in files], target):
            return session.sync()
    session.sync()
    _discard(session, done)
    raise StorageError(
        "CF_TABLE_ERROR",
        f"{sink.store.root} could not be rewritten with its new columns, because other writers "
        "never paused. Nothing is lost. Pause them, and run again.",
    )


def _discard(session: Session, done: Mapping[tuple[str, ...], Sequence[DataFile]]) -> None:
    """A commit whose answer was lost may have put them in the table after all.

    The caller has synced. Doing so here would let a commit pass over files that it never listed.
    """
    if keys := {file.key for files in done.values() for file in files}:
        for key in keys - session.sink.live_keys():
            session.sink.store.delete(key)
