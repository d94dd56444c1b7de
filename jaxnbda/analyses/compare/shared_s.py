"""The model-averaged s of each single network, in a set where some models share one s among networks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxnbda.analyses.compare.averaging import ModelValues, average_parameter
from jaxnbda.specification.parameters import format_weighted_term, split_network_term, split_weighted_term


def average_networks(weight: np.ndarray, values_by_term: Mapping[str, ModelValues]) -> pd.DataFrame | None:
    """Build `Comparison.averaged_networks` from the s of each network term, or return None if no s is shared."""
    if all(len(split_network_term(term)) == 1 for term in values_by_term):
        return None
    values_by_network = defaultdict(list)
    for term, values in values_by_term.items():
        for network in split_network_term(term):
            values_by_network[format_weighted_term(network, split_weighted_term(term)[1])].append(values)
    rows = []
    for network, all_values in sorted(values_by_network.items()):
        # A model has a network in at most one term.
        has_parameter, value, standard_error = map(np.array, zip(*all_values, strict=True))
        average = average_parameter(
            weight, has_parameter.max(axis=0), np.nansum(value, axis=0), standard_error.sum(axis=0)
        )
        rows.append({"network": network, **average._asdict()})
    return pd.DataFrame(rows)
