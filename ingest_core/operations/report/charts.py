"""The report's charts, as data URLs. They hold figures only, and none of the user's text."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from ingest_core.results import PHASES, BatchProgress

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#999999", "#E69F00", "#0072B2", "#CC79A7", "#009E73", "#D55E00")


def charts(batches: Sequence[BatchProgress]) -> dict[str, str]:
    def chart(unit: str, series: Mapping[str, Sequence[float]], first_colour: int) -> str:
        return _stacked([batch.batch_id for batch in batches], unit, series, first_colour)

    phases = {p: [batch.duration_ms.get(p, 0) / 1000 for batch in batches] for p in PHASES}
    shares = [100 * batch.num_rescued_rows / (batch.num_input_rows or 1) for batch in batches]
    return {
        "Time by phase": chart("seconds", phases, 0),
        "Throughput": chart(
            "rows a second", {"": [b.processed_rows_per_second for b in batches]}, 2
        ),
        "Backlog": chart(
            "files left after the batch", {"": [b.num_files_outstanding for b in batches]}, 1
        ),
        "Rescued rows": chart("% of rows", {"": shares}, 5),
    }


def _stacked(
    labels: Sequence[object], unit: str, series: Mapping[str, Sequence[float]], first_colour: int
) -> str:
    is_wide = len(series) > 1
    figure = Figure((11 if is_wide else 3.9, 3.2 if is_wide else 2.6), layout="constrained")
    axes, below = figure.subplots(), np.zeros(len(labels))
    edges = np.arange(len(labels) + 1) - 0.5
    for (name, values), colour in zip(series.items(), _COLOURS[first_colour:], strict=False):
        axes.stairs(
            below + values, edges, baseline=below, fill=True, color=colour, label=name, lw=0
        )
        below = below + values
    axes.set(xlabel="batch", ylabel=unit, xlim=edges[[0, -1]], ylim=(0, 1.05 * below.max() or 1))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: str(labels[int(x)]) if 0 <= x < len(labels) else "")
    )
    if below.max() >= 1_000:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    if is_wide:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    out = io.BytesIO()
    figure.savefig(out, format="svg", metadata={"Creator": None, "Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()
