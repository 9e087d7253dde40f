"""The options that say what becomes of rows once they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ingest_core.errors import ConfigError
from ingest_core.options import values
from ingest_core.options.function import Function
from ingest_core.options.option import option

FUNCTION_OPTIONS = ("transform", "foreach_batch")


@dataclass(frozen=True, kw_only=True)
class SinkingOptions:
    on_change: str | None = field(
        default=None,
        metadata=option(
            values.choice("append", "replace", "ignore"),
            None,
            "When a loaded file gets other content: append, replace or ignore. Unless set, the "
            "file is set aside.",
            choosing=True,
        ),
    )
    allow_overwrites: bool | None = field(
        default=None,
        metadata=option(
            values.flag,
            "cloudFiles.allowOverwrites",
            "True means on_change append, and false ignore.",
            choosing=True,
        ),
    )
    transform: Any = field(
        default=None,
        metadata=option(
            Function.of,
            None,
            "A function from each batch's rows to those to write, its path as module:name, or "
            "a SELECT. Empty to stop using one.",
            reading=True,
        ),
    )
    merge_keys: Sequence[str] | None = field(
        default=None,
        metadata=option(
            values.columns,
            None,
            "Upsert: keep one row for each value of these columns. Empty to stop merging.",
        ),
    )
    sequence_by: Sequence[str] | None = field(
        default=None,
        metadata=option(
            values.columns,
            None,
            "One or more columns, compared in order. Of the rows with one key, the highest stays.",
        ),
    )
    foreach_batch: Any = field(
        default=None,
        metadata=option(
            Function.of,
            "foreachBatch",
            "A function that takes each batch in place of the table, or its path as module:name.",
        ),
    )
    auto_compact: bool = field(
        default=True,
        metadata=option(
            values.flag, "autoCompact", "Join the table's small files once 50 have gathered."
        ),
    )

    table_properties: Any = field(
        default=(),
        metadata=option(
            values.table_properties,
            None,
            "A mapping of properties that each run sees the table has. comment is its description.",
        ),
    )
    glue_table: str | None = field(
        default=None,
        metadata=option(
            values.glue_table,
            None,
            "As database.table: register the table in AWS Glue, and keep its columns current.",
        ),
    )

    @property
    def sequence_columns(self) -> tuple[str, ...]:
        return tuple(self.sequence_by or ())

    @property
    def merge_columns(self) -> tuple[str, ...]:
        """The keys, and then the sequence columns."""
        return (*(self.merge_keys or ()), *self.sequence_columns)

    @property
    def has_python_transform(self) -> bool:
        """Unlike a SELECT, a function can combine the rows of several files."""
        return bool(self.transform) and not self.transform.is_query

    @property
    def has_batch_function(self) -> bool:
        """Whether a function receives each batch whole, in memory."""
        return self.has_python_transform or bool(self.foreach_batch)

    @property
    def change_rule(self) -> str | None:
        if self.allow_overwrites is None:
            return self.on_change
        return "append" if self.allow_overwrites else "ignore"

    def _check_sinking(self, partition_by: Sequence[str]) -> None:
        keys = {name.lower() for name in self.merge_keys or ()}
        faults = {
            "on_change and allow_overwrites say the same thing. Keep one.": (
                self.on_change and self.allow_overwrites is not None
            ),
            "merge_keys needs sequence_by, to tell which of a key's rows is the latest. "
            "If files are named in order, give _source_file.": keys and not self.sequence_by,
            "sequence_by decides among the rows of one key. Give merge_keys.": (
                self.sequence_by and not keys
            ),
            "sequence_by is one of merge_keys, so it can decide nothing. Give another column.": (
                keys.intersection(map(str.lower, self.sequence_columns))
            ),
            "With foreach_batch no table is written. Leave out merge_keys, partition_by and "
            "on_change=replace.": (
                self.foreach_batch and (keys or partition_by or self.on_change == "replace")
            ),
            "With foreach_batch no table is written. Leave out glue_table and table_properties.": (
                self.foreach_batch and (self.glue_table or self.table_properties)
            ),
            "merge_keys removes rows, which delta.appendOnly forbids. Remove one of them.": (
                keys and dict(self.table_properties).get("delta.appendOnly", "").lower() == "true"
            ),
            "foreach_batch must be a function. Give a query as transform.": (
                self.foreach_batch and self.foreach_batch.is_query
            ),
        }
        for message in filter(faults.get, faults):
            raise ConfigError("CF_INVALID_OPTION", message)
