"""Array, map and struct functions."""

from functools import partial

from ingest_core.queries.casts import build_array, build_struct, cast, get_map_entries, split_map
from ingest_core.queries.coercion import find_common_type, unify
from ingest_core.queries.expressions import (
    Expression,
    bind,
    build_null,
    create_variable,
    get_element_type,
    get_field,
    map_elements,
    propagate_nulls,
    render,
    require_result,
)
from ingest_core.queries.functions.registry import call, define, register
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.types import Array, Map, Type

_DISTINCT = "list_filter(#0, lambda x, i: list_position(#0, x) = i)"

register("array", "any...")(lambda *elements: build_array(unify(elements)))
register("map_keys", "map")(lambda value: split_map(value)[0])
register("map_values", "map")(lambda value: split_map(value)[1])
register("map_entries", "map")(get_map_entries)
define("size cardinality array_size", "array", "integer", "len(#0)")
define("size cardinality", "map", "integer", "cardinality(#0)")
define("array_distinct", "array", None, _DISTINCT)
define("array_compact", "array", None, "list_filter(#0, lambda x: x IS NOT NULL)")
define("reverse", "array", None, "list_reverse(#0)")
define("array_sort", "array", None, "list_sort(#0, 'ASC', 'NULLS LAST')")
_ASCENDING = "list_sort(#0, 'ASC', 'NULLS FIRST')"
define("sort_array", "array", None, _ASCENDING)
define("sort_array", "array boolean", None, f"if(#1, {_ASCENDING}, list_reverse({_ASCENDING}))")
_SLICE = """CASE WHEN #1 = 0 OR #2 < 0 THEN error('slice has a start of 0 or a negative length')
    WHEN #1 < -len(#0) THEN [] WHEN #1 < 0 THEN #0[len(#0) + #1 + 1:len(#0) + #1 + #2]
    ELSE #0[#1:#1::BIGINT + #2 - 1] END"""
define("slice", "array integer integer", None, propagate_nulls(_SLICE, 3))


@register("named_struct", "'string' any any...")
def _build_named_struct(*arguments: Expression) -> Expression:
    names = [name.constant for name in arguments[::2] if isinstance(name.constant, str)]
    if 2 * len({name.lower() for name in names if name}) != len(arguments):
        raise QueryFailed("A struct needs a distinct literal name for each value")
    return build_struct(dict(zip(names, arguments[1::2], strict=True)))


@register("map", "any any any...")
def _build_map(*arguments: Expression) -> Expression:
    keys, values = (build_array(unify(arguments[start::2])) for start in (0, 1))
    return _build_map_from_arrays(keys, values)


@register("map_from_arrays", "array array")
def _build_map_from_arrays(keys: Expression, values: Expression) -> Expression:
    return render(
        "map(#0, #1)", Map(get_element_type(keys), get_element_type(values)), keys, values
    )


def _build_element(template: str, array: Expression, *rest: Expression) -> Expression:
    return render(template, get_element_type(array), array, *rest)


_OUT_OF_BOUNDS = "error('The array index is out of bounds')"
for _name, _template in {
    "[]": f"if(#1 < 0 OR #1 >= len(#0), {_OUT_OF_BOUNDS}, #0[#1::BIGINT + 1])",
    "get": "if(#1 < 0, NULL, #0[#1::BIGINT + 1])",
    "element_at": f"if(#1 = 0 OR abs(#1::BIGINT) > len(#0), {_OUT_OF_BOUNDS}, #0[#1])",
    "try_element_at": f"if(#1 = 0, {_OUT_OF_BOUNDS}, #0[#1])",
}.items():
    register(_name, "array integral")(partial(_build_element, propagate_nulls(_template, 2)))
register("array_max", "array")(partial(_build_element, "list_max(#0)"))
register("array_min", "array")(partial(_build_element, "list_min(#0)"))
for _type in ("struct", "array"):
    register("[]", f"{_type} 'string'")(lambda value, name: get_field(value, name.constant))


@register("[] element_at try_element_at", "map any")
def _build_map_value(value: Expression, key: Expression) -> Expression:
    assert isinstance(value.type, Map)
    return render("map_extract_value(#0, #1)", value.type.value, value, cast(key, value.type.key))


@register("map_contains_key", "map any")
def _build_contains_key(value: Expression, key: Expression) -> Expression:
    return call("array_contains", split_map(value)[0], key)


def _build_with_element(
    template: str, result: Type | None, array: Expression, element: Expression
) -> Expression:
    common = find_common_type(get_element_type(array), element.type)
    return render(
        template, result or Array(common), cast(array, Array(common)), cast(element, common)
    )


for _name, _result, _template in (
    (
        "array_contains",
        "boolean",
        propagate_nulls("list_contains(#0, #1) OR if(list_count(#0) < len(#0), NULL, false)", 2),
    ),
    ("array_position", "long", propagate_nulls("coalesce(list_position(#0, #1), 0)::BIGINT", 2)),
    ("array_remove", None, propagate_nulls("list_filter(#0, lambda x: x IS DISTINCT FROM #1)", 2)),
    ("array_append", None, propagate_nulls("list_append(#0, #1)", 1)),
    ("array_prepend", None, propagate_nulls("list_prepend(#1, #0)", 1)),
):
    register(_name, "array any")(partial(_build_with_element, _template, _result))


def _filter_by_membership(test: str, left: Expression, right: Expression) -> Expression:
    left, right = unify([left, right])
    template = propagate_nulls(f"list_filter(#0, lambda x: list_position(#1, x) {test})", 2)
    return call("array_distinct", render(template, left.type, left, right))


register("array_intersect", "array array")(partial(_filter_by_membership, "IS NOT NULL"))
register("array_except", "array array")(partial(_filter_by_membership, "IS NULL"))
register("array_union", "array array")(lambda a, b: call("array_distinct", call("concat", a, b)))


@register("arrays_overlap", "array array")
def _build_overlap(*arrays: Expression) -> Expression:
    template = """CASE WHEN list_has_any(#0, #1) THEN true
        WHEN len(#0) = 0 OR len(#1) = 0 THEN false
        WHEN list_count(#0) = len(#0) AND list_count(#1) = len(#1) THEN false END"""
    return render(propagate_nulls(template, 2), "boolean", *unify(arrays))


@register("array_join", "array 'string'")
@register("array_join", "array 'string' string")
def _build_join(array: Expression, *texts: Expression) -> Expression:
    elements = "list_transform(#0, lambda x: coalesce(x, #2))" if texts[1:] else "#0"
    template = propagate_nulls(f"coalesce(array_to_string({elements}, #1), '')", len(texts) + 1)
    return render(template, "string", cast(array, Array("string")), *texts)


@register("flatten", "array")
def _build_flatten(array: Expression) -> Expression:
    if not isinstance(inner := get_element_type(array), Array):
        raise QueryFailed("flatten needs an array of arrays")
    return render("CASE WHEN list_count(#0) = len(#0) THEN flatten(#0) END", inner, array)


@register("array_repeat", "any integer")
def _build_repeat(element: Expression, count: Expression) -> Expression:
    template = "list_transform(range(#1), lambda x: #0)"
    return bind(element, lambda e: render(template, Array(e.type), e, count))


@register("sequence", "integral integral")
@register("sequence", "integral integral integral")
def _build_sequence(*bounds: Expression) -> Expression:
    operands = unify(bounds)
    step = "#2" if bounds[2:] else "if(#0 <= #1, 1, -1)"
    template = f"""CASE WHEN #0 = #1 THEN [#0]
        WHEN sign({step}) = sign(#1 - #0) THEN generate_series(#0, #1, {step}) END"""
    template = require_result(template, "The step of sequence has the wrong sign", len(bounds))
    return cast(
        render(template, Array("long"), *(cast(o, "long") for o in operands)),
        Array(operands[0].type),
    )


def _apply_lambda(function: str, array: Expression, body: Expression) -> Expression:
    """Spark's index starts at 0, and DuckDB's at 1."""
    assert body.apply
    element = create_variable(array, get_element_type(array), f"e{body.sql}_")
    index = create_variable(array, "long", f"i{body.sql}_")
    result = body.apply(element, render("(#0 - 1)::INTEGER", "integer", index))
    if function == "list_filter":
        result = call("boolean", result)
    sql = f"{function}({array.sql}, lambda {element.sql}, {index.sql}: {result.sql})"
    return Expression(sql, array.type if function == "list_filter" else Array(result.type))


def _build_quantifier(decisive: bool, array: Expression, body: Expression) -> Expression:
    template = f"""CASE WHEN list_contains(#0, {decisive}) THEN {decisive}
        WHEN list_count(#0) = len(#0) THEN {not decisive} END"""
    return render(template, "boolean", cast(call("transform", array, body), Array("boolean")))


@register("aggregate reduce", "array any lambda")
def _build_aggregate(array: Expression, initial: Expression, body: Expression) -> Expression:
    """list_reduce needs one type for both parameters, so each is a struct with both members."""
    assert body.apply

    def pack(total: Expression, element: Expression) -> Expression:
        return build_struct({"total": total, "element": element})

    no_element = build_null(get_element_type(array))
    start = pack(initial, no_element)
    left, right = (create_variable(array, start.type, f"{side}{body.sql}_") for side in "ab")
    total = body.apply(get_field(left, "total"), get_field(right, "element"))
    if total.type != initial.type:
        raise QueryFailed("The lambda of aggregate must return the type of its initial value")
    elements = map_elements(array, partial(pack, build_null(initial.type)))
    template = f"list_reduce(#0, lambda {left.sql}, {right.sql}: #1, #2)"
    return get_field(
        render(template, start.type, elements, pack(total, no_element), start), "total"
    )


register("transform", "array lambda")(partial(_apply_lambda, "list_transform"))
register("filter", "array lambda")(partial(_apply_lambda, "list_filter"))
register("exists", "array lambda")(partial(_build_quantifier, True))
register("forall", "array lambda")(partial(_build_quantifier, False))
