"""`spark.readStream`, as far as Auto Loader uses it. As in PySpark, a call changes its builder."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from ingest_core.databricks.naming import named_for_query
from ingest_core.databricks.query import StreamingQuery
from ingest_core.errors import ConfigError
from ingest_core.operations.choice import Location
from ingest_core.options import by_own_names
from ingest_core.options.tables import place_of
from ingest_core.stream import Stream

_UNTIMED_SECONDS = 1


class NotOffered(ConfigError, AttributeError):
    pass


def _refuse(message: str) -> NoReturn:
    raise ConfigError("CF_INVALID_OPTION", message)


class _Optioned:
    def __init__(self) -> None:
        self._options: dict[str, Any] = {}

    def _changed(self) -> Self:
        return self

    def option(self, key: str, value: Any) -> Self:
        return self.options(**{key: value})

    def options(self, /, **options: Any) -> Self:
        builder = self._changed()
        for key, value in options.items():
            earlier = (name for name in builder._options if name.lower() == key.lower())
            builder._options[next(earlier, key)] = value
        return builder

    def _given(self) -> tuple[Any, dict[str, Any]]:
        """The option `path`, and the others under their own names."""
        given = {key: value for key, value in self._options.items() if value is not None}
        path = next((given.pop(key) for key in list(given) if key.lower() == "path"), None)
        return path, by_own_names(given.items())

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise NotOffered(
                "CF_UNSUPPORTED_METHOD",
                f"There is no {type(self).__name__}.{name} here. Read with load, and write with "
                "toTable, start or foreachBatch.",
            )


class DataStreamReader(_Optioned):
    def _changed(self) -> Self:
        return type(self)() if self is read_stream else self

    def format(self, source: str) -> Self:
        if source.lower() != "cloudfiles":
            _refuse('Only Auto Loader is read. Write format("cloudFiles"), and cloudFiles.format.')
        return self._changed()

    def schema(self, schema: Any) -> Self:
        return self.option("schema", schema)

    def load(
        self,
        path: Location | None = None,
        format: str = "cloudFiles",
        schema: Any = None,
        **options: Any,
    ) -> DataFrame:
        reader = self.format(format).options(**options)
        other, given = (reader if schema is None else reader.schema(schema))._given()
        if not (path or other):
            _refuse("There is no source. Give its path to load().")
        return DataFrame(given | {"source": path or other})


read_stream = DataStreamReader()
"""In place of `spark.readStream`."""


class DataFrame:
    """The files to be loaded. It holds no rows."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options

    def transform(self, function: Callable[..., Any] | str) -> DataFrame:
        """A function of each batch's Arrow table, its import path, or a SELECT."""
        if "transform" in self._options:
            _refuse("A stream has one transform. Join the two.")
        return DataFrame(self._options | {"transform": function})

    @property
    def writeStream(self) -> DataStreamWriter:
        return DataStreamWriter(self._options)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise NotOffered(
                "CF_UNSUPPORTED_METHOD",
                f"There is no Spark here, and so no DataFrame.{name}. Use transform, with a "
                "function of each batch's Arrow table or with a query, as in "
                '.transform("SELECT *, _metadata.file_name AS file WHERE id > 0").',
            )

        def __getitem__(self, name):
            return self.__getattr__("__getitem__")


class DataStreamWriter(_Optioned):
    def __init__(self, reading: dict[str, Any]) -> None:
        super().__init__()
        self._reading = reading
        self._processing_time: str | float | None = _UNTIMED_SECONDS

    def format(self, source: str) -> Self:
        if source.lower() != "delta":
            _refuse("Only Delta tables are written. For another sink, use foreachBatch.")
        return self

    def outputMode(self, outputMode: str) -> Self:
        """With no aggregate, `update` is `append`."""
        if outputMode.lower() not in ("append", "update"):
            _refuse("Rows are appended. To keep one for each key, set the option merge_keys.")
        return self

    def partitionBy(self, *cols: str | Sequence[str]) -> Self:
        names = [name for col in cols for name in ([col] if isinstance(col, str) else col)]
        return self.option("partitionBy", names)

    def queryName(self, queryName: str) -> Self:
        return self.option("queryName", queryName)

    def foreachBatch(self, func: Callable[..., Any]) -> Self:
        return self.option("foreachBatch", func)

    def trigger(
        self,
        *,
        processingTime: str | None = None,
        once: bool | None = None,
        continuous: str | None = None,
        availableNow: bool | None = None,
    ) -> Self:
        if continuous or sum(map(bool, (processingTime, once, availableNow))) != 1:
            _refuse("Give trigger one of availableNow=True, once=True and processingTime.")
        self._processing_time = processingTime
        return self

    def start(self, path: Location | None = None, **arguments: Any) -> StreamingQuery:
        """Under `availableNow` or `once` this loads the files, and only then returns."""
        self._take(**arguments)
        return self._start(self._stream(path))

    def toTable(self, tableName: str, **arguments: Any) -> StreamingQuery:
        self._take(**arguments)
        return self._start(self.to_stream(tableName))

    table = toTable

    def to_stream(self, table: Location | None = None) -> Stream:
        """What `toTable`, or with a path `start`, would run. This reads the checkpoint."""
        name = os.fspath(table or "")
        if not name or ("/" in name and "`" not in name):
            return self._stream(name)
        path, given = self._given()
        parts = [quoted or plain for quoted, plain in re.findall(r"`([^`]*)`|([^.`]+)", name)]
        return self._stream(path or place_of(parts, (self._reading | given).get("warehouse")))

    def _take(self, format: str = "delta", outputMode: str = "append", **options: Any) -> None:
        self.format(format).outputMode(outputMode).options(**options)

    def _stream(self, table: Location | None) -> Stream:
        path, given = self._given()
        options = self._reading | given
        # A function is given no table, and has need only of a place for its checkpoint.
        fallback = options.get("checkpoint") if "foreach_batch" in options else None
        if not (place := table or path or fallback):
            _refuse("Give start() the table's path, or with foreachBatch set checkpointLocation.")
        options["table"], label = place, options.pop("name", None)
        return named_for_query(Stream(**options), label)

    def _start(self, stream: Stream) -> StreamingQuery:
        return StreamingQuery(stream, self._given()[1].get("name"), self._processing_time)
