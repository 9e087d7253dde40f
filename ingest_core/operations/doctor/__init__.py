"""Name a stream's bottleneck and its troubles, from its history and its options."""

from ingest_core.engine.session import open_session
from ingest_core.errors import IngestError
from ingest_core.operations.doctor import contents, discovery, reconciliation
from ingest_core.operations.doctor.bottleneck import bottleneck, shares_of
from ingest_core.operations.doctor.cost import estimate
from ingest_core.operations.doctor.runs import Patient
from ingest_core.options import Options
from ingest_core.results import BatchProgress, Diagnosis, Finding, Rates

_CHECKS = {
    "the listing's share": discovery.dominant_listing,
    "the listing's growth": discovery.growing_listing,
    "the layout of names": discovery.sorted_names,
    "the trigger": discovery.continuous_listing,
    "the queue's retention": discovery.rare_runs,
    "lifecycle rules": contents.lifecycle_rules,
    "the types of columns": contents.numbers_as_text,
    "rescues": contents.repeated_rescues,
    "the ledger against the table": reconciliation.check_row_counts,
    "identical files": reconciliation.check_identical_files,
    "files set aside": contents.files_set_aside,
    "small files": contents.many_small_files,
}


def diagnose(options: Options, history: list[BatchProgress], rates: Rates) -> Diagnosis:
    with open_session(options) as session:
        return examine(Patient(session, history, rates))


def examine(patient: Patient) -> Diagnosis:
    findings, not_checked = list[Finding](), []
    for name, check in _CHECKS.items():
        try:
            findings += check(patient)
        except IngestError as error:
            not_checked.append(f"{name}. {error.message}")
    shares, batches = shares_of(patient), len(patient.batches)
    return Diagnosis(
        batches,
        len(patient.entries) - batches,
        shares,
        bottleneck(patient, shares),
        findings,
        not_checked,
        estimate(patient),
    )
