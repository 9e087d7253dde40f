"""Read and write the SQL spelling of schemas and hints: `id BIGINT, ship.lat DOUBLE`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NoReturn

from ingest_core.schema.types import (
    MAX_DEPTH,
    MAX_PRECISION,
    Array,
    Field,
    Map,
    Struct,
    Type,
    decimal,
)

Hint = tuple[tuple[str, ...], Type]

# Delta's name for each type, then its SQL spellings, the usual one first.
_SPELLINGS = {
    "string": ("STRING", "VARCHAR", "CHAR"),
    "long": ("BIGINT", "LONG"),
    "integer": ("INT", "INTEGER"),
    "short": ("SMALLINT", "SHORT"),
    "byte": ("TINYINT", "BYTE"),
    "double": ("DOUBLE",),
    "float": ("FLOAT", "REAL"),
    "boolean": ("BOOLEAN", "BOOL"),
    "binary": ("BINARY",),
    "date": ("DATE",),
    "timestamp": ("TIMESTAMP", "TIMESTAMP_LTZ"),
    "timestamp_ntz": ("TIMESTAMP_NTZ",),
}
_SCALARS = {sql: name for name, spellings in _SPELLINGS.items() for sql in spellings}
_TOKEN = re.compile(r"`(?:[^`]|``)*`|\w+|\S")


def parse_schema(text: str) -> Struct:
    """Raises `ValueError`, saying where the text went wrong."""
    parser = _Parser(text)
    schema = parser.struct(0)
    parser.expect("")
    return schema


def parse_hints(text: str) -> list[Hint]:
    """Raises `ValueError`, saying where the text went wrong."""
    parser = _Parser(text)
    hints = parser.separated(",", parser.hint)
    parser.expect("")
    for path, times in Counter(path_text(path).lower() for path, _ in hints).items():
        if times > 1:
            raise ValueError(f"{path} is hinted twice")
    return hints


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]

    def accept(self, token: str) -> bool:
        found = self._tokens[-1].upper() == token
        if found:
            self._tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self._fail(f"'{token}'" if token else "a comma")

    def _fail(self, wanted: str) -> NoReturn:
        found = f"'{self._tokens[-1]}'" if self._tokens[-1] else "the end"
        raise ValueError(
            f"expected {wanted} but found {found}. Write `name TYPE, name TYPE`, "
            "with backticks around a name that has spaces or punctuation"
        )

    def separated[T](self, separator: str, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(separator):
            items.append(item())
        return items

    def hint(self) -> Hint:
        path = tuple(self.separated(".", self._name))
        return path, self._type(len(path))

    def struct(self, depth: int) -> Struct:
        fields = self.separated(",", lambda: self._field(depth))
        struct = Struct(tuple(fields))
        for f in fields:
            if struct.get(f.name) is not f:
                raise ValueError(f"the column {quote(f.name)} is named twice")
        return struct

    def _field(self, depth: int) -> Field:
        name = self._name()
        self.accept(":")
        type_ = self._type(depth + 1)
        if required := self.accept("NOT"):
            self.expect("NULL")
        return Field(name, type_, nullable=not required)

    def _name(self) -> str:
        if not re.fullmatch(r"`.*`|\w+", self._tokens[-1], re.DOTALL):
            self._fail("a column name")
        token = self._tokens.pop()
        return token[1:-1].replace("``", "`") if token[0] == "`" else token

    def _type(self, depth: int) -> Type:
        if depth > MAX_DEPTH + 1:
            raise ValueError(f"types may be nested {MAX_DEPTH} deep at most")
        for keyword in ("ARRAY", "MAP", "STRUCT"):
            if self.accept(keyword):
                self.expect("<")
                nested = self._nested(keyword, depth)
                self.expect(">")
                return nested
        if any(map(self.accept, ("DECIMAL", "DEC", "NUMERIC"))):
            precision, scale, *_ = [*(self._sizes() or [10]), 0]
            if not (0 < precision <= MAX_PRECISION and scale <= precision):
                raise ValueError(f"a DECIMAL has 1 to {MAX_PRECISION} digits, its scale included")
            return decimal(precision, scale)
        if self._tokens[-1].upper() not in _SCALARS:
            self._fail("a type such as STRING, BIGINT, DOUBLE or TIMESTAMP")
        scalar = _SCALARS[self._tokens.pop().upper()]
        if scalar == "string":
            self._sizes()
        return scalar

    def _nested(self, keyword: str, depth: int) -> Type:
        if keyword == "STRUCT":
            return self.struct(depth)
        first = self._type(depth + 1)
        if keyword == "ARRAY":
            return Array(first)
        self.expect(",")
        return Map(first, self._type(depth + 1))

    def _sizes(self) -> list[int]:
        if not self.accept("("):
            return []
        sizes = self.separated(",", self._number)
        self.expect(")")
        return sizes

    def _number(self) -> int:
        if not self._tokens[-1].isdecimal():
            self._fail("a number")
        return int(self._tokens.pop())


def quote(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else "`" + name.replace("`", "``") + "`"


def path_text(path: Sequence[str]) -> str:
    return ".".join(map(quote, path))


def schema_text(schema: Struct, colon: str = "") -> str:
    return ", ".join(
        f"{quote(f.name)}{colon} {type_text(f.type)}{'' if f.nullable else ' NOT NULL'}"
        for f in schema.fields
    )


def type_text(type_: Type) -> str:
    match type_:
        case Struct():
            return f"STRUCT<{schema_text(type_, ':')}>"
        case Array(element):
            return f"ARRAY<{type_text(element)}>"
        case Map(key, value):
            return f"MAP<{type_text(key)}, {type_text(value)}>"
    return _SPELLINGS[type_][0] if type_ in _SPELLINGS else type_.upper()
