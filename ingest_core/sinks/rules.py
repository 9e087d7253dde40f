"""What an existing table demands of its writers, read from its metadata."""

import json
import re
from collections.abc import Iterator, Mapping

from deltalake import DeltaTable

from ingest_core.errors import TableError
from ingest_core.schema.ddl import path_text, quote
from ingest_core.schema.types import Struct, walk

# The features that an append of plain Parquet files honours, or that `checks` enforces.
_WRITABLE_FEATURES = {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "inCommitTimestamp",
    "invariants",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_COMPUTED = ("delta.generationExpression", "delta.identity.start", "CURRENT_DEFAULT")


def refuse_unwritable(table: DeltaTable, schema: Struct, url: str) -> None:
    features = set(table.protocol().writer_features or ()) - _WRITABLE_FEATURES
    obstacles = [f"the table feature {feature}" for feature in sorted(features)]
    for path, f in walk(schema):
        if any(key in f.metadata for key in _COMPUTED):
            obstacles.append(f"the computed column {path_text(path)}")
        if f.type in ("variant", "void"):
            obstacles.append(f"the {f.type} column {path_text(path)}")
    if obstacles:
        raise _unsupported(url, obstacles)


def refuse_unreadable(error: Exception, url: str) -> None:
    """deltalake does not open a table with a reader feature that it lacks."""
    if feature := re.search(r"Feature '([\w-]+)' is not supported", str(error)):
        raise _unsupported(url, [f"the table feature {feature[1]}"]) from None


def _unsupported(url: str, obstacles: list[str]) -> TableError:
    return TableError(
        "CF_UNSUPPORTED_TABLE_FEATURE",
        f"{url} has {' and '.join(obstacles)}, which cloudfiles-ingest cannot write. "
        "Nothing was written. Drop it, or load into a table of its own and merge from there.",
    )


def checks(configuration: Mapping[str, str], schema: Struct) -> Iterator[tuple[str, str]]:
    for key, condition in sorted(configuration.items()):
        if key.startswith("delta.constraints."):
            yield key.removeprefix("delta.constraints."), condition
    for path, f in walk(schema):
        if invariant := f.metadata.get("delta.invariants"):
            yield f"on {path_text(path)}", json.loads(invariant)["expression"]["expression"]
    for f in schema.fields:
        declared = str(f.metadata.get("__CHAR_VARCHAR_TYPE_STRING", ""))
        if length := re.fullmatch(r"(?:var)?char\((\d+)\)", declared):
            name = "`" + f.name.replace("`", "``") + "`"
            yield f"on {quote(f.name)}", f"{name} IS NULL OR char_length({name}) <= {length[1]}"


def violation_query(condition: str) -> str:
    """Finds a row of the table `t` that breaks a constraint. In Delta, null breaks it too."""
    return f"SELECT 1 FROM t WHERE ({condition}) IS NOT TRUE LIMIT 1"
