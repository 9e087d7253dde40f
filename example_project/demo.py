"""Load the drifting feed step by step, in a temporary folder, and show the table."""

import math
import tempfile
from pathlib import Path

from deltalake import DeltaTable
from feed import land_next

from ingest_core import Stream


def show(table: Path) -> None:
    rows = DeltaTable(table).to_pyarrow_table(engine="datafusion").to_pylist()
    rows.sort(key=lambda row: row["id"] or math.inf)
    names = ["id", "city", "quantity", "amount", "coupon", "_rescued_data"]
    for cells in [names, *([row[name] for name in names] for row in rows)]:
        print("".join(f"{'-' if cell is None else cell!s:<10}" for cell in cells).rstrip())


with tempfile.TemporaryDirectory() as folder:
    landing, table = Path(folder, "landing"), Path(folder, "orders")
    orders = Stream(landing, table, format="json", infer_column_types=True)

    for title, lands in [
        ("1. A first load", True),
        ("2. Nothing new", False),
        ("3. A file with a new column", True),
        ("4. A file with a wrong type and a broken line", True),
    ]:
        if lands:
            land_next(landing)
        print(f"{title}\n{orders.run()}\n")
    show(table)
