"""From a round of messages to the files that they announce."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator

from ingest_core.discovery.listing import Listing
from ingest_core.discovery.named import look_up, stand_in
from ingest_core.discovery.queues.base import Message, Notice, Service
from ingest_core.discovery.selection import Selection
from ingest_core.ledger.ledger import Ledger
from ingest_core.ledger.records import FileRecord
from ingest_core.storage import FileInfo
from ingest_core.storage.base import are_comparable

_LONGEST_KEY = 1_024


class Announced:
    def __init__(
        self, messages: list[Message], service: Service, selection: Selection, ledger: Ledger
    ) -> None:
        self.events = Counter[str]()
        self.files: list[FileInfo] = []
        self._selection = selection
        self._service = service
        self._folders: set[str] = set()
        self._about: dict[Message, set[str]] = {message: set() for message in messages}
        """The keys, and the prefixes of folders, that each message waits for."""
        notices: dict[str, list[tuple[Message, Notice]]] = {}
        for message in messages:
            for notice in message.notices:
                if (key := self._key(notice)) is None:
                    continue
                self._about[message].add(key)
                if notice.kind == "file":
                    notices.setdefault(key, []).append((message, notice))
        records = dict(zip(notices, ledger.get(list(notices)), strict=True))
        new = [k for k, told in notices.items() if not all(_is_old(n, records[k]) for _, n in told)]
        for key, file in zip(new, look_up(selection.store, new), strict=True):
            self._take(key, file, records[key], notices[key])
        self.events["duplicate"] += sum(map(len, notices.values())) - len(new)
        if self.events["unreadable"]:
            logging.getLogger("ingest_core").warning(
                "%d messages in the queue are no storage events.", self.events["unreadable"]
            )

    def _key(self, notice: Notice) -> str | None:
        """None for an event that calls for nothing, which is counted."""
        kind: str = notice.kind
        folder = self._service.folder
        if kind in ("file", "folder"):
            path = notice.path + "/" * (kind == "folder")
            if kind == "folder" and folder.startswith(path):  # an ancestor of the source
                path = folder
            key = path.removeprefix(folder)
            if notice.bucket != self._service.source.bucket or not path.startswith(folder):
                kind = "outside"
            elif len(path) > _LONGEST_KEY or "\0" in key:
                kind = "unreadable"
            elif kind == "folder":
                self._folders.add(key)
                self.events["folder"] += 1
                return key
            elif key and self._selection.by_name([stand_in(key)]):
                return key
            else:
                kind = "filtered"
        if kind in ("outside", "filtered") and notice.other_spelling not in ("", notice.path):
            return self._key(Notice("file", notice.bucket, notice.other_spelling))
        self.events[kind] += 1
        return None

    def _take(
        self,
        key: str,
        file: FileInfo | None,
        record: FileRecord | None,
        told: list[tuple[Message, Notice]],
    ) -> None:
        other = told[0][1].other_spelling.removeprefix(self._service.folder)
        if file is None and other not in ("", key) and self._selection.wants(other):
            [file] = look_up(self._selection.store, [other])
            for message, _ in told:
                self._about[message].add(other)
        if file is None and record and not any(_is_successor(n, record) for _, n in told):
            self.events["duplicate"] += 1  # it was dealt with, and has been removed since
        elif file is None or self._selection.choose([file]):
            self.events["file"] += 1
            self.files.append(file or stand_in(key))
        else:
            self.events["filtered"] += 1

    def pages(self) -> Iterator[list[FileInfo]]:
        yield self.files
        for folder in self._folders:  # one event tells of all the files in a renamed folder
            yield from Listing(self._selection).pages(folder)

    def done_but_for(self, keys: Collection[str], and_folders: bool) -> list[Message]:
        """The messages that wait for none of those files, nor `and_folders` for any folder."""
        open_ = set(keys) | {
            folder
            for folder in self._folders
            if and_folders or any(key.startswith(folder) for key in keys)
        }
        return [message for message, about in self._about.items() if about.isdisjoint(open_)]


def _is_successor(notice: Notice, record: FileRecord) -> bool:
    """Whether it tells of another file under the name of one that was archived."""
    tag, known = notice.etag.strip('"'), record.file.etag.strip('"')
    return record.is_cleaned and are_comparable(tag, known) and tag != known


def _is_old(notice: Notice, record: FileRecord | None) -> bool:
    """Whether the ledger has that very version, which saves asking the store."""
    if record is None or record.state != "loaded" or record.cleaning or not notice.etag:
        return False
    return notice.etag.strip('"') == record.file.etag.strip('"')
