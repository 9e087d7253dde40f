"""From a command's arguments to its stream, and from its result to its output."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from ingest_core.errors import ConfigError, printable
from ingest_core.options import ACCESS_OPTIONS, FUNCTION_OPTIONS, OPTIONS, by_own_names
from ingest_core.stream import Stream


def options_of(arguments: Namespace) -> dict[str, Any]:
    flags = [(k, v) for k, v in vars(arguments).items() if k in OPTIONS and v is not None]
    options = by_own_names([*flags, *arguments.options])
    if options.keys() & FUNCTION_OPTIONS:
        sys.path.append(os.getcwd())
    return options


def recorded_stream(arguments: Namespace, may_override: bool = False) -> Stream:
    options = options_of(arguments)
    places = {"table", "warehouse", "name", "checkpoint", *ACCESS_OPTIONS}
    where = {name: options.pop(name) for name in options.keys() & places}
    for name in () if may_override else options:
        raise ConfigError(
            "CF_INVALID_OPTION",
            f"{name} has no meaning for `ingest {arguments.command}`. Remove it.",
        )
    if options.keys() & {"on_change", "allow_overwrites"}:  # either stands in for the other
        options = {"on_change": None, "allow_overwrites": None} | options
    return Stream.from_table(**where).with_options(options)


def listed_in(file: Iterable[str] | None) -> Iterable[str] | None:
    return None if file is None else (line.rstrip("\r\n") for line in file)


def prints_aside() -> AbstractContextManager[object]:
    """What a user's function prints must not come between a script and its JSON."""
    return redirect_stdout(sys.stderr)


def print_table(rows: Iterable[Iterable[str]], align: Callable[[str, int], str]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(align, row, widths, strict=True)).rstrip())


def show(arguments: Namespace, result: Any) -> None:
    print(json.dumps(result.to_dict()) if arguments.json else result)
