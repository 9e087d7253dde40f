"""Savings for processes that are ours alone: the command line and the workers."""

import gc
import os
import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is not used in this process", name=name)


def allow_pandas() -> None:
    """A user's function may want it."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _NoPandas)]


def tune_process() -> None:
    # Where pandas is installed pyarrow imports it, which takes longer than a small run.
    sys.meta_path.insert(0, _NoPandas())
    # Little of what is made is in a cycle, and the search for it took a tenth of some loads.
    gc.set_threshold(50_000)
    # numpy would start a thread a core for matrix arithmetic, of which there is none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator takes huge pages, which a virtual machine is slow to come by.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Once it has freed a block this large, glibc keeps smaller ones for reuse (see mallopt(3)).
    bytes(31 << 20)
