"""What every store promises."""

import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, ClassVar

import msgspec

from ingest_core.errors import StorageError
from ingest_core.storage.credentials import StorageOptions, one_line
from ingest_core.storage.internal_errors import raise_if_internal


def are_comparable(etag: str, other: str) -> bool:
    """GCS gives a tag through one of its interfaces, and a generation through the other."""
    return bool(etag and other) and etag.isdecimal() == other.isdecimal()


def url_in(root: str, key: str) -> str:
    return f"{root.rstrip('/')}/{key}" if key else root


class FileInfo(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One version of a file. `key` is relative to the store's root and uses `/`."""

    key: str
    size: int
    modified_ns: int
    etag: str = ""

    def holds_the_same_as(self, other: FileInfo) -> bool:
        """Whether the store vouches that the bytes are the same."""
        if are_comparable(self.etag, other.etag):
            return (self.size, self.etag) == (other.size, other.etag)
        return (self.size, self.modified_ns) == (other.size, other.modified_ns)

    def is_version(self, other: FileInfo) -> bool:
        return self.modified_ns == other.modified_ns and self.holds_the_same_as(other)


class Page(msgspec.Struct):
    """One answer to a listing. Folders are named by their keys, with no last slash."""

    files: list[FileInfo] = []
    folders: list[str] = []
    links: set[str] = set()
    """The keys that may be second names for something else."""


class FileChanged(Exception):
    """The file is no longer the version that was listed."""


class DeletionBlocked(PermissionError):
    """The object's own state forbids its deletion, whatever the caller's permissions."""


class Store(ABC):
    """The files under one root, to list and read. Keys are names, and nothing is cached.

    A failure of the store itself is a `StorageError`.
    """

    read_concurrency = 1
    """How many small files are worth fetching at once."""

    file_cost = 0
    """The work of opening a file, counted as bytes of parsing."""

    is_flat: ClassVar[bool] = False
    """Whether a listing can take in subfolders, and begin in the middle."""

    is_object_store: ClassVar[bool] = False
    """Whether a file appears whole, and so is never seen half-written."""

    can_be_sharded = False
    """Whether it is worth beginning a listing at several keys at once."""

    list_concurrency = 1
    page_size = 5_000

    has_symlinks = False
    """Whether a key may pass through a symbolic link."""

    is_in_process = False
    """Whether other processes cannot reach it."""

    def __init__(self, root: str, options: StorageOptions) -> None:
        self.root = root
        self.options = options
        self.usage = Counter[str]()
        """The `LIST` and `GET` requests made for source files, and the files `listed`."""
        self._counting = threading.Lock()

    def count(self, what: str, number: int = 1) -> None:
        with self._counting:
            self.usage[what] += number

    def url(self, key: str) -> str:
        return url_in(self.root, key)

    def address(self, key: str = "") -> str:
        """The same for every spelling of a place, and every way to reach it."""
        return self.url(key).rstrip("/")

    def resolve_key(self, key: str) -> str:
        """Return the key without symbolic links, or the real path if that is outside the root."""
        if not (key and self.has_symlinks):
            return key
        return self.address(key).removeprefix(f"{self.address()}/")

    def name(self, key: str) -> str:
        """Ends as the file's name does, which the URL of a file in an archive does not."""
        return key or self.root

    def describe(self, error: BaseException) -> str:
        return one_line(error, self.options)

    def _failure(self, verb: str, key: str, error: Exception, check: str) -> StorageError:
        """Raises `InternalError` instead if `error` is a programming error."""
        raise_if_internal(error, self.options)
        return StorageError(
            "CF_STORAGE_ERROR",
            f"Could not {verb} {self.url(key)}: {self.describe(error)}. "
            f"Check {check}, then run again.",
        )

    def _not_found(self) -> StorageError:
        return StorageError(
            "CF_SOURCE_NOT_FOUND",
            f"{self.root} does not exist. Check the path, or create the folder.",
        )

    @abstractmethod
    def pages(
        self,
        prefix: str,
        after: str = "",
        deep: bool = False,
        unwanted: Callable[[str], bool] | None = None,
    ) -> Iterator[Page]:
        """What is in a folder, in the store's own order, and possibly more than once.

        `prefix` is empty or ends with a slash. Only on a flat store may it end with the start
        of a name, and may `deep` ask for the files of subfolders in place of their names. A store
        may leave out the keys up to `after` and the `unwanted` files, or may not.

        A missing subfolder is empty. A missing bucket or root folder is an error.
        """

    @abstractmethod
    def stat(self, key: str) -> FileInfo | None:
        """A file as a listing would show it. Raises `PermissionError` for that file alone."""

    @abstractmethod
    def read(self, file: FileInfo, start: int, end: int) -> bytes:
        """A byte range of exactly that version.

        Raises `FileChanged`, `FileArchived`, `FileNotFoundError` or `PermissionError` for that
        file alone.
        """

    @abstractmethod
    def remove(self, file: FileInfo) -> bool:
        """Delete that version of a file. False if it is not there; any other is left.

        Raises `PermissionError` if that is refused.
        """

    @abstractmethod
    def create(self, key: str, content: BinaryIO) -> bool:
        """Write a file of any size. False if there is one by that name, which was left."""


class StateStore(Store):
    """A store that can hold a table or a checkpoint, as it can settle a race between writers."""

    def delta_url(self) -> str:
        """This root as deltalake wants it spelled."""
        return self.root

    def delta_options(self) -> dict[str, str]:
        """The `storage_options` with which deltalake reaches this root, until they expire."""
        return {}

    def expiry_rules(self) -> list[str]:
        """The names of the bucket's lifecycle rules that would take files under this root."""
        return []

    def unfinished(self, before: float) -> list[str]:
        """The keys of what writes that were cut short before then have left behind."""
        return []

    @abstractmethod
    def names(self, folder: str, after: str = "") -> list[str]:
        """The sorted names of a flat folder's files that sort after `after`."""

    @abstractmethod
    def chunks(self, key: str) -> Iterable[bytes] | None:
        """A file's content in parts, or None if there is no such file."""

    def get(self, key: str) -> bytes | None:
        chunks = self.chunks(key)
        return None if chunks is None else b"".join(chunks)

    @abstractmethod
    def put(self, key: str, content: bytes | memoryview | BinaryIO) -> None:
        """Write a file durably. Readers see all of it or none."""

    @abstractmethod
    def claim(self, key: str, content: bytes) -> bytes:
        """Write a file only if it is absent, and return what it now holds."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove a file if it is there."""
