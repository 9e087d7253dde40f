"""A dry run: read the files that inference would, and write nothing."""

import time
from contextlib import closing

from ingest_core.engine.backlog import Batches, Snapshot
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.foreign import refuse_second_load
from ingest_core.engine.functions import function_of
from ingest_core.engine.holdings import Holdings
from ingest_core.engine.journal import Journal
from ingest_core.engine.loader import Loader
from ingest_core.engine.no_match import explain_no_match
from ingest_core.engine.outcomes import records_of
from ingest_core.engine.pool import Crew, open_pool
from ingest_core.engine.reading import Gathered
from ingest_core.engine.session import Session, open_session
from ingest_core.engine.suitability import refuse_unsuitable
from ingest_core.engine.tally import Tally
from ingest_core.options import Options
from ingest_core.results import Preview, columns_of
from ingest_core.schema.changes import Changes
from ingest_core.schema.types import Struct
from ingest_core.sinks.layout import Layout


def preview(options: Options, rows: int, crew: Crew) -> Preview:
    result = Preview()
    if options.transform:
        function_of(options, "transform")
    with open_session(options, crew=crew) as session, closing(Snapshot()) as snapshot:
        refuse_second_load(session)
        tally, selection = Tally(session, None, Journal(result=result)), session.selection()
        work = snapshot.fill(session, session.listing(selection).pages())
        result.backlog, result.skipped = snapshot.size()[0], selection.skipped
        result.no_match_reason = explain_no_match(session, selection)
        session.schema_versions.refresh()
        evolution, batches = Evolution(session, rows), Batches(session, snapshot)
        schema = before = evolution.schema
        found = Gathered(schema)
        if first := batches.first():
            session.settle_format(first.files)
            with open_pool(session.crew, work) as pool:
                loader = Loader(session, evolution, Holdings(session), batches, pool, result)
                schema, read = loader.try_out(loader.sample())
            for batch, gathered in read:
                tally.count(batch.files, records_of(session, batch.files, gathered, None), gathered)
                tally.count_waiting(gathered.outcomes)
                found.add(gathered)
                found.outcomes |= gathered.outcomes
        columns = evolution.table_columns(schema)
        if is_transformed := bool(found.batches):
            columns = _transformed(session, found, rows)
        result.sample, result.rescued_sample = found.sample[:rows], found.rescued_sample[:rows]
        if schema.fields and (is_transformed or not options.transform):
            refuse_unsuitable(session, columns)
            result.columns = columns_of(columns)
        if evolution.is_known:
            changes = Changes.between(before, schema)
            result.new_columns, result.widened_columns = changes.new_names, changes.retyped_names
            result.count_widened(Changes.between(session.sink.schema, columns).retyped_names)
            result.would_fail = bool(changes) and not options.adds_columns
        result.table_version = session.sink.version
    return result


def _transformed(session: Session, found: Gathered, rows: int) -> Struct:
    """The columns that the transform gives. The samples become those of its rows."""
    from ingest_core.engine.sampling import Sampler
    from ingest_core.engine.transforming import Transformed

    made = Transformed(session.options, found, list(found.with_rows(session.source)))
    columns = made.columns(session.sink.schema)
    found.sample, found.rescued_sample = [], []
    sampler = Sampler(found, rows, session.options)
    for batch in made.shaped(Layout(columns), time.time_ns() // 1000):
        sampler.add(batch)
    return columns
