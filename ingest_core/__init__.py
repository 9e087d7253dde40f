"""Load files into a Delta table exactly once. Start from `Stream`."""

import logging

from ingest_core.errors import (
    CheckpointError,
    ConfigError,
    FilesSetAsideError,
    FunctionError,
    IngestError,
    StorageError,
    TableError,
    UnknownFieldException,
)
from ingest_core.firing import Decision, Duration, FiringRule, LastRun, seconds_of
from ingest_core.operations.choice import FileChoice
from ingest_core.results import (
    Backlog,
    BatchCommitted,
    BatchProgress,
    Column,
    Diagnosis,
    Event,
    FileProblem,
    FileState,
    Finding,
    Notifications,
    Optimization,
    Preview,
    Rates,
    Recovery,
    Relocation,
    Remark,
    Replay,
    Rescue,
    Restarted,
    RunResult,
    SchemaChange,
    SchemaHistory,
    Status,
    Takeover,
)
from ingest_core.sinks.function import MicroBatch
from ingest_core.stream import Stream

__all__ = [
    "Backlog",
    "BatchCommitted",
    "BatchProgress",
    "CheckpointError",
    "Column",
    "ConfigError",
    "Decision",
    "Diagnosis",
    "Duration",
    "Event",
    "FileChoice",
    "FileProblem",
    "FileState",
    "FilesSetAsideError",
    "Finding",
    "FiringRule",
    "FunctionError",
    "IngestError",
    "LastRun",
    "MicroBatch",
    "Notifications",
    "Optimization",
    "Preview",
    "Rates",
    "Recovery",
    "Relocation",
    "Remark",
    "Replay",
    "Rescue",
    "Restarted",
    "RunResult",
    "SchemaChange",
    "SchemaHistory",
    "Status",
    "StorageError",
    "Stream",
    "TableError",
    "Takeover",
    "UnknownFieldException",
    "seconds_of",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
