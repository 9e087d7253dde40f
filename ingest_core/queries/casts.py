"""CAST and TRY_CAST with the semantics of Spark's ANSI mode."""

from functools import partial

from ingest_core.queries.expressions import (
    DAY_INTERVAL,
    INTERVAL,
    Expression,
    bind,
    build_literal,
    build_null,
    describe_type,
    get_category,
    get_duckdb_type,
    get_field,
    map_elements,
    propagate_nulls,
    quote_identifier,
    render,
    require_result,
)
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.merge import can_widen
from ingest_core.schema.types import VOID, Array, Field, Map, Struct, Type, precision_and_scale

_BLANKS = r"[\x00-\x20\x7f]*"
_NATIVE = "CAST(#0 AS TARGET)"
_CHECKED = "TRY_CAST(#0 AS TARGET)"
_VIA_TEXT = "CAST(CAST(#0 AS VARCHAR) AS TARGET)"  # DuckDB's direct cast rounds twice
# The common spellings stay in DuckDB. The others go to Python, which has Spark's grammar.
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_TIMESTAMP = _ISO_DATE + r"([ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?Z?)?"
_TEXT_TO_DECIMAL = r"""TRY_CAST(CASE WHEN regexp_full_match(#0, '-?\d{1,18}(\.\d{1,18})?') THEN #0
    ELSE py_round_decimal(#0, SCALE, false) END AS TARGET)"""
_TEXT_TO_TIMESTAMP = f"""CASE WHEN regexp_full_match(#0, '{_ISO_TIMESTAMP}')
    THEN TRY_CAST(#0 AS TIMESTAMP) ELSE make_timestamp(py_parse_timestamp(#0, IS_ZONED)) END"""
EPOCH_SECONDS = "epoch_us(date_trunc('second', #0)) // 1000000"

# By source and target category. Each template gives null for a value that does not convert.
FALLIBLE_CASTS = {
    ("string", "integral"): rf"""TRY_CAST(CASE WHEN regexp_full_match(#0, '-?\d+') THEN #0
        ELSE regexp_extract(#0, '^{_BLANKS}([+-]?\d+){_BLANKS}$', 1) END AS TARGET)""",
    ("string", "floating"): r"""TRY_CAST(CASE WHEN regexp_full_match(#0, '-?\d{1,30}(\.\d+)?')
        THEN #0 ELSE py_normalize_float(#0) END AS TARGET)""",
    ("string", "decimal"): _TEXT_TO_DECIMAL,
    ("string", "boolean"): f"""CASE
        WHEN regexp_full_match(lower(#0), '{_BLANKS}(t|true|y|yes|1){_BLANKS}') THEN true
        WHEN regexp_full_match(lower(#0), '{_BLANKS}(f|false|n|no|0){_BLANKS}') THEN false END""",
    ("string", "date"): f"""TRY_CAST(CASE WHEN regexp_full_match(#0, '{_ISO_DATE}([ T].*)?')
        THEN left(#0, 10) ELSE py_normalize_date(#0) END AS DATE)""",
    ("string", "timestamp"): _TEXT_TO_TIMESTAMP,
    ("string", "timestamp_ntz"): _TEXT_TO_TIMESTAMP,
    ("binary", "string"): "TRY(decode(#0))",
    ("integral", "integral"): _CHECKED,
    ("integral", "decimal"): _CHECKED,
    ("floating", "integral"): "TRY_CAST(trunc(#0) AS TARGET)",
    ("floating", "timestamp"): "make_timestamp(TRY_CAST(trunc(#0::DOUBLE * 1e6) AS BIGINT))",
    ("decimal", "integral"): "TRY_CAST(trunc(#0) AS TARGET)",
    ("decimal", "decimal"): _CHECKED,
    ("boolean", "decimal"): "TRY_CAST(#0::INTEGER AS TARGET)",
    ("timestamp", "integral"): f"TRY_CAST({EPOCH_SECONDS} AS TARGET)",
    (INTERVAL, "integral"): "TRY_CAST(#0 // 1000000 AS TARGET)",
    (DAY_INTERVAL, "integral"): _CHECKED,
}
TOTAL_CASTS = {
    ("string", "binary"): "encode(#0)",
    ("integral", "string"): _NATIVE,
    ("integral", "floating"): _NATIVE,
    ("integral", "boolean"): "#0 <> 0",
    ("integral", "timestamp"): "make_timestamp(#0::BIGINT * 1000000)",
    ("floating", "string"): """CASE WHEN NOT IS_SINGLE AND abs(#0) >= 1e-3 AND abs(#0) < 1e7
        THEN #0::VARCHAR ELSE py_format_float(#0, IS_SINGLE) END""",
    ("floating", "floating"): "coalesce(TRY_CAST(#0 AS TARGET), (#0 * 'inf'::DOUBLE)::TARGET)",
    ("floating", "boolean"): "#0 <> 0",
    ("decimal", "string"): r"regexp_replace(#0::VARCHAR, '^(-?)\.', '\10.')",
    ("decimal", "floating"): _VIA_TEXT,
    ("decimal", "boolean"): "#0 <> 0",
    ("decimal", "timestamp"): "make_timestamp(trunc(#0 * 1000000::DECIMAL(38, 0))::BIGINT)",
    ("boolean", "string"): _NATIVE,
    ("boolean", "integral"): _NATIVE,
    ("boolean", "floating"): _NATIVE,
    ("date", "string"): _NATIVE,
    ("date", "timestamp"): _NATIVE,
    ("date", "timestamp_ntz"): _NATIVE,
    ("timestamp", "string"): _NATIVE,
    ("timestamp", "date"): _NATIVE,
    ("timestamp", "timestamp_ntz"): "#0",
    ("timestamp", "floating"): "CAST(epoch_us(#0)::DOUBLE / 1e6 AS TARGET)",
    ("timestamp_ntz", "string"): _NATIVE,
    ("timestamp_ntz", "date"): _NATIVE,
    ("timestamp_ntz", "timestamp"): "#0",
}


def cast(value: Expression, target: Type, is_try: bool = False) -> Expression:
    """Raises `QueryFailed` for a pair of types that has no translation."""
    if value.type == target:
        return value
    if value.type == VOID:
        return build_null(target)
    if not isinstance(value.type, str):
        return bind(value, partial(_cast_nested, target=target, is_try=is_try))
    pair = get_category(value.type), get_category(target)
    if pair in (("floating", "decimal"), ("timestamp", "decimal")):
        text = """CASE WHEN abs(#0) < 1e15 THEN #0::VARCHAR
            WHEN isfinite(#0) THEN py_format_float(#0, false) END"""
        return cast(render(text, "string", cast(value, "double")), target, is_try)
    if (template := get_cast_template(pair)) is None:
        raise _build_cast_error(value.type, target)
    template = (
        template.replace("TARGET", get_duckdb_type(target))
        .replace("SCALE", str((precision_and_scale(target) or (0, 0))[1]))
        .replace("IS_SINGLE", str(value.type == "float"))
        .replace("IS_ZONED", str(target == "timestamp"))
    )
    if pair in FALLIBLE_CASTS and not is_try:
        if template.startswith("TRY_CAST(#0 AS") and _is_widening(value.type, target):
            return render(template, target, value)
        source = describe_type(value.type)
        template = require_result(template, f"A {source} cannot be cast to {describe_type(target)}")
    return render(template, target, value)


def get_cast_template(pair: tuple[str, str]) -> str | None:
    return FALLIBLE_CASTS.get(pair) or TOTAL_CASTS.get(pair)


def _is_widening(source: Type, target: Type) -> bool:
    return target == "long" or can_widen(source, target)


def _build_cast_error(source: Type, target: Type) -> QueryFailed:
    return QueryFailed(
        f"CAST from {describe_type(source)} to {describe_type(target)} is not supported"
    )


def _cast_nested(value: Expression, target: Type, is_try: bool) -> Expression:
    match value.type, target:
        case _, "string":
            return _format_nested(value)
        case Array(), Array(element):
            return map_elements(value, partial(cast, target=element, is_try=is_try))
        case Map(), Map(key, item):
            keys, values = split_map(value)
            keys, values = cast(keys, Array(key)), cast(values, Array(item), is_try)
            return render("map(#0, #1)", target, keys, values)
        case Struct(sources), Struct(targets) if len(sources) == len(targets):
            members = {
                new.name: cast(get_field(value, old.name), new.type, is_try)
                for old, new in zip(sources, targets, strict=True)
            }
            return render(propagate_nulls("#1", 1), target, value, build_struct(members))
    raise _build_cast_error(value.type, target)


def _format_nested(value: Expression) -> Expression:
    def format_member(member: Expression) -> Expression:
        return render("coalesce(#0, 'null')", "string", cast(member, "string"))

    def format_entry(entry: Expression) -> Expression:
        sides = (format_member(get_field(entry, name)) for name in ("key", "value"))
        return render("#0 || ' -> ' || #1", "string", *sides)

    if isinstance(value.type, Array):
        return join_members(value, map_elements(value, format_member), "[", ", ", "]")
    if isinstance(value.type, Struct):
        members = build_array([format_member(get_field(value, f.name)) for f in value.type.fields])
    else:
        members = map_elements(get_map_entries(value), format_entry)
    return join_members(value, members, "{", ", ", "}")


def join_members(container: Expression, members: Expression, *delimiters: str) -> Expression:
    """Join the non-null `members`. `delimiters` are the prefix, the separator and the suffix."""
    template = propagate_nulls("#2 || coalesce(array_to_string(#1, #3), '') || #4", 1)
    return render(template, "string", container, members, *map(build_literal, delimiters))


def build_array(elements: list[Expression]) -> Expression:
    """The elements must have one type."""
    type_ = Array(elements[0].type if elements else VOID)
    return Expression(f"[{', '.join(e.sql for e in elements)}]::{get_duckdb_type(type_)}", type_)


def build_struct(members: dict[str, Expression]) -> Expression:
    pairs = (f"{quote_identifier(name)} := {member.sql}" for name, member in members.items())
    fields = tuple(Field(name, member.type) for name, member in members.items())
    return Expression(f"struct_pack({', '.join(pairs)})", Struct(fields))


def split_map(value: Expression) -> tuple[Expression, Expression]:
    assert isinstance(value.type, Map)
    keys = render("map_keys(#0)", Array(value.type.key), value)
    return keys, render("map_values(#0)", Array(value.type.value), value)


def get_map_entries(value: Expression) -> Expression:
    assert isinstance(value.type, Map)
    entry = Struct((Field("key", value.type.key), Field("value", value.type.value)))
    return render("map_entries(#0)", Array(entry), value)
