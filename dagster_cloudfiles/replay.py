"""The run config that turns a materialisation into a replay."""

from collections.abc import Mapping
from typing import Any

import dagster as dg


def _optional(kind: Any, description: str) -> dg.Field:
    return dg.Field(kind, is_required=False, description=description)


REPLAY_CONFIG = {
    "replay": _optional(
        {
            "glob": _optional(str, "Relative to the source, such as 2027/01/31/**."),
            "files": _optional([str], "Paths or URLs in the source, or relative to it."),
            "since": _optional(str, "First found by the stream at this time, in UTC, or later."),
            "until": _optional(str, "First found before this time."),
            "modified_after": _optional(str, "Modified after this time."),
            "modified_before": _optional(str, "Modified before this time."),
            "dry_run": _optional(bool, "Log what would change, and write nothing."),
            "retype": _optional(bool, "First rewrite the table to the types of the hints."),
        },
        "Load these files again, in place of their rows, and load nothing new.",
    )
}


def replay_config(context: dg.AssetExecutionContext) -> Mapping[str, Any] | None:
    config: Mapping[str, Any] = context.op_execution_context.op_config or {}
    return config.get("replay")
