"""Aggregate and window functions, which only a SELECT from `cloud_files_state` may use."""

from functools import partial

from ingest_core.queries.expressions import Expression, render
from ingest_core.queries.functions.registry import register
from ingest_core.schema.types import Array, Type

AGGREGATES: set[str] = set()
SUFFIX = "/* clauses */"
"""Marks where the compiler inserts FILTER and OVER."""


def _build_aggregate(template: str, result: Type | None, *arguments: Expression) -> Expression:
    return render(template, result or arguments[0].type, *arguments)


def _define_aggregate(names: str, parameters: str, result: Type | None, template: str) -> None:
    AGGREGATES.update(names.split())
    register(names, parameters)(partial(_build_aggregate, template, result))


_define_aggregate("count", "any", "long", f"count(#0) {SUFFIX}")
_define_aggregate("count_if", "boolean", "long", f"count(nullif(#0, false)) {SUFFIX}")
_define_aggregate("sum", "integral", "long", f"(sum(#0) {SUFFIX})::BIGINT")
_define_aggregate("sum", "floating", "double", f"sum(#0) {SUFFIX}")
for _type in ("integral", "floating"):
    _define_aggregate("avg mean", _type, "double", f"avg(#0::DOUBLE) {SUFFIX}")
_define_aggregate("median", "integral", "double", f"median(#0::DOUBLE) {SUFFIX}")
for _name in ("min", "max", "lag", "lead"):
    _define_aggregate(_name, "any", None, f"{_name}(#0) {SUFFIX}")
for _name in ("min", "max"):
    _define_aggregate(f"{_name}_by", "any any", None, f"arg_{_name}_null(#0, #1) {SUFFIX}")
for _name in ("bool_and", "bool_or"):
    _define_aggregate(_name, "boolean", None, f"{_name}(#0) {SUFFIX}")
for _name in ("row_number", "rank", "dense_rank"):
    _define_aggregate(_name, "", "integer", f"({_name}() {SUFFIX})::INTEGER")


def _build_collect(template: str, value: Expression) -> Expression:
    return render(template, Array(value.type), value)


_COLLECTED = f"list_filter(coalesce(list(#0) {SUFFIX}, []), lambda x: x IS NOT NULL)"
AGGREGATES.update(("collect_list", "collect_set"))
register("collect_list", "any")(partial(_build_collect, _COLLECTED))
register("collect_set", "any")(partial(_build_collect, f"list_distinct({_COLLECTED})"))
