"""The order of source files that breaks a merge's ties: modification time, then path."""

import math
from collections.abc import Iterable, Mapping, Sequence

from ingest_core.engine.changes import Action, Verdict
from ingest_core.engine.holdings import Load
from ingest_core.engine.session import Session
from ingest_core.ledger.records import Candidate, FileRecord
from ingest_core.storage.base import url_in

type SortKey = tuple[float, str]


def get_sort_key(candidate: Candidate) -> tuple[int, str]:
    """A replay of unchanged content keeps its recorded time, even if the file was touched."""
    file, known = candidate.file, candidate.known
    is_unchanged = known and known.state == "loaded" and file.holds_the_same_as(known.file)
    if known and is_unchanged and candidate.is_replayed:
        return dict(known.modification_times).get(known.stamp, file.modified_ns), file.key
    return file.modified_ns, file.key


def build_modification_times(
    candidate: Candidate, action: Action | None, stamp: int
) -> tuple[tuple[int, int], ...]:
    """Return `FileRecord.modification_times` for a file whose new rows have `stamp`."""
    times, known = {}, candidate.known
    if known and action is not Action.REPLACE:
        times = {s: _estimate_time(known, s) for s in known.stamps if s > 0}
        times |= known.modification_times
    return tuple((times | {stamp: get_sort_key(candidate)[0]}).items())


def _estimate_time(record: FileRecord, stamp: int) -> int:
    """For rows loaded without a recorded time. The file may have been touched since `stamp`."""
    return min(record.file.modified_ns, stamp * 1000)


class FileOrder:
    """Orders the files of one commit, and those of the rows that are already in the table."""

    def __init__(
        self, session: Session, files: Iterable[Candidate], verdicts: Mapping[str, Verdict]
    ) -> None:
        self._session = session
        self._incoming = {session.source.url(c.file.key): c for c in files}
        self.is_replay = any(c.is_replayed for c in self._incoming.values())
        self.grown_urls = {
            session.source.url(key) for key, v in verdicts.items() if v.action is Action.EXTEND
        }

    def get_incoming_key(self, url: str | None) -> SortKey:
        candidate = self._incoming.get(url or "")
        return get_sort_key(candidate) if candidate else (math.inf, "")

    def get_existing_keys(self, loads: Sequence[Load]) -> list[SortKey]:
        """A row that the ledger cannot date loses to a new row, and wins over a replayed one."""
        unknown = (math.inf if self.is_replay else -math.inf, "")
        keys = {url: key for url, _ in loads if (key := self._parse_key(url)) is not None}
        records = dict(zip(keys, self._session.ledger.get(list(keys.values())), strict=True))

        def get_key(url: str, stamp: int) -> SortKey:
            if (record := records.get(url)) is None:
                return unknown
            time = dict(record.modification_times).get(stamp)
            if time is None and record.content and (stamp in record.stamps or record.stamp <= 0):
                time = _estimate_time(record, stamp)
            return unknown if time is None else (time, record.file.key)

        return [get_key(*load) for load in loads]

    def _parse_key(self, url: str | None) -> str | None:
        for root in self._session.roots if url else ():
            key = str(url).removeprefix(root).removeprefix("/")
            if url_in(root, key) == url:
                return key
        return None
