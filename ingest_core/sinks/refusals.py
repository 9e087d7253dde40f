"""Refuse a table that cannot take a stream's rows, and say why."""

from collections.abc import Sequence
from typing import NoReturn

import deltalake
from deltalake import DeltaTable

from ingest_core.errors import ConfigError, TableError
from ingest_core.schema.ddl import path_text, type_text
from ingest_core.schema.merge import Path, additions
from ingest_core.schema.types import Struct, Type
from ingest_core.sinks import rules
from ingest_core.sinks.layout import Layout
from ingest_core.storage import StateStore
from ingest_core.storage.internal_errors import raise_if_internal


class Refusals:
    def __init__(self, store: StateStore, partition_by: Sequence[str]) -> None:
        self._store = store
        self._partition_by = partition_by
        self._tested_checks: set[str] = set()

    def check(self, table: DeltaTable, schema: Struct, layout: Layout, columns: Struct) -> None:
        url = self._store.root
        rules.refuse_unwritable(table, schema, url)
        wanted = [name.lower() for name in self._partition_by]
        if wanted and wanted != [name.lower() for name in layout.partition_by]:
            raise TableError(
                "DELTA_METADATA_MISMATCH",
                f"{url} is partitioned by {', '.join(layout.partition_by) or 'nothing'}, not by "
                f"{', '.join(self._partition_by)}. Leave partition_by out, or use a new table.",
            )
        for path, f in additions(columns, schema):
            if not f.nullable and len(path) == 1:
                raise TableError(
                    "DELTA_NOT_NULL_CONSTRAINT_VIOLATED",
                    f"{url} requires {path_text(path)}, which the schema lacks. Add it there.",
                )
        for name, condition in layout.checks:
            if condition not in self._tested_checks:
                self._test_check(table, name, condition)

    def _test_check(self, table: DeltaTable, name: str, condition: str) -> None:
        try:
            query = rules.violation_query(f"true OR ({condition})")
            deltalake.QueryBuilder().register("t", table).execute(query).read_all()
        except Exception as error:
            raise_if_internal(error, self._store.options)
            raise TableError(
                "CF_UNSUPPORTED_TABLE_FEATURE",
                f"The constraint {name} of {self._store.root}, CHECK ({condition}), cannot be "
                f"evaluated here: {self._store.describe(error)}. Nothing was written. "
                "Restate it in standard SQL, or drop it.",
            ) from None
        self._tested_checks.add(condition)

    def type(self, path: Path, has: Type, wanted: Type) -> NoReturn:
        raise TableError(
            "DELTA_FAILED_TO_MERGE_FIELDS",
            f"{path_text(path)} is {type_text(has)[:200]} in {self._store.root}, but this stream "
            f"would write {type_text(wanted)[:200]}. Make the hint, schema or added column agree "
            "with the table, or change the table's type with `ingest replay --retype`.",
        )

    def partitioning(self, columns: Struct) -> NoReturn:
        have = ", ".join(f"{f.name} {type_text(f.type)}" for f in columns.fields[:30])
        raise ConfigError(
            "CF_MISSING_PARTITION_COLUMN_ERROR",
            f"Cannot partition by {', '.join(self._partition_by)}: each must be a column, "
            f"neither nested nor binary. The files have {have}. "
            "Correct partition_by, or add the column with a hint.",
        )
