"""Run any SELECT on Arrow tables. sqlglot translates its clauses, and we its expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import pyarrow as pa
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from ingest_core.queries.coercion import find_common_type
from ingest_core.queries.compiler import Compiler
from ingest_core.queries.expressions import Expression, get_field, quote_identifier
from ingest_core.queries.functions.aggregates import SUFFIX
from ingest_core.queries.functions.registry import call
from ingest_core.queries.parsing import DATABRICKS, QueryFailed
from ingest_core.queries.running import execute
from ingest_core.schema.arrow import struct_from_arrow
from ingest_core.schema.ddl import type_text
from ingest_core.schema.types import Field, Struct, settle

_CLAUSES = (exp.Alias, exp.Where, exp.Having, exp.Qualify, exp.Group, exp.Order, exp.Ordered)


def execute_select(query: exp.Expr, tables: Mapping[str, pa.Table]) -> pa.Table:
    """Column names in `tables` must be in lower case. Raises `QueryFailed`."""
    aliases = {node.alias.lower(): node.alias for node in query.find_all(exp.Alias)}
    schemas = {name: settle(struct_from_arrow(table.schema)) for name, table in tables.items()}
    types = {name: {f.name: type_text(f.type) for f in schemas[name].fields} for name in schemas}
    try:
        mapping = MappingSchema(dict(types), dialect=DATABRICKS, normalize=False)
        query = qualify(query.copy(), dialect=DATABRICKS, schema=mapping, quote_identifiers=False)
        translator = _Translator(schemas)
        result = [translator.translate_scope(scope) for scope in traverse_scope(query)][-1]
        sql = _generate(query)
    except SqlglotError as error:
        raise QueryFailed(str(error).partition("\n")[0].rstrip(".")) from None
    return execute(sql, tables, [(aliases.get(f.name, f.name), f.type) for f in result.fields])


def _generate(node: exp.Expr) -> str:
    return node.sql("duckdb", identify=True, unsupported_level=ErrorLevel.RAISE)


class _Translator:
    """Replaces each expression with its DuckDB SQL, innermost SELECT first."""

    def __init__(self, tables: Mapping[str, Struct]) -> None:
        self._tables = tables
        self._results: dict[int, Struct] = {}

    def get_result(self, query: exp.Expr) -> Struct:
        if (result := self._results.get(id(query.unnest()))) is None:
            raise QueryFailed("A recursive query or a table function is not supported")
        return result

    def translate_scope(self, scope: Scope) -> Struct:
        query = scope.expression
        compiler = _ScopeCompiler(partial(self._resolve, scope), translator=self)
        if isinstance(query, exp.SetOperation):
            sides = (self.get_result(side).fields for side in (query.left, query.right))
            pairs = zip(*sides, strict=False)
            fields = [Field(a.name, find_common_type(a.type, b.type)) for a, b in pairs]
        elif isinstance(query, exp.Select):
            fields = [Field(i.alias_or_name, compiler.translate(i).type) for i in query.selects]
        else:
            return self.get_result(query)
        self._results[id(query)] = result = Struct(tuple(fields))
        clauses = [query.args.get(key) for key in ("where", "group", "having", "qualify", "order")]
        clauses += (join.args.get("on") for join in query.args.get("joins") or ())
        for clause in filter(None, clauses):
            compiler.translate(clause)
        return result

    def _resolve(self, scope: Scope, names: Sequence[str]) -> Expression:
        """`qualify` leaves a name unqualified only if it is one of the SELECT's own aliases."""
        owner: Scope | None = scope
        while owner and names[0] not in owner.sources:
            owner = owner.parent
        if len(names) == 1 or owner is None:
            relation, path = self.get_result(scope.expression), names[:1]
        else:
            source, path = owner.sources[names[0]], names[:2]
            if isinstance(source, exp.Table):
                relation = self._tables[source.name]
            else:
                relation = self.get_result(source.expression)
        if (column := relation.get(path[-1])) is None:
            raise QueryFailed(f"There is no column {'.'.join(path)}")
        value = Expression(".".join(map(quote_identifier, path)), column.type, is_atomic=True)
        return reduce(get_field, names[len(path) :], value)


@dataclass(frozen=True)
class _ScopeCompiler(Compiler):
    translator: _Translator = field(kw_only=True)

    def translate(self, node: exp.Expr) -> Expression:
        """Replace the expressions at or under `node`, and return the last."""
        if not isinstance(node, _CLAUSES):
            value = self.compile(node)
            node.replace(exp.Var(this=value.sql))
            return value
        children = [node.this] if isinstance(node, exp.Alias) else list(node.iter_expressions())
        return [self.compile(exp.Null()), *map(self.translate, children)][-1]

    def compile(self, node: exp.Expr) -> Expression:
        match node:
            case exp.Subquery():
                return Expression(_generate(node), self.translator.get_result(node).fields[0].type)
            case exp.Exists() if not node.expression:
                return Expression(_generate(node), "boolean")
            case exp.In() if node.args.get("query"):
                value, rows = self.compile(node.this), self.compile(node.args["query"])
                return Expression(f"({value.sql} IN {rows.sql})", "boolean")
            case exp.Count(this=exp.Distinct(expressions=[argument])):
                value = self.compile(argument)
                return call("count", replace(value, sql=f"DISTINCT {value.sql}"))
            case exp.Filter():
                condition = self.compile(node.expression.this)
                return self._add_clause(node, f"FILTER (WHERE {condition.sql}) {SUFFIX}")
            case exp.Window():
                window = node.copy()
                parts = [*window.args.get("partition_by", ()), window.args.get("order")]
                for part in filter(None, parts):
                    self.translate(part)
                window.set("this", exp.Var(this=" "))
                return self._add_clause(node, _generate(window))
        return super().compile(node)

    def _add_clause(self, node: exp.Expr, clause: str) -> Expression:
        function = self.compile(node.this)
        return replace(function, sql=clause.join(function.sql.rsplit(SUFFIX, 1)))
