import itertools
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from ingest_core import TableError, UnknownFieldException
from ingest_core.sinks.delta import DeltaSink
from tests.support import runner
from tests.support.zones import ids

WIDENING = {"schema_evolution_mode": "addNewColumnsWithTypeWidening", "infer_column_types": True}


@pytest.mark.parametrize(
    ("old", "new", "type_"),
    [
        (pa.array([1], pa.int8()), pa.array([2**40]), "long"),
        (pa.array([1], pa.int32()), pa.array([0.5]), "double"),
        (pa.array([1], pa.int32()), pa.array([Decimal("100.25")]), "decimal(12,2)"),
        (pa.array([0.1], pa.float32()), pa.array([0.1]), "double"),
        (pa.array([Decimal("10.5")]), pa.array([Decimal("0.25")]), "decimal(4,2)"),
        (pa.array([date(2026, 3, 4)]), pa.array([datetime(2026, 3, 4, 5)]), "timestamp_ntz"),
    ],
)
def test_column_takes_the_wider_type_of_a_later_file(local, old, new, type_):
    local.land("a.parquet", pa.table({"v": old}))
    local.run(**WIDENING)
    local.land("b.parquet", pa.table({"v": new}))

    result = local.run(**WIDENING)

    assert (local.types()["v"], result.widened_columns, result.rescued_rows) == (type_, ["v"], 0)
    first = datetime(2026, 3, 4) if type_ == "timestamp_ntz" else old[0].as_py()
    assert local.column("v") == [first, new[0].as_py()]


def test_text_widens_nested_and_partitioned_columns_in_one_commit(zone):
    options = WIDENING | {"partition_by": "p", "schema_hints": "hinted BIGINT"}
    zone.land("a.json", [{"p": "a b%/", "v": 2**62, "o": [{"n": 1}], "hinted": 1}, {"p": None}])
    zone.run(**options)
    before, version = zone.read().sort_by("p"), zone.delta().version()
    zone.land(
        "b.json", [{"p": "z", "v": 1.5, "o": [{"n": 10**24}], "hinted": 1.5}, {"p": "z", "v": "x"}]
    )

    with pytest.raises(UnknownFieldException, match=r"NEW_TYPE.*v DECIMAL\(21,1\)") as change:
        zone.stream(**options).run(restart=False)
    zone.run(**options)

    assert change.value.widened == ("v", "o.element.n")
    assert zone.delta().version() == version + 2
    after = zone.read().sort_by("p").to_pylist()
    assert [after[0], after[3]] == before.to_pylist()
    assert (after[1]["v"], after[1]["o"]) == (Decimal("1.5"), [{"n": 10**24}])
    assert zone.rescued()[2:] == [{"hinted": 1.5}, {"v": "x"}]


def test_long_does_not_become_a_double(local):
    local.land("a.parquet", pa.table({"v": [1]}))
    local.run(**WIDENING)
    local.land("b.parquet", pa.table({"v": [1.5]}))
    local.run(**WIDENING)

    assert (local.types(), local.rescued()) == ({"v": "long"}, [None, {"v": 1.5}])


def needing_a_rewrite(zone):
    for n in range(3):
        zone.land(f"{n}.json", ids(n))
    stream = zone.stream(**WIDENING, max_files_per_trigger=2)
    stream.run()
    zone.land("x.json", ids(3.5))
    return stream


@pytest.mark.slow
def test_kill_at_every_step_of_a_rewrite_loses_nothing(local):
    for step in itertools.count():
        here = local.fresh()
        stream = needing_a_rewrite(here)

        survived = runner.finish(runner.release(runner.start(stream, die_at=step)))
        assert here.column("id")[:3] == [0, 1, 2], step
        stream.run()

        assert here.column("id") == [0, 1, 2, 3.5], step
        if survived:
            assert step > 10
            break


def test_what_other_writers_commit_during_a_rewrite_is_kept(local, monkeypatch):
    stream = needing_a_rewrite(local)
    replace = DeltaSink.replace
    others = [
        lambda: write_deltalake(
            local.table, pa.table({"id": [7]}), mode="append", schema_mode="merge"
        ),
        lambda: local.delta().delete("id = 1"),
        lambda: write_deltalake(
            local.table, pa.table({"id": [8], "w": ["x"]}), mode="append", schema_mode="merge"
        ),
        lambda: local.delta().optimize.compact(),
    ]

    def late(sink, *arguments):
        if others:
            others.pop(0)()
        return replace(sink, *arguments)

    monkeypatch.setattr(DeltaSink, "replace", late)
    stream.run()

    assert sorted(local.column("id")) == [0, 2, 3.5, 7, 8]
    assert list(filter(None, local.column("w"))) == ["x"]


def test_rows_that_land_just_after_a_rewrite_lists_the_files_are_kept(local, monkeypatch):
    stream = needing_a_rewrite(local)
    live_files = DeltaSink.live_files
    others = [
        lambda: local.delta().delete("id = 1"),  # so that the second try has files to discard
        lambda: write_deltalake(
            local.table, pa.table({"id": [7]}), mode="append", schema_mode="merge"
        ),
    ]

    def overtaken(sink):
        files = live_files(sink)
        if others:
            others.pop(0)()
        return files

    monkeypatch.setattr(DeltaSink, "live_files", overtaken)
    stream.run()

    assert sorted(local.column("id")) == [0, 2, 3.5, 7]


def test_rewrite_whose_answer_is_lost_keeps_its_files(local, monkeypatch):
    stream, replace = needing_a_rewrite(local), DeltaSink.replace
    monkeypatch.setattr(DeltaSink, "replace", lambda *arguments: not replace(*arguments))
    stream.run()

    assert local.column("id") == [0, 1, 2, 3.5]


def test_stream_that_has_read_under_the_old_type_reads_again(local):
    stream = needing_a_rewrite(local)
    for n in (10, 11):
        local.write(f"other/{n}.json", b'{"id": %d}' % n)

    def widen(event):
        if getattr(event, "batch", None) == 1:
            stream.run()

    other = local.stream(source=f"{local.root}/other", name="other", max_files_per_trigger=1)
    other.run(on_event=widen)

    assert sorted(local.column("id")) == [0, 1, 2, 3.5, 10, 11]


@pytest.mark.parametrize("round_", range(2))
@pytest.mark.slow
def test_racing_runs_widen_once(zone, round_):
    stream = needing_a_rewrite(zone)
    processes = [runner.start(stream, workers) for workers in (1, 1, 2)]
    for process in list(map(runner.release, processes)):
        runner.finish(process)

    assert zone.column("id") == [0, 1, 2, 3.5]


def test_table_that_cannot_be_rewritten_is_refused_and_nothing_changes(local):
    stream = needing_a_rewrite(local)
    DeltaTable(local.table).alter.set_table_properties({"delta.appendOnly": "true"})

    with pytest.raises(TableError, match="is append-only"):
        stream.run()

    assert len(stream.schema_history().versions) == 1
    assert local.run().rescued_rows == 1


def test_rewrite_never_brings_back_rows_that_a_deletion_vector_hides(local):
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(local.table, pa.table({"id": [1, 2]}), configuration=settings)
    log = "table/_delta_log/00000000000000000000.json"
    actions = list(map(json.loads, local.content(log).splitlines()))
    # deltalake writes no vectors. Only the log is read, so this one's file need not exist.
    vector = {"storageType": "p", "pathOrInlineDv": "file:///dv", "sizeInBytes": 1, "offset": 1}
    next(a["add"] for a in actions if "add" in a)["deletionVector"] = vector | {"cardinality": 1}
    local.write(log, "\n".join(map(json.dumps, actions)).encode())
    local.land("a.json", ids(1.5))

    with pytest.raises(TableError, match="has deletion vectors"):
        local.run(**WIDENING)

    assert local.delta().version() == 0
