"""Combine two schemas, and find the narrowest type that holds two others."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ingest_core.schema.types import (
    FLOATS,
    INTEGER_DIGITS,
    MAX_PRECISION,
    TIMESTAMPS,
    VOID,
    Array,
    Field,
    Map,
    Origin,
    Struct,
    Type,
    decimal,
    precision_and_scale,
    walk,
)

Path = tuple[str, ...]
OnConflict = Callable[[Path, Type, Type], Type]


def lowered(path: Path) -> Path:
    """Delta tells names apart without regard to letter case."""
    return tuple(map(str.lower, path))


def keep_first(path: Path, first: Type, second: Type) -> Type:
    return first


def keep_second(path: Path, first: Type, second: Type) -> Type:
    return second


def overlay(
    first: Struct, second: Struct, on_conflict: OnConflict = keep_first, path: Path = ()
) -> Struct:
    """The fields of both, at every depth.

    A field in both has the place, spelling and constraints of `first`, and the origin of `second`.
    """
    fields = []
    for f in first.fields:
        if other := second.get(f.name):
            merged = overlay_type(f.type, other.type, on_conflict, (*path, f.name))
            f = replace(f, type=merged, origin=other.origin)
        fields.append(f)
    return Struct((*fields, *(f for f in second.fields if not first.get(f.name))))


def overlay_type(first: Type, second: Type, on_conflict: OnConflict, path: Path = ()) -> Type:
    def inner(step: str, a: Type, b: Type) -> Type:
        return overlay_type(a, b, on_conflict, (*path, step))

    if isinstance(first, Struct) and isinstance(second, Struct):
        return overlay(first, second, on_conflict, path)
    if isinstance(first, Array) and isinstance(second, Array):
        return replace(first, element=inner("element", first.element, second.element))
    if isinstance(first, Map) and isinstance(second, Map):
        key, value = inner("key", first.key, second.key), inner("value", first.value, second.value)
        return replace(first, key=key, value=value)
    return first if first == second else on_conflict(path, first, second)


def spelled_as(model: Struct, schema: Struct) -> Struct:
    """The same schema, with each name in the letter case that `model` gives it."""

    def respell(like: Type, type_: Type) -> Type:
        if isinstance(like, Struct) and isinstance(type_, Struct):
            return spelled_as(like, type_)
        if isinstance(like, Array) and isinstance(type_, Array):
            return replace(type_, element=respell(like.element, type_.element))
        if isinstance(like, Map) and isinstance(type_, Map):
            return replace(type_, value=respell(like.value, type_.value))
        return type_

    pairs = ((f, model.get(f.name) or f) for f in schema.fields)
    return Struct(tuple(replace(f, name=m.name, type=respell(m.type, f.type)) for f, m in pairs))


def widest(path: Path, first: Type, second: Type) -> Type:
    """What two guesses at one column have in common. Text holds all but bytes."""
    if VOID in (first, second):
        return second if first == VOID else first
    if "binary" in (first, second):
        return "binary"
    if not (isinstance(first, str) and isinstance(second, str)):
        return "string"
    pair = {first, second}
    if pair <= INTEGER_DIGITS.keys():
        return max(pair, key=INTEGER_DIGITS.__getitem__)
    if pair <= {*INTEGER_DIGITS, *FLOATS}:
        return "double"
    if pair <= {"date", *TIMESTAMPS}:
        return "timestamp" if "timestamp" in pair else "timestamp_ntz"
    if (a := _digits(first)) and (b := _digits(second)):
        scale = max(a[1], b[1])
        return decimal(min(MAX_PRECISION, max(a[0] - a[1], b[0] - b[1]) + scale), scale)
    return "string"


class Conflict(Exception):
    """Its arguments are a path, and two types that only text could hold both of."""


def widest_or_refuse(path: Path, first: Type, second: Type) -> Type:
    merged = widest(path, first, second)
    if merged in ("string", "binary") and not {first, second} <= {VOID, "string", "binary"}:
        raise Conflict(path, first, second)
    return merged


def widest_of_markup(value_name: str, path: Path, first: Type, second: Type) -> Type:
    """One element is also a list of one, and its text is also an object that has only text."""
    pair = [first, second]
    if VOID in pair or all(isinstance(type_, str) for type_ in pair):
        return widest(path, first, second)
    if any(isinstance(type_, Array) for type_ in pair):
        pair = [t if isinstance(t, Array) else Array(t) for t in pair]
    else:
        text = partial(Field, value_name, origin=Origin.GUESSED)
        pair = [t if isinstance(t, Struct) else Struct((text(t),)) for t in pair]
    return overlay_type(pair[0], pair[1], partial(widest_of_markup, value_name), path)


def can_widen(old: Type, new: Type) -> bool:
    """Whether Delta's type widening allows it. No value changes by any of these."""
    if old in INTEGER_DIGITS and new in INTEGER_DIGITS:
        return INTEGER_DIGITS[str(old)] < INTEGER_DIGITS[str(new)]
    if (had := widening_digits(old)) and (has := precision_and_scale(new)):
        return old != new and has[1] >= had[1] and has[0] - has[1] >= had[0] - had[1]
    if new == "double":
        return old in ("byte", "short", "integer", "float")
    return (old, new) == ("date", "timestamp_ntz")


def widening_digits(type_: Type) -> tuple[int, int] | None:
    """The precision and scale from which a type widens into a decimal."""
    if type_ in INTEGER_DIGITS:
        return 20 if type_ == "long" else 10, 0
    return precision_and_scale(type_)


def widened_if_allowed(path: Path, first: Type, second: Type) -> Type:
    return second if can_widen(first, second) else first


def _digits(type_: str) -> tuple[int, int] | None:
    if type_ in INTEGER_DIGITS:
        return INTEGER_DIGITS[type_], 0
    return (MAX_PRECISION, 0) if type_ in FLOATS else precision_and_scale(type_)


def retyped(old: Struct, new: Struct) -> list[tuple[Path, Type, Type]]:
    """Where the two have the same path, and different types."""
    found = []

    def note(path: Path, first: Type, second: Type) -> Type:
        found.append((path, first, second))
        return first

    overlay(old, new, note)
    return found


def additions(old: Struct, new: Struct) -> list[tuple[Path, Field]]:
    """The fields that only `new` has, leaving out those inside another such field."""
    known = {(), *(lowered(path) for path, _ in walk(old))}
    added: list[tuple[Path, Field]] = []
    for path, f in walk(new):
        inside_last = bool(added) and path[: len(added[-1][0])] == added[-1][0]
        if lowered(path) not in known and not inside_last:
            added.append((path, f))
    return added
