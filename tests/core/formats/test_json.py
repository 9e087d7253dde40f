import bz2
import json
import math
import random

import pyarrow as pa
import pytest

from ingest_core import ConfigError, FilesSetAsideError
from ingest_core.engine.rows import RowBuilder
from ingest_core.formats import json_cells, text
from tests.support.zones import ids

RECORDS = [{"id": n, "note": f'é "{n}" \\ }},{{ ]\n', "o": {"k": [n]}} for n in range(3)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def test_string_columns_keep_the_exact_source_text(local):
    local.land(
        "a.json", '{"v":[{"p":1}]}\n{"v":{"q":2}}\n{"v":"z"}\n{"v":1.10}\n{"v":{ "a" : 1e3 }}'
    )
    local.run()

    assert local.column("v") == ['[{"p":1}]', '{"q":2}', "z", "1.10", '{ "a" : 1e3 }']


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.rstrip(),
        LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\r"),
        LINES.replace("\n", ""),
        "\n\n" + LINES.replace("\n", "\n  \n"),
        "\ufeff" + LINES,
        LINES.encode("utf-16"),
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
        json.dumps(RECORDS, ensure_ascii=False).encode("cp1252"),
        "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
        json.dumps(RECORDS[:2]) + "\n" + json.dumps(RECORDS[2:]),
        "\n".join(json.dumps(record, indent=4) for record in RECORDS),
    ],
    ids=lambda content: f"{len(content)} long",
)
def test_every_layout_gives_the_same_rows(local, content):
    local.land("a.json", content)
    local.run(infer_column_types=True)

    assert local.rows() == RECORDS
    assert local.rescued() == [None] * 3


@pytest.mark.parametrize("indent", [None, 1])
def test_array_is_cut_between_records_wherever_blocks_end(local, monkeypatch, indent):
    monkeypatch.setattr(text, "BLOCK_BYTES", 7)
    local.land("a.json", json.dumps(RECORDS * 5, indent=indent))
    local.run(infer_column_types=True)

    assert local.rows() == RECORDS * 5


@pytest.mark.parametrize("place", [0, 1])
def test_line_of_five_megabytes_needs_no_tuning(local, place):
    records = [{"id": "1", "v": "a"}, {"id": "3", "v": "c"}]
    records.insert(place, {"id": "2", "v": "b" * 5_000_000})
    local.land("a.json", records)
    local.run()

    assert local.rows() == records


def test_record_past_the_limit_is_refused(local, monkeypatch):
    monkeypatch.setattr("ingest_core.formats.record_buffer.MAX_RECORD_BYTES", 2 << 20)
    local.land("a.json", [{"v": "b" * 5_000_000}])

    with pytest.raises(FilesSetAsideError, match="longer than 2 MiB"):
        local.run()


@pytest.mark.parametrize("frame", ["{}\n{}\n{}", "[{},{},{}]"])
def test_nan_and_infinity_are_numbers(local, frame):
    local.land("a.json", frame.format('{"v":NaN,"l":[NaN]}', '{"v":-Infinity}', '{"v":1.5}'))
    local.run(infer_column_types=True)

    first, *rest = local.column("v")
    assert math.isnan(first)
    assert math.isnan(local.column("l")[0][0])
    assert rest == [-math.inf, 1.5]


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "broken", ['{"id": 2, "v": "cut', '{"id": 2,', "oops", "42", "[1, 2]", "{id: 2}"]
)
def test_broken_line_is_a_row_that_keeps_its_text(local, broken, place):
    lines, rescued = ['{"id": 1}', '{"id": 3}'], [None, None]
    lines.insert(place, broken)
    rescued.insert(place, {"_corrupt_record": broken})
    local.land("a.json", "\n".join(lines))

    result = local.run()

    assert (result.rows, result.rescued_rows) == (3, 1)
    assert local.rescued() == rescued
    assert [value for value in local.column() if value] == ["1", "3"]


def test_damaged_byte_spoils_only_its_own_line(local):
    local.land("a.json", '{"v":"é"}\n'.encode() + b'{"v":"\xc3"}\n')
    local.run()

    assert local.column("v") == ["é", None]
    assert local.rescued() == [None, {"_corrupt_record": '{"v":"\\xc3"}'}]


def test_small_files_parsed_together_keep_their_own_rows(local):
    urls = [
        local.land(f"{n}.json", ids(*[n] * n) if n != 2 else '{"id":2}\n{') for n in range(1, 5)
    ]
    local.run()

    assert local.column("_source_file") == [url for n, url in enumerate(urls, 1) for _ in range(n)]
    assert [(f.rows, f.rescued_rows) for f in local.stream().file_states()] == [
        (1, 0),
        (2, 1),
        (3, 0),
        (4, 0),
    ]


def test_key_that_comes_twice_loses_neither_value(local):
    local.land("a.json", '{"a":1,"a":2,"o":{"k":1,"k":2}}\n{"a":3,"A":4}\n{"a":"x","a":"y"}')
    local.run(schema_hints="a INT, o.k INT")

    assert local.rows() == [{"a": 1, "o": {"k": 1}}, {"a": 3, "o": None}, {"a": None, "o": None}]
    assert local.rescued() == [{"a": 2, "o": {"k": 2}}, {"A": 4}, {"a": "x", "a#2": "y"}]


def test_any_key_can_be_a_column(local):
    record = dict.fromkeys(["a b", "a.b", 'q"', "b\\", "t\t", "k:v", "é", "$", "a,b=c"], "1")
    local.land("a.json", [record, record])
    local.run()

    assert local.rows() == [record, record]


def test_half_a_surrogate_pair_is_rescued(local):
    local.land("a.json", '{"id":1,"v":"\\ud83d"}\n{"id":2,"v":"\\ud83d\\ude00"}')
    local.run()

    assert local.rows() == [{"id": "1", "v": None}, {"id": "2", "v": "😀"}]
    assert local.rescued() == [{"v": "\ud83d"}, None]


@pytest.mark.slow
def test_deep_nesting_ends_in_text_not_in_a_crash(local):
    deep, absurd = ('{"a":' * depth + "1" + "}" * depth for depth in (60, 2_000_000))
    local.land("a.json", f"{deep}\n{absurd}\n")
    local.run(infer_column_types=True)

    value = local.rows()[0]
    while isinstance(value, dict):
        value = value["a"]
    assert value == '{"a":' * 29 + "1" + "}" * 29
    assert local.rescued() == [None, {"_corrupt_record": absurd}]


@pytest.mark.slow
def test_keys_that_are_ids_end_in_advice(local):
    for n in range(25):
        local.land(f"{n}.json", [{"by_user": {f"u{n}_{i}": 1 for i in range(200)}}])

    with pytest.raises(FilesSetAsideError, match="`by_user MAP<STRING, STRING>`"):
        local.run(infer_column_types=True)

    assert local.run(infer_column_types=True, schema_hints="by_user MAP<STRING, INT>").rows == 25


def test_compressed_files_are_read(local):
    local.land("a.json.bz2", bz2.compress(b'{"id":1}'))
    local.land("b.jsonl.zst", pa.compress(b'{"id":2}', "zstd", asbytes=True))
    local.run()

    assert local.ids() == [1, 2]


@pytest.mark.parametrize("names", [["a.json", "b.csv"], ["a.dat"]])
def test_format_must_be_given_when_names_do_not_tell(local, names):
    for name in names:
        local.land(name, ids(1))

    with pytest.raises(ConfigError, match="CF_FILE_FORMAT_REQUIRED"):
        local.run()

    assert local.run(format="json").files == len(names)
    local.land("later", ids(2))
    assert local.run().files == 1


def test_one_file_with_thousands_of_keys_does_not_block_the_stream(local):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", [{f"k{n}": 1 for n in range(4000)}])
    local.land("c.json", ids(2))

    with pytest.raises(FilesSetAsideError, match=r"b\.json.*4,000 columns"):
        local.run()

    assert local.rows() == [{"id": "1"}, {"id": "2"}]


def test_escaped_colon_does_not_hide_a_repeated_key(local):
    local.land("a.json", '{"a\\u003ab":1,"x":1,"x":2}')
    local.run()

    assert (local.rows(), local.rescued()) == ([{"a:b": "1", "x": "1"}], [{"x": 2}])


def test_records_that_share_a_line_survive_a_broken_neighbour(local):
    local.land("a.json", '{"id":1}{"id":2}\n{"id"\n')
    local.run()

    assert local.column() == ["1", "2", None]


def test_pretty_records_may_follow_a_compact_one(local, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50)
    local.land("a.json", '{"id":0}\n' + '{\n  "id": 1\n}\n' * 20)

    assert local.run().rows == 21


def test_a_few_ids_a_record_end_in_advice_long_before_the_column_limit(local):
    local.land("a.json", [{"u": {f"k{n % 600}": 1}} for n in range(5_000)])

    with pytest.raises(FilesSetAsideError, match="`u MAP<STRING, STRING>`"):
        local.run(infer_column_types=True)


@pytest.mark.parametrize("share", [1, 0.8, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_values_survive_any_cut_however_sparse_the_keys(local, monkeypatch, seed, share):
    rng = random.Random(seed)
    monkeypatch.setattr(text, "BLOCK_BYTES", 2_000)
    monkeypatch.setattr(json_cells, "_PART_BYTES", rng.choice([1, 40, 300]))
    words = ["", "plain", '}\n{"', "]\\", "a:b", "é\t"]
    makers = {
        "text": lambda: rng.choice(words),
        "whole": lambda: rng.randint(-(10**18), 10**18),
        "part": lambda: rng.randint(-999, 999) / 8,
        "flag": lambda: rng.random() < 0.5,
        "list": lambda: rng.sample(words, rng.randrange(4)),
        "lists": lambda: [[{"a:b": rng.choice(words)}] for _ in range(rng.randint(1, 2))],
    }
    records = [
        {"id": n} | {k: make() for k, make in makers.items() if not n or rng.random() < share}
        for n in range(200)
    ]
    separators = rng.choice([(",", ":"), (", ", ": ")])
    local.land("a.json", "\r\n".join(json.dumps(r, separators=separators) for r in records))

    assert local.run(infer_column_types=True).rescued_rows == 0
    assert local.rows() == [dict.fromkeys(makers) | record for record in records]


def test_escaped_colon_does_not_hide_a_repeated_key_of_a_map(local):
    local.land("a.json", '{"m":{"\\u003a":1,"x":1,"x":2}}')
    local.run(schema="m MAP<STRING, INT>")

    assert local.rows() == [{"m": None}]
    assert '"x":1,"x":2' in local.column("_rescued_data")[0]


@pytest.mark.parametrize("options", [{}, {"schema": "id STRING"}])
@pytest.mark.parametrize("form", ["lines", "array"])
def test_sparse_records_are_halved_until_they_fit(local, monkeypatch, form, options):
    monkeypatch.setattr("ingest_core.formats.cell_budget.MAX_EMPTY_CELLS", 500)
    records = [{"id": str(n), f"k{n % 40}": str(n)} for n in range(300)]
    local.land("a.json", records if form == "lines" else json.dumps(records, indent=1))
    local.land("b.json", '{"id":"300"}\n{"id"\n')
    sizes, build = [], RowBuilder.build
    monkeypatch.setattr(RowBuilder, "build", lambda *a: sizes.append(len(a[1].blocks)) or build(*a))

    local.run(**options)

    filled = [{k: v for k, v in row.items() if v} for row in local.rows()]
    found = [row | (rest or {}) for row, rest in zip(filled, local.rescued(), strict=True)]
    assert found == [*records, {"id": "300"}, {"_corrupt_record": '{"id"'}]
    assert max(sizes) < 25


@pytest.mark.slow
def test_fields_that_were_taken_are_not_later_refused_as_ids(local, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr("ingest_core.engine.worker.BLOCK_BYTES", 100_000)

    def records(each):
        return [{"o": {f"k{(n * each + k) % 600}": 1 for k in range(each)}} for n in range(6_000)]

    local.land("a.json", records(4) + records(2))

    assert local.run(infer_column_types=True).rows == 12_000
