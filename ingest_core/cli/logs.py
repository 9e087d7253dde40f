"""Send the package's log records to standard error while a command runs."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from ingest_core.errors import printable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """A file name must not be able to control the terminal or forge a line."""
        return printable(super().format(record))


@contextmanager
def log_to_stderr(arguments: Namespace) -> Iterator[None]:
    """The default level is INFO for a continuous run, and WARNING for other commands."""
    is_continuous = getattr(arguments, "processing_time", None) is not None
    level = getattr(arguments, "log_level", None) or ("info" if is_continuous else None)
    logger, handler = logging.getLogger("ingest_core"), logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(message)s"))
    if level is None:  # the command's own output lists the files that were set aside
        handler.addFilter(lambda record: record.module != "tally")
    previous_level = logger.level
    logger.setLevel((level or "warning").upper())
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
