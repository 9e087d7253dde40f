"""Choose the faults of a round, and attach them to its runs, its network or its cache."""

import random
import shutil

from tests.faults import disks
from tests.faults.victim import AT_START

_HOST_FAULTS = ["kill", "kill", "race", "pause", "pause", "interrupt", "failed write", "full disk"]
_HOST_FAULTS += ["damaged cache"]
_NETWORK_FAULTS = ["store error", "lost reply", "time-out"]
STORAGE_FAULTS = {"failed write", "full disk", *_NETWORK_FAULTS}
"""Those for which a run may fail with a `StorageError`."""


class FaultInjector:
    def __init__(self, host, table_disk, network, counts, log):
        """`table_disk` is None if the table is on S3, and `network` if nothing is."""
        self._host, self._table_disk, self._network = host, table_disk, network
        self._counts, self._log = counts, log

    def choose_faults(self, rng):
        network_faults = _NETWORK_FAULTS * 2 if self._network else []
        return rng.sample(_HOST_FAULTS + network_faults, rng.randint(1, 3))

    def inject_fault(self, kind, plans, rng):
        plan, step = rng.choice(plans), int(rng.expovariate(1 / 10))
        if kind == "kill":
            plan.faults[step] = kind, rng.choice([0, rng.uniform(0, 0.01)])
        elif kind == "pause":
            if ("pause",) not in plans[0].faults.values():
                plans[0].faults[step] = (kind,)
        elif kind in ("interrupt", "failed write"):
            plan.faults[step] = (kind,)
        elif kind == "full disk":
            directory = self._table_disk if self._table_disk and rng.random() < 0.6 else self._host
            plan.faults[max(step - 3, AT_START)] = kind, directory, rng.randrange(5)
        elif kind == "damaged cache":
            self._damage_cache(random.Random(rng.random()))
        elif kind in _NETWORK_FAULTS:
            self._network.plan(kind, rng)
            for plan in plans:
                plan.has_short_timeout |= kind == "time-out"

    def free_disks(self):
        for directory in filter(None, (self._table_disk, self._host)):
            disks.make_room(directory)

    def clear_faults(self):
        self.free_disks()
        if self._network:
            self._log += [f"  network: {fault}" for fault in self._network.faults]
            self._network.faults = []

    def delete_cache(self):
        self._log.append("  the cache is deleted")
        shutil.rmtree(self._host / "cache", ignore_errors=True)

    def _damage_cache(self, rng):
        patterns = rng.choice([["*.sst"], ["*.log"], ["MANIFEST*"], ["CURRENT", "OPTIONS*"], ["*"]])
        paths = (path for pattern in patterns for path in self._host.glob(f"cache/*/*/{pattern}"))
        files = sorted(path for path in paths if path.is_file())
        if not files:
            return
        self._counts["damaged cache"] += 1
        if patterns == ["*"]:
            self.delete_cache()
            return
        for file in rng.sample(files, min(len(files), 2)):
            damage = rng.choice(list(disks.HARMS))
            self._log.append(f"  {file.parent.name}/{file.name} of the cache: {damage}")
            disks.spoil(file, disks.HARMS[damage](file.read_bytes(), rng))
