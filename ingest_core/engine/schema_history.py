"""Show a stream's schema versions, accept columns into them, and take one back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ingest_core.engine.evolution import Evolution
from ingest_core.engine.rewrite import rewrite
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import ConfigError, IngestError
from ingest_core.ledger.records import Receipt
from ingest_core.options import Options
from ingest_core.results import SchemaChange, SchemaHistory, columns_of
from ingest_core.schema.changes import Changes
from ingest_core.schema.ddl import parse_hints, path_text
from ingest_core.schema.hints import apply_hints
from ingest_core.schema.merge import overlay
from ingest_core.schema.types import Struct, parts
from ingest_core.schema.versions import SchemaVersion


def history(options: Options) -> SchemaHistory:
    with open_session(options) as session:
        return history_of(session)


def history_of(session: Session) -> SchemaHistory:
    versions, evolution = session.schema_versions.all(), Evolution(session)
    befores = [Struct(), *(version.schema for version in versions)]
    waiting, changes = _waiting(session, evolution)
    return SchemaHistory(
        columns_of(evolution.schema),
        tuple(
            _change(version, Changes.between(before, version.schema))
            for before, version in zip(befores, versions, strict=False)
        ),
        _change(waiting, changes) if waiting and changes else None,
    )


def _change(version: SchemaVersion, changes: Changes) -> SchemaChange:
    return SchemaChange(version.number, version.saved_at, version.caused_by, tuple(changes.lines()))


def _waiting(session: Session, evolution: Evolution) -> tuple[SchemaVersion | None, Changes]:
    proposal, schema = session.schema_versions.proposal(), evolution.schema
    return proposal, Changes.between(
        schema, overlay(schema, proposal.schema if proposal else schema)
    )


def accept(options: Options, columns: Sequence[str]) -> SchemaHistory:
    with open_session(options) as session:
        evolution = _changeable(session)
        proposal, waiting = _waiting(session, evolution)
        unwanted = {path_text(path).lower(): (path, f) for path, f in waiting.added}
        hints = []
        for column in columns:
            if not unwanted.pop(column.strip().lower(), None) and not unwanted.pop(
                path_text([column]).lower(), None
            ):
                try:
                    hints += parse_hints(column)
                except ValueError:
                    raise _refusal(
                        f"{column!r} is not waiting; these are: {waiting.new_names or 'none'}. "
                        "To add another column, give its type too, as in 'coupon STRING'."
                    ) from None
        if not (columns or waiting):
            raise _refusal("No column is waiting. Name one with its type, as in 'coupon STRING'.")
        schema = before = evolution.schema
        if proposal:
            left_out = replace(waiting, added=list(unwanted.values()) if columns else [])
            schema = left_out.undo(overlay(schema, proposal.schema))
        schema = apply_hints(schema, hints)
        for name in filter(schema.get, options.own_names):
            raise _refusal(f"{name} is a column that the stream itself adds.")
        if retyped := Changes.between(before, schema).retyped_names:
            raise _refusal(f"{retyped[0]} is a column already, and keeps its type.")
        evolution.save(before)
        evolution.save(schema, f"accepted from {proposal.caused_by}" if proposal else "accepted")
        return history_of(session)


def revert(options: Options, number: int) -> SchemaHistory:
    with open_session(options) as session:
        evolution = _changeable(session)
        if options.foreach_batch and session.sink.id and session.sink.live_keys():
            raise _refusal("A batch is waiting for foreach_batch. Run the stream first.")
        changes, schema = _still_in_force(session, number), evolution.schema
        undone, table = changes.undo(schema), session.sink.schema
        if not Changes.between(schema, undone):
            raise _refusal(
                f"Nothing of version {number} is left to take back: later versions have undone or "
                "changed it. Take those back first."
            )
        if any(path and type_ == Struct() for path, type_ in parts(undone).items()):
            raise _refusal(f"That would leave a struct with no field, so version {number} stays.")
        if is_rewritten := bool(Changes.between(table, changes.undo(table))):
            session.sink.layout_to_rewrite(changes.undo(table))
        cause = f"version {number} taken back"
        # Saved first, so that a run which sees the new table does not add the columns again;
        # and afterwards, because a run that began in between has saved the old table's.
        evolution.save(undone, cause)
        try:
            rewrite(session, changes.undo, None)
        except IngestError:
            evolution.save(evolution.schema)
            raise
        session.schema_versions.refresh()
        evolution.save(changes.undo(evolution.schema), cause)
        session.schema_versions.withdraw()
        while is_rewritten and not session.amend(Receipt(has_rewritten=True), insist=True):
            pass  # another run took that batch
        return history_of(session)


def _still_in_force(session: Session, number: int) -> Changes:
    """That version's changes, less the columns that some later file has brought anew."""
    versions = session.schema_versions.all()
    steps = {
        new.number: (new, Changes.between(old.schema, new.schema))
        for old, new in pairwise(versions)
    }
    if number not in steps:
        raise _refusal(
            f"Version {number} is not a change: choose from {list(steps) or 'none'}. "
            "To be rid of the first schema, load into a new table."
        )
    if (changes := steps[number][1]).removed:
        raise _refusal(f"Version {number} removed columns. Accept them to have them again.")
    later = (step for n, (version, step) in steps.items() if n > number and version.caused_by)
    anew = {name.lower() for step in later for name in step.new_names}
    return replace(changes, added=[a for a in changes.added if path_text(a[0]).lower() not in anew])


def _changeable(session: Session) -> Evolution:
    session.schema_versions.refresh()
    evolution = Evolution(session)
    if session.options.schema:
        raise _refusal("This stream has an explicit schema. Change that option.")
    if not evolution.is_known:
        raise _refusal("This stream has no schema yet. Run it first, or give schema_hints.")
    return evolution


def _refusal(message: str) -> ConfigError:
    return ConfigError("CF_SCHEMA_CHANGE_REFUSED", message)
