"""Build JSON text a column at a time. A null row stands for "nothing here"."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import Integers, Mask


def concat(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def strings(text: pa.Array) -> pa.Array:
    quoted = concat('"', text, '"')
    special = pc.match_substring_regex(text, r'["\\\x00-\x1f]').fill_null(False)
    if not special.true_count:
        return quoted
    escaped = [msgspec.json.encode(value) for value in text.filter(special).to_pylist()]
    return pc.replace_with_mask(quoted, special, pa.array(escaped, pa.string()))


def objects(members: Sequence[tuple[str, pa.Array]]) -> pa.Array:
    """One object a row, or null where every member is null.

    A name that a row has already used gets a number, `id#2`, so that no JSON parser drops it.
    """
    names = {name for name, _ in members}
    used: dict[str, list[pa.Array]] = {}
    parts = []
    for name, values in members:
        key: pa.Array | str = _key(name)
        if earlier := used.setdefault(name, []):
            spare = f"{name}#{len(earlier) + 1}"
            while spare in names:
                spare += "#"
            key = pc.if_else(pc.coalesce(*earlier).is_valid(), _key(spare), key)
        earlier.append(values)
        parts.append(concat(key, values))
    body = pc.binary_join_element_wise(*parts, "", null_handling="replace")
    body = pc.if_else(pc.equal(body, ""), None, body)
    return concat(pc.binary_replace_slice(body, 0, 1, "{"), "}")


def arrays(offsets: Integers, elements: pa.Array, rows: Mask) -> pa.Array:
    return concat("[", _joined(offsets, elements.fill_null("null"), rows), "]")


def maps(offsets: Integers, keys: pa.Array, values: pa.Array, rows: Mask) -> pa.Array:
    """`keys` is plain text and `values` is JSON text."""
    pairs = concat(strings(keys), ":", values.fill_null("null"))
    return concat("{", _joined(offsets, pairs, rows), "}")


def _key(name: str) -> str:
    return f",{msgspec.json.encode(name).decode()}:"


def _joined(offsets: Integers, items: pa.Array, rows: Mask) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(offsets, items, mask=pa.array(~rows)), ",")
