"""Check the ledger, the source and the archive after a trial's last run."""

import re
from collections import Counter


def check_ledger(deployment, dismissed_names, has_lost_history):
    """Read it as a new host does, with no cache."""
    model = deployment.model
    file_states = deployment.read_file_states("another cache")
    states = {name: state.state for name, state in file_states.items()}
    expected = dict.fromkeys(model.files, "loaded")
    expected |= dict.fromkeys(model.unreadable_names, "set_aside")
    expected |= dict.fromkeys(dismissed_names, "dismissed")
    if has_lost_history:  # nothing names a cleaned file whose rows were then deleted
        for name in model.cleaned_contents.keys() & model.edited_names - states.keys():
            del expected[name]
    assert states == expected, f"the ledger differs in {states.items() ^ expected.items()}"
    if has_lost_history:
        return
    for name in () if deployment.options["ignore_corrupt_files"] else model.unreadable_names:
        assert any(name in text for text in deployment.failure_reports), f"no run failed for {name}"
    for name, file in model.files.items():
        if file.version == 1 and name not in dismissed_names:
            row_count = sum(len(part.rows) for part in file.parts)
            assert file_states[name].rows == row_count, f"{name} has {row_count} rows"


def check_cleaning(deployment, dismissed_names):
    model, zone = deployment.model, deployment.zone
    if not (mode := deployment.options.get("clean_source")):
        return
    remaining_names = deployment.list_source() - dismissed_names
    assert remaining_names == model.unreadable_names, f"the source has {remaining_names}"
    archived = Counter(
        (re.sub(r"~\d+", "", key.removeprefix("archive/")), zone.content(key))
        for key in zone.keys("archive/")
        if "/." not in key
    )
    assert set(archived.values()) <= {1}, f"the archive has a file twice: {archived}"
    if mode == "DELETE":
        assert not archived, f"the archive has {archived}"
        return
    for name, contents in model.cleaned_contents.items():
        assert all(archived.pop((name, c), None) for c in contents), f"the archive lacks {name}"
    # The copy precedes the removal, so it remains if the file is then modified or set aside.
    for name, _ in archived:
        is_withdrawn = len(model.files[name].parts) > 1 or name in dismissed_names
        assert is_withdrawn, f"the archive has {name}, which was not cleaned"
