"""Do an operation by hand, with Polars and deltalake: `operation_peers.py NAME SOURCE TABLE`."""

import sys


def slow_visits(rows):
    import polars as pl

    return (rows if isinstance(rows, pl.LazyFrame) else pl.from_arrow(rows)).filter(
        pl.col("millis") > 50
    )


def append(rows, batch):
    batch.append("table", rows)


def _scan(source):
    import polars as pl

    return pl.scan_ndjson(f"{source}/**/*.json", include_file_paths="_source_file")


def replay(source, table):
    how = {"predicate": f"_source_file LIKE '{source}/%'", "schema_mode": "merge"}
    _scan(source).collect().write_delta(table, mode="overwrite", delta_write_options=how)


def merge(source, table):
    latest = _scan(source).sort("millis").unique("visit", keep="last").collect()
    how = {"predicate": "t.visit = s.visit", "source_alias": "s", "target_alias": "t"}
    merger = latest.write_delta(table, mode="merge", delta_merge_options=how)
    merger.when_matched_update_all("s.millis >= t.millis").when_not_matched_insert_all().execute()


def transform(source, table):
    slow_visits(_scan(source)).collect().write_delta(table)


def load(source, table):
    _scan(source).collect().write_delta(table)


def compact(source, table):
    from deltalake import DeltaTable

    DeltaTable(table).optimize.compact()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
