"""A value that does not fit its type stays with its row, or its file is set aside."""

import pytest

from ingest_core import FilesSetAsideError
from tests.core.databricks.test_sql import refresh

HINTS = ", schemaHints => 'Records ARRAY<STRUCT<id INT, size INT, parts ARRAY<INT>>>, n INT'"


@pytest.mark.parametrize(
    ("columns", "rest"),
    [
        ("explode(Records)", ""),
        ("inline(Records)", ""),
        ("r.*", "LATERAL VIEW explode(Records) v AS r"),
        ("r.id, r.size", "LATERAL VIEW explode(Records) v AS r"),
        ("explode(Records.size) AS size", ""),
    ],
)
def test_nested_value_that_changes_type_is_rescued_with_its_exploded_row(local, columns, rest):
    local.land("a.json", [{"Records": [{"id": 1, "size": 5}]}])
    refresh(local, columns, rest)
    local.land("b.json", [{"Records": [{"id": 2, "size": 6}, {"id": 3, "size": "large"}]}])
    refresh(local, columns, rest)

    assert sorted(local.rescued(), key=bool) == [None, None, {"Records": [{"size": "large"}]}]


def test_nested_generators_keep_only_the_shown_element(local):
    records = [{"id": 1, "parts": [1]}, {"id": 2, "size": "secret", "parts": [2, "two"]}]
    local.land("a.json", [{"Records": records}])
    views = "LATERAL VIEW explode(Records) v AS r LATERAL VIEW explode(r.parts) w AS part"
    refresh(local, "r.id, part", views, HINTS)

    assert local.column("part") == [1, 2, None]
    assert local.rescued() == [None, None, {"Records": [{"parts": ["two"]}]}]


@pytest.mark.parametrize(
    ("columns", "rest", "row"),
    [
        ("explode(Records) AS r", "", {"Records": "s3cret"}),
        ("n * 2 AS twice", "", {"n": "s3cret"}),
        ("sha2(string(n), 256) AS digest", "", {"n": "s3cret"}),
        ("*, 1 AS one", "WHERE n > 0", {"n": "s3cret"}),
        (
            "r.id",
            "LATERAL VIEW explode(Records) v AS r WHERE r.size > 0",
            {"Records": [{"size": "s3cret"}]},
        ),
    ],
)
def test_file_is_set_aside_if_the_query_would_lose_a_value_that_it_uses(local, columns, rest, row):
    local.land("a.json", [{"n": 1, "Records": [{"id": 1, "size": 1}]}])
    local.land("b.json", [row])
    with pytest.raises(FilesSetAsideError, match=r"b\.json: .*schemaHints") as raised:
        refresh(local, columns, rest, HINTS)

    assert len(local.rows()) == 1
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("columns", "rest", "expected"),
    [
        ("n, n * 2 AS twice", "", [None, {"n": "many"}]),
        ("n * 2 AS twice, _rescued_data", "", [None, {"n": "many"}]),
        ("n * 2 AS twice", "WHERE id = 1", [None]),
        ("n", "WHERE n > 0 AND _rescued_data IS NULL", [None]),
    ],
)
def test_file_loads_if_the_value_is_kept_or_its_row_is_dropped_on_purpose(
    local, columns, rest, expected
):
    local.land("a.json", [{"id": 1, "n": 1}, {"id": 2, "n": "many"}])
    refresh(local, columns, rest, HINTS)

    assert local.rescued() == expected


@pytest.mark.parametrize(("columns", "rest"), [("id", ""), ("*", "WHERE id > 0")])
def test_file_is_set_aside_if_the_query_would_drop_a_malformed_record(local, columns, rest):
    local.land("a.json", [{"id": 1}])
    local.land("b.json", '{"id": 2}\n{"id": 3, s3cret\n')
    with pytest.raises(FilesSetAsideError, match=r"b\.json: .*malformed record") as raised:
        refresh(local, columns, rest)
    assert (local.ids(), "s3cret" in str(raised.value)) == ([1], False)

    refresh(local, columns, rest, ", mode => 'DROPMALFORMED'")
    assert local.ids() == [1, 2]
