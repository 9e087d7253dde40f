"""A SELECT as a stream's transform. It must make of each row what it would in any other batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from ingest_core.options import METADATA, SOURCE_FILE, Options
from ingest_core.queries.allowlist import validate_translatable
from ingest_core.queries.functions.aggregates import AGGREGATES
from ingest_core.queries.parsing import invalid, parse, unsupported
from ingest_core.queries.plan import Plan
from ingest_core.queries.select_list import check_select_list
from ingest_core.schema.types import Struct, settle

if TYPE_CHECKING:
    import pyarrow as pa

BATCH = "batch"
_ROW_BY_ROW = {"expressions", "from_", "where", "laterals"}
_ACROSS_ROWS = {
    exp.Window: "A window function",
    exp.AggFunc: "An aggregate",
    exp.Group: "GROUP BY",
    exp.Distinct: "DISTINCT",
    exp.Limit: "LIMIT",
    exp.Order: "ORDER BY",
    exp.Join: "A join",
    exp.TableSample: "TABLESAMPLE",
    exp.Pivot: "PIVOT",
}
_OWN_STEP = "Load the rows, and run that on the table"


def refuse_across_rows(query: exp.Expr) -> exp.Select:
    names = {call.name.lower() for call in query.find_all(exp.Anonymous)}
    for kind, what in _ACROSS_ROWS.items():
        if query.find(kind) or (kind is exp.AggFunc and names & AGGREGATES):
            raise invalid(
                f"{what} would see one batch at a time, and so give a wrong result. {_OWN_STEP}. "
                "To keep one row for each key, set merge_keys."
            )
    if not isinstance(query, exp.Select) or len(list(query.find_all(exp.Select))) > 1:
        raise unsupported("A subquery, WITH or UNION", "Write one SELECT list, with any WHERE")
    for clause in {key for key, value in query.args.items() if value} - _ROW_BY_ROW:
        raise unsupported(f"{clause.upper()} in a stream's query", _OWN_STEP)
    return query


class BatchQuery:
    """Its rows keep their file's name, and what was rescued from the columns that it shows."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._query = query = refuse_across_rows(parse(options.transform.name))
        table = query.args["from_"].this if query.args.get("from_") else exp.to_table(BATCH)
        if not (isinstance(table, exp.Table) and table.name.lower() == BATCH):
            raise invalid(f"A transform's query reads FROM {BATCH}, or has no FROM. Correct that.")
        query.from_(table, copy=False)
        for call in list(query.find_all(exp.Anonymous)):
            if call.name.lower() == "input_file_name":
                call.replace(exp.column(SOURCE_FILE))
        validate_translatable(query)
        check_select_list(query, options.own_names)

    def create_plan(self, schema: Struct) -> Plan:
        """Raises `QueryFailed`."""
        options = self._options
        carried = [n for n in options.own_names if n in (options.rescue_column, SOURCE_FILE)]
        hidden = [METADATA] if options.transform.reads_metadata else []
        return Plan(self._query, schema, options.own_names, carried, hidden)

    def __call__(self, rows: pa.Table) -> pa.Table:
        from ingest_core.queries.rescued import execute_with_rescued_data
        from ingest_core.schema.arrow import struct_from_arrow

        plan = self.create_plan(settle(struct_from_arrow(rows.schema)))
        return execute_with_rescued_data(plan, rows, self._options)
