"""The covariate `log_sightings` of a study whose network comes from sightings."""

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.specification.covariates import encode_covariates
from tests.support.studies import make_sightings

LEARNERS = [f"n{index}" for index in (21, 18, 15, 3, 12, 22, 19, 0, 16, 9, 13, 1)]
SIGHTINGS = nb.Sightings(make_sightings())
EFFORT_TABLE = pd.DataFrame({"id": SIGHTINGS.ids, "effort": np.log(SIGHTINGS.counts)})


def make_study(individuals=None, **settings):
    return nb.Study(nb.Diffusion(LEARNERS, {"social": {"sightings": SIGHTINGS, **settings}}, individuals=individuals))


def test_log_sightings_equals_a_column_of_logarithms():
    study = make_study(EFFORT_TABLE, cutoff=5)
    actual = nb.fit(study, multiplicative=["log_sightings"])
    expected = nb.fit(study, multiplicative=["effort"])
    assert actual.parameters["parameter"].tolist() == ["s:social", "multiplicative:log_sightings"]
    np.testing.assert_allclose(actual.parameters["estimate"], expected.parameters["estimate"])


def test_log_sightings_is_in_no_default_model():
    study = make_study()
    assert study.covariate_names == ()
    assert not any(model.covariates for model in (study.model(), *study.models()))
    assert any("log_sightings" in model.covariates for model in study.models(covariates=["log_sightings"]))


def test_log_sightings_is_zero_without_sightings_and_follows_changing_rows():
    individuals = {"id": ["n23", "n23", "zebra"], "after": [None, 1, None], "mass": [1, 2, 3]}
    study = nb.Study(nb.Diffusion(["n23"], SIGHTINGS, individuals=individuals))
    (values,) = encode_covariates(study.diffusions, ["log_sightings"])["log_sightings"]["log_sightings"]
    np.testing.assert_allclose(values, np.log([make_sightings()["n23"].sum()] * 2 + [1]))


def test_user_column_overrides_log_sightings():
    study = make_study(pd.DataFrame({"id": SIGHTINGS.ids, "log_sightings": np.arange(24.0)}))
    (values,) = encode_covariates(study.diffusions, ["log_sightings"])["log_sightings"]["log_sightings"]
    np.testing.assert_array_equal(values, np.arange(24))
    mixed_study = nb.Study([*study.diffusions, *make_study().diffusions])
    with pytest.raises(nb.InputError, match="'diffusion2' have no column 'log_sightings'"):
        mixed_study.model(multiplicative=["log_sightings"])


def test_log_sightings_needs_sightings():
    with pytest.raises(nb.InputError, match="needs a network that is made from one table of sightings"):
        nb.Study(nb.Diffusion(LEARNERS, SIGHTINGS.network())).model(multiplicative=["log_sightings"])
