"""The context in which a column's text is converted to numbers and dates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import Integers, Mask, as_mask
from ingest_core.schema.causes import Cause
from ingest_core.schema.conventions import (
    NATIVE,
    USUALLY_COMMA,
    USUALLY_POINT,
    ColumnEvidence,
    Decision,
    decide_column,
)
from ingest_core.schema.notation import Notation

SEPARATOR_FLAGS = {".": USUALLY_POINT, ",": USUALLY_COMMA, None: 0}

Shapes = Mapping[int, Mask]
"""The rows of each shape that `conventions` defines. No row has two."""


class Converted(NamedTuple):
    values: pa.Array
    doubts: Sequence[tuple[Cause, Mask]] = ()
    """Rows that are to be rescued for that cause, whether or not they have a value."""


class RowDecision(NamedTuple):
    """The rows in each set of a `Decision`."""

    primary: Mask
    alternate: Mask
    conflicting: Mask
    ambiguous: Mask


class Decider(Protocol):
    def decide(self, setting: Setting, shapes: Shapes) -> RowDecision: ...

    def count_shapes(self, setting: Setting, shapes: Shapes) -> Mapping[int, Integers]: ...


class Setting(NamedTuple):
    notation: Notation = Notation()
    files: Integers | None = None
    """Each row's file index."""
    decider: Decider | None = None
    """None for values that do not come from a source file."""
    usual_mark: str | None = "."
    """The decimal mark that goes with the file's separator."""
    has_true_points: bool = False
    """Whether a number with a decimal point may be one that the file stores as a number."""
    is_only_column: bool = False
    """Whether the file has one column, so that it shows no separator."""
    path: str = ""
    """The column's path in lower case. Elements of lists and maps have their parent's."""

    def for_field(self, name: str) -> Setting:
        name = name.lower().replace(".", "..")
        return Setting(*self[:-1], f"{self.path}.{name}" if self.path else name)

    def at(self, rows: Integers) -> Setting:
        return self._replace(files=None if self.files is None else self.files[rows])

    def inside(self, offsets: Integers) -> Setting:
        """For the elements of lists."""
        return self.at(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)))

    def count_native_values(self, rows: Mask) -> None:
        """Record the `rows` that have no decimal mark or date order to decide."""
        if self.decider and rows.any():
            self.decider.count_shapes(self, {NATIVE: rows})

    def decide(self, shapes: Shapes) -> RowDecision | None:
        """Return how to read each row that has a shape, or None if no row has one."""
        shapes = {shape: rows for shape, rows in shapes.items() if rows.any()}
        if not shapes:
            return None
        if self.decider:
            return self.decider.decide(self, shapes)
        # These rows are an arbitrary subset, so they can cast doubt on a value but not settle it.
        context, seen = SEPARATOR_FLAGS[self.usual_mark], sum(shapes)
        together = decide_column(ColumnEvidence("", seen, seen), 0, context)
        primary = alternate = 0
        for shape in shapes:
            alone = decide_column(ColumnEvidence("", shape, shape), 0, context)
            primary |= alone.primary & together.primary
            alternate |= alone.alternate & together.alternate
        return apply_decision(Decision(primary, alternate, 0, ~(primary | alternate)), shapes)


def apply_decision(decision: Decision, shapes: Shapes) -> RowDecision:
    masks = np.zeros((len(decision), len(next(iter(shapes.values())))), np.bool_)
    for index, selected in enumerate(decision):
        for shape, rows in shapes.items():
            if shape & selected:
                masks[index] |= rows
    return RowDecision(*masks)


def matches(text: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, rf"^\s*(?:{pattern})\s*$"))
