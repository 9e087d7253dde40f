"""Choose the files to set aside when no single schema can hold all the files of a sample."""

from collections import Counter
from collections.abc import Callable, Mapping

from ingest_core.engine.work import SchemaTooWideError, create_width_error
from ingest_core.errors import BadFile, ConfigError
from ingest_core.schema.ddl import path_text, type_text
from ingest_core.schema.merge import Conflict, OnConflict, Path, lowered, overlay, widest
from ingest_core.schema.types import MAX_COLUMNS, Struct, parts, storable, walk

Schemas = Mapping[str, Struct]
"""The schema that each file needs on its own, by URL, in order of name."""


def create_fault(error: Conflict | SchemaTooWideError) -> BadFile:
    if isinstance(error, SchemaTooWideError):
        return BadFile(error.code, error.message)
    path, expected, actual = error.args
    name = path_text(path)
    return BadFile(
        "CF_FAILED_TO_INFER_SCHEMA.CANNOT_MERGE",
        f"{name} is {type_text(storable(actual))} in this file, but "
        f"{type_text(storable(expected))} elsewhere. `ingest retry` loads the file and rescues the "
        "values that do not fit. To keep "
        f"both types, give the hint `{name} {type_text(widest(path, expected, actual))}` and run "
        "`ingest replay --retype` first.",
    )


def find_type_conflicts(schemas: Schemas, merge: OnConflict) -> dict[str, BadFile]:
    """For each column, the type that most files have wins. A tie goes to the first file."""
    kinds = {url: _get_type_kinds(schema) for url, schema in schemas.items()}
    kind_counts = Counter(kind for file_kinds in kinds.values() for kind in file_kinds)
    path_counts = Counter(path for path, _ in kind_counts.elements())

    def get_lowest_share(url: str) -> float:
        return min(kind_counts[kind] / path_counts[kind[0]] for kind in kinds[url])

    merged, faults = Struct(), {}
    for url in sorted(schemas, key=get_lowest_share, reverse=True):
        try:
            merged = overlay(merged, schemas[url], merge)
        except Conflict as conflict:
            faults[url] = create_fault(conflict)
    return faults


def _get_type_kinds(schema: Struct) -> list[tuple[Path, object]]:
    return [
        (lowered(path), type_ if isinstance(type_, str) else type(type_))
        for path, type_ in parts(schema).items()
    ]


def find_excess_columns(schemas: Schemas, base: Struct) -> dict[str, BadFile]:
    """The files that add the most rare columns to `base`, until the rest fit in `MAX_COLUMNS`."""
    known = {lowered(path) for path, _ in walk(base)}
    added = {url: {lowered(path) for path, _ in walk(s)} - known for url, s in schemas.items()}
    counts = Counter(path for paths in added.values() for path in paths)
    weights = {url: sum(1 / counts[path] for path in paths) for url, paths in added.items()}
    columns = set(known)
    for url in sorted(added, key=weights.__getitem__):
        columns |= added[url]
        if len(columns) > MAX_COLUMNS:
            # Similar files go too, or names that are data would fill the table up to the limit.
            excess = (other for other in added if 2 * weights[other] > weights[url])
            return {one: create_fault(create_width_error(schemas[one], one)) for one in excess}
    return {}


def find_unsuitable_files(schemas: Schemas, check: Callable[[Struct], None]) -> dict[str, BadFile]:
    """The files whose own types break the partition or merge columns that suit most files."""
    suitable = [schema for schema in schemas.values() if _run_check(check, schema) is None]
    if 2 * len(suitable) < len(schemas) or not suitable:
        return {}
    errors = {
        url: _run_check(check, overlay(suitable[0], schema, widest))
        for url, schema in schemas.items()
    }
    return {url: BadFile(error.code, error.message) for url, error in errors.items() if error}


def _run_check(check: Callable[[Struct], None], schema: Struct) -> ConfigError | None:
    try:
        check(schema)
    except ConfigError as error:
        return error
    return None
