"""The failure for a file that is set aside outlives the run that should have raised it."""

import pytest

from ingest_core import BatchCommitted, FilesSetAsideError
from ingest_core.sinks.delta import DeltaSink
from tests.support import runner
from tests.support.zones import ids


def land_bad_and_good(zone):
    zone.land("a.json.gz", b"no gzip")
    zone.land("b.json", ids(1))


def interrupt(event):
    if isinstance(event, BatchCommitted):
        raise KeyboardInterrupt


@pytest.mark.slow
def test_run_after_a_kill_fails_once_for_what_was_set_aside(local):
    def prepare(zone):
        zone.land("0.json", ids(0))
        zone.run()
        land_bad_and_good(zone)
        return zone.stream()

    failed = []
    for zone, stream in runner.at_each_step(local, prepare):
        try:
            stream.run()
            failed.append([])
        except FilesSetAsideError as error:
            failed.append([file.path.rpartition("/")[2] for file in error.result.set_aside_files])
        assert (stream.run().set_aside, zone.ids()) == (0, [0, 1])

    # The last run lived. The one before it died between its last write and raising the failure.
    assert failed == [["a.json.gz"]] * (len(failed) - 2) + [[], []]


def test_run_after_an_interruption_fails_once_for_what_was_set_aside(zone):
    land_bad_and_good(zone)
    with pytest.raises(KeyboardInterrupt):
        zone.stream().run(on_event=interrupt)

    with pytest.raises(FilesSetAsideError, match=r"a\.json\.gz"):
        zone.run()

    assert zone.run().set_aside == 0
    assert zone.keys("table/_checkpoints/default/unreported") == []


def test_file_that_was_mended_meanwhile_fails_no_run(local):
    land_bad_and_good(local)
    local.land("c.json", b"\0\0\0")
    with pytest.raises(KeyboardInterrupt):
        local.stream().run(on_event=interrupt)
    local.land("c.json", ids(2))

    with pytest.raises(FilesSetAsideError, match="set aside 1 file:") as failure:
        local.run()

    assert ("c.json" in str(failure.value), local.ids()) == (False, [1, 2])


def test_run_that_loses_a_race_does_not_fail_for_the_winners_file(local, monkeypatch):
    land_bad_and_good(local)

    def overtaken(*arguments):
        monkeypatch.setattr(DeltaSink, "commit", commit)
        with pytest.raises(FilesSetAsideError):
            local.run()
        return commit(*arguments)

    commit = DeltaSink.commit
    monkeypatch.setattr(DeltaSink, "commit", overtaken)

    assert [local.run().set_aside, local.run().set_aside] == [0, 0]
