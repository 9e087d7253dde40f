"""A stream's options as a whole: how they are checked, reached by, and written down."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, cast

import xxhash

from ingest_core.errors import ConfigError
from ingest_core.options import values
from ingest_core.options.finding import FindingOptions
from ingest_core.options.loading import ADDING_MODES, LoadingOptions
from ingest_core.options.option import Option, option
from ingest_core.options.reading import ReadingOptions
from ingest_core.options.sinking import FUNCTION_OPTIONS, SinkingOptions
from ingest_core.options.tables import by_path
from ingest_core.options.variables import check_no_variable
from ingest_core.schema.ddl import Hint, parse_hints
from ingest_core.storage import CLOUDS, StateStore, Store, kind_of, open_store
from ingest_core.storage.credentials import StorageOptions

SOURCE_FILE = "_source_file"
INGESTED_AT = "_ingested_at"
METADATA = "_metadata"
RESCUED_DATA = "_rescued_data"
FILE_PATH = "_file_path"
ACCESS_OPTIONS = ("storage_options", "source_storage_options", "notification_options")
"""The options that may hold secrets."""
_NOT_REPEATED = (*ACCESS_OPTIONS, "queue_url", "queue_name", "subscription")
_NAME_OPTIONS = (
    *("source", "table", "checkpoint", "schema_location", "bad_records_path", "move_destination"),
    *("path_glob_filter", "glue_table", "schema", "schema_hints", "table_properties"),
)
"""The options that would take a `${variable}` for part of a path or a name."""
_LIST_OPTIONS = ("partition_by", "partition_columns", "merge_keys", "sequence_by", "reset_options")


@dataclass(frozen=True, kw_only=True)
class Options(SinkingOptions, FindingOptions, ReadingOptions, LoadingOptions):
    storage_options: Mapping[str, Any] = field(
        default_factory=StorageOptions,
        metadata=option(
            values.storage_options,
            None,
            "Settings and credentials for the stores, such as endpoint, region and profile.",
        ),
    )
    source_storage_options: Mapping[str, Any] | None = field(
        default=None,
        metadata=option(
            values.storage_options,
            None,
            "For the source and its archive, in place of storage_options.",
        ),
    )
    notification_options: Mapping[str, Any] = field(
        default_factory=StorageOptions,
        metadata=option(
            values.storage_options,
            None,
            "For the queue and its set-up, over the source's. Auto Loader's region, roleArn, "
            "connectionString, resourceGroup, projectId and the like go here.",
        ),
    )
    filesystem: Any = field(
        default=None,
        metadata=option(values.filesystem, None, "An fsspec filesystem that holds the source."),
    )
    reset_options: Sequence[str] = field(
        default=(),
        compare=False,
        metadata=option(
            values.columns,
            None,
            "Names of recorded file filters and reading options to restore to their defaults. "
            "A run that only omits one is refused.",
        ),
    )

    def __post_init__(self) -> None:
        for f in fields(self):
            value = getattr(self, f.name)
            if value is None and f.default is None:
                continue
            try:
                object.__setattr__(self, f.name, OPTIONS[f.name].read(value))
            except ValueError as error:
                shown = "" if f.name in _NOT_REPEATED else f" {value!r:.200}"
                raise ConfigError(
                    _CODES.get(f.name, "CF_INVALID_OPTION"), f"Invalid {f.name}{shown}: {error}."
                ) from None
        object.__setattr__(self, "table", by_path(str(self.table), self.warehouse))
        for name in _NAME_OPTIONS:
            check_no_variable(f"The option {name}", str(getattr(self, name, "")))
        if self.transform and self.transform.reads_metadata:
            object.__setattr__(self, "metadata_column", True)
        self._normalize_reset_options()
        self._check_finding(self.source_kind)
        self._check_sinking(self.partition_by)
        self._check_formats()
        self._check_reading(self.format)
        if self.schema and self.adds_columns:
            raise ConfigError(
                "CF_ADD_NEW_NOT_SUPPORTED",
                f"{self.evolution_mode} cannot change an explicit schema. Pass it as schema_hints.",
            )
        if len({name.lower() for name in self.own_names}) < len(self.own_names):
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"Of the added columns {', '.join(self.own_names)}, a name is taken twice. "
                "Rename rescued_data_column or column_name_of_corrupt_record.",
            )
        if self.schema and self.schema_hints:
            raise ConfigError(
                "CF_INVALID_SCHEMA_HINTS_OPTION",
                "Hints steer inference, and an explicit schema replaces it. Give only one.",
            )

    def _normalize_reset_options(self) -> None:
        """An option that has a value is not reset, so that a copy of a stream can set it again."""
        if not self.reset_options:
            return
        from ingest_core.options.names import by_own_names  # which imports this module

        names = by_own_names((name, None) for name in self.reset_options).keys() & STICKY_OPTIONS
        unset = tuple(sorted(name for name in names if getattr(self, name) == DEFAULTS[name]))
        object.__setattr__(self, "reset_options", unset)

    def _check_formats(self) -> None:
        for f in fields(self) if self.format else ():
            formats = OPTIONS[f.name].formats
            if formats and self.format not in formats and getattr(self, f.name) != f.default:
                raise ConfigError(
                    "CF_UNSUPPORTED_OPTION",
                    f"{OPTIONS[f.name].auto_loader_name} is for {', '.join(formats)}, and would do "
                    f"nothing for {self.format}. Remove it.",
                )

    @property
    def hints(self) -> list[Hint]:
        return parse_hints(self.schema_hints) if self.schema_hints else []

    @property
    def adds_columns(self) -> bool:
        return self.evolution_mode in ADDING_MODES

    @property
    def looks_for_columns(self) -> bool:
        return self.evolution_mode not in ("rescue", "none")

    @property
    def widens_types(self) -> bool:
        return self.evolution_mode == "addNewColumnsWithTypeWidening"

    @property
    def corrupt_column(self) -> str:
        return self.column_name_of_corrupt_record or "_corrupt_record"

    @property
    def own_names(self) -> list[str]:
        """Of the columns that the stream adds to the files' own."""
        names = [self.column_name_of_corrupt_record, self.rescue_column]
        if self.lineage_columns:
            names += [SOURCE_FILE, INGESTED_AT]
        if self.metadata_column:
            names.append(METADATA)
        return list(filter(None, names))

    @property
    def evolution_mode(self) -> str:
        return self.schema_evolution_mode or ("rescue" if self.schema else "addNewColumns")

    @property
    def rescue_column(self) -> str | None:
        default = None if self.evolution_mode == "none" else RESCUED_DATA
        return self.rescued_data_column or default

    @property
    def checkpoint_location(self) -> str:
        return str(self.checkpoint or f"{str(self.table).rstrip('/')}/_checkpoints/{self.name}")

    @property
    def sink_location(self) -> str:
        """A function's batches wait for it in a table of the checkpoint's."""
        if self.foreach_batch:
            return f"{self.checkpoint_location.rstrip('/')}/_batches"
        return str(self.table)

    @property
    def batch_bytes(self) -> float:
        """Bounded where a batch, or its keys, must be in memory at once."""
        if self.transform or self.foreach_batch:
            return float(self.max_bytes_per_trigger or 128 << 20)
        return float(self.max_bytes_per_trigger or (1 << 30 if self.merge_keys else "inf"))

    @property
    def max_decoded_batch_bytes(self) -> float:
        """The margin over `batch_bytes` lets a full batch of uncompressed files fit."""
        return 1.5 * max(self.batch_bytes, 128 << 20) if self.has_batch_function else math.inf

    @property
    def max_decoded_file_bytes(self) -> float:
        return max(self.batch_bytes, 256 << 20) if self.has_batch_function else math.inf

    @property
    def max_batch_rows(self) -> float:
        """A merge holds the keys of a batch in memory."""
        return 2e6 * max(self.batch_bytes / (1 << 30), 1) if self.merge_keys else math.inf

    @property
    def source_kind(self) -> str:
        return kind_of(str(self.source)) if self.filesystem is None else "fsspec"

    def open_state(self, location: object) -> StateStore:
        """The store of the table, the checkpoint or the schemas."""
        kind = kind_of(str(location))
        access = StorageOptions(self.storage_options).for_cloud(kind, self._sharing())
        return cast(StateStore, open_store(str(location), access))

    def open_source(self, location: str) -> Store:
        """The store of the source or of its archive."""
        if self.filesystem is not None:
            schemes = (str(self.source), self.filesystem.unstrip_protocol(""))
            scheme, is_url, _ = location.partition("://")
            if not is_url or any(url.startswith(f"{scheme}://") for url in schemes):
                return open_store(location, StorageOptions(), self.filesystem)
        return open_store(location, self.source_access(kind_of(location)))

    def source_access(self, kind: str) -> StorageOptions:
        own = self.source_storage_options is not None
        sharing = {self.source_kind, kind} if own else self._sharing()
        access = StorageOptions(self.source_storage_options if own else self.storage_options)
        if kind != "fsspec":
            return access.for_cloud(kind, sharing)
        # A table's keys are not for sending to some other server.
        return access if own or sharing.isdisjoint(CLOUDS) else StorageOptions()

    def _sharing(self) -> set[str]:
        """The kinds of store that `storage_options` are for."""
        places = (self.table, self.checkpoint, self.schema_location, self.bad_records_path)
        kinds = {kind_of(str(place)) for place in places if place}
        return kinds if self.source_storage_options is not None else kinds | {self.source_kind}

    def to_dict(self) -> dict[str, Any]:
        """The options that are not at their default, as JSON values. Secrets are left out."""
        options = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        for name in options.keys() & _LIST_OPTIONS:
            options[name] = list(options[name])
        for name in options.keys() & FUNCTION_OPTIONS:
            options[name] = options[name] and options[name].name
        for name in options.keys() & {"resource_tags", "table_properties"}:
            options[name] = dict(options[name])
        options.pop("filesystem", None)
        for name in ACCESS_OPTIONS:
            given = options.pop(name, None)
            # Even with nothing to show, lest the source be reached with the table's keys.
            if given is not None and (given.public() or name == "source_storage_options"):
                options[name] = given.public()
        return options

    def reading_digest(self) -> str:
        """Changes when an option changes that might make a file set aside readable."""
        reading = {k: v for k, v in self.to_dict().items() if OPTIONS[k].reading}
        return xxhash.xxh32_hexdigest(json.dumps(reading, sort_keys=True).encode())


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Options)}
DEFAULTS: dict[str, Any] = {f.name: f.default for f in fields(Options)}
STICKY_OPTIONS = frozenset(
    {name for name, declared in OPTIONS.items() if declared.reading}
    # The checkpoint supplies an omitted format, and omitting the others alters no value.
    - {"format", "infer_column_types", "schema_evolution_mode", "mode"}
    | {"path_glob_filter", "modified_after", "modified_before"}
    | {"recursive_file_lookup", "use_strict_globber", "reader_case_sensitive"}
    | {"rescued_data_column"}
)
"""The options that filter files or decide how values are read. A run cannot omit a recorded one."""

_CODES = {
    "schema_hints": "CF_INVALID_SCHEMA_HINTS_OPTION",
    "schema_evolution_mode": "CF_INVALID_SCHEMA_EVOLUTION_MODE",
}
