"""The documents of checkpoint format 4. Earlier formats have the same, with fewer fields."""

from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ingest_core.errors import ARCHIVED, UNCONFIRMED, CheckpointError
from ingest_core.storage import FileInfo

FORMAT_VERSION = 4
UNTRACEABLE = -1
"""The stamp of rows that do not say which file they came from."""


class Identity(msgspec.Struct, frozen=True):
    format_version: int
    stream_id: str
    name: str
    source: str
    options: dict[str, Any]
    table_id: str | None = None
    format: str | None = None
    """The format of the files, whether it was given or taken from their names."""
    exclusion_notes: int = 0
    """How many notes list the files that were there before the stream, and are left out."""
    earlier_sources: list[str] = []
    """Where the source was before it moved, as older rows name it."""
    began_at: float = 0
    notes_id: str = ""
    """Set by a take-over of a stream that had its id already."""
    taken_before_ns: int | None = None
    """Set by any take-over: each file that it found with an earlier time was taken as loaded."""

    @property
    def ledger_id(self) -> str:
        return self.notes_id or self.stream_id

    def moved_to(self, source: str, options: dict[str, Any]) -> Identity:
        earlier = sorted({*self.earlier_sources, self.source} - {source})
        return replace(
            self,
            format_version=FORMAT_VERSION,
            source=source,
            options=options,
            earlier_sources=earlier,
        )


class Origin(Identity, frozen=True):
    """What each commit in the table's log records about its stream."""

    conventions: dict[str, int] = {}


class Commit(NamedTuple):
    """A place in a stream's history: a batch, and which attempt at it the table took."""

    batch: int = 0
    attempt: int = 0


class Content(msgspec.Struct, frozen=True, gc=False):
    """The bytes of a file that gave rows. `formats.source_file` defines the digest."""

    size: int
    digest: str
    """Empty if it went with a lost checkpoint."""


class FileRecord(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What became of a file. A loaded file that changes is set aside, and keeps its rows."""

    file: FileInfo
    """The version last seen."""
    state: Literal["loaded", "set_aside", "dismissed", "excluded"]
    batch: int | None = None
    rows: int = 0
    rescued_rows: int = 0
    content: Content | None = None
    code: str | None = None
    reason: str | None = None
    reading_digest: str | None = None
    """Of the options under which it was set aside, or for a changed file, their rule."""
    at: int = 0
    """When it was recorded, in seconds. The index takes it from the receipt."""
    cleaning: Literal["begun", "done", "presumed", "absent"] | None = None
    """Its removal is intended; was made; was intended, and it has gone; was forestalled."""
    moved_to: str | None = None
    stamp: int = 0
    """Its rows' `_ingested_at` in microseconds, which tells them from others with its path."""
    found_at: int = 0
    cleaned_at: int = 0
    earlier_stamps: tuple[int, ...] = ()
    """For a file that has grown, the `stamp` of each part before the last."""
    last_batch: int = 0
    """For a file that has grown, the batch of the last part. `batch` is that of the first."""
    earlier_row_count: int = 0
    """Rows that earlier files or versions with this path have left in the table."""
    target: str = ""
    """For a file that was reached through a symbolic link, its real path."""
    earlier_links: tuple[str, ...] = ()
    """The keys of removed links to the same file, whose records account for its earlier rows."""
    empty_digest: str = ""
    """The digest of a file that gave no rows, and so has no `content`."""
    modification_times: tuple[tuple[int, int], ...] = ()
    """In a merge, each stamp with the file's `modified_ns` at that load, which breaks ties."""
    output_row_count: int | None = None
    """The rows that name this file in the results of a Python transform."""
    skipped_lines: tuple[str, ...] = ()
    """Content that is in no row, such as a title above the header."""

    @property
    def stamps(self) -> tuple[int, ...]:
        return (*self.earlier_stamps, self.stamp)

    @property
    def latest_batch(self) -> int:
        return self.last_batch or self.batch or 0

    @property
    def is_taken_over(self) -> bool:
        """Whether its rows are another loader's, and so were never counted."""
        return self.content is not None and not self.rows

    @property
    def is_awaiting_restore(self) -> bool:
        return self.code == ARCHIVED and self.state == "set_aside"

    @property
    def is_cleaned(self) -> bool:
        return self.cleaning in ("done", "presumed")


def taken_over(file: FileInfo) -> FileRecord:
    reason = "It was loaded before this stream took the table over."
    content = Content(file.size, "")
    return FileRecord(file, "loaded", content=content, reason=reason, stamp=UNTRACEABLE)


def unconfirmed(file: FileInfo, cause: str) -> FileRecord:
    step = "so its rows may or may not be in the table. If they are, dismiss it. If not, retry it."
    return FileRecord(file, "set_aside", code=UNCONFIRMED, reason=f"{cause}, {step}")


class Receipt(msgspec.Struct, frozen=True, omit_defaults=True):
    """The outcome of one attempt at a batch. It is true once the table names that attempt."""

    written_at: str = ""
    records: list[FileRecord] = []
    forgotten: list[str] = []
    appended: list[str] = []
    """The files whose earlier versions keep their rows."""
    has_rewritten: bool = False
    """Whether rows that were in the table have changed or gone."""
    conventions: dict[str, int] = {}
    """The columns whose convention this batch sets. See `schema.conventions`."""


class Copy(msgspec.Struct, frozen=True):
    """Where an archive has a file's bytes."""

    root: str
    file: FileInfo


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """A file to be read. If `known` is set, the table has rows of some version of it."""

    file: FileInfo
    known: FileRecord | None = None
    was_missing: bool = False
    held: Literal["too_old", "cleaning"] | None = None
    """Why it must not be read, for good or for now."""
    is_replayed: bool = False
    copy: Copy | None = None
    target: str = ""
    """As in `FileRecord`."""


def damaged(url: str, fault: str) -> CheckpointError:
    return CheckpointError(
        "CF_CHECKPOINT_DAMAGED",
        f"{url} {fault}, so it is not known which files are loaded. Restore the checkpoint "
        "from a backup, or rebuild it with `ingest recover TABLE`. Keep lifecycle rules and "
        "clean-up jobs away from it.",
    )


def decode[T](content: bytes | None, kind: type[T], url: str) -> T:
    if content is None:
        raise damaged(url, "is missing")
    try:
        return msgspec.json.decode(content, type=kind)
    except ValueError as error:
        raise damaged(url, f"cannot be read ({error})") from None
