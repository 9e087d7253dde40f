import os
import subprocess
import sys

from tests.support.deployments import EXAMPLE
from tests.support.zones import LocalZone


def test_provider_is_listed_and_the_example_runs_without_a_scheduler(tmp_path):
    zone = LocalZone(tmp_path)
    zone.table = f"{zone.root}/airflow/orders"
    variables = os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "home"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(EXAMPLE / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "ORDERS_DATA": zone.root,
    }

    def call(*arguments):
        return subprocess.check_output([sys.executable, *arguments], env=variables, text=True)

    assert "cloudfiles-ingest" in call("-m", "airflow", "providers", "list", "-o", "json")
    call("-m", "airflow", "db", "migrate")
    for _ in range(3):
        call(EXAMPLE / "feed.py")
    call("-m", "airflow", "dags", "test", "load_orders")
    assert zone.read().num_rows == 9
