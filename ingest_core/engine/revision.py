"""The revision of a stream, which identifies the rows that it has written to its table."""

from ingest_core.engine.probing import Revision
from ingest_core.engine.session import Session, open_session
from ingest_core.ledger.log import BatchLog
from ingest_core.options import Options


def get_revision(session: Session) -> str | None:
    if not (session.sink.id and session.stream_id):
        return None
    totals = session.ledger.totals
    revision = f"{session.sink.id[:8]}-{totals.rows}"
    return f"{revision}-{totals.rewrite_batch}" if totals.rewrite_batch else revision


def read_revision(options: Options, latest_batch: int | None, cached: Revision | None) -> Revision:
    """Open the table and the ledger only if the stream has a batch that `cached` does not cover.

    `latest_batch` may be planned and not yet committed. If None, it is read from the checkpoint.
    """
    if cached and cached.batch:
        if latest_batch is None:
            latest_batch = BatchLog(options.open_state(options.checkpoint_location)).last_planned()
        if latest_batch == cached.batch:
            return cached
    with open_session(options) as session:
        return Revision(get_revision(session) or "", session.ledger.head.batch)
