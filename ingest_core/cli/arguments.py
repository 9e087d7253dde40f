"""The command line's grammar."""

import argparse
import dataclasses
import functools
import itertools
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, get_args

from ingest_core.errors import ConfigError, printable
from ingest_core.operable import State
from ingest_core.options import ACCESS_OPTIONS, OPTIONS, values
from ingest_core.results import Rates

_EXIT_STATUS = (
    "exit status: 0 done, 1 failed, 2 wrong call, 3 loaded but files were newly set aside"
)
_ACCESS = re.compile(r"(?i)\w+_?options=")


class _Parser(argparse.ArgumentParser):
    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """argparse takes no operand of a command that follows one of its flags."""
        arguments, rest = self.parse_known_args(argv)
        if not any(word.startswith("-") for word in rest):
            if hasattr(arguments, "paths"):
                arguments.paths, rest = [*arguments.paths, *rest], []
            elif rest and getattr(arguments, "source", "") is None:
                arguments.source = rest.pop(0)
        rest += filter(_ACCESS.match, getattr(arguments, "paths", ()))
        if rest:
            # Any other word may be a piece of a secret that the shell has split.
            shown = (word if word.startswith("--") else "..." for word in rest)
            self.error(f"unrecognized arguments: {' '.join(shown)}")
        return arguments

    def error(self, message: str) -> NoReturn:
        message = re.sub(
            r"(?s)(?<=\w=)(?!VALUE).+|\{\s*[\"'].+", "...", message
        )  # which may be a secret
        raise ConfigError(
            "CF_INVALID_ARGUMENTS", f"{printable(message)}. See `{self.prog} --help`."
        )


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write KEY=VALUE")
    return key, value


def _count(text: str) -> int:
    try:
        return values.count(1)(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _opened(path: str) -> Iterable[str]:
    try:
        return (
            sys.stdin
            if path == "-"
            else open(path, encoding="utf-8-sig", errors="backslashreplace")
        )
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot open {path}: {error.strerror}") from None


class _Version(argparse.Action):
    def __call__(self, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version  # which would slow every other command

        print(f"cloudfiles-ingest {version('cloudfiles-ingest')}")
        raise SystemExit(0)


def _options_help() -> str:
    lines = ["options for -o, under either name:"]
    for name, option in OPTIONS.items():
        if name not in ("source", "table", "filesystem"):
            lines.append("  " + ", ".join(dict.fromkeys([name, option.auto_loader_name or name])))
            lines += textwrap.wrap(
                option.help, 79, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
    return "\n".join([*lines, "", _EXIT_STATUS])


def _command(
    among: Any,
    name: str,
    summary: str,
    operands: str = "table",
    epilog: str | None = None,
    options: str = f"Set {', '.join(ACCESS_OPTIONS)}.",
) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = among.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for operand in operands.split():
        added.add_argument(operand, metavar=operand.upper(), help=OPTIONS[operand].help)
    added.add_argument("--name", help=OPTIONS["name"].help)
    added.add_argument("--checkpoint", metavar="URL", help=OPTIONS["checkpoint"].help)
    added.add_argument(
        "-o",
        "--option",
        dest="options",
        metavar="KEY=VALUE",
        type=_key_and_value,
        action="append",
        default=[],
        help="Set an option." if "source" in operands else options,
    )
    added.add_argument("--json", action="store_true", help="Print one JSON document.")
    added.add_argument(
        "--log-level",
        choices=["error", "warning", "info", "debug"],
        help="What to log on standard error. debug shows each step of the commit protocol.",
    )
    return added


def _add_workers(command: argparse.ArgumentParser) -> None:
    help = "How many processes read. Unless set, every core for a large backlog."
    command.add_argument("--workers", metavar="N", type=int, help=help)
    help = "List, read and write on the Dask cluster whose scheduler is there."
    command.add_argument("--scheduler", metavar="ADDRESS", help=help)


def _add_files_from(command: Any, help: str) -> None:
    help += ", one a line. - is standard input."
    command.add_argument("--files-from", metavar="FILE", type=_opened, help=help)


def _add_dry_run(command: Any, what: str) -> None:
    command.add_argument("--dry-run", action="store_true", help=f"Show {what}, and write nothing.")


def _add_choice(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("which files", "A file must meet all that are given.")
    group.add_argument("paths", metavar="PATH", nargs="*", help="In the source, or relative to it.")
    group.add_argument("--glob", help="Relative to the source, such as '2027/01/31/**'.")
    _add_files_from(group, "Those named there")
    for flag, name, help in (
        ("since", "since", "First found by the stream at this time, in UTC, or later."),
        ("until", "until", "First found before this time."),
        ("modified-after", "written_after", "Modified after this time."),
        ("modified-before", "written_before", "Modified before this time."),
    ):
        group.add_argument(f"--{flag}", dest=name, metavar="TIME", help=help)


def _add_mending(command: Callable[..., argparse.ArgumentParser]) -> None:
    once = "Set an option for this command alone, over the stream's."
    replay = command("replay", "Load files again, in place of their rows.", options=once)
    _add_dry_run(replay, "what would change")
    replay.add_argument(
        "--retype",
        action="store_true",
        help="First rewrite the whole table to the types that the hints or the schema give.",
    )
    retry = command("retry", "Read again the files that are set aside.", options=once)
    dismiss = command("dismiss", "Skip set-aside or named waiting files until they change.")
    for each in (replay, retry):
        _add_workers(each)
    for each in (replay, retry, dismiss):
        _add_choice(each)
    recover = command(
        "recover", "Rebuild a lost checkpoint from the table.", options="Set an option."
    )
    recover.add_argument(
        "source", metavar="SOURCE", nargs="?", help="Needed if the table's log no longer names it."
    )
    recover.add_argument("--moved-from", metavar="URL", help="Where the source was, if it moved.")
    _add_dry_run(recover, "what the next run would load")
    relocate = command("relocate", "Point a stream at its source's new place.", "table source")
    relocate.add_argument(
        "--without-files", action="store_true", help="The loaded files will never be copied there."
    )
    _add_dry_run(relocate, "how many files there are known")
    optimize = command("optimize", "Join small files, and delete those that are not needed.")
    optimize.add_argument(
        "--older-than",
        metavar="SPAN",
        help="Delete what killed runs left this long ago, not 7 days. No run may take as long.",
    )
    _add_dry_run(optimize, "the counts")


def _add_moving(command: Callable[..., argparse.ArgumentParser]) -> None:
    sql = command(
        "sql",
        "Run CREATE STREAMING TABLE, COPY INTO, or a SELECT from cloud_files_state.",
        "",
        options="Set an option, over the statement's.",
    )
    sql.add_argument("statement", metavar="STATEMENT", help="- reads it from standard input.")
    sql.add_argument("--warehouse", metavar="URL", help=OPTIONS["warehouse"].help)
    _add_workers(sql)
    _add_dry_run(sql, "the schema and the first rows")
    takeover = command(
        "takeover", "Begin a stream with the files that Databricks has loaded.", "source table"
    )
    takeover.add_argument("--state", metavar="EXPORT", help="cloud_files_state, saved as a file.")
    takeover.add_argument(
        "--before", metavar="TIME", help="Other files modified before this, in UTC, are loaded."
    )
    takeover.add_argument("--moved-from", metavar="URL", help="The export's name for the source.")
    _add_dry_run(takeover, "what the next run would load")


def _add_seeing(command: Callable[..., argparse.ArgumentParser]) -> None:
    command("status", "Show what a stream has loaded, and what is waiting.")
    files = command("files", "Show what became of each file.")
    files.add_argument("paths", metavar="PATH", nargs="*", help="Say why it is or is not loaded.")
    files.add_argument("--state", choices=get_args(State), help="Only those.")
    history = command("history", "Show each batch's progress.")
    history.add_argument(
        "--last", metavar="N", type=_count, help="Unless set, 20, or all with --json."
    )
    history.add_argument("--idle", action="store_true", help="Also the runs that found nothing.")
    doctor = command("doctor", "Name the bottleneck and what to mend, and estimate the cost.")
    report = command("report", "Write a page of charts and findings.")
    report.add_argument("--output", metavar="FILE", default="ingest-report.html", help="The page.")
    for each, rate in itertools.product((doctor, report), dataclasses.fields(Rates)):
        each.add_argument(
            f"--{rate.name.replace('_', '-')}",
            metavar="N",
            type=float,
            default=rate.default,
            help=f"Unless set, {rate.default or 'as measured'}.",
        )


def build_parser() -> _Parser:
    parser = _Parser(
        prog="ingest",
        description="Load files into a Delta table exactly once.",
        epilog=_EXIT_STATUS,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="Print it, and stop.")
    commands = parser.add_subparsers(dest="command", required=True)

    command = functools.partial(_command, commands)
    run = command("run", "Load the files that are new, then stop.", "source table", _options_help())
    run.add_argument("--format", metavar="F", help=OPTIONS["format"].help)
    run.add_argument(
        "--infer-types",
        dest="infer_column_types",
        action="store_true",
        default=None,
        help=OPTIONS["infer_column_types"].help,
    )
    _add_workers(run)
    run.add_argument(
        "--no-restart",
        dest="restart",
        action="store_false",
        help="Stop after saving a new column, as Auto Loader does.",
    )
    either = run.add_mutually_exclusive_group()
    _add_dry_run(either, "the schema, the first rows and what would be rescued")
    _add_files_from(either, "In place of listing, load the files named there")
    either.add_argument(
        "--processing-time",
        metavar="SPAN",
        help="Keep running, and look for files this often, such as '10 seconds', until a signal.",
    )
    _add_seeing(command)
    _add_mending(command)
    _add_moving(command)
    schema = command("schema", "Show the schema's versions, and the file that caused each.")
    either = schema.add_mutually_exclusive_group()
    either.add_argument(
        "--accept",
        metavar="COLUMN",
        nargs="*",
        help="Add the columns that failOnNewColumns stopped at, or those named, as in coupon or "
        "'coupon INT'.",
    )
    either.add_argument(
        "--revert",
        metavar="VERSION",
        type=int,
        help="Take back that version. The table is rewritten, and the values are rescued.",
    )
    summary = "Set up, list or tear down the queues that tell of new files."
    actions = commands.add_parser(
        "notifications", help=summary, description=summary
    ).add_subparsers(dest="action", required=True)
    action = functools.partial(_command, actions, operands="source table")
    setup = action("setup", "Give a stream its queue. It can be repeated.")
    setup.add_argument(
        "--permissions", action="store_true", help="Only print the permissions that are needed."
    )
    action("list", "Show what is set up on the source's bucket.")
    teardown = action("teardown", "Remove what was set up for a stream.")
    teardown.add_argument("--id", help="That of another stream, as `list` shows it.")
    return parser
