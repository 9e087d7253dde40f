"""The campaign's model rejects each kind of wrong table, so that a pass means something."""

import pytest

from tests.faults.model import Model, Row, index_rows
from tests.faults.source_files import Part, SourceFile


def add_part(model, name, *row_ids, version=1, modified_ns=0):
    """Every row but the first has key 0 and sequence 0. Return the rows as the table has them."""
    file = model.files.get(name) or SourceFile(name)
    rows = {row_id: {"id": row_id, "key": 0, "sequence": 0} for row_id in row_ids}
    rows[row_ids[0]]["key"] = -row_ids[0]
    file.version = version
    file.parts.append(Part(file, version, rows, modified_ns))
    model.add_part(file.parts[-1])
    return {row_id: Row(name, values, "first load") for row_id, values in rows.items()}


def test_duplicated_row_is_rejected():
    record = {"id": 1, "_source_file": "in/a", "_ingested_at": 0, "_rescued_data": None}

    with pytest.raises(AssertionError, match="duplicated"):
        index_rows([record, record], "in")


def test_lost_or_altered_row_is_rejected():
    model = Model({})
    model.check_table(rows := add_part(model, "a", 1, 2))

    with pytest.raises(AssertionError, match="missing"):
        model.check_table({1: rows[1]})
    with pytest.raises(AssertionError, match="expected"):
        model.check_table(rows | {2: rows[2]._replace(values={"id": 2})})


def test_deleted_row_may_return_only_by_a_replay():
    model = Model({})
    model.check_table(rows := add_part(model, "a", 1, 2))
    model.accept_external_change({1: rows[1]})
    reloaded = {row_id: row._replace(ingested_at="second load") for row_id, row in rows.items()}

    with pytest.raises(AssertionError, match="should not be in the table"):
        model.check_table(rows)
    with pytest.raises(AssertionError, match="without a replay"):
        model.check_table(reloaded)
    model.check_table(reloaded, replayed_names={"a"})


def test_replacing_rows_that_another_writer_changed_is_rejected():
    model = Model({"on_change": "replace"})
    model.check_table(rows := add_part(model, "a", 1, 2))
    model.accept_external_change({1: rows[1]})

    with pytest.raises(AssertionError, match="another writer"):
        model.check_table(add_part(model, "a", 3, version=2))


def test_tie_won_by_the_older_file_is_rejected():
    model = Model({"merge_keys": ["key"]})
    rows = add_part(model, "a", 1, 2, modified_ns=2) | add_part(model, "b", 3, 4, modified_ns=1)

    with pytest.raises(AssertionError, match="missing"):
        model.check_table({row_id: rows[row_id] for row_id in (1, 3, 4)})


@pytest.mark.parametrize("is_loaded", [False, True])
def test_cleaning_a_file_whose_rows_are_not_all_in_the_table_is_rejected(is_loaded):
    model = Model({"clean_source": "DELETE"})
    rows = add_part(model, "a", 1, 2)
    if is_loaded:
        model.check_table(rows)
        model.accept_external_change({1: rows[1]})

    with pytest.raises(AssertionError, match="content is not in the table"):
        model.check_source(present_names=set())
