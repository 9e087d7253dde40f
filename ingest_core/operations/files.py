"""What became of each file, and why any one path is or is not in the table."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Generator, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from ingest_core.discovery.named import key_of, look_up, stand_in
from ingest_core.engine.holdings import LINEAGE, Holdings
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import ConfigError
from ingest_core.ledger.records import FileRecord
from ingest_core.operations.choice import relative
from ingest_core.options import Options
from ingest_core.results import FileState, counted
from ingest_core.storage import FileInfo

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 20_000


def states(options: Options, state: str | None) -> Generator[FileState]:
    with open_session(options) as session:
        yield from states_of(session, state)


def states_of(session: Session, state: str | None) -> Generator[FileState]:
    for record in session.ledger.records():
        if state in (None, record.state):
            yield _state_of(session, record)


def as_table(files: Iterable[FileState], name: str) -> pa.Table:
    import pyarrow as pa

    times = [f"{what}_time" for what in ("create", "discovery", "processed", "commit", "archive")]
    numbers = ("size", "rows", "rescued_rows", "batch")
    names = ["path", "size", *times, "archive_mode", "move_location", "source_id", "flow_name"]
    names += ["ingestion_state", "state", "rows", "rescued_rows", "batch", "error"]
    given = pa.schema((n, pa.int64() if n in numbers else pa.string()) for n in names)
    typed = pa.schema(
        f.with_type(pa.timestamp("us", "UTC")) if f.name in times else f for f in given
    )
    rows, batches = (file.to_dict() | {"source_id": "0", "flow_name": name} for file in files), []
    for some in itertools.batched(rows, _ROWS_AT_ONCE, strict=False):
        batches.append(pa.RecordBatch.from_pylist(some, given).cast(typed))
    return pa.Table.from_batches(batches, typed)


@lru_cache(maxsize=1024)
def _moment(microseconds: int) -> str | None:
    if not 0 < microseconds < 253_402_300_800 * 10**6:
        return None
    moment = datetime.fromtimestamp(microseconds // 10**6, UTC)
    return moment.replace(microsecond=microseconds % 10**6).isoformat()


def _state_of(session: Session, r: FileRecord) -> FileState:
    return FileState(
        session.source.url(r.file.key),
        r.state,
        r.file.size,
        r.rows,
        r.rescued_rows,
        r.last_batch or r.batch,
        r.code,
        r.reason,
        r.is_cleaned,
        r.moved_to,
        create_time=_moment(r.file.modified_ns // 1000),
        discovery_time=_moment((r.found_at or r.at) * 10**6),
        processed_time=_moment(r.stamp if r.stamp > 0 else r.at * 10**6),
        commit_time=_moment(r.at * 10**6) if r.state == "loaded" or r.content else None,
        archive_time=_moment(r.cleaned_at * 10**6),
        skipped_lines=r.skipped_lines,
    )


def explain(options: Options, paths: Iterable[str]) -> list[FileState]:
    with open_session(options) as session:
        return [_explain(session, path) for path in paths]


def _explain(session: Session, path: str) -> FileState:
    def unrecorded(state: str, reason: str, file: FileInfo | None = None) -> FileState:
        return FileState(path, state, file.size if file else 0, 0, 0, None, None, reason)

    try:
        key = key_of(session.source, relative(session, path))
    except ConfigError:
        return unrecorded("outside", f"It is not in the source, {session.where}.")
    if key is None:
        return unrecorded("skipped", "It is a folder. Ask about a file in it.")
    path, [file], [record] = (
        session.source.url(key),
        look_up(session.source, [key]),
        session.ledger.get([key]),
    )
    session.source.address(key)  # which detects any symbolic link in the path
    is_waiting = bool(file and session.candidates([file]))
    if record and not (is_waiting and (record.is_cleaned or not record.content)):
        state = _state_of(session, record)
        changed = "It has been written since, and the next run will look at it." * is_waiting
        remarks = (state.reason or _fate(session, record), changed)
        return dataclasses.replace(state, reason=" ".join(filter(None, remarks)))
    if file is None:
        return unrecorded("missing", "The source has no such file, and the ledger no record of it.")
    if why := session.selection().why_not(file):
        return unrecorded("skipped", why, file)
    if not is_waiting and (owner := session.symlinks.find_owner(file)):
        other_path = session.source.url(owner.file.key)
        return unrecorded("skipped", f"It is the same file as {other_path}.", file)
    if file == stand_in(key):
        return unrecorded("waiting", "It cannot be opened. Grant read access to it.")
    options = session.options
    when = "The next run will load it."
    if not (options.include_existing_files or session.stream_id):
        when = "The first run will leave it out, as include_existing_files is false."
    elif options.is_notified or options.use_incremental_listing:
        unless = "its event was lost" if options.is_notified else "its name sorts too far back"
        when = f"The next run will load it, or if {unless}, the next full listing."
    return unrecorded("waiting", when, file)


def _fate(session: Session, record: FileRecord) -> str:
    options, gave = session.options, f"It gave {counted(record.rows, 'row')}"
    if record.state == "excluded":
        return "It was there before the stream began, and include_existing_files is false."
    if not record.rows:
        return "It was read, and held no rows."
    if options.foreach_batch:
        return f"{gave}, to foreach_batch."
    if record.stamp < 0 or not all(map(session.sink.schema.get, LINEAGE)):
        return f"{gave}."
    urls, stamps = session.urls_of(record.file.key), record.stamps if record.stamp else None
    found = sum(
        number
        for _, counts in Holdings(session).search(urls, stamps)
        for (url, stamp), number in counts.items()
        if url in urls and (stamps is None or stamp in stamps)
    )
    if found == record.rows:
        return f"{gave}, and the table has {'it' if found == 1 else 'them all'}."
    cause = "rows were deleted since, or the table restored"
    if options.merge_keys or options.transform:
        cause = "later versions superseded rows" if options.merge_keys else "there is a transform"
    return f"{gave}, and the table has {found:,}: {cause}."
