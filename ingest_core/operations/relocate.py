"""Point a checkpoint at the new place of its source."""

import itertools
from contextlib import closing

from ingest_core.discovery.listing import Listing
from ingest_core.discovery.progress import Progress, write_progress
from ingest_core.discovery.queues import open_service
from ingest_core.engine.archive import begins_with
from ingest_core.engine.backlog import Snapshot
from ingest_core.engine.probes import recorded_identity
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import ConfigError
from ingest_core.ledger.checkpoint import write_identity
from ingest_core.options import Options
from ingest_core.results import Relocation

_MOST_COMPARED = 100_000


def relocate(options: Options, without_files: bool, is_dry: bool) -> Relocation:
    old = recorded_identity(options)
    with open_session(options, moved_from=old.source) as session, closing(Snapshot()) as listed:
        new, store = session.source.root, session.checkpoint.store
        is_ours = options.is_notified and not options.own_queue and new != old.source
        if is_ours and open_service(options, session.source).open(session.stream_id):
            raise ConfigError(
                "CF_SOURCE_DIRECTORY_CHANGED",
                f"The stream's queue hears only of {old.source}. Remove it with `ingest "
                "notifications teardown` and that source. The next run sets up another.",
            )
        for page in Listing(session.selection()).pages():
            listed.add(page)
        known = _count_known(session, listed)
        is_expected = any(r.content and not r.cleaning for r in session.ledger.records())
        if is_expected and not (known or without_files):
            raise ConfigError(
                "CF_SOURCE_DIRECTORY_CHANGED",
                f"None of the loaded files is in {session.where}, so no path can be checked. "
                "Copy them first. If they will never be there, give --without-files.",
            )
        if not is_dry:
            assert session.checkpoint.identity is not None
            write_progress(store, Progress())
            write_identity(
                store, session.checkpoint.identity.moved_to(new, session.recorded_options())
            )
        return Relocation(
            old.options.get("source", old.source),
            str(session.where),
            known,
            listed.size()[0] - known,
            is_dry,
        )


def _count_known(session: Session, listed: Snapshot) -> int:
    """Refuses a folder that has loaded files under other paths, as one a level too high does."""
    absent = (r for r in session.ledger.records() if r.content and r.file.key not in listed)
    alike = {
        (record.file.key.rpartition("/")[2], record.file.size): record
        for record in itertools.islice(absent, _MOST_COMPARED)
    }
    known = 0
    for page in listed.pages():
        for file, record in zip(page, session.ledger.get([f.key for f in page]), strict=True):
            known += record is not None
            twin = None if record else alike.get((file.key.rpartition("/")[2], file.size))
            content = twin.content if twin else None
            if (
                twin
                and content
                and (not content.digest or begins_with(session.source, file, content))
            ):
                raise ConfigError(
                    "CF_SOURCE_DIRECTORY_CHANGED",
                    f"{session.source.url(file.key)} was loaded as {twin.file.key}, and would be "
                    "loaded again. Nothing has changed. Give the folder under which the files have "
                    "the paths that they had.",
                )
    return known
