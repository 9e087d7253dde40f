"""`dismiss` takes a named file that has not been read yet."""

import pytest

from ingest_core import ConfigError
from ingest_core.sinks.delta import DeltaSink
from tests.support.zones import ids


def test_waiting_file_is_dismissed_before_the_table_exists_and_can_be_retried(local):
    local.land("a.json", ids(1))
    url = local.land("b.json", ids(2))

    assert local.stream().dismiss(files=["b.json"]) == [url]

    assert (local.run().files, local.ids()) == (1, [1])
    assert [state.path for state in local.stream().file_states("dismissed")] == [url]
    local.stream().retry(files=["b.json"])
    assert local.ids() == [1, 2]


def test_file_in_a_pending_plan_is_dismissed(local, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    for number in (1, 2, 3):
        local.land(f"{number}.json", ids(number))
    with monkeypatch.context() as patch:
        patch.setattr(DeltaSink, "commit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            local.run()
    assert local.keys("table/_checkpoints/default/plans")

    local.stream().dismiss(files="2.json")

    assert (local.run().files, local.ids()) == (2, [1, 3])


def test_dismissed_new_version_keeps_the_rows_of_the_loaded_version(local):
    local.land("a.json", ids(1))
    local.run()
    local.land("a.json", ids(1, 2))

    local.stream().dismiss(files="a.json")

    assert (local.run().files, local.ids()) == (0, [1])
    local.land("a.json", ids(1, 2, 3))
    local.run()
    assert local.ids() == [1, 2, 3]


@pytest.mark.parametrize("choice", [{"glob": "*"}, {"files": "a.json"}, {"files": "absent.json"}])
def test_glob_loaded_file_or_absent_file_dismisses_nothing(local, choice):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", ids(2))

    with pytest.raises(ConfigError, match="CF_NO_FILES_CHOSEN"):
        local.stream().dismiss(**choice)

    assert (local.stream().dismiss(), local.run().files) == ([], 1)
