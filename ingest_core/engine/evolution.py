"""The schema that a run reads with: where it comes from, and how it grows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ingest_core.engine.input_types import adopt_table_types
from ingest_core.engine.session import Session
from ingest_core.engine.suitability import refuse_unsuitable
from ingest_core.engine.work import Job, own_columns
from ingest_core.errors import ConfigError, FunctionError, UnknownFieldException
from ingest_core.formats import FORMATS
from ingest_core.results import some
from ingest_core.schema.changes import Changes
from ingest_core.schema.ddl import parse_schema, path_text, schema_text, type_text
from ingest_core.schema.hints import apply_hints
from ingest_core.schema.merge import (
    OnConflict,
    additions,
    can_widen,
    keep_first,
    keep_second,
    overlay,
    retyped,
    spelled_as,
    widened_if_allowed,
)
from ingest_core.schema.types import Struct, settle
from ingest_core.sinks.layout import Layout

if TYPE_CHECKING:
    from ingest_core.engine.transforming import Transformed

_KINDS = {
    (True, False): ("New columns", "NEW_FIELDS"),
    (False, True): ("Wider types", "NEW_TYPE_FOR_FIELDS"),
    (True, True): ("New columns and wider types", "NEW_FIELDS_AND_WIDENED_TYPES"),
}
_MAP_STEPS = {"key", "value"}


class Evolution:
    """An explicit schema stands alone. Otherwise the table's columns come first, then the
    stored schema's, and then the hints."""

    def __init__(
        self, session: Session, sample_rows: int | None = None, may_retype: bool = False
    ) -> None:
        """With `may_retype`, a hint or the schema overrules the type that the table has."""
        options = session.options
        self._session = session
        self._sample_rows = sample_rows
        self._may_retype = may_retype
        self._placeholders: dict[str, str] = {}
        """By table id."""
        self._own = own_columns(options)
        self._explicit = parse_schema(options.schema) if options.schema else None
        self._hints = options.hints
        self._tried: dict[str, Transformed | None] = {}

    @property
    def _table(self) -> Struct:
        """After a transform, the table does not say which columns the files have."""
        is_ignored = self._session.options.transform or self.has_placeholder_table
        return Struct() if is_ignored else self._session.sink.schema

    @property
    def has_placeholder_table(self) -> bool:
        """Whether the table is empty, and still has the columns that a header alone gave it."""
        session, table_id = self._session, self._session.sink.id
        if session.schema_versions.latest or table_id is None:
            return False
        if table_id not in self._placeholders:
            self._placeholders[table_id] = session.schema_versions.get_placeholder()
        is_unchanged = self._placeholders[table_id] == schema_text(session.sink.schema)
        return is_unchanged and not session.sink.live_keys()

    @property
    def _new_type(self) -> OnConflict:
        is_free = self._may_retype or self.has_placeholder_table
        return keep_second if is_free else widened_if_allowed

    def replace_placeholder(self, schema: Struct, table: Struct) -> Struct:
        """Return the columns that `table` should have once the files' `schema` is known."""
        if not self.has_placeholder_table:
            return table
        columns = self.table_columns(schema)
        partition_by = self._session.sink.own_layout().partition_by
        kept = (f for f in table.fields if f.name in partition_by and not columns.get(f.name))
        return Struct((*columns.fields, *kept))

    @property
    def is_known(self) -> bool:
        session = self._session
        return bool(
            self._explicit or session.schema_versions.latest or self._data(self._table).fields
        )

    @property
    def schema(self) -> Struct:
        """The files' columns, spelled as the table spells them."""
        table, stored = self._table, self._session.schema_versions.latest
        if self._explicit:
            return self._data(spelled_as(table, self._explicit))
        prefer = widened_if_allowed if self._session.options.widens_types else keep_first
        schema = overlay(table, stored.schema if stored else Struct(), prefer)
        return self.adopt_table_types(self.hinted(schema))

    def adopt_table_types(self, schema: Struct) -> Struct:
        """Give a transform's input the types that the table has for it. Hints still win."""
        options, table = self._session.options, self._session.sink.schema
        if self._explicit or not (options.transform and table.fields and schema.fields):
            return schema
        return self.hinted(adopt_table_types(options, schema, table))

    def hinted(self, schema: Struct) -> Struct:
        return self._data(apply_hints(schema, self._hints))

    @property
    def may_hint_maps(self) -> bool:
        steps = {step.lower() for path, _ in self._hints for step in path[1:]}
        return FORMATS[str(self._session.options.format)].has_types and bool(steps & _MAP_STEPS)

    @property
    def is_wider_than_table(self) -> bool:
        return self._needs_rewrite(self.schema)

    def _needs_rewrite(self, schema: Struct) -> bool:
        if self.has_placeholder_table and not self._session.options.transform:
            return bool(retyped(self._session.sink.schema, settle(schema)))
        if not (self._may_retype or self._session.options.widens_types):
            return False
        changes = retyped(self._table, settle(schema))
        for path, _, _ in changes if self._may_retype else ():
            if path[0].lower() in map(str.lower, self._session.options.merge_keys or ()):
                raise ConfigError(
                    "CF_SCHEMA_CHANGE_REFUSED",
                    f"With another type, two values of the merge key {path[0]} might become one. "
                    "Keep its type, or load into a new table.",
                )
        return bool(changes) and (self._may_retype or all(can_widen(*c[1:]) for c in changes))

    def widened_table(self, table: Struct, columns: Struct | None = None) -> Struct:
        """The table's own columns, with their new types."""
        wider = overlay(table, settle(columns or self.schema), self._new_type)
        if self._may_retype:  # a string may have become a struct, whose fields are all new
            return wider
        return replace(Changes.between(table, wider), retyped=[]).undo(wider)

    def still_wants(self, schema: Struct) -> bool:
        """False if the table lacks some of these columns because they have been taken back."""
        session = self._session
        if session.sink.id is None or not additions(self._table, schema):
            return True
        session.schema_versions.refresh()
        return not Changes.between(self.schema, schema)

    def _data(self, schema: Struct) -> Struct:
        return Struct(tuple(f for f in schema.fields if not self._own.get(f.name)))

    def table_columns(self, schema: Struct) -> Struct:
        return Struct((*settle(schema).fields, *self._own.fields))

    def job(self, guess: Struct | None = None) -> Job:
        """How to read with the current schema, or to test a guess at a wider one."""
        session = self._session
        schema = self.schema if guess is None else guess
        options, columns = session.options, self.table_columns(schema)
        grow = guess is not None or options.looks_for_columns
        layout, output, is_dry = None, None, self._sample_rows is not None
        must_change_table = False
        if options.transform:
            layout = Layout(columns)
            if not is_dry:
                output, must_change_table = self._predict_query_layout(columns)
        elif not self._needs_rewrite(schema):
            layout = session.sink.layout(columns)
        elif is_dry:
            wider = overlay(session.sink.schema, columns, self._new_type)
            layout = session.sink.layout_to_rewrite(wider)
        if is_dry:
            layout = replace(layout or Layout(columns), mapped=False)
        places = session.token, session.source.root, session.sink.store.root
        is_first, rows = not self.is_known, 0 if must_change_table else self._sample_rows
        return Job(options, *places, schema, layout, grow, is_first, rows, output=output)

    def _predict_query_layout(self, columns: Struct) -> tuple[Layout | None, bool]:
        """The layout of a valid query's output, and whether the table must change to have it."""
        sink = self._session.sink
        if not (
            self._session.options.transform.is_query
            and (made := self._run_query_on_nothing(columns))
        ):
            return None, False
        output_columns = made.columns(sink.schema)
        is_retyped = Changes.between(sink.schema, output_columns).retyped
        layout = None if is_retyped else sink.layout(output_columns)
        if layout or sink.id is None:
            return layout, False
        return self.predict_layout(output_columns), True

    def is_query_valid(self, schema: Struct) -> bool:
        """Whether the query succeeds on no rows, so that any failure depends on the data."""
        return self._run_query_on_nothing(self.table_columns(schema)) is not None

    def _run_query_on_nothing(self, columns: Struct) -> Transformed | None:
        from ingest_core.engine.transforming import Transformed

        if (key := schema_text(columns)) not in self._tried:
            self._tried[key] = None
            with suppress(FunctionError):  # a column that it reads may be yet to come
                self._tried[key] = Transformed.of_nothing(self._session.options, columns)
        return self._tried[key]

    def predict_layout(self, columns: Struct) -> Layout:
        """The table's layout once it has `columns`, less any column mapping that is yet to come."""
        sink = self._session.sink
        if not Changes.between(sink.schema, columns).retyped and (layout := sink.layout(columns)):
            return layout
        if sink.id is None:
            return Layout(columns)
        wider = overlay(sink.schema, columns, self._new_type)
        return replace(sink.own_layout(), schema=wider, mapped=False)

    def create_check_job(self, job: Job) -> Job:
        """A job that checks its rows against the table's constraints, and writes nothing."""
        layout = self.predict_layout(self.table_columns(job.schema))
        return replace(job, layout=layout, sample_rows=0)

    def save(self, schema: Struct, caused_by: str | None = None) -> None:
        """Store a new version, unless the latest says the same."""
        session, schema = self._session, settle(schema)
        latest = session.schema_versions.latest
        if latest is None or schema_text(latest.schema) != schema_text(schema):
            if not session.options.transform:
                refuse_unsuitable(session, self.table_columns(schema))
            session.begin()
            session.schema_versions.save(schema, caused_by)

    def provide_table(self, schema: Struct) -> bool:
        """False if another writer changed the table's columns first."""
        columns = self.table_columns(schema)
        refuse_unsuitable(self._session, columns)
        if self.is_known:
            self.save(schema)
        is_provided = self._session.sink.provide(columns)
        self._session.begin()
        return is_provided

    def widen(self, wider: Struct, file: str) -> UnknownFieldException | None:
        """Deal with new columns as the mode says. None if there turned out to be none."""
        session, before = self._session, self.schema
        if retryable := session.options.adds_columns:
            if self._needs_rewrite(wider):
                session.sink.layout_to_rewrite(session.sink.schema)
            if self.is_known:
                self.save(before)  # so that the file is not blamed for what the table gained
            if self.schema == before:
                self.save(wider, file)
        elif not self._explicit:
            session.begin()
            session.schema_versions.propose(settle(wider), file)
        changes = Changes.between(before, self.schema if retryable else wider)
        if not (changes.added or changes.retyped):
            return None
        added = [f"{path_text(path)} {type_text(f.type)}" for path, f in changes.added]
        widened = [f"{path_text(path)} {type_text(new)}" for path, _, new in changes.retyped]
        what, kind = _KINDS[bool(added), bool(widened)]
        step = "The schema now has them, so running again carries on."
        if not retryable:
            how = (
                "add them to the schema" if self._explicit else "run `ingest schema TABLE --accept`"
            )
            step = f"Under failOnNewColumns, {how}, or remove the file."
        place = "RECORD_WITH_FILE_PATH" if session.options.format == "json" else "FILE"
        return UnknownFieldException(
            f"UNKNOWN_FIELD_EXCEPTION.{kind}_IN_{place}",
            f"{what} appear, starting with {file}: {some(added + widened)}. {step}",
            changes.new_names,
            file,
            retryable,
            changes.retyped_names,
        )
