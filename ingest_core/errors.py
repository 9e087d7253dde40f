"""Every error the product raises on purpose. Codes are stable; wording is not."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class IngestError(Exception):
    """The root. The message says what happened, to what, and what to do next."""

    result: Any = None
    """When raised by a run: the `RunResult` of what that run had committed."""

    retryable = True
    """Whether an orchestrator should try again: it might help, and it would hide nothing."""

    file_fault: BadFile | None = None
    """If the error depends on the rows: what to record for a file that causes it on its own."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class ConfigError(IngestError):
    """The options are wrong. Running again without changing them cannot help."""

    retryable = False


class StorageError(IngestError):
    """A disk or object store failed or refused. No file is marked bad because of it."""


class CheckpointError(IngestError):
    """The checkpoint is missing, damaged, or belongs to another source or table."""

    retryable = False


class TableError(IngestError):
    """The Delta table cannot take this stream's rows."""

    retryable = False


class FunctionError(IngestError):
    """A transform or a `foreach_batch` function failed. Its own error is the `__cause__`."""


class InternalError(IngestError):
    """A bug in this package or in a library. The message ends with a redacted traceback."""

    retryable = False


class WorkerCrashError(IngestError):
    """The process that ran a task was killed, crashed, or ran out of memory."""


class FilesSetAsideError(IngestError):
    """The run loaded all it could, and newly set some files aside. See `result`."""

    retryable = False


class UnknownFieldException(IngestError):
    """A file has columns that the schema lacks, or needs wider ones. Its batch is not committed.

    `retryable` is true when a wider schema was saved, so that the next run carries on.
    """

    def __init__(
        self,
        code: str,
        message: str,
        columns: Sequence[str] = (),
        path: str = "",
        retryable: bool = False,
        widened: Sequence[str] = (),
    ) -> None:
        super().__init__(code, message)
        self.columns = tuple(columns)
        self.widened = tuple(widened)
        self.path = path
        self.retryable = retryable


class BadFile(IngestError):
    """One file cannot be loaded as it is. A run sets it aside and never raises this."""

    excerpt = ""
    """The part of `message` that quotes the file's content."""

    def redact_message(self) -> str:
        return self.message.replace(self.excerpt, REDACTED) if self.excerpt else self.message

    def name_member(self, member_name: str | None) -> BadFile:
        """Return this error with a message that names the archive member, if there is one."""
        if member_name is None:
            return self
        named = type(self)(self.code, f"Member {member_name!r}: {self.message}")
        named.excerpt = self.excerpt
        return named


class FileArchived(BadFile):
    """The object is in an offline storage tier, and cannot be read until it is restored."""


REDACTED = "<redacted>"
UNREADABLE = "CF_UNREADABLE_FILE"
WORKER_DIED = "CF_WORKER_DIED"
ARCHIVED = "CF_FILE_ARCHIVED"
CLEAN_SKIPPED = "CF_CLEAN_SKIPPED"
CHANGED = "CF_FILE_CHANGED"
MISSING = "CF_FILE_MISSING"
TOO_LARGE = "CF_FILE_TOO_LARGE"
TOO_OLD = "CF_FILE_TOO_OLD"
UNCONFIRMED = "CF_FILE_UNCONFIRMED"
ROWS_MISSING = "CF_ROWS_MISSING"


def unreadable(
    cause: str, remedy: str = "Repair or replace the file.", excerpt: str = ""
) -> BadFile:
    """If `cause` quotes the file's content, or a library's message about it, pass `excerpt`."""
    error = BadFile(UNREADABLE, f"{cause}. {remedy}")
    error.excerpt = excerpt
    return error


class TooManyColumns(BadFile):
    @classmethod
    def of(cls, limit: int, holder: str = "") -> TooManyColumns:
        advice = "put them in an object that has a MAP hint, or load the file with format=text"
        if holder:
            advice = f"give the hint `{holder} MAP<STRING, STRING>` before a table has that column"
        return cls(
            UNREADABLE,
            f"It would take the table toward or past {limit:,} columns. If the names are data, "
            f"such as ids, {advice}.",
        )


def worker_died() -> WorkerCrashError:
    return WorkerCrashError(
        WORKER_DIED,
        "A worker process was killed, most likely for lack of memory. Nothing is lost. "
        "Run again with fewer workers or more memory.",
    )


def no_scratch_space(error: Exception) -> StorageError:
    return StorageError(
        "CF_CACHE_ERROR",
        f"Could not write a temporary file: {error}. "
        "Point TMPDIR at a folder that has room, and run again.",
    )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            "CF_MISSING_EXTRA",
            f"This needs the {extra} extra ({error}). Install 'cloudfiles-ingest[{extra}]'.",
        ) from None


def printable(text: str) -> str:
    """Spell out control characters, so that a name from outside cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
