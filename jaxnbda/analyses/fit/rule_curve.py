"""The fitted transmission rule as a function of the proportion informed, with its confidence band."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.core.model.transmission import Connections, RuleDesign
from jaxnbda.engine.fitter import Inference
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.report.plotting.drawing import BLUE, GREY, label_axes, set_linear_ticks, set_percent_ticks

if TYPE_CHECKING:
    from jaxnbda.report.plotting.canvas import Canvas

MAX_NETWORK_PANELS = 6
_PROPORTIONS = np.linspace(0, 1, 101)
# The band is the envelope of the rule at this many values across the interval of each of its parameters.
_BAND_POINT_COUNT = 17


def build_rule_table(parameterisation: Parameterisation, inference: Inference) -> pd.DataFrame | None:
    """Build `Fit.transmission`, or return None under simple transmission or if the fit failed."""
    if parameterisation.rule_design is None or np.isnan(inference.estimates.loglik[0]):
        return None
    rules = parameterisation.rules
    totals = np.array([np.median(rules.list_total_connections([name]), axis=1) for name in rules.networks]).T
    connections = Connections(
        informed=np.outer(_PROPORTIONS, totals[0]), uninformed=np.outer(1 - _PROPORTIONS, totals[1])
    )
    theta = _list_band_points(parameterisation, inference)
    with runtime.enable_float64():
        values = np.asarray(_evaluate_rule(parameterisation.rule_design, theta, connections))
    is_identified = not np.isnan(inference.estimates.unconstrained[0, parameterisation.table.rule_slice]).any()
    has_band = len(theta) > 1
    return pd.DataFrame(
        {
            "network": np.repeat(np.array(rules.networks, object), len(_PROPORTIONS)),
            "proportion_informed": np.tile(_PROPORTIONS, len(rules.networks)),
            "informed": connections.informed.T.ravel(),
            "uninformed": connections.uninformed.T.ravel(),
            "estimate": values[0].T.ravel() if is_identified else np.nan,
            "lower": np.fmin.reduce(values).T.ravel() if has_band else np.nan,
            "upper": np.fmax.reduce(values).T.ravel() if has_band else np.nan,
        }
    )


def draw_rule(table: pd.DataFrame, canvas: Canvas) -> None:
    """Draw `Fit.transmission`, in a panel for each network."""
    groups = list(table.groupby("network", sort=False))[:MAX_NETWORK_PANELS]
    for axes, (network, rows) in zip(canvas.add_panel_grid(len(groups), top=0.65), groups, strict=True):
        x = rows["proportion_informed"].to_numpy()
        handles = [
            *axes.plot(x, rows["estimate"], color=BLUE, linewidth=1.4, label="fitted rule"),
            *axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":", label="proportional"),
        ]
        if rows["lower"].notna().any():
            band = axes.fill_between(x, rows["lower"], rows["upper"], color=BLUE, alpha=0.15, linewidth=0)
            band.set_label("confidence interval")
            handles.insert(1, band)  # type: ignore[arg-type]
        axes.set_xlim(0, 1)
        set_percent_ticks(axes.xaxis)
        set_linear_ticks(axes.yaxis)
        label_axes(axes, title=str(network), x="Connections that are informed", y="Social rate, as a multiple of s")
    canvas.add_legend(handles)


@jax.jit
def _evaluate_rule(design: RuleDesign, theta: jax.Array, connections: Connections) -> jax.Array:
    return jax.vmap(design.compute_network_exposures, (0, None))(theta, connections)


def _list_band_points(parameterisation: Parameterisation, inference: Inference) -> np.ndarray:
    """Return the maximiser, followed by points between the confidence limits of each free parameter of the rule."""
    rules = parameterisation.rules
    points = [inference.estimates.theta]
    if inference.limits is None:
        return points[0]
    all_limits = rules.replace_infinite_values(inference.limits.unconstrained[0, parameterisation.table.rule_slice].T).T
    for offset, (parameter_index, limits) in enumerate(zip(rules.bounds, all_limits, strict=True)):
        if not np.isnan(limits).any():
            ends = inference.limits.theta[0, parameter_index].copy()
            ends[:, rules.theta_parameters.start + offset] = limits
            points.append(np.linspace(ends[0], ends[1], _BAND_POINT_COUNT))
    return np.vstack(points)
