"""The levels of random effects, and the checks that their sds can be estimated."""

import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.size_limits import MAX_INPUT_SIZES
from jaxnbda.specification.random_effects import encode_groupings


def make_diffusion(name, ids="abcd", stratum=None, presence=None, **columns):
    events = pd.DataFrame({"id": list(ids[:3]), "time": [1, 2, 3]})
    individuals = pd.DataFrame({"id": list(ids), **columns})
    return nb.Diffusion(events, {}, name=name, individuals=individuals, stratum=stratum, presence=presence)


def test_encode_groupings_matches_levels_as_text():
    diffusions = [make_diffusion("one", brood=[1, 1, 2, 2]), make_diffusion("two", "cdef", brood=["2", "x", "1", "x"])]
    brood, ids, diffusion = encode_groupings(diffusions, ["brood", "id", "diffusion"])
    assert (brood.levels, brood.level_index[1].tolist()) == (["1", "2", "x"], [1, 2, 0, 2])
    assert (ids.levels, ids.level_index[1].tolist()) == (list("abcdef"), [2, 3, 4, 5])
    assert (diffusion.levels, diffusion.level_index[1].tolist()) == (["one", "two"], [1, 1, 1, 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random": ["brod"]}, "'brod'.*'brood'"),
        ({"random": ["nest"]}, "row 2, column 'nest': 'b' has no level"),
        ({"random": ["ring"]}, "diffusion 'two' has no column 'ring'"),
        ({"random": ["year"], "method": "tada"}, "'year' has one level for all"),
        ({"random": ["diffusion"]}, "'diffusion' has one level within every risk set"),
        ({"random": ["site"]}, "'site' has one level within every risk set"),
        ({"random": ["site", "diffusion"], "method": "tada"}, "'site' and 'diffusion' divide .* the same levels"),
        ({"random": ["id"], "fixed": {"sd:id": -1}}, "'sd:id' is fixed at -1. Give a number from 0 to 100"),
        ({"random": ["id"], "fixed": {"sd:brood": 1}}, "'sd:brood'"),
    ],
)
def test_model_rejects_invalid_random_effects(settings, message):
    columns = {"brood": list("ppqq"), "nest": ["m", None, "n", "n"], "year": 2020}
    first = make_diffusion("one", site="north", ring=[1, 2, 3, 4], **columns)
    study = nb.Study([first, make_diffusion("two", site="south", **columns)])
    with pytest.raises(nb.InputError, match=message):
        study.model(**settings)


def test_model_accepts_diffusion_in_oada_if_a_stratum_shares_risk_sets():
    study = nb.Study([make_diffusion(name, stratum="shared") for name in ("one", "two")])
    assert study.model(random="diffusion").random == ("diffusion",)


def test_model_rejects_levels_that_are_never_at_risk_together_in_oada():
    presence = pd.DataFrame({"id": list("abcd"), "after": [0, 0, 2, 2], "until": [2, 2, 9, 9]})
    study = nb.Study([make_diffusion("one", presence=presence, season=list("ssww"))])
    with pytest.raises(nb.InputError, match="one level within every risk set"):
        study.model(random="season")


def test_models_must_share_their_random_effects():
    study = nb.Study([make_diffusion("one", brood=list("ppqq"))])
    with pytest.raises(nb.InputError, match="the models differ in random"):
        study.models(models=[{"random": ["brood"]}, {}])


def test_fit_rejects_too_many_levels_before_tabulating():
    ids = [f"n{index}" for index in range(MAX_INPUT_SIZES["levels of random effects"] + 1)]
    with pytest.raises(nb.InputError, match="2,001 levels of random effects is past the limit"):
        nb.fit(make_diffusion("one", ids), random="id")
