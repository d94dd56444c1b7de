"""The typical exposures of a study, to which the default priors are relative."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.model.likelihood import apply_rule
from jaxnbda.engine.attribution import compute_event_exposures
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import SufficientStatistics

_apply_rule = runtime.CompiledKernel(
    lambda design, risk_sets, theta: jax.vmap(apply_rule, (0, None, None))(theta, design, risk_sets)
)


class MeanExposures(NamedTuple):
    by_route: np.ndarray  # over events, of the mean of the risk set; in `exposure_units`, with rules at their starts
    mean_positive_connection: float  # of the sums `informed` that a rule takes, or 1 if there are none


def compute_mean_exposures(parameterisation: Parameterisation, statistics: SufficientStatistics) -> MeanExposures:
    """Average the exposures in `statistics`, which are those of the observed study."""
    mean_positive_connection = 1.0
    risk_sets = statistics.risk_sets
    if risk_sets.connections is not None:
        informed = np.asarray(risk_sets.connections.informed)
        mean_positive_connection = float(informed[informed > 0].mean()) if informed.any() else 1.0
        theta = np.zeros((runtime.get_device_count(), parameterisation.theta_size))
        theta[:, parameterisation.rules.theta_parameters] = [
            starts[0] for starts in parameterisation.rules.start_values
        ]
        results = _apply_rule(statistics.design, jax.tree.map(lambda array: array[0], risk_sets), theta)
        statistics = replace(statistics, risk_sets=jax.tree.map(lambda array: array[:1], results))
    by_route = compute_event_exposures(statistics)[1, 0].sum(axis=1) / statistics.event_count[0]
    return MeanExposures(by_route=by_route, mean_positive_connection=mean_positive_connection)
