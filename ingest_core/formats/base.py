"""What every format's reader does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ingest_core.formats.header import Header
from ingest_core.formats.source_file import SourceFile
from ingest_core.options import Options
from ingest_core.schema.arrow import Integers
from ingest_core.schema.columns import Members
from ingest_core.schema.types import Struct

BLOCK_BYTES = 1 << 20
"""About how much is parsed at a time: large files are cut to it and small ones joined."""


class Block[T](NamedTuple):
    """Whole records from one file. Blocks with an equal `layout` can be parsed together."""

    content: T
    size: int
    layout: object = None
    member_name: str | None = None
    """For a block of an archive member, the member's path."""


class RawRows(NamedTuple):
    members: Members
    blocks: Integers
    """For each row, the position of the block that it came from."""
    corrupt: pa.Array | None = None
    """The text of each record that is broken, and null for the rest."""
    usual_mark: str | None = "."
    neighbours: Sequence[pa.Array] = ()
    has_true_points: bool = False
    """These three are for each column's `Setting`."""
    member_names: pa.Array | None = None
    """For each row, its archive member. Only the engine sets this."""


class Reader[T](ABC):
    """Both steps raise `BadFile` for what they cannot read."""

    blocks_together = 1
    """How many full blocks are best parsed as one, if their rows are narrow."""

    known_names: frozenset[str] = frozenset()
    """The stream's columns in lower case, as evidence of where a header is."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def use_schema(self, schema: Struct) -> None:
        self.known_names = frozenset(field.name.lower() for field in schema.fields)

    @abstractmethod
    def blocks(self, file: SourceFile) -> Iterator[Block[T]]:
        """The records that begin in the file's range, in bounded memory.

        Raises `NeedsWholeFile` if the file cannot be read a range at a time.
        """

    @abstractmethod
    def parse(self, blocks: Sequence[Block[T]]) -> Iterator[RawRows]: ...

    def check_file_size(self, size: int) -> None:  # noqa: B027
        """Raise `BadFile` if the format has a limit that `size` decompressed bytes exceed."""

    def get_header(self, block: Block[T]) -> Header | None:
        """Return the column names, if they were taken from a row that might have been data."""
        return None

    def halves(self, block: Block[T]) -> list[Block[T]]:
        """Only for a reader that raises `TooManyCells`. A single record gives one block."""
        raise NotImplementedError


def block_of_each_row(row_counts: Sequence[int]) -> Integers:
    return np.repeat(np.arange(len(row_counts), dtype=np.int32), row_counts)
