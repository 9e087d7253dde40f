"""Options and input files for merge tests."""

import os

MERGE = {"merge_keys": "id", "sequence_by": "seq"}
_EPOCH_SECONDS = 1_700_000_000


def build_rows(*triples):
    return [dict(zip(("id", "seq", "v"), triple, strict=True)) for triple in triples]


def write_file(zone, name, content, modified_at):
    """Write a local source file. `modified_at` is in seconds after a fixed time in the past."""
    path = zone.land(name, content)
    os.utime(path, (_EPOCH_SECONDS + modified_at,) * 2)


def read_values(zone):
    return sorted(zone.read()["v"].to_pylist())
