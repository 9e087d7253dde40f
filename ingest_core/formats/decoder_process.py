"""Child processes for native decoders, which a file can crash or drive out of memory.

A decoder is a script that answers pickled calls on the socket that is its standard input. It
replies with a value, an exception to raise, or a tuple that calls a method of the source file.
"""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ingest_core.errors import IngestError, worker_died
from ingest_core.formats.source_file import SourceFile

Decoder = Callable[..., Any]
"""Takes the name of one of the decoder's methods, and then its arguments."""

_CRASH_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)


class DecoderCrashError(Exception):
    """The decoder aborted or crashed on the file that it was reading."""


class DecoderPool:
    """Processes that run `script_name`. Each serves one file at a time, and is then reused."""

    def __init__(self, script_name: str) -> None:
        self._script = Path(__file__).with_name(script_name)
        self._idle: list[_Process] = []
        atexit.register(self._terminate_idle)
        os.register_at_fork(after_in_child=self._idle.clear)

    @contextmanager
    def acquire(self, file: SourceFile, reuse: bool = True) -> Iterator[Decoder]:
        """Without `reuse`, the process is terminated afterwards, which frees all its memory."""
        process = self._take_process()
        try:
            yield partial(process.call, file)
        finally:
            if reuse:
                self._idle.append(process)
            else:
                process.terminate()

    def _take_process(self) -> _Process:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive:
                process.terminate()
            return process
        return _Process(self._script)

    def _terminate_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()


class _Process:
    def __init__(self, script: Path) -> None:
        self._script = script
        parent_socket, child_socket = socket.socketpair()
        with parent_socket, child_socket:
            for endpoint in (parent_socket, child_socket):
                endpoint.settimeout(None)  # whatever default the host program has set
            try:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", script],
                    stdin=child_socket.fileno(),
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    start_new_session=True,  # the driver decides what Ctrl-C means
                )
            except OSError as error:
                raise self._build_start_error(error) from None
            self._channel = parent_socket.makefile("rwb")

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def call(self, file: SourceFile, *call: object) -> Any:
        try:
            reply = self._exchange(call)
            while isinstance(reply, tuple):
                reply = self._exchange(getattr(file, reply[0])(*reply[1:]))
        except BaseException:
            self.terminate()  # it is in the middle of a call
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exchange(self, message: object) -> Any:
        with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
            pickle.dump(message, self._channel, pickle.HIGHEST_PROTOCOL)
            self._channel.flush()
            return pickle.load(self._channel)
        if -(status := self._child.wait()) in _CRASH_SIGNALS:
            raise DecoderCrashError
        raise worker_died() if status < 0 else self._build_start_error(f"exit status {status}")

    def terminate(self) -> None:
        self._child.kill()
        self._child.wait()
        with suppress(ConnectionError):
            self._channel.close()

    def _build_start_error(self, cause: object) -> IngestError:
        return IngestError(
            "CF_WORKER_DIED",
            f"The decoder process could not run: {cause}. Nothing is lost. Check that "
            f"{sys.executable} can start and import the modules of {self._script}, then run again.",
        )
