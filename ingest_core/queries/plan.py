"""Bind a stream's SELECT to the schema of its input."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from typing import NamedTuple

from sqlglot import exp

from ingest_core.options import METADATA, SOURCE_FILE
from ingest_core.queries.compiler import Compiler
from ingest_core.queries.expressions import Expression, Origin, get_field
from ingest_core.queries.functions.registry import call
from ingest_core.queries.generators import Generator, build_generator, get_generator_name
from ingest_core.queries.parsing import QueryFailed
from ingest_core.queries.select_list import (
    describe_reserved_name,
    get_aliased,
    get_excepted_names,
    get_output_names,
    strip_casts,
)
from ingest_core.schema.types import Array, Struct

INPUT_TABLE = "input"
_SHAPE_FUNCTIONS = ("size", "cardinality", "array_size", "isnull", "isnotnull")

type _Columns = dict[str, Expression]


class Read(NamedTuple):
    """An input value that the query uses."""

    origin: Origin
    is_deep: bool
    """False if only its presence or length matters, and not the values inside it."""


class Plan:
    """Construction resolves stars and generators. It raises `QueryFailed`, as compiling does.

    The stream adds the columns `reserved`. Those in `carried` are appended to the output, and
    neither they nor those in `hidden` are part of `*`.
    """

    def __init__(
        self,
        query: exp.Select,
        schema: Struct,
        reserved: Sequence[str],
        carried: Sequence[str],
        hidden: Sequence[str],
    ) -> None:
        self.data_names = [f.name.lower() for f in schema.fields if f.name not in reserved]
        self.generators: list[Generator] = []
        self.outputs: dict[str, exp.Expr | Expression] = {}
        self.has_star = False
        self.excepted_names: set[str] = set()
        self._schema = schema
        self._query = query
        self._compiler = Compiler(self._resolve)
        self._aliases: dict[str, exp.Expr] = {}
        self._generator_sources: list[exp.Expr] = []
        self._source = query.args["from_"].this.alias_or_name.lower()
        inputs = {
            f.name: Expression(
                f"c{index}", f.type, is_atomic=True, origin=Origin((f.name.lower(),))
            )
            for index, f in enumerate(schema.fields)
        }
        self._relations = [(self._source, inputs)]
        self._columns = {name.lower(): value for name, value in inputs.items()}
        for view in query.args.get("laterals") or ():
            columns = self._add_generator(
                view.this, view.alias_column_names, view.args.get("outer")
            )
            self._relations.append((view.alias.lower(), columns))
            self._columns |= {name.lower(): value for name, value in columns.items()}
        self._lateral_count = len(self.generators)
        self._expand_list({name.lower() for name in (*carried, *hidden)})
        self._check_reserved_names({name.lower() for name in reserved})
        taken = {*map(str.lower, self.outputs), *self.excepted_names}
        self.outputs |= {n: inputs[n] for n in carried if n in inputs and n.lower() not in taken}

    def _add_generator(
        self, node: exp.Expr, names: list[str], is_outer: object = False
    ) -> _Columns:
        name, source = str(get_generator_name(node)), node.expressions[0]
        generator = build_generator(
            name, self.compile(source), len(self.generators), bool(is_outer)
        )
        if names and len(names) != len(generator.columns):
            raise QueryFailed(f"{name} gives {len(generator.columns)} columns, not {len(names)}")
        self.generators.append(generator)
        self._generator_sources.append(source)
        return dict(zip(names or generator.columns, generator.columns.values(), strict=True))

    def _expand_list(self, not_starred: set[str]) -> None:
        """A column that the list names replaces the one of that name in `*`."""
        groups: list[tuple[bool, Mapping[str, exp.Expr | Expression]]] = []
        for item in self._query.expressions:
            if item.is_star:
                groups.append(self._expand_star(item, not_starred))
            elif get_generator_name(generator := get_aliased(item)):
                groups.append((False, self._add_generator(generator, get_output_names(item))))
            else:
                name = get_output_names(item)[0]
                groups.append((False, {name: item}))
                self._aliases[name.lower()] = item
        named = {name.lower() for is_star, group in groups if not is_star for name in group}
        seen: set[str] = set()
        for is_star, group in groups:
            for name, value in group.items():
                if not (is_star and name.lower() in named):
                    if name.lower() in seen:
                        raise QueryFailed(f"The query gives two columns the name {name}")
                    seen.add(name.lower())
                    self.outputs[name] = value

    def _expand_star(self, star: exp.Expr, not_starred: set[str]) -> tuple[bool, _Columns]:
        """Also return whether it is the input's own star."""
        path = [part.name for part in star.parts[:-1]] if isinstance(star, exp.Column) else []
        qualifier, excepted = ".".join(path).lower(), get_excepted_names(star)
        if isinstance(star, exp.Dot):
            raise QueryFailed("A * after an expression is not supported. Spell out the fields")
        if relations := [columns for name, columns in self._relations if qualifier in ("", name)]:
            columns = {name: value for columns in relations for name, value in columns.items()}
        else:
            parent = self._resolve(path)
            if not isinstance(parent.type, Struct):
                raise QueryFailed(f"{qualifier} is no struct, so it has no *")
            columns = {f.name: get_field(parent, f.name) for f in parent.type.fields}
        if is_own := qualifier in ("", self._source):
            for name in set(excepted) - set(map(str.lower, columns)):
                raise QueryFailed(f"EXCEPT names {name}, which is no column")
            self.has_star = True
            self.excepted_names.update(excepted)
        omitted = {*excepted, *(not_starred if is_own else ())}
        return is_own, {name: c for name, c in columns.items() if name.lower() not in omitted}

    def _check_reserved_names(self, reserved: set[str]) -> None:
        for name in self.outputs:
            if name.lower() in reserved:
                allowed = [Origin((name.lower(),))]
                allowed += [Origin((METADATA, "file_path"))] * (name.lower() == SOURCE_FILE)
                if self.get_origin(name) not in allowed:
                    raise QueryFailed(describe_reserved_name(name))

    def _resolve(self, names: Sequence[str]) -> Expression:
        first, *rest = names
        for qualifier, columns in self._relations if rest else ():
            for name, value in columns.items() if qualifier == first.lower() else ():
                if name.lower() == rest[0].lower():
                    return reduce(get_field, rest[1:], value)
        column = self._columns.get(first.lower()) or self._resolve_alias(first)
        return reduce(get_field, rest, column)

    def _resolve_alias(self, name: str) -> Expression:
        """As in Spark, an item may use the name of another, unless a column has that name."""
        if (item := self._aliases.pop(name.lower(), None)) is None:
            raise QueryFailed(f"There is no column {name}")
        try:
            value = self.compile(item)
        finally:
            self._aliases[name.lower()] = item
        if "uuid()" in value.sql or "random()" in value.sql:
            raise QueryFailed(f"{name} is random, so another item cannot use it")
        return value

    def compile(self, item: exp.Expr | Expression) -> Expression:
        return item if isinstance(item, Expression) else self._compiler.compile(item)

    def get_origin(self, name: str, through_casts: bool = False) -> Origin | None:
        """The input value that the output column `name` passes through, if it does."""
        item = self.outputs[name]
        if isinstance(item, Expression):
            return item.origin
        inner = strip_casts(item) if through_casts else item.unalias().unnest()
        return self.compile(inner).origin if isinstance(inner, exp.Column | exp.Dot) else None

    def find_output_reads(self) -> Iterator[Read]:
        """The values that output columns are computed from, other than by a cast."""
        for name, item in self.outputs.items():
            if isinstance(item, exp.Expr) and not self.get_origin(name, through_casts=True):
                yield from self._find_reads(item)

    def find_row_reads(self) -> Iterator[Read]:
        """The values that decide which rows the output has."""
        if where := self._query.args.get("where"):
            yield from self._find_reads(where)
        for source in self._generator_sources:
            value = self.compile(source)
            if value.origin and isinstance(value.type, Array):
                yield Read(value.origin, is_deep=False)
            else:
                yield from self._find_reads(source)

    def _find_reads(self, node: exp.Expr) -> Iterator[Read]:
        for column in node.find_all(exp.Column):
            names, parent = [part.name for part in column.parts], column.parent
            is_shallow = isinstance(parent, exp.Is) or (
                isinstance(parent, exp.Anonymous) and parent.name.lower() in _SHAPE_FUNCTIONS
            )
            for length in range(len(names), 0, -1):
                with suppress(QueryFailed):  # it is a lambda's parameter
                    if origin := self._resolve(names[:length]).origin:
                        yield Read(origin, not is_shallow or length < len(names))
                        break

    @cached_property
    def columns(self) -> _Columns:
        """The compiled output. A column keeps the spelling of its name in the input."""
        return {self._get_spelling(name): self.compile(item) for name, item in self.outputs.items()}

    def _get_spelling(self, name: str) -> str:
        is_aliased = isinstance(self.outputs[name], exp.Alias | Expression)
        return field.name if not is_aliased and (field := self._schema.get(name)) else name

    def get_sql(self, columns: Sequence[Expression]) -> str:
        """WHERE sees the rows of each LATERAL VIEW, and runs before a generator in the list."""
        relation = INPUT_TABLE
        for index in range(len(self.generators) + 1):
            if index == self._lateral_count and (where := self._query.args.get("where")):
                condition = call("boolean", self.compile(where.this))
                relation = f"(SELECT * FROM {relation} WHERE {condition.sql})"
            if index < len(self.generators):
                relation = f"(SELECT *, {self.generators[index].projection} FROM {relation})"
        items = (f"{column.sql} AS o{index}" for index, column in enumerate(columns))
        return f"SELECT {', '.join(items)} FROM {relation}"
