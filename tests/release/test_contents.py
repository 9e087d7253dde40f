"""The source distribution, and the wheel that is built from it, hold the product and no more."""

import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("ingest_core", "dagster_cloudfiles", "airflow_cloudfiles")


def test_distributions_hold_what_they_should(tmp_path):
    subprocess.run([os.environ.get("UV", "uv"), "build", "-q", "-o", tmp_path, ROOT], check=True)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    own = {name for name in names if (ROOT / name).is_file()}

    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        sources = {name.partition("/")[2] for name in sdist.getnames()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        installed = {name.partition(".dist-info/")[2] or name for name in wheel.namelist()}

    assert sources - own == {"PKG-INFO"}
    assert {f"{package}/py.typed" for package in PACKAGES} <= installed
    assert installed == {name for name in own if name.startswith(PACKAGES)} | {
        "METADATA",
        "RECORD",
        "WHEEL",
        "entry_points.txt",
        "licenses/LICENSE",
    }
