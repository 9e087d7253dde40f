"""to_json, get_json_object and Databricks' `column:path`."""

import json
import re

from ingest_core.queries.casts import build_array, cast, get_map_entries, join_members
from ingest_core.queries.expressions import (
    Expression,
    bind,
    build_literal,
    get_category,
    get_field,
    map_elements,
    quote_string,
    render,
)
from ingest_core.queries.functions.registry import (
    build_literal_error,
    call,
    register,
    validate_literal,
)
from ingest_core.schema.types import Array, Map, Struct

_PATH_STEP = re.compile(r"\.([^.\[*]+)|\['([^'?*]+)'\]|\[(\d+)\]")
_TIMESTAMP_PATTERNS = {
    "timestamp": "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    "timestamp_ntz": "yyyy-MM-dd'T'HH:mm:ss.SSS",
}


@register("to_json", "struct")
@register("to_json", "array")
@register("to_json", "map")
def _encode_json(value: Expression) -> Expression:
    """Null for a null value, so that a struct omits its null fields."""
    category = get_category(value.type)
    if not isinstance(value.type, str):
        return bind(value, _encode_container)
    if category == "binary":
        value = render("base64(#0)", "string", value)
    elif category in _TIMESTAMP_PATTERNS:
        value = call("date_format", value, build_literal(_TIMESTAMP_PATTERNS[category]))
    text = cast(value, "string")
    if category == "floating":
        return render("""if(isfinite(#0), #1, '"' || #1 || '"')""", "string", value, text)
    if category == "decimal":
        return render("if(#0 LIKE '%0.000000%', py_format_decimal(#0), #0)", "string", text)
    if category in ("integral", "boolean"):
        return text
    return render("to_json(#0)::VARCHAR", "string", text)


def _encode_container(value: Expression) -> Expression:
    def encode_or_null(member: Expression) -> Expression:
        return render("coalesce(#0, 'null')", "string", _encode_json(member))

    def build_member(name: Expression, text: Expression) -> Expression:
        return render("#0 || ':' || #1", "string", _encode_json(cast(name, "string")), text)

    match value.type:
        case Array():
            return join_members(value, map_elements(value, encode_or_null), "[", ",", "]")
        case Map():
            members = map_elements(
                get_map_entries(value),
                lambda e: build_member(get_field(e, "key"), encode_or_null(get_field(e, "value"))),
            )
        case Struct(fields):
            members = build_array(
                [
                    build_member(build_literal(f.name), _encode_json(get_field(value, f.name)))
                    for f in fields
                ]
            )
    return join_members(value, members, "{", ",", "}")


def _parse_path(path: str) -> list[str | int]:
    if _PATH_STEP.sub("", path) != "$":
        raise build_literal_error("JSON path", path)
    return [name or quoted or int(index) for name, quoted, index in _PATH_STEP.findall(path)]


def extract_json(text: Expression, steps: list[str | int], ignores_case: bool) -> Expression:
    """DuckDB extracts strings, integers and booleans from strict JSON. Python does the rest."""
    python = f"py_extract_json(#0, {quote_string(json.dumps(steps))}, {ignores_case})"
    if not all(isinstance(step, int) or re.fullmatch(r"[\w -]+", step) for step in steps):
        return render(python, "string", text)
    path = "$" + "".join(f"[{step}]" if isinstance(step, int) else f'."{step}"' for step in steps)
    # An absent name is common, and needs no Python unless an escape may hide it.
    name = next((step.lower() for step in reversed(steps) if isinstance(step, str)), "")
    is_possible = rf"contains(lower(#0), '{name}') OR contains(#0, '\u') OR {not name.isascii()}"
    template = rf"""CASE WHEN regexp_full_match(#1, '".*"|-?[1-9]\d*|0|true|false')
        AND NOT regexp_matches(#0, ',\s*[\]}}]|(?i)[:,\[]\s*-?(nan|inf)') THEN #1 ->> '$'
        WHEN {is_possible} THEN {python} END"""

    def extract(document: Expression) -> Expression:
        found = render(f"TRY(json_extract(#0, {quote_string(path)}))", "string", document)
        return render(template, "string", document, found)

    return bind(text, extract)


@register("get_json_object", "string 'string'")
def _build_get_json_object(text: Expression, path: Expression) -> Expression:
    return extract_json(text, _parse_path(str(path.constant)), ignores_case=False)


validate_literal("get_json_object", 1, _parse_path)
