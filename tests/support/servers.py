"""Real servers and emulators on loopback, each started when a test first needs it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import botocore.session
import pytest

AZURITE = Path(__file__).parents[2] / ".tools/azurite/node_modules/.bin/azurite"
# Unpatched, moto lists its own directory for each request, and its conditional PUT is not atomic.
_MOTO = """
import threading, moto.backends, moto.server
from moto.s3.responses import S3Response
modules = list(moto.backends.list_of_moto_modules())
moto.backends.list_of_moto_modules = lambda: modules
lock, put_object = threading.Lock(), S3Response.put_object
def put_atomically(response):
    with lock:
        return put_object(response)
S3Response.put_object = put_atomically
moto.server.main()
"""


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, *ports):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as server:
        try:
            deadline = time.monotonic() + 90
            while not all(map(is_listening, ports)):
                assert server.poll() is None, f"{command} exited"
                assert time.monotonic() < deadline, f"{command} did not start"
                time.sleep(0.1)
            yield
        finally:
            server.kill()


def share_service_models():
    """Each of boto3's sessions would read them again, which takes longer than a run."""
    loader = botocore.session.Session().get_component("data_loader")
    botocore.session.create_loader = lambda *_: loader
    return loader


def moto():
    [port] = free_ports(1)
    with serving([sys.executable, "-c", _MOTO, "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


def azurite():
    """The addresses of its blobs and of its queues."""
    assert AZURITE.exists(), "run `make .tools/azurite`"
    ports = free_ports(3)
    command = ["node", AZURITE, "--silent", "--disableTelemetry", "--inMemoryPersistence"]
    command.append("--skipApiVersionCheck")
    for service, port in zip(["blob", "queue", "table"], ports, strict=True):
        command += [f"--{service}Host", "127.0.0.1", f"--{service}Port", port]
    with serving(command, *ports):
        yield [f"http://127.0.0.1:{port}" for port in ports[:2]]


def gcs_emulator():
    [port] = free_ports(1)
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    with serving([*command, "-H", "127.0.0.1", "--port", port], port):
        yield f"http://127.0.0.1:{port}"


def pubsub_emulator():
    sdk = Path(os.environ.get("GCLOUD_SDK_ROOT", "/usr/lib/google-cloud-sdk"))
    jars = sorted(sdk.glob("platform/pubsub-emulator/lib/cloud-pubsub-emulator-*.jar"))
    if not (jars and shutil.which("java")):
        pytest.skip("Google's Pub/Sub emulator is not installed")
    [port] = free_ports(1)
    with serving(
        ["java", "-Xmx256m", "-jar", jars[-1], "--host=127.0.0.1", f"--port={port}"], port
    ):
        yield f"127.0.0.1:{port}"
