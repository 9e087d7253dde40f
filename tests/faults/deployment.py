"""One stream's disks, servers and model, and the execution of its runs."""

import itertools
import os
from collections import Counter
from contextlib import ExitStack

from tests.faults import disks, functions
from tests.faults.injection import FaultInjector
from tests.faults.model import Model
from tests.faults.other_writer import read_rows
from tests.faults.outside import Events, Network
from tests.faults.victim import Plan, Run
from tests.support.feeds import SqsFeed
from tests.support.proxy import proxy
from tests.support.zones import LocalZone, S3Zone

_DISK_FULL_MESSAGES = ("No space left", "File too large", "disk is full")


class Deployment(ExitStack):
    def __init__(self, configuration, directory, moto):
        super().__init__()
        storage, self.options = configuration.storage, dict(configuration.options)
        self.counts, self.log, self.failure_reports = Counter(), [], []
        self.model = Model(self.options)
        disk = self.enter_context(disks.small_disk(directory / "disk"))
        self.host = self.enter_context(disks.small_disk(directory / "host"))
        self.zone = zone = LocalZone(disk) if storage == "local" else S3Zone(moto)
        self.feed = self.events = network = None
        if storage != "local":
            network = Network(self.counts, "queue" in storage)
            self.options["storage_options"] = access = self.enter_context(proxy(moto, network))
        if "queue" in storage:
            self.feed = SqsFeed(zone)
            self.events = Events(self.feed, self.counts)
            self.options["queue_url"] = self.feed.url.replace(moto, access["endpoint"])
            self.options["fetch_parallelism"] = 2
        if storage == "queue":
            zone.table, zone.storage_options = f"{disk}/table", {}
        if self.options.get("clean_source") == "MOVE":
            self.options["move_destination"] = f"{zone.root}/archive"
        table_disk = disk if zone.table.startswith("/") else None
        self.injector = FaultInjector(self.host, table_disk, network, self.counts, self.log)
        self.log.append(f"{storage}: {self.options}")

    def create_plan(self, method="run", arguments=None, **options):
        stream = self.zone.stream(**self.options | options).to_json()
        variables = {functions.TARGET_VARIABLE: self.zone.table}
        return Plan(stream, self.host, method, arguments or {}, variables)

    def read_file_states(self, cache_name="cache"):
        os.environ["INGEST_CACHE_DIR"] = str(self.host / cache_name)
        states = self.zone.stream(**self.options).file_states()
        return {state.path.removeprefix(f"{self.zone.source}/"): state for state in states}

    def list_source(self):
        return {key.removeprefix("in/") for key in self.zone.keys("in/")}

    def run_command(self, method="run", arguments=None, expected_codes=(), **options):
        """Run it with no fault, and return its error, if any."""
        [run] = self.execute_plans([self.create_plan(method, arguments, **options)])
        run.check_error(expected_codes)
        return run.error

    def execute_plans(self, plans, on_pause=None):
        """Return the runs. The model checks the table and the source whenever none is active.

        If the first is to pause, it starts alone. `on_pause(run)` and the others then overtake it.
        """
        runs, verified_names = [], set()
        replayed_names = {name for plan in plans for name in plan.replayed_names}

        def check_state():
            present_names = self.list_source()
            self.model.check_table(read_rows(self.zone), replayed_names)
            self.model.check_source(present_names, verified_names)

        with ExitStack() as stack:

            def start_run(plan):
                runs.append(Run(plan, self.log))
                stack.callback(runs[-1].end)
                return runs[-1]

            has_pause = ("pause",) in plans[0].faults.values()
            if has_pause:
                start_run(plans[0]).wait()
                self.injector.free_disks()
                check_state()
                if runs[0].pause and runs[0].pause.is_cleaning:
                    files = self.model.files.values()
                    verified_names = {file.name for file in files if self.model.is_in_table(file)}
                on_pause(runs[0])
            for run in list(map(start_run, plans[has_pause:])):
                run.wait()
            if runs[0].pause:
                check_state()
                runs[0].resume()
                runs[0].wait()
        self.injector.clear_faults()
        self._count_faults(runs, runs[has_pause:])
        check_state()
        return runs

    def _count_faults(self, runs, concurrent_runs):
        counts = self.counts
        for run in runs:
            counts.update(["runs", *run.struck])
            self.failure_reports.append(run.report)
        spans = [(run.steps[0][0], run.steps[-1][0]) for run in concurrent_runs if run.steps]
        counts["race"] += any(b[0] < a[1] for a, b in itertools.pairwise(sorted(spans)))
        counts["pause"] += bool(runs[0].pause and spans)
        counts["full disk"] += any(
            message in f"{run.error} {run.log}" for run in runs for message in _DISK_FULL_MESSAGES
        )
