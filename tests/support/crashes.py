"""Make the process that reads a marked file die. No real input does that within a test's budget."""

import os
import signal
from pathlib import Path

from ingest_core.formats.json import JsonReader

# Put on the PYTHONPATH of a command, this reaches it and each worker process that it starts.
SITE_CUSTOMIZE = """
import sys

class Hook:
    def find_spec(self, name, path=None, target=None):
        if name == "ingest_core.engine.worker":
            sys.meta_path.remove(self)
            from tests.support.crashes import install_crashes
            install_crashes()

sys.meta_path.insert(0, Hook())
"""


def install_crashes(set_attribute=setattr):
    """A JSON file's name selects its effect: `kill`, `once`, `memory` or `container`."""
    read_blocks = JsonReader.blocks

    def crash_or_read(reader, file):
        name = Path(file.url).stem
        if "memory" in name:
            raise MemoryError
        if "container" in name:
            os.killpg(0, signal.SIGKILL)
        marker = Path(file.url).parent.with_name("killed-once")
        if "kill" in name or ("once" in name and not marker.exists()):
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return read_blocks(reader, file)

    set_attribute(JsonReader, "blocks", crash_or_read)


def crash_on_id_two(rows):
    """A transform that kills the process that runs it."""
    if "2" in rows["id"].to_pylist():
        os.kill(os.getpid(), signal.SIGKILL)
    return rows
