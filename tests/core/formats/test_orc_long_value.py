import sys

import pyarrow as pa
import pyarrow.orc
import pytest

from tests.support.set_aside import run_and_get_set_aside


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_DATA")
@pytest.mark.parametrize(
    ("mebibytes", "codec"), [(100, "zstd"), (200, "zstd"), (70, "uncompressed")]
)
def test_orc_string_past_the_record_limit_is_refused_for_its_size(local, mebibytes, codec):
    output = pa.BufferOutputStream()
    pyarrow.orc.write_table(pa.table({"v": ["x" * (mebibytes << 20)]}), output, compression=codec)
    local.land("a.orc", output.getvalue().to_pybytes())

    assert "more than 64 MiB" in run_and_get_set_aside(local.stream())["a.orc"].reason
