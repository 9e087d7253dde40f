"""What sets two versions of a schema apart, and how to take that back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest_core.schema.ddl import path_text, type_text
from ingest_core.schema.merge import Path, additions, lowered, retyped
from ingest_core.schema.types import Array, Field, Map, Struct, Type, settle


@dataclass(frozen=True)
class Changes:
    added: list[tuple[Path, Field]]
    removed: list[tuple[Path, Field]]
    retyped: list[tuple[Path, Type, Type]]

    @classmethod
    def between(cls, old: Struct, new: Struct) -> Changes:
        old, new = settle(old), settle(new)
        return cls(additions(old, new), additions(new, old), retyped(old, new))

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.retyped)

    @property
    def new_names(self) -> list[str]:
        return [path_text(path) for path, _ in self.added]

    @property
    def retyped_names(self) -> list[str]:
        return [path_text(path) for path, _, _ in self.retyped]

    def lines(self) -> Iterator[str]:
        for sign, fields in (("+", self.added), ("-", self.removed)):
            for path, f in fields:
                yield f"{sign} {path_text(path)} {type_text(f.type)}"
        for path, old, new in self.retyped:
            yield f"~ {path_text(path)} {type_text(old)} to {type_text(new)}"

    def undo(self, schema: Struct) -> Struct:
        """Without the added fields, and with the old types where they have not changed since."""
        dropped = {lowered(path) for path, _ in self.added}
        types = {(lowered(path), new): old for path, old, new in self.retyped}

        def struct(fields: tuple[Field, ...], path: Path) -> Struct:
            paths = (((*path, f.name.lower()), f) for f in fields)
            return Struct(
                tuple(replace(f, type=undone(f.type, p)) for p, f in paths if p not in dropped)
            )

        def undone(type_: Type, path: Path) -> Type:
            match type_:
                case Struct(fields):
                    return struct(fields, path)
                case Array(element):
                    return replace(type_, element=undone(element, (*path, "element")))
                case Map(key, value):
                    key, value = undone(key, (*path, "key")), undone(value, (*path, "value"))
                    return replace(type_, key=key, value=value)
            return types.get((path, type_), type_)

        return struct(schema.fields, ())
