"""Run a command, and turn its failure into a message and an exit status."""

import gc
import io
import json
import os
import sys
import traceback
from collections.abc import Sequence

from ingest_core.cli import commands, moving, operating
from ingest_core.cli.arguments import build_parser
from ingest_core.cli.logs import log_to_stderr
from ingest_core.engine.startup import tune_process
from ingest_core.errors import (
    ConfigError,
    FilesSetAsideError,
    FunctionError,
    IngestError,
    printable,
)


def main() -> int:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack a file's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    status = execute(sys.argv[1:])
    gc.freeze()  # or Python would search every module for garbage as it exits
    return status


def execute(argv: Sequence[str]) -> int:
    try:
        arguments = build_parser().parse(argv)
        module = next(m for m in (commands, moving, operating) if hasattr(m, arguments.command))
        with log_to_stderr(arguments):
            getattr(module, arguments.command)(arguments)
        sys.stdout.flush()
    except IngestError as error:
        _report(error, as_json="--json" in argv)
        return (
            3
            if isinstance(error, FilesSetAsideError)
            else 2
            if isinstance(error, ConfigError)
            else 1
        )
    except KeyboardInterrupt:
        print("Interrupted. Nothing is lost: run again to carry on.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _report(error: IngestError, as_json: bool) -> None:
    result = error.result
    if as_json:
        failure = {"error": {"code": error.code, "message": error.message}}
        print(json.dumps((result.to_dict() if result else {}) | failure), flush=True)
    elif result and (result.files or result.set_aside):
        print(result, flush=True)
    if isinstance(error, FunctionError) and error.__cause__:
        trace = "".join(traceback.format_exception(error.__cause__))
        print("\n".join(map(printable, trace.split("\n"))), file=sys.stderr)
    print("\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
