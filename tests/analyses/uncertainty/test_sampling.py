"""Draws of networks from sightings."""

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda.analyses.uncertainty.sampling import NOISE_MODELS, build_sampled_replicates, build_samplers
from tests.support.sightings_study import make_sightings_study
from tests.support.studies import make_sightings


@pytest.mark.parametrize("noise", NOISE_MODELS)
def test_mean_of_draws_is_shrunk_index(noise):
    study = make_sightings_study(prior=[0.5, 3])
    samplers = build_samplers(study, study.model(), noise=noise, prior=None, seed=0)
    assert [sampler.prior for sampler in samplers] == [(0.5, 3)]
    (events,) = build_sampled_replicates(study, samplers, 1000).source(np.arange(1000))
    expected = nb.Sightings(make_sightings()).compute_association(prior=(0.5, 3))
    np.testing.assert_allclose(events.networks["social"].mean(axis=0), expected, atol=0.02)
