"""Reading and writing the networks whose edges a Bayesian fit samples."""

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from tests.support.studies import make_sightings

ROWS = [(1, "a", "b", 0.2), (2, "b", "a", 0.4), (1, "b", "c", 0.5), (2, "b", "c", 0.7), (1, "a", "a", 0)]


def make_diffusion(rows, **settings):
    draws = pd.DataFrame(rows, columns=["draw", "from", "to", "weight"])
    return nb.Diffusion(["a"], {"n": {"draws": draws, **settings}})


def test_network_is_mean_of_draws():
    ((_, matrix),) = make_diffusion(ROWS).networks["n"]
    assert matrix.toarray() == pytest.approx(np.array([[0, 0.3, 0], [0.3, 0, 0.6], [0, 0.6, 0]]))


@pytest.mark.parametrize(
    ("rows", "settings", "phrase"),
    [
        ([*ROWS, (3, "a", "b", 1)], {}, "is not above 0 and below 1"),
        ([*ROWS, (1, "b", "a", 0.9)], {}, "directed = true"),
        (ROWS, {"directed": True}, "have a weight in 1 of the 2 draws"),
        (ROWS[:1], {}, "fewer than 2 draws"),
        (ROWS, {"after": 3}, "'after'"),
    ],
)
def test_invalid_draws_are_rejected(rows, settings, phrase, assert_input_error):
    with assert_input_error(phrase):
        make_diffusion(rows, **settings)


def test_uncertain_needs_one_shrunk_network(assert_input_error):
    settings = {"sightings": make_sightings(), "uncertain": True}
    with assert_input_error('uncertain applies to index = "shrunk"'):
        nb.Diffusion(["n0"], {"n": settings | {"index": "sri"}})
    with assert_input_error("a network that changes cannot have uncertain"):
        nb.Diffusion(["n0"], {"n": [settings, settings | {"after": 2}]})


def test_written_study_keeps_draws_uncertainty_and_priors(tmp_path):
    uncertain = nb.Diffusion(["n0"], {"n": {"sightings": make_sightings(), "uncertain": True}})
    study = nb.Study([make_diffusion(ROWS), uncertain], priors={"s:*": "gamma(1, 2)"})
    copy = nb.read_study(nb.write_study(study, tmp_path / "copy"))
    assert copy.diffusions[0].edge_draws["n"].to_frame().equals(study.diffusions[0].edge_draws["n"].to_frame())
    assert copy.diffusions[1].sightings["n"].is_uncertain
    assert copy.prior_settings == {"s:*": "gamma(1, 2)"}
