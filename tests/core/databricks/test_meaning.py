"""Every function, operator and cast that a query may use gives Spark's recorded answer."""

import json
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest

from ingest_core import ConfigError, Stream
from ingest_core.queries import casts
from ingest_core.queries.batches import BatchQuery
from ingest_core.queries.functions import registry
from ingest_core.queries.generators import GENERATORS
from ingest_core.queries.parsing import QueryFailed
from ingest_core.schema.arrow import from_arrow
from ingest_core.schema.types import Field, Struct
from tests.core.databricks.spark_answers import ANSWERS, FAILS
from tests.core.databricks.spark_comparison import (
    always_fails,
    create_transform,
    evaluate,
    share_connection,
)
from tests.core.databricks.spark_inputs import COLUMNS, build_table, get_column_names

RECORDED = json.loads(ANSWERS.read_text())
# Spark runs these. Each error must contain the text beside it.
REFUSED = {
    "hash(s)": "hash",
    **{f"SELECT {name}(decimals) AS v FROM batch": name for name in ("sum", "avg", "mean")},
    "get_json_object(json_texts, '$.a[*].b')": "JSON path",
    "get_json_object(json_texts, 'a')": "JSON path",
    "xxhash64(s)": "xxhash64",
    "from_json(j, 't STRING, a STRUCT<b: INT>')": "from_json",
    "from_json(j, 't STRING').t": "from_json",
    "to_number(num, '99')": "to_number",
    "str_to_map('a:1,b:2')": "str_to_map",
    "conv(i, 10, 2)": "conv",
    "regexp_replace(texts, '[[:alpha:]]', '#')": "[[:alpha:]]",
    "regexp_replace(texts, '(', '#')": "regular expression",
    "regexp_extract(texts, '(\\\\w+) (x)?', 3)": "no group 3",
    "regexp_extract(texts, '(?<n>\\\\w)(\\\\w)$', 3)": "no group 3",
    "substring(binaries, 1, 2)": "substring",
    "format_string('%s', ts)": "format_string",
    "printf('%s', ts)": "format_string",
    "floor(decimals, 1)": "floor",
    "ceil(decimals, 1)": "ceil",
    "1 | 2 & 4 ^ 1": "parentheses",
    "date_trunc('decade', timestamps)": "decade",
    "trunc(dates, 'DAY')": "DAY",
    "next_day(dates, 'x')": "'x'",
    "date_format(timestamps, 'YYYY')": "YYYY",
    "date_format(timestamps, 'w')": "'w'",
    "to_date(formatted_dates, 'yyyy-DDD')": "DDD",
    "try_to_timestamp(formatted_dates, 'yyyy-DDD')": "DDD",
    "concat_ws(needles, arr)": "concat_ws",
    "array_join(text_arrays, needles)": "array_join",
    "atan2(doubles, factors)": "atan2",
    "atan2(samples, 3)": "atan2",
} | {
    f"{name}({column})": name
    for name in ("sin", "cos", "tan", "asin", "acos", "atan", "cbrt")
    for column in ("doubles", "samples")
}
# On some rows these raise an error, where Spark wraps an overflow around, produces invalid
# Unicode, or skips an invalid operand because the other is null.
STRICTER = {
    "bigints div decimals",
    "wide_decimals div counts",
    "wide_decimals div decimals",
    "booleans = boolean_texts",
    "texts LIKE '\\\\a%'",
    "texts NOT LIKE '\\\\a%'",
    "regexp_replace(texts, 'l*', '#')",
    "regexp_replace(texts, '', '#')",
    "regexp_extract_all(texts, '(l*)')",
    "regexp_count(texts, '(l*)')",
    "split(texts, '|')",
    "split(texts, 'l*')",
    "CAST(unhex('FF') AS STRING)",
} | {
    f"{column} {operator} 'x'"
    for column in ("dates", "timestamps", "local_timestamps")
    for operator in "=<"
}
# DuckDB's function of the same name, or sqlglot's translation, gives another value.
KNOWN_TRAPS = [
    "CAST(big AS STRING)",
    "CAST(st AS STRING)",
    "dec / 3",
    "exp(1)",
    "months_between(dt, '2020-01-01')",
    "to_date('01/02/75', 'dd/MM/yy')",
    "to_json(named_struct('A', ns, 'b', 1))",
    "typeof(i)",
    "upper('straße')",
    "CAST('1_000' AS DOUBLE)",
    "CAST('2024/01/31' AS DATE)",
    "arr[5]",
    "element_at(arr, 5)",
]


def find_mismatches(keys):
    with share_connection():
        results = {sql: evaluate(sql, RECORDED[sql]) for sql in keys}
    return {sql: result for sql, result in results.items() if not is_expected(sql, result)}


def is_expected(sql, result):
    expected = RECORDED[sql]
    if sql in REFUSED:
        return isinstance(result, Exception) and REFUSED[sql] in str(result)
    if isinstance(result, Exception) or expected == FAILS:
        return always_fails(expected) and (isinstance(result, Exception) or always_fails(result))
    type_, values = expected
    if sql in STRICTER:
        pairs = zip(result[1], values, strict=True)
        values = [FAILS if actual == FAILS else value for actual, value in pairs]
    # As text, 0.0 differs from -0.0 and 1 from true. Delta has no void type.
    return json.dumps(result) == json.dumps([type_.replace("<void>", "<string>"), values])


def test_known_traps_and_a_sample_give_the_answers_of_spark():
    assert find_mismatches([*KNOWN_TRAPS, *list(RECORDED)[::25]]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("part", range(8))
def test_every_expression_gives_the_answer_of_spark(part):
    assert find_mismatches(list(RECORDED)[part::8]) == {}


def compile_expression(sql):
    fields = (Field(name, from_arrow(COLUMNS[name].type)) for name in get_column_names(sql))
    query = BatchQuery(Stream("/in", "/table", transform=f"SELECT {sql} AS v"))
    return query.create_plan(Struct(tuple(fields))).columns


@pytest.mark.slow
def test_every_allowed_function_overload_and_cast_has_a_recorded_answer():
    used = set()
    find_overload, get_cast_template = registry.find_overload, casts.get_cast_template

    def record_overload(name, arguments):
        overload, parameters = find_overload(name, arguments)
        used.update((name, overload))
        return overload, parameters

    with (
        share_connection(),
        patch.object(registry, "find_overload", record_overload),
        patch.object(casts, "get_cast_template", lambda p: used.add(p) or get_cast_template(p)),
    ):
        for sql, answer in RECORDED.items():
            if sql.startswith(("SELECT", "WITH")) and not always_fails(answer):
                evaluate(sql, answer)
                used.update(name for name in GENERATORS if f" {name}(" in sql)
            elif not always_fails(answer):
                with suppress(ConfigError, QueryFailed):
                    compile_expression(sql)

    allowed = {*registry.FUNCTIONS, *GENERATORS, *casts.FALLIBLE_CASTS, *casts.TOTAL_CASTS}
    overloads = [(name, o) for name, each in registry.FUNCTIONS.items() for o in each]
    missing = [*(allowed - used), *((name, o.parameters) for name, o in overloads if o not in used)]
    assert not missing, f"spark_answers.json has no answer for {missing}"


def test_documentation_lists_every_allowed_function():
    page = (Path(__file__).parents[3] / "docs/sql.md").read_text()
    names = [name for name in (*registry.FUNCTIONS, *GENERATORS) if name.isidentifier()]

    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("soundex(s)", "function soundex"),
        ("strftime(ts, '%Y')", "function strftime"),
        ("upper(s, s)", "upper with 2 arguments"),
        ("CAST(s AS VARIANT)", "CAST to VARIANT"),
        ("s COLLATE UTF8_LCASE", "collate"),
        ("date_format(ts, 'GGGG')", "GGGG in the datetime pattern"),
        ("regexp_replace(s, s, '')", "argument 2 of regexp_replace"),
        ("get_json_object(j, '$.a[*]')", "JSON path"),
        ("size(explode(arr))", "explode inside an expression"),
    ],
)
def test_expression_without_a_recorded_answer_is_refused_when_parsed(expression, message):
    with pytest.raises(ConfigError, match=message):
        create_transform(f"SELECT {expression} AS v FROM batch")


def test_each_random_call_is_evaluated_separately():
    transform = create_transform("SELECT rand() - rand() <> 0 AS v FROM batch")

    assert transform(build_table(("i",)))["v"].to_pylist() == [True]
