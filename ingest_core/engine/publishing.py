"""Keep what is said of a table current: its properties, and its entry in a catalog."""

from ingest_core.options import Options
from ingest_core.sinks.delta import DeltaSink


def publish(options: Options) -> None:
    if not (options.table_properties or options.glue_table):
        return
    sink = DeltaSink(options.open_state(options.table), options.name, ())
    sink.refresh()
    if sink.id is None:
        return
    sink.set_properties(dict(options.table_properties))
    if options.glue_table:
        from ingest_core.sinks.glue import register

        register(options, sink.store, sink.schema, sink.table.metadata().partition_columns)
