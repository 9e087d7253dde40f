"""List a bucket on a cluster's workers, a page to a task."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor

from ingest_core.engine.stores import opened
from ingest_core.options import Options
from ingest_core.storage import FileInfo, Page, Store


def pages_on(
    cluster: Executor,
    run: str,
    options: Options,
    store: Store,
    prefix: str,
    after: str,
    deep: bool,
    unwanted: Callable[[str], bool] | None,
) -> Iterator[Page]:
    """As `Store.pages`. A listing that cannot be taken up again at a key stays with the driver."""
    last = after
    while deep and store.can_be_sharded:
        files, is_all = cluster.submit(_page_after, run, options, store.root, prefix, last).result()
        # An empty file will not do as a mark: a folder's marker can be listed under a file's name.
        keys = [last, *(file.key for file in files if file.size)]
        if keys != sorted(keys) or (keys[-1] == last and not is_all):
            break
        yield Page(files)
        if is_all:
            return
        last = keys[-1]
    yield from store.pages(prefix, after, deep, unwanted)


def _page_after(
    run: str, options: Options, root: str, prefix: str, after: str
) -> tuple[list[FileInfo], bool]:
    store, files = opened(run, options.open_source, root), []
    for page in store.pages(prefix, after, deep=True):
        files += page.files
        if len(files) >= store.page_size:
            return files, False
    return files, True
