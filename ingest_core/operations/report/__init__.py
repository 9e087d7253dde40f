"""One HTML page on a stream, which needs no other file and runs no script."""

import itertools
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

from ingest_core.engine import probes, schema_history
from ingest_core.engine.session import open_session
from ingest_core.errors import needs_extra, printable
from ingest_core.operations import files
from ingest_core.operations.doctor import examine
from ingest_core.operations.doctor.contents import remedy
from ingest_core.operations.doctor.runs import Patient
from ingest_core.options import Options
from ingest_core.results import BatchProgress, Rates

_MOST_LISTED = 200


def report(options: Options, history: list[BatchProgress], rates: Rates) -> str:
    with needs_extra("report"):
        import jinja2

        from ingest_core.operations.report.charts import charts

    batches = [entry for entry in history if entry.batch_id is not None]
    rescues = Counter[tuple[str, str, str]]()
    for rescue in (rescue for batch in batches for rescue in batch.rescues):
        rescues[rescue.column, rescue.cause, remedy(rescue.cause, rescue.advice)] += rescue.values
    with open_session(options) as session, closing(files.states_of(session, "set_aside")) as states:
        status, schema = probes.status_of(session), schema_history.history_of(session)
        diagnosis = examine(Patient(session, history, rates))
        set_aside = list(itertools.islice(states, min(status.set_aside, _MOST_LISTED)))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters |= {"text": printable, "number": "{:,}".format}
    return pages.get_template("page.html").render(
        now=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        status=status,
        batches=len(batches),
        charts=charts(batches) if batches else {},
        diagnosis=diagnosis,
        schema=schema,
        rescues=rescues.most_common(_MOST_LISTED),
        set_aside=set_aside,
    )
