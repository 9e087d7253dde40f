"""Join a table's small files."""

import logging
from collections import defaultdict

from ingest_core.engine.copying import copy_files
from ingest_core.engine.pool import Crew, open_pool
from ingest_core.engine.session import Session
from ingest_core.errors import IngestError
from ingest_core.sinks.layout import FULL, LiveFile

SURPLUS = 50
_BATCHES_APART = 10
_SMALL_BYTES = 8 << 20
_SMALL_ROWS = 100_000
_MOST_FILES_A_RUN = 5_000
_GROUP_BYTES = 64 << 20


def compact_if_due(session: Session, since_batch: int) -> int:
    """Gives how many files were joined. The rows are loaded, so a failure only warns."""
    sink, batch = session.sink, session.ledger.head.batch
    is_time = batch // _BATCHES_APART > since_batch // _BATCHES_APART or sink.added >= SURPLUS
    if not (is_time and session.options.auto_compact) or session.options.foreach_batch:
        return 0
    try:
        if len(sink.live_keys()) <= SURPLUS or sink.obstacles(changes_rows=False):
            return 0
        groups = small_files(session)
        if sum(len(group) - 1 for group in groups) >= SURPLUS:
            files = [file for group in groups for file in group]
            return join(session, files[:_MOST_FILES_A_RUN])[0]
    except IngestError as error:
        logging.getLogger("ingest_core").warning("Small files were not joined: %s", error)
    return 0


def small_files(session: Session) -> list[list[LiveFile]]:
    """Of each partition that has several."""
    groups = defaultdict(list)
    for file in session.sink.live_files().values():
        if file.size < _SMALL_BYTES and (file.rows or 0) < _SMALL_ROWS and FULL not in file.key:
            groups[str(file.partition_values)].append(file)
    return [group for group in groups.values() if len(group) > 1]


def join(session: Session, files: list[LiveFile]) -> tuple[int, int]:
    """Gives how many files went and came. Those that another writer touches meanwhile stay."""
    sink, layout = session.sink, session.sink.own_layout().as_stored()
    size = sum(file.size for file in files)
    crew = session.crew if session.crew.cluster or size > _GROUP_BYTES else Crew(1)
    with open_pool(crew, size, _GROUP_BYTES) as pool:
        copies = copy_files(session, pool, layout.schema, layout, files)
    sink.refresh()
    live = sink.live_files()
    for group in [group for group in copies if not live.keys() >= set(group)]:
        sink.discard(copies.pop(group))
    old = [live[key] for group in copies for key in group]
    new = [file for made in copies.values() for file in made]
    # A swap that fails may have gone through unacknowledged, so its files are not deleted here.
    is_done = new and (sink.swap(old, new) or new[0].key in sink.live_keys())
    return (len(old), len(new)) if is_done else (0, 0)
