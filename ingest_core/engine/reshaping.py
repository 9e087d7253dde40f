"""Fit typed columns to a table's, adding what does not fit to the rows' rescued data."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from ingest_core.engine.rows import rescue_document
from ingest_core.errors import TableError
from ingest_core.formats.json_objects import DICTS, attempt
from ingest_core.options import FILE_PATH, RESCUED_DATA, SOURCE_FILE, Options
from ingest_core.schema import json_text
from ingest_core.schema.arrow import Mask, valid
from ingest_core.schema.causes import Cause
from ingest_core.schema.columns import Members
from ingest_core.schema.conform import Conformer
from ingest_core.sinks.layout import Layout


def reshaped(
    options: Options, layout: Layout, members: Members, conformer: Conformer, is_copy: bool = False
) -> tuple[dict[str, pa.Array], Mask]:
    """Every column of the layout, and the rows that have rescued data for the first time."""
    rows, schema = len(members[0][1]), layout.schema
    arrays, rescued = conformer.conform(members, rows, schema, layout.partition_by)
    columns = dict(zip((f.name for f in schema.fields), arrays, strict=True))
    # In a copy, a field that the table lacks is one that was dropped from it.
    if not rescued or (is_copy and {c for _, c in conformer.counts} == {Cause.UNKNOWN_COLUMN}):
        return columns, np.zeros(rows, np.bool_)
    if (home := schema.get(options.rescue_column or RESCUED_DATA)) is None:
        raise TableError(
            "CF_SCHEMA_CHANGE_REFUSED",
            f"Values of {rescued[0][0]} would be lost, as the table has no column for rescued "
            "data. It is as it was. Set rescued_data_column, and load a file first.",
        )
    paths = columns.get(SOURCE_FILE, pa.nulls(rows, pa.string()))
    moved = rescue_document(rescued, json_text.strings(paths).fill_null("null"))
    newly = valid(moved) & ~valid(columns[home.name])
    return columns | {home.name: _joined(columns[home.name], moved, home.name)}, newly


def _joined(earlier: pa.Array, moved: pa.Array, name: str) -> pa.Array:
    both = valid(earlier) & valid(moved)
    texts = []
    for old, new in zip(
        earlier.filter(both).to_pylist(), moved.filter(both).to_pylist(), strict=True
    ):
        # Another writer may have put anything there.
        members, added = _members(old) or {name: Raw(msgspec.json.encode(old))}, _members(new)
        path = members.pop(FILE_PATH, added.pop(FILE_PATH))
        texts.append(msgspec.json.encode(_merged(members, added) | {FILE_PATH: path}))
    return pc.replace_with_mask(pc.coalesce(earlier, moved), both, pa.array(texts, pa.string()))


def _merged(members: dict[str, Raw], added: dict[str, Raw]) -> dict[str, Raw]:
    for name, value in added.items():
        if name in members and (first := _members(members[name])) and (second := _members(value)):
            members[name] = Raw(msgspec.json.encode(_merged(first, second)))
            continue
        while name in members:
            name += "#2"
        members[name] = value
    return members


def _members(text: str | Raw) -> dict[str, Raw]:
    """Empty for what is no object."""
    return attempt(DICTS.decode, text) or {}
