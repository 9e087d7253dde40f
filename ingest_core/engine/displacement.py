"""Make room for a batch: take out the rows that it replaces or, in a merge, supersedes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ingest_core.engine.copying import copy_files
from ingest_core.engine.file_order import FileOrder
from ingest_core.engine.holdings import Holdings, Load
from ingest_core.engine.pool import Pool
from ingest_core.engine.session import Session
from ingest_core.engine.suitability import refuse_unrewritable
from ingest_core.sinks.inventory import comparable, may_hold
from ingest_core.sinks.layout import DataFile, LiveFile, Removal

if TYPE_CHECKING:
    from ingest_core.schema.arrow import Mask


@dataclass
class Displacement:
    """What a commit adds and removes."""

    kept: list[DataFile]
    """The batch's own files that go in as they are."""
    rows_written: int
    rows_removed: int = 0
    removal: Removal | None = None
    copies: list[DataFile] = field(default_factory=list)
    """The rows that stay, of the files that lose some."""
    spent: list[DataFile] = field(default_factory=list)
    """The batch's other files."""
    keyless_rows: int = 0


def displace(
    session: Session,
    pool: Pool,
    holdings: Holdings,
    new: list[DataFile],
    loads: Collection[Load],
    order: FileOrder | None,
) -> Displacement:
    """`order` is set in a merge."""
    rows, is_merge = sum(file.rows or 0 for file in new), bool(order and new)
    if not (loads or is_merge):
        return Displacement(new, rows)
    refuse_unrewritable(session)
    live = session.sink.live_files(session.options.merge_keys or ())
    emptied: dict[str, int] = {}
    dropped: dict[str, Mask] = {}
    for file, counts in holdings.of(loads):
        if len(own := [load for load in counts if load in loads]) == len(counts):
            emptied[file.key] = counts.total()
        else:
            dropped[file.key] = holdings.rows_of(file, own)
    keyless = 0
    if order and new:
        old = [file for file in live.values() if file.key not in emptied]
        keyless = rows - _merge(session, old, new, dropped, order)
    lost = emptied | {key: int(mask.sum()) for key, mask in dropped.items()}
    partial = [f for f in (*live.values(), *new) if f.key in dropped and not dropped[f.key].all()]
    layout = session.sink.own_layout().as_stored()
    copies = copy_files(session, pool, layout.schema, layout, partial, dropped)
    return Displacement(
        [file for file in new if file.key not in lost],
        rows - sum(lost.get(file.key, 0) for file in new),
        sum(number for key, number in lost.items() if key in live),
        Removal([live[key] for key in lost if key in live], frozenset(live) if is_merge else None),
        [file for files in copies.values() for file in files],
        [file for file in new if file.key in lost],
        keyless,
    )


def _merge(
    session: Session,
    old: Sequence[LiveFile],
    new: Sequence[DataFile],
    dropped: dict[str, Mask],
    order: FileOrder,
) -> int:
    """Add the superseded rows to `dropped`, and return how many new rows have a key."""
    import numpy as np
    import pyarrow.compute as pc

    from ingest_core.engine.row_versions import CONCURRENT_FILES, VersionReader, concat_keys

    reader = VersionReader(session)
    with ThreadPoolExecutor(CONCURRENT_FILES) as threads:
        incoming = list(threads.map(reader.read_versions, new))
        keys = concat_keys(incoming)
        for name, values in zip(session.options.merge_keys or (), keys.columns, strict=True):
            if any(name in file.bounds for file in old):
                in_order = comparable(pc.unique(values).sort())
                old = [file for file in old if may_hold(file, name, in_order)]
        existing = list(
            threads.map(
                lambda file: reader.read_versions(file, dropped.get(file.key)).filter_by_keys(keys),
                old,
            )
        )
    masks = reader.find_superseded(existing, incoming, order)
    for versions, is_superseded in zip([*existing, *incoming], masks, strict=True):
        if is_superseded.any():
            empty = np.zeros(versions.file_row_count, np.bool_)
            dropped.setdefault(versions.file.key, empty)[versions.indices[is_superseded]] = True
    return len(keys)
