"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ingest_core.results import Backlog, BatchCommitted, Event


@contextmanager
def progress() -> Iterator[Callable[[Event], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    rows = 0
    with tqdm(desc="Listing", unit=" files", leave=False, dynamic_ncols=True) as bar:

        def show(event: Event) -> None:
            nonlocal rows
            if isinstance(event, Backlog):
                bar.set_description("Loading", refresh=False)
                bar.reset(event.files)
            elif isinstance(event, BatchCommitted):
                rows += event.rows
                bar.set_postfix_str(f"{rows:,} rows", refresh=False)
                bar.update(event.files + event.set_aside)
            else:
                bar.write(str(event), file=sys.stderr)

        yield show
