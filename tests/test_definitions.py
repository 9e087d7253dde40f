"""Loading the example's definitions is light, and needs only its own orchestrator."""

import os
import subprocess
import sys

import pytest

from tests.support.deployments import EXAMPLE

SCRIPT = """
import os, runpy, sys
file, orchestrator, other = sys.argv[1:]
sys.modules[other] = None
__import__(orchestrator)

def watch(event, arguments):
    assert event != "socket.connect" and os.environ["ORDERS_DATA"] not in str(arguments[:1]), event

sys.addaudithook(watch)
runpy.run_path(file)
heavy = {"boto3", "deltalake", "obstore", "pyarrow", "rocksdict", "ingest_core.engine"}
print(sorted(heavy & sys.modules.keys()))
"""


@pytest.mark.parametrize(
    ("file", "own", "other"),
    [("definitions.py", "dagster", "airflow"), ("dags/orders.py", "airflow.sdk", "dagster")],
)
@pytest.mark.slow
def test_definitions_load_with_no_io_no_engine_and_no_other_orchestrator(
    tmp_path, file, own, other
):
    variables = {"ORDERS_DATA": str(tmp_path / "data"), "AIRFLOW_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-c", SCRIPT, EXAMPLE / file, own, other]

    output = subprocess.check_output(command, env=os.environ | variables, text=True)

    assert output.splitlines()[-1] == "[]"
