"""Which keys under a source's root are the stream's to load, however they were found."""

import functools
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from ingest_core.discovery.globs import Place, start_of
from ingest_core.discovery.location import Source
from ingest_core.discovery.named import look_up, stand_in
from ingest_core.errors import ConfigError
from ingest_core.options import Options
from ingest_core.storage import FileInfo, StateStore
from ingest_core.storage.names import is_sidecar, is_skipped_file, is_skipped_folder

_MOST_REMEMBERED = 100_000


class Selection:
    def __init__(self, source: Source, options: Options, own_locations: Iterable[str]) -> None:
        """`own_locations` are the addresses of the table and the like, which may be inside."""
        self.store = source.store
        self.is_recursive = options.recursive_file_lookup
        self._address = source.store.address()
        own = (f"{address}/" for address in own_locations)
        self._own = tuple(folder for folder in own if not f"{self._address}/".startswith(folder))
        self._start = start_of(source.pattern, options.use_strict_globber)
        self._names = start_of(options.path_glob_filter) if options.path_glob_filter else None
        self._skips_sidecars = not (
            options.format == "binaryFile"
            or options.whole_text
            or is_sidecar(source.pattern.rpartition("/")[2])
            or is_sidecar(options.path_glob_filter or "")
        )
        self._after = _nanoseconds(options.modified_after)
        self._before = _nanoseconds(options.modified_before)
        self.skipped = 0
        """A folder counts once: it is not looked into."""
        self.has_matches = False
        """Whether `choose` has returned any file."""
        self.excluded_by: set[str] = set()
        """The rules, other than the source's glob, that have excluded a file or directory."""
        self._counted: set[str] = set()
        self._inside = functools.lru_cache(maxsize=4096)(self._enter)

    def is_own(self, key: str) -> bool:
        return f"{self.store.address(key)}/".startswith(self._own)

    def key_at(self, address: str) -> str | None:
        """None if the address is not in the source."""
        is_inside = f"{address}/".startswith(f"{self._address}/")
        return address[len(self._address) + 1 :] if is_inside else None

    def first_name(self, key: str) -> str:
        """The key of what a link leads to, if that would be loaded anyway."""
        target = self.key_at(self.store.address(key))
        return target if target and target != key and self.wants(target) else key

    def place(self, prefix: str) -> Place | None:
        """Where the folder stands in the pattern. None if no file in it or under it is wanted.

        `prefix` is empty, or ends with a slash.
        """
        if prefix.count("/") > 100:  # from the top down, lest the recursion go too deep
            for end in (end for end, character in enumerate(prefix, 1) if character == "/"):
                self._inside(prefix[:end])
        return self._inside(prefix)

    def _enter(self, prefix: str) -> Place | None:
        if not prefix:
            return self._start
        above, slash, name = prefix[:-1].rpartition("/")
        parent = self._inside(above + slash)
        if parent is None or self.is_own(prefix[:-1]):
            return None
        place = parent.step(name)
        if parent.is_matched and not (place and place.is_matched):
            if self.is_recursive or "=" in name:
                place = parent
            elif place is None:
                if not is_skipped_folder(name):
                    self.excluded_by.add("recursive_file_lookup")
                return self._skip(prefix)
        # A name that the pattern spells out is wanted, whatever it looks like.
        if place and is_skipped_folder(name) and name not in parent.literals:
            return self._skip(prefix)
        return place

    def _skip(self, name: str) -> Place | None:
        self.skipped += name not in self._counted
        if len(self._counted) < _MOST_REMEMBERED:
            self._counted.add(name)
        return None

    def wants(self, key: str) -> bool:
        """Whether a file of that name would be loaded."""
        return bool(self.by_name([FileInfo(key, 1, 0)], count=False))

    def matches_recorded(self, file: FileInfo) -> bool:
        """Whether a file in the ledger matches. Its modification time may be unknown (0)."""
        return self.wants(file.key) and (not file.modified_ns or self._is_in_time(file))

    def why_not(self, file: FileInfo) -> str | None:
        """Why a listing passes over this file, if it does."""
        *folders, name = file.key.split("/")
        if self.is_own(file.key):
            return "It is in the stream's own table, checkpoint or archive."
        if (first := self.first_name(file.key)) != file.key:
            return f"It is a link to {self.store.url(first)}, which is loaded under that name."
        if self.choose([file]):
            return None
        for depth, folder in enumerate(folders):
            above = "".join(f"{step}/" for step in folders[:depth])
            if (parent := self.place(above)) and not self.place(f"{above}{folder}/"):
                if is_skipped_folder(folder):
                    return (
                        f"The folder {folder} is hidden. Rename it, or spell it out in the source."
                    )
                if parent.is_matched:
                    return "It is in a subfolder, and recursive_file_lookup is false."
        place = self.place("".join(f"{folder}/" for folder in folders))
        if place is None or not (place.is_matched or _matches(place, name)):
            return "It does not match the source's glob."
        if self._names and not _matches(self._names, name):
            return "Its name does not match path_glob_filter."
        if is_skipped_file(name) and name not in place.literals:
            return "Its name is that of a hidden file or an unfinished upload. Rename it."
        if self._is_sidecar(name) and name not in place.literals:
            return (
                "Its name is that of a README, licence or checksum file. If it is data, rename "
                "it, or spell out its name or extension in path_glob_filter."
            )
        if not file.size:
            return "It is empty. It will be loaded once it has content."
        return "It was modified outside the bounds of modified_after and modified_before."

    def _is_sidecar(self, name: str) -> bool:
        return self._skips_sidecars and is_sidecar(name)

    def still_there(self, keys: Sequence[str]) -> list[FileInfo]:
        return self.choose(filter(None, look_up(self.store, keys)))

    def choose(self, files: Iterable[FileInfo]) -> list[FileInfo]:
        chosen = self.by_name(files)
        if chosen and not (self._after is None and self._before is None):
            chosen = list(filter(self._is_in_time, chosen))
            if not chosen:
                self.excluded_by.add("modification_time")
        self.has_matches |= bool(chosen)
        return chosen

    def _is_in_time(self, file: FileInfo) -> bool:
        if file == stand_in(file.key):
            return True
        if not (file.modified_ns or isinstance(self.store, StateStore)):
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"{self.store.url(file.key)} has no modification time. "
                "Leave out modified_after and modified_before.",
            )
        is_late_enough = self._after is None or file.modified_ns > self._after
        return is_late_enough and (self._before is None or file.modified_ns < self._before)

    def by_name(self, files: Iterable[FileInfo], count: bool = True) -> list[FileInfo]:
        chosen = []
        last_folder, last_slash, names = "", "", self._names
        place = self.place("")
        for file in files:
            folder, slash, name = file.key.rpartition("/")
            if folder != last_folder or slash != last_slash:
                last_folder, last_slash, place = folder, slash, self.place(folder + slash)
            if place is None or not (place.is_matched or _matches(place, name)):
                continue
            if names and file.key and not _matches(names, name):
                if count and name and not is_skipped_file(name):
                    self.excluded_by.add("path_glob_filter")
                continue
            is_skipped = is_skipped_file(name) or self._is_sidecar(name)
            # An empty file may be an upload that has only begun, or a marker for a folder.
            if not file.size or (is_skipped and name not in place.literals):
                if count:
                    self._skip(file.key)
                    if name and not is_skipped:
                        self.excluded_by.add("empty_file")
            elif name or not slash:
                chosen.append(file)
        return chosen


def _matches(place: Place, name: str) -> bool:
    end = place.step(name)
    return end is not None and end.is_matched


def _nanoseconds(moment: object) -> int | None:
    if moment is None:
        return None
    since = datetime.fromisoformat(str(moment)) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1) * 1000
