"""A schema as users see it, and its history."""

from dataclasses import asdict, dataclass
from typing import Any

from ingest_core.errors import printable
from ingest_core.schema.ddl import quote, type_text
from ingest_core.schema.types import Struct


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As in DDL."""
    nullable: bool

    def __str__(self) -> str:
        return printable(f"{quote(self.name)} {self.type}{'' if self.nullable else ' NOT NULL'}")


def columns_of(schema: Struct) -> tuple[Column, ...]:
    return tuple(Column(f.name, type_text(f.type), f.nullable) for f in schema.fields)


@dataclass(frozen=True)
class SchemaChange:
    version: int
    saved_at: str
    caused_by: str | None
    """A file, or what a user did. None for a change that came from the options or the table."""
    changes: tuple[str, ...]
    """Such as `+ coupon STRING`, `- coupon STRING` and `~ id INT to BIGINT`."""

    def lines(self, title: str) -> list[str]:
        cause = printable(self.caused_by or "the options or the table")
        return [f"{title}, {self.saved_at}: {cause}", *(f"  {printable(c)}" for c in self.changes)]


@dataclass(frozen=True)
class SchemaHistory:
    columns: tuple[Column, ...]
    """Those that files are now read into."""
    versions: tuple[SchemaChange, ...]
    waiting: SchemaChange | None
    """What last failed a run under `failOnNewColumns`, and has not been accepted."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [line for v in self.versions for line in v.lines(f"Version {v.version}")]
        if self.waiting:
            lines += self.waiting.lines("Waiting to be accepted")
        if len(self.versions) != 1 and self.columns:
            lines += ["Columns now", *(f"  {column}" for column in self.columns)]
        return "\n".join(lines) or "There is no schema yet."
