"""What reading has to say of files and values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ingest_core.errors import printable
from ingest_core.results.wording import counted
from ingest_core.schema.causes import ADVICE, Cause


@dataclass(frozen=True)
class FileProblem:
    path: str
    code: str
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.reason}")


@dataclass(frozen=True)
class Rescue:
    """How many values of one column fitted no column, for one cause."""

    column: str
    cause: str
    values: int
    advice: str

    @classmethod
    def of(cls, column: str, cause: Cause, values: int) -> Rescue:
        return cls(column, cause.value, values, ADVICE[cause])

    def __str__(self) -> str:
        counts = counted(self.values, "value")
        return printable(f"{self.column}: {counts}, {self.cause}. {self.advice}")


@dataclass(frozen=True)
class Remark:
    """Something that was assumed in order to read some files."""

    what: str
    files: int
    first: str
    detail: str
    """Of the first file."""

    @staticmethod
    def merged(remarks: Iterable[Remark]) -> list[Remark]:
        found: dict[str, Remark] = {}
        for remark in remarks:
            first = found.get(remark.what)
            found[remark.what] = (
                replace(first, files=first.files + remark.files) if first else remark
            )
        return list(found.values())

    def __str__(self) -> str:
        files = counted(self.files, "file")
        return printable(f"{self.what}: {files}, such as {self.first} ({self.detail}).")
