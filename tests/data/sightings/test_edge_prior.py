"""The shrunk index and its prior."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import betabinom, binom

import jaxnbda as nb
from jaxnbda.study.reindexing import replace_index, select_observed_edges

SURVEY = nb.example_sightings(20, 60)
SMALL_MATRIX = pd.DataFrame({"a": [1, 1, 1, 0], "b": [1, 0, 1, 0], "c": [0, 0, 1, 1]})


def get_matrix(diffusion):
    return diffusion.networks["social"][0][1].toarray()


def get_pair_counts(sightings):
    pairs = np.triu_indices(len(sightings.ids), 1)
    return sightings.together[pairs], (sightings.together + sightings.apart)[pairs]


def test_shrunk_index_is_the_posterior_mean():
    expected = [[0, 2.5 / 5.5, 1.5 / 6.5], [2.5 / 5.5, 0, 1.5 / 5.5], [1.5 / 6.5, 1.5 / 5.5, 0]]
    np.testing.assert_allclose(nb.Sightings(SMALL_MATRIX).network(prior=(0.5, 2)), expected)
    np.testing.assert_allclose(get_matrix(nb.Diffusion(None, {"sightings": SMALL_MATRIX, "prior": [0.5, 2]})), expected)


@pytest.mark.parametrize(("animal_count", "group_count"), [(10, 30), (20, 60), (60, 300), (200, 150)])
def test_prior_estimate_maximises_beta_binomial_likelihood(animal_count, group_count):
    sightings = nb.Sightings(nb.example_sightings(animal_count, group_count))
    together, total = get_pair_counts(sightings)
    optimum = minimize(lambda x: -betabinom.logpmf(together, total, *np.exp(x)).sum(), [0, 0], method="Nelder-Mead")
    assert sightings.prior_estimate.shapes == pytest.approx(np.exp(optimum.x), rel=0.006)


def test_prior_is_estimated_before_the_cutoff():
    sightings = nb.Sightings(SURVEY)
    included = nb.Diffusion(None, {"sightings": SURVEY, "cutoff": int(np.median(sightings.counts))}).included()
    assert len(included.ids) < len(sightings.ids)
    assert included.sightings["social"].prior == sightings.prior_estimate.shapes
    np.testing.assert_array_equal(get_matrix(included), sightings.network().loc[included.ids, included.ids])


def test_unseen_animal_equals_a_column_of_zeros():
    sightings = nb.Sightings(SURVEY)
    a, b = sightings.prior_estimate.shapes
    from_events = get_matrix(nb.Diffusion(["zebra"], sightings))
    np.testing.assert_array_equal(from_events, get_matrix(nb.Diffusion(None, nb.Sightings(SURVEY.assign(zebra=0)))))
    np.testing.assert_allclose(from_events[-1, :-1], a / (sightings.counts + a + b))


def test_prior_without_overdispersion_is_the_lower_confidence_limit():
    sightings = nb.Sightings((np.random.default_rng(0).random((100, 30)) < 0.15).astype(int))
    together, total = get_pair_counts(sightings)
    a, b = sightings.prior_estimate.shapes
    maximum = binom.logpmf(together, total, together.sum() / total.sum()).sum()
    assert maximum - betabinom.logpmf(together, total, a, b).sum() == pytest.approx(1.92, abs=0.1)
    diffusion = nb.Diffusion(None, sightings)
    weights = get_matrix(diffusion)[np.triu_indices(30, 1)]
    assert weights.max() > 1.2 * weights.min()
    assert "the sightings say little about the network" in diffusion.describe()


@pytest.mark.parametrize("groups", [np.tile(np.kron(np.eye(4), np.ones(3)), (5, 1)), np.ones((4, 3))])
def test_closed_groups_give_the_simple_ratio_index(groups):
    sightings = nb.Sightings(groups)
    np.testing.assert_allclose(sightings.compute_association(), sightings.compute_association("sri"), atol=1e-3)
    assert "equals the simple ratio index" in nb.Diffusion(None, sightings).describe()


def test_solitary_animals_have_no_connections():
    diffusion = nb.Diffusion(None, nb.Sightings(np.eye(4)))
    assert not get_matrix(diffusion).any()
    assert "there are no connections" in diffusion.describe()


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ({"prior": [0, 1]}, "prior must be two numbers from 0.0001"),
        ({"prior": 1}, "not 1."),
        ({"prior": "estimated"}, "Did you mean 'estimate'?"),
        ({"prior": [1, 1], "index": "sri"}, "Remove prior or index"),
    ],
)
def test_invalid_prior_is_rejected(assert_input_error, settings, expected_text):
    with assert_input_error(expected_text):
        nb.Diffusion(None, {"sightings": SMALL_MATRIX, **settings})


@pytest.mark.parametrize("settings", [{}, {"prior": [0.5, 2]}, {"index": "hwi"}])
def test_write_study_keeps_index_and_prior(tmp_path, get_contents, settings):
    diffusion = nb.Diffusion(["zebra"], {"social": {"sightings": SURVEY.assign(yak=0), **settings}})
    (copy,) = nb.read_study(nb.write_study(nb.Study(diffusion), tmp_path)).diffusions
    assert get_contents(copy) == get_contents(diffusion)
    assert copy.sightings["social"].prior == diffusion.sightings["social"].prior


@pytest.mark.parametrize(("old", "new"), [("shrunk", "sri"), ("hwi", "shrunk")])
def test_replace_index_equals_reading_with_that_index(get_contents, old, new):
    def read_study(index):
        return nb.Study(nb.Diffusion(None, {"sightings": SURVEY, "index": index, "cutoff": 5, "after": 0})).included()

    assert get_contents(replace_index(read_study(old), new).diffusions[0]) == get_contents(
        read_study(new).diffusions[0]
    )


def test_select_observed_edges_omits_pairs_never_seen_together():
    diffusion = nb.Diffusion(None, {"sightings": SURVEY, "cutoff": 5}).included()
    ((_, observed),) = select_observed_edges(diffusion, "social")
    is_observed = nb.Sightings(SURVEY).network("sri").loc[diffusion.ids, diffusion.ids].to_numpy() > 0
    assert observed.nnz == is_observed.sum() < diffusion.networks["social"][0][1].nnz
    np.testing.assert_array_equal(observed.toarray(), get_matrix(diffusion) * is_observed)
