"""Rebuild a checkpoint that is lost or damaged, from the rows' own account of their files."""

import dataclasses
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import msgspec
import xxhash
from msgspec.structs import replace

from ingest_core.discovery.progress import Progress, write_progress
from ingest_core.engine.backlog import Snapshot
from ingest_core.engine.existing_rows import find_earlier_sources
from ingest_core.engine.holdings import rows_name_files
from ingest_core.engine.log_audit import reset_audit_state
from ingest_core.engine.row_counts import RowCounts
from ingest_core.engine.session import Session
from ingest_core.errors import CheckpointError, StorageError
from ingest_core.ledger import snapshots
from ingest_core.ledger.checkpoint import read_identity, refuse_forgotten, write_identity
from ingest_core.ledger.index import Index
from ingest_core.ledger.manifest import encode_manifest
from ingest_core.ledger.records import FORMAT_VERSION, Commit, Identity, Origin, Receipt
from ingest_core.operations.ledger_rebuild import LedgerRebuild
from ingest_core.operations.load_history import LoadHistory
from ingest_core.options import Options
from ingest_core.results import Recovery
from ingest_core.storage import canonical


def recover(options: Options, moved_from: str | None, is_dry: bool) -> Recovery:
    # Not the cached index, which may still have what the checkpoint has lost.
    with tempfile.TemporaryDirectory() as scratch, closing(Index(Path(scratch, "index"))) as index:
        session = Session(options, index, is_one_off=False)
        result = Recovery(session.checkpoint.store.root, is_dry, _is_lost(session))
        if result.was_lost:
            identity = _identity(session, moved_from and canonical(moved_from))
            session.checkpoint.identity = identity
            index.reset(identity.ledger_id)
            with (
                closing(RowCounts(session)) as counts,
                closing(LoadHistory(session)) as history,
                closing(Snapshot()) as listed,
            ):
                _check_rows_are_own(session, counts)
                evidence = counts, history, listed
                LedgerRebuild(
                    session, identity, index, *evidence, result, bool(moved_from)
                ).execute()
            if not is_dry:
                _install(session, identity, index)
        return result


def _is_lost(session: Session) -> bool:
    try:
        session.sync()
        session.pending_plan()
    except CheckpointError as error:
        if error.code not in ("CF_CHECKPOINT_MISSING", "CF_CHECKPOINT_DAMAGED"):
            raise
        if not session.sink.head.batch:
            raise _refusal(
                session, "it has no batch of this stream", "Delete the checkpoint"
            ) from None
        return True
    if session.is_fresh and session.sink.id and session.sink.count_rows() != 0:
        return True  # a stream with no history adopts the rows of its files
    if not session.stream_id:
        raise _refusal(session, "it has no batch of this stream", "Check the stream's name")
    return False


def _check_rows_are_own(session: Session, counts: RowCounts) -> None:
    if counts.has_unnamed_rows and session.options.transform:
        raise _refusal(session, "the transform dropped _source_file", "Restore it from a backup")
    if counts.get_stamp_range() is None and (counts.foreign_url or counts.has_unnamed_rows):
        example = counts.foreign_url or "no file"
        cause = f"its rows are not from {session.where}, but such as {example}"
        raise _refusal(session, cause, "Check the source. If it has moved, give --moved-from")


def _identity(session: Session, moved_from: str | None) -> Identity:
    options, sink, source = session.options, session.sink, session.source.root
    if options.foreach_batch or not rows_name_files(session):
        raise _refusal(session, "its rows do not name their files", "Restore it from a backup")
    origin = sink.origin()
    old = session.checkpoint.identity or (origin and msgspec.json.decode(origin, type=Identity))
    if not old:  # the id must be the same for two who recover at once
        stream_id = uuid.uuid5(uuid.NAMESPACE_URL, f"{sink.id}/{options.name}/{sink.head}").hex
        old = Identity(FORMAT_VERSION, stream_id, options.name, moved_from or source, {})
    if not sink.head.batch:
        old = replace(old, earlier_sources=find_earlier_sources(session, sink))
    refuse_forgotten(options, old)
    home = dataclasses.replace(
        options, checkpoint=old.options.get("checkpoint")
    ).checkpoint_location
    if canonical(home) != session.checkpoint.store.root and read_identity(options.open_state(home)):
        raise _refusal(session, f"it is at {home}, and not lost", "Give that as the checkpoint")
    if old.source not in (source, moved_from):
        step = "Give that as the source, or if it has moved, as --moved-from"
        raise _refusal(session, f"the stream loaded {old.source}", step)
    moved = old.moved_to(source, session.recorded_options())
    return replace(moved, table_id=sink.id, format=options.format or old.format)


def _install(session: Session, identity: Identity, index: Index) -> None:
    """The snapshot stands for a batch that has no receipt, so no cached index can bypass it."""
    sink, store = session.sink, session.checkpoint.store
    commit = Commit(sink.head.batch + 1, xxhash.xxh3_64_intdigest(str(sink.head).encode()) >> 1)
    conventions = (
        msgspec.json.decode(old, type=Origin).conventions if (old := sink.origin()) else {}
    )
    index.apply(Receipt(has_rewritten=True, conventions=conventions), head=commit)
    snapshots.upload(index, store)
    write_progress(store, Progress())
    reset_audit_state(session)
    for batch in (1, 2)[: commit.batch]:
        session.ledger.log.claim_plan(batch, [])
    # Adopted rows have no manifest in this stream's commits, which a later recovery must know.
    manifest = encode_manifest(commit.batch, [], session.source.root) if sink.head.batch else None
    if not sink.commit(commit, origin=session.checkpoint.origin(conventions), manifest=manifest):
        raise StorageError(
            "CF_TABLE_ERROR",
            f"A run committed to {sink.store.root} meanwhile. Stop it, and recover again.",
        )
    write_identity(store, identity)


def _refusal(session: Session, cause: str, step: str) -> CheckpointError:
    return CheckpointError(
        "CF_RECOVERY_REFUSED",
        f'The checkpoint of stream "{session.options.name}" cannot be rebuilt from '
        f"{session.sink.store.root}: {cause}. Nothing has changed. {step}.",
    )
