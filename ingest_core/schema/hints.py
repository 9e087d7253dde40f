"""Apply schema hints to a schema."""

from collections.abc import Iterable
from dataclasses import replace

from ingest_core.schema.ddl import Hint
from ingest_core.schema.merge import Path, keep_second, overlay_type
from ingest_core.schema.types import VOID, Array, Field, Map, Origin, Struct, Type


def apply_hints(schema: Struct, hints: Iterable[Hint]) -> Struct:
    """Give each hinted path its type, adding the path where it is absent."""
    for path, hinted in sorted(hints, key=lambda hint: len(hint[0])):
        schema = _apply_to_struct(schema, path, hinted)
    return schema


def _apply(current: Type, path: Path, hinted: Type) -> Type:
    if not path:
        return overlay_type(current, hinted, keep_second)
    step, rest = path[0].lower(), path[1:]
    if isinstance(current, Map) and step == "key":
        return replace(current, key=_apply(current.key, rest, hinted))
    if isinstance(current, Map) and step == "value":
        return replace(current, value=_apply(current.value, rest, hinted))
    if isinstance(current, Struct):
        return _apply_to_struct(current, path, hinted)
    if step == "element":
        array = current if isinstance(current, Array) else Array(VOID)
        return replace(array, element=_apply(array.element, rest, hinted))
    return _apply_to_struct(Struct(), path, hinted)


def _apply_to_struct(struct: Struct, path: Path, hinted: Type) -> Struct:
    old = struct.get(path[0])
    new = old or Field(path[0], VOID)
    new = replace(new, type=_apply(new.type, path[1:], hinted), origin=Origin.DECLARED)
    if old is None:
        return Struct((*struct.fields, new))
    return Struct(tuple(new if f is old else f for f in struct.fields))
