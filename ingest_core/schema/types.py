"""Delta's type system as plain immutable values. A scalar type is its Delta name."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

VOID = "void"
"""The type of a column that has shown no value yet. It never reaches a table."""

INTEGER_DIGITS = {"byte": 3, "short": 5, "integer": 10, "long": 19}
FLOATS = ("float", "double")
TIMESTAMPS = ("timestamp", "timestamp_ntz")
MAX_PRECISION = 38
MAX_COLUMNS = 4_000
MAX_DEPTH = 30


class Origin(Enum):
    DECLARED = "declared"  # by a hint, a schema or a table: any spelling of a value is taken
    INFERRED = "inferred"  # from data: only values that would have inferred this type are taken
    GUESSED = "guessed"  # from part of the data, and still free to widen


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    nullable: bool = True
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    origin: Origin = field(default=Origin.DECLARED, compare=False)


@dataclass(frozen=True)
class Struct:
    fields: tuple[Field, ...] = ()

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {f.name.lower(): f for f in self.fields}

    def get(self, name: str) -> Field | None:
        """Delta tells names apart without regard to letter case."""
        return self._by_name.get(name.lower())


@dataclass(frozen=True)
class Array:
    element: Type
    nullable: bool = True


@dataclass(frozen=True)
class Map:
    key: Type
    value: Type
    nullable: bool = True


type Type = str | Struct | Array | Map


def decimal(precision: int, scale: int) -> str:
    return f"decimal({precision},{scale})"


def precision_and_scale(type_: Type) -> tuple[int, int] | None:
    if not (isinstance(type_, str) and type_.startswith("decimal(")):
        return None
    precision, scale = type_.removeprefix("decimal(").removesuffix(")").split(",")
    return int(precision), int(scale)


def is_number(type_: str) -> bool:
    return type_ in INTEGER_DIGITS or type_ in FLOATS or type_.startswith("decimal(")


def settle(schema: Struct) -> Struct:
    """Fix every guess. What showed no value, or only `{}`, becomes a string."""
    return Struct(
        tuple(
            replace(
                f,
                type=storable(f.type),
                origin=Origin.INFERRED if f.origin is Origin.GUESSED else f.origin,
            )
            for f in schema.fields
        )
    )


def storable(type_: Type) -> Type:
    match type_:
        case Struct(fields):
            return settle(type_) if fields else "string"
        case Array(element):
            return replace(type_, element=storable(element))
        case Map(key, value):
            return replace(type_, key=storable(key), value=storable(value))
    return "string" if type_ == VOID else type_


def walk(type_: Type, prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Field]]:
    """Every field at any depth, parents first, with its path as a hint would spell it."""
    match type_:
        case Struct(fields):
            for f in fields:
                yield (*prefix, f.name), f
                yield from walk(f.type, (*prefix, f.name))
        case Array(element):
            yield from walk(element, (*prefix, "element"))
        case Map(key, value):
            yield from walk(key, (*prefix, "key"))
            yield from walk(value, (*prefix, "value"))


def parts(type_: Type, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Type]:
    """The type at every path, those of elements, keys and values included."""
    inner: list[tuple[str, Type]] = []
    match type_:
        case Struct(fields):
            inner = [(f.name, f.type) for f in fields]
        case Array(element):
            inner = [("element", element)]
        case Map(key, value):
            inner = [("key", key), ("value", value)]
    found = {path: type_}
    for step, part in inner:
        found |= parts(part, (*path, step))
    return found


def width(schema: Struct) -> int:
    return sum(1 for _ in walk(schema))


def widest_object(paths: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The deepest path that has most of these under it."""
    under = Counter(path[:depth] for path in paths for depth in range(len(path)))
    return max((path for path, count in under.items() if 2 * count > len(paths)), key=len)


_INFERRED = "cloudfiles.inferred"


def to_json(type_: Type, *, origins: bool = False) -> Any:
    """The form that Delta's log and Spark use."""
    match type_:
        case Struct(fields):
            return {"type": "struct", "fields": [_field_json(f, origins) for f in fields]}
        case Array(element, nullable):
            inner = to_json(element, origins=origins)
            return {"type": "array", "elementType": inner, "containsNull": nullable}
        case Map(key, value, nullable):
            return {
                "type": "map",
                "keyType": to_json(key, origins=origins),
                "valueType": to_json(value, origins=origins),
                "valueContainsNull": nullable,
            }
    return type_


def _field_json(f: Field, origins: bool) -> dict[str, Any]:
    mark = {} if f.origin is Origin.DECLARED else {_INFERRED: True}
    return {
        "name": f.name,
        "type": to_json(f.type, origins=origins),
        "nullable": f.nullable,
        "metadata": mark if origins else dict(f.metadata),
    }


def struct_from_json(document: Any) -> Struct:
    fields = []
    for f in document["fields"]:
        metadata = dict(f["metadata"])
        origin = Origin.INFERRED if metadata.pop(_INFERRED, False) else Origin.DECLARED
        fields.append(Field(f["name"], _from_json(f["type"]), f["nullable"], metadata, origin))
    return Struct(tuple(fields))


def _from_json(document: Any) -> Type:
    if isinstance(document, str):
        return document.replace(" ", "")
    if document["type"] == "array":
        return Array(_from_json(document["elementType"]), document["containsNull"])
    if document["type"] == "map":
        key, value = _from_json(document["keyType"]), _from_json(document["valueType"])
        return Map(key, value, document["valueContainsNull"])
    return struct_from_json(document)
