"""Load files one at a time under the crash marker, to find those that kill the whole run."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from ingest_core.engine.backlog import Batch
from ingest_core.engine.batch_transform import BatchTransformer
from ingest_core.engine.crash_marker import CrashMarker
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.gatherer import Gatherer
from ingest_core.engine.session import Session
from ingest_core.engine.task_recovery import DISMISS_ADVICE, create_crash_fault
from ingest_core.errors import WORKER_DIED, IngestError
from ingest_core.ledger.records import Candidate
from ingest_core.schema.merge import Conflict

_LOG = logging.getLogger(__name__)


def probe_files(
    files: Sequence[Candidate],
    marker: CrashMarker,
    session: Session,
    evolution: Evolution,
    gatherer: Gatherer,
    transformer: BatchTransformer,
) -> None:
    """Reject the files whose probes have killed earlier runs. Nothing is committed."""
    fatal_files = [candidate.file for candidate in files if marker.is_fatal(candidate.file)]
    for candidate in files:
        if candidate.file in fatal_files:
            continue
        _LOG.debug("Probing %r", session.source.url(candidate.file.key))
        batch, job = Batch([candidate]), evolution.job()
        # The batch raises any such error again when it is loaded.
        with marker.record_probe(candidate.file), suppress(IngestError, Conflict):
            while (gathered := gatherer.gather_rows(batch, job)).widened_by:
                job = evolution.job(gathered.schema)
            transformer.run_transform(job, gathered)
        batch.discard()
    transform = session.options.transform
    if transform and not transform.is_query and 0 < len(fatal_files) == len(files):
        raise IngestError(
            WORKER_DIED,
            f"Earlier runs were killed while they loaded {session.source.url(fatal_files[0].key)}. "
            f"It was not set aside, because {transform} may crash on any input. {DISMISS_ADVICE}",
        )
    for file in fatal_files:
        gatherer.reject_file(file, create_crash_fault())
