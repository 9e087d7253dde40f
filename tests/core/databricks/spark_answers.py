"""Record Spark's answer to each expression or SELECT in spark_answers.json.

Add a key with the value null, then run `python -m tests.core.databricks.spark_answers` with the
bench group and Java installed. `--all` records every answer again.
"""

import datetime
import decimal
import json
import math
import os
import sys
import time
from functools import cache
from pathlib import Path

from tests.core.databricks.spark_inputs import build_table, get_column_names

ANSWERS = Path(__file__).with_suffix(".json")
FAILS = "fails"
# Apache Spark lacks this Databricks syntax, so it is given the documented equivalent.
EQUIVALENTS = {
    "iff(booleans, 1, 2.5)": "if(booleans, 1, 2.5)",
    "charindex(needles, texts)": "locate(needles, texts)",
    "json_texts:a": "get_json_object(json_texts, '$.a')",
    "json_texts:A.b[0]": "get_json_object(json_texts, '$.a.b[0]')",
    "getdate() > ts": "now() > ts",
}


def encode_value(value):
    """Convert a Spark or Arrow value to JSON that preserves NaN, -0.0 and exact decimals."""
    match value:
        case dict():
            return [encode_value(item) for item in value.items()]
        case tuple() if hasattr(value, "asDict"):
            return encode_value(value.asDict())
        case list() | tuple():
            return [encode_value(item) for item in value]
        case float() if not math.isfinite(value):
            return str(value)
        case datetime.datetime():
            return str(value.replace(tzinfo=None))
        case bytes() | bytearray():
            return value.hex()
        case decimal.Decimal():
            text = format(value, "f")
            return text.rstrip("0").rstrip(".") if "." in text else text
        case datetime.date() | datetime.timedelta():
            return str(value)
    return value


def record_answers(answers, should_record_all):
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.sql import Column, SparkSession
    from pyspark.sql.pandas.types import from_arrow_schema

    settings = {"spark.ui.enabled": False, "spark.sql.session.timeZone": "UTC"}
    settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    settings |= {"spark.sql.shuffle.partitions": 1}
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    java, parser = spark._jvm.org.apache.spark.sql, spark._jsparkSession.sessionState().sqlParser()

    @cache
    def get_frame(column_names):
        table = build_table(column_names)
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        return spark.createDataFrame(table, schema)

    def evaluate(sql):
        frame = get_frame(get_column_names(sql))
        if sql.startswith(("SELECT", "WITH")):
            frame.createOrReplaceTempView("batch")
            result = spark.sql(sql)
            return [result.schema.simpleString(), encode_value(result.collect())]
        # TryEval gives null for a row that raises an error, so one query answers every row.
        guarded = java.catalyst.expressions.TryEval(parser.parseExpression(f"array({sql})"))
        result = frame.select(Column(java.classic.ExpressionUtils.column(guarded)))
        values = [FAILS if row[0] is None else encode_value(row[0][0]) for row in result.collect()]
        return [result.schema[0].dataType.elementType.simpleString(), values]

    for sql, answer in answers.items():
        if answer is None or should_record_all:
            try:
                answers[sql] = evaluate(EQUIVALENTS.get(sql, sql))
            except PySparkException, Py4JJavaError:
                answers[sql] = FAILS
            except (ValueError, OverflowError) as error:
                print(f"Python cannot represent the result of {sql}: {error}")


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"  # PySpark converts timestamps to the local time zone
    time.tzset()
    recorded = json.loads(ANSWERS.read_text())
    record_answers(recorded, "--all" in sys.argv)
    lines = (
        f"{json.dumps(sql)}: {json.dumps(answer, separators=(',', ':'), default=str)}"
        for sql, answer in recorded.items()
    )
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
