import bz2
import gzip
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import FilesSetAsideError
from ingest_core.formats import binary, text


@given(
    content=st.text("a1é|\r\n", min_size=1),
    sep=st.sampled_from([None, "||", "\n"]),
    block=st.integers(2, 20),
)
def test_each_line_is_a_row_of_text(local, monkeypatch, content, sep, block):
    zone = local.fresh()
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    zone.land("a.log", content)
    zone.run(line_sep=sep, infer_column_types=True, encoding="utf-8")

    lines = re.split(re.escape(sep) if sep else "\r\n|\r|\n", content)
    assert zone.column("value") == (lines if lines[-1] else lines[:-1])


def test_whole_text_is_one_row_however_it_is_packed(local):
    content = "é\r\n\nb\n"
    local.land("a.txt.gz", gzip.compress(content.encode("utf-16")))
    local.land("b.txt.bz2", bz2.compress(content.encode()))
    local.land("c.txt.zst", pa.compress(content.encode(), "zstd", asbytes=True))
    local.run(format="text", whole_text=True)

    assert local.column("value") == [content] * 3


def test_binary_file_is_a_row_with_its_bytes_as_they_are(zone):
    content = gzip.compress(b"\0\xff")
    url = zone.land("day=1/a b.gz", content)
    zone.run(format="binaryFile")

    [row] = zone.rows()
    assert row.pop("modificationTime").year > 2025
    assert row == {"path": url, "length": len(content), "content": content, "day": "1"}


def test_binary_file_past_the_limit_is_refused(local, monkeypatch):
    monkeypatch.setattr(binary, "MAX_FILE_BYTES", 1 << 20)
    local.land("a.bin", bytes(2 << 20))

    with pytest.raises(FilesSetAsideError, match="larger than 1 MiB"):
        local.run(format="binaryFile")
