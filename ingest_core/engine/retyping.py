"""Decide how a rewrite reads string columns that become numbers or dates."""

from collections.abc import Sequence

from ingest_core.engine.copying import GroupDecisions, survey_files
from ingest_core.engine.pool import Pool
from ingest_core.engine.session import Session
from ingest_core.schema.changes import Changes
from ingest_core.schema.conventions import (
    Decision,
    Decisions,
    FileEvidence,
    decide_file,
    update_conventions,
)
from ingest_core.sinks.layout import Layout, TableFile


def decide_retyped_columns(
    session: Session, pool: Pool, layout: Layout, files: Sequence[TableFile]
) -> GroupDecisions:
    """Decide for each `_source_file` in order, as a load would. Sets `pending_conventions`."""
    old, notation = session.sink.schema, session.options.notation
    if not any(before == "string" for _, before, _ in Changes.between(old, layout.schema).retyped):
        return {}
    surveys = survey_files(session, pool, old, layout, files)
    merged: dict[str, FileEvidence] = {}
    for url, part in (item for survey in surveys.values() for item in survey.items()):
        merged[url] = merged[url].merge(part, is_disjoint=True) if url in merged else part
    conventions, decisions = session.conventions, dict[str, Decisions]()
    for url, evidence in sorted(merged.items()):
        alone = decide_file(evidence, {}, notation)
        decisions[url] = {
            path: _rescue_differences(decision, alone[path])
            for path, decision in decide_file(evidence, conventions, notation).items()
        }
        conventions = update_conventions(conventions, decisions[url], evidence)
    session.pending_conventions = conventions
    return {group: {url: decisions[url] for url in survey} for group, survey in surveys.items()}


def _rescue_differences(decision: Decision, alone: Decision) -> Decision:
    """The file's separator is unknown, so a convention does not overrule its default reading."""
    differing = decision.alternate & alone.primary
    return decision._replace(
        alternate=decision.alternate & ~differing, conflicting=decision.conflicting | differing
    )
