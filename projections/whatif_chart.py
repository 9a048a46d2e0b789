"""The chart of `budget whatif`: real and simulated spending, over a strip of the work that would differ."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from io import BytesIO
from itertools import accumulate
from typing import Any, Literal

import matplotlib.dates
from matplotlib import rc_context
from matplotlib.figure import Figure

from fleetlog.events.rules.scheduling.whatif import WhatIfRunOutcome
from fleetlog.projections.chart import STYLE

_MARKS = {"held": "#b91c1c", "earlier": "#15803d", "let through": "#d97706"}


def draw_whatif(
    runs: Sequence[WhatIfRunOutcome],
    title: str,
    period: tuple[datetime, datetime],
    zone: tzinfo,
    kind: Literal["png", "svg"],
) -> bytes:
    """Draw the what-if chart, and return the image's bytes."""
    has_costs = any(run.cost_usd for run in runs)
    real = [(run.started, run) for run in runs if run.started]
    simulated = [(run.time, run) for run in runs if run.run and run.change != "held"]
    with rc_context(STYLE | {"text.parse_math": False}):
        figure = Figure(figsize=(10, 4.8), layout="constrained")
        axes, strip = figure.subplots(2, sharex=True, height_ratios=[6, 1])
        curves = (("as it was", "#9ca3af", 4, real), ("as supposed", "#0b5cad", 1.6, simulated))
        for label, colour, width, timed in curves:
            timed.sort(key=lambda pair: pair[0])
            totals = [0, *accumulate((run.cost_usd or 0) if has_costs else 1 for _, run in timed)]
            times = [period[0], *(time for time, _ in timed), period[1]]
            axes.step(times, [*totals, totals[-1]], where="post", color=colour, linewidth=width, label=label)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
        axes.set_ylabel("spent, in dollars" if has_costs else "runs")
        axes.legend(frameon=False, loc="upper left")
        for row, (change, colour) in enumerate(_MARKS.items()):
            times = [run.time for run in runs if run.change == change]
            strip.plot(times, [row] * len(times), "|", color=colour, markersize=8)
        strip.set_yticks(range(len(_MARKS)), list(_MARKS), fontsize=8)
        strip.set_ylim(len(_MARKS) - 0.5, -0.5)
        dates: Any = matplotlib.dates
        locator = dates.AutoDateLocator(tz=zone)
        strip.xaxis.set_major_locator(locator)
        strip.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone))
        picture = BytesIO()
        figure.savefig(picture, format=kind, dpi=130)
    return picture.getvalue()
