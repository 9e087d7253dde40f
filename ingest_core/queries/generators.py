"""explode, posexplode and inline, which turn one row into several."""

from typing import NamedTuple

from sqlglot import exp

from ingest_core.queries.casts import get_map_entries
from ingest_core.queries.expressions import Expression, get_element_type, get_field, render
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.types import Array, Map, Struct

GENERATORS = tuple(
    name + suffix for name in ("explode", "posexplode", "inline") for suffix in ("", "_outer")
)


class Generator(NamedTuple):
    projection: str
    """The SQL that adds the element and its position to each row."""
    position: Expression
    columns: dict[str, Expression]
    """By default name."""


def get_generator_name(node: exp.Expr) -> str | None:
    is_call = isinstance(node, exp.Anonymous) and len(node.expressions) == 1
    return node.name.lower() if is_call and node.name.lower() in GENERATORS else None


def build_generator(name: str, source: Expression, index: int, is_outer: bool) -> Generator:
    """`index` numbers the query's generators."""
    array = get_map_entries(source) if isinstance(source.type, Map) else source
    if not isinstance(array.type, Array):
        raise QueryFailed(f"{name} needs an ARRAY or a MAP")
    origin = array.origin and array.origin._replace(generators=(*array.origin.generators, index))
    element = Expression(f"element{index}", get_element_type(array), is_atomic=True, origin=origin)
    position = Expression(f"position{index}", "integer", is_atomic=True)
    columns = {"pos": position} if name.startswith("pos") else {}
    if isinstance(source.type, Map):
        columns |= {side: get_field(element, side) for side in ("key", "value")}
    elif not name.startswith("inline"):
        columns["col"] = element
    elif isinstance(element.type, Struct):
        columns |= {f.name: get_field(element, f.name) for f in element.type.fields}
    else:
        raise QueryFailed(f"{name} needs an ARRAY of STRUCT")
    lists = [array, render("range(len(#0))::INTEGER[]", Array("integer"), array)]
    if is_outer or name.endswith("_outer"):
        lists = [render("if(len(#0) > 0, #0, [NULL])", each.type, each) for each in lists]
    projection = (
        f"unnest({lists[0].sql}) AS {element.sql}, unnest({lists[1].sql}) AS {position.sql}"
    )
    return Generator(projection, position, columns)
