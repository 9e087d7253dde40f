"""The asset checks: rescued rows, and files set aside."""

import itertools
import re
from contextlib import closing
from dataclasses import dataclass

import dagster as dg

from ingest_core import Status, Stream

RESCUED = "no_rescued_rows"
SET_ASIDE = "no_files_set_aside"
_MOST_LISTED = 100


@dataclass(frozen=True)
class RescueLimit:
    most: int | str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\d+|\d+(\.\d+)? ?%", str(self.most)):
            raise dg.DagsterInvalidDefinitionError(
                f"Invalid max_rescued_rows {self.most!r}: give a number, or a share such as '2%'."
            )

    def allows(self, rescued: int, rows: int) -> bool:
        number, is_share, _ = str(self.most).partition("%")
        return 100 * rescued <= float(number) * rows if is_share else rescued <= int(number)


def check_specs(key: dg.AssetKey, limit: RescueLimit) -> list[dg.AssetCheckSpec]:
    most = "None" if limit.most == 0 else f"At most {limit.most}"
    rescued = f"{most} of the latest materialization's rows may have rescued data."
    return [
        dg.AssetCheckSpec(RESCUED, asset=key, description=rescued),
        dg.AssetCheckSpec(SET_ASIDE, asset=key, description="Fails while any file is set aside."),
    ]


def check_rescued(rescued: int, rows: int, limit: RescueLimit) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=RESCUED,
        passed=limit.allows(rescued, rows),
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Rows with rescued data: {rescued:,} of the {rows:,} last added.",
        metadata={
            "rescued_rows": rescued,
            "rescued_percent": round(100 * rescued / (rows or 1), 3),
        },
    )


def check_set_aside(stream: Stream, status: Status) -> dg.AssetCheckResult:
    """Of the stream's whole life, so that it stays red after the run that set them aside."""
    metadata: dict[str, int | dg.TableMetadataValue] = {"files_set_aside": status.set_aside}
    if status.set_aside:
        with closing(stream.file_states("set_aside")) as files:
            records = [
                dg.TableRecord({"path": file.path, "code": file.code, "reason": file.reason})
                for file in itertools.islice(files, min(status.set_aside, _MOST_LISTED))
            ]
        columns = [dg.TableColumn(name) for name in ("path", "code", "reason")]
        metadata["files"] = dg.MetadataValue.table(records, dg.TableSchema(columns))
    advice = (
        " Each one's reason says how to get it loaded, or `ingest dismiss` gives up on it."
        if status.set_aside
        else ""
    )
    return dg.AssetCheckResult(
        check_name=SET_ASIDE,
        passed=not status.set_aside,
        description=f"Files set aside: {status.set_aside:,}.{advice}",
        metadata=metadata,
    )
