"""Decide a column's decimal mark and date order from its file's evidence and the stream's history.

Every set here is a bit mask of the constants below. A column's convention is the set of shapes
that the stream has established for it. Checkpoints store conventions, so the bits are fixed.

A reading with too little evidence is stored as a weak convention, shifted by `_WEAK_SHIFT`. That
settles no value. It only keeps the next file from reading ambiguous values the opposite way.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ingest_core.schema.notation import Notation

# Shapes of values that have one reading.
POINT = 1 << 0  # 3.25, 1,234.5
COMMA = 1 << 1  # 3,25
GROUPED_COMMA = 1 << 2  # 1.234,5, 1.234.567
DAY_FIRST = 1 << 3  # 14/04/2026
MONTH_FIRST = 1 << 4  # 04/14/2026
# Shapes of ambiguous values.
AMBIGUOUS_POINT = 1 << 5  # 1.500
AMBIGUOUS_COMMA = 1 << 6  # 1,500
AMBIGUOUS_ORDER = 1 << 7  # 03/04/2026
SPACED = 1 << 8  # 123 456 789 in an inferred column, which may be a telephone number
COMMA_LIST = 1 << 9  # 1,2 in an inferred column of a comma-separated file, which may be a list
# A file's separator suggests a decimal mark.
USUALLY_POINT = 1 << 10
USUALLY_COMMA = 1 << 11
# 15, beside which 1.500 may be an integer too. Counted only if the separator suggests no mark.
SHORT_INTEGER = 1 << 12
# In a convention: some file had only the other reading, so ambiguous values need own evidence.
CONTESTED = 1 << 13
NATIVE = 1 << 14  # a JSON number, a numeric cell or an ISO 8601 date, which needs no decision
DOTTED = 1 << 15  # 1.200.300 in another column, which may be an identifier
_WEAK_SHIFT = 16
_ESTABLISHED = (1 << _WEAK_SHIFT) - 1

ANY_COMMA = COMMA | GROUPED_COMMA
AMBIGUOUS = AMBIGUOUS_POINT | AMBIGUOUS_COMMA | AMBIGUOUS_ORDER | SPACED
NUMBERS = POINT | ANY_COMMA | AMBIGUOUS_POINT | AMBIGUOUS_COMMA | SPACED | COMMA_LIST | DOTTED
DATES = DAY_FIRST | MONTH_FIRST | AMBIGUOUS_ORDER
_ORDERS = DAY_FIRST | MONTH_FIRST
_SEPARATORS = USUALLY_POINT | USUALLY_COMMA

Conventions = Mapping[str, int]
"""By column path in lower case."""


class Decision(NamedTuple):
    """How each shape of one column is read. No shape is in two sets."""

    primary: int = 0
    """Read with a decimal point, or day first."""
    alternate: int = 0
    """Read with a decimal comma, or month first."""
    conflicting: int = 0
    """Rescued, because the stream's convention does not apply to them."""
    ambiguous: int = 0
    """Rescued, because nothing determines their reading."""

    def select(self, shapes: int) -> Decision:
        return Decision(*(own & shapes for own in self))

    def merge(self, other: Decision) -> Decision:
        return Decision(*(a | b for a, b in zip(self, other, strict=True)))


Decisions = Mapping[str, Decision]
"""For one file, by column path. For an archive, by the result of `qualify_path`."""


def qualify_path(member_name: str, path: str) -> str:
    """Return the key of an archive member's column. For a plain file, `member_name` is empty."""
    return f"{member_name}\0{path}" if member_name else path


class ColumnEvidence(NamedTuple):
    path: str
    seen: int
    repeated: int
    """The shapes of more than one value."""

    def count_values(self, shapes: int) -> int:
        """Exact for 0 and 1, and otherwise at least 2."""
        return (self.seen & shapes).bit_count() + (self.repeated & shapes).bit_count()


class FileEvidence(NamedTuple):
    """The shapes in a file or in a range of it. It contains no values."""

    columns: tuple[ColumnEvidence, ...] = ()
    """The numeric and date columns."""
    context: int = 0
    """The separator, and the shapes that a search found in all columns of a CSV file or sheet."""
    unscanned: int = 0
    """The shapes that `context` may lack, because some block was not searched for them."""
    members: tuple[tuple[str, FileEvidence], ...] = ()
    """For an archive, the name and evidence of each member, in order. It has none of its own."""

    def get_members(self) -> tuple[tuple[str, FileEvidence], ...]:
        """Return the parts that are decided separately. A plain file is one, with no name."""
        return self.members or (("", self),)

    def merge(self, other: FileEvidence, is_disjoint: bool) -> FileEvidence:
        """`is_disjoint` is true for two ranges, and false for two passes over the same rows."""
        if self.members or other.members:
            members = dict(self.members)
            for name, evidence in other.members:
                members[name] = members.get(name, evidence).merge(evidence, False)
            return FileEvidence(members=tuple(members.items()))
        columns = {column.path: column for column in self.columns}
        for path, seen, repeated in other.columns:
            own = columns.get(path, ColumnEvidence(path, 0, 0))
            repeated |= own.repeated | (own.seen & seen if is_disjoint else 0)
            columns[path] = ColumnEvidence(path, own.seen | seen, repeated)
        unscanned = (int.__or__ if is_disjoint else int.__and__)(self.unscanned, other.unscanned)
        return FileEvidence(tuple(columns.values()), self.context | other.context, unscanned)

    @property
    def has_ambiguous_values(self) -> bool:
        return any(c.seen & AMBIGUOUS for _, part in self.get_members() for c in part.columns)


def get_convention(conventions: Conventions, path: str, notation: Notation) -> int:
    """The date order of `notation.locale` takes precedence over the stored one."""
    return _set_order(conventions.get(path, 0), notation.is_day_first)


def apply_options(conventions: Conventions, notation: Notation) -> Conventions:
    """Return the conventions with the readings that `locale` and `date_format` specify."""
    mark, is_day_first = notation.decimal_mark, notation.is_day_first
    if notation.date_format:
        is_day_first = notation.is_pattern_day_first

    def apply(convention: int) -> int:
        shapes = convention | convention >> _WEAK_SHIFT
        if mark and shapes & NUMBERS:
            convention &= DATES | DATES << _WEAK_SHIFT
            convention |= ANY_COMMA if mark == "," else POINT
        return _set_order(convention, is_day_first) if shapes & DATES else convention

    return {path: apply(convention) for path, convention in conventions.items()}


def _set_order(convention: int, is_day_first: bool | None) -> int:
    if is_day_first is None:
        return convention
    return convention & ~(_ORDERS | CONTESTED) | (DAY_FIRST if is_day_first else MONTH_FIRST)


def merge_convention(older: int, newer: int) -> int:
    """Return `newer`, unless it lacks a shape that `older` has established."""
    return older if older & ~newer & _ESTABLISHED else newer


def get_replay_conventions(
    conventions: Conventions, evidence: FileEvidence, has_rescued_rows: bool
) -> Conventions:
    """Return the conventions for a replayed file, which may be older than they are.

    It keeps its own reading if it loaded without rescues, or repeats that reading consistently.
    """
    ignored = 0
    for column in evidence.columns:
        stored = conventions.get(column.path, 0)
        convention = stored | stored >> _WEAK_SHIFT & ~AMBIGUOUS
        for kind in (NUMBERS, DATES):
            count = column.count_values(_get_opposed_shapes(convention) & kind)
            is_consistent = count > 1 and not is_confirmed(column, convention)
            if is_consistent or (count and not has_rescued_rows):
                ignored |= kind | kind << _WEAK_SHIFT
    return {c.path: conventions.get(c.path, 0) & ~ignored for c in evidence.columns}


def decide_file(evidence: FileEvidence, conventions: Conventions, notation: Notation) -> Decisions:
    columns = [(c, get_convention(conventions, c.path, notation)) for c in evidence.columns]
    doubted = 0  # the kinds of value for which the file may not follow the stream
    for kind in (NUMBERS, DATES):
        conflict_count = 0
        for column, convention in columns:
            if count := column.count_values(_get_opposed_shapes(convention) & kind):
                conflict_count += count + _contradicts(column, convention, kind)
        doubted |= kind if conflict_count > 1 else 0
    return {
        column.path: decide_column(column, convention, evidence.context, doubted)
        for column, convention in columns
    }


@lru_cache(maxsize=1 << 14)
def decide_column(
    column: ColumnEvidence, convention: int, context: int, doubted: int = 0
) -> Decision:
    """Return the decision for the shapes in `column.seen`."""
    primary, alternate = _decide_without_convention(column.seen, context)
    conflicting = 0
    for kind in (NUMBERS, DATES):
        if not convention & kind:
            weak = convention >> _WEAK_SHIFT & kind
            rejected = _find_weak_conflicts(column, weak, primary, alternate, context) & kind
            primary, alternate = primary & ~rejected, alternate & ~rejected
            conflicting |= rejected
            continue
        is_primary = convention & kind & (POINT | AMBIGUOUS_POINT | DAY_FIRST)
        accepted = _get_supporting_shapes(convention) | SPACED
        is_doubted = doubted & kind or convention & CONTESTED
        is_doubted = is_doubted and not is_confirmed(column, convention)
        if not (is_doubted or _contradicts(column, convention, kind)):
            accepted |= _get_settled_shapes(column.seen, convention, context)
            accepted |= (primary if is_primary else alternate) & AMBIGUOUS
        accepted &= kind
        primary = primary & ~kind | (accepted if is_primary else 0)
        alternate = alternate & ~kind | (0 if is_primary else accepted)
        conflicting |= kind & ~accepted
    ambiguous = ~(primary | alternate | conflicting)
    return Decision(primary, alternate, conflicting, ambiguous).select(column.seen & ~NATIVE)


def _find_weak_conflicts(
    column: ColumnEvidence, weak: int, primary: int, alternate: int, context: int
) -> int:
    """Return the shapes to rescue because the weak convention `weak` has the opposite reading."""
    if not weak:
        return 0
    opposed = _get_opposed_shapes(weak & ~AMBIGUOUS)
    shapes = (alternate if weak & (POINT | DAY_FIRST) else primary) & AMBIGUOUS & ~SPACED
    count = column.count_values(opposed)
    if count == 1 and column.seen & AMBIGUOUS_ORDER:
        return opposed | AMBIGUOUS_ORDER  # this date is as likely a typo as the earlier one
    if count:
        return shapes & weak  # those that an earlier file has loaded with the other reading
    if context & USUALLY_POINT and weak & NUMBERS == COMMA:
        return 0  # a stray 1,5 does not suggest that 1.500 is 1500
    return shapes


def _decide_without_convention(seen: int, context: int) -> tuple[int, int]:
    """Return the shapes to read the primary way, and those to read the alternate way."""
    primary, alternate = POINT | DAY_FIRST | SHORT_INTEGER, ANY_COMMA | MONTH_FIRST
    orders = seen & _ORDERS or context & _ORDERS
    primary |= AMBIGUOUS_ORDER if orders == DAY_FIRST else 0
    alternate |= AMBIGUOUS_ORDER if orders == MONTH_FIRST else 0

    marks = seen & (POINT | ANY_COMMA | COMMA_LIST)
    primary |= SPACED if marks else 0
    evidence = marks or context
    has_point, has_comma = evidence & POINT, evidence & (ANY_COMMA | COMMA_LIST)
    separator = 0 if marks else context & _SEPARATORS
    if has_point and not has_comma:
        primary |= AMBIGUOUS_POINT | (0 if separator & USUALLY_COMMA else AMBIGUOUS_COMMA)
    elif has_comma and not has_point:
        if not (separator & USUALLY_POINT or marks & COMMA_LIST):
            # Programs write 1.500 in every country, so it is 1500 only beside grouped digits.
            is_grouped = (seen | context) & (GROUPED_COMMA | DOTTED)
            alternate |= AMBIGUOUS_COMMA | (AMBIGUOUS_POINT if is_grouped else 0)
    elif not (marks or separator & USUALLY_COMMA):
        may_be_grouped = (seen | context) & (AMBIGUOUS_COMMA | DOTTED | SHORT_INTEGER)
        primary |= AMBIGUOUS_POINT if separator or not may_be_grouped else 0
    return primary, alternate


def _get_supporting_shapes(convention: int) -> int:
    shapes = convention & _ORDERS
    shapes |= POINT if convention & (POINT | AMBIGUOUS_POINT) else 0
    return shapes | (ANY_COMMA if convention & ANY_COMMA else 0)


def _get_opposed_shapes(convention: int) -> int:
    shapes = _ORDERS & ~convention if convention & _ORDERS else 0
    shapes |= ANY_COMMA | COMMA_LIST if convention & (POINT | AMBIGUOUS_POINT) else 0
    return shapes | (POINT if convention & ANY_COMMA else 0)


def _contradicts(column: ColumnEvidence, convention: int, kind: int) -> bool:
    """A single opposed value among several that fit the convention is a typo, not evidence."""
    opposed_count = column.count_values(_get_opposed_shapes(convention) & kind)
    fitting = (_get_supporting_shapes(convention) | AMBIGUOUS_ORDER) & kind
    return opposed_count > 1 or (opposed_count == 1 and column.count_values(fitting) < 2)


def _get_settled_shapes(seen: int, convention: int, context: int) -> int:
    """Return the ambiguous shapes whose reading follows from `convention`."""
    shapes, new_separator = AMBIGUOUS_ORDER, context & _SEPARATORS & ~convention
    if convention & ANY_COMMA:
        if seen & ANY_COMMA or not new_separator & USUALLY_POINT:
            is_grouped = (seen | context | convention) & (GROUPED_COMMA | DOTTED)
            shapes |= AMBIGUOUS_COMMA | (AMBIGUOUS_POINT if is_grouped else 0)
    elif seen & POINT:
        shapes |= AMBIGUOUS_POINT | AMBIGUOUS_COMMA
    elif convention & POINT and not new_separator & USUALLY_COMMA:
        shapes |= AMBIGUOUS_POINT | (0 if context & USUALLY_COMMA else AMBIGUOUS_COMMA)
    return shapes


@lru_cache(maxsize=1 << 14)
def depends_on_context(column: ColumnEvidence, convention: int, context: int, shapes: int) -> bool:
    """Whether finding any of `shapes` in the file's other columns would change the decision."""
    decision = decide_column(column, convention, context)
    return any(
        decide_column(column, convention, context | found) != decision
        for found in (POINT, COMMA, GROUPED_COMMA, DOTTED, AMBIGUOUS_COMMA, DAY_FIRST, MONTH_FIRST)
        if found & shapes
    )


def is_confirmed(column: ColumnEvidence, convention: int) -> bool:
    """Whether the column has a value that shows the stream's convention."""
    return bool(column.seen & _get_supporting_shapes(convention))


def update_conventions(
    conventions: Conventions, decisions: Decisions, evidence: FileEvidence
) -> Conventions:
    """Add what a loaded file establishes. Returns the same object if that is nothing new."""
    changes = {}
    for column in evidence.columns:
        stored = conventions.get(column.path, 0)
        updated = _update_convention(stored, column, decisions[column.path], evidence.context)
        if updated != stored:
            changes[column.path] = updated
    return {**conventions, **changes} if changes else conventions


@lru_cache(maxsize=1 << 14)
def _update_convention(
    convention: int, column: ColumnEvidence, decision: Decision, context: int
) -> int:
    opposed = decision.conflicting & _get_opposed_shapes(convention)
    if column.count_values(opposed) > 1 and not is_confirmed(column, convention):
        return convention | CONTESTED
    for kind in (NUMBERS, DATES):
        reading = _get_reading(column, decision, kind)
        established = _get_established_shapes(column, reading)
        weak_bits = kind << _WEAK_SHIFT
        if established and not reading & _get_opposed_shapes(convention):
            convention = convention & ~weak_bits | established
            convention |= context & _SEPARATORS if kind == NUMBERS else 0
        elif not convention & kind:
            weak = convention >> _WEAK_SHIFT & kind
            if (column.seen | reading) & _get_opposed_shapes(weak & ~AMBIGUOUS):
                convention &= ~weak_bits
            else:
                convention |= reading << _WEAK_SHIFT
    return convention


def _get_reading(column: ColumnEvidence, decision: Decision, kind: int) -> int:
    """Return the one mark or order that was used, with the shapes read by it. Otherwise 0."""
    primary, alternate = decision.primary & kind & ~SPACED, decision.alternate & kind
    is_unreadable = (decision.conflicting & ~AMBIGUOUS | column.seen & COMMA_LIST) & kind
    if is_unreadable or bool(primary) == bool(alternate):
        return 0
    return primary | alternate | (POINT | DAY_FIRST if primary else COMMA | MONTH_FIRST) & kind


def _get_established_shapes(column: ColumnEvidence, reading: int) -> int:
    """Only repeated values of the column itself establish `reading` for later files."""
    shapes = _get_supporting_shapes(reading & ~AMBIGUOUS)
    if not reading & POINT and column.repeated & NATIVE:
        return 0  # the values with this reading may be the column's outliers
    if column.count_values(shapes) > 1:
        return reading & shapes
    # 1.500 is assumed to be a fraction. That settles nothing, but later files must agree.
    return reading & column.repeated & AMBIGUOUS_POINT if reading & POINT else 0
