"""What workers must know of a table to write its files, and what they hand back."""

import re
from dataclasses import dataclass, replace
from typing import Any

from ingest_core.schema.types import Array, Field, Map, Struct, Type

PHYSICAL_NAME = "delta.columnMapping.physicalName"
FIELD_ID = "delta.columnMapping.id"
FULL = ".full"
"""In the name of a file that holds as much as a writer can, however well that compresses."""
OWN_DATA_FILE = re.compile(r"([^/=]*=[^/]*/)*part-[0-9a-f-]{36}(\.full)?\.(snappy|zstd)\.parquet")
"""Matches the key of a data file that a stream wrote."""


@dataclass(frozen=True)
class Layout:
    schema: Struct
    """Every column of the table, once the stream's own have been added."""
    partition_by: tuple[str, ...] = ()
    checks: tuple[tuple[str, str], ...] = ()
    """The name and the SQL of each CHECK constraint."""
    mapped: bool = False
    """Whether files use the physical names of column mapping."""
    indexed_columns: int = 32

    def stored_name(self, f: Field) -> str:
        return str(f.metadata[PHYSICAL_NAME]) if self.mapped else f.name

    def as_stored(self) -> Layout:
        """With the names that the data files have, and no constraint: for copying those files."""

        def stored(type_: Type) -> Any:
            match type_:
                case Struct(fields):
                    named = (replace(f, name=self.stored_name(f)) for f in fields)
                    return Struct(tuple(replace(f, type=stored(f.type)) for f in named))
                case Array(element):
                    return replace(type_, element=stored(element))
                case Map(key, value):
                    return replace(type_, key=stored(key), value=stored(value))
            return type_

        partition_by = tuple(
            self.stored_name(f) for f in map(self.schema.get, self.partition_by) if f
        )
        return replace(self, schema=stored(self.schema), partition_by=partition_by, checks=())


@dataclass(frozen=True)
class TableFile:
    key: str
    size: int
    partition_values: dict[str, str | None]
    """As the log spells them, under their stored names."""
    rows: int | None
    """None if its writer did not say."""


@dataclass(frozen=True)
class DataFile(TableFile):
    """One that is yet to be committed."""

    statistics: str


@dataclass(frozen=True)
class LiveFile(TableFile):
    """One that is in the table now."""

    modified: int
    bounds: dict[str, tuple[Any, Any]]
    """The least and the most of some columns, where they are known. Times are microseconds."""


@dataclass(frozen=True)
class Removal:
    """The files that a commit takes out of the table."""

    files: list[LiveFile]
    seen: frozenset[str] | None = None
    """If it is set, the commit holds only for a table that has just these files."""
