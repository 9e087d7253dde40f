import sys
import time
from datetime import timedelta
from types import SimpleNamespace

import ingest_core.engine.run  # noqa: F401


def later(monkeypatch, **span):
    """Move on the clock by which the product judges ages. Servers and clients keep theirs."""
    for name, module in list(sys.modules.items()):
        if name.startswith("ingest_core.") and (clock := vars(module).get("time")):
            ahead = timedelta(**span).total_seconds()
            moved = {"time": lambda clock=clock, ahead=ahead: clock.time() + ahead}
            monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | moved))
