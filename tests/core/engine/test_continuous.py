import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from ingest_core import BatchCommitted, ConfigError, FilesSetAsideError, StorageError
from tests.support.deployments import eventually
from tests.support.proxy import proxy
from tests.support.zones import ids


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.sampled
def test_it_loads_what_lands_and_stops_cleanly_on_a_signal(local, number):
    command = ["run", local.source, local.table, "--processing-time", "0.05", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "ingest_core", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        for row in (1, 2):
            os.rename(
                local.land("_part", [{"id": row, f"c{row}": 1}]), f"{local.source}/{row}.json"
            )
            eventually(lambda row=row: local.stream().status().rows == row)
        process.send_signal(number)
        output, log = process.communicate(timeout=30)

    assert (process.returncode, json.loads(output)["rows"], local.ids()) == (0, 2, [1, 2])
    assert log.count("Batch ") == 2
    assert "continuous_full_listing" in [
        finding.name for finding in local.stream().doctor().findings
    ]


def test_stop_ends_a_run_between_batches_and_hides_no_file_from_the_next(local):
    for number in range(3):
        local.land(f"2020-01-0{number + 1}.json", ids(number))
    stream, stop = (
        local.stream(max_files_per_trigger=1, use_incremental_listing=True),
        threading.Event(),
    )

    result = stream.run(stop=stop, on_event=lambda e: isinstance(e, BatchCommitted) and stop.set())

    assert (result.files, stream.run().files) == (1, 2)


@pytest.mark.slow
def test_it_outlasts_a_bad_file_and_an_outage(s3):
    s3.land("a.json", ids(1))
    s3.land("bad.json.gz", b"\x1f\x8b")
    stop, outage = threading.Event(), []

    def on_event(event):
        if getattr(event, "batch", None) == 1:
            s3.land("b.json", ids(2))
            outage.extend([("refuse", 403)] * 2)
        elif getattr(event, "batch", None) == 2:
            stop.set()

    def rule(method, path):
        return outage.pop() if outage and "prefix=in" in path else None

    with proxy(s3.endpoint, rule) as options, pytest.raises(FilesSetAsideError) as failure:
        s3.stream(storage_options=options).run(processing_time=0, stop=stop, on_event=on_event)

    assert (failure.value.result.rows, s3.ids(), outage) == (2, [1, 2], [])


def test_wrong_call_fails_at_once(local):
    with pytest.raises(StorageError, match="CF_SOURCE_NOT_FOUND"):
        local.stream(source=f"{local.root}/typo").run(processing_time="1 second")
    with pytest.raises(ConfigError, match="processing_time"):
        local.stream().run(processing_time="often")
