"""Date and timestamp functions. The session time zone is UTC."""

from collections.abc import Mapping
from functools import partial

from ingest_core.queries.casts import EPOCH_SECONDS, cast
from ingest_core.queries.coercion import DATETIME, NUMERIC, convert_to_microseconds
from ingest_core.queries.datetime_patterns import compile_formatter, compile_parser
from ingest_core.queries.expressions import (
    DAY_INTERVAL,
    INTERVAL,
    MICROSECONDS_PER_DAY,
    MONTH_INTERVAL,
    Expression,
    bind,
    build_literal,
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
from ingest_core.schema.types import decimal

MONTHS_PER_UNIT = {"year": 12, "quarter": 3, "month": 1}
MICROSECONDS_PER_UNIT = {
    "week": 7 * MICROSECONDS_PER_DAY,
    "day": MICROSECONDS_PER_DAY,
    "hour": 3_600_000_000,
    "minute": 60_000_000,
    "second": 1_000_000,
    "millisecond": 1_000,
    "microsecond": 1,
}
_DEFAULT_PATTERN = build_literal("yyyy-MM-dd HH:mm:ss")
_UNITS = {unit: unit for unit in (*MONTHS_PER_UNIT, *MICROSECONDS_PER_UNIT)}
_DATE_UNITS = {unit: unit for unit in (*MONTHS_PER_UNIT, "week")}
_DATE_UNITS |= {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month"}
_TRUNCATION_UNITS = _UNITS | _DATE_UNITS | {"dd": "day"}
_WEEKDAYS = {
    name[:length]: str(index)
    for index, name in enumerate(
        ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"), 1
    )
    for length in (2, 3, None)
}
_FIELDS = {
    name: f"{function}(#0)"
    for function, names in {
        "year": "year y years yr yrs",
        "isoyear": "yearofweek",
        "quarter": "quarter qtr",
        "month": "month mon mons months",
        "week": "week w weeks",
        "day": "day d days",
        "1 + dayofweek": "dayofweek dow",
        "isodow": "dayofweek_iso dow_iso",
        "dayofyear": "doy",
        "hour": "hour h hours hr hrs",
        "minute": "minute m min mins minutes",
        "microsecond": "second s sec seconds secs",
    }.items()
    for name in names.split()
}


def _look_up(choices: Mapping[str, str], name: object) -> str:
    if (found := choices.get(str(name).lower())) is None:
        raise build_literal_error("datetime unit", name)
    return found


for _name in ("year", "quarter", "month", "day", "dayofmonth", "dayofyear", "weekofyear"):
    define(_name, "date", "integer", f"{_name}(#0)")
for _name in ("hour", "minute", "second"):
    define(_name, "timestamp", "integer", f"{_name}(#0)")
define("dayofweek", "date", "integer", "dayofweek(#0) + 1")
define("weekday", "date", "integer", "isodow(#0) - 1")
define("dayname", "date", "string", "strftime(#0, '%a')")
define("monthname", "date", "string", "strftime(#0, '%b')")
define("last_day", "date", "date", "last_day(#0)")
define("current_timestamp now getdate", "", "timestamp", "make_timestamp(epoch_us(now()))")
define("current_date", "", "date", "make_timestamp(epoch_us(now()))")
define("current_timezone", "", "string", "'UTC'")
define("make_date", "integer integer integer", "date", "make_date(#0, #1, #2)")
define("unix_date", "exact_date", "integer", "#0 - DATE '1970-01-01'")
define("date_from_unix_date", "integer", "date", "DATE '1970-01-01' + #0")
define("unix_seconds", "timestamp", "long", EPOCH_SECONDS)
define("unix_millis", "timestamp", "long", "epoch_us(date_trunc('millisecond', #0)) // 1000")
define("unix_micros", "timestamp", "long", "epoch_us(#0)")
define("timestamp_millis", "integral", "timestamp", "make_timestamp(#0::BIGINT * 1000)")
define("timestamp_micros", "integral", "timestamp", "make_timestamp(#0::BIGINT)")
for _type in NUMERIC:
    register("timestamp_seconds", _type)(partial(cast, target="timestamp"))
define("date_add dateadd", "date small_integral", "date", "#0 + #1::INTEGER")
define("date_sub", "date small_integral", "date", "#0 - #1::INTEGER")
define("add_months", "date integer", "date", "#0 + to_months(#1)")
define("datediff date_diff", "date date", "integer", "#0 - #1")
_MONTHS_BETWEEN = "py_count_months(epoch_us(#0), epoch_us(#1), {})"
define("months_between", "timestamp timestamp", "double", _MONTHS_BETWEEN.format("true"))
define("months_between", "timestamp timestamp boolean", "double", _MONTHS_BETWEEN.format("#2"))


@register("make_timestamp", "integer integer integer integer integer any")
def _build_timestamp(*parts: Expression) -> Expression:
    template = """CASE WHEN #3 BETWEEN 0 AND 23 AND #4 BETWEEN 0 AND 59 AND #5 BETWEEN 0 AND 60
        THEN make_date(#0, #1, #2) + to_microseconds(
        ((#3 * 3600 + #4 * 60 + #5::DECIMAL(38, 6)) * 1000000)::BIGINT) END"""
    template = require_result(template, "A field of make_timestamp is out of range", 6)
    return render(template, "timestamp", *parts[:5], cast(parts[5], decimal(16, 6)))


@register("date_part datepart", "'string' timestamp")
def _build_date_part(field: Expression, value: Expression) -> Expression:
    template = _look_up(_FIELDS, field.constant)
    if template.startswith("microsecond"):
        return render(f"({template} * 0.000001)::DECIMAL(8, 6)", decimal(8, 6), value)
    return render(f"({template})::INTEGER", "integer", value)


@register("date_trunc", "'string' timestamp")
def _build_date_trunc(unit: Expression, value: Expression) -> Expression:
    name = _look_up(_TRUNCATION_UNITS, unit.constant)
    return render(f"date_trunc('{name}', #0)::TIMESTAMP", "timestamp", value)


@register("trunc", "date 'string'")
def _build_trunc(value: Expression, unit: Expression) -> Expression:
    return render(f"date_trunc('{_look_up(_DATE_UNITS, unit.constant)}', #0)::DATE", "date", value)


@register("next_day", "date 'string'")
def _build_next_day(value: Expression, weekday: Expression) -> Expression:
    index = _look_up(_WEEKDAYS, weekday.constant)
    return render(f"#0 + (({index} + 6 - isodow(#0)) % 7 + 1)::INTEGER", "date", value)


@register("timestampadd dateadd date_add", "'string' long any")
def _build_timestamp_add(unit: Expression, count: Expression, value: Expression) -> Expression:
    name = _look_up(_UNITS, unit.constant)
    value = value if value.type == "timestamp_ntz" else cast(value, "timestamp")
    if name in MONTHS_PER_UNIT:
        interval = f"to_months((#1 * {MONTHS_PER_UNIT[name]})::INTEGER)"
    else:
        interval = f"to_microseconds(#1 * {MICROSECONDS_PER_UNIT[name]})"
    return render(f"#0 + {interval}", value.type, value, count)


@register("timestampdiff datediff date_diff", "'string' timestamp timestamp")
def _build_timestamp_diff(unit: Expression, start: Expression, end: Expression) -> Expression:
    name = _look_up(_UNITS, unit.constant)
    if name in MICROSECONDS_PER_UNIT:
        template = f"(epoch_us(#1) - epoch_us(#0)) // {MICROSECONDS_PER_UNIT[name]}"
    else:
        template = f"py_count_whole_months(epoch_us(#0), epoch_us(#1)) // {MONTHS_PER_UNIT[name]}"
    return render(template, "long", start, end)


def _add_interval(sign: str, value: Expression, interval: Expression) -> Expression:
    if value.type == "string":
        return cast(_add_interval(sign, cast(value, "timestamp"), interval), "string")
    if interval.type == MONTH_INTERVAL:
        result = render(f"#0 {sign} to_months(#1::INTEGER)", "timestamp", value, interval)
    else:
        microseconds = convert_to_microseconds(interval)
        result = render(f"#0 {sign} to_microseconds(#1)", "timestamp", value, microseconds)
    keeps_type = value.type != "date" or interval.type != INTERVAL
    return cast(result, value.type) if keeps_type else result


def _subtract_timestamps(left: Expression, right: Expression) -> Expression:
    return render("epoch_us(#0) - epoch_us(#1)", INTERVAL, left, right)


for _interval in (INTERVAL, DAY_INTERVAL, MONTH_INTERVAL):
    for _type in DATETIME if _interval == MONTH_INTERVAL else (*DATETIME, "string"):
        register("+", f"{_type} {_interval}")(partial(_add_interval, "+"))
        register("-", f"{_type} {_interval}")(partial(_add_interval, "-"))
    _PRODUCT_TYPE = MONTH_INTERVAL if _interval == MONTH_INTERVAL else INTERVAL
    _PRODUCT = f"#0 * #1 * {MICROSECONDS_PER_DAY if _interval == DAY_INTERVAL else 1}"
    define("*", f"{_interval} integral", _PRODUCT_TYPE, _PRODUCT)
    define("*", f"integral {_interval}", _PRODUCT_TYPE, _PRODUCT)
define("+", "date small_integral", "date", "#0 + #1::INTEGER")
define("-", "date small_integral", "date", "#0 - #1::INTEGER")
define("-", "date date", DAY_INTERVAL, "#0 - #1")
define("+", "small_integral date", "date", "#1 + #0::INTEGER")
register("-", "timestamp timestamp")(_subtract_timestamps)
register("-", "timestamp date")(_subtract_timestamps)
register("+", f"{DAY_INTERVAL} date")(lambda interval, value: call("+", value, interval))


@register("+", f"{DAY_INTERVAL} {INTERVAL}")
@register("+", f"{INTERVAL} {INTERVAL}")
def _add_intervals(*intervals: Expression) -> Expression:
    return render("#0 + #1", INTERVAL, *map(convert_to_microseconds, intervals))


def _shift_zone(is_to_utc: bool, value: Expression, zone: Expression) -> Expression:
    template = f"make_timestamp(py_shift_zone(epoch_us(#0), #1, {is_to_utc}))"
    return render(require_result(template, "Unknown time zone", 2), value.type, value, zone)


register("from_utc_timestamp", "timestamp string")(partial(_shift_zone, False))
register("to_utc_timestamp", "timestamp string")(partial(_shift_zone, True))
register("convert_timezone", "string timestamp_ntz")(lambda zone, t: _shift_zone(False, t, zone))


@register("convert_timezone", "string string timestamp_ntz")
def _build_convert_timezone(
    source: Expression, target: Expression, value: Expression
) -> Expression:
    return _shift_zone(False, _shift_zone(True, value, source), target)


@register("date_format", "timestamp 'string'")
def _build_date_format(value: Expression, pattern: Expression) -> Expression:
    return render(compile_formatter(str(pattern.constant)), "string", value)


@register("from_unixtime", "long")
@register("from_unixtime", "long 'string'")
def _build_from_unixtime(seconds: Expression, pattern: Expression = _DEFAULT_PATTERN) -> Expression:
    return _build_date_format(cast(seconds, "timestamp"), pattern)


def _parse_datetime(
    target: str, is_try: bool, value: Expression, pattern: Expression
) -> Expression:
    if value.type in DATETIME:
        return cast(value, target)
    match, local_time, offset = compile_parser(str(pattern.constant))
    template = local_time if target == "timestamp_ntz" else f"{local_time} - to_minutes({offset})"
    message = f"A STRING does not match the datetime pattern {pattern.constant}"

    def parse_text(text: Expression) -> Expression:
        parsed = render(template, "timestamp", render(match, "match", text))
        return render("#1" if is_try else require_result("#1", message), "timestamp", text, parsed)

    return cast(bind(cast(value, "string"), parse_text), target)


for _name, _type in {
    "date": "date",
    "timestamp": "timestamp",
    "timestamp_ntz": "timestamp_ntz",
}.items():
    for _prefix in ("to_", "try_to_") if _type != "timestamp_ntz" else ("to_",):
        register(_prefix + _name, "any")(partial(cast, target=_type, is_try=_prefix != "to_"))
        register(_prefix + _name, "any 'string'")(partial(_parse_datetime, _type, _prefix != "to_"))
        validate_literal(_prefix + _name, 1, compile_parser)


@register("unix_timestamp to_unix_timestamp", "any")
@register("unix_timestamp to_unix_timestamp", "any 'string'")
def _build_unix_timestamp(value: Expression, pattern: Expression = _DEFAULT_PATTERN) -> Expression:
    return render(
        "epoch_us(#0) // 1000000", "long", _parse_datetime("timestamp", False, value, pattern)
    )


register("unix_timestamp", "")(lambda: _build_unix_timestamp(call("now")))
validate_literal("unix_timestamp to_unix_timestamp", 1, compile_parser)
validate_literal("date_format from_unixtime", 1, compile_formatter)
validate_literal("date_part datepart", 0, partial(_look_up, _FIELDS))
validate_literal("date_trunc", 0, partial(_look_up, _TRUNCATION_UNITS))
validate_literal("timestampadd timestampdiff", 0, partial(_look_up, _UNITS))
validate_literal("trunc", 1, partial(_look_up, _DATE_UNITS))
validate_literal("next_day", 1, partial(_look_up, _WEEKDAYS))
