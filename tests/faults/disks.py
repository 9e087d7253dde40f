"""Small disks that can really fill up, and ways to spoil a file."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager, suppress

PAGE = 4096
_PRIVATE = ["unshare", "--map-root-user", "--mount"]
_MOUNT = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs"]

HARMS = {
    "deleted": lambda content, rng: None,
    "emptied": lambda content, rng: b"",
    "truncated": lambda content, rng: content[: int(rng.random() * len(content))],
    "overwritten": lambda content, rng: rng.randbytes(len(content)),
    "one bit flipped": lambda content, rng: flipped(content, rng.random(), rng.randrange(8)),
}


def flipped(content, where, bit):
    at = int(where * len(content))
    return content and content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def spoil(path, content):
    path.unlink() if content is None else path.write_bytes(content)


def can_mount():
    return "PRIVATE_MOUNTS" in os.environ


def restart_with_private_mounts():
    """Where the system allows it. The mounts then go with this process, however it ends."""
    with suppress(FileNotFoundError):
        trial = [*_PRIVATE, *_MOUNT, os.path.dirname(__file__)]
        if not can_mount() and not subprocess.run(trial, capture_output=True).returncode:
            os.environ["PRIVATE_MOUNTS"] = "1"
            os.execvp("unshare", [*_PRIVATE, sys.executable, *sys.orig_argv[1:]])


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if can_mount():
        subprocess.run([*_MOUNT, folder], check=True)
    try:
        yield folder
    finally:
        if can_mount():
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, pages_left):
    """Without a disk of its own, this process may write no file larger than that."""
    if not can_mount():
        resource.setrlimit(resource.RLIMIT_FSIZE, (pages_left * PAGE // 8, resource.RLIM_INFINITY))
        return
    status = os.statvfs(folder)
    with open(folder / "ballast", "ab") as ballast, suppress(OSError):  # it is full already
        size = status.f_bavail * status.f_frsize - pages_left * PAGE
        os.posix_fallocate(ballast.fileno(), ballast.tell(), size)


def make_room(folder):
    (folder / "ballast").unlink(missing_ok=True)
