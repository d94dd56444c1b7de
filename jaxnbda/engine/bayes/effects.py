"""The layout of the random intercepts of a Bayesian fit."""

from __future__ import annotations

from jaxnbda.core.bayes.effects import BOTH_RATES, RATES, GroupingEffects, VaryingEffects
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.specification.varying_terms import VaryingTerms, format_correlation_name, format_sd_name


def build_varying_effects(
    parameterisation: Parameterisation, shared_terms: tuple[str, ...], varying_terms: VaryingTerms
) -> VaryingEffects:
    """Lay out the intercepts of `shared_terms`, which are those of `random`, and of `varying_terms`."""
    extra_specs = varying_terms.list_parameters()
    value_indices = {spec.name: index for index, spec in enumerate(extra_specs, start=parameterisation.theta_size)}
    groupings = []
    for theta_index, grouping in enumerate(parameterisation.groupings, start=parameterisation.theta_log_sds.start):
        log_sd_indices = [(BOTH_RATES, theta_index)] if grouping.name in shared_terms else []
        for rate in RATES:
            if grouping.name in getattr(varying_terms, rate):
                log_sd_indices.append((rate, value_indices[format_sd_name(grouping.name, rate)]))
        groupings.append(
            GroupingEffects(
                level_count=len(grouping.levels),
                log_sd_indices=tuple(log_sd_indices),
                correlation_index=value_indices.get(format_correlation_name(grouping.name)),
            )
        )
    return VaryingEffects(tuple(groupings))
