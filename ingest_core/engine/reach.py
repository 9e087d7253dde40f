"""See that remote workers read and write the same places as the driver.

A path on a disk that they do not share, or a bucket at another endpoint, would have the driver
commit files that are not there.
"""

from collections.abc import Sequence

from ingest_core.discovery.named import look_up
from ingest_core.engine.session import Session
from ingest_core.engine.work import Fault, Piece, Report
from ingest_core.errors import ConfigError
from ingest_core.storage import Store


def check_written(store: Store, keys: Sequence[str]) -> None:
    for key, found in zip(keys, look_up(store, keys), strict=True):
        if found is None:
            raise _apart(f"A worker wrote {store.url(key)}, but the driver finds no such file")


def check_reports(session: Session, tasks: Sequence[tuple[Sequence[Piece], Report]]) -> None:
    check_written(session.sink.store, [f.key for _, report in tasks for f in report.data_files])
    if keys := [report.bad_records_key for _, report in tasks if report.bad_records_key]:
        check_written(session.options.open_state(session.options.bad_records_path), keys)
    unread = [
        piece.file
        for pieces, report in tasks
        for piece, outcome in zip(pieces, report.outcomes, strict=True)
        if outcome.fault in (Fault.MISSING, Fault.CHANGED) and not piece.copy
    ]
    found = look_up(session.source, [file.key for file in unread])
    for file, now in zip(unread, found, strict=True):
        if now and now.is_version(file):
            url = session.source.url(file.key)
            raise _apart(f"The driver finds {url}, but a worker finds another file or none")


def _apart(cause: str) -> ConfigError:
    return ConfigError(
        "CF_WORKERS_APART",
        f"{cause}. The batch was not committed. Keep the files in a bucket, or on a disk that "
        "every worker has at the same path, and give any endpoint in storage_options.",
    )
