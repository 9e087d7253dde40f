"""Hand a `foreach_batch` function its rows.

They are committed to a table of the checkpoint's, exactly once, and taken out when the function
has returned. No other batch is committed while they are there, so a repeat has the same rows.
"""

from collections.abc import AsyncGenerator, Awaitable, Generator

from ingest_core.engine.functions import blaming, function_of
from ingest_core.engine.session import Session
from ingest_core.engine.target_guard import CheckpointGuard, get_function_app_id
from ingest_core.errors import StorageError
from ingest_core.options import SOURCE_FILE
from ingest_core.sinks.function import MicroBatch


def deliver(session: Session) -> None:
    """Returns once no rows wait, in the version of the table at which the session stands."""
    options, sink = session.options, session.sink
    while options.foreach_batch and sink.id and (files := list(sink.live_files().values())):
        if sink.head != session.ledger.head:
            session.sync()
            continue
        from ingest_core.engine.source_file_column import build_function_input
        from ingest_core.engine.table_files import batches

        layout, number = sink.own_layout(), session.ledger.totals.rows_batch
        names = [f.name for f in layout.schema.fields]
        try:
            rows = build_function_input(
                batch for file in files for batch in batches(sink.store, layout, file, names)
            )
        except StorageError:
            session.sync()
            if files[0].key in sink.live_keys():
                raise
            continue  # a racing run has delivered them
        urls = rows[SOURCE_FILE].drop_null().unique().to_pylist() if SOURCE_FILE in names else []
        guard = CheckpointGuard(session, number, urls)
        batch = MicroBatch(number, get_function_app_id(session), options.open_state, guard)
        advice = "The next run offers it again, with the same rows."
        try:
            with blaming(options.foreach_batch, f"batch {number}", advice):
                returned = function_of(options, "foreach_batch")(rows, batch)
                if isinstance(returned, Awaitable | Generator | AsyncGenerator):
                    getattr(returned, "close", bool)()
                    raise TypeError(
                        "it is async or a generator, so calling it did none of its work"
                    )
        finally:
            if guard.refusal:
                raise guard.refusal from None
        sink.swap(files, [])
        if files[0].key not in sink.live_keys():
            sink.discard(files)
