"""Transforms that fail on some values."""

import pyarrow as pa


def parse_ids(rows):
    return rows.set_column(0, "id", pa.array([int(text) for text in rows["id"].to_pylist()]))
