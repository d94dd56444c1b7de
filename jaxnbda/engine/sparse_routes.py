"""Shorter arrays for a study in which each learner is exposed on few of many routes, as with an s for each group."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.engine.risk_sets import SufficientStatistics
from jaxnbda.runtime import round_up_size

# With fewer routes, a further compilation would cost more than it saves.
MIN_SPARSE_ROUTE_COUNT = 6


def omit_unexposed_routes(statistics: SufficientStatistics) -> SufficientStatistics:
    """Return statistics with the same likelihood, in which a learner's rate has terms only for its own routes.

    The asocial route stays first. The other positions no longer identify a route, which a transmission rule and the
    probabilities of the routes need.
    """
    risk_sets = statistics.risk_sets
    log_exposure = np.asarray(risk_sets.learner_log_exposure)
    if log_exposure.shape[1] < MIN_SPARSE_ROUTE_COUNT or statistics.design.rule is not None:
        return statistics
    is_unexposed = log_exposure == LOG_ZERO
    term_count = round_up_size(int((~is_unexposed).sum(axis=1).max()), 2)
    routes = np.argsort(is_unexposed, axis=1, kind="stable")[:, :term_count]
    risk_sets = risk_sets._replace(
        learner_design=np.take_along_axis(np.asarray(risk_sets.learner_design), routes[:, None], axis=2),
        learner_log_exposure=np.take_along_axis(log_exposure, routes, axis=1),
    )
    return replace(statistics, risk_sets=risk_sets)
