"""A folder on a local or mounted disk."""

import errno
import functools
import itertools
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ingest_core.storage.base import FileChanged, FileInfo, Page, StateStore
from ingest_core.storage.credentials import StorageOptions

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_STAGED = re.compile(r"/\.[0-9a-f]{16}\.tmp$")
_CHECK = "the path, its permissions and the disk"
_ABSENT = (FileNotFoundError, NotADirectoryError)


def _escape_bytes(path: str) -> str:
    """Spell out the bytes of a name that are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


class LocalStore(StateStore):
    file_cost = 4_000

    def __init__(self, root: str, options: StorageOptions) -> None:
        super().__init__(root, options)
        self._resolve_directory = functools.lru_cache(maxsize=4096)(os.path.realpath)

    def address(self, key: str = "") -> str:
        path = self._path(key)
        real_path = os.path.realpath(path)
        self.has_symlinks |= real_path != path  # discovery asks for the address of every link
        return _escape_bytes(real_path).rstrip("/")

    def resolve_key(self, key: str) -> str:
        if not key:
            return key
        directory, name = os.path.split(self._path(key))
        path = os.path.join(self._resolve_directory(directory), name)
        if os.path.islink(path):
            path = os.path.realpath(path)
        return _escape_bytes(path.removeprefix(self.root.rstrip("/") + "/"))

    def _path(self, key: str) -> str:
        path = self.url(key)
        if "\\x" in key and not os.path.exists(path):  # a name that is not UTF-8
            return os.fsdecode(
                _ESCAPED_BYTE.sub(lambda m: bytes([int(m[1], 16)]), os.fsencode(path))
            )
        return path

    def pages(
        self,
        prefix: str,
        after: str = "",
        deep: bool = False,
        unwanted: Callable[[str], bool] | None = None,
    ) -> Iterator[Page]:
        path = self._path(prefix[:-1])
        with self._doing("list", prefix):
            try:
                folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            except _ABSENT:  # producers and clean-up jobs remove things while they are listed
                if not os.path.exists(self.root):
                    raise self._not_found() from None
                return
            try:
                if not self._leads_back_up(path, os.fstat(folder)):
                    with suppress(FileNotFoundError), os.scandir(folder) as entries:
                        for some in itertools.batched(entries, self.page_size, strict=False):
                            yield self._page(some, prefix, unwanted)
            finally:
                os.close(folder)

    def _leads_back_up(self, path: str, status: os.stat_result) -> bool:
        while len(path) > len(self.root):
            path = os.path.dirname(path)
            if os.path.samestat(os.stat(path), status):
                return True
        return False

    def _page(
        self,
        entries: tuple[os.DirEntry[str], ...],
        prefix: str,
        unwanted: Callable[[str], bool] | None,
    ) -> Page:
        page = Page()
        for entry in entries:
            key = prefix + entry.name
            if not key.isascii():
                key = _escape_bytes(key)
            try:
                if entry.is_symlink():
                    page.links.add(key)
                if entry.is_file():
                    if not (unwanted and unwanted(key)):
                        status = entry.stat()
                        page.files.append(FileInfo(key, status.st_size, status.st_mtime_ns))
                elif entry.is_dir():
                    page.folders.append(key)
            except OSError as error:
                if not isinstance(error, _ABSENT) and error.errno != errno.ELOOP:
                    raise
        return page

    def stat(self, key: str) -> FileInfo | None:
        try:
            status = os.stat(self._path(key))
        except _ABSENT:
            return None
        except PermissionError:
            raise
        except OSError as error:
            raise self._failure("read", key, error, _CHECK) from None
        is_file = stat.S_ISREG(status.st_mode)
        return FileInfo(key, status.st_size, status.st_mtime_ns) if is_file else None

    def read(self, file: FileInfo, start: int, end: int) -> bytes:
        try:
            descriptor = os.open(self._path(file.key), os.O_RDONLY)
            try:
                content = os.pread(descriptor, end - start, start)
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError, PermissionError:
            raise
        except OSError as error:
            raise self._failure("read", file.key, error, _CHECK) from None
        found = (status.st_size, status.st_mtime_ns, len(content))
        if found != (file.size, file.modified_ns, end - start):
            raise FileChanged
        return content

    def remove(self, file: FileInfo) -> bool:
        try:
            if self.stat(file.key) != file:
                return False
            os.unlink(self._path(file.key))
        except FileNotFoundError:
            return False
        except OSError as error:
            if isinstance(error, PermissionError) or error.errno == errno.EROFS:
                raise PermissionError(error.strerror) from None
            raise self._failure("delete", file.key, error, _CHECK) from None
        return True

    def create(self, key: str, content: bytes | BinaryIO) -> bool:
        with self._staged(key, content) as staged:
            try:
                os.link(staged, self.url(key))
            except FileExistsError:
                return False
        return True

    def unfinished(self, before: float) -> list[str]:
        paths = (f"{folder}/{n}" for folder, _, names in os.walk(self.root) for n in names)
        files = (self.stat(path[len(self.root) + 1 :]) for path in filter(_STAGED.search, paths))
        return [file.key for file in files if file and file.modified_ns < before * 10**9]

    def names(self, folder: str, after: str = "") -> list[str]:
        with self._doing("list", folder), suppress(FileNotFoundError):
            return sorted(n for n in os.listdir(self.url(folder)) if n > after and n[0] != ".")
        return []

    def chunks(self, key: str) -> Iterable[bytes] | None:
        with self._doing("read", key), suppress(FileNotFoundError):
            return self._chunks(key, open(self.url(key), "rb"))
        return None

    def _chunks(self, key: str, file: BinaryIO) -> Iterator[bytes]:
        with self._doing("read", key), file:
            while chunk := file.read(8 << 20):
                yield chunk

    def put(self, key: str, content: bytes | memoryview | BinaryIO) -> None:
        with self._staged(key, content) as staged:
            os.replace(staged, self.url(key))

    def claim(self, key: str, content: bytes) -> bytes:
        while not self.create(key, content):
            if (winner := self.get(key)) is not None:
                return winner
        return content

    def delete(self, key: str) -> None:
        with self._doing("delete", key), suppress(FileNotFoundError):
            os.unlink(self.url(key))

    @contextmanager
    def _staged(self, key: str, content: bytes | memoryview | BinaryIO) -> Iterator[str]:
        """A synced, hidden copy of the content beside its final name."""
        folder = os.path.dirname(self.url(key))
        staged = f"{folder}/.{os.urandom(8).hex()}.tmp"
        with self._doing("write", key):
            os.makedirs(folder, exist_ok=True)
            try:
                with open(staged, "wb") as out:
                    if isinstance(content, bytes | memoryview):
                        out.write(content)
                    else:
                        shutil.copyfileobj(content, out)
                    out.flush()
                    os.fsync(out.fileno())
                yield staged
                descriptor = os.open(folder, os.O_RDONLY)
                with suppress(OSError):  # some network file systems cannot sync a folder
                    os.fsync(descriptor)
                os.close(descriptor)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(staged)

    @contextmanager
    def _doing(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(verb, key, error, _CHECK) from None
