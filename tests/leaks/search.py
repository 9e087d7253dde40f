"""Secrets are planted in each way that they can be given, and found nowhere afterwards.

Each holds the word `hush`, except Azurite's key and its signatures, which must be real. The same
search runs under a real scheduler in `airflow_wrapper/test_scheduler.py`, and on Dask's logs in
`core/engine/test_clusters.py`.
"""

import logging
import re
import traceback

import pytest

from ingest_core import IngestError
from tests.support.clouds import KEY

SECRET = re.compile(rb"hush|sig=(?!REDACTED)[\w%]|" + KEY[:30].encode())
KEYS = {"access_key_id": "hush-id", "secret_access_key": "hush-key", "session_token": "hush-token"}
HEARD = []
"""The headers of each request to the store that refuses."""


class Search:
    """Looks in what it is shown, the logs, the output, and every file that the test left."""

    def __init__(self, folder, caplog, capfd):
        caplog.set_level(logging.INFO)
        caplog.set_level(logging.DEBUG, "ingest_core")
        self.folder, self.caplog, self.capfd = folder, caplog, capfd
        self.shown = []

    def show(self, *things):
        for thing in things:
            self.shown += [str(thing), repr(thing)]
            if hasattr(thing, "to_dict"):
                self.shown.append(repr(thing.to_dict()))

    def fails(self, action, kind=IngestError):
        with pytest.raises(kind) as caught:
            action()
        # Less the tests' own lines, in which the secrets are typed.
        trace = "".join(traceback.format_exception(caught.value))
        self.show(caught.value, re.sub(r'tests/leaks/\w+\.py", .*\n.*', "", trace))
        return caught.value

    def leaks(self, *zones):
        texts = [*self.shown, self.caplog.text, *self.capfd.readouterr()]
        texts += [str(zone.read().to_pylist()) for zone in zones]  # Parquet is compressed
        contents = [text.encode() for text in texts]
        contents += [zone.content(key) for zone in zones for key in zone.keys("table")]
        files = (path for path in self.folder.rglob("*") if path.is_file())
        contents += [path.read_bytes() for path in files if "given" not in path.parts]
        found = filter(None, map(SECRET.search, contents))
        return [at.string[max(at.start() - 200, 0) : at.end() + 40] for at in found]
