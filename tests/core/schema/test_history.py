import itertools
import json
from datetime import date, datetime

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from ingest_core import ConfigError, TableError, UnknownFieldException
from ingest_core.cli.main import execute
from tests.support import runner
from tests.support.zones import ids

STRICT = {"schema_evolution_mode": "failOnNewColumns", "infer_column_types": True}


def test_history_names_the_file_behind_each_change(local, capsys):
    first = local.land("a.json", ids(1))
    local.run()
    local.land("b.json", ids(2))
    second = local.land("c.json", [{"co\x1bupon": "X"}])
    local.run()

    assert execute(["schema", local.table, "--json"]) == 0
    versions = json.loads(capsys.readouterr().out)["versions"]
    assert [(v["version"], v["caused_by"], v["changes"]) for v in versions] == [
        (0, first, ["+ id STRING"]),
        (1, second, ["+ `co\x1bupon` STRING"]),
    ]
    execute(["schema", local.table])
    assert "+ `co\\x1bupon` STRING" in capsys.readouterr().out


def stopped(zone):
    zone.land("a.json", [{"id": 1, "o": {"k": 1}}])
    zone.run(**STRICT)
    zone.land("b.json", [{"id": 2, "o": {"n": 5}, "my code": 7, "x": 1}])
    with pytest.raises(UnknownFieldException, match="--accept"):
        zone.run(**STRICT)
    return zone.stream(**STRICT)


def test_columns_are_accepted_by_name_or_with_a_type(zone):
    stream = stopped(zone)
    with pytest.raises(ConfigError, match="'y' is not waiting"):
        stream.accept_columns("y")
    with pytest.raises(ConfigError, match="keeps its type"):
        stream.accept_columns("id STRING")

    assert stream.accept_columns("o.n", "my code").waiting.changes == ("+ x BIGINT",)
    with pytest.raises(UnknownFieldException):
        stream.run()
    assert stream.accept_columns("x STRING").waiting is None
    stream.run()

    assert zone.rows()[1] == {"id": 2, "o": {"k": None, "n": 5}, "my code": 7, "x": "1"}


def test_all_that_wait_are_accepted_from_the_shell(local):
    stream = stopped(local)

    assert execute(["schema", local.table, "--accept"]) == 0
    assert (stream.run().rescued_rows, local.column("x")) == (0, [None, 1])


def test_version_is_taken_back_and_its_values_are_rescued(zone):
    options = {"infer_column_types": True, "schema_evolution_mode": "addNewColumnsWithTypeWidening"}
    stream = zone.stream(**options)
    for name, record in (
        ("a", {"id": 1, "o": {"k": 1}}),
        ("b", {"id": 2.5, "o": {"k": "x", "junk": 1}, "junk": "j"}),
        ("c", {"id": 3, "good": True}),
    ):
        zone.land(f"{name}.json", [record])
        stream.run()

    history = stream.revert_schema(1)
    zone.land("d.json", ids(4))
    stream.run()

    assert history.versions[-1].caused_by == "version 1 taken back"
    assert list(zone.types()) == ["id", "o", "good"]
    assert zone.column("id") == [1, None, 3, 4]
    assert zone.rescued()[1] == {"o": {"k": "x", "junk": 1}, "id": 2.5, "junk": "j"}


def test_version_whose_file_was_never_loaded_needs_no_rewrite(local):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", [{"junk": 1}])
    with pytest.raises(UnknownFieldException):
        local.stream().run(restart=False)
    local.remove("in/b.json")
    version = local.delta().version()

    assert execute(["schema", local.table, "--revert", "0"]) == 2
    assert execute(["schema", local.table, "--revert", "1"]) == 0
    assert local.delta().version() == version
    local.land("c.json", ids(2))
    local.run()
    assert local.rows() == [{"id": "1"}, {"id": "2"}]


def test_running_stream_does_not_bring_a_column_back(local):
    local.land("a.json", ids(1))
    local.run()
    for name, record in (("b", {"id": 2, "junk": 1}), ("c", {"id": 3}), ("d", {"id": 4})):
        local.land(f"{name}.json", [record])
    stream = local.stream(max_files_per_trigger=1)

    stream.run(on_event=lambda e: getattr(e, "batch", None) == 2 and stream.revert_schema(1))

    assert (list(local.types()), local.ids()) == (["id"], [1, 2, 3, 4])


def test_column_that_partitions_or_is_constrained_stays(local):
    for n, record in enumerate([{"id": 1}, {"n": 1}]):
        local.land(f"{n}.json", [record])
        local.run()
    local.delta().alter.add_constraint({"any": "n IS NULL OR n <> 'x'"})

    with pytest.raises(TableError, match="constraint"):
        local.stream().revert_schema(1)

    assert len(local.stream().schema_history().versions) == 2


def test_dates_that_were_widened_become_dates_again(local):
    stream = local.stream(schema_evolution_mode="addNewColumnsWithTypeWidening")
    for n, value in enumerate([date(2026, 3, 4), datetime(2026, 3, 4, 5)]):
        local.land(f"{n}.parquet", pa.table({"d": [value]}))
        stream.run()
    local.delta().alter.add_constraint({"set": "d IS NOT NULL"})
    with pytest.raises(TableError, match="constraint"):
        stream.revert_schema(1)
    local.delta().alter.drop_constraint("set")

    stream.revert_schema(1)

    assert local.column("d") == [date(2026, 3, 4), None]
    assert local.rescued() == [None, {"d": "2026-03-04 05:00:00.000000"}]


def test_only_what_the_file_brought_is_taken_back_and_only_once(local):
    local.land("a.json", ids(1))
    local.run()
    theirs = pa.table({"owner": ["me"], "_rescued_data": ["not JSON"]})
    write_deltalake(local.table, theirs, mode="append", schema_mode="merge")
    local.land("b.json", [{"junk": 1}])
    local.run()
    local.delta().update({"junk": "'j'"}, predicate="owner = 'me'")

    local.stream().revert_schema(2)

    [row] = [row for row in local.read().to_pylist() if row["owner"]]
    assert json.loads(row["_rescued_data"])["_rescued_data"] == "not JSON"
    assert list(local.types()) == ["id", "owner"]
    local.land("c.json", [{"junk": "good"}])
    local.run()
    with pytest.raises(ConfigError, match="Nothing of version 2"):
        local.stream().revert_schema(2)


@pytest.mark.slow
def test_kill_at_every_step_of_taking_back_loses_nothing(local):
    for step in itertools.count():
        here = local.fresh()
        for n, record in enumerate([{"id": 1}, {"id": 2, "junk": "j"}]):
            here.land(f"{n}.json", [record])
            here.run()

        survived = runner.finish(
            runner.release(
                runner.start(here.stream(), die_at=step, call=("revert_schema", {"version": 1}))
            )
        )
        here.land("z.json", ids(3))
        here.run()
        if "junk" in here.types():
            assert here.column("junk") == [None, "j", None], step
            here.stream().revert_schema(1)

        assert (here.ids(), here.rescued()) == ([1, 2, 3], [None, {"junk": "j"}, None]), step
        if survived:
            assert step > 5
            break


def test_dry_run_shows_schema_rows_and_rescues_and_writes_nothing(zone):
    zone.land("a.csv", "id;day\n1;03/04/2026\n2;2026-03-04\nbroken\n")
    zone.land("b.csv", b"\0\1\2")
    options = {"schema_hints": "day DATE", "infer_column_types": True}
    before = zone.keys("")

    preview = zone.stream(**options, bad_records_path=f"{zone.root}/bad").dry_run(rows=1)

    assert zone.keys("") == before
    assert list(map(str, preview.columns))[:2] == ["id BIGINT", "day DATE"]
    assert [(row["id"], row["day"]) for row in preview.sample] == [("1", None)]
    assert "03/04/2026" in preview.rescued_sample[0]["_rescued_data"]
    assert (preview.backlog, preview.rows, preview.dropped_rows, preview.set_aside) == (2, 2, 1, 1)
    assert "dateFormat" in str(preview)


@pytest.mark.parametrize("mode", ["addNewColumnsWithTypeWidening", "rescue", "failOnNewColumns"])
@pytest.mark.sampled
def test_dry_run_tells_what_the_next_run_would_change(local, capsys, mode):
    local.land("a.json", ids(1))
    local.run(infer_column_types=True)
    local.land("b.json", [{"id": 1.5, "coupon": "X"}])
    before = local.keys("")

    run = ["run", local.source, local.table, "-o", f"schemaEvolutionMode={mode}"]
    assert execute([*run, "--dry-run", "--json", "--workers", "2"]) == 0

    preview = json.loads(capsys.readouterr().out)
    assert local.keys("") == before
    assert (preview["new_columns"], preview["widened_columns"], preview["would_fail"]) == {
        "addNewColumnsWithTypeWidening": (["coupon"], ["id"], False),
        "rescue": ([], [], False),
        "failOnNewColumns": (["coupon"], [], True),
    }[mode]
