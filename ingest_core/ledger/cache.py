"""Local folders for ledger indexes. Any of them can be deleted while no run is using it."""

import fcntl
import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs
import xxhash


@contextmanager
def index_folder(checkpoint: str) -> Iterator[Path]:
    """A folder that no other run or probe is using, so that none ever waits for another."""
    root = os.environ.get("INGEST_CACHE_DIR") or platformdirs.user_cache_dir("cloudfiles-ingest")
    with ExitStack() as stack:
        try:
            folder = _first_free(
                Path(root, xxhash.xxh3_64_hexdigest(os.fsencode(checkpoint))), stack
            )
        except OSError:  # containers often have no writable home
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "index")
        yield folder


def _first_free(parent: Path, stack: ExitStack) -> Path:
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    slots = itertools.count()
    while True:
        folder = parent / str(next(slots))
        lock = stack.enter_context(folder.with_suffix(".lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        return folder
