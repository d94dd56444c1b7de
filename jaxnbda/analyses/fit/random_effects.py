"""The paragraphs and the figure of a fit's random effects."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.engine.fitter import compute_critical_z
from jaxnbda.report import model_description
from jaxnbda.report.formatting import describe_number, join_sentences
from jaxnbda.report.page import Plot
from jaxnbda.report.plotting.drawing import BLUE, GREY, label_axes, set_auto_scale
from jaxnbda.specification.parameters import ParameterSpec, parse_parameter_name
from jaxnbda.validation import format_count

if TYPE_CHECKING:
    from jaxnbda.analyses.fit.result import Fit
    from jaxnbda.report.plotting.canvas import Canvas

# Under normal theory, the 95% interval of an sd covers 89% with 5 levels, and 93% with this many.
MIN_LEVEL_COUNT = 10
_FEW_LEVELS_NOTE = "With so few levels, maximum likelihood tends to underestimate an sd and its upper confidence limit."

MAX_PANELS = 4
# A panel with more levels has no labels for them.
MAX_LABELLED_LEVELS = 30
MAX_LABEL_LENGTH = 14
# In inches.
HEIGHT_PER_LEVEL = 0.13
MIN_PANEL_HEIGHT = 1.8
LABEL_MARGIN = 1.1


def describe_sds(result: Fit) -> Iterator[str]:
    """Yield a finding for each positive, finite estimate of an sd."""
    level_counts = {grouping.name: len(grouping.levels) for grouping in result._optimiser.parameterisation.groupings}
    for row in result.parameters.itertuples():
        spec = parse_parameter_name(row.parameter)
        if spec.is_sd and row.status == "interior":
            interval = model_description.format_interval(row.lower, row.upper, result.model)
            finding = (
                f"The random intercepts of {spec.term} ({format_count(level_counts[spec.term], 'level')}) have a "
                f"standard deviation of {describe_number(row.estimate)}{interval}. A level that is one standard "
                f"deviation above the mean learns {describe_number(np.exp(row.estimate))} times as fast."
            )
            yield join_sentences(finding, _FEW_LEVELS_NOTE) if level_counts[spec.term] < MIN_LEVEL_COUNT else finding


def explain_extreme_sd(spec: ParameterSpec, estimate: float) -> str:
    """Explain an sd that is 0 or infinite."""
    if estimate == 0:
        return (
            f"{spec.name} is 0, the least that it can be: the levels of {spec.term} differ no more than chance "
            "explains, and the fit equals that without this random effect. It has no standard error there. Report 0 "
            "with its upper confidence limit."
        )
    return (
        f"{spec.name} is infinite: the levels of {spec.term} separate the events completely, and the Laplace "
        "approximation is then unreliable. Leave it out of random, or make it a covariate."
    )


def build_intercept_plots(result: Fit) -> Iterator[Plot]:
    """Yield the figure of the intercepts, unless no sd is positive and finite."""
    if result.random_effects is None:
        return
    terms = list(result.random_effects.dropna().groupby("term", sort=False))
    if not terms:
        return
    level = model_description.format_confidence_level(result.model)
    sentences = [
        f"The random intercept of each level, which is the log of the factor by which it multiplies all learning, "
        f"with a {level} interval that treats the other parameters as known. The estimates are shrunk towards 0. "
        "Their values are saved in random_effects.csv."
    ]
    if len(terms) > MAX_PANELS:
        sentences.append(f"Only the first {MAX_PANELS} terms are drawn.")
    draw = partial(_draw_intercepts, [rows for _, rows in terms[:MAX_PANELS]], compute_critical_z(result.model))
    yield Plot(name="random_effects", caption=join_sentences(*sentences), draw=draw)


def _draw_intercepts(tables: list[pd.DataFrame], z: float, canvas: Canvas) -> None:
    """Draw a caterpillar plot of each term's rows, with intervals of `z` standard errors."""
    height = max(MIN_PANEL_HEIGHT, HEIGHT_PER_LEVEL * min(max(map(len, tables)), MAX_LABELLED_LEVELS))
    panels = canvas.add_panel_grid(
        len(tables), panel_height=height, max_columns=2, left=LABEL_MARGIN, column_gap=LABEL_MARGIN
    )
    for axes, table in zip(panels, tables, strict=True):
        rows = table.sort_values("estimate", kind="stable")
        is_labelled = len(rows) <= MAX_LABELLED_LEVELS
        positions = np.arange(len(rows))
        label_axes(axes, title=rows["term"].iloc[0], x="Random intercept", y="" if is_labelled else "Levels, in order")
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        limits = (rows["estimate"] - z * rows["se"], rows["estimate"] + z * rows["se"])
        axes.hlines(positions, *limits, color=BLUE, linewidth=1, alpha=1 if is_labelled else 0.25)
        axes.plot(rows["estimate"], positions, "o", color=BLUE, markersize=4 if is_labelled else 1.5)
        axes.set_ylim(-1, len(rows))
        set_auto_scale(axes, "x", np.concatenate(limits), min_log_ratio=np.inf)
        if is_labelled:
            axes.set_yticks(positions, list(map(_shorten_label, rows["level"])))
        else:
            axes.set_yticks([])


def _shorten_label(label: str) -> str:
    """Keep the end of a long label, where serial numbers differ."""
    return label if len(label) <= MAX_LABEL_LENGTH else f"…{label[1 - MAX_LABEL_LENGTH :]}"
