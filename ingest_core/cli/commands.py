"""What the commands that set up and run a stream do and print."""

import dataclasses
import json
from argparse import Namespace
from contextlib import nullcontext

from ingest_core.cli.invocation import listed_in, options_of, prints_aside, recorded_stream, show
from ingest_core.cli.progress import progress
from ingest_core.engine.processes import forked_ahead
from ingest_core.errors import ConfigError, StorageError, printable
from ingest_core.stream import Stream


def run(arguments: Namespace) -> None:
    stream, every = Stream(**options_of(arguments)), arguments.processing_time
    if arguments.dry_run:
        with prints_aside():
            preview = stream.dry_run(workers=arguments.workers, executor=arguments.scheduler)
        return show(arguments, preview)
    is_here = every is None and not arguments.scheduler
    with (
        forked_ahead(arguments.workers if is_here else 1),
        progress() if every is None else nullcontext() as on_event,
        prints_aside(),
    ):
        result = stream.run(
            workers=arguments.workers,
            executor=arguments.scheduler,
            restart=arguments.restart,
            on_event=on_event,
            files=listed_in(arguments.files_from),
            processing_time=every,
        )
    return show(arguments, result)


def status(arguments: Namespace) -> None:
    stream = recorded_stream(arguments)
    facts = stream.status().to_dict()
    try:
        backlog = stream.backlog()
        facts |= {"waiting_files": backlog.files, "waiting_bytes": backlog.bytes}
        facts |= {"discovery": backlog.discovery, "listing_due": backlog.reason}
        if backlog.no_match_reason:
            facts["no_match_reason"] = backlog.no_match_reason
    except (StorageError, ConfigError) as error:  # the source may be out of this host's reach
        facts |= {"waiting_files": None, "waiting_bytes": None, "source_error": str(error)}
    if arguments.json:
        print(json.dumps(facts))
        return
    del facts["revision"], facts["columns"]
    for name, value in facts.items():
        text = f"{value:,}" if isinstance(value, int) else printable(value or "-")
        print(f"{name.replace('_', ' ').capitalize():<16}{text}")


def schema(arguments: Namespace) -> None:
    stream = recorded_stream(arguments)
    if arguments.accept is not None:
        history = stream.accept_columns(*arguments.accept)
    elif arguments.revert is not None:
        history = stream.revert_schema(arguments.revert)
    else:
        history = stream.schema_history()
    show(arguments, history)


def notifications(arguments: Namespace) -> None:
    stream = Stream(**options_of(arguments))
    if arguments.action == "teardown":
        removed = stream.tear_down_notifications(arguments.id)
        lines = [f"Removed {printable(name)}" for name in removed] or ["Nothing to remove."]
        print(json.dumps({"removed": removed}) if arguments.json else "\n".join(lines))
    elif arguments.action == "setup" and arguments.permissions:
        print(json.dumps(stream.notification_permissions(), indent=2))
    else:
        is_list = arguments.action == "list"
        found = stream.list_notifications() if is_list else [stream.set_up_notifications()]
        if arguments.json:
            print(json.dumps({"notifications": list(map(dataclasses.asdict, found))}))
            return
        for one in found:
            print(
                printable(f"{one.stream_id}  {one.source}{'' if one.is_ready else '  unfinished'}")
            )
            print(f"    queue  {printable(one.queue)}\n    from   {printable(one.route)}")
        if not found:
            print("Nothing is set up.")
