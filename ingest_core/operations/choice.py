"""Choose among the files that the ledger records: by glob, by time or by name."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, TypedDict

from ingest_core.errors import ConfigError
from ingest_core.options import values

if TYPE_CHECKING:
    from ingest_core.discovery.globs import Place
    from ingest_core.engine.session import Session
    from ingest_core.ledger.records import FileRecord

Location = str | os.PathLike[str]
type DescribeWaiting = Callable[[Session, dict[str, FileRecord | None]], dict[str, FileRecord]]


class FileChoice(TypedDict, total=False):
    """A file must meet all that are given. A time with no zone is in UTC."""

    glob: str | None
    """Relative to the source."""
    files: Iterable[Location] | Location | None
    """Paths or URLs in the source, or relative to it."""
    since: datetime | str | None
    """Files that the stream first found at this time or later."""
    until: datetime | str | None
    """Files that the stream first found before this time."""
    modified_after: datetime | str | None
    modified_before: datetime | str | None


def names_of(files: Iterable[Location] | Location | None) -> Iterable[str] | None:
    names = [files] if isinstance(files, str | os.PathLike) else files
    return None if names is None else map(str, names)


class Choice:
    def __init__(self, given: FileChoice) -> None:
        for name in given.keys() - FileChoice.__annotations__:
            known = ", ".join(FileChoice.__annotations__)
            raise ConfigError("CF_INVALID_OPTION", f"Files are chosen by {known}, not by {name}.")
        names = names_of(given.get("files"))
        self.names = None if names is None else [name for name in names if name.strip()]
        self.is_everything = all(value is None for value in given.values())
        self._glob = given.get("glob")
        if not isinstance(self._glob, str | None):
            raise ConfigError("CF_INVALID_GLOB", "Give one glob, as text. {a,b} matches either.")
        self._found = _span(given.get("since"), given.get("until"))
        self._modified = _span(given.get("modified_after"), given.get("modified_before"))

    def records(
        self, session: Session, describe_waiting: DescribeWaiting | None = None
    ) -> Iterator[FileRecord]:
        """`describe_waiting` supplies records for the named files that are yet to be read."""
        matches = _matcher(relative(session, self._glob)) if self._glob is not None else None
        named = None if self.names is None else self._named(session, describe_waiting)
        for record in session.ledger.records() if named is None else named:
            if (
                self._found[0] <= (record.found_at or record.at) < self._found[1]
                and self._modified[0] < record.file.modified_ns / 10**9 < self._modified[1]
                and (matches is None or matches(record.file.key))
            ):
                yield record

    def _named(
        self, session: Session, describe_waiting: DescribeWaiting | None
    ) -> list[FileRecord]:
        from ingest_core.discovery.named import key_of

        names = {}
        for name in self.names or ():
            try:
                names[key_of(session.source, relative(session, name))] = name
            except ConfigError:
                raise ConfigError(
                    "CF_FILE_OUTSIDE_SOURCE",
                    f"{name!r} is not in the source, {session.source.root}. Nothing has changed. "
                    "Name a file by the path that it had there, even if it has been archived.",
                ) from None
        keys = sorted(key for key in names if key is not None)
        records = dict(zip(keys, session.ledger.get(keys), strict=True))
        if describe_waiting:
            records |= describe_waiting(session, records)
        for key, name in names.items():
            if key is None or records[key] is None:
                step = "Give a folder as a glob" if key is None else "Check the name, or run first"
                raise ConfigError(
                    "CF_NO_FILES_CHOSEN",
                    f"The stream has no record of a file {name!r}. Nothing has changed. {step}.",
                )
        return list(filter(None, records.values()))


def relative(session: Session, name: str) -> str:
    """Less the source's root, present or past, if it begins with that."""
    return session.get_key(name) or name


def _span(start: object, end: object) -> tuple[float, float]:
    def seconds(moment: object, otherwise: str) -> float:
        try:
            return (
                float(otherwise)
                if moment is None
                else datetime.fromisoformat(values.moment(moment)).timestamp()
            )
        except ValueError as error:
            raise ConfigError("CF_INVALID_OPTION", f"Invalid time {moment!r}: {error}.") from None

    return seconds(start, "-inf"), seconds(end, "inf")


def _matcher(glob: str) -> Callable[[str], bool]:
    from ingest_core.discovery.globs import start_of

    if not (pattern := glob.removeprefix("./").strip("/")):
        raise ConfigError("CF_INVALID_GLOB", "The glob is empty. For every file, give **.")
    start: Place | None = start_of(pattern)

    def step(place: Place | None, name: str) -> Place | None:
        return place if place is None or place.is_matched else place.step(name)

    @functools.lru_cache(maxsize=1024)
    def inside(folder: str) -> Place | None:
        return functools.reduce(step, folder.split("/") if folder else [], start)

    def matches(key: str) -> bool:
        folder, _, name = key.rpartition("/")
        return bool((end := step(inside(folder), name)) and end.is_matched)

    return matches
