from datetime import date, datetime

import pyarrow as pa
import pytest

from ingest_core import FunctionError


def test_append_of_a_number_that_its_target_would_truncate_is_refused(local):
    stream = local.stream(
        foreach_batch=lambda rows, batch: batch.append(local.table, rows),
        infer_column_types=True,
        schema_evolution_mode="addNewColumnsWithTypeWidening",
    )
    local.land("a.json", [{"weight": 1}])
    stream.run()
    local.land("b.json", [{"weight": 2.5}])

    with pytest.raises(FunctionError, match=r"Column weight of .* is int64"):
        stream.run()

    assert local.column("weight") == [1]


@pytest.mark.parametrize(
    ("first", "second", "path"),
    [
        ({"n": 1}, {"n": 2.5}, "v.n"),
        ([1], [2.5], "v.element"),
        (date(2026, 1, 1), datetime(2026, 1, 1, 5), "v"),
        (1, 2**40, None),
        (pa.scalar(1, pa.int32()), 2**40, "fails"),
        (date(2026, 1, 1), datetime(2026, 1, 2), None),
    ],
)
def test_append_truncates_no_nested_number_and_no_time(local, first, second, path):
    def run(value):
        local.land(f"{len(local.keys('in'))}.json", [{"id": 1}])
        local.run(
            foreach_batch=lambda _, batch: batch.append(local.table, pa.table({"v": [value]}))
        )

    run(first)
    if path:
        with pytest.raises(FunctionError, match=None if path == "fails" else f"Column {path} of"):
            run(second)
    else:
        run(second)

    assert local.read().num_rows == (1 if path else 2)
