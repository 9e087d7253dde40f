"""Evaluate the keys of spark_answers.json as a stream does, in the format of Spark's answers."""

import re
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pyarrow as pa

from ingest_core import ConfigError
from ingest_core.databricks import stream_of
from ingest_core.engine.functions import function_of
from ingest_core.queries import running
from ingest_core.queries.allowlist import validate_translatable
from ingest_core.queries.functions.logic import format_spark_type
from ingest_core.queries.parsing import QueryFailed, parse
from ingest_core.queries.relational import execute_select
from ingest_core.schema.arrow import from_arrow, struct_from_arrow
from tests.core.databricks.spark_answers import FAILS, encode_value
from tests.core.databricks.spark_inputs import build_table, get_column_names


@contextmanager
def share_connection():
    """Opening a DuckDB database takes longer than most of these queries."""
    connection, create_functions = running.connect(), running.create_functions
    created = set()

    def create_missing_functions(_, sql):
        names = set(re.findall(r"\bpy_\w+", sql)) - created
        created.update(names)
        create_functions(connection, " ".join(names))

    with (
        connection,
        patch.object(running, "connect", connection.cursor),
        patch.object(running, "create_functions", create_missing_functions),
    ):
        yield


def always_fails(answer):
    return answer == FAILS or all(value == FAILS for value in answer[1])


def create_transform(select):
    statement = select.replace(" FROM batch", " FROM STREAM read_files('/in')")
    return function_of(stream_of(f"CREATE STREAMING TABLE delta.`/t` AS {statement}"), "transform")


def evaluate(sql, spark_answer):
    """Return the type and the values, or the error if the query is refused."""
    table = build_table(get_column_names(sql))
    try:
        if sql.startswith(("SELECT", "WITH")):
            return _evaluate_select(sql, table)
        transform = create_transform(f"SELECT {sql} AS v FROM batch")
        type_ = transform(table[:0]).schema.field("v").type
    except (ConfigError, QueryFailed) as error:
        return error
    # Each row that should fail runs alone, and the others run together.
    expected = [FAILS] * len(table) if spark_answer == FAILS else spark_answer[1]
    indices = [index for index, value in enumerate(expected) if value != FAILS]
    values = {}
    with suppress(QueryFailed):
        result = transform(table.take(pa.array(indices, pa.int64())))
        values = dict(zip(indices, encode_value(result["v"].to_pylist()), strict=True))
    for index in set(range(len(table))) - values.keys():
        with suppress(QueryFailed):
            values[index] = encode_value(transform(table[index : index + 1])["v"][0].as_py())
    name = "interval day to second" if pa.types.is_duration(type_) else None
    answers = [values.get(index, FAILS) for index in range(len(table))]
    return [name or format_spark_type(from_arrow(type_)), answers]


def _evaluate_select(sql, table):
    try:
        result = create_transform(sql)(table)
    except ConfigError:  # only cloud_files_state takes a SELECT across rows
        validate_translatable(query := parse(sql))
        result = execute_select(query, {"batch": table})
    return [format_spark_type(struct_from_arrow(result.schema)), encode_value(result.to_pylist())]
