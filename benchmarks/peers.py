"""Load a folder with another tool: `peers.py TOOL SOURCE SUFFIX OUT PARTITION_BY`.

Each leaves its table at OUT/lake/events. Spark's is plain Parquet, and the others are Delta.
"""

import json
import sys
from pathlib import Path


def with_spark(source, suffix, out, partition_by):
    """A streaming source must be given its schema. `describe_for_spark` has left it in OUT."""
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    schema = StructType.fromJson(json.loads(Path(out, "schema.json").read_text()))
    how = {"header": True, "escape": '"', "recursiveFileLookup": True}
    rows = spark.readStream.load(source, suffix.split(".")[1], schema, **how)
    writer = rows.writeStream.trigger(availableNow=True).partitionBy(*partition_by or ())
    writer.start(f"{out}/lake/events", checkpointLocation=f"{out}/work").awaitTermination()
    spark.stop()


def describe_for_spark(source, suffix, out):
    from pyspark.sql.pandas.types import from_arrow_schema

    first = min(Path(source).rglob(f"*{suffix}"))
    schema = _duckdb_rows(str(first), suffix, {"map_inference_threshold": -1}).schema
    Path(out, "schema.json").write_text(from_arrow_schema(schema).json())


def with_dlt(source, suffix, out, partition_by):
    import dlt
    from dlt.sources import filesystem as files

    found = files.filesystem(
        source, file_glob=f"**/*{suffix}", incremental=dlt.sources.incremental("modification_date")
    )
    # The fastest of dlt's readers for each input.
    if "csv" in suffix:
        large = next(Path(source).rglob(f"*{suffix}")).stat().st_size > 1 << 20
        reader = files.read_csv_duckdb(use_pyarrow=True) if large else files.read_csv()
    elif "parquet" in suffix:
        reader = files.read_parquet(chunksize=100_000, use_pyarrow=True)
    else:
        reader = files.read_jsonl()
    resource = (found | reader).with_name("events")
    resource.max_table_nesting = 0  # one table, as the others make
    resource.apply_hints(columns={name: {"partition": True} for name in partition_by or ()})
    destination = dlt.destinations.filesystem(out)
    pipeline = dlt.pipeline("bench", "work", destination=destination, dataset_name="lake")
    pipeline.run(resource, table_format="delta")


def with_duckdb(source, suffix, out, partition_by):
    from deltalake import write_deltalake

    # Left to itself it takes more than 200 rare keys for a map, and makes one column of them.
    rows = _duckdb_rows(f"{source}/**/*{suffix}", suffix, {"map_inference_threshold": -1})
    write_deltalake(f"{out}/lake/events", rows, partition_by=partition_by)


def _duckdb_rows(pattern, suffix, json_options):
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    if suffix == ".bin":
        rows = database.table_function("read_blob", [pattern])
    elif suffix == ".log":
        plain = {"header": False, "sep": "\x01", "quotechar": "", "auto_detect": False}
        rows = database.read_csv(pattern, columns={"value": "VARCHAR"}, **plain)
    else:
        kind = suffix.split(".")[1]
        rows = getattr(database, f"read_{kind}")(pattern, **json_options if kind == "json" else {})
    return rows.to_arrow_reader()


def with_polars(source, suffix, out, partition_by):
    import polars

    if read := {".avro": polars.read_avro, ".xlsx": polars.read_excel}.get(suffix):
        return _each_file(lambda path: read(path).to_arrow(), source, suffix, out)
    kind = suffix.split(".")[1].replace("json", "ndjson").replace("log", "lines")
    # From its usual 100 rows it would miss rare keys, and drop their values.
    how = {"infer_schema_length": 1_000} if kind == "ndjson" else {}
    rows = getattr(polars, f"scan_{kind}")(f"{source}/**/*{suffix}", **how).collect()
    options = {"partition_by": partition_by}
    return rows.write_delta(f"{out}/lake/events", delta_write_options=options)


def with_pyarrow(source, suffix, out, _):
    import pyarrow.dataset
    from deltalake import write_deltalake

    rows = pyarrow.dataset.dataset(source, format=suffix[1:]).scanner().to_reader()
    write_deltalake(f"{out}/lake/events", rows)


def with_lxml(source, suffix, out, _):
    import pyarrow as pa
    from lxml import etree

    def read(path):
        rows = etree.parse(path).getroot()
        return pa.Table.from_pylist([{cell.tag: cell.text for cell in row} for row in rows])

    _each_file(read, source, suffix, out)


def _each_file(read, source, suffix, out):
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa
    from deltalake import write_deltalake

    with ThreadPoolExecutor(2) as threads:
        tables = list(threads.map(read, Path(source).rglob(f"*{suffix}")))
    write_deltalake(f"{out}/lake/events", pa.concat_tables(tables))


if __name__ == "__main__":
    tool, *arguments, partition_by = sys.argv[1:]
    globals()[f"with_{tool}"](*arguments, [partition_by] if partition_by else None)
