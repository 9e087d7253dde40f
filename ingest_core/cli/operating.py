"""What the commands that mend a stream, or show its workings, do and print."""

import dataclasses
import itertools
import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ingest_core.cli.invocation import (
    listed_in,
    options_of,
    print_table,
    prints_aside,
    recorded_stream,
    show,
)
from ingest_core.cli.progress import progress
from ingest_core.errors import CheckpointError, ConfigError, StorageError, printable
from ingest_core.operations.choice import FileChoice
from ingest_core.results import PHASES, BatchProgress, Rates, counted
from ingest_core.stream import Stream

_MOST_NAMED = 20


def _choice(arguments: Namespace) -> FileChoice:
    named = [*arguments.paths, *(listed_in(arguments.files_from) or ())]
    return FileChoice(
        glob=arguments.glob,
        files=named if named or arguments.files_from else None,
        since=arguments.since,
        until=arguments.until,
        modified_after=arguments.written_after,
        modified_before=arguments.written_before,
    )


def replay(arguments: Namespace) -> None:
    stream = recorded_stream(arguments, may_override=True)
    with progress() as on_event, prints_aside():
        result = stream.replay(
            dry_run=arguments.dry_run,
            retype=arguments.retype,
            workers=arguments.workers,
            executor=arguments.scheduler,
            on_event=on_event,
            **_choice(arguments),
        )
    show(arguments, result)


def retry(arguments: Namespace) -> None:
    stream = recorded_stream(arguments, may_override=True)
    with progress() as on_event, prints_aside():
        result = stream.retry(
            workers=arguments.workers,
            executor=arguments.scheduler,
            on_event=on_event,
            **_choice(arguments),
        )
    show(arguments, result)


def dismiss(arguments: Namespace) -> None:
    paths = recorded_stream(arguments).dismiss(**_choice(arguments))
    lines = [f"Dismissed {counted(len(paths), 'file')}."]
    lines += (f"  {printable(path)}" for path in paths[:_MOST_NAMED])
    print(json.dumps({"dismissed": paths}) if arguments.json else "\n".join(lines))


def recover(arguments: Namespace) -> None:
    try:
        stream = recorded_stream(arguments, may_override=True)
    except CheckpointError as error:
        if arguments.source is None or error.code == "CF_CHECKPOINT_TOO_NEW":
            raise
        stream = Stream(**options_of(arguments))
    show(arguments, stream.recover(moved_from=arguments.moved_from, dry_run=arguments.dry_run))


def relocate(arguments: Namespace) -> None:
    stream = recorded_stream(arguments, may_override=True)
    show(
        arguments, stream.relocate(without_files=arguments.without_files, dry_run=arguments.dry_run)
    )


def optimize(arguments: Namespace) -> None:
    stream = recorded_stream(arguments)
    show(arguments, stream.optimize(older_than=arguments.older_than, dry_run=arguments.dry_run))


def files(arguments: Namespace) -> None:
    stream = recorded_stream(arguments)
    if arguments.paths and arguments.state:
        raise ConfigError("CF_INVALID_ARGUMENTS", "Give paths or --state, not both.")
    paths = arguments.paths
    rest = iter(stream.explain(*paths)) if paths else stream.file_states(arguments.state)
    states = itertools.chain(list(itertools.islice(rest, 1)), rest)  # fail before printing
    if arguments.json:
        print('{"files": [', end="")
        for place, file in enumerate(states):
            print("," if place else "", json.dumps(file.to_dict()), sep="\n", end="")
        print("]}")
        return
    print(f"{'STATE':<10}{'BATCH':>7}{'ROWS':>13}{'RESCUED':>11}  {'COMMITTED (UTC)':<19}  PATH")
    for file in states:
        counts = f"{file.batch or '-':>7}{file.rows:>13,}{file.rescued_rows:>11,}"
        print(f"{file.state:<10}{counts}  {_clock(file.commit_time)}  {printable(file.path)}")
        if file.is_cleaned:
            print(f"    Moved to {printable(file.moved_to)}" if file.moved_to else "    Deleted")
        if file.reason:
            print("    " + printable(f"{file.code}: {file.reason}" if file.code else file.reason))
        for line in file.skipped_lines:
            print(f"    Skipped: {printable(line)}")


def _clock(moment: str | None) -> str:
    return (moment or "-")[:19].replace("T", " ").ljust(19)


def history(arguments: Namespace) -> None:
    entries = recorded_stream(arguments).history()
    entries = [entry for entry in entries if arguments.idle or entry.batch_id is not None]
    entries = entries[-(arguments.last or (len(entries) if arguments.json else 20)) :]
    if arguments.json:
        print(json.dumps({"history": [entry.to_dict() for entry in entries]}))
        return
    heads = ["TIME (UTC)", "BATCH", "FILES", "ROWS", "ROWS/S", "LEFT"]
    heads += ["OPEN", "DISCOVER", "READ", "TRANSFORM", "WRITE", "COMMIT", "LIST", "GET"]
    print_table([heads, *map(_cells, entries)], str.rjust)
    print("OPEN to COMMIT are milliseconds." if entries else "No batch has been measured yet.")


def _cells(entry: BatchProgress) -> Iterator[str]:
    yield _clock(entry.timestamp)
    yield f"{entry.operation} {entry.batch_id or 'idle'}".removeprefix("load ")
    figures = [entry.num_input_files, entry.num_input_rows, entry.processed_rows_per_second]
    figures += [entry.num_files_outstanding, *(entry.duration_ms.get(p, 0) for p in PHASES)]
    yield from (f"{n:,.0f}" for n in (*figures, entry.num_list_requests, entry.num_get_requests))


def _rates(arguments: Namespace) -> Rates:
    return Rates(**{f.name: getattr(arguments, f.name) for f in dataclasses.fields(Rates)})


def doctor(arguments: Namespace) -> None:
    show(arguments, recorded_stream(arguments).doctor(_rates(arguments)))


def report(arguments: Namespace) -> None:
    page, path = recorded_stream(arguments).report(_rates(arguments)), Path(arguments.output)
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise StorageError(
            "CF_STORAGE_ERROR", f"Could not write {path}: {error.strerror}. Give another --output."
        ) from None
    print(json.dumps({"report": str(path)}) if arguments.json else printable(f"Wrote {path}."))
