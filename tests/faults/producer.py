"""The process that lands files: it creates them, appends to them and rewrites them."""

import itertools
import os
import time

from tests.faults.source_files import FileGenerator, SourceFile
from tests.support.zones import LocalZone


class Producer:
    def __init__(self, zone, model, format, events, log):
        self.reusable_names = []
        """Those whose cleaning is recorded, so that they can name a new file."""
        self._zone, self._model, self._events, self._log = zone, model, events, log
        self._generator = FileGenerator(format)
        self._file_numbers = itertools.count(1)

    def land_files(self, rng, file_count, may_modify=True):
        for _ in range(file_count):
            self._land_file(rng, may_modify)

    def _land_file(self, rng, may_modify):
        model, generator, chance = self._model, self._generator, rng.random()
        stem = f"{rng.choice(['', 'a/', 'b c/'])}{rng.randrange(100):02}-{next(self._file_numbers)}"
        if chance < 0.08:
            extension, content = generator.generate_unreadable_file()
            model.unreadable_names.add(name := f"{stem}.{extension}")
            self._write_file(name, content, "unreadable", rng)
            return
        present = [file for file in model.files.values() if not model.is_cleaned(file)]
        file, is_append = SourceFile(f"{stem}.{generator.format}"), False
        if chance < 0.2 and self.reusable_names:
            file = model.files[self.reusable_names.pop()]
        elif chance < 0.35 and present and may_modify:
            file = rng.choice(present)
            is_append = generator.format != "parquet" and rng.random() < 0.65
        part = generator.write_part(file, rng, is_append)
        description = f"version {file.version}{', appended' * is_append}: {list(part.rows)}"
        part.modified_ns = self._write_file(file.name, file.content, description, rng)
        model.add_part(part)

    def _write_file(self, name, content, description, rng):
        """Return the modification time that the store gives it."""
        zone = self._zone
        self._log.append(f"  lands {name}, {description}")
        if isinstance(zone, LocalZone):
            temporary_path, modified_ns = zone.land(f"{name}.tmp", content), time.time_ns()
            os.utime(temporary_path, ns=(modified_ns, modified_ns))  # the kernel's clock is coarse
            os.rename(temporary_path, f"{zone.source}/{name}")
            return modified_ns
        zone.land(name, content)
        if self._events:
            self._events.tell(name, content, rng)
        head = zone.client.head_object(Bucket=zone.bucket, Key=f"in/{name}")
        return int(head["LastModified"].timestamp()) * 10**9
