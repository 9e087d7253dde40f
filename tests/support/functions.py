"""Transforms and batch functions that other processes import by name."""

import pyarrow.compute as pc


def doubled(rows):
    return rows.append_column("double", pc.multiply(rows["id"].cast("int64"), 2))


def with_pandas(rows):
    frame = rows.to_pandas()
    return frame[frame["id"] != "2"]


def copy_beside_source(rows, batch):
    batch.append(rows["_source_file"][0].as_py().rpartition("/in/")[0] + "/table", rows)
