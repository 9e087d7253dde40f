"""LIKE and the regular expression functions."""

from ingest_core.queries.expressions import (
    Expression,
    build_literal,
    propagate_nulls,
    quote_string,
    render,
    require_result,
)
from ingest_core.queries.functions.registry import call, register, validate_literal
from ingest_core.queries.java_regex import LINE_TERMINATORS, parse_replacement, translate_regex
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.types import Array, Type


@register("like", "string string 'string'")
def _build_like(text: Expression, pattern: Expression, escape: Expression) -> Expression:
    character = f"\\x{{{ord(str(escape.constant)[:1] or '\\'):x}}}"
    is_valid = f"regexp_full_match(#1, '([^{character}]|{character}[%_{character}])*')"
    template = (
        f"#0 LIKE if(NOT {is_valid}, error('Invalid escape in a LIKE pattern'), #1) ESCAPE #2"
    )
    return render(template, "boolean", text, pattern, escape)


@register("ilike", "string string 'string'")
def _build_ilike(text: Expression, pattern: Expression, escape: Expression) -> Expression:
    return call("like", call("lower", text), call("lower", pattern), escape)


def _render_regex(
    native: str | None,
    python: str,
    type_: Type,
    text: Expression,
    pattern: Expression,
    *rest: Expression,
) -> Expression:
    """Use the template `native`, which takes RE2's pattern, wherever RE2 agrees with Java."""
    regex = translate_regex(str(pattern.constant))
    template = python
    if native and regex.re2:
        template = native.replace("#1", quote_string(regex.re2), 1)
        if regex.has_end_anchor:
            is_terminated = f"contains('{LINE_TERMINATORS}', right(#0, 1))"
            template = f"CASE WHEN {is_terminated} THEN {python} ELSE {template} END"
    return render(template, type_, text, pattern, *rest)


def _get_group(pattern: Expression, group: Expression | None) -> int:
    index = int(group.constant or 0) if group else 1
    if not 0 <= index <= translate_regex(str(pattern.constant)).python.groups:
        raise QueryFailed(f"The regular expression {pattern.constant!r:.100} has no group {index}")
    return index


@register("rlike regexp regexp_like", "string 'string'")
def _build_match(text: Expression, pattern: Expression) -> Expression:
    python = propagate_nulls("py_extract_match(#0, #1, 0) IS NOT NULL", 1)
    return _render_regex("regexp_matches(#0, #1)", python, "boolean", text, pattern)


@register("regexp_extract", "string 'string'")
@register("regexp_extract", "string 'string' 'integer'")
def _build_extract(
    text: Expression, pattern: Expression, group: Expression | None = None
) -> Expression:
    index = _get_group(pattern, group)
    native = propagate_nulls(f"coalesce(regexp_extract(#0, #1, {index}), '')", 1)
    python = propagate_nulls(f"coalesce(py_extract_match(#0, #1, {index}), '')", 1)
    return _render_regex(native, python, "string", text, pattern)


@register("regexp_extract_all", "string 'string'")
@register("regexp_extract_all", "string 'string' 'integer'")
def _build_extract_all(
    text: Expression, pattern: Expression, group: Expression | None = None
) -> Expression:
    index = _get_group(pattern, group)
    native = f"list_transform(regexp_extract_all(#0, #1, {index}), lambda m: coalesce(m, ''))"
    python = f"py_extract_matches(#0, #1, {index})"
    return _render_regex(native, python, Array("string"), text, pattern)


@register("regexp_substr", "string 'string'")
def _build_substr(text: Expression, pattern: Expression) -> Expression:
    return render("nullif(#0, '')", "string", _build_extract(text, pattern, build_literal(0)))


@register("regexp_count", "string 'string'")
def _build_count(text: Expression, pattern: Expression) -> Expression:
    return call("size", _build_extract_all(text, pattern, build_literal(0)))


@register("regexp_replace", "string 'string' string")
def _build_replace(text: Expression, pattern: Expression, replacement: Expression) -> Expression:
    native, group_count = None, translate_regex(str(pattern.constant)).python.groups
    if isinstance(replacement.constant, str) and group_count < 10:
        parts = parse_replacement(replacement.constant, group_count)
        if parts is not None:
            rewrite = (f"\\{p}" if isinstance(p, int) else p.replace("\\", "\\\\") for p in parts)
            native = f"regexp_replace(#0, #1, {quote_string(''.join(rewrite))}, 'g')"
    message = "Invalid group reference or escape in the replacement of regexp_replace"
    python = require_result("py_replace_matches(#0, #1, #2)", message, 3)
    return _render_regex(native, python, "string", text, pattern, replacement)


@register("split", "string 'string'")
@register("split", "string 'string' integer")
def _build_split(
    text: Expression, pattern: Expression, limit: Expression | None = None
) -> Expression:
    limit = limit or build_literal(-1)
    native = "string_split_regex(#0, #1)" if limit.constant == -1 else None
    return _render_regex(native, "py_split(#0, #1, #2)", Array("string"), text, pattern, limit)


validate_literal(
    "rlike regexp regexp_like regexp_extract regexp_extract_all regexp_substr regexp_count "
    "regexp_replace split",
    1,
    translate_regex,
)
