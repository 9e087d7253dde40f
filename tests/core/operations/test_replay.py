import itertools
import os
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from ingest_core import ConfigError, FilesSetAsideError, TableError
from ingest_core.sinks.delta import DeltaSink
from tests.support import runner
from tests.support.proxy import proxy
from tests.support.zones import ids


def three_days(zone, **options):
    for day in (1, 2, 3):
        for part in (0, 1):
            zone.land(f"03/0{day}/{part}.json", ids(10 * day + part))
    stream = zone.stream(max_files_per_trigger=3, **options)
    stream.run()
    return stream


@pytest.mark.parametrize("compactor", [None, "ours", "deltalake"])
def test_day_is_replaced_in_one_commit(zone, compactor):
    stream = three_days(zone)
    if compactor:
        stream.optimize() if compactor == "ours" else zone.delta().optimize.compact()
    zone.land("03/02/0.json", ids(200, 201))
    zone.land("03/02/late.json", ids(99))
    version, revision = zone.delta().version(), stream.status().revision

    result = stream.with_options({"maxFilesPerTrigger": 1}).replay(glob="03/02/**")

    assert zone.ids() == [10, 11, 21, 30, 31, 200, 201]
    assert (result.files, result.rows, result.rows_removed) == (2, 3, 2)
    assert (zone.delta().version(), stream.status().rows) == (version + 1, 7)
    assert stream.status().revision != revision
    assert stream.run().files == 1


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 40])
def test_one_day_of_a_year_rewrites_only_the_files_that_hold_it(local, columns):
    for day in range(365):
        local.land(f"{day:03}/a.json", [{"id": day} | {f"c{n}": 1 for n in range(columns)}])
    stream = local.stream(max_files_per_trigger=10, auto_compact=False)
    stream.run()
    before = set(local.delta().file_uris())

    assert stream.replay(glob="123").data_files_rewritten == 1

    assert (len(before), len(before - set(local.delta().file_uris()))) == (37, 1)
    assert local.ids() == list(range(365))


def test_rows_that_another_stream_took_from_the_same_file_stay(local):
    local.land("a.json", ids(1))
    mine, other = local.stream(), local.stream(name="other", allow_reload=True)
    mine.run(), other.run(), mine.optimize()
    local.land("a.json", ids(2))

    mine.replay(glob="**")

    assert local.ids() == [1, 2]


def test_files_are_chosen_by_list_or_time(local):
    stream = three_days(local)
    for day in (1, 2, 3):
        os.utime(f"{local.source}/03/0{day}/0.json", (0, datetime(2020, 1, day, 12).timestamp()))
    stream.run()
    time.sleep(1)
    between = datetime.now(UTC).replace(microsecond=0)
    local.land("new.json", ids(1))
    stream.run()

    def count(**choice):
        return stream.replay(**choice).files

    assert count(files=["03/01/0.json", f"{local.source}/03/02/1.json"]) == 2
    assert count(modified_after="2020-01-02", modified_before="2020-01-03") == 1
    assert [count(until=between), count(since=between), count(until=between)] == [6, 1, 6]
    assert count(glob=f"{local.source}/03/*/1.json", until=between) == 3
    assert len(local.ids()) == 7


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "Say which"),
        ({"glob": "04/**"}, "No loaded file"),
        ({"files": []}, "No loaded file"),
        ({"files": ["nope.json"]}, "no record"),
        ({"files": ["03"]}, "as a glob"),
        ({"since": "yesterday"}, "Invalid time"),
        ({"globs": "**"}, "not by globs"),
    ],
)
def test_choice_that_finds_nothing_is_refused(local, choice, message):
    with pytest.raises(ConfigError, match=message):
        three_days(local).replay(**choice)


def test_rows_that_cannot_be_loaded_again_stay(zone):
    for name in "abcd":
        zone.land(f"{name}.parquet", pa.table({"id": [ord(name)]}))
    zone.run()
    zone.remove("in/a.parquet")
    zone.land("b.parquet", "not parquet")
    zone.land("c.parquet", "")
    zone.land("d.parquet", pa.table({"id": [1]}))

    with pytest.raises(FilesSetAsideError, match="CF_NOT_REPLAYED") as failure:
        zone.stream().replay(glob="*")

    assert zone.ids() == [1, 97, 98, 99]
    assert (failure.value.result.files, failure.value.result.left) == (1, 3)


def test_archived_files_are_found_and_a_reused_name_keeps_its_earlier_rows(zone):
    options = {
        "move_destination": f"{zone.root}/old",
        "retention_duration": "0",
        "schema": "id INT",
    }
    stream = zone.stream(clean_source="MOVE", **options)
    for number in (1, 22):
        url = zone.land("d=1/a.json", [{"id": number, "x": "kept"}])
        assert stream.run().cleaned == 1
    zone.land("d=1/a.json", ids(333))

    stream.with_options({"schema": "id INT, x STRING, d INT"}).replay(glob="**")

    rows = zone.read().sort_by("id").select(["id", "x", "d", "_source_file"]).to_pylist()
    assert [list(row.values()) for row in rows] == [[1, None, None, url], [22, "kept", 1, url]]
    assert (stream.run().files, zone.ids(), stream.status().rows) == (1, [1, 22, 333], 3)


def test_archive_that_has_other_bytes_is_not_trusted(local):
    stream = local.stream(
        clean_source="MOVE", move_destination=f"{local.root}/old", retention_duration="0"
    )
    local.land("a.json", ids(1))
    stream.run()
    local.write("old/a.json", b'{"id": 7}\n')

    with pytest.raises(FilesSetAsideError, match="other bytes"):
        stream.replay(glob="*")
    assert local.ids() == [1]


def test_dry_run_says_what_would_change_and_writes_nothing(local):
    local.land("a.json", [{"id": 1, "x": 2}, {"id": 2}])
    local.land("b.json", ids(3))
    local.run(schema="id INT")
    local.remove("in/b.json")
    before = {key: local.content(key) for key in local.keys("table")}

    result = local.stream(schema="id INT, x INT").replay(glob="*", dry_run=True)

    figures = result.rows, result.rows_removed, result.rescued_rows_before, result.rescued_rows
    assert (figures, result.new_columns, result.left) == ((2, 2, 1, 0), ["x"], 1)
    assert {key: local.content(key) for key in local.keys("table")} == before


def test_new_hint_moves_rescued_values_into_their_column(local):
    stream = local.stream(schema_evolution_mode="rescue")
    local.land("a.json", ids(1))
    stream.run()
    local.land("b.json", [{"id": 2, "coupon": 5}])
    stream.run()

    stream.with_options({"schemaHints": "coupon INT"}).replay(files="b.json")

    assert (local.column("coupon"), local.rescued()) == ([None, 5], [None, None])
    assert stream.status().rescued_rows == 0


def test_hint_that_changes_a_type_needs_retype(local):
    local.land("a.json", [{"id": 1, "qty": 2}])
    local.run(infer_column_types=True)
    local.land("b.json", [{"id": 2, "qty": 1.5}])
    local.run(infer_column_types=True)
    hinted = local.stream(schema_hints="qty DOUBLE")

    with pytest.raises(TableError, match="--retype"):
        hinted.replay(files="b.json")
    assert hinted.replay(files="b.json", retype=True, dry_run=True).widened_columns == ["qty"]
    hinted.replay(files="b.json", retype=True)

    assert (local.column("qty"), local.rescued()) == ([2.0, 1.5], [None, None])


def test_column_that_appears_in_the_middle_of_a_replay_is_added(local):
    stream = three_days(local)
    local.land("03/03/1.json", [{"id": 31, "new": "x"}])

    assert stream.replay(glob="**", workers=2).new_columns == ["new"]

    assert (local.column("new"), len(local.ids())) == ([None] * 5 + ["x"], 6)
    assert len([key for key in local.keys("table") if "/part-" in key]) == 4


def test_partitioned_table_with_column_mapping(local):
    schema = pa.schema(
        {"id": pa.int64(), "at": pa.timestamp("us", "UTC"), "s": pa.struct({"a b": pa.string()})}
    )
    mapping = {"delta.columnMapping.mode": "name"}
    DeltaTable.create(local.table, schema, partition_by=["at"], configuration=mapping)
    for number in (1, 2):
        local.land(
            f"{number}.json", [{"id": number, "at": "2027-01-01T08:00:00Z", "s": {"a b": "x"}}]
        )
    local.run()
    before = local.rows()

    assert local.stream().replay(files="1.json").rows_removed == 1
    assert local.stream().optimize().files_joined == 2

    assert local.rows() == before
    assert before[1]["s"] == {"a b": "x"}


def test_replay_after_a_restore_does_not_double_rows(local):
    stream = three_days(local)
    version = local.delta().version()
    stream.replay(glob="03/01")
    local.delta().restore(version)

    with pytest.raises(FilesSetAsideError, match="RESTORE"):
        stream.replay(glob="03/01")
    local.delta().delete("id IN ('10', '11')")
    stream.replay(glob="03/01")

    assert local.ids() == [10, 11, 20, 21, 30, 31]


def test_rows_that_do_not_name_their_files_are_refused(local):
    with pytest.raises(ConfigError, match="CF_REPLAY_REFUSED"):
        three_days(local, lineage_columns=False).replay(glob="**")


OLD, NEW = [10, 11, 20, 21, 30, 31], [10, 11, 30, 31, 200, 210]


def mended(zone, **options):
    stream = three_days(zone, **options)
    zone.land("03/02/0.json", ids(200))
    zone.land("03/02/1.json", ids(210))
    return stream


@pytest.mark.slow
def test_kill_at_every_step_leaves_the_old_rows_or_the_new(zone):
    for here, stream in runner.at_each_step(zone, mended, ("replay", {"glob": "03/02"})):
        assert here.ids() in (OLD, NEW)
        stream.replay(glob="03/02")
        assert (here.ids(), stream.run().files, stream.status().rows) == (NEW, 0, 6)


def test_replays_race_with_each_other_a_run_and_compaction(zone):
    stream = mended(zone, on_change="ignore")
    for number in range(1000, 1012):
        zone.land(f"04/{number}.json", ids(number))
    calls = [("replay", {"glob": "03"}), ("replay", {"glob": "03/02"}), ("optimize", {}), None]

    runner.race(*(runner.start(stream, call=call) for call in calls))

    assert zone.ids() == [*NEW, *range(1000, 1012)]
    assert stream.status().rows == 18


@pytest.mark.parametrize("rival", ["compaction", "delete", "run", "append"])
def test_rival_that_commits_at_the_last_moment(local, monkeypatch, rival):
    stream, append, turns = mended(local, on_change="ignore"), DeltaSink._append, itertools.count()
    rivals = {
        "compaction": lambda: local.delta().optimize.compact(),
        "delete": lambda: local.delta().delete("id = '10'"),
        "run": lambda: stream.run(files=[local.land("x.json", ids(1000))]),
        "append": lambda: write_deltalake(
            local.table, pa.table({"id": ["1000"]}), mode="append", schema_mode="merge"
        ),
    }

    def overtaken(*arguments):
        if not next(turns):
            rivals[rival]()
        append(*arguments)

    monkeypatch.setattr(DeltaSink, "_append", overtaken)
    stream.replay(glob="03/02")

    assert local.ids() == {"compaction": NEW, "delete": NEW[1:]}.get(rival, [*NEW, 1000])


@pytest.mark.sampled
def test_commit_whose_reply_is_lost_counts_once(s3):
    stream, faults = mended(s3), [("lose reply", 400)]

    def rule(method, path):
        return faults.pop() if faults and method == "PUT" and "_delta_log" in path else None

    with proxy(s3.endpoint, rule) as options:
        assert stream.with_storage_options(options).replay(glob="03/02").rows_removed == 2

    assert (faults, s3.ids()) == ([], NEW)


def test_retype_reads_a_string_as_the_object_that_it_was(local):
    local.land("a.json", [{"id": 1, "t": {"a": 1}}])
    local.land("b.json", [{"id": 2, "t": {"a": 2, "b": 3}}, {"id": 3, "t": "{plain"}, {"id": 4}])
    local.run(schema_evolution_mode="rescue")

    hinted = local.stream(schema_hints="t STRUCT<a: INT>", schema_evolution_mode="rescue")
    assert "Retyped in every row" in str(hinted.replay(files="a.json", retype=True))

    assert local.column("t") == [{"a": 1}, {"a": 2}, None, None]
    assert local.rescued() == [None, {"t": {"b": 3}}, {"t": "{plain"}, None]


def test_table_partitioned_by_source_file(local):
    three_days(local, partition_by="_source_file").replay(glob="03/01")

    assert local.ids() == OLD


@pytest.mark.sampled
def test_replay_and_compaction_on_every_store(anywhere):
    stream = mended(anywhere)

    assert (stream.optimize().files_joined, stream.replay(glob="03/02").rows_removed) == (2, 2)
    assert anywhere.ids() == NEW


def test_retype_reads_text_by_the_streams_options_and_each_files_own_evidence(local):
    local.land("a.csv", "id,day,n\n0,2027-01-01 00:00:00,0\n")
    local.land("b.csv", "id;day;n\n1;2027-01-01 09:00:00;1.500\n2;2027-01-01 09:00:00;1.000,25\n")
    local.land("c.csv", "id,day,n\n3,2027-01-01 09:00:00,1.500\n")
    local.run()

    hinted = local.stream(schema_hints="day TIMESTAMP, n DOUBLE", time_zone="Europe/Berlin")
    hinted.replay(files="a.csv", retype=True)

    assert local.column("n") == [0, 1500, 1000.25, None]
    assert local.rescued()[-1] == {"n": "1.500"}
    assert [day.hour for day in local.column("day")] == [23, 8, 8, 8]
