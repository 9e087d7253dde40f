"""What S3, Azure and GCS have in common.

obstore does the bulk of the work, at a small part of the CPU. Each cloud's own client does what
it cannot: list one level in pages or by the start of a name, delete or create on a condition, and
serve the legal keys that it refuses (`a//b`, control characters), one of which fails its listing.
"""

import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, BinaryIO

from obstore import exceptions

from ingest_core.errors import ARCHIVED, ConfigError, FileArchived, IngestError, StorageError
from ingest_core.storage import aws
from ingest_core.storage.base import DeletionBlocked, FileChanged, FileInfo, Page, StateStore
from ingest_core.storage.credentials import StorageOptions

_FILE_ERRORS = {403: PermissionError, 404: FileNotFoundError, 412: FileChanged}
_OBSTORE_STATUS = {
    exceptions.PermissionDeniedError: 403,
    FileNotFoundError: 404,
    exceptions.PreconditionError: 412,
}
_ARCHIVED_CODES = ("InvalidObjectState", "BlobArchived", "BlobBeingRehydrated")
_DELETION_BLOCKED_CODES = (
    "SnapshotsPresent",
    "BlobImmutableDueToLegalHold",
    "BlobImmutableDueToPolicy",
)
_ODD_KEY = (ValueError, exceptions.InvalidPathError)
_CLAIM_ATTEMPTS = 5
_LEAST_PART_BYTES = 5 << 20
MOST_PARTS = 10_000
SILENCE_SECONDS = 60.0


class ObjectStore(StateStore):
    read_concurrency = 64
    file_cost = 40_000
    is_flat = True
    is_object_store = True
    can_be_sharded = True
    list_concurrency = 48
    page_size = 1_000

    def __init__(self, root: str, options: StorageOptions) -> None:
        super().__init__(root, options)
        self.bucket, _, self.prefix = root.partition("://")[2].partition("/")
        self.folder = f"{self.prefix}/" if self.prefix else ""
        try:
            self._fast = self._connect()
        except IngestError:
            raise
        except Exception as error:
            raise ConfigError(
                "CF_INVALID_STORAGE_OPTIONS",
                f"Could not set up access to {root}: {self.describe(error)}. "
                "Give credentials in the environment or storage_options.",
            ) from None

    @abstractmethod
    def _connect(self) -> Any:
        """An obstore store, or None if the cloud's own client must do all the reading."""

    @abstractmethod
    def _list(self, prefix: str, after: str, deep: bool) -> Iterator[Page]:
        """This and the next four use the cloud's own client, and whole paths in the bucket."""

    @abstractmethod
    def _head(self, path: str) -> FileInfo: ...

    @abstractmethod
    def _get(self, path: str, etag: str, start: int, end: int) -> bytes: ...

    @abstractmethod
    def _remove(self, path: str, etag: str) -> None: ...

    @abstractmethod
    def _create(self, path: str, content: BinaryIO) -> None: ...

    @abstractmethod
    def _status(self, error: Exception) -> int | None:
        """The HTTP status behind an error of the cloud's own client."""

    @staticmethod
    def _client_options(allow_http: str | bool) -> Any:
        # obstore's own time-out, 30 s for a whole request, would cut large transfers short.
        limits = {"timeout": timedelta(hours=1), "read_timeout": timedelta(seconds=SILENCE_SECONDS)}
        return {"allow_http": allow_http, **limits}

    def _path(self, key: str) -> str:
        return self.folder + key if key else self.prefix

    @property
    def _reader(self) -> Any:
        """The obstore store that reads the source's files."""
        return self._fast

    def _is_fast(self, path: str) -> bool:
        """obstore would drop a first or last slash, and so read another file."""
        return self._fast is not None and path == path.strip("/")

    def _key(self, path: str) -> str:
        return path[len(self.folder) :]

    def _info(self, path: str, size: int, modified: datetime, etag: str | None) -> FileInfo:
        # Whole seconds: a listing may give milliseconds, but a HEAD never does.
        seconds = int(modified.timestamp())
        return FileInfo(self._key(path), size, seconds * 10**9, self._tag(etag))

    def _tag(self, etag: str | None) -> str:
        return etag or ""

    def pages(
        self,
        prefix: str,
        after: str = "",
        deep: bool = False,
        unwanted: Callable[[str], bool] | None = None,
    ) -> Iterator[Page]:
        path = self.folder + prefix
        with self._doing("list", prefix):
            if self._fast is not None and deep and not prefix.rpartition("/")[2]:
                with suppress(*_ODD_KEY):
                    for page in self._fast_pages(path, after and self.folder + after):
                        yield page
                        # Not an empty one, which may be a folder's marker shorn of its slash.
                        after = next((f.key for f in reversed(page.files) if f.size), after)
                    return
            for page in self._list(path, after and self.folder + after, deep):
                yield Page([file for file in page.files if file.key], page.folders)

    def _fast_pages(self, path: str, after: str) -> Iterator[Page]:
        from arro3.core import DataType

        batches = self._fast.list(
            path, offset=after or None, chunk_size=self.page_size, return_arrow=True
        )
        cut = len(self.folder)
        for batch in batches:
            files = map(
                FileInfo,
                [path[cut:] for path in batch["path"].to_pylist()],
                batch["size"].to_pylist(),
                [
                    microseconds // 10**6 * 10**9
                    for microseconds in batch["last_modified"].cast(DataType.int64()).to_pylist()
                ],
                map(self._tag, batch["e_tag"].to_pylist()),
                strict=True,
            )
            yield Page([file for file in files if file.key])

    def stat(self, key: str) -> FileInfo | None:
        if not (path := self._path(key)):
            return None
        with suppress(FileNotFoundError), self._doing_to_file("read", key):
            if self._is_fast(path):
                with suppress(*_ODD_KEY):
                    meta = self._reader.head(path)
                    return self._info(path, meta["size"], meta["last_modified"], meta["e_tag"])
            return self._head(path)
        return None

    def read(self, file: FileInfo, start: int, end: int) -> bytes:
        path = self._path(file.key)
        try:
            with self._doing_to_file("read", file.key):
                if self._is_fast(path):
                    with suppress(*_ODD_KEY):
                        return self._fast_get(path, file.etag, start, end)
                return self._get(path, file.etag, start, end)
        except FileChanged:
            if self.stat(file.key) is None:  # Azure tests the condition first
                raise FileNotFoundError(self.url(file.key)) from None
            raise

    def _fast_get(self, path: str, etag: str, start: int, end: int) -> bytes:
        options = {"range": (start, end)} | ({"if_match": etag} if etag else {})
        return bytes(self._reader.get(path, options=options).bytes())

    def remove(self, file: FileInfo) -> bool:
        # A tag does not tell a second upload of the same bytes, and not every server checks it.
        found = self.stat(file.key)
        if found and found.is_version(file):
            with suppress(FileNotFoundError, FileChanged), self._doing_to_file("delete", file.key):
                self._remove(self._path(file.key), found.etag)
                return True
        return False

    def create(self, key: str, content: BinaryIO) -> bool:
        with self._doing("write", key):
            try:
                self._create(self._path(key), content)
            except Exception as error:
                if self._status(error) in (409, 412) and self.stat(key):
                    return False
                raise
        return True

    def names(self, folder: str, after: str = "") -> list[str]:
        pages = self.pages(f"{folder}/", after and f"{folder}/{after}", deep=True)
        names = {file.key[len(folder) + 1 :] for page in pages for file in page.files}
        return sorted(name for name in names if name > after)

    def _overlaps(self, prefix: str) -> bool:
        return self.folder.startswith(prefix) or prefix.startswith(self.folder)

    def _require_state(self) -> Any:
        if self._fast is None:
            raise ConfigError(
                "CF_UNSUPPORTED_STORE",
                f"{self.root} is on an emulator that can only be a source. "
                "Keep the table and the checkpoint elsewhere.",
            )
        return self._fast

    def chunks(self, key: str) -> Iterable[bytes] | None:
        with self._doing("read", key), suppress(FileNotFoundError):
            return self._chunks(key, self._require_state().get(self._path(key)))
        return None

    def _chunks(self, key: str, reply: Any) -> Iterator[bytes]:
        with self._doing("read", key):
            yield from map(bytes, reply.stream())

    def put(self, key: str, content: bytes | memoryview | BinaryIO) -> None:
        with self._doing("write", key):
            how: dict[str, Any] = {"use_multipart": False}
            if not isinstance(content, bytes | memoryview):
                size = os.fstat(content.fileno()).st_size
                how = {"chunk_size": max(_LEAST_PART_BYTES, size // MOST_PARTS + 1)}
            self._require_state().put(self._path(key), content, **how)

    def claim(self, key: str, content: bytes) -> bytes:
        # S3 answers 409 while a rival's write is in flight, and that write may yet fail.
        for _ in range(_CLAIM_ATTEMPTS):
            with self._doing("write", key), suppress(exceptions.AlreadyExistsError):
                self._require_state().put(self._path(key), content, mode="create")
                return content
            if (winner := self.get(key)) is not None:
                return winner
        raise StorageError(
            "CF_STORAGE_ERROR", f"Could not write {self.url(key)}: it is contended. Run again."
        )

    def delete(self, key: str) -> None:
        with self._doing("delete", key), suppress(FileNotFoundError):
            self._require_state().delete(self._path(key))

    @contextmanager
    def _doing_to_file(self, verb: str, key: str) -> Iterator[None]:
        """Let through the errors that concern one file alone."""
        with self._doing(verb, key, *_FILE_ERRORS.values()):
            try:
                yield
            except Exception as error:
                code = _get_error_code(error)
                if code in _ARCHIVED_CODES:
                    raise FileArchived(
                        ARCHIVED,
                        f"It is in an archive storage tier ({code}), and cannot be read until you "
                        "restore or rehydrate it.",
                    ) from None
                if code in _DELETION_BLOCKED_CODES:
                    raise DeletionBlocked(f"the store refuses to delete it with {code}") from None
                status = _OBSTORE_STATUS.get(type(error)) or self._status(error)
                if status not in _FILE_ERRORS:
                    raise
                raise _FILE_ERRORS[status](self.describe(error)) from None

    @contextmanager
    def _doing(self, verb: str, key: str, *expected: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, (IngestError, *expected)):
                raise
            if verb == "list" and (
                self._status(error) == 404
                or any(code in str(error) for code in ("NoSuchBucket", "ContainerNotFound"))
            ):
                raise StorageError(
                    "CF_SOURCE_NOT_FOUND",
                    f"The bucket of {self.root} does not exist. Check the URL and the endpoint.",
                ) from None
            raise self._failure(verb, key, error, "the credentials, region and endpoint") from None


def _get_error_code(error: Exception) -> str:
    """Return the service's error code from an exception of Azure's SDK, boto3 or obstore."""
    if code := getattr(error, "error_code", None):
        return str(getattr(code, "value", code))
    if isinstance(getattr(error, "response", None), dict):
        return aws.error_code(error)
    match = re.search(r"<Code>(\w+)</Code>", str(error))  # obstore quotes the response body
    return match[1] if match else ""
