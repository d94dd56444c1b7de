"""The choice of whether a fit simulates its p-value, and with how many replicates."""

from __future__ import annotations

import numpy as np

from jaxnbda.core.model.intercepts import HessianStructure
from jaxnbda.core.model.tied_events import SimultaneousTies, UnorderedTies
from jaxnbda.engine import starts
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.multistart import DEFAULT_RANDOM_START_COUNT
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.risk_sets import SufficientStatistics
from jaxnbda.specification.model import Model
from jaxnbda.specification.transmission import is_chi_squared_unreliable

# Outside this range of chi-squared p-values, simulation is unlikely to change the conclusion at the 5% level.
BORDERLINE_P_VALUES = 0.01, 0.25
# The lower end of that range where the chi-squared p-value can be several times too small.
MIN_UNRELIABLE_P_VALUE = 0.001
# Each nearly fills a whole number of batches.
REPLICATE_COUNTS = 2_000, 999, 499, 249, 119
# Costs are operation counts, not timings, so that a seed gives the same result on every machine.
# The smallest count may exceed TARGET_COST, up to MAX_COST.
TARGET_COST = 3e8
MAX_COST = 1.5e9
_FIXED_START_COUNT = 8
_COST_PER_OPTIMISATION = 2_500
_COST_PER_INDIVIDUAL_AND_EVENT = 10
_COST_PER_LOG_PROBABILITY = 50
_COST_PER_GAMMA_HAZARD = 700
_COST_PER_RULE_EVALUATION = 2
# The Laplace approximation multiplies the cost of the likelihood, and adds products of matrices over the levels.
_LAPLACE_COST_FACTOR = 7
_MATRIX_PRODUCT_TERMS_PER_UNIT = 8


def has_unreliable_test(model: Model) -> bool:
    """Return whether the chi-squared test of `model` can reject too often, so that simulation replaces it."""
    return is_chi_squared_unreliable(model.transmission, model.fixed)


def get_borderline_range(model: Model) -> tuple[float, float]:
    """Return the chi-squared p-values between which the p-value of `model` is simulated."""
    lower, upper = BORDERLINE_P_VALUES
    return MIN_UNRELIABLE_P_VALUE if has_unreliable_test(model) else lower, upper


def is_borderline(p_value: float | np.ndarray, model: Model) -> np.ndarray:
    lower, upper = get_borderline_range(model)
    return np.less(lower, p_value) & np.less(p_value, upper)


def choose_replicate_count(optimiser: BatchOptimiser, problems: ConstrainedProblems) -> int:
    """Return the default replicate count for the one model in `problems`, or 0 if even the smallest is too costly."""
    cost = _estimate_refit_cost(optimiser, problems)
    affordable = [count for count in REPLICATE_COUNTS if count * cost <= TARGET_COST]
    if affordable:
        return max(affordable)
    min_count = min(REPLICATE_COUNTS)
    return min_count if min_count * cost <= MAX_COST else 0


def _estimate_refit_cost(optimiser: BatchOptimiser, problems: ConstrainedProblems) -> float:
    """Estimate the cost of simulating, tabulating and fitting one replicate."""
    parameterisation = optimiser.parameterisation
    random_start_count = starts.count_random_starts(parameterisation, problems, DEFAULT_RANDOM_START_COUNT).item()
    shape_count = 1 + len(starts.START_LOG_SHAPES) if starts.has_free_shape(parameterisation, problems).item() else 1
    start_count = _FIXED_START_COUNT * shape_count + random_start_count
    start_count += sum(len(values) for values in parameterisation.rules.start_values)
    fitting_cost = start_count * parameterisation.theta_size * _estimate_optimisation_cost(optimiser)
    tabulation_cost = sum(
        len(diffusion.ids) * (_COST_PER_INDIVIDUAL_AND_EVENT * int(diffusion.is_event.sum()) + len(diffusion.ids))
        for diffusion in parameterisation.study.diffusions
    )
    return float(fitting_cost + len(parameterisation.networks) * tabulation_cost)


def _estimate_optimisation_cost(optimiser: BatchOptimiser) -> float:
    """Estimate the cost of one optimisation run, for each parameter."""
    statistics = optimiser.statistics
    assert isinstance(statistics, SufficientStatistics)
    risk_sets = statistics.risk_sets
    tied_events = risk_sets.tied_events
    cost = _COST_PER_OPTIMISATION + np.count_nonzero(statistics.total_exposure) * risk_sets.exposure.shape[-1]
    if isinstance(tied_events, SimultaneousTies):
        cost += _COST_PER_LOG_PROBABILITY * tied_events.event_index.size * tied_events.log_nodes.size
    elif isinstance(tied_events, UnorderedTies):
        member_count = tied_events.event_index.shape[-1]
        cost += tied_events.event_index.size * member_count * 2 ** (member_count + 1)
    if risk_sets.connections is not None:
        cost += _COST_PER_RULE_EVALUATION * risk_sets.connections.informed.size
    if optimiser.parameterisation.method == "discrete":
        cost += _COST_PER_LOG_PROBABILITY * risk_sets.learner_log_exposure.size
    if risk_sets.time_grid is not None and optimiser.parameterisation.has_gamma_baseline:
        cost += _COST_PER_GAMMA_HAZARD * np.count_nonzero(risk_sets.time_grid.is_valid)
    if (random := statistics.design.random) is not None:
        cost *= _LAPLACE_COST_FACTOR
        level_count = len(random.log_sd_index)
        if random.structure is not HessianStructure.DIAGONAL:
            cost += (risk_sets.is_untied.size + level_count) * level_count**2 // _MATRIX_PRODUCT_TERMS_PER_UNIT
    return float(cost)
