"""Read sqlglot's nodes for operators and special syntax as calls of Spark's functions."""

from sqlglot import exp

_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.IntDiv: "div",
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "<=>",
    exp.And: "and",
    exp.Or: "or",
    exp.Not: "not",
    exp.DPipe: "||",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
    exp.BitwiseNot: "~",
    exp.BitwiseLeftShift: "shiftleft",
    exp.BitwiseRightShift: "shiftright",
    exp.Between: "between",
    exp.Bracket: "[]",
    exp.DecodeCase: "decode",
    exp.LogicalAnd: "bool_and",
    exp.LogicalOr: "bool_or",
    exp.ArgMax: "max_by",
    exp.ArgMin: "min_by",
    exp.ArrayAgg: "collect_list",
    exp.ArrayUniqueAgg: "collect_set",
    exp.DayOfWeek: "dayofweek",
    exp.TsOrDsToDate: "to_date",
}
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}


def get_call(node: exp.Expr) -> tuple[str, list[exp.Expr]] | None:
    """The function's name and arguments. None for syntax that has a rule of its own."""
    match node:
        case exp.Anonymous() if node.name.lower() == "struct":
            return "named_struct", _name_members(node.expressions)
        case exp.Anonymous():
            return node.name.lower(), node.expressions
        case exp.Trim():
            return _TRIMS.get(str(node.args.get("position")), "trim"), _get_arguments(
                node, "expression", "this"
            )
        case exp.StrPosition():
            return "locate", _get_arguments(node, "substr", "this", "position")
        case exp.Extract():
            return "date_part", [exp.Literal.string(node.name), node.expression]
        case exp.Initcap() if node.text("expression") == " ":  # which sqlglot adds
            return "initcap", [node.this]
        case exp.Count() if isinstance(node.this, exp.Star):
            return "count", [exp.Literal.number(1)]
        case exp.Exists() if node.expression:
            return "exists", [node.this, node.expression]
        case exp.If() if not isinstance(node.parent, exp.Case) or node.arg_key != "ifs":
            return "if", _get_arguments(node, *node.arg_types)
        case exp.Cast() | exp.Case() | exp.If() | exp.JSONExtract() | exp.Exists():
            return None
        case _ if type(node) in _OPERATORS:
            return _OPERATORS[type(node)], _get_arguments(node, *node.arg_types)
        case exp.Func():
            return node.sql_name().lower(), _get_arguments(node, *node.arg_types)
    return None


def _get_arguments(node: exp.Expr, *keys: str) -> list[exp.Expr]:
    values = (node.args.get(key) for key in keys)
    flattened = (v for value in values for v in (value if isinstance(value, list) else [value]))
    return [value for value in flattened if isinstance(value, exp.Expr)]


def _name_members(members: list[exp.Expr]) -> list[exp.Expr]:
    arguments: list[exp.Expr] = []
    for number, member in enumerate(members, 1):
        is_named = isinstance(member, exp.Alias | exp.Column | exp.Dot)
        name = member.output_name if is_named else f"col{number}"
        arguments += [exp.Literal.string(name), member.unalias()]
    return arguments
