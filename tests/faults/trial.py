"""One table's rounds. Its seed determines the files and the faults, but not their timing."""

import random
import time

from tests.faults import final_state
from tests.faults.checkpoints import CheckpointBackups
from tests.faults.configuration import choose_configuration
from tests.faults.deployment import Deployment
from tests.faults.injection import STORAGE_FAULTS
from tests.faults.other_writer import OPERATIONS, OtherWriter
from tests.faults.producer import Producer
from tests.faults.runbooks import CHECKPOINT_CODES, Operator
from tests.support.zones import LocalZone

ROUNDS_PER_TRIAL = 10
_DRAIN_TIMEOUT_SECONDS = 60


class Trial(Deployment):
    def __init__(self, seed, directory, moto):
        configuration = choose_configuration(seed)
        super().__init__(configuration, directory, moto)
        self._seed, self._features = seed, configuration.list_features()
        zone, model, options = self.zone, self.model, self.options
        self._producer = Producer(zone, model, options["format"], self.events, self.log)
        self._other_writer = OtherWriter(zone, model, self.counts, self.log)
        self._operator = Operator(self, self._other_writer)
        self._checkpoint = CheckpointBackups(zone)
        self._is_foreach_batch = "foreach_batch" in options
        self._checkpoint_codes = set()
        """The errors that a run may have, while the checkpoint is stale or lost."""
        self._has_lost_history = False

    def run_round(self, number, is_last):
        rng = random.Random(f"{self._seed} {number}")
        kinds = self.injector.choose_faults(rng)
        self.counts.update(["rounds", *self._features])
        self.log.append(f"Round {number}: {kinds}")
        if self.events:
            self.events.stir(rng)
        self._maybe_change_table(rng, probability=0.4)
        self._producer.land_files(rng, rng.randint(1, 4))
        if rng.random() < 0.12 and self._checkpoint.backups:
            self._run_with_old_checkpoint(kinds, rng)
        else:
            if rng.random() < 0.4 and not self._checkpoint_codes:
                self._checkpoint.create_backup()
            self._run_with_faults(kinds, rng)
        if rng.random() < 0.2 or is_last:
            self._run_until_idle(rng, is_last)

    def _maybe_change_table(self, rng, probability, may_delete_uncommitted_files=True):
        """Return the other writer's operation, if there was one."""
        operation = rng.choice(OPERATIONS)
        if rng.random() >= probability:
            return None
        self._other_writer.perform_operation(
            operation, random.Random(rng.random()), may_delete_uncommitted_files
        )
        return operation

    def _run_with_faults(self, kinds, rng):
        plan_count = rng.randint(2, 3) if "race" in kinds else 1 + ("pause" in kinds)
        plans = [self._choose_plan(rng) for _ in range(plan_count)]
        for kind in kinds:
            self.injector.inject_fault(kind, plans, rng)
        vacuumed_runs = []

        def overtake_run(run):
            # A VACUUM between the check of the data files and their commit is documented as unsafe.
            is_committing = run.pause and run.pause.is_committing
            if self._maybe_change_table(rng, 0.7, not is_committing) == "VACUUM":
                vacuumed_runs.append(run)
            # On S3, the other threads of a paused run may still be removing files.
            is_removing = (
                run.pause and run.pause.is_cleaning and not isinstance(self.zone, LocalZone)
            )
            self._producer.land_files(rng, rng.randint(0, 2), may_modify=not is_removing)

        runs = self.execute_plans(plans, overtake_run)
        for run in runs:
            codes = self._checkpoint_codes | self._operator.get_replay_codes(
                run.plan.replayed_names
            )
            run.check_error(codes, run in vacuumed_runs or not STORAGE_FAULTS.isdisjoint(kinds))
        is_refused = any(run.error and run.error.code in CHECKPOINT_CODES for run in runs)
        if is_refused and not self._is_foreach_batch:
            self._recover_checkpoint(rng)

    def _choose_plan(self, rng):
        model, options = self.model, {"max_files_per_trigger": rng.choice([1, 2, 3, 1_000])}
        chance, names = rng.random(), sorted({row.file_name for row in model.rows.values()})
        if rng.random() < 0.4 and "clean_source" in self.options:
            options["retention_duration"] = "1 day"  # so that files wait, and can change meanwhile
        if chance < 0.04 and names and not self._is_foreach_batch:
            return self.create_plan("optimize", **options)
        can_replay = not any(map(self.options.get, ["foreach_batch", "merge_keys", "clean_source"]))
        if chance < 0.16 and names and can_replay:
            name = names[int(chance / 0.16 * len(names))]
            return self.create_plan("replay", {"files": [name]}, **options)
        return self.create_plan("run", {"workers": 2 if chance > 0.97 else 1}, **options)

    def _run_with_old_checkpoint(self, kinds, rng):
        backup = {} if rng.random() < 0.4 else rng.choice(self._checkpoint.backups)
        latest_backup = self._checkpoint.create_backup() if self._is_foreach_batch else None
        self._checkpoint.restore_backup(backup)
        self.counts[fault := "stale checkpoint" if backup else "lost checkpoint"] += 1
        self.log.append(f"  {fault}")
        self._has_lost_history = True
        self._checkpoint_codes = set(CHECKPOINT_CODES)
        if not self._is_foreach_batch:
            self._run_with_faults(kinds, rng)
            return
        # `recover` does not apply, so the documented step is to restore the latest backup.
        self._checkpoint_codes |= {"CF_CHECKPOINT_MISMATCH", "CF_FILES_ALREADY_LOADED"}
        loaded_count = len(self.model.loaded_parts)
        self._run_with_faults(kinds, rng)
        if len(self.model.loaded_parts) == loaded_count:
            self.log.append("  the latest backup is restored")
            self._checkpoint.restore_backup(latest_backup)
        self._checkpoint_codes = set()
        self.run_command(list_on_start=True)  # the refused runs may have consumed events

    def _recover_checkpoint(self, rng):
        self._operator.recover_checkpoint(rng)
        self.counts["recovery"] += 1
        self._checkpoint_codes = set()

    def _run_until_idle(self, rng, is_last):
        """With no fault, runs and the runbooks' steps must load every file that they can find."""
        model, events = self.model, self.events
        self.log.append("  with no fault:")
        if self._checkpoint_codes:
            # A warm cache hides the receipts that a stale checkpoint lacks.
            self.injector.delete_cache()
            error = self.run_command(expected_codes=self._checkpoint_codes)
            if error and error.code in CHECKPOINT_CODES:
                self._recover_checkpoint(rng)
            self._checkpoint_codes = set()
        self.run_command()
        self._drain_queue()
        dismissed_names, missing_names = self._resolve_files(rng)
        if events:
            assert missing_names <= events.untold(), f"announced files are missing: {missing_names}"
            if not (is_last or missing_names & events.dropped):
                return
            self.counts["dropped event"] += len(missing_names & events.dropped)
            events.dropped.clear()
            self.run_command(list_on_start=True)
            dismissed_names, missing_names = self._resolve_files(rng)
        assert not missing_names, f"files are missing: {missing_names}"
        self._producer.reusable_names = [n for n, f in model.files.items() if model.is_cleaned(f)]
        if is_last:
            final_state.check_ledger(self, dismissed_names, self._has_lost_history)
            final_state.check_cleaning(self, dismissed_names)

    def _resolve_files(self, rng):
        """Return the names of the dismissed files, and of the others that are not loaded."""
        resolved_count = self.counts["resolved file"]
        dismissed_names = self._operator.resolve_set_aside_files(rng)
        if self.counts["resolved file"] > resolved_count:
            assert self.run_command() is None, "a run set a resolved file aside again"
        files = self.model.files.values()
        return dismissed_names, {
            f.name for f in files if not self.model.is_loaded(f)
        } - dismissed_names

    def _drain_queue(self):
        """A killed run's messages are invisible until their visibility timeout."""
        deadline = time.monotonic() + _DRAIN_TIMEOUT_SECONDS
        while self.feed and self.feed.depth():
            assert time.monotonic() < deadline, "messages stay in the queue"
            self.run_command() if self.feed.visible() else time.sleep(0.2)
