"""What passes between the driver and its workers: names and figures, and seldom rows."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

import msgspec

from ingest_core.errors import TOO_LARGE, BadFile, ConfigError
from ingest_core.formats import FORMATS
from ingest_core.formats.header import Header
from ingest_core.formats.source_file import NeedsWholeFile
from ingest_core.ledger.records import Copy
from ingest_core.options import INGESTED_AT, METADATA, Options
from ingest_core.results import Remark
from ingest_core.schema.causes import Counts, add_counts
from ingest_core.schema.conventions import Conventions, Decisions, FileEvidence
from ingest_core.schema.ddl import parse_schema, path_text
from ingest_core.schema.merge import OnConflict, widest, widest_of_markup, widest_or_refuse
from ingest_core.schema.types import (
    MAX_COLUMNS,
    Field,
    Struct,
    Type,
    settle,
    walk,
    widest_object,
    width,
)
from ingest_core.sinks.layout import DataFile, Layout
from ingest_core.storage import FileChanged, FileInfo, Store

FILE_METADATA = parse_schema(
    "file_path STRING, file_name STRING, file_size BIGINT, file_block_start BIGINT, "
    "file_block_length BIGINT, file_modification_time TIMESTAMP, archive_member STRING"
)


@dataclass(frozen=True)
class Job:
    """How to read files."""

    options: Options
    run: str
    """The session's token."""
    source: str
    table: str
    schema: Struct
    layout: Layout | None
    """None to learn the files' columns and write nothing."""
    grow: bool
    """Whether an unknown column is reported as a wider schema, and not rescued."""
    is_first: bool = False
    """Whether this is the inference of the stream's first schema."""
    sample_rows: int | None = None
    """In a dry run or a check, how many rows to hand back. Nothing is written."""
    stamp: int = field(default=0, compare=False)
    """The rows' `_ingested_at`, in microseconds."""
    output: Layout | None = None
    """The table's, if the workers run a query on rows of `layout` and write what it gives."""
    conventions: Conventions = field(default_factory=dict, compare=False)
    """The stream's when the task was submitted. They only guide provisional decisions."""
    is_survey: bool = False
    """Whether the task only collects each file's complete `FileEvidence`."""

    @property
    def hands_back_rows(self) -> bool:
        return bool(self.options.transform) and self.output is None and self.sample_rows is None

    @property
    def only_checks_query(self) -> bool:
        """Whether the table's columns must change before the query's output can be written."""
        return self.output is not None and self.sample_rows is not None

    @property
    def merge(self) -> OnConflict:
        """How to join two guesses at a type. It may raise `Conflict`."""
        if self.options.format == "xml":
            return partial(widest_of_markup, self.options.value_tag)
        is_stated = FORMATS[str(self.options.format)].has_types
        return widest_or_refuse if self.is_first and is_stated else widest

    def writes_the_same_as(self, other: Job) -> bool:
        is_alike = (self.layout, self.output) == (other.layout, other.output)
        is_alike &= self.sample_rows == other.sample_rows
        return is_alike and settle(self.schema) == settle(other.schema)


class Piece(msgspec.Struct, gc=False):
    """A range of a file."""

    file: FileInfo
    start: int
    end: int
    copy: Copy | None = None
    loaded_size: int = 0
    """For a file that has grown, the size of the part whose records are in the table."""
    decisions: Decisions | None = None
    """The file's final ones. A task has them for all its pieces or for none."""
    budget: int = 0
    """Its share of the decoded bytes that the batch may hold, or 0 for no limit."""


class Fault(Enum):
    BAD = auto()
    MISSING = auto()
    CHANGED = auto()
    DENIED = auto()
    NEEDS_WHOLE_FILE = auto()


class Outcome(msgspec.Struct, gc=False):
    """What came of one piece. If there is a fault, none of its rows were written."""

    rows: int = 0
    rescued_rows: int = 0
    digests: list[bytes] = msgspec.field(default_factory=list)
    fault: Fault | None = None
    code: str = ""
    reason: str = ""
    evidence: FileEvidence | None = None
    is_provisional: bool = False
    """Whether the fault came after the task had given ambiguous values a provisional reading."""
    skipped_lines: tuple[str, ...] = ()
    decoded_size: int = 0
    """Measured only if the stream has a batch function."""


_FAULTS: dict[type[Exception], Fault] = {
    BadFile: Fault.BAD,
    FileNotFoundError: Fault.MISSING,
    FileChanged: Fault.CHANGED,
    PermissionError: Fault.DENIED,
    NeedsWholeFile: Fault.NEEDS_WHOLE_FILE,
}
FILE_ERRORS = tuple(_FAULTS)


def outcome_of(error: BaseException, source: Store, redact: bool = False) -> Outcome:
    """With `redact`, the reason quotes none of the file's content."""
    fault = next(fault for kind, fault in _FAULTS.items() if isinstance(error, kind))
    if isinstance(error, BadFile):
        reason = error.redact_message() if redact else error.message
        return Outcome(fault=fault, code=error.code, reason=reason)
    return Outcome(fault=fault, reason=source.describe(error))


@dataclass(kw_only=True)
class Findings:
    """What reading has to tell, besides the fate of each file."""

    rescues: Counts = field(default_factory=Counter)
    dropped_rows: int = 0
    remarks: list[Remark] = field(default_factory=list)
    kept_as_text: dict[str, str] = field(default_factory=dict)
    sample: list[dict[str, str | None]] = field(default_factory=list)
    rescued_sample: list[dict[str, str | None]] = field(default_factory=list)
    batches: list[Any] = field(default_factory=list)
    """For a transform, the rows themselves."""
    headers: list[tuple[str, Header]] = field(default_factory=list)
    """Each file's key with the names from its first row. An archive may have several."""
    is_traceable: bool = True
    """Whether each row still names its file, after a transform."""
    is_over_budget: bool = False
    """Whether rows were dropped for exceeding `Piece.budget`. The files were still measured."""

    def add(self, other: Findings) -> None:
        self.batches += other.batches
        self.headers += other.headers
        self.is_traceable &= other.is_traceable
        self.is_over_budget |= other.is_over_budget
        add_counts(self.rescues, other.rescues)
        self.dropped_rows += other.dropped_rows
        self.remarks = Remark.merged([*self.remarks, *other.remarks])
        self.kept_as_text |= other.kept_as_text
        self.sample += other.sample
        self.rescued_sample += other.rescued_sample


@dataclass
class Report(Findings):
    """What came of one task."""

    outcomes: list[Outcome]
    schema: Struct
    """If it is wider than the job's, nothing was written."""
    widened_by: str = ""
    """The first file that did not fit the job's schema."""
    columns_seen: dict[str, None] = field(default_factory=dict)
    data_files: list[DataFile] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    requests: int = 0
    provisional_decisions: Decisions = field(default_factory=dict)
    bad_records_key: str = ""
    """The last file that it wrote under `bad_records_path`."""


def create_size_fault(options: Options) -> BadFile:
    """For a file that exceeds `max_decoded_file_bytes`."""
    alternative = "" if options.foreach_batch else ", or use a SELECT, which has no such limit"
    return BadFile(
        TOO_LARGE,
        f"It decodes to more than {options.max_decoded_file_bytes / (1 << 20):,.0f} MiB, and "
        f"{options.foreach_batch or options.transform} receives each file whole, in memory. Set "
        "max_bytes_per_trigger above its decoded size and run `ingest retry`, or split the file"
        f"{alternative}.",
    )


def own_columns(options: Options) -> Struct:
    """The columns that the stream adds to the files' own."""
    types: dict[str, Type] = {INGESTED_AT: "timestamp"} if options.lineage_columns else {}
    types |= {METADATA: FILE_METADATA} if options.metadata_column else {}
    return Struct(tuple(Field(name, types.get(name, "string")) for name in options.own_names))


def holder_of_most(schema: Struct) -> str:
    return path_text(widest_object([path for path, _ in walk(schema)]))


class SchemaTooWideError(ConfigError):
    """Several files together exceed `MAX_COLUMNS`. The driver chooses which to set aside."""


def refuse_too_wide(schema: Struct, file: str) -> None:
    if width(schema) > MAX_COLUMNS:
        raise create_width_error(schema, file)


def create_width_error(schema: Struct, file: str) -> SchemaTooWideError:
    advice = "give a schema: the rest is then rescued."
    if path := holder_of_most(schema):
        advice = (
            f"give the hint `{path} MAP<STRING, STRING>`. If the table has that column, "
            "the hint needs a new table, and schemaEvolutionMode=rescue goes on with this one."
        )
    return SchemaTooWideError(
        "CF_TOO_MANY_COLUMNS",
        f"With {file} the table would have more than {MAX_COLUMNS:,} columns. If the names are "
        f"data, such as ids, {advice}",
    )
