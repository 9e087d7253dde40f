"""Refuse a stream with no history whose files already have rows in the table."""

import msgspec

from ingest_core.engine.foreign import open_named_table
from ingest_core.engine.holdings import rows_name_files
from ingest_core.engine.session import Session
from ingest_core.errors import CheckpointError
from ingest_core.ledger.records import Identity
from ingest_core.sinks.delta import DeltaSink
from ingest_core.sinks.lineage_queries import iter_source_files

ALREADY_LOADED = "CF_FILES_ALREADY_LOADED"
TAKEOVER_ADVICE = (
    "run `ingest takeover SOURCE TABLE --before TIME` to load only later files. To load them a "
    "second time, set allow_reload=true."
)


def skips_existing_rows_check(session: Session) -> bool:
    """Whether the user has said what becomes of files that are older than the stream."""
    identity, options = session.checkpoint.identity, session.options
    if options.allow_reload or not options.include_existing_files:
        return True
    return bool(identity and (identity.exclusion_notes or identity.taken_before_ns is not None))


def check_files_not_loaded(session: Session) -> None:
    """Raise `CF_FILES_ALREADY_LOADED` before a stream's first rows would duplicate others."""
    options = session.options
    if session.ledger.totals.rows or skips_existing_rows_check(session):
        return
    if (table := open_named_table(session)).id is None or table.count_rows() == 0:
        return
    if url := _find_loaded_file(session, table):
        evidence = f"already has rows of {url}"
    elif name := _find_stream_with_same_source(session, table):
        evidence = f'was loaded from the same files by the stream "{name}"'
    else:
        return
    session.sync()
    if session.ledger.totals.rows:  # a racing run of this stream has loaded them meanwhile
        return
    recovery = ""
    if rows_name_files(session) and not options.foreach_batch:
        recovery = (
            f"run `ingest recover {options.table} {session.where} --name {options.name}` to "
            "continue from those rows, or "
        )
    raise CheckpointError(
        ALREADY_LOADED,
        f'{table.store.root} {evidence}, but the stream "{options.name}" has no record of that. '
        "Loading would duplicate rows, so nothing was written. Use the name and checkpoint that "
        f"loaded them, or {recovery}{TAKEOVER_ADVICE}",
    )


def find_earlier_sources(session: Session, table: DeltaSink) -> list[str]:
    """Return the locations from which a stream of `table` was relocated to this source."""
    identities = (msgspec.json.decode(origin, type=Identity) for origin in table.origins())
    return next((i.earlier_sources for i in identities if i.source == session.source.root), [])


def _find_loaded_file(session: Session, table: DeltaSink) -> str | None:
    selection = session.selection()
    for root in {*session.roots, *find_earlier_sources(session, table)}:
        with table.doing("read"):
            # "0" is the character after "/".
            for urls in iter_source_files(table.table, root, root.rstrip("/") + "0"):
                keys = (key for url in urls if (key := session.get_key(url, [root])) is not None)
                for file in selection.still_there(list(filter(selection.wants, keys))):
                    return session.source.url(file.key)
    return None


def _find_stream_with_same_source(session: Session, table: DeltaSink) -> str | None:
    """Where rows may not name their files, the evidence is the options in the table's log."""
    if table is not session.sink:
        return None
    selection = str(session.where), session.options.path_glob_filter
    for origin in table.origins():
        other = msgspec.json.decode(origin, type=Identity)
        options = other.options
        has_lineage = options.get("lineage_columns", True) and not options.get("transform")
        is_same_source = (options.get("source"), options.get("path_glob_filter")) == selection
        if is_same_source and not has_lineage and other.name != session.options.name:
            return other.name
    return None
