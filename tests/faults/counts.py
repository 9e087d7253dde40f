"""What the campaign counts, and the tables that docs/exactly-once.md shows."""

_FAULTS = {
    "kill": ("Kill", "`SIGKILL` at a write, or up to 10 ms later"),
    "interrupt": ("Interrupt", "`SIGINT` at a write"),
    "race": ("Race", "The writes of two or three runs overlap"),
    "pause": ("Pause", "A run is suspended at a write while others overtake it"),
    "store error": ("Store error", "A proxy answers 400, 403, 500 or 503, or disconnects"),
    "lost reply": ("Lost reply", "The same, after the request has taken effect"),
    "time-out": ("Timeout", "It delays an S3 request, or its reply, past the client's timeout"),
    "failed write": ("Failed write", "An error is raised in place of a write or commit"),
    "error after write": ("Error after a write", "It is raised after the write has succeeded"),
    "full disk": ("Full disk", "The tmpfs of the table or the cache fills up, and a write fails"),
    "damaged cache": ("Damaged cache", "Its files are deleted, truncated or corrupted"),
    "repeated event": ("Repeated event", "It is sent again"),
    "late event": ("Late event", "It is sent in a later round, out of order"),
    "dropped event": ("Dropped event", "It is never sent, and only a listing finds the file"),
    "DELETE": ("`DELETE`", "Another writer deletes a row, or all rows of a file"),
    "UPDATE": ("`UPDATE`", "It overwrites a value in those rows"),
    "RESTORE": ("`RESTORE`", "It restores one of the last five versions"),
    "OPTIMIZE": ("`OPTIMIZE`", "It compacts the table"),
    "VACUUM": ("`VACUUM`", "It vacuums with a retention of 0"),
    "stale checkpoint": ("Stale checkpoint", "An older backup is restored"),
    "lost checkpoint": ("Lost checkpoint", "It is deleted"),
}
_FEATURES = {
    "json": "JSON",
    "csv": "CSV",
    "parquet": "Parquet",
    "merge": "Merge",
    "SELECT transform": "SELECT",
    "Python transform": "Python transform",
    "foreach_batch": "`foreach_batch`",
    "DELETE cleaning": "Cleaning by `DELETE`",
    "MOVE cleaning": "Cleaning by `MOVE`",
}


def find_uncovered(counts):
    return [name for name in (*_FAULTS, *_FEATURES) if not counts[name]]


def format_counts(counts):
    """Return Markdown."""
    features = ", ".join(f"{label} {counts[name]:,}" for name, label in _FEATURES.items())
    rows = [f"| {label} | {how} | {counts[name]:,} |" for name, (label, how) in _FAULTS.items()]
    return "\n".join(
        [
            f"{counts['rounds']:,} rounds, of {counts['runs']:,} runs and commands. `recover` "
            f"rebuilt {counts['recovery']:,} checkpoints, and {counts['resolved file']:,} "
            "set-aside files were replayed, retried or dismissed.",
            f"Rounds by feature: {features}.",
            "",
            "| Fault | How | Times |",
            "|---|---|---|",
            *rows,
        ]
    )
