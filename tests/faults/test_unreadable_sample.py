import pytest

from ingest_core.engine import loader
from tests.support.zones import ids


@pytest.mark.parametrize("batch", [1, 2, 3, 1_000])
def test_sample_of_unreadable_files_does_not_fix_a_schema_with_no_columns(
    local, monkeypatch, batch
):
    monkeypatch.setattr(loader, "SAMPLE_FILES", 2)
    for name in "ab":
        local.land(f"{name}.json.gz", b"no gzip")
    local.land("c.json", ids(1))

    local.run(
        schema_evolution_mode="rescue", ignore_corrupt_files=True, max_files_per_trigger=batch
    )

    assert (local.rows(), local.rescued()) == ([{"id": "1"}], [None])
