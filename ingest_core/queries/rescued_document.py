"""Select parts of one row's rescued data, keeping each value's source text."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ingest_core.options import FILE_PATH

type Location = tuple[str | int, ...]
"""The names and array indices that lead to a value."""
type _Children = dict[str, Raw] | list[Raw] | None

_CONTAINERS = msgspec.json.Decoder(dict[str, Raw] | list[Raw])
_NULL = Raw(b"null")


class Selector(NamedTuple):
    path: tuple[str, ...]
    """Lower-case names. An array adds no step."""
    positions: tuple[int | None, ...]
    """Of the one element to take from each array on `path`, outermost first."""
    is_deep: bool
    """If false, it matches only a value that was rescued whole."""


class RescuedDocument:
    def __init__(self, text: str) -> None:
        self._values: dict[Location, Raw] = {(): Raw(text)}
        self._children: dict[Location, _Children] = {}
        self._exploded: set[Location] = set()

    def _get_children(self, location: Location) -> _Children:
        if location not in self._children:
            try:
                children = self._children[location] = _CONTAINERS.decode(self._values[location])
            except msgspec.DecodeError:  # it is a scalar
                self._children[location] = None
            else:
                pairs = children.items() if isinstance(children, dict) else enumerate(children)
                self._values |= {(*location, key): value for key, value in pairs}
        return self._children[location]

    def find(self, selectors: Sequence[Selector]) -> dict[Location, str]:
        """Each matching value's location, and the path of its selector."""
        return {
            location: ".".join(selector.path)
            for selector in selectors
            for location in self._match((), selector)
        }

    def _match(self, location: Location, selector: Selector) -> Iterator[Location]:
        path, positions, is_deep = selector
        if self._values[location] == _NULL:
            return
        children = self._get_children(location)
        if isinstance(children, list) and (path or positions):
            inner = selector._replace(positions=positions[1:])
            if positions:
                self._exploded.add(location)
            for index in positions[:1] or range(len(children)):
                if index is not None and index < len(children):
                    yield from self._match((*location, index), inner)
        elif isinstance(children, dict) and path:
            for name in children:
                if re.sub("(#2)+$", "", name).lower() == path[0]:
                    yield from self._match((*location, name), selector._replace(path=path[1:]))
        elif not path and (is_deep or children is None):
            yield location

    def encode(self, locations: Collection[Location]) -> bytes | None:
        """A document with only the values at `locations`. None if there are none."""
        if not locations:
            return None
        return msgspec.json.encode(self._build((), [*locations, (FILE_PATH,)]))

    def _build(self, parent: Location, locations: list[Location]) -> object:
        if parent in locations:
            return self._values[parent]
        groups: dict[str | int, list[Location]] = {}
        for location in locations:
            groups.setdefault(location[len(parent)], []).append(location)
        members = {key: self._build((*parent, key), group) for key, group in groups.items()}
        children = self._get_children(parent)
        if not isinstance(children, list):
            return members
        if parent in self._exploded and len(members) == 1:
            return list(members.values())
        return [members.get(index) for index in range(len(children))]
