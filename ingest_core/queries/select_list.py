"""The names in a stream's SELECT list, as far as they are known without the input's schema."""

from collections import Counter
from collections.abc import Sequence

from sqlglot import exp

from ingest_core.options import METADATA, SOURCE_FILE
from ingest_core.queries.functions.logic import CAST_FUNCTIONS
from ingest_core.queries.generators import get_generator_name
from ingest_core.queries.parsing import DATABRICKS, invalid, unsupported


def check_select_list(query: exp.Select, reserved_names: Sequence[str]) -> None:
    """Raises `ConfigError`. `reserved_names` are the columns that the stream adds."""
    if sum(get_generator_name(get_aliased(item)) is not None for item in query.expressions) > 1:
        raise unsupported("A second explode in one list", "Give each a LATERAL VIEW")
    for view in query.args.get("laterals") or ():
        if not get_generator_name(view.this):
            raise unsupported(view.sql(DATABRICKS)[:100], "Use explode, posexplode or inline")
    counts = Counter[str]()
    for item in query.expressions:
        if item.is_star:
            get_excepted_names(item)
            continue
        for name in map(str.lower, get_output_names(item)):
            counts[name] += 1
            if counts[name] > 1:
                raise invalid(f"The query gives two columns the name {name}. Rename one with AS.")
            if name in map(str.lower, reserved_names) and not _is_passed_through(item, name):
                raise invalid(f"{describe_reserved_name(name)}.")


def describe_reserved_name(name: str) -> str:
    return f"The query assigns {name}, a column that the stream adds. Give yours another name"


def _is_passed_through(item: exp.Expr, name: str) -> bool:
    column = get_aliased(item).unnest()
    path = [part.name.lower() for part in column.parts] if isinstance(column, exp.Column) else []
    return path[-1:] == [name] or (name, path[-2:]) == (SOURCE_FILE, [METADATA, "file_path"])


def get_aliased(item: exp.Expr) -> exp.Expr:
    return item.this if isinstance(item, exp.Alias | exp.Aliases) else item


def strip_casts(item: exp.Expr) -> exp.Expr:
    if isinstance(item, exp.Alias | exp.Cast | exp.Paren):
        return strip_casts(item.this)
    is_cast = isinstance(item, exp.Anonymous) and item.name.lower() in CAST_FUNCTIONS
    return strip_casts(item.expressions[0]) if is_cast and item.expressions else item


def get_output_names(item: exp.Expr) -> list[str]:
    """Spark's name, where that is a plain one. Empty for a generator with default names."""
    if isinstance(item, exp.Aliases):
        return [alias.name for alias in item.aliases]
    if isinstance(item, exp.Alias):
        return [item.alias]
    if get_generator_name(item):
        return []
    inner = strip_casts(item)
    if isinstance(inner, exp.JSONExtract):
        inner = [None, *inner.expression.find_all(exp.JSONPathKey)][-1] or inner
    if not isinstance(inner, exp.Column | exp.Dot | exp.JSONPathKey):
        raise invalid(f"{item.sql(DATABRICKS)[:100]} has no name. Give it one with AS.")
    return [inner.name]


def get_excepted_names(star: exp.Expr) -> list[str]:
    clauses = (star if isinstance(star, exp.Star) else star.this).args
    columns = clauses.get("except_") or []
    if any(clauses[key] for key in clauses.keys() - {"except_"}) or any(
        not isinstance(column, exp.Column) or column.table for column in columns
    ):
        raise unsupported("A * with more than EXCEPT (column, ...)", "Spell out the columns")
    return [column.name.lower() for column in columns]
