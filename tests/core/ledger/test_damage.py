"""Whatever befalls a checkpoint, a run gives the right table or says that it cannot."""

import errno
import os
import random
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from ingest_core import BatchCommitted, CheckpointError, InternalError, StorageError
from ingest_core.ledger import ledger, snapshots
from ingest_core.sinks.delta import DeltaSink
from tests.faults.disks import HARMS, flipped, spoil
from tests.support.zones import ids

CHECKPOINT = "table/_checkpoints/default"
SHAPES = [b"{}", b'[{"key": 7}]', b'{"written_at": "then", "schema": [1]}']
FLIPS = int(os.environ.get("FLIPS", 0))
"""How many more times to flip a bit of each file."""


@pytest.fixture
def stream(local, monkeypatch):
    """With every kind of file in its checkpoint, and a plan that a failed run has left."""
    monkeypatch.setattr(snapshots, "BATCHES_APART", 2)
    monkeypatch.setattr(ledger, "LOG_KEPT", 1)
    stream = local.stream(
        include_existing_files=False,
        use_incremental_listing=True,
        ignore_corrupt_files=True,
        max_files_per_trigger=1,
    )
    local.land("excluded.json", ids(-1))
    stream.run()
    local.land("bad.json.gz", b"no gzip")
    stream.run()
    for n in range(6):
        local.land(f"{n}.json", [{"id": n, f"c{n // 3}": n}])
        if n == 4:
            stream.run()
    with monkeypatch.context() as patch:
        patch.setattr(DeltaSink, "commit", lambda *_: 1 / 0)
        with pytest.raises(InternalError, match="ZeroDivisionError"):
            stream.run()
    for key in local.keys(f"{CHECKPOINT}/history")[1:-1]:
        local.remove(key)
    return stream


def damages(checkpoint):
    rng = random.Random(1)
    for path in [checkpoint, *sorted(checkpoint.rglob("*"))]:
        if path.is_dir():
            yield path, "deleted", None
            continue
        content = path.read_bytes()
        for harm in [*HARMS, *["one bit flipped"] * FLIPS]:
            yield path, harm, HARMS[harm](content, rng)
        for shape in SHAPES if path.suffix != ".tar" else ():
            yield path, f"replaced by {shape}", shape


def outcome(zone, stream):
    try:
        stream.run()
    except CheckpointError:
        assert zone.ids() == [0, 1, 2, 3, 4]
        return "refused"
    assert zone.ids() == [0, 1, 2, 3, 4, 5]
    assert set(zone.types()) == {"id", "c0", "c1"}
    return "right"


@pytest.mark.slow
@pytest.mark.parametrize("is_warm", [False, True])
def test_any_damage_gives_the_right_table_or_a_refusal(local, stream, cache, tmp_path, is_warm):
    if not is_warm:
        shutil.rmtree(cache)
        cache.mkdir()
    saved = {f: shutil.copytree(f, tmp_path / "saved" / f.name) for f in (Path(local.table), cache)}
    outcomes, wrong = Counter(), []

    for path, harm, content in list(damages(Path(local.root, CHECKPOINT))):
        shutil.rmtree(path) if path.is_dir() else spoil(path, content)
        try:
            outcomes[outcome(local, stream)] += 1
        except Exception as error:
            wrong.append(f"{path.parent.name}/{path.name}, {harm}: {error!r:.200}")
        for folder, copy in saved.items():
            shutil.rmtree(folder)
            shutil.copytree(copy, folder)

    assert not wrong, "\n".join(wrong)
    assert min(outcomes["right"], outcomes["refused"]) > 10


@pytest.mark.parametrize("folder", ["receipts", "plans"])
def test_name_that_is_garbled_into_another_is_refused(local, stream, cache, folder):
    for key in local.keys(f"{CHECKPOINT}/{folder}"):
        local.write(key, local.content(key).replace(b'.json"', b'.jsoo"'))
    shutil.rmtree(cache)

    with pytest.raises(CheckpointError, match=f"{folder}/.* checksum"):
        stream.run()


def test_column_name_that_is_garbled_into_another_is_refused(local, stream):
    key = local.keys(f"{CHECKPOINT}/_schemas")[-1]
    local.write(key, local.content(key).replace(b'"id"', b'"ie"'))

    with pytest.raises(CheckpointError, match="CF_CHECKPOINT_DAMAGED"):
        stream.run()


def test_note_of_a_bad_file_does_not_stand_in_for_that_of_excluded_ones(local, cache):
    stream = local.stream(include_existing_files=False, ignore_corrupt_files=True)
    local.land("excluded.json", ids(-1))
    stream.run()
    local.land("bad.json.gz", b"no gzip")
    stream.run()
    local.remove(local.keys(f"{CHECKPOINT}/notes")[0])
    shutil.rmtree(cache)

    for _ in range(2):
        with pytest.raises(CheckpointError, match="files to leave out"):
            stream.run()


def test_cache_that_kills_and_a_cut_manifest_leave_loads_nothing_twice(local, cache, tmp_path):
    stream, killed = local.stream(), tmp_path / "killed"

    def copy_as_a_kill_leaves_it(event):
        if isinstance(event, BatchCommitted):
            shutil.copytree(cache, killed)

    for n in range(3):
        local.land(f"{n}.json", ids(n))
        stream.run(on_event=copy_as_a_kill_leaves_it)
        shutil.rmtree(cache)
        killed.rename(cache)
    shutil.copytree(cache, killed)
    [manifest] = cache.rglob("MANIFEST*")
    content = manifest.read_bytes()

    for size in range(0, len(content), 20):
        shutil.rmtree(cache)
        shutil.copytree(killed, cache)
        manifest.write_bytes(content[:size])
        assert stream.run().files == 0


def test_damaged_block_of_the_cache_does_not_shorten_a_list_of_files(local, cache):
    for n in range(300):
        local.land(f"{n:03}.json", ids(n))
    local.run()
    table = max(cache.rglob("*.sst"), key=lambda path: path.stat().st_size)
    table.write_bytes(flipped(table.read_bytes(), 0.2, 0))

    with pytest.raises(StorageError, match="CF_CACHE_ERROR"):
        list(local.stream().file_states())

    assert len(list(local.stream().file_states())) == 300


def test_full_cache_disk_is_not_blamed_on_the_checkpoint(local, stream, cache, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.rmtree(cache)
    with monkeypatch.context() as patch:
        patch.setattr(tarfile.TarFile, "extractall", no_room)
        with pytest.raises(StorageError, match=r"CF_CACHE_ERROR.*No space"):
            stream.run()

    assert outcome(local, stream) == "right"
