"""The report of simulated diffusions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from jaxnbda.analyses.simulate.result import Replicates
from jaxnbda.report import build_page, model_description
from jaxnbda.report.formatting import join_sentences
from jaxnbda.report.page import Page, Plot, ReportTable
from jaxnbda.report.plotting.drawing import BLUE, label_axes, set_auto_scale, set_linear_ticks
from jaxnbda.validation import format_count

if TYPE_CHECKING:
    import pandas as pd

    from jaxnbda.report.plotting.canvas import Canvas

MAX_PLOTTED_REPLICATES = 20
MAX_PLOTTED_LEARNERS = 40


@build_page.register
def build_simulate_page(result: Replicates) -> Page:
    model = result.model
    run = result.run
    replicates = format_count(len(result), "replicate")
    at_values = f", at {model_description.format_parameter_values(result.parameters)}" if result.parameters else ""
    event_table = result.events.rename(columns=str.capitalize)
    return Page(
        title="Simulated diffusions",
        findings=[
            f"Simulated {replicates} of the study, with {format_count(len(event_table), 'event')} in all. "
            f"The model is of {model_description.describe_terms(model)}{at_values}.",
            "With --out, the events are saved in events.csv. In Python, fit_batch fits every replicate.",
        ],
        tables=[ReportTable("The simulated events.", event_table, csv_name="events.csv")],
        plots=_list_plots(result),
        methods=join_sentences(
            f"We simulated {replicates} with jaxnbda {run.version} (seed {run.seed}){at_values}.",
            model_description.describe_model(model),
            model_description.describe_simulation(result.study, model, run.settings),
        ),
        references=[
            *model_description.list_references(model),
            *model_description.list_index_references(result.study, model.networks),
        ],
    )


def _list_plots(result: Replicates) -> list[Plot]:
    events = result.events[result.events["replicate"] < MAX_PLOTTED_REPLICATES]
    if events.empty:
        return []
    if result.model.method == "oada":
        subject = "Who learned when (darker dots are repeats)"
        draw = _draw_acquisition_orders
    else:
        subject = "How the behaviour spread"
        draw = _draw_diffusion_curves
    replicates = format_count(min(len(result), MAX_PLOTTED_REPLICATES), "replicate")
    return [Plot("spread", f"{subject} in the first {replicates}.", partial(draw, events))]


def _draw_diffusion_curves(events: pd.DataFrame, canvas: Canvas) -> None:
    (axes,) = canvas.add_panel_grid(1, panel_height=2.6)
    for _, times in events.groupby("replicate")["time"]:
        axes.step([0, *np.sort(times)], range(len(times) + 1), where="post", color=BLUE, alpha=0.5, linewidth=0.8)
    set_linear_ticks(axes.xaxis)
    set_auto_scale(axes, "y", [0, len(events)], integer=True)
    label_axes(axes, x="Time", y="Learners")


def _draw_acquisition_orders(events: pd.DataFrame, canvas: Canvas) -> None:
    """Draw a row for each frequent learner of the first diffusion, with the earliest learners at the top."""
    diffusion_name = events["diffusion"].iloc[0]
    events = events[events["diffusion"] == diffusion_name]
    order = events.groupby("replicate").cumcount() + 1
    frequent_ids = events["id"].value_counts().index[:MAX_PLOTTED_LEARNERS]
    ids = order.groupby(events["id"]).mean()[frequent_ids].sort_values(kind="stable").index
    row = ids.get_indexer(events["id"])
    is_plotted = row >= 0
    (axes,) = canvas.add_panel_grid(1, panel_height=0.5 + 0.13 * len(ids), left=1.2)
    axes.plot(order[is_plotted], row[is_plotted], "o", color=BLUE, alpha=0.4, markersize=4)
    axes.set_yticks(range(len(ids)), ids)
    axes.set_ylim(len(ids), -1)
    set_auto_scale(axes, "x", [0, order.max()], integer=True)
    label_axes(axes, title=f"The most frequent learners of {diffusion_name}", x="Order of learning")
