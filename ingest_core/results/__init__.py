"""What runs and probes report."""

from ingest_core.results.diagnosis import Cost, Diagnosis, Estimate, Finding, Rates
from ingest_core.results.findings import FileProblem, Remark, Rescue
from ingest_core.results.operations import Optimization, Recovery, Relocation, Replay, Takeover
from ingest_core.results.preview import Preview
from ingest_core.results.progress import PHASES, BatchProgress, Discovery, Operation
from ingest_core.results.run import (
    LISTS_ON_START,
    MOST_LISTED,
    Backlog,
    BatchCommitted,
    Event,
    Restarted,
    RunResult,
)
from ingest_core.results.schema import Column, SchemaChange, SchemaHistory, columns_of
from ingest_core.results.state import FileState, Notifications, Status
from ingest_core.results.wording import counted, some

__all__ = [
    "LISTS_ON_START",
    "MOST_LISTED",
    "PHASES",
    "Backlog",
    "BatchCommitted",
    "BatchProgress",
    "Column",
    "Cost",
    "Diagnosis",
    "Discovery",
    "Estimate",
    "Event",
    "FileProblem",
    "FileState",
    "Finding",
    "Notifications",
    "Operation",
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
    "Takeover",
    "columns_of",
    "counted",
    "some",
]
