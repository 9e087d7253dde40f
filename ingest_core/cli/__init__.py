"""The `ingest` command."""

from ingest_core.cli.main import main

__all__ = ["main"]
