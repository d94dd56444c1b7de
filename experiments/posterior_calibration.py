"""Simulation-based calibration of `sample` (Talts et al. 2018).

    python experiments/posterior_calibration.py [STUDIES] [SEED] [DESIGN ...]

Each study draws its parameters from the priors, and its events from a simulator that shares no code with jaxnbda. The
rank of a true value among the posterior draws is then uniform, if the sampler and the density are right.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from invented import make_network
from scipy import stats
from tqdm import trange

import jaxnbda as nb

ANIMAL_COUNT = 20
EVENT_COUNT = 15
BROOD_SIZE = 4
# Thinning to this many draws removes their autocorrelation, and gives ranks from 0 to 99.
RANKED_DRAW_COUNT = 99
BIN_COUNT = 10
IDS = [f"a{index:02}" for index in range(ANIMAL_COUNT)]
NETWORK = make_network(np.random.default_rng(0), ANIMAL_COUNT, density=0.35)
INDIVIDUALS = pd.DataFrame(
    {
        "id": IDS,
        "age": np.random.default_rng(1).normal(1, 1, ANIMAL_COUNT),
        "male": np.arange(ANIMAL_COUNT) % 2,
        "brood": np.arange(ANIMAL_COUNT) // BROOD_SIZE,
    }
)
AGE, MALE, BROOD = (INDIVIDUALS[name].to_numpy() for name in ("age", "male", "brood"))
S_PRIOR = {"s:*": "lognormal(1, 1.5)"}


class Truth(NamedTuple):
    values: dict[str, float]
    compute_rates: Callable[[np.ndarray], np.ndarray]  # of the indicator of informed individuals
    settings: dict[str, Any]  # keywords of `sample`
    network: Any = NETWORK


def draw_oada(rng: np.random.Generator) -> Truth:
    s = rng.lognormal(1, 1.5)
    return Truth({"s:n": s}, lambda informed: 1 + s * NETWORK @ informed, {"priors": S_PRIOR})


def draw_covariates(rng: np.random.Generator) -> Truth:
    """Weibull TADA, with a covariate in each role and with priors on the rates."""
    rate, social_rate = rng.lognormal([-4, -3], 1)
    shape = rng.lognormal(0, 0.5)
    asocial, social = rng.normal(size=2)
    both = rng.uniform(-1, 1)
    values = {"s:n": social_rate / rate, "asocial:age": asocial, "social:age": social, "multiplicative:male": both}
    priors = {"baseline:rate": "lognormal(-4, 1)", "social_rate:*": "lognormal(-3, 1)"}
    priors |= {"asocial:*": "normal(0, 1)", "social:*": "normal(0, 1)", "multiplicative:*": "uniform(-1, 1)"}
    terms = {"asocial": ["age"], "social": ["age"], "multiplicative": ["male"]}
    return Truth(
        values | {"baseline:scale": rate ** (-1 / shape), "baseline:shape": shape},
        lambda informed: (
            np.exp(both * MALE)
            * (rate * np.exp(asocial * AGE) + social_rate * np.exp(social * AGE) * (NETWORK @ informed))
        ),
        {"priors": priors, "method": "tada", "baseline": "weibull", **terms},
    )


def draw_rule(rng: np.random.Generator) -> Truth:
    """OADA with the frequency rule and a covariate."""
    s, f = rng.lognormal([1, 0], [1.5, 1])
    coefficient = rng.normal()

    def compute_rates(informed: np.ndarray) -> np.ndarray:
        weights = np.stack([NETWORK @ informed, NETWORK @ (1 - informed)])
        powers = (weights / weights.max(axis=0)) ** f
        return np.exp(coefficient * MALE) * (1 + s * powers[0] / powers.sum(axis=0))

    values = {"s:n": s, "transmission:f": f, "multiplicative:male": coefficient}
    return Truth(values, compute_rates, {"priors": S_PRIOR, "transmission": "frequency", "multiplicative": ["male"]})


def draw_random_effects(rng: np.random.Generator) -> Truth:
    """TADA with an intercept of both rates by brood, and correlated intercepts of each rate by individual."""
    s, scale = rng.lognormal([1, 4], [1.5, 1])
    brood_sd, asocial_sd, social_sd = abs(rng.normal(size=3))
    correlation = 2 * rng.beta(3, 3) - 1
    brood = rng.normal(0, brood_sd, ANIMAL_COUNT // BROOD_SIZE)[BROOD]
    deviates = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], ANIMAL_COUNT)
    asocial, social = np.exp(deviates * [asocial_sd, social_sd] + brood[:, None]).T / scale
    values = {"s:n": s, "baseline:scale": scale, "sd:brood": brood_sd}
    values |= {"sd:asocial:id": asocial_sd, "sd:social:id": social_sd, "correlation:id": correlation}
    settings = {"method": "tada", "random": ["brood"], "random_asocial": ["id"], "random_social": ["id"]}
    priors = S_PRIOR | {"baseline:scale": "lognormal(4, 1)"}
    return Truth(values, lambda informed: asocial + s * social * (NETWORK @ informed), settings | {"priors": priors})


def draw_edges(rng: np.random.Generator) -> Truth:
    """OADA on edges that are drawn from a Beta prior, and observed on five occasions each."""
    s = rng.lognormal(1, 1.5)
    shapes = (0.3, 2)
    upper_triangle = np.triu(rng.beta(*shapes, NETWORK.shape), 1)
    network = upper_triangle + upper_triangle.T
    together = rng.binomial(5, upper_triangle)
    together += together.T + 5 * np.eye(ANIMAL_COUNT, dtype=int)
    sightings = nb.Sightings.from_counts(pd.DataFrame(together, IDS, IDS), pd.DataFrame(5 - together, IDS, IDS))
    source = {"sightings": sightings, "uncertain": True, "prior": shapes}
    return Truth({"s:n": s}, lambda informed: 1 + s * network @ informed, {"priors": S_PRIOR}, source)


DESIGNS = {
    "oada": draw_oada,
    "covariates": draw_covariates,
    "rule": draw_rule,
    "random": draw_random_effects,
    "edges": draw_edges,
}


def simulate_events(rng: np.random.Generator, truth: Truth) -> pd.DataFrame:
    """Run Gillespie's algorithm on the scale of the cumulative baseline hazard, which is time ** shape."""
    informed = np.zeros(ANIMAL_COUNT)
    hazard = 0.0
    rows = []
    for _ in range(EVENT_COUNT):
        rates = truth.compute_rates(informed) * (1 - informed)
        hazard += rng.exponential(1 / rates.sum())
        learner = rng.choice(ANIMAL_COUNT, p=rates / rates.sum())
        informed[learner] = 1
        rows.append((IDS[learner], hazard ** (1 / truth.values.get("baseline:shape", 1))))
    return pd.DataFrame(rows, columns=["id", "time"])


def rank_true_values(design: str, seed: int, index: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, list(DESIGNS).index(design), index])
    truth = DESIGNS[design](rng)
    diffusion = nb.Diffusion(simulate_events(rng, truth), {"n": truth.network}, individuals=INDIVIDUALS)
    with warnings.catch_warnings(action="ignore", category=nb.ConvergenceWarning):
        result = nb.sample(diffusion, chains=2, warmup=250, draws=750, seed=index, progress=False, **truth.settings)
    draws = result.draws.iloc[np.linspace(0, len(result.draws) - 1, RANKED_DRAW_COUNT).astype(int)]
    return {"status": result.status} | {name: (draws[name] < value).sum() for name, value in truth.values.items()}


def main(study_count: int = 300, seed: int = 0, *designs: str) -> None:
    for design in designs or DESIGNS:
        ranks = pd.DataFrame(rank_true_values(design, seed, index) for index in trange(study_count, disable=None))
        print(design, ranks.pop("status").value_counts().to_dict())
        for name, column in ranks.items():
            counts = np.bincount(column * BIN_COUNT // (RANKED_DRAW_COUNT + 1), minlength=BIN_COUNT)
            coverage = column.between(5, 94).mean()
            print(f"  {name:22} {counts}  p = {stats.chisquare(counts).pvalue:.3f}  90%: {coverage:.1%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
