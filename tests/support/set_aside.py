"""Run a stream that is expected to set files aside."""

from pathlib import PurePath

import pytest

from ingest_core import FilesSetAsideError


def run_and_get_set_aside(stream, **arguments):
    """Return each newly set-aside file's problem, by file name."""
    with pytest.raises(FilesSetAsideError) as failure:
        stream.run(**arguments)
    return {PurePath(p.path).name: p for p in failure.value.result.set_aside_files}
