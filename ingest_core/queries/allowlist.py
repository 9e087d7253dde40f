"""Refuse, by name, any part of a query that has no translation checked against Spark."""

from sqlglot import exp

from ingest_core.queries.functions.registry import FUNCTIONS, LITERAL_VALIDATORS
from ingest_core.queries.generators import get_generator_name
from ingest_core.queries.literals import convert_type, parse_interval
from ingest_core.queries.parsing import DATABRICKS, unsupported
from ingest_core.queries.syntax import get_call

# The compiler has a rule for each of these, or they only give the query its structure.
_SYNTAX = (
    *(exp.Literal, exp.RawString, exp.HexString, exp.Boolean, exp.Null, exp.Paren, exp.Neg),
    *(exp.Column, exp.Identifier, exp.Dot, exp.Star, exp.Var, exp.Alias, exp.Aliases),
    *(exp.Cast, exp.Case, exp.If, exp.Is, exp.In, exp.Like, exp.ILike, exp.Escape, exp.Any),
    *(exp.All, exp.Tuple, exp.Lambda, exp.NullSafeNEQ, exp.Interval, exp.Exists),
    *(exp.JSONExtract, exp.JSONPath, exp.JSONPathRoot),
    *(exp.Select, exp.From, exp.Where, exp.Lateral, exp.Table, exp.TableAlias, exp.Subquery),
    *(exp.With, exp.CTE, exp.Join, exp.Group, exp.Having, exp.Qualify, exp.Order, exp.Ordered),
    *(
        exp.Limit,
        exp.Offset,
        exp.Distinct,
        exp.SetOperation,
        exp.Window,
        exp.WindowSpec,
        exp.Filter,
    ),
)
_BITWISE = (
    exp.BitwiseAnd,
    exp.BitwiseOr,
    exp.BitwiseXor,
    exp.BitwiseLeftShift,
    exp.BitwiseRightShift,
)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ)
_PYTHON = "Check its name, or use a transform in Python"
_NEXT_STEPS = {
    "from_json": "Give the column a type in schemaHints, or use col:field",
    "hash": "Use md5 or sha2, or a transform in Python",
    "xxhash64": "Use md5 or sha2, or a transform in Python",
} | dict.fromkeys(
    ("current_user", "session_user", "current_catalog", "current_schema", "current_database"),
    "Write its value in the statement",
)


def validate_translatable(query: exp.Expr) -> None:
    """Raises `ConfigError`. Argument types are checked later, when the columns are known."""
    for node in query.walk(prune=lambda node: isinstance(node, exp.DataType)):
        _validate_precedence(node)
        if isinstance(node, exp.DataType):
            convert_type(node)
        elif isinstance(node, exp.Interval):
            parse_interval(node)
        elif isinstance(node, exp.JSONPathKey | exp.JSONPathSubscript):
            if not isinstance(node.this, str | int):
                raise unsupported("A JSON path with *", "Give the column a type in schemaHints")
        elif get_generator_name(node):
            if not isinstance(node.parent, exp.Alias | exp.Aliases | exp.Lateral | exp.Select):
                raise unsupported("explode inside an expression", "Give it a LATERAL VIEW")
        elif call := get_call(node):
            _check_call(*call)
        elif not isinstance(node, _SYNTAX):
            raise unsupported(f"The expression {node.sql(DATABRICKS)[:100]}", _PYTHON)


def _check_call(name: str, arguments: list[exp.Expr]) -> None:
    if name not in FUNCTIONS:
        raise unsupported(f"The function {name}", _NEXT_STEPS.get(name, _PYTHON))
    overloads = [overload.get_parameters(len(arguments)) for overload in FUNCTIONS[name]]
    if not (signatures := [parameters for parameters in overloads if parameters is not None]):
        raise unsupported(f"The function {name} with {len(arguments)} arguments", _PYTHON)
    for index, argument in enumerate(arguments):
        if isinstance(argument, exp.Literal | exp.RawString):
            if validate := LITERAL_VALIDATORS.get((name, index)):
                validate(argument.name)
        elif argument.find(exp.Column) and all(p[index].startswith("'") for p in signatures):
            raise unsupported(f"A column in argument {index + 1} of {name}", "Give a literal")


def _validate_precedence(node: exp.Expr) -> None:
    """sqlglot and Spark group these operators differently."""
    if isinstance(node, _BITWISE):
        others = [o for o in node.iter_expressions() if isinstance(o, (*_BITWISE, exp.DPipe))]
        is_ambiguous = any(type(other) is not type(node) for other in others)
    elif isinstance(node, exp.DPipe):
        is_ambiguous = isinstance(node.right, exp.Add | exp.Sub) or isinstance(node.left, _BITWISE)
    else:
        is_ambiguous = isinstance(node, _COMPARISONS) and isinstance(
            node.right, exp.Predicate | exp.Not
        )
    if is_ambiguous:
        raise unsupported(
            f"The mix of operators in {node.sql(DATABRICKS)[:100]}", "Add parentheses"
        )
