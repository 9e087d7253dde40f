"""Compile a Spark expression, as parsed by sqlglot, to a typed DuckDB expression."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from sqlglot import exp

from ingest_core.queries.casts import cast
from ingest_core.queries.expressions import (
    LAMBDA,
    Expression,
    bind,
    build_literal,
    build_null,
    get_field,
)
from ingest_core.queries.functions.json import extract_json
from ingest_core.queries.functions.logic import build_case
from ingest_core.queries.functions.registry import call
from ingest_core.queries.literals import convert_type, parse_interval, parse_number
from ingest_core.queries.parsing import DATABRICKS, QueryFailed
from ingest_core.queries.syntax import get_call


@dataclass(frozen=True)
class Compiler:
    """Raises `QueryFailed` for an unknown column, or for types that have no translation."""

    resolve: Callable[[Sequence[str]], Expression]
    """From the parts of a dotted name to its column or field."""
    variables: Mapping[str, Expression] = field(default_factory=dict)
    """The parameters of the enclosing lambdas."""
    depth: int = 0

    def compile(self, node: exp.Expr) -> Expression:
        if found := get_call(node):
            name, arguments = found
            return call(name, *map(self.compile, arguments))
        match node:
            case exp.Paren() | exp.Alias():
                return self.compile(node.this)
            case exp.Column() | exp.Identifier() if not node.is_star:
                return self._compile_name(node)
            case exp.Dot() if isinstance(node.expression, exp.Identifier):
                return get_field(self.compile(node.this), node.name)
            case exp.Neg() if isinstance(node.this, exp.Literal) and node.this.is_number:
                return parse_number(f"-{node.this.name}")
            case exp.Neg():
                return call("negative", self.compile(node.this))
            case exp.Cast() if not isinstance(node.this.unnest(), exp.Interval):
                is_try = isinstance(node, exp.TryCast)
                return cast(self.compile(node.this), convert_type(node.to), is_try)
            case exp.Case():
                return self._compile_case(node)
            case exp.Lambda():
                return Expression(str(self.depth), LAMBDA, apply=partial(self._apply_lambda, node))
            case exp.JSONExtract() if node.args.get("variant_extract"):
                return self._compile_json_path(node)
        return _compile_literal(node) or self._compile_predicate(node)

    def _compile_name(self, node: exp.Expr) -> Expression:
        names = [part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name]
        if variable := self.variables.get(names[0].lower()):
            return reduce(get_field, names[1:], variable)
        return self.resolve(names)

    def _apply_lambda(self, node: exp.Lambda, *arguments: Expression) -> Expression:
        names = (parameter.name.lower() for parameter in node.expressions)
        variables = {**self.variables, **dict(zip(names, arguments, strict=False))}
        return replace(self, variables=variables, depth=self.depth + 1).compile(node.this)

    def _compile_case(self, node: exp.Case) -> Expression:
        default = self.compile(node.args.get("default") or exp.Null())
        branches = [(self.compile(b.this), self.compile(b.args["true"])) for b in node.args["ifs"]]
        if not node.this:
            return build_case(branches, default)
        return bind(
            self.compile(node.this),
            lambda value: build_case([(call("=", value, k), r) for k, r in branches], default),
        )

    def _compile_json_path(self, node: exp.JSONExtract) -> Expression:
        steps = [step.this for step in node.expression.expressions[1:]]
        text = self.compile(node.this)
        if text.type != "string":
            raise QueryFailed("The operator : needs a STRING. Use a dot for a STRUCT's field")
        return extract_json(text, steps, ignores_case=True)

    def _compile_predicate(self, node: exp.Expr) -> Expression:
        match node:
            case exp.Is() if isinstance(node.expression, exp.Null):
                result = call("isnull", self.compile(node.this))
            case exp.Is() | exp.NullSafeNEQ():
                result = call("<=>", self.compile(node.this), self.compile(node.expression))
            case exp.In() if node.expressions:
                result = call("in", *map(self.compile, (node.this, *node.expressions)))
            case exp.Like() | exp.ILike():
                return self._compile_like(node, build_literal("\\"))
            case exp.Escape():
                return self._compile_like(node.this, self.compile(node.expression))
            case _:
                raise QueryFailed(f"{node.sql(DATABRICKS)[:100]} is not supported there")
        is_negated = node.args.get("negate") or isinstance(node, exp.NullSafeNEQ)
        return call("not", result) if is_negated else result

    def _compile_like(self, node: exp.Expr, escape: Expression) -> Expression:
        right, text = node.expression, self.compile(node.this)
        patterns = [right]
        if isinstance(right, exp.Any | exp.All):
            patterns = right.this.expressions if isinstance(right.this, exp.Tuple) else [right.this]
        results = [call(node.key, text, self.compile(pattern), escape) for pattern in patterns]
        if node.args.get("negate"):
            results = [call("not", result) for result in results]
        return reduce(partial(call, "and" if isinstance(right, exp.All) else "or"), results)


def _compile_literal(node: exp.Expr) -> Expression | None:
    match node:
        case exp.Literal() if node.is_number:
            return parse_number(node.name)
        case exp.Literal() | exp.RawString():
            return build_literal(node.name)
        case exp.HexString():
            return call("unhex", build_literal(node.name))
        case exp.Boolean():
            return Expression(str(node.this), "boolean", is_atomic=True)
        case exp.Null():
            return build_null()
        case exp.Interval():
            return parse_interval(node)
    return None
