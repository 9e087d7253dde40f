import re

import pyarrow.compute as pc
import pytest

from ingest_core import ConfigError, FilesSetAsideError
from tests.support.merges import MERGE, build_rows, read_values, write_file


def parse_file_names(message):
    return re.search(r"Replay these files together: (.*)", str(message))[1].split(", ")


def load_superseding_files(zone, **options):
    """c.json holds the latest row of key 1, and b.json the one before it."""
    write_file(zone, "a.json", build_rows((1, 1, "a1"), (2, 1, "a2")), 1)
    write_file(zone, "b.json", build_rows((1, 2, "b1")), 2)
    write_file(zone, "c.json", build_rows((1, 3, "c1"), (3, 1, "c3")), 3)
    write_file(zone, "d.json", build_rows((2, 2, "d2")), 4)
    stream = zone.stream(**MERGE, **options)
    stream.run()
    return stream


def keep_rows(rows):
    return rows


@pytest.mark.parametrize("transform", [None, "SELECT *", keep_rows])
@pytest.mark.parametrize("regressed_rows", [[], [(1, 0, "lower")]])
@pytest.mark.sampled(every=4)
def test_replay_that_regresses_a_key_names_the_file_with_its_earlier_row(
    local, regressed_rows, transform
):
    stream = load_superseding_files(local, transform=transform)
    write_file(local, "c.json", build_rows((3, 1, "new"), *regressed_rows), 5)
    data_files = local.keys("table")

    with pytest.raises(ConfigError, match="CF_REPLAY_REFUSED") as refusal:
        stream.replay(files="c.json")

    assert parse_file_names(refusal.value) == ["b.json", "c.json"]
    assert read_values(local) == ["c1", "c3", "d2"]
    assert [key for key in local.keys("table") if key not in data_files and "part-" in key] == []
    stream.replay(files=["b.json", "c.json"])
    assert read_values(local) == ["b1", "d2", "new"]


def test_refusal_includes_the_files_that_a_changed_required_file_needs(local):
    stream = load_superseding_files(local)
    write_file(local, "b.json", build_rows((4, 1, "b4")), 5)
    write_file(local, "c.json", build_rows((3, 1, "new")), 6)

    with pytest.raises(ConfigError) as refusal:
        stream.replay(files="c.json")
    stream.replay(files=parse_file_names(refusal.value))

    assert read_values(local) == ["a1", "b4", "d2", "new"]


def test_replay_that_keeps_its_keys_needs_no_other_file(local):
    stream = load_superseding_files(local)
    local.remove("in/b.json")
    write_file(local, "c.json", build_rows((1, 3, "same"), (3, 2, "higher")), 5)

    stream.replay(files="c.json")

    assert read_values(local) == ["d2", "higher", "same"]


def test_replay_removes_a_key_that_no_other_file_has(local):
    stream = load_superseding_files(local)
    write_file(local, "c.json", build_rows((1, 3, "new")), 5)

    stream.replay(files="c.json")

    assert read_values(local) == ["d2", "new"]


def test_replay_that_needs_a_deleted_file_is_refused_until_the_rows_are_deleted(local):
    stream = load_superseding_files(local)
    local.remove("in/b.json")
    write_file(local, "c.json", build_rows((3, 1, "new")), 5)

    with pytest.raises(ConfigError, match=r"b\.json .* delete its rows"):
        stream.replay(files="c.json")
    local.delta().delete("_source_file LIKE '%c.json'")
    stream.replay(files="c.json")

    assert read_values(local) == ["d2", "new"]


def test_replay_that_may_need_another_streams_file_is_refused(local):
    for name, sequence in (("first", 1), ("second", 2)):
        write_file(local, f"{name}/1.json", build_rows((1, sequence, name)), 1)
        stream = local.stream(source=f"{local.source}/{name}", name=name, **MERGE)
        stream.run()
    write_file(local, "second/1.json", build_rows((2, 1, "new")), 2)

    with pytest.raises(ConfigError, match='stream "first"'):
        stream.replay(files="1.json")


def test_replacement_that_regresses_a_key_is_set_aside_and_other_files_load(local):
    stream = load_superseding_files(local, on_change="replace")
    write_file(local, "c.json", build_rows((3, 1, "new")), 5)
    write_file(local, "d.json", build_rows((2, 2, "replaced")), 6)

    with pytest.raises(FilesSetAsideError):
        stream.run()

    assert read_values(local) == ["c1", "c3", "replaced"]
    [state] = stream.file_states("set_aside")
    stream.replay(files=parse_file_names(state.reason))
    assert (read_values(local), stream.run().files) == (["b1", "new", "replaced"], 0)


def sum_amounts(rows):
    totals = rows.group_by("id").aggregate([("amount", "sum"), ("_source_file", "min")])
    return totals.rename_columns({"amount_sum": "amount", "_source_file_min": "_source_file"})


def compute_shares(rows):
    shares = pc.divide(pc.multiply(rows["amount"], 100), pc.sum(rows["amount"]))
    return rows.drop_columns("amount").append_column("amount", shares)


def keep_large_amounts(rows):
    return rows.filter(pc.field("amount") >= 10)


def write_amounts(zone, name, *amounts):
    zone.land(name, [{"id": 1, "amount": amount} for amount in amounts])


def load_amounts(zone, transform, **options):
    write_amounts(zone, "a.json", 10)
    write_amounts(zone, "b.json", 1, 39)
    stream = zone.stream(transform=transform, infer_column_types=True, **options)
    stream.run()
    return stream


@pytest.mark.parametrize(
    ("transform", "name", "expected"),
    [
        (sum_amounts, "a.json", [100]),
        (sum_amounts, "b.json", [70]),
        (compute_shares, "a.json", [1, 39, 60]),
    ],
)
def test_replay_after_a_transform_across_files_names_the_batch(local, transform, name, expected):
    stream = load_amounts(local, transform)
    before = local.rows()
    write_amounts(local, name, 60)

    with pytest.raises(ConfigError, match="CF_REPLAY_REFUSED") as refusal:
        stream.replay(files=name)

    assert local.rows() == before
    stream.replay(files=parse_file_names(refusal.value))
    assert sorted(local.column("amount")) == expected


def test_replacement_after_a_sum_across_files_is_set_aside(local):
    stream = load_amounts(local, sum_amounts, on_change="replace")
    write_amounts(local, "b.json", 60)

    with pytest.raises(FilesSetAsideError):
        stream.run()

    [state] = stream.file_states("set_aside")
    assert (local.column("amount"), parse_file_names(state.reason)) == ([50], ["a.json", "b.json"])


def test_replay_after_a_filter_replaces_one_file(local):
    stream = load_amounts(local, keep_large_amounts)
    write_amounts(local, "b.json", 1, 39, 45)
    stream.run()
    write_amounts(local, "a.json", 2, 60)

    stream.replay(files="a.json")

    assert sorted(local.column("amount")) == [39, 45, 60]


def test_replay_after_a_transform_is_refused_if_a_file_of_its_batch_is_gone(local):
    stream = load_amounts(local, sum_amounts)
    local.remove("in/a.json")

    with pytest.raises(ConfigError, match=r"a\.json \(It is no longer in the source\)"):
        stream.replay(files="b.json")


def test_recovered_checkpoint_keeps_tie_order_and_replay_dependencies(local):
    stream = load_superseding_files(local)
    local.remove("table/_checkpoints")
    stream.recover()
    write_file(local, "late.json", build_rows((2, 2, "older file")), 0)
    stream.run()
    write_file(local, "c.json", build_rows((3, 1, "new")), 5)

    with pytest.raises(ConfigError) as refusal:
        stream.replay(files="c.json")
    stream.replay(files=parse_file_names(refusal.value))

    assert read_values(local) == ["b1", "d2", "new"]
