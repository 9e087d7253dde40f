"""What a reader reports of a file's header. The driver imports it, so it imports no Arrow."""

import re
from typing import NamedTuple

GENERATED_NAME = re.compile(r"_c\d+")


class Header(NamedTuple):
    """Column names that were taken from a row of a file."""

    names: tuple[str, ...]
    is_certain: bool
    """Whether the file itself shows that the row is not data."""
    member_name: str | None = None
    """The archive member that has the row."""

    @property
    def named_columns(self) -> list[str]:
        """`names`, less those that were generated for empty cells."""
        return [name for name in self.names if not GENERATED_NAME.fullmatch(name)]
