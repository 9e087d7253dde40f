"""`max_file_age`: drop the records of old files that have left the source.

A file that is still there is never forgotten, as the next listing would take it for new.
"""

import itertools
import time
from contextlib import closing

from msgspec.structs import replace

from ingest_core.discovery.named import look_up
from ingest_core.engine.backlog import Snapshot
from ingest_core.engine.session import Session
from ingest_core.ledger.records import FileRecord, Receipt
from ingest_core.options.values import seconds

_SECONDS_APART = 86_400
_FILES_AT_ONCE = 20_000


def forget_old_files(session: Session) -> int:
    """Does its work once a day at most. Gives how many were forgotten."""
    now, age = time.time(), session.options.max_file_age
    if age is None or not session.ledger.head.batch:
        return 0
    if 0 <= now - session.progress().swept_at < _SECONDS_APART:
        return 0
    forgotten, limit = 0, now - seconds(age)
    with closing(Snapshot()) as old, closing(Snapshot()) as present:
        old.add(record.file for record in session.ledger.records() if _is_old(record, limit))
        if old.size()[0]:
            for page in session.listing(session.selection()).pages():
                present.add(page)
        for files in old.pages(_FILES_AT_ONCE):
            records = session.ledger.get([file.key for file in files if file.key not in present])
            absent = [record for record in records if record and _is_old(record, limit)]
            # The listing leaves out what the options no longer choose, so the store is asked.
            doubtful = [record.file.key for record in absent if record.cleaning != "done"]
            there = set(itertools.compress(doubtful, look_up(session.source, doubtful)))
            keys = [record.file.key for record in absent if record.file.key not in there]
            if keys and not session.amend(Receipt(forgotten=keys)):
                return forgotten
            forgotten += len(keys)
    session.save_progress(replace(session.progress(), swept_at=now))
    return forgotten


def _is_old(record: FileRecord, limit: float) -> bool:
    if record.at > limit or record.cleaning == "begun":
        return False
    is_harmless = record.cleaning == "done" or (record.state != "excluded" and not record.content)
    # Should one of the others come back, only its modification time can show it up.
    return is_harmless or 0 < record.file.modified_ns <= limit * 10**9
