"""Detect a text file that is still being written, for streams that cannot take a record back."""

import time
from collections.abc import Sequence
from contextlib import suppress

from ingest_core.engine.session import Session
from ingest_core.engine.work import FILE_ERRORS
from ingest_core.formats import FORMATS
from ingest_core.ledger.records import Candidate
from ingest_core.storage import FileInfo

QUIET_PERIOD_SECONDS = 60
_HEAD_BYTES = 1 << 20
_TAIL_BYTES = 16


def find_incomplete_files(session: Session, files: Sequence[Candidate]) -> list[str]:
    """Return the keys of the files that were just modified and may end inside a record.

    In a merge, a truncated key would supersede another key's row. `foreach_batch` would pass a
    truncated value on. Other streams replace the truncated row once the file is complete.
    """
    options, source, now = session.options, session.source, time.time()
    if source.is_object_store or not (options.merge_keys or options.foreach_batch):
        return []
    if not FORMATS[str(options.format)].can_resume or options.whole_text:
        return []
    terminators = (b"\n", b"\r", *((b"}", b"]") if options.format == "json" else ()))
    if options.format == "text" and options.line_sep:
        terminators = (options.line_sep.encode(),)

    def is_unterminated(file: FileInfo) -> bool:
        with suppress(*FILE_ERRORS):  # the reader raises it again, and records it
            tail = source.read(file, max(file.size - _TAIL_BYTES, 0), file.size)
            if not tail.rstrip(b"\0").endswith(terminators):  # UTF-16 pads them with NUL
                from ingest_core.formats.text_content import is_container

                # A truncated container is set aside, so it loads no truncated record.
                return not is_container(source.read(file, 0, min(_HEAD_BYTES, file.size)), file.key)
        return False

    return [
        candidate.file.key
        for candidate in files
        if abs(now - candidate.file.modified_ns / 1e9) < QUIET_PERIOD_SECONDS
        and not (candidate.is_replayed or candidate.held)
        and is_unterminated(candidate.file)
    ]
