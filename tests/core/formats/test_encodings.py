import codecs
import gzip
import random

import pyarrow as pa
import pytest

from ingest_core.formats import text
from tests.support.containers import create_zip
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids

WESTERN = [
    *("é", "café", "£10", "Zoë", "20°C", "5 µm", "1\xa0000\xa0€", "it’s “fine”", "AÇÃO"),  # noqa: RUF001
    *("Größe", "Søren Kjær, København", "Muñoz, Peña y Núñez", "Città di Forlì", "Åsa Öberg"),
    *("5 € or 7 €", "20° to 25°", "½ cup"),
]
OTHER = {
    "cp1250": "Zażółć gęślą jaźń. Łódź leży w środkowej Polsce, a Gdańsk nad Bałtykiem",
    "cp1251": "Москва является столицей России. Иван Петров живёт в Казани",
    "cp1253": "Η Αθήνα είναι η πρωτεύουσα της Ελλάδας και η μεγαλύτερη πόλη",  # noqa: RUF001
    "cp1254": "Işık Doğan ve Ayşe Yılmaz İstanbul'da yaşıyor",  # noqa: RUF001
    "cp850": "Herr Müller aus Köln grüßt die Bäckerei in Düsseldorf",
    "cp932": "東京は日本の首都です。田中さんは大阪に住んでいます",
    "cp949": "서울은 대한민국의 수도입니다. 김철수는 부산에 삽니다",
    "euc_jp": "山田太郎 横浜市 佐藤花子 川崎市 高橋一郎 練馬区",
    "gbk": "北京是中国的首都。张三和李四住在上海市",
    "iso2022_jp": "東京は日本の首都です",
    "koi8_r": "Москва является столицей России. Иван Петров живёт в Казани",
}


def test_short_western_european_files_are_loaded(local):
    for index, line in enumerate(WESTERN):
        local.land(f"{index:02}.log", f"{line}\n".encode("cp1252"))
    local.run()

    assert local.column("value") == WESTERN


def test_other_code_pages_are_read_correctly_or_set_aside(local):
    expected = {}
    for encoding, line in OTHER.items():
        for word_count in (2, 4, 20):
            name = f"{encoding}-{word_count}.log"
            expected[name] = " ".join(line.split()[:word_count])
            local.land(name, f"{expected[name]}\n".encode(encoding))

    problems = run_and_get_set_aside(local.stream())

    assert all("encoding" in problem.reason for problem in problems.values())
    assert local.column("value") == [expected[n] for n in sorted(expected) if n not in problems]
    assert problems.keys().isdisjoint(["cp1251-20.log", "cp932-20.log", "cp949-20.log"])


def test_wide_encodings_are_read_with_and_without_a_bom(local):
    expected = []
    for encoding in ("utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le"):
        for bom_count in range(3):
            expected.append({"id": "1", "city": "Łódź 東京"})
            content = "\ufeff" * bom_count + "id,city\r\n1,Łódź 東京\r\n"
            local.land(f"{encoding}-{bom_count}.csv", content.encode(encoding))
    local.run()

    assert local.rows() == expected


@pytest.mark.parametrize("block_size", [5, 1 << 20])
def test_boms_at_line_starts_are_removed(local, monkeypatch, block_size):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_size)
    local.land("a.log", "\ufeff\ufeffa\n\ufeffbc\r\n\ufeff\ufeffd\ufeffe\n\ufeff")
    local.run()

    assert local.column("value") == ["a", "bc", "d\ufeffe"]


def test_concatenated_json_files_with_boms_have_no_broken_record(local):
    local.land("a.json", b"".join(codecs.BOM_UTF8 + encode(ids(number)) for number in range(3)))
    local.run()

    assert (local.ids(), any(local.rescued())) == ([0, 1, 2], False)


def test_bom_overrides_the_encoding_option(local):
    local.land("a.csv", "name\nZoë\n".encode("utf-8-sig"))
    local.land("b.csv", "name\nZoë\n".encode("cp1252"))
    local.run(encoding="cp1252")

    assert local.rows() == [{"name": "Zoë"}] * 2


def test_xml_declaration_applies_only_if_the_text_is_not_utf8(local):
    document = '<?xml version="1.0" encoding="ISO-8859-1"?><row><name>Zoë €</name></row>'
    local.land("a.xml", document.encode())
    local.land("b.xml", document.encode("cp1252"))
    local.run(row_tag="row")

    assert local.rows() == [{"name": "Zoë €"}] * 2


@pytest.mark.parametrize("name", ["Müller", "Иванов"])
def test_utf8_with_an_invalid_byte_is_not_garbled(local, name):
    padding = b"".join(b"%d,plain\n" % number for number in range(120_000))
    local.land("a.csv", b"id,name\n0,caf\xe9\n" + padding + f"1,{name}\n".encode())

    assert "encoding" in run_and_get_set_aside(local.stream())["a.csv"].reason


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_encoding_is_decided_from_the_whole_file(local, workers):
    padding = f"0,{'x' * 997}\n" * 21_000
    local.land("a.csv", f"id,name\n{padding}1,Müller\n".encode("latin-1"))
    local.land("b.csv", f"id,name\n2,José\n{padding}3,Łódź Gdańsk\n".encode("cp1250"))

    assert list(run_and_get_set_aside(local.stream(), workers=workers)) == ["b.csv"]
    assert local.column("name").count("Müller") == 1


@pytest.mark.parametrize("format_name", ["json", "csv", "text", "xml"])
def test_binary_content_is_set_aside_with_its_type(local, format_name):
    noise = random.Random(16).randbytes(2_000)
    files = {
        "PDF": b"%PDF-1.4\n1 0 obj\n[0 0 612 792]\n{}\nendobj\n",
        "Parquet": encode(pa.table({"id": [1]})),
        "image": gzip.compress(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + noise),
        "workbook": create_zip({"[Content_Types].xml": "<a/>", "xl/workbook.xml": "<a/>"}),
        "binary data": b"{\n" + noise,
        "NUL": bytes(1_000),
    }
    for name, content in files.items():
        local.land(name, content)
    options = {"row_tag": "row"} if format_name == "xml" else {}

    problems = run_and_get_set_aside(local.stream(format=format_name, **options))

    assert [name for name in files if name not in problems[name].reason] == []


def test_text_with_control_bytes_is_text(local):
    lines = ["1\x01a\x02b\x03c", "\x1b[31merror\x1b[0m\x07", "ab\0\0\0\0,c\0\0\0", "Zoë\0\0\0,1"]
    for index, line in enumerate(lines):
        local.land(f"{index}.log", f"{line}\n{line}\n".encode("cp1252"))
    local.run()

    assert local.column("value")[::2] == lines


def test_nul_is_accepted_as_the_line_separator(local):
    local.land("a.log", "a\0b\0c\0d\0e\0f\0g\0")
    local.run(line_sep="\0")

    assert local.column("value") == list("abcdefg")
