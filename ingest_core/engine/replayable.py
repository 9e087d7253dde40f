"""Find the bytes of the files that are to be replayed, in the source or in the archive."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from ingest_core.discovery.named import look_up
from ingest_core.engine.backlog import Batch
from ingest_core.engine.session import Session
from ingest_core.errors import TOO_OLD
from ingest_core.ledger.records import Candidate, Copy, FileRecord
from ingest_core.options import Options


def is_replayable(record: FileRecord) -> bool:
    """Files that never gave rows are taken along if they are only set aside."""
    is_open = record.state == "set_aside" and record.code != TOO_OLD and record.file.modified_ns
    return bool(record.state == "loaded" or record.content or is_open)


def locate(session: Session, records: Sequence[FileRecord]) -> list[Candidate | str]:
    """For each record, what to read, or why there is nothing."""
    open_archive = cache(session.options.open_source)
    keys = [record.file.key for record in records if not record.moved_to]
    files = dict(zip(keys, look_up(session.source, keys), strict=True))

    def find(record: FileRecord) -> Candidate | str:
        key, known = record.file.key, record if record.content else None
        if record.moved_to:
            root, *steps = record.moved_to.rsplit("/", key.count("/") + 1)
            [copy] = look_up(open_archive(root), ["/".join(steps)])
            if copy is None or copy.size != record.file.size:
                return f"Its copy in the archive, {record.moved_to}, has gone or changed."
            return Candidate(record.file, known, is_replayed=True, copy=Copy(root, copy))
        if record.cleaning not in (None, "absent"):
            return "clean_source has deleted it."
        file = files[key]
        if file is None or not file.size:
            return f"It is {'empty' if file else 'no longer in the source'}."
        return Candidate(file, known, is_replayed=True)

    with ThreadPoolExecutor(session.source.read_concurrency) as threads:
        return list(threads.map(find, records))


def cut(options: Options, files: Sequence[Candidate]) -> Iterator[Batch]:
    batch, size = list[Candidate](), 0
    for candidate in files:
        batch.append(candidate)
        size += candidate.file.size
        if len(batch) == options.max_files_per_trigger or size >= options.batch_bytes:
            yield Batch(batch)
            batch, size = [], 0
    if batch:
        yield Batch(batch)
