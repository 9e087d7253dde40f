"""Servers on loopback for the benchmarks. As a program: `servers.py PORT SERVER_PORT REPLAY`."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import obstore

DELAY = 0.05
os.environ.update(
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret123",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_METADATA_ENDPOINT="http://127.0.0.1:9",
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(command, port):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            assert server.poll() is None, f"{command} exited"
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def moto():
    port = free_port()
    return serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port)


@contextmanager
def seaweedfs(weed):
    with tempfile.TemporaryDirectory() as folder:
        flags = f"""-dir={folder} -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
            -master.volumeSizeLimitMB=256 -volume.max=100 -s3 -s3.port=8333 -s3.port.iceberg=0
            -filer.localSocket={folder}/f.sock -s3.localSocket={folder}/s.sock"""
        with serving([weed, "server", *flags.split()], 8333) as endpoint:
            yield endpoint


def distant(endpoint, replay):
    """A proxy that adds 50 ms to each GET. With `replay` it repeats the answers it has seen."""
    port = free_port()
    return serving([sys.executable, __file__, port, endpoint.rpartition(":")[2], int(replay)], port)


def delayed(endpoint, milliseconds):
    port, program = free_port(), Path(__file__).with_name("delay.py")
    return serving([sys.executable, program, port, endpoint.rpartition(":")[2], milliseconds], port)


@contextmanager
def dask(workers):
    """A scheduler and its workers in processes of their own. Gives the address."""
    port, program = free_port(), [sys.executable, "-m", "dask"]
    here = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    with serving([*program, "scheduler", *here, "--port", port], port), ExitStack() as stack:
        for own in (free_port() for _ in range(workers)):
            how = ["--no-nanny", "--nthreads", 1, "--worker-port", own]
            stack.enter_context(serving([*program, "worker", address, *here, *how], own))
        yield address


def upload(endpoint, folder, prefix):
    """Into the bucket `bench`."""
    s3 = boto3.client("s3", endpoint_url=endpoint)
    if not s3.list_buckets()["Buckets"]:
        s3.create_bucket(Bucket="bench")
    store, paths = bucket(endpoint), [path for path in Path(folder).rglob("*") if path.is_file()]
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(store.put, (f"{prefix}/{p.relative_to(folder)}" for p in paths), paths))


def bucket(endpoint):
    return obstore.store.S3Store("bench", endpoint=endpoint, client_options={"allow_http": True})


async def relay(port, server_port, replay):
    answers = {}

    async def ask(line, headers):
        reader, writer = await asyncio.open_connection("127.0.0.1", server_port, limit=1 << 22)
        writer.write(line.replace(b"HTTP/1.1", b"HTTP/1.0") + b"\r\n" + headers)
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
        writer.close()
        return b"HTTP/1.1 %b OK\r\nContent-Length: %d\r\n\r\n%b" % (head[9:12], len(body), body)

    async def serve(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                line, _, headers = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
                await asyncio.sleep(DELAY)
                if not (replay and line in answers):
                    answers[line] = await ask(line, headers)
                writer.write(answers[line])
                await writer.drain()

    await (await asyncio.start_server(serve, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(relay(*map(int, sys.argv[1:])))
