"""Look at a stream without changing it. These work from any host, beside a running stream."""

import itertools
import time
from contextlib import closing, suppress
from typing import Any

from ingest_core.discovery.listing import Listing
from ingest_core.discovery.location import locate_source
from ingest_core.discovery.positions import Skips
from ingest_core.discovery.progress import NEVER_LISTED, Progress, read_progress, why_list_in_full
from ingest_core.discovery.queues import open_service
from ingest_core.engine.backlog import Snapshot
from ingest_core.engine.no_match import explain_no_match
from ingest_core.engine.restored_files import reopen_restored_files
from ingest_core.engine.revision import get_revision
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import CheckpointError
from ingest_core.ledger.checkpoint import Checkpoint, read_identity
from ingest_core.ledger.log import BatchLog
from ingest_core.ledger.records import Identity, decode
from ingest_core.options import Options
from ingest_core.results import Backlog, Discovery, Status, columns_of
from ingest_core.sinks.delta import DeltaSink
from ingest_core.storage import canonical

_NOT_FOUND = "CF_CHECKPOINT_NOT_FOUND"


def backlog(options: Options, stop_at: int | None, timeout: float | None) -> Backlog:
    deadline = None if timeout is None else time.monotonic() + timeout
    reason = None
    if options.is_notified:
        queued, reason = _ask_queue(options)
        if queued:
            return queued
    with open_session(options) as session, closing(Snapshot()) as snapshot:
        if not (options.include_existing_files or session.stream_id):
            return Backlog(0, 0, reason=NEVER_LISTED)
        progress = Progress()
        if options.use_incremental_listing and session.stream_id and not options.is_notified:
            progress = session.progress()
            reason = why_list_in_full(progress, options, session.where.pattern, None)
        selection = session.selection()
        listing = Listing(selection, Skips(progress.skips))
        waiting = selection.still_there(progress.waiting + reopen_restored_files(session))
        is_complete, files, oldest = False, 0, None
        with suppress(TimeoutError):
            for page in itertools.chain([waiting], listing.pages(deadline=deadline)):
                new = snapshot.add_new(session, page)
                files += len(new)
                times = [oldest, *(file.modified_ns / 10**9 for file in new)]
                oldest = min(filter(None, times), default=None)
                if stop_at and files >= stop_at and (files := snapshot.size()[0]) >= stop_at:
                    break
            else:
                is_complete = True
        discovery: Discovery = "incremental listing" if progress.skips else "listing"
        batch = session.ledger.head.batch
        no_match = explain_no_match(session, selection) if is_complete else None
        return Backlog(*snapshot.size(), discovery, reason, is_complete, oldest, batch, no_match)


def _ask_queue(options: Options) -> tuple[Backlog | None, str | None]:
    """What it holds, if it can say, and why a full listing is due. This opens no table or index."""
    state = options.open_state(options.checkpoint_location)
    source = locate_source(options, state)
    checkpoint = Checkpoint(state, options.name, source.store.root, str(options.table))
    checkpoint.load()
    stream_id = checkpoint.identity.stream_id if checkpoint.identity else ""
    queue = (
        open_service(options, source.store).open(stream_id)
        if stream_id or options.own_queue
        else None
    )
    if queue is None:
        return Backlog(0, None, "notifications", "notifications are yet to be set up"), None
    progress = read_progress(state, stream_id)
    reason = why_list_in_full(progress, options, source.pattern, queue)
    if (depth := queue.depth()) is None:
        return None, reason
    files = max(depth, len(progress.waiting))  # what a listing left behind has no message
    batch = BatchLog(state).last_planned() if files else None
    return Backlog(files, None, "notifications", reason, batch=batch), reason


def status(options: Options) -> Status:
    with open_session(options) as session:
        return status_of(session)


def status_of(session: Session) -> Status:
    options = session.options
    session.schema_versions.refresh()
    totals, schema = session.ledger.totals, session.schema_versions.latest
    return Status(
        name=options.name,
        source=str(session.where),
        table=session.sink.store.root,
        checkpoint=session.checkpoint.store.root,
        format=options.format,
        table_version=session.sink.version,
        schema_version=schema.number if schema else None,
        batches=totals.head.batch,
        files=totals.files.get("loaded", 0),
        bytes=totals.bytes,
        rows=totals.rows,
        rescued_rows=totals.rescued_rows,
        set_aside=totals.files.get("set_aside", 0),
        dismissed=totals.files.get("dismissed", 0),
        excluded=totals.files.get("excluded", 0),
        last_batch_at=totals.last_batch_at,
        revision=get_revision(session),
        table_rows=None if options.foreach_batch else session.sink.count_rows(),
        columns=columns_of(session.sink.schema),
    )


def recorded_identity(where: Options) -> Identity:
    store = where.open_state(where.checkpoint_location)
    if (identity := read_identity(store)) is None:
        raise CheckpointError(
            _NOT_FOUND,
            f"There is no checkpoint at {store.root}. Either the stream has found no file yet, "
            "or it has another name or checkpoint: give that. If it is lost, run "
            "`ingest recover TABLE SOURCE` with the stream's options.",
        )
    return identity


def recorded_options(where: Options) -> dict[str, Any]:
    """From the checkpoint or, if that is lost, from what the table's log says of it."""
    try:
        return recorded_identity(where).options
    except CheckpointError as error:
        if error.code == "CF_CHECKPOINT_TOO_NEW":
            raise
        fault = error
    here, sink = (
        canonical(where.checkpoint_location),
        DeltaSink(where.open_state(where.table), where.name, ()),
    )
    sink.refresh()
    if sink.id is None and fault.code == _NOT_FOUND:
        raise CheckpointError(
            fault.code,
            f"There is no Delta table at {sink.store.root}, and no checkpoint at {here}. "
            "Check the path and the stream's name. A stream has neither until it finds a file.",
        )
    if not (sink.head.batch and (origin := sink.origin())):
        raise fault
    options = decode(origin.encode(), Identity, sink.store.root).options
    if not where.checkpoint and (elsewhere := options.get("checkpoint", here)) != here:
        raise CheckpointError(
            fault.code,
            f"The stream keeps its checkpoint at {elsewhere}. Give that as --checkpoint.",
        )
    return options
