"""String, hash and encoding functions."""

import re
from functools import partial

from ingest_core.queries.casts import cast
from ingest_core.queries.coercion import unify
from ingest_core.queries.expressions import (
    Expression,
    build_literal,
    get_category,
    propagate_nulls,
    render,
    require_result,
)
from ingest_core.queries.functions.registry import (
    build_literal_error,
    call,
    define,
    register,
    validate_literal,
)
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.types import Array

# DuckDB maps case one code point at a time, so it cannot turn ß into SS.
_CHANGE_CASE = "CASE WHEN strlen(#0) = length(#0) THEN {0}(#0) ELSE py_{0}(#0) END"
define("upper ucase", "string", "string", _CHANGE_CASE.format("upper"))
define("lower lcase", "string", "string", _CHANGE_CASE.format("lower"))
define("initcap", "string", "string", "py_capitalize_words(#0)")
define("length len char_length character_length", "string", "integer", "length(#0)")
define("length len char_length character_length", "binary", "integer", "octet_length(#0)")
define("octet_length", "string", "integer", "strlen(#0)")
define("octet_length", "binary", "integer", "octet_length(#0)")
define("bit_length", "string", "integer", "strlen(#0) * 8")
define("ascii", "string", "integer", "ascii(#0)")
define("chr", "long", "string", "CASE WHEN #0 < 0 THEN '' ELSE chr((#0 % 256)::INTEGER) END")
define("reverse", "string", "string", "py_reverse(#0)")
define("repeat", "string integer", "string", "repeat(#0, #1)")
define("space", "integer", "string", "repeat(' ', #0)")

for _name in ("trim", "ltrim", "rtrim"):
    define(_name, "string", "string", f"{_name}(#0, ' ')")
    define(_name, "string string", "string", f"{_name}(#1, #0)")
define("btrim", "string", "string", "trim(#0, ' ')")
define("btrim", "string string", "string", "trim(#0, #1)")

define("contains", "string string", "boolean", "contains(#0, #1)")
define("startswith", "string string", "boolean", "starts_with(#0, #1)")
define("endswith", "string string", "boolean", "ends_with(#0, #1)")
define("instr", "string string", "integer", "instr(#0, #1)")
define("locate charindex", "string string", "integer", "instr(#1, #0)")
define(
    "locate charindex",
    "string string integer",
    "integer",
    """CASE WHEN #2 IS NULL THEN 0 WHEN #0 IS NULL OR #1 IS NULL THEN NULL WHEN #2 < 1 THEN 0
    WHEN #0 = '' THEN 1 ELSE coalesce(nullif(instr(substring(#1, #2), #0), 0) + #2 - 1, 0) END""",
)
define("levenshtein", "string string", "integer", "py_count_edits(#0, #1)")
define("replace", "string string", "string", "replace(#0, #1, '')")
define("replace", "string string string", "string", "replace(#0, #1, #2)")
define("translate", "string string string", "string", "translate(#0, #1, #2)")
define("substring_index", "string string integer", "string", "py_cut_at_delimiter(#0, #1, #2)")
define(
    "split_part",
    "string string integer",
    "string",
    propagate_nulls(
        """CASE WHEN #2 = 0 THEN error('The index of split_part is 0')
        WHEN #1 = '' THEN if(abs(#2) = 1, #0, '') ELSE split_part(#0, #1, #2) END""",
        3,
    ),
)

# The 1-based start may lie before the string, and those positions count towards the length.
_START = "CASE WHEN #1 < 0 THEN length(#0) + #1 + 1 ELSE greatest(#1, 1) END"
_SUBSTRING = f"substring(#0, greatest({_START}, 1), greatest(#2 + least({_START} - 1, 0), 0))"
define("substring", "string integer", "string", "substring(#0, if(#1 = 0, 1, #1))")
define("substring", "string integer integer", "string", propagate_nulls(_SUBSTRING, 3))
define("left", "string integer", "string", "left(#0, if(#1 < 0, 0, #1))")
define("right", "string integer", "string", "right(#0, if(#1 < 0, 0, #1))")
for _name in ("lpad", "rpad"):
    define(_name, "string integer", "string", f"{_name}(#0, #1, ' ')")
    _PAD = f"CASE WHEN #2 = '' THEN left(#0, if(#1 < 0, 0, #1)) ELSE {_name}(#0, #1, #2) END"
    define(_name, "string integer string", "string", _PAD)


@register("overlay", "string string integer")
@register("overlay", "string string integer integer")
def _build_overlay(
    text: Expression, insert: Expression, position: Expression, length: Expression | None = None
) -> Expression:
    length = length or build_literal(-1)
    end = render("#0 + if(#1 < 0, length(#2), #1)", "integer", position, length, insert)
    head = call("left", text, render("#0 - 1", "integer", position))
    return call("concat", head, insert, call("substring", text, end))


@register("concat ||", "any...")
def _build_concat(*values: Expression) -> Expression:
    categories = {get_category(value.type) for value in values}
    if categories == {"array"}:
        operands = unify(values)
        template = f"list_concat({', '.join(f'#{index}' for index in range(len(values)))})"
        return render(propagate_nulls(template, len(values)), operands[0].type, *operands)
    if categories & {"array", "struct", "map"}:
        raise QueryFailed("concat is not supported for nested and scalar arguments together")
    type_ = "binary" if categories == {"binary"} else "string"
    return Expression(f"({' || '.join(cast(v, type_).sql for v in values) or "''"})", type_)


@register("concat_ws", "string any...")
def _build_concat_ws(separator: Expression, *values: Expression) -> Expression:
    if any(get_category(value.type) in ("struct", "map") for value in values):
        raise QueryFailed("concat_ws is not supported for a STRUCT or MAP")
    if separator.constant is None and any(isinstance(value.type, Array) for value in values):
        raise QueryFailed(
            "concat_ws is not supported for an ARRAY unless the separator is a literal"
        )
    parts = [
        render(
            "CASE WHEN list_count(#0) > 0 THEN array_to_string(#0, #1) END",
            "string",
            cast(value, Array("string")),
            separator,
        )
        if isinstance(value.type, Array)
        else cast(value, "string")
        for value in values
    ]
    return Expression(
        f"concat_ws({separator.sql}, {', '.join(p.sql for p in parts) or 'NULL'})", "string"
    )


def _parse_format(text: str) -> list[str]:
    parts = re.split(r"(%(?:%|-?(?:[1-9]\d*)?s|0?[1-9]\d*d|d|\.\d+f))", text)
    if any("%" in part for part in parts[::2]):
        raise build_literal_error("format_string pattern", text)
    return parts


@register("format_string printf", "'string' any...")
def _build_format_string(pattern: Expression, *values: Expression) -> Expression:
    parts, remaining = [], list(values)
    for part in _parse_format(str(pattern.constant)):
        if part == "%%" or not part.startswith("%"):
            parts.append(build_literal(part.replace("%%", "%")))
        elif remaining:
            parts.append(_format_value(part, remaining.pop(0)))
        else:
            raise QueryFailed(f"format_string has no argument for {part}")
    return _build_concat(*parts)


def _format_value(specifier: str, value: Expression) -> Expression:
    conversion, digits = specifier[-1], int(re.sub(r"\D", "", specifier) or 0)
    categories = {"s": ("string", "integral", "floating", "boolean"), "d": ("integral",)}
    if get_category(value.type) not in categories.get(conversion, ("floating",)):
        raise QueryFailed(
            f"format_string is not supported for {specifier} and that argument's type"
        )
    if conversion == "f":
        template = f"coalesce(py_format_fixed(#0::DOUBLE, {digits}), left('null', {digits}))"
        return render(template, "string", value)
    if conversion == "d":
        text = render(f"printf('{specifier}', #0)", "string", value)
    else:
        text = cast(value, "string")
    pad = "rpad" if "-" in specifier else "lpad"
    text = render("coalesce(#0, 'null')", "string", text)
    surrogate_pairs = r"length(regexp_replace(#0, '[\x00-\x{ffff}]', '', 'g'))"  # Java counts two
    width = f"greatest(length(#0), {digits} - {surrogate_pairs})::INTEGER"
    return render(f"{pad}(#0, {width}, ' ')", "string", text) if digits else text


validate_literal("format_string printf", 0, _parse_format)
for _type in ("double", "integral", "decimal"):
    define(
        "format_number",
        f"{_type} integer",
        "string",
        f"py_format_number(#0::VARCHAR, #1, {_type == 'double'})",
    )

define("md5", "binary", "string", "md5(#0)")
define("sha sha1", "binary", "string", "sha1(#0)")
define("crc32", "binary", "long", "py_compute_crc32(#0)")
_SHA2 = "CASE WHEN #1 IN (0, 256) THEN sha256(#0) ELSE py_compute_sha2(#0, #1) END"
define("sha2", "binary integer", "string", _SHA2)
define(
    "base64",
    "binary",
    "string",
    r"rtrim(regexp_replace(base64(#0), '.{76}', '\0' || CRLF, 'g'), CRLF)".replace(
        "CRLF", "chr(13) || chr(10)"
    ),
)
define("unbase64", "string", "binary", require_result("py_decode_base64(#0)", "Invalid base64"))
define("hex", "long", "string", "hex(#0)")
define("hex", "binary", "string", "hex(#0)")
define("hex", "string", "string", "hex(#0)")
define("unhex", "string", "binary", "if(regexp_full_match(#0, '[0-9a-fA-F]*'), unhex(#0), NULL)")
define("url_encode", "string", "string", "py_encode_url(#0)")
define("url_decode", "string", "string", require_result("py_decode_url(#0)", "Invalid URL escape"))


def _validate_charset(name: str) -> None:
    if name.lower() != "utf-8":
        raise build_literal_error("charset", name)


def _convert_charset(target: str, value: Expression, charset: Expression) -> Expression:
    _validate_charset(str(charset.constant))
    return cast(value, target)


register("encode", "string 'string'")(partial(_convert_charset, "binary"))
register("decode", "binary 'string'")(partial(_convert_charset, "string"))
