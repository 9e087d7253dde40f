"""Load a local file once, however many symbolic links lead to it.

A file's target is its real path (see `Store.resolve_key`). Its owner is the record of the
path under which it was loaded, which the ledger indexes by target.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ingest_core.ledger.ledger import Ledger, Terms
from ingest_core.ledger.records import UNTRACEABLE, Candidate, FileRecord
from ingest_core.storage import FileChanged, FileInfo, Store


class SymlinkResolver:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger

    def deduplicate(
        self, candidates: list[Candidate], terms: Terms, redirect: bool
    ) -> list[Candidate]:
        """Return one candidate for each target, leaving out those that another path owns.

        With `redirect`, the owner's path takes the place of such a candidate if the file has
        changed, since discovery may not find that path.
        """
        if not (self._store.has_symlinks or self._ledger.totals.has_targets):
            return candidates
        by_target: dict[str, Candidate] = {}
        for candidate in candidates:
            key = candidate.file.key
            target = self._store.resolve_key(key)
            for resolved in self._resolve(candidate, target, terms, redirect):
                key = resolved.file.key
                if target not in by_target or key < by_target[target].file.key:
                    by_target[target] = replace(resolved, target="" if target == key else target)
        return list(by_target.values())

    def find_owner(self, file: FileInfo, target: str | None = None) -> FileRecord | None:
        """Return the record of `file` under another path, if there is one."""
        target = target or self._store.resolve_key(file.key)
        if target != file.key:
            self._ledger.index_targets(_get_link_id(file.key, target), self._store.resolve_key)
        owner = self._ledger.get_by_target(target)
        if owner is None or owner.file.key == file.key:
            return None
        # Otherwise the owner's link was pointed at this file after another had been loaded.
        is_moved = owner.state == "loaded" and owner.file.is_version(file)
        return owner if owner.target in ("", target) or is_moved else None

    def _resolve(
        self, candidate: Candidate, target: str, terms: Terms, redirect: bool
    ) -> Iterator[Candidate]:
        file, known = candidate.file, candidate.known
        owner = self.find_owner(file, target)
        if owner is None or (known and not owner.content):
            yield candidate
        elif self._store.resolve_key(owner.file.key) == target:
            if redirect:
                yield from self._ledger.candidates([replace(file, key=owner.file.key)], terms)
        elif owner.state != "excluded":  # the owner's link was removed, or leads elsewhere
            yield self._inherit(candidate, owner, target)

    def _inherit(self, candidate: Candidate, owner: FileRecord, target: str) -> Candidate:
        """Have the file compared with the content that was loaded under the owner's path."""
        file, known, content = candidate.file, candidate.known, owner.content
        if content is None:
            return candidate
        earlier_links = tuple(sorted({*owner.earlier_links, owner.file.key} - {file.key}))
        if known and known.content:
            if known.target == target and known.content.size < content.size:
                known = replace(known, content=content, earlier_links=earlier_links)
            return replace(candidate, known=known)
        if owner.is_cleaned and not owner.file.is_version(file):
            from ingest_core.engine.archive import begins_with  # which imports the session

            try:
                if not begins_with(self._store, file, content):
                    return candidate  # a new file that reuses the path of a cleaned one
            except FileChanged, OSError:
                pass  # the comparison raises it again, and leaves the file for the next run
        reason = f"It was loaded as {self._store.url(owner.file.key)}, a link to the same file."
        inherited = FileRecord(
            file,
            "loaded",
            content=content,
            reason=reason,
            stamp=UNTRACEABLE,
            target=target,
            earlier_links=earlier_links,
        )
        return Candidate(file, inherited)


def _get_link_id(key: str, target: str) -> str:
    """Identify the directory link that `key` passes through. All links to files share one id."""
    link, destination = key.split("/"), target.split("/")
    if link[-1] != destination[-1]:
        return ""
    while link and destination and link[-1] == destination[-1]:
        del link[-1], destination[-1]
    return "\0".join(["/".join(link), "/".join(destination)])
