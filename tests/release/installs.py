"""Install the package into empty environments, and run its jobs there: `make installs`.

The git URL gives the last commit, and the wheel the working tree.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow as pa
import pytest

from tests.release.jobs import JOBS
from tests.support.feeds import AzureFeed, PubSubFeed
from tests.support.zones import ids

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
UV = os.environ.get("UV", "uv")
TYPED = """
from ingest_core import Stream
rows: str = Stream("a", "b").run().rows
"""


class Environment:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv/bin"
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("jobs.py"), folder)
        self.call(UV, "venv", "--python", sys.executable, "venv")

    def call(self, *command, succeeds=True):
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "UV_RUN"))}
        variables |= {
            "AIRFLOW_HOME": str(self.folder / "airflow"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "PATH": f"{self.bin}:{os.environ['PATH']}",
            "VIRTUAL_ENV": str(self.bin.parent),
        }
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=900
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def job(self, extra, options, **expected):
        return self.call(self.bin / "python", "jobs.py", extra, json.dumps(options), **expected)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def install(wheel, tmp_path):
    def install(way, extra):
        place = Environment(tmp_path / "place")
        name = PROJECT["name"] + ("" if extra == "base" else f"[{extra}]")
        wanted = f"{name} @ {f'git+{ROOT.as_uri()}' if way == 'git' else wheel.as_uri()}"
        command = [UV, "pip", "install"]
        if way == "pip":
            place.call(place.bin / "python", "-m", "ensurepip")
            command = [place.bin / "python", "-m", "pip", "install"]
        elif way == "lowest":
            bounds = [*PROJECT["dependencies"], *EXTRAS.get(extra, ())]
            command += ["--resolution", "lowest-direct", "--only-binary", ":all:", *bounds]
        place.call(*command, wanted)
        return place

    yield install
    shutil.rmtree(tmp_path / "place/venv", ignore_errors=True)


@pytest.fixture
def feed(request, monkeypatch):
    """A zone with three rows waiting, and the options that load it."""

    def feed(extra):
        kind, _ = JOBS[extra]
        zone = request.getfixturevalue(kind)
        zone = zone.fresh() if kind == "local" else zone
        options = {"source": zone.source, "table": zone.table}
        if kind == "azure":
            options |= AzureFeed(zone).options | {"storage_options": zone.storage_options}
        elif kind == "gcs":
            monkeypatch.setenv("PUBSUB_EMULATOR_HOST", request.getfixturevalue("pubsub_emulator"))
            options |= PubSubFeed(zone).options | {"storage_options": zone.source_options}
        zone.land("a.json", ids(1, 2))
        zone.land("b.json", [{"id": 3, "coupon": "X"}])
        return zone, options

    return feed


CASES = [
    *((way, extra) for way in ("wheel", "git") for extra in ("base", *EXTRAS)),
    *(("lowest", extra) for extra in ("base", *EXTRAS) if extra != "all"),
    ("pip", "base"),
]


@pytest.mark.parametrize(("way", "extra"), CASES)
def test_it_runs_the_main_job_and_that_of_its_extra(install, feed, local, way, extra):
    place, (zone, options) = install(way, extra), feed(extra)
    local.land("a.parquet", pa.table({"id": [7, 8]}))

    place.call(place.bin / "ingest", "run", local.source, local.table)
    place.job(extra, options)

    assert (local.ids(), zone.ids()) == ([7, 8], [1, 2, 3])


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"all"}))
def test_missing_extra_is_named(install, feed, extra):
    said = install("wheel", "base").job(extra, feed(extra)[1], succeeds=False)

    assert f"cloudfiles-ingest[{extra}]" in said.splitlines()[-1]


def test_mypy_sees_the_types(install):
    place = install("wheel", "base")
    mypy = [sys.executable, "-m", "mypy", "--python-executable", place.bin / "python"]

    said = place.call(*mypy, "-c", TYPED, succeeds=False)

    assert 'expression has type "int", variable has type "str"' in said
    assert "Found 1 error" in said
