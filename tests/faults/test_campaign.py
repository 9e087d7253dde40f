import subprocess
import sys

import pytest


@pytest.mark.slow
def test_short_campaign_meets_every_fault_and_keeps_each_row_once(pytestconfig):
    command = [sys.executable, "-m", "tests.faults", "--rounds", "140", "--seed", "21"]

    assert subprocess.run(command, cwd=pytestconfig.rootpath, timeout=590).returncode == 0
