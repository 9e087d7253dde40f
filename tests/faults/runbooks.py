"""An operator who follows docs/runbooks.md, and checks that each step had a documented cause."""

import re

from tests.faults import functions

CHECKPOINT_CODES = {"CF_CHECKPOINT_MISSING", "CF_CHECKPOINT_DAMAGED"}
_METHODS_BY_CODE = {
    "CF_FILE_CHANGED": ["replay"],
    "CF_FILE_UNCONFIRMED": ["retry"],
    "CF_ROWS_MISSING": ["replay", "retry"],
}


class Operator:
    def __init__(self, deployment, other_writer):
        self._deployment, self._model = deployment, deployment.model
        self._options, self._other_writer = deployment.options, other_writer
        self._has_recovered = False
        self._dismissed_names = set()
        self._names_without_rows = set()
        """The files that `recover` found with no rows in the table."""

    def recover_checkpoint(self, rng):
        """The first attempt may be killed or fail."""
        deployment = self._deployment
        if kind := rng.choice([None, "kill", "failed write"]):
            plans = [deployment.create_plan("recover")]
            deployment.injector.inject_fault(kind, plans, rng)
            deployment.execute_plans(plans)[0].check_error(may_storage_fail=kind != "kill")
        deployment.run_command("recover")
        self._has_recovered = True
        names_with_rows = {row.file_name for row in self._model.rows.values()}
        self._names_without_rows |= deployment.list_source() - names_with_rows

    def resolve_set_aside_files(self, rng):
        """Return the names of the files that end up dismissed."""
        deployment, model = self._deployment, self._model
        states = deployment.read_file_states()
        for name in list(states):
            if (state := states[name]).state == "set_aside":
                deployment.log.append(f"  {name} is set aside: {state.code} {state.reason}")
                assert self._has_cause(name, state.code), f"{name} is set aside for no cause"
                if state.code != "CF_UNREADABLE_FILE":
                    self._resolve_file(name, state.code, rng)
                    states = deployment.read_file_states()
                    is_resolved = states[name].state != "set_aside"
                    assert is_resolved or name in model.unreadable_names, f"{states[name]} remains"
        dismissed_names = {name for name, state in states.items() if state.state == "dismissed"}
        for name in dismissed_names - self._dismissed_names:
            is_ignored = self._options.get("on_change") == "ignore"
            assert is_ignored, f"{name} is dismissed without on_change=ignore"
            assert model.files[name].version > 1, f"{name} is dismissed, but was not rewritten"
        return dismissed_names

    def get_replay_codes(self, names):
        """Return the error codes with which a replay of `names` may be refused."""
        codes = {"CF_REPLAY_REFUSED"} if names and self._may_depend_on_other_files() else set()
        if "RESTORE" in self._other_writer.operations and self._model.edited_names & set(names):
            codes.add("CF_NOT_REPLAYED")  # the table may have the rows of an earlier load
        return codes

    def _may_depend_on_other_files(self):
        """Whether a Python transform may no longer reproduce the rest of some batch."""
        model = self._model
        has_changes = model.edited_names or any(len(f.parts) > 1 for f in model.files.values())
        is_python = self._options.get("transform") not in (None, functions.SELECT)
        return is_python and (has_changes or "clean_source" in self._options)

    def _has_cause(self, name, code):
        model, options = self._model, self._options
        if code == "CF_FILE_UNCONFIRMED":
            return name in self._names_without_rows
        if name in model.unreadable_names:
            return code == "CF_UNREADABLE_FILE"
        file, is_edited = model.files[name], name in model.edited_names
        is_cleaning = "clean_source" in options
        # After a VACUUM, the table's history may not show what became of the rows.
        is_unverifiable = "VACUUM" in self._other_writer.operations
        match code, options.get("on_change"):
            case "CF_ROWS_MISSING", _ if is_edited:
                return is_cleaning or self._has_recovered
            case "CF_ROWS_MISSING", _:
                is_uncountable = any(map(options.get, ["merge_keys", "transform", "foreach_batch"]))
                return (
                    options.get("clean_source") == "DELETE" and is_uncountable and is_unverifiable
                )
            case "CF_FILE_MISSING", _ if self._deployment.events and model.is_cleaned(file):
                # A late event for an earlier version looks like one for a new file that has gone.
                return len(file.parts) > 1 or self._has_recovered
            case "CF_FILE_CHANGED", None:
                return file.version > 1 or (is_cleaning and len(file.parts) > 1)
            case "CF_FILE_CHANGED", "replace" if file.version > 1:
                return is_edited or is_unverifiable or self._may_depend_on_other_files()
        return False

    def _resolve_file(self, name, code, rng):
        deployment, model = self._deployment, self._model
        deployment.counts["resolved file"] += 1
        if name in model.unreadable_names:
            deployment.run_command("retry", {"files": [name]})
            return
        file = model.files[name]
        loaded_version = model.get_loaded_version(file)
        if code == "CF_FILE_CHANGED" and model.is_cleaned(file, loaded_version):
            # It is a new file under an old name, which `recover` could not tell.
            deployment.run_command("retry", {"files": [name]}, on_change="append")
            assert model.is_in_table(file), f"retry did not load all of {name}"
            return
        # foreach_batch has no replay, and the model does not cover that of a rewritten merge file.
        must_dismiss = (
            code == "CF_FILE_MISSING"
            or "foreach_batch" in self._options
            or ("merge_keys" in self._options and loaded_version < file.version)
        )
        is_dismissed = loaded_version and (must_dismiss or rng.random() < 0.25)
        if is_dismissed or not self._reload_file(file, rng.choice(_METHODS_BY_CODE[code])):
            deployment.run_command("dismiss", {"files": [name]})
            self._dismissed_names.add(name)

    def _reload_file(self, file, method):
        """Return False if that is refused for a documented reason."""
        names = [file.name]
        error = self._deployment.run_command(method, {"files": names}, self.get_replay_codes(names))
        if error and (found := re.search(r"Replay these files together: (.*?)\.?\n", error.text)):
            names = found[1].split(", ")
            codes = self.get_replay_codes(names) - {"CF_REPLAY_REFUSED"}
            error = self._deployment.run_command("replay", {"files": names}, codes)
        if error is None:
            assert self._model.is_in_table(file), f"{method} did not load all of {file.name}"
        return error is None
