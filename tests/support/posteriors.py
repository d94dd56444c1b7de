"""Posteriors at given positions, and draws of edge weights."""

import itertools

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from jaxnbda import runtime
from jaxnbda.core.bayes.density import Position
from jaxnbda.engine.bayes.posterior import create_builders
from jaxnbda.specification.priors import parse_priors

_compute_values = runtime.CompiledKernel(
    lambda coordinate_map, points: jax.vmap(coordinate_map.convert_coordinates)(points)[1]
)


def build_posterior(study, priors=None, **overrides):
    study, varying_terms, overrides = study.split_varying_terms(overrides)
    model = study.model(**overrides)
    builders = create_builders(study, [model, model.to_asocial()], varying_terms, parse_priors(priors or {}, "priors"))
    return builders[model].build_posterior(model)


def draw_positions(posterior, count=2, seed=0):
    rng = np.random.default_rng(seed)
    return Position(
        coordinates=rng.normal(0, 0.5, (count, posterior.coordinate_count)),
        latents=rng.normal(size=(count, posterior.latent_count)),
    )


def compute_values(posterior, coordinates):
    return _compute_values(posterior.target.coordinate_map, coordinates)


def compute_parameters(posterior, coordinates):
    """Return a table of the free parameters, with a row for each row of `coordinates`."""
    parameters = posterior.compute_parameters(compute_values(posterior, coordinates))
    return pd.DataFrame(parameters, columns=posterior.free_names)


def make_edge_draws(rng, ids, draw_count=4, *, is_directed=True):
    """Make a table of draws, from which about a third of the pairs are absent."""
    pairs = (itertools.permutations if is_directed else itertools.combinations)(ids, 2)
    rows = [
        (draw, source, learner, expit(rng.normal()))
        for source, learner in pairs
        if rng.random() < 0.7
        for draw in range(draw_count)
    ]
    return pd.DataFrame(rows, columns=["draw", "from", "to", "weight"])
