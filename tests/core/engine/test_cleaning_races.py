"""A run that cleans, and that another run overtakes after its listing."""

import pytest

from ingest_core import Backlog, FunctionError
from tests.support.zones import ids

CLEANING = {"clean_source": "DELETE", "retention_duration": "0 s"}


def run_overtaken(stream, overtake):
    return stream.run(on_event=lambda event: isinstance(event, Backlog) and overtake())


def test_listed_version_of_a_file_that_was_rewritten_and_cleaned_is_not_set_aside(local):
    local.land("0.json", ids(0))
    local.run(**CLEANING)
    local.land("a.json", ids(1))

    def overtake():
        local.land("a.json", ids(1, 2))
        local.run(**CLEANING)

    result = run_overtaken(local.stream(**CLEANING), overtake)

    assert (result.set_aside, local.ids()) == (0, [0, 1, 2])
    assert [file.is_cleaned for file in local.stream().file_states()] == [True, True]


def test_file_is_not_cleaned_before_foreach_batch_has_taken_its_rows(local):
    def append_rows(rows, batch):
        batch.append(local.table, rows)

    def raise_error(rows, batch):
        raise OSError("the target is unavailable")

    def overtake():
        with pytest.raises(FunctionError):
            local.run(foreach_batch=raise_error, **CLEANING)

    local.land("0.json", ids(0))
    local.run(foreach_batch=append_rows, **CLEANING)
    local.land("a.json", ids(1))

    run_overtaken(local.stream(foreach_batch=append_rows, **CLEANING), overtake)

    assert (local.keys("in"), local.ids()) == ([], [0, 1])
