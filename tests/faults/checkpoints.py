"""Back up a stream's checkpoint, delete it, and restore a backup."""

from pathlib import Path

from tests.support.zones import LocalZone

_PREFIX = "table/_checkpoints/"


class CheckpointBackups:
    def __init__(self, zone):
        is_local = zone.table.startswith("/")
        self._zone = LocalZone(Path(zone.table).parent) if is_local else zone
        self.backups = []

    def create_backup(self):
        """Return the content of each file by key. An empty checkpoint is not kept."""
        backup = {key: self._zone.content(key) for key in self._zone.keys(_PREFIX)}
        self.backups += [backup] * bool(backup)
        return backup

    def restore_backup(self, backup):
        if self._zone.keys(_PREFIX):
            self._zone.remove(_PREFIX)
        for key, content in backup.items():
            self._zone.write(key, content)
