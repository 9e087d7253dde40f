import gzip
import os
import time
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest_core import FilesSetAsideError
from ingest_core.engine.committing import Committer
from tests.support.zones import encode, ids

PEOPLE = [{"id": 1, "ssn": "a"}, {"id": 2, "ssn": "b"}, {"id": 3, "ssn": "c"}]
MERGE = {"merge_keys": ["id"], "sequence_by": "seq", "infer_column_types": True}
EDITS = {
    "delete": lambda table: table.delete("id = '1'"),
    "mask": lambda table: table.update({"ssn": "'***'"}, predicate="id = '2'"),
    "lineage": lambda table: table.update({"_source_file": "'elsewhere'"}, predicate="id < '4'"),
}


def get_rows(zone):
    return sorted(tuple(row.values()) for row in zone.rows())


def set_age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def vacuum(zone):
    zone.delta().vacuum(0, dry_run=False, enforce_retention_duration=False)


def test_grown_file_does_not_undo_deletes_and_updates(zone):
    zone.land("a.json", PEOPLE)
    zone.run()
    for edit in EDITS.values():
        edit(zone.delta())
    zone.land("a.json", [*PEOPLE, {"id": 4, "ssn": "d"}])

    result = zone.run()

    assert get_rows(zone) == [("2", "***"), ("3", "c"), ("4", "d")]
    assert (result.files, result.rows, result.replaced, result.rows_removed) == (1, 1, 0, 0)
    assert zone.stream().status().rows == 4


@pytest.mark.parametrize(
    ("name", "first", "appended", "options"),
    [
        ("a.json", b'{"id":1}', b'\n{"id":2}', {}),
        ("a.json", b'{\n  "id": 1\n}\n', b'{\n  "id": 2\n}\n', {}),
        ("a.json", b'{"id":1}\n', b'{"id":2}\n', {"lineage_columns": False}),
        ("a.json", b'{"id":1}\n', b'{"id":2}\n', {"transform": "SELECT id"}),
        ("a.json.gz", gzip.compress(b'{"id":1}\n'), gzip.compress(b'{"id":2}\n'), {}),
        ("a.csv", b'\xef\xbb\xbfid;note\r\n1;"x\r\ny"', b"\r\n2;z\r\n", {}),
        ("a.csv", "id,note\n1,é\n".encode("utf-16"), "2,è\n".encode("utf-16-le"), {}),
        ("a.csv", b"Report\n\nid,note\n1,x\n", b"2,y\n", {}),
    ],
)
def test_only_appended_records_are_read(local, name, first, appended, options):
    local.land(name, first)
    local.run(**options)
    local.land(name, first + appended)

    result = local.run(**options)

    assert (local.ids(), result.rows, result.rows_removed) == ([1, 2], 1, 0)


@settings(max_examples=settings.default.max_examples // 3)
@given(st.sampled_from(["a.json", "a.csv", "a.log"]), st.lists(st.integers(0, 60), max_size=3))
def test_file_loaded_at_any_offsets_gives_the_rows_of_one_load(local, name, offsets):
    header, body = {
        "a.json": (b'{"id":0,"note":"-"}\n', encode([{"id": n, "note": "é"} for n in (1, 2)])),
        "a.csv": (b"id,note\r\n0,-\r\n", '1,"x\r\ny"\r\n22,"é,""z"""\r\n\r\n333,w'.encode()),
        "a.log": (b"first\n", b"second\r\n\n third \n\nlast"),
    }[name]
    growing, whole = local.fresh(), local.fresh()
    for offset in sorted({*offsets, len(body)}):
        growing.land(name, header + body[:offset].decode(errors="ignore").encode())
        growing.run()
    whole.land(name, header + body)
    whole.run()

    assert get_rows(growing) == get_rows(whole)


def test_replay_of_a_grown_file_replaces_every_part(local):
    for row_count in (1, 2, 3):
        path = local.land("a.json", ids(*range(row_count)))
        local.run()

    assert "the table has them all" in local.stream().explain(path)[0].reason
    assert (local.stream().replay(files=[path]).rows_removed, local.ids()) == (3, [0, 1, 2])


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("on_change", [None, "replace"])
def test_rows_that_another_writer_changed_are_not_replaced(local, edit, on_change):
    local.land("a.json", encode(PEOPLE)[:-5])
    local.run()
    EDITS[edit](local.delta())
    expected = local.read().sort_by("id")
    path = local.land("a.json", PEOPLE[::-1] if on_change else PEOPLE)

    with pytest.raises(FilesSetAsideError, match="Replay this file"):
        local.run(on_change=on_change)

    assert local.read().sort_by("id") == expected
    assert local.stream().replay(files=[path]).rows == 3


def test_update_that_vacuum_has_hidden_prevents_replacement(local):
    local.land("a.json", PEOPLE)
    local.run()
    EDITS["mask"](local.delta())
    vacuum(local)
    local.land("a.json", PEOPLE[::-1])

    with pytest.raises(FilesSetAsideError, match="history no longer shows"):
        local.run(on_change="replace")

    assert ("2", "***") in get_rows(local)


def test_update_between_verification_and_commit_prevents_replacement(local, monkeypatch):
    local.land("a.json", PEOPLE)
    local.run()
    local.land("a.json", PEOPLE[::-1])
    displace = Committer.displace

    def update_then_displace(committer, parts):
        monkeypatch.undo()
        EDITS["mask"](local.delta())
        return displace(committer, parts)

    monkeypatch.setattr(Committer, "displace", update_then_displace)
    with pytest.raises(FilesSetAsideError, match="updated or deleted"):
        local.run(on_change="replace")

    assert ("2", "***") in get_rows(local)


def test_changes_to_other_files_rows_do_not_prevent_replacement(local):
    stream = local.stream(on_change="replace", max_files_per_trigger=1)
    local.land("a.json", [{"id": 7, "ssn": "x"}])
    local.land("b.json", PEOPLE)
    stream.run()
    local.delta().optimize.compact()
    vacuum(local)
    EDITS["mask"](local.delta())
    local.land("a.json", [{"id": 8, "ssn": "y"}])

    assert stream.run().replaced == 1
    assert get_rows(local) == [("1", "a"), ("2", "***"), ("3", "c"), ("8", "y")]


@pytest.mark.parametrize("is_updated", [False, True])
def test_without_the_log_only_untouched_data_files_are_replaced(local, is_updated):
    stream = local.stream(on_change="replace")
    local.land("a.json", PEOPLE)
    stream.run()
    if is_updated:
        EDITS["mask"](local.delta())
    local.land("b.json", [{"id": 9, "ssn": "z"}])
    stream.run()
    local.expire_log()
    local.land("a.json", PEOPLE[:1])

    if is_updated:
        with pytest.raises(FilesSetAsideError, match="history no longer shows"):
            stream.run()
    else:
        stream.run()

    assert local.ids() == ([1, 2, 3, 9] if is_updated else [1, 9])


def test_merge_waits_for_a_file_that_may_end_inside_a_record(local):
    local.land("a.csv", "seq,id\n1,12\n")
    local.run(**MERGE)
    local.land("b.csv", "seq,id\n2,12")

    assert local.run(**MERGE).waiting == 1
    local.land("b.csv", "seq,id\n2,1234\n")
    local.run(**MERGE)

    assert get_rows(local) == [(1, 12), (2, 1234)]


def test_file_without_a_final_newline_is_merged_once_it_is_quiet(local):
    path = local.land("a.csv", "seq,id\n1,12")
    set_age(path, 61)

    assert (local.run(**MERGE).files, local.ids()) == (1, [12])
    local.land("a.csv", "seq,id\n1,1234\n")
    with pytest.raises(FilesSetAsideError, match="cannot be separated"):
        local.run(**MERGE)


def test_growth_of_an_older_file_does_not_revert_a_correction(local):
    original = [{"id": 1, "seq": 1, "note": "wrong"}]
    set_age(local.land("a.json", original), 10)
    local.run(**MERGE)
    local.land("b.json", [{"id": 1, "seq": 1, "note": "corrected"}])
    local.run(**MERGE)
    local.land("a.json", [*original, {"id": 2, "seq": 1, "note": "new"}])

    local.run(**MERGE)

    assert get_rows(local) == [(1, 1, "corrected"), (2, 1, "new")]


def test_function_gets_only_the_appended_records(local):
    received = []
    stream = local.stream(foreach_batch=lambda rows, batch: received.append((batch.id, len(rows))))
    for content in (ids(1, 2), ids(1, 2, 3)):
        local.land("a.json", content)
        stream.run()

    assert received == [(1, 2), (2, 1)]


def test_sum_over_several_files_stays_right_when_one_grows(local):
    def sum_amounts(rows):
        total = sum(map(int, rows["amount"].to_pylist()))
        return pa.table({"total": [total], "_source_file": rows["_source_file"][:1]})

    local.land("a.json", [{"amount": 1}])
    local.land("b.json", [{"amount": 10}])
    local.run(transform=sum_amounts)
    local.land("b.json", [{"amount": 10}, {"amount": 100}])

    local.run(transform=sum_amounts)

    assert sum(local.column("total")) == 111


@pytest.mark.parametrize("name", ["a.tsv", "a.json"])
def test_appended_values_are_read_with_the_evidence_of_earlier_rows(local, name):
    rows = [("14/04/2026", "3,25"), ("15/04/2026", "1.234,50"), ("03/04/2026", "1.500")]
    for row_count in (2, 3):
        records = [{"day": day, "amount": amount} for day, amount in rows[:row_count]]
        lines = "".join(f"{day}\t{amount}\n" for day, amount in rows[:row_count])
        local.land(name, records if name == "a.json" else f"day\tamount\n{lines}")
        local.run(schema_hints="day DATE, amount DOUBLE")

    [appended] = [row for row in local.read().to_pylist() if row["day"] == date(2026, 4, 3)]
    assert (appended["amount"], appended["_rescued_data"]) == (1500, None)


def test_rows_of_an_earlier_type_set_only_their_file_aside(local):
    local.land("a.json", [{"id": 1, "quantity": "1"}])
    local.land("b.json", [{"id": 2, "quantity": "n/a"}, {"id": 3, "quantity": "3"}])
    local.run()
    local.delta().delete("id = '3'")
    local.land("a.json", [{"id": 1, "quantity": "n/a"}])
    local.stream().replay(files=["a.json"])
    local.delta().update({"id": "'7'"}, predicate="id = '1'")
    stream = local.stream(on_change="replace", schema_hints="quantity INT")
    stream.replay(files=["b.json"], retype=True)
    local.land("a.json", [{"id": 1, "quantity": "10"}])
    local.land("c.json", [{"id": 4, "quantity": "4"}])

    with pytest.raises(FilesSetAsideError, match=r"a\.json"):
        stream.run()

    assert local.ids() == [2, 3, 4, 7]
