"""Troubles in the table and the checkpoint."""

from collections import Counter
from collections.abc import Iterator

from ingest_core.engine.compaction import SURPLUS, small_files
from ingest_core.engine.table_files import batches
from ingest_core.operations.doctor.runs import Patient
from ingest_core.results import Finding, counted, some
from ingest_core.schema.causes import Cause
from ingest_core.schema.columns import TextColumn
from ingest_core.schema.ddl import quote, type_text
from ingest_core.schema.infer import Inference
from ingest_core.schema.merge import widest
from ingest_core.schema.types import Struct, is_number

_RECENT_BATCHES = 20
_SAMPLE_FILES = 20
_SAMPLE_ROWS = 2_000
_RETYPE = "Give it a wider type or STRING in schema_hints (which needs `--retype`)"
_STEPS = {
    Cause.UNKNOWN_COLUMN: "Add it to schema_hints or the schema",
    Cause.LETTER_CASE: "Set reader_case_sensitive=false",
    Cause.WRONG_TYPE: _RETYPE,
    Cause.TOO_PRECISE: _RETYPE,
    Cause.AMBIGUOUS_NUMBER: "Do that",
    Cause.AMBIGUOUS_DATE: "Do that",
}


def remedy(cause: str, advice: str) -> str:
    """For rescued values."""
    step = _STEPS.get(Cause(cause), "Mend the files")
    return f"{advice} {step}, then `ingest replay` those files to move the values in."


def lifecycle_rules(patient: Patient) -> Iterator[Finding]:
    store = patient.session.checkpoint.store
    for rule in store.expiry_rules():
        yield Finding(
            "lifecycle_rule_over_checkpoint",
            f"The bucket's lifecycle rule {rule} will delete or freeze files in {store.root}. "
            "The stream will then stop, rather than load files twice.",
            "Narrow the rule's prefix, or move the checkpoint and set checkpoint to its new place.",
        )


def numbers_as_text(patient: Patient) -> Iterator[Finding]:
    options, sink = patient.options, patient.session.sink
    meant = {name.lower() for name in (*options.own_names, *(path[0] for path, _ in options.hints))}
    names = [
        f.name for f in sink.schema.fields if f.type == "string" and f.name.lower() not in meant
    ]
    if options.schema or options.transform or not names:
        return
    layout, guess, inference = sink.own_layout(), Struct(), Inference(True, widest)
    for file in list(sink.live_files().values())[-_SAMPLE_FILES:]:
        if rows := next(batches(sink.store, layout, file, names), None):
            members = [(name, TextColumn(rows[name][:_SAMPLE_ROWS])) for name in names]
            guess = inference.widen(guess, members)
    if numbers := [f for f in guess.fields if isinstance(f.type, str) and is_number(f.type)]:
        wanted = ", ".join(f"{quote(f.name)} {type_text(f.type)}" for f in numbers[:20])
        yield Finding(
            "numbers_as_strings",
            f"These columns are strings, but their latest values are all numbers: "
            f"{some([f.name for f in numbers])}. As text, 10 sorts before 9.",
            f"Add to schema_hints: {wanted}. Convert the table with `ingest replay TABLE --retype "
            "--glob '**' -o schemaHints=...`. For columns to come, set infer_column_types=true.",
        )


def repeated_rescues(patient: Patient) -> Iterator[Finding]:
    since = (batch for batch in patient.batches if batch.timestamp > patient.replayed_at)
    recent = [batch for batch in since if batch.num_input_rows][-_RECENT_BATCHES:]
    times, values = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    for rescue in (rescue for batch in recent for rescue in batch.rescues):
        times[rescue.column, rescue.cause, rescue.advice] += 1
        values[rescue.column, rescue.cause, rescue.advice] += rescue.values
    for (column, cause, advice), number in times.most_common(10):
        if number >= 3:
            yield Finding(
                "column_keeps_being_rescued",
                f"{column} was rescued in {number} of the last {len(recent)} batches: "
                f"{counted(values[column, cause, advice], 'value')}, {cause}.",
                remedy(cause, advice),
            )


def files_set_aside(patient: Patient) -> Iterator[Finding]:
    if number := patient.session.ledger.totals.files.get("set_aside"):
        yield Finding(
            "files_set_aside",
            f"Set aside: {counted(number, 'file')}.",
            "`ingest files TABLE --state set_aside` gives the reasons. Mend them and "
            "`ingest retry`, or `ingest dismiss`.",
        )


def many_small_files(patient: Patient) -> Iterator[Finding]:
    groups = small_files(patient.session) if patient.session.sink.id else []
    if sum(len(group) - 1 for group in groups) >= 2 * SURPLUS:
        again = "" if patient.options.auto_compact else ", and set auto_compact=true"
        yield Finding(
            "small_files",
            f"The table has {sum(map(len, groups)):,} small files, which slow every reader.",
            f"Run `ingest optimize`{again}.",
        )
