import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.zones import LocalZone

EXAMPLE = Path(__file__).parents[1] / "example_project"


def test_demo_tells_the_whole_story():
    output = subprocess.check_output([sys.executable, EXAMPLE / "demo.py"], text=True)

    for part in [
        "Loaded 3 rows",
        "Nothing new",
        "New columns: coupon",
        '"quantity":"a dozen"',
        "_corrupt_record",
    ]:
        assert part in output


@pytest.mark.slow
def test_dagster_project_follows_the_drifting_feed(tmp_path):
    zone = LocalZone(tmp_path)
    zone.table = f"{zone.root}/dagster/orders"
    environment = os.environ | {"ORDERS_DATA": zone.root}
    materialize = [
        "-m",
        "dagster",
        "asset",
        "materialize",
        "-f",
        EXAMPLE / "definitions.py",
        "--select",
        "bronze/orders",
    ]

    for command in (
        [EXAMPLE / "feed.py"],
        materialize,
        [EXAMPLE / "feed.py"],
        [EXAMPLE / "feed.py"],
        materialize,
    ):
        subprocess.run([sys.executable, *command], env=environment, check=True)

    assert zone.column("coupon").count("SPRING") == 2
    assert [set(values) for values in zone.rescued() if values] == [
        {"quantity"},
        {"_corrupt_record"},
    ]
