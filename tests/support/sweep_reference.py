"""NumPy reference implementations of the sweep's steps, and the small population that most of its tests use."""

import functools

import numpy as np
from scipy import optimize, stats

import jaxnbda as nb
from jaxnbda.analyses.sweep.design import build_designs

LOGLIK_THRESHOLD = stats.chi2.ppf(0.95, 1) / 2
# Sweeps with these settings share one compilation.
SETTINGS = {"learners": 12, "cutoffs": (1, 4, 20)}


@functools.cache
def get_sightings():
    return nb.Sightings(nb.example_sightings(30, 150))


def run_sweep(**overrides):
    return nb.sweep(get_sightings(), **SETTINGS | {"s": 8, "replicates": 500, "progress": False} | overrides)


def build_design(source, **overrides):
    defaults = dict.fromkeys(["diffusion", "network", "index", "prior", "detection"])
    (design,) = build_designs(
        source, **defaults | SETTINGS | {"noise": "posterior", "delta_aicc": 2, "seed": 0} | overrides
    )
    return design


def compute_exposures(rows, informed, demonstrator_count, is_included):
    """Return the learner's exposure, the mean exposure and the risk set size of each included event.

    rows[k] holds the edge weights from informed[k] to every individual.
    """
    events = []
    for index in range(demonstrator_count, len(informed)):
        if is_included[informed[index]]:
            exposure = rows[:index][is_included[informed[:index]]].sum(axis=0)
            is_at_risk = is_included & ~np.isin(np.arange(len(is_included)), informed[:index])
            events.append((exposure[informed[index]], exposure[is_at_risk].mean(), is_at_risk.sum()))
    return np.reshape(events, (-1, 3)).T


def fit_single_s(learner_exposure, mean_exposure):
    """Return the maximum, its standard error and the outermost profile limits, from a fine grid in log s."""
    learner = learner_exposure[mean_exposure > 0]
    mean = mean_exposure[mean_exposure > 0]

    def compute_log_ratio(log_s):
        s = np.exp(log_s)[..., None]
        return (np.log1p(s * learner) - np.log1p(s * mean)).sum(axis=-1)

    def compute_gradient(log_s):
        s = np.exp(log_s)[..., None]
        return ((learner - mean) / (1 + s * learner) / (1 + s * mean)).sum(axis=-1)

    grid = np.arange(-20, 55, 0.05)
    is_increasing = compute_gradient(grid) > 0
    brackets = np.flatnonzero(is_increasing[:-1] & ~is_increasing[1:])
    local_maxima = [optimize.brentq(compute_gradient, *grid[index : index + 2]) for index in brackets]
    with np.errstate(divide="ignore"):
        at_infinity = np.log(learner / mean).sum()
    candidates = [(0, 0), (at_infinity, np.inf), *((compute_log_ratio(x), np.exp(x)) for x in local_maxima)]
    maximum, s = max(candidates, key=lambda candidate: candidate[0])
    se = np.nan
    if 0 < s < np.inf:
        se = ((learner / (1 + s * learner)) ** 2 - (mean / (1 + s * mean)) ** 2).sum() ** -0.5
    target = maximum - LOGLIK_THRESHOLD

    def find_limit(index):
        return np.exp(optimize.brentq(lambda log_s: compute_log_ratio(log_s) - target, *grid[index : index + 2]))

    inside_indices = np.flatnonzero(compute_log_ratio(grid) >= target)
    return {
        "log_ratio": maximum,
        "estimate": s,
        "se": se,
        "lower": 0 if target <= 0 else find_limit(inside_indices[0] - 1),
        "upper": np.inf if at_infinity >= target else find_limit(inside_indices[-1]),
        "local_maximum_count": len(local_maxima),
    }
