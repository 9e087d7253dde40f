"""The campaign's transforms and `foreach_batch` function, which runs import by name."""

import os

import pyarrow.compute as pc

TARGET_VARIABLE = "CAMPAIGN_TARGET_TABLE"
FILTERED_KEY = 7
SELECT = f"SELECT *, id * 2 AS doubled WHERE key IS NULL OR key <> {FILTERED_KEY}"


def transform_batch(rows):
    """Return what `SELECT` does."""
    rows = rows.filter(pc.not_equal(rows["key"], FILTERED_KEY).fill_null(True))
    return rows.append_column("doubled", pc.multiply(rows["id"], 2))


def transform_row(row):
    """Return what the model expects of either transform: a row, or None if it is filtered out."""
    if row.get("key") == FILTERED_KEY:
        return None
    return row | {"doubled": row["id"] * 2} if "id" in row else row


def append_batch(rows, batch):
    batch.append(os.environ[TARGET_VARIABLE], rows)
