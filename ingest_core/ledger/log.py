"""The batch log: a plan for each batch, and a receipt for each attempt at it.

A receipt's name holds its own attempt and the one before it. The table names the latest
attempt, so one listing shows which receipts are true, however many runs raced or died.
"""

import itertools
import logging
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from ingest_core.ledger.records import Commit, FileRecord, Receipt, damaged, decode
from ingest_core.storage import FileInfo, StateStore
from ingest_core.storage.seals import is_intact, sealed

_LOG = logging.getLogger(__name__)
_PLAN = re.compile(r"\d{12}\.json")
_RECEIPT = re.compile(r"(\d{12})-([0-9a-f]{16})-([0-9a-f]{16})\.json")
_MOST_DELETED = 10_000

Link = tuple[Commit, Commit]
"""A commit and the one before it."""


class BatchLog:
    def __init__(self, store: StateStore) -> None:
        self._store = store

    def plan(self, batch: int) -> list[FileInfo] | None:
        key = _plan_key(batch)
        content = self._store.get(key)
        return None if content is None else self._decode(key, content, list[FileInfo])

    def last_planned(self) -> int:
        names = filter(_PLAN.fullmatch, self._store.names("plans"))
        return max((int(name[:12]) for name in names), default=0)

    def claim_plan(self, batch: int, files: list[FileInfo]) -> bool:
        """Fix a batch's files. False if it was already fixed with others."""
        content = sealed(msgspec.json.encode(files))
        is_claimed = self._store.claim(_plan_key(batch), content) == content
        result = "claimed" if is_claimed else "lost to another run"
        _LOG.debug("Plan for batch %d with %d files: %s", batch, len(files), result)
        return is_claimed

    def write_receipt(self, previous: Commit, receipt: Receipt) -> tuple[Commit, Receipt]:
        commit = Commit(previous.batch + 1, int.from_bytes(os.urandom(8)) >> 1)
        return commit, self._put(_receipt_key((commit, previous)), receipt)

    def receipt(self, link: Link) -> Receipt:
        return self._get(_receipt_key(link))

    def chain(self, after: int, head: Commit) -> list[Link]:
        """The commits from batch `after` + 1 up to `head`, oldest first."""
        if head.batch <= after:
            return []
        before = {}
        for name in self._store.names("receipts", after=f"{after:012d}."):
            if match := _RECEIPT.fullmatch(name):
                batch = int(match[1])
                before[Commit(batch, int(match[2], 16))] = Commit(batch - 1, int(match[3], 16))
        links = []
        while head.batch > after:
            if head not in before:
                fault = f"lacks the receipt for batch {head.batch}, which the table holds"
                raise damaged(self._store.root, fault)
            links.append((head, before[head]))
            head = before[head]
        return links[::-1]

    def write_note(self, stream_id: str, records: list[FileRecord]) -> None:
        """Record files that gave no rows, before the stream has a table to commit to."""
        key = f"notes/{stream_id}/{time.time_ns():020d}-{os.urandom(4).hex()}.json"
        self._put(key, Receipt(records=records))

    def note_names(self, stream_id: str) -> list[str]:
        return self._store.names(f"notes/{stream_id}")

    def note(self, stream_id: str, name: str) -> Receipt:
        return self._get(f"notes/{stream_id}/{name}")

    def compact(self, up_to: int) -> None:
        """Delete the plans and receipts up to that batch, or as many as is quick."""
        keys = []
        # The first two plans stay, to show up a table that has lost the stream's transaction.
        for folder, after in (("receipts", ""), ("plans", f"{2:012d}.json")):
            names = (n for n in self._store.names(folder, after) if n < f"{up_to + 1:012d}")
            keys += [f"{folder}/{name}" for name in itertools.islice(names, _MOST_DELETED)]
        with ThreadPoolExecutor(self._store.read_concurrency) as threads:
            list(threads.map(self._store.delete, keys))
        _LOG.debug("Deleted %d plans and receipts up to batch %d", len(keys), up_to)

    def _put(self, key: str, receipt: Receipt) -> Receipt:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        receipt = replace(receipt, written_at=now)
        self._store.put(key, sealed(msgspec.json.encode(receipt)))
        _LOG.debug("Wrote %s with %d file records", key, len(receipt.records))
        return receipt

    def _get(self, key: str) -> Receipt:
        receipt = self._decode(key, self._store.get(key), Receipt)
        try:
            datetime.fromisoformat(receipt.written_at)
        except ValueError:  # any object would otherwise pass for a receipt of no files
            raise damaged(self._store.url(key), "is no receipt") from None
        return receipt

    def _decode[T](self, key: str, content: bytes | None, kind: type[T]) -> T:
        if content and not is_intact(content):
            raise damaged(self._store.url(key), "does not match its checksum")
        return decode(content, kind, self._store.url(key))


def _plan_key(batch: int) -> str:
    return f"plans/{batch:012d}.json"


def _receipt_key(link: Link) -> str:
    commit, previous = link
    return f"receipts/{commit.batch:012d}-{commit.attempt:016x}-{previous.attempt:016x}.json"
