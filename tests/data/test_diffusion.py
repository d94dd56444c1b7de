"""Copies of a diffusion, and cut-offs on sightings."""

import pickle

import numpy as np
import pandas as pd
import pytest

from jaxnbda import Diffusion, Sightings, Study

INF = np.inf
GROUP_MATRIX = pd.DataFrame(
    {"Ann": [1, 1, 1, 1], "Bob": [1, 1, 1, 0], "Cleo": [1, 0, 0, 0], "Dirk": [0, 1, 0, 0], "Eve": [0, 0, 1, 1]}
)


def test_diffusion_is_immutable_and_replace_copies(network, assert_input_error, get_contents):
    diffusion = Diffusion(["a"], network)
    with pytest.raises(AttributeError):
        diffusion.name = "other"
    for array in (diffusion.acquisition_time, diffusion.individuals.weight):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 2
    assert diffusion.replace(acquisition_time=[2, 1, INF, INF]).is_event.sum() == 2
    assert diffusion.is_event.sum() == 1
    assert get_contents(pickle.loads(pickle.dumps(diffusion))) == get_contents(diffusion)
    with assert_input_error("one value for each individual"):
        diffusion.replace(acquisition_time=[1])
    with assert_input_error("Did you mean 'acquisition_time'?"):
        diffusion.replace(acquisition_times=[1])
    with assert_input_error("mask must be a boolean array of shape (4,)"):
        diffusion.select_individuals([0, 1, 2, 3])


def test_included_applies_cutoff_to_every_table(get_contents, assert_input_error):
    def make_diffusion(ids, **settings):
        return Diffusion(
            pd.DataFrame({"id": ["Cleo", "Eve"], "order": [1, 2]}).query("id in @ids"),
            {"seen": {"sightings": GROUP_MATRIX, **settings}, "other": Sightings(GROUP_MATRIX).network("hwi")},
            individuals=pd.DataFrame({"id": GROUP_MATRIX.columns, "age": [1, 2, None, 4, 5]}).query("id in @ids"),
            presence=pd.DataFrame({"id": ["Dirk", "Eve"], "until": [1, 7]}).query("id in @ids"),
        )

    complete = make_diffusion(list(GROUP_MATRIX), cutoff=2)
    assert len(complete.ids) == 5
    assert get_contents(complete.included()) == get_contents(make_diffusion(["Ann", "Bob", "Eve"], cutoff=2))
    assert complete.included().sightings["seen"].id_indices.tolist() == [0, 1, 4]
    assert complete.included(3, "keep").ids == ("Ann", "Bob", "Cleo", "Eve")
    assert "leaves 3 animals and 1 event. Informed, but left out: 'Cleo'" in complete.describe()
    assert Study(complete).model(asocial=["age"]).asocial == ("age",)  # Only Cleo's is missing.
    with assert_input_error("a cut-off of 5 leaves nobody"):
        complete.included(5)


def test_diffusion_rejects_conflicting_cutoffs(assert_input_error):
    with assert_input_error("Give it to one network"):
        Diffusion(None, {"a": {"sightings": GROUP_MATRIX, "cutoff": 1}, "b": {"sightings": GROUP_MATRIX, "cutoff": 2}})
