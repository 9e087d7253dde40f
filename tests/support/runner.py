"""Run a stream in a process of its own, forked from a server that has done the imports."""

import functools
import itertools
import json
import multiprocessing
import os
import signal
import sys
from contextlib import suppress

from deltalake import DeltaTable
from deltalake.table import TableAlterer

from ingest_core import FilesSetAsideError, Stream
from ingest_core.engine import compaction, loader
from ingest_core.ledger import snapshots
from ingest_core.ledger.index import Index
from ingest_core.storage.local import LocalStore
from ingest_core.storage.s3 import S3Store

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.support.imports", __name__])


def start(stream, workers=1, die_at=None, call=None):
    """It waits to be released.

    With `die_at`, it kills itself at that step, counting the moments just before and just after
    everything that writes. `call` is a method of the stream and its arguments, in place of running.
    """
    pipe, theirs = PROCESSES.Pipe()
    plan = stream.to_json(), die_at, *(call or ("run", {"workers": workers}))
    process = PROCESSES.Process(target=_live, args=(theirs, dict(os.environ), *plan))
    process.start()
    theirs.close()
    process.pipe = pipe
    assert pipe.recv() == "ready"
    return process


def release(process):
    process.pipe.send("go")
    return process


def finish(process):
    """The result, or None if the process was killed. Its workers have ended too."""
    output = b""
    with process.pipe as pipe, suppress(ConnectionError):
        while pipe.poll(120) and (more := os.read(pipe.fileno(), 1 << 16)):
            output += more
        assert pipe.poll(), "a run or its worker has hung"
    process.join(120)
    assert process.exitcode in (0, -signal.SIGKILL)
    return None if process.exitcode else json.loads(output)


def at_each_step(zone, prepare, call=None):
    """Kill at one step after another, until none is left. `prepare` gives a zone's stream."""
    for step in itertools.count():
        stream = prepare(here := zone.fresh())
        has_survived = finish(release(start(stream, die_at=step, call=call))) is not None
        yield here, stream
        if has_survived:
            assert step > 3
            return


def race(*racers):
    return [finish(racer) for racer in list(map(release, racers))]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def watch_steps(step, extra_methods=()):
    """Call `step(number, what, is_done)` just before and just after everything that writes."""
    steps = itertools.count()

    def guard(owner, name):
        action = getattr(owner, name)

        @functools.wraps(action)
        def guarded(*args, **kwargs):
            key = next((arg for arg in args if isinstance(arg, str)), "")
            step(next(steps), what := f"{owner.__name__}.{name} {key}", False)
            result = action(*args, **kwargs)
            step(next(steps), what, True)
            return result

        setattr(owner, name, guarded)

    for store, name in itertools.product(
        [LocalStore, S3Store], ["put", "claim", "delete", "remove"]
    ):
        guard(store, name)
    guard(S3Store, "create")
    guard(DeltaTable, "create")
    guard(DeltaTable, "create_write_transaction")
    guard(TableAlterer, "add_columns")
    guard(Index, "apply")
    for owner, name in extra_methods:
        guard(owner, name)


def _live(pipe, variables, stream, die_at, method, arguments):
    os.environ.clear()
    os.environ.update(variables)
    os.dup2(pipe.fileno(), 1)  # workers inherit it
    # So that a few files are enough to meet a new column, and to upload a snapshot.
    loader.SAMPLE_FILES = snapshots.BATCHES_APART = 2
    compaction.SURPLUS = int(os.environ.get("SURPLUS", compaction.SURPLUS))
    sys.path.append(os.getcwd())
    if die_at is not None:
        watch_steps(lambda number, *_: number == die_at and die())
    pipe.send("ready")
    pipe.recv()
    try:
        result = getattr(Stream.from_json(stream), method)(**arguments)
    except FilesSetAsideError as error:
        result = error.result
    print(json.dumps(result.to_dict()), flush=True)
