import contextlib
import json
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest

from tests.support.deployments import eventually
from tests.support.zones import ids

INGEST = Path(sys.executable).with_name("ingest")


def ingest(*arguments, status=0):
    done = subprocess.run([INGEST, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_run_status_and_files(zone):
    url = zone.land("a.json", [{"id": 1}, {"id": "x"}])
    access = ["-o", f"storage_options={json.dumps(zone.storage_options)}", "--name", "orders"]
    run = ["run", zone.source, zone.table, "-o", "cloudFiles.schemaHints=id INT", *access]

    first = ingest(*run, "--format", "json", "--infer-types", "--workers", "2", "--json")
    counts = {"files": 1, "rows": 2, "rescued_rows": 1, "set_aside": 0, "batches": 1, "restarts": 0}
    assert counts.items() <= json.loads(first.stdout).items()
    assert first.stderr == ""
    assert "Nothing new" in ingest(*run).stdout

    zone.land("b.json", ids(2))
    status = json.loads(ingest("status", zone.table, *access, "--json").stdout)
    assert {
        "source": zone.source,
        "files": 1,
        "rows": 2,
        "waiting_files": 1,
    }.items() <= status.items()
    [file] = json.loads(ingest("files", zone.table, *access, "--json").stdout)["files"]
    assert (file["path"], file["state"], file["rows"], file["batch"]) == (url, "loaded", 2, 1)


def test_newly_set_aside_file_gives_status_three_once(local):
    local.land("a.json", ids(1))
    local.land("\x1b[2Jb.json", "[{")

    first = ingest("run", local.source, local.table, "--json", status=3)
    report = json.loads(first.stdout)
    assert (report["rows"], report["set_aside"], report["error"]["code"]) == (
        1,
        1,
        "CF_FILES_SET_ASIDE",
    )
    ingest("run", local.source, local.table)

    listed = ingest("files", local.table, "--state", "set_aside").stdout
    assert "ends in the middle" in listed
    assert "a.json" not in listed
    assert "\x1b" not in first.stderr + listed


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "in"], 2, "required: TABLE"),
        (["run", "in", "out", "-o", "hedaer=true"], 2, "Did you mean 'header'"),
        (["run", "in", "out", "-o", "header"], 2, "KEY=VALUE"),
        (["run", "in", "out", "--workers", "0"], 2, "1 or more"),
        (["status", "out", "-o", "storage_options=nope"], 2, "Invalid storage_options"),
        (["run", "in", "out"], 1, "in does not exist"),
        (["status", "out"], 1, "no checkpoint"),
        (["files", "out"], 1, "no checkpoint"),
    ],
)
@pytest.mark.sampled(every=4)
def test_mistake_gives_a_message_and_a_status(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)

    assert message in ingest(*arguments, status=status).stderr
    assert (
        message
        in json.loads(ingest(*arguments, "--json", status=status).stdout)["error"]["message"]
    )


def test_status_is_shown_when_the_source_is_out_of_reach(local):
    local.land("a.json", ids(1))
    local.run()
    local.remove("in")

    assert "does not exist" in ingest("status", local.table).stdout


def test_progress_is_shown_on_a_terminal(local):
    local.land("a.json", ids(1))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))

    command = [sys.executable, "-m", "ingest_core", "run", local.source, local.table]
    subprocess.run(command, stderr=terminal, check=True)

    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert b"Loading" in shown


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["idle", "sending"])
def test_forked_worker_that_dies_neither_hangs_the_run_nor_loses_a_row(local, moment):
    local.land("a.json", [{"id": n, "pad": f"{n:0999}"} for n in range(5_000)])
    run = ["run", local.source, local.table, "--workers", "2", "--files-from", "-"]
    run += ["-o", "transform=copy:copy"]
    # A worker dies with half of its result sent.
    program = """if True:
        import os, sys
        from multiprocessing.connection import Connection
        from ingest_core.cli import main
        send = Connection._send
        def half(self, data):
            send(self, data[:100_000])
            if len(data) > 100_000:
                os._exit(1)
        if sys.argv.pop(1) == "sending":
            Connection._send = half
        sys.exit(main())"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with psutil.Popen([sys.executable, "-c", program, moment, *run], text=True, **pipes) as process:
        if moment == "idle":
            eventually(lambda: len(process.children()) == 2)
            process.children()[0].kill()
            eventually(lambda: not process.children())
        _, errors = process.communicate("a.json", timeout=30)

    assert (process.returncode, "Traceback" in errors) == (0, False)
    assert "A worker process died" in errors or moment == "idle"
    assert local.ids() == list(range(5_000))
