"""Detect that a file which was set aside as archived has been restored.

A restore changes neither the size, the modification time nor the ETag, so only a read shows it.
"""

import itertools
import random
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from ingest_core.engine.session import Session
from ingest_core.errors import FileArchived
from ingest_core.ledger.records import FileRecord
from ingest_core.storage import FileChanged

_SAMPLE_SIZE = 1_000


def reopen_restored_files(session: Session) -> list[str]:
    """Reopen the restored files among all that are set aside as archived. Return their keys.

    To bound the cost of an idle run, this stops at the first random sample with no restored file.
    """
    archived_keys, restored_keys = session.ledger.list_archived_keys(), list[str]()
    random.shuffle(archived_keys)
    for sample in itertools.batched(archived_keys, _SAMPLE_SIZE, strict=False):
        if not (keys := reopen_if_restored(session, session.ledger.get(sample))):
            break
        restored_keys += keys
    return restored_keys


def reopen_if_restored(session: Session, records: Iterable[FileRecord | None]) -> list[str]:
    """Make the restored files among `records` candidates in this session. Return their keys."""

    def is_restored(record: FileRecord) -> bool:
        session.source.count("GET")
        try:
            session.source.read(record.file, 0, 1)
        except FileArchived, FileNotFoundError, PermissionError:
            return False
        except FileChanged:  # as after a restore by copying the object onto itself
            pass
        return True

    archived = [record for record in records if record and record.is_awaiting_restore]
    if not archived:
        return []
    with ThreadPoolExecutor(session.source.read_concurrency) as threads:
        restored = itertools.compress(archived, threads.map(is_restored, archived))
        keys = [record.file.key for record in restored]
    session.terms = session.terms._replace(restored=session.terms.restored.union(keys))
    return keys
