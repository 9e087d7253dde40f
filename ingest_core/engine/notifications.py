"""Set up and tear down a stream's notifications, which are named for its checkpoint's id."""

import logging
import time

from ingest_core.discovery.location import locate_source
from ingest_core.discovery.named import look_up
from ingest_core.discovery.progress import SETTLING_SECONDS, Progress
from ingest_core.discovery.queues import open_service
from ingest_core.discovery.queues.base import Queue, Service
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import ConfigError, IngestError, StorageError
from ingest_core.ledger.checkpoint import read_identity
from ingest_core.options import Options
from ingest_core.results import Notifications

_PATIENCE = 10


def service_of(options: Options) -> Service:
    state = options.open_state(options.checkpoint_location)
    return open_service(options, locate_source(options, state).store)


def open_queue(session: Session, service: Service, progress: Progress) -> Queue:
    """The stream's queue, set up now if it has not been."""
    _begin(session)
    queue = service.open(session.stream_id)
    if queue is None:
        service.set_up(session.stream_id)
        return _await(service, session.stream_id)
    settled = queue.set_up_at + SETTLING_SECONDS
    if not session.options.own_queue and 0 < progress.listed_at < settled <= time.time():
        try:  # a set-up that raced with this stream's may have undone it
            service.set_up(session.stream_id)
        except IngestError as error:  # runs need not have the right to
            logging.getLogger("ingest_core").info("Notifications were not checked: %s", error)
        return _await(service, session.stream_id)
    return queue


def _await(service: Service, stream_id: str) -> Queue:
    """A queue that has just been made or tagged can take a moment to show."""
    for _ in range(_PATIENCE):
        if queue := service.open(stream_id):
            return queue
        time.sleep(1)
    raise StorageError(
        "CF_QUEUE_ERROR", f"The queue set up for {service.source.root} does not show. Run again."
    )


def _begin(session: Session) -> None:
    if session.stream_id:
        return
    source = session.source
    # Asked first, so that a mistyped bucket binds no checkpoint.
    page = next(source.pages("", deep=True), None)
    if not (page and page.files):
        [file] = look_up(source, [""])
        if file and file.size and file.modified_ns:
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"{source.root} is one file, and notifications watch a folder. Use listing.",
            )
    session.begin()


def set_up(options: Options) -> Notifications:
    if options.own_queue:
        raise ConfigError(
            "CF_INVALID_OPTION",
            f"This stream reads your own queue, {options.own_queue}, so there is nothing to set "
            "up. Leave that option out to have a queue made.",
        )
    with open_session(options) as session:
        service = open_service(options, session.source)
        _begin(session)
        service.set_up(session.stream_id)
        queue = _await(service, session.stream_id)
        routes = (
            found.route for found in service.existing() if found.stream_id == session.stream_id
        )
        return Notifications(
            session.stream_id, session.source.root, queue.name, next(routes, ""), True
        )


def tear_down(options: Options, stream_id: str | None) -> list[str]:
    if stream_id is None:
        identity = read_identity(options.open_state(options.checkpoint_location))
        if identity is None:
            raise ConfigError(
                "CF_CHECKPOINT_NOT_FOUND",
                f"There is no checkpoint at {options.checkpoint_location} to say which queue is "
                "this stream's. Find its id with `ingest notifications list`, and give --id.",
            )
        stream_id = identity.stream_id
    return service_of(options).tear_down(stream_id)
