import itertools
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest_core import ConfigError, FilesSetAsideError, TableError
from ingest_core.sinks.delta import DeltaSink
from tests.support import runner
from tests.support.zones import encode

MERGE = {"merge_keys": "id", "sequence_by": "seq"}


def versions(*triples):
    return [dict(zip(("id", "seq", "v"), triple, strict=True)) for triple in triples]


def values(zone):
    return sorted(zone.read()["v"].to_pylist())


def test_highest_sequence_stays_within_a_batch_and_across_batches(zone):
    zone.land("1.json", versions((1, 10, "a10"), (1, 9, "a9"), (2, 1, "b1")))
    zone.land("2.json", versions((2, 2, "b2"), (3, 5, "c5")))
    first = zone.run(**MERGE)
    zone.land(
        "3.json", [*versions((3, 4, "late"), (2, 2, "tie")), {"id": 4, "seq": 1, "v": "d", "x": 1}]
    )

    second = zone.run(**MERGE)

    assert values(zone) == ["a10", "c5", "d", "tie"]
    assert [(r.rows, r.rows_written, r.rows_removed) for r in (first, second)] == [
        (5, 3, 0),
        (3, 2, 1),
    ]
    assert zone.types()["seq"] == "long"


def test_batch_that_changes_nothing_is_still_recorded(local):
    local.land("1.json", versions((1, 2, "new")))
    local.run(**MERGE)
    local.land("2.json", versions((1, 1, "old")))

    assert [local.run(**MERGE).files, local.run(**MERGE).files] == [1, 0]
    assert len([key for key in local.keys("table") if "/part-" in key]) == 1


def test_times_are_compared_as_instants(local):
    local.land(
        "1.csv", "id,seq,v\n1,2027-01-01T09:00:00Z,later\n1,2027-01-01T10:00:00+02:00,earlier\n"
    )
    local.run(**MERGE)

    assert values(local) == ["later"]


def test_rows_with_no_key_are_kept_and_those_with_no_sequence_stop_their_file(local):
    local.land("1.json", '{"id": 1, "seq": 1, "v": "a"}\n{broken\n{"v": "b"}\n{"v": "c"}\n')
    assert local.run(**MERGE).keyless_rows == 3
    local.land("2.json", versions((1, "soon", "x"), (2, 1, "y")))

    with pytest.raises(FilesSetAsideError, match="no value of the right type for seq"):
        local.run(**MERGE)

    assert local.column("v") == ["a", None, "b", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge_keys": "id"}, "needs sequence_by"),
        ({"sequence_by": "seq"}, "Give merge_keys"),
        ({"merge_keys": "idd", "sequence_by": "seq"}, "Cannot merge by idd"),
        ({"merge_keys": "id", "sequence_by": "v"}, "10 comes before 9"),
    ],
)
def test_options_that_cannot_merge_are_refused_before_anything_is_written(local, options, message):
    local.land("1.json", versions((1, 1, "v9"), (1, 2, "v10")))

    with pytest.raises(ConfigError, match=message):
        local.run(**options)

    assert local.keys("table") == []
    local.run(merge_keys="ID", sequence_by="v", schema_hints="v STRING")
    assert values(local) == ["v9"]


def test_only_files_that_hold_a_key_are_copied(local):
    for number in range(5):
        local.land(f"{number}.json", versions((2 * number, 1, "a"), (2 * number + 1, 1, "a")))
    local.run(**MERGE, max_files_per_trigger=1)
    before = set(local.delta().file_uris())
    local.land("5.json", versions((4, 2, "b")))

    local.run(**MERGE)

    assert len(before - set(local.delta().file_uris())) == 1


def test_replay_replaces_a_files_rows_but_not_later_versions(local):
    local.land("1.json", versions((1, 99, "bad"), (2, 1, "b1"), (77, 1, "phantom")))
    local.land("2.json", versions((2, 2, "b2")))
    local.run(**MERGE)
    local.land("1.json", versions((1, 1, "good"), (2, 1, "b1")))

    local.stream(**MERGE).replay(files="1.json")

    assert values(local) == ["b2", "good"]


def test_append_only_table_is_refused(local):
    local.land("1.json", versions((1, 1, "a")))
    local.run(**MERGE)
    local.delta().alter.set_table_properties({"delta.appendOnly": "true"})
    local.land("2.json", versions((1, 2, "b")))

    with pytest.raises(TableError, match="append-only"):
        local.run(**MERGE)


ROWS = st.tuples(st.integers(0, 3), st.sampled_from("ab"), st.integers(-2, 12), st.integers(0, 1))


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.lists(st.lists(ROWS, min_size=1, max_size=6), min_size=1, max_size=5),
    st.integers(1, 3),
    st.sampled_from(["", "k", "p"]),
    st.booleans(),
)
def test_table_has_each_keys_highest_version(local, files, per_batch, partition, is_typed):
    zone, best = local.fresh(), {}
    for number, rows in enumerate(files):
        zone.land(
            f"{number}.json", [dict(zip(["id", "k", "seq", "p"], r, strict=True)) for r in rows]
        )
        for id_, k, seq, _ in rows:
            best[id_, k] = max(seq, best.get((id_, k), seq))

    zone.run(
        merge_keys=["id", "k"],
        sequence_by="seq",
        partition_by=partition,
        max_files_per_trigger=per_batch,
        infer_column_types=is_typed,
    )

    assert sorted(((int(r["id"]), r["k"]), r["seq"]) for r in zone.rows()) == sorted(best.items())


@pytest.mark.slow
def test_kill_at_every_step_of_a_merge(zone):
    def prepare(here):
        here.land("1.json", versions((1, 1, "a1"), (2, 1, "b1")))
        here.run(**MERGE)
        here.land("2.json", [*versions((1, 3, "a3"), (1, 2, "a2")), {"v": "keyless"}])
        return here.stream(**MERGE)

    for here, stream in runner.at_each_step(zone, prepare):
        assert values(here) in (["a1", "b1"], ["a3", "b1", "keyless"])
        stream.run()
        assert values(here) == ["a3", "b1", "keyless"]


def test_runs_of_two_streams_race_to_merge_into_one_table(zone):
    for name, number in itertools.product("ab", range(5)):
        seq = 2 * number + (name == "b")
        zone.land(
            f"{name}/{number}.json",
            versions((0, seq, f"0-{seq}"), (number + 1, seq, f"{number + 1}-{name}")),
        )
    streams = [
        zone.stream(source=f"{zone.source}/{name}", name=name, max_files_per_trigger=1, **MERGE)
        for name in "aab"
    ]

    runner.race(*map(runner.start, streams))

    assert values(zone) == ["0-9", *(f"{number}-b" for number in range(1, 6))]


def test_key_that_another_stream_inserts_at_the_last_moment_is_not_doubled(local, monkeypatch):
    local.land("a/1.json", versions((1, 1, "mine")))
    local.land("b/1.json", versions((1, 2, "theirs")))
    append, turns = DeltaSink._append, itertools.count()

    def overtaken(*arguments):
        if not next(turns):
            local.run(source=f"{local.source}/b", name="b", **MERGE)
        append(*arguments)

    monkeypatch.setattr(DeltaSink, "_append", overtaken)
    local.run(source=f"{local.source}/a", **MERGE)

    assert values(local) == ["theirs"]


def test_tie_goes_to_the_later_row_across_partitions_and_is_kept_by_a_replay(local):
    stream = local.stream(**MERGE, partition_by="v")
    local.land("1.json", versions((2, 1, "done"), (1, 1, "open"), (1, 1, "done"), (3, 1, "old")))
    stream.run()
    local.land("2.json", versions((3, 1, "new")))
    stream.run()

    stream.replay(files="1.json")

    assert values(local) == ["done", "done", "new"]


def test_quoted_times_in_json_are_a_sequence(local):
    local.land(
        "1.json", versions((1, "2027-01-01T09:00:00Z", "b"), (1, "2027-01-01T10:00:00+02:00", "a"))
    )
    with pytest.raises(FilesSetAsideError, match="right type for seq"):
        local.run(**MERGE, schema_hints="seq BIGINT", name="wrong")

    local.run(**MERGE)

    assert (values(local), local.types()["seq"]) == (["b"], "timestamp")


def test_order_of_names_outlasts_a_move(local):
    by_name = {"merge_keys": "id", "sequence_by": "_source_file"}
    local.land("1.json", versions((1, 0, "old")))
    local.run(**by_name)
    shutil.move(local.source, moved := f"{local.root}/a")
    local.stream(source=moved, **by_name).relocate()
    local.write("a/2.json", encode(versions((1, 0, "new"))))

    local.run(source=moved, **by_name)

    assert values(local) == ["new"]


def test_merge_is_not_dropped_by_leaving_it_out_and_its_key_keeps_its_type(local):
    local.land("1.json", versions((1, 1, "a")))
    local.run(**MERGE)
    local.land("2.json", versions((1, 2, "b")))

    with pytest.raises(ConfigError, match="merge_keys=id"):
        local.run()
    with pytest.raises(ConfigError, match="might become one"):
        local.stream(**MERGE, schema_hints="id INT").replay(glob="*", retype=True)
    local.run(merge_keys="")

    assert (local.run().files, values(local)) == (0, ["a", "b"])
