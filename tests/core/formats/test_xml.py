import gzip
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import ConfigError, FilesSetAsideError
from ingest_core.formats import text

ORDERS = """<orders>
  <order id="1"><city> Montréal </city><tag>a</tag><price currency='EUR'>1.50</price></order>
  <order id="2"><city><![CDATA[<Oslo>]]> &amp; co</city><tag>b</tag><tag/><price>2</price></order>
</orders>"""
TYPED = {"row_tag": "order", "infer_column_types": True}


def test_nested_and_repeated_elements_keep_their_source_text(local):
    local.land("a.xml", ORDERS)
    local.run(row_tag="order")

    assert local.rows() == [
        {"_id": "1", "city": "Montréal", "tag": "a", "price": "<price currency='EUR'>1.50</price>"},
        {"_id": "2", "city": "<Oslo> & co", "tag": "<tag>b</tag><tag/>", "price": "2"},
    ]


def test_with_types_they_are_structs_and_arrays(local):
    local.land("a.xml", ORDERS)
    local.run(**TYPED)

    assert local.column("_id") == [1, 2]
    assert local.column("tag") == [["a"], ["b", ""]]
    assert local.column("price") == [
        {"_currency": "EUR", "_VALUE": 1.5},
        {"_currency": None, "_VALUE": 2},
    ]


SAVED = {
    "latin-1": ('<?xml version="1.0" encoding="ISO-8859-1"?>' + ORDERS).encode("latin-1"),
    "utf-16": ('<?xml version="1.0" encoding="UTF-16"?>' + ORDERS).encode("utf-16"),
    "wrongly utf-16": '<?xml version="1.0" encoding="utf-16"?>' + ORDERS,
    "bom and blank line": '\ufeff\n<?xml version="1.0"?>\n<!-- <order/> -->' + ORDERS,
    "no root": ORDERS.replace("<orders>", "").replace("</orders>", ""),
    "default namespace": ORDERS.replace("<order ", '<order xmlns="urn:x" '),
    "outside dtd": '<!DOCTYPE orders SYSTEM "orders.dtd">' + ORDERS,
}


@pytest.mark.parametrize("how", SAVED)
def test_file_as_people_save_it_gives_the_clean_rows(local, how):
    local.land("a.xml.gz", gzip.compress(ORDERS.encode()))
    local.land("b.xml", SAVED[how])
    local.run(**TYPED)

    assert local.rows()[2:] == local.rows()[:2] != []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.sampled
def test_shapes_from_different_files_merge(local, order, workers):
    for n, inner in enumerate(["<v>1</v>", '<v u="m">2</v>', "<v>3</v><v>4.5</v>"][::order]):
        local.land(f"{n}.xml", f"<order>{inner}</order>")
    result = local.stream(**TYPED, max_files_per_trigger=1).run(workers=workers)

    assert [[v["_VALUE"] for v in row] for row in local.column("v")][::order] == [
        [1],
        [2],
        [3, 4.5],
    ]
    assert result.rescued_rows == 0


def test_misfits_are_rescued_with_their_nesting(local):
    inner = '<n u="m">1</n><r>1</r><r>2</r><o><k>x</k><new>y</new></o><m><a>1</a><b>z</b></m>'
    local.land("a.xml", f"<order>{inner}</order>")
    local.run(row_tag="order", schema="n INT, r INT, o STRUCT<k: STRING>, m MAP<STRING, INT>")

    assert local.rows() == [{"n": None, "r": None, "o": {"k": "x"}, "m": [("a", 1), ("b", None)]}]
    assert local.rescued() == [
        {"n": {"_u": "m", "_VALUE": "1"}, "r": ["1", "2"], "o": {"new": "y"}, "m": {"b": "z"}}
    ]


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({}, {"_x:id": "1", "x:a": "NA", "b": None, "_VALUE": "t"}),
        ({"ignore_namespace": True}, {"_id": "1", "a": "NA", "b": None, "_VALUE": "t"}),
        (
            {"attribute_prefix": "", "value_tag": "v", "null_value": "NA"},
            {"x:id": "1", "x:a": None, "b": None, "v": "t"},
        ),
        (
            {"exclude_attribute": True, "ignore_surrounding_spaces": False},
            {"x:a": " NA", "b": None, "_VALUE": "t"},
        ),
    ],
)
def test_options(local, options, row):
    inner = '<x:a i:type="xsd:string"> NA</x:a><b i:nil="true"/>t'
    local.land("a.xml", f'<all xmlns:x="urn:x"><x:order x:id="1">{inner}</x:order></all>')
    local.run(row_tag="order", **options)

    assert local.rows() == [row]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "ha">]><a><order><v>&e;</v></order></a>', "entity 'e'"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]><a><order>&e;</order></a>', "entity 'e'"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><order>&e;</order></a>', "entity 'e'"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><order v="&amp;&e;"/></a>', "entity 'e'"),
        (ORDERS[:-20], "not well-formed"),
        (ORDERS.replace("&amp;", "&"), "at line 3"),
        (ORDERS.replace("order ", "Order ").replace("order>", "Order>"), "<orders> <Order>"),
        ("id,name\n", "no XML at all"),
        ("<Error>Access denied</Error>", "<Error>"),
        ('<Order id="1"/>', "<Order>"),
        ('<?xml version="1.0" encoding="hex"?><order/>', "not hex"),
        ("<order>" + "<a>" * 5000 + "</a>" * 5000 + "</order>", "100 levels"),
    ],
)
def test_bad_file_is_set_aside_with_its_cause(local, content, cause):
    local.land("a.xml", content)
    local.land("b.xml", ORDERS)
    local.land("c.xml", "<orders>\n</orders>")

    with pytest.raises(FilesSetAsideError, match=cause) as failure:
        local.run(row_tag="order")

    assert (failure.value.result.set_aside, local.column("_id")) == (1, ["1", "2"])


def test_row_tag_is_asked_for(local):
    local.land("a.xml", ORDERS)

    with pytest.raises(ConfigError, match="XML_ROW_TAG_MISSING"):
        local.run()


LEAVES = st.text("ab1<&>é/'\"", min_size=1, max_size=4)
ELEMENTS = st.recursive(
    LEAVES, lambda inner: st.lists(st.tuples(st.sampled_from("abc"), inner), min_size=1, max_size=3)
)


def element(name, content):
    built = ElementTree.Element(name)
    if isinstance(content, str):
        built.text = content
    else:
        built.extend(element(*child) for child in content)
    return built


def leaves(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves(part)]
    return [] if value is None else [str(value)]


@given(rows=st.lists(ELEMENTS, min_size=1, max_size=5), block=st.integers(16, 200))
def test_every_value_arrives_wherever_blocks_end(local, monkeypatch, rows, block):
    zone = local.fresh()
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    root = element("all", [("order", row) for row in rows])
    zone.land("a.xml", ElementTree.tostring(root, "unicode"))
    zone.run(**TYPED, encoding="utf-8")

    assert [sorted(leaves(row)) for row in zone.rows()] == [sorted(r.itertext()) for r in root]

    plain = local.fresh()
    plain.land("a.xml", ElementTree.tostring(element("all", [("order", [("v", r)]) for r in rows])))
    plain.run(row_tag="order")
    sources = [ElementTree.tostring(element("v", row)).decode() for row in rows]
    assert plain.column("v") == [
        r if isinstance(r, str) else s for r, s in zip(rows, sources, strict=True)
    ]
