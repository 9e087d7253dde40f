"""The column type of an Avro or ORC union."""

from collections.abc import Sequence

import pyarrow as pa

_PROMOTIONS = {
    frozenset({pa.int32(), pa.int64()}): pa.int64(),
    frozenset({pa.float32(), pa.float64()}): pa.float64(),
}


def get_common_type(member_types: Sequence[pa.DataType]) -> pa.DataType | None:
    """As in Spark, a union of one type, or of two widths of a number, needs no struct."""
    if len(member_types) == 1:
        return member_types[0]
    return _PROMOTIONS.get(frozenset(member_types)) if len(member_types) == 2 else None


def get_member_names(member_count: int) -> list[str]:
    return [f"member{index}" for index in range(member_count)]
