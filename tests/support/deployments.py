"""The example project as `make dagster` and `make airflow` run it."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import boto3
from deltalake import DeltaTable

from tests.support.servers import free_ports
from tests.support.zones import encode

EXAMPLE = Path(__file__).parents[2] / "example_project"


class Deployment:
    def __init__(self, data, url, endpoint):
        self.data, self.url, self.endpoint = data, url, endpoint
        self.s3 = boto3.client("s3", endpoint_url=endpoint)

    def upload(self, name, records):
        self.s3.put_object(Bucket="landing", Key=f"orders/{name}", Body=encode(records))

    def rows(self, *columns):
        access = {"endpoint": self.endpoint, "allow_http": "true"}
        table = DeltaTable("s3://lake/orders", storage_options=access)
        found = table.to_pyarrow_table(engine="datafusion").select(columns)
        return sorted(tuple(row.values()) for row in found.to_pylist())

    def call(self, path, body=None, method=None):
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        request = urllib.request.Request(self.url + path, content, headers, method=method)
        with urllib.request.urlopen(request, timeout=60) as reply:
            return json.load(reply)


@contextmanager
def deployed(orchestrator, data, **variables):
    [port] = free_ports(1)
    command = [sys.executable, EXAMPLE / "serve.py", orchestrator, "--no-feed"]
    command += ["--data", data, "--port", str(port)]
    environment = os.environ | variables
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            _, endpoint, url = (server.stdout.readline().split()[-1] for _ in range(3))
            yield Deployment(data, url, endpoint)
        finally:
            server.terminate()


def eventually(look, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"still {found!r}"
        time.sleep(0.5)
    return found
