"""Start Dagster or Airflow on this project, on loopback, with moto for S3 and SQS, and a feed.

Ctrl-C stops it all. Its data is in a temporary folder, unless `--data` names an empty one.
"""

import argparse
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
from feed import land, orders_file

HERE = Path(__file__).resolve().parent
HOST = "127.0.0.1"
KEY, SECRET, REGION = "example-key", "example-secret", "us-east-1"
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
QUIET = {"DAGSTER_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"}


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((HOST, port))


class Processes:
    def __init__(self, data: Path) -> None:
        self.logs = data / "logs"
        self.logs.mkdir()
        self.running: dict[str, subprocess.Popen] = {}
        self.environment = os.environ | QUIET | {"ORDERS_DATA": str(data), "AWS_REGION": REGION}
        self.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def start(self, name: str, *command: object) -> subprocess.Popen:
        with (self.logs / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.environment,
                cwd=self.logs.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.running[name] = process
        return process

    def check(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                sys.exit(f"{name} has stopped:\n{(self.logs / f'{name}.log').read_text()[-3000:]}")

    def await_port(self, port: int) -> None:
        while not is_listening(port):
            self.check()
            time.sleep(0.2)

    def stop(self) -> None:
        for process in self.running.values():
            process.terminate()
        deadline = time.monotonic() + 8
        for process in self.running.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def start_cloud(processes: Processes):
    """A landing bucket that tells a queue of each upload, and a bucket for the table."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    processes.start("moto", "moto_server", "-H", HOST, "-p", port)
    processes.await_port(port)
    endpoint = f"http://{HOST}:{port}"
    session = boto3.Session(KEY, SECRET, region_name=REGION)
    s3, sqs = (session.client(service, endpoint_url=endpoint) for service in ("s3", "sqs"))
    for bucket in ("landing", "lake"):
        s3.create_bucket(Bucket=bucket)
    url = sqs.create_queue(QueueName="orders")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]
    rules = {"QueueConfigurations": [arn | {"Events": ["s3:ObjectCreated:*"]}]}
    s3.put_bucket_notification_configuration(Bucket="landing", NotificationConfiguration=rules)
    processes.environment |= {"ORDERS_QUEUE": url, "LAKE_ENDPOINT": endpoint}
    return s3


def start_dagster(processes: Processes, home: Path, port: int) -> None:
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\nnux:\n  enabled: false\n")
    processes.environment |= {"DAGSTER_HOME": str(home), "LAKE_KEY": KEY, "LAKE_SECRET": SECRET}
    definitions = HERE / "definitions.py"
    processes.start("dagster", "dg", "dev", "-f", definitions, "--host", HOST, "--port", port)


def start_airflow(processes: Processes, home: Path, port: int) -> None:
    extra = {"endpoint_url": processes.environment["LAKE_ENDPOINT"], "region_name": REGION}
    lake = {"conn_type": "aws", "login": KEY, "password": SECRET, "extra": extra}
    processes.environment |= {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW_CONN_LAKE": json.dumps(lake),
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
    }
    processes.environment.setdefault("AIRFLOW__CORE__DAGS_FOLDER", str(HERE / "dags"))
    if processes.start("database", "airflow", "db", "migrate").wait() == 0:
        del processes.running["database"]
    processes.check()
    # Not `airflow standalone`, whose log servers listen on every interface.
    processes.start("api-server", "airflow", "api-server", "--host", HOST, "--port", port)
    processes.start("dag-processor", "airflow", "dag-processor")
    processes.await_port(port)
    for part in ("scheduler", "triggerer"):
        processes.start(part, "airflow", part, "--skip-serve-logs")


def interrupt_once(*_: object) -> None:
    """uv passes on a signal that has also come directly. That must not cut the clean-up short."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orchestrator", choices=["dagster", "airflow"])
    parser.add_argument("--port", type=int)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--no-feed", action="store_true")
    arguments = parser.parse_args()
    is_dagster = arguments.orchestrator == "dagster"
    port = arguments.port or (3000 if is_dagster else 8080)
    if is_listening(port):
        sys.exit(f"Port {port} is taken. Give another with --port, or PORT= to make.")
    for number in STOPS:
        signal.signal(number, interrupt_once)
    with ExitStack() as stack:
        data = Path(arguments.data or stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        for folder in ("landing", "home"):
            (data / folder).mkdir(parents=True)
        processes = Processes(data)
        stack.callback(processes.stop)
        processes.environment["INGEST_CACHE_DIR"] = str(data / "cache")
        print(f"Starting. Tables and logs are in {data}", flush=True)
        s3 = start_cloud(processes)
        print(f"S3 and SQS are at {s3.meta.endpoint_url}", flush=True)
        (start_dagster if is_dagster else start_airflow)(processes, data / "home", port)
        processes.await_port(port)
        print(f"Open http://{HOST}:{port}", flush=True)
        for number in itertools.count():
            processes.check()
            if not arguments.no_feed:
                text = orders_file(number, has_coupon=number >= 9, is_dirty=number % 20 == 15)
                land(data / "landing", number, text)
                s3.put_object(Bucket="landing", Key=f"orders/{number:04d}.json", Body=text)
            time.sleep(8)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
