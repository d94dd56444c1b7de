"""The warnings about transmission rules that the reports of a fit and of a comparison share."""

from __future__ import annotations

from collections.abc import Sequence

from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.risk_sets import SufficientStatistics
from jaxnbda.report import rule_description
from jaxnbda.specification.model import Model


def list_rule_warnings(optimiser: BatchOptimiser, models: Sequence[Model]) -> list[str]:
    """Return the warnings for `models`, whose data `optimiser` holds."""
    if optimiser.parameterisation.rules.is_simple:
        return []
    assert isinstance(optimiser.statistics, SufficientStatistics)
    risk_sets = optimiser.statistics.risk_sets
    tables = (risk_sets.connections, risk_sets.learner_connections)
    max_exposure = max(float(table.informed.max()) for table in tables if table is not None)
    return [
        rule_description.warn_weight_units(optimiser.parameterisation.study, models),
        rule_description.warn_sharpness(models, max_exposure),
    ]
