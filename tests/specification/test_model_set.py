"""Sets of models, from a grid or from a list."""

import pytest

from jaxnbda.size_limits import MAX_INPUT_SIZES
from tests.support.covariate_studies import RANDOM_COVARIATES, make_study


def list_terms(models):
    return [(model.networks, model.asocial, model.social, model.multiplicative) for model in models]


def test_model_set_includes_asocial_models_and_no_duplicates():
    models = make_study().models(networks=[["a|b"], ["b|a"], []], covariates=["sex"])
    assert list_terms(models) == [
        ((), (), (), ()),
        ((), ("sex",), (), ()),
        (("a|b",), (), (), ()),
        (("a|b",), ("sex",), (), ()),
        (("a|b",), (), (), ("sex",)),
    ]


@pytest.mark.parametrize(
    ("covariates", "forms", "count"),
    [
        (0, ["additive", "multiplicative"], 8),
        (2, ["multiplicative"], 7 * 4 + 4),
        (2, ["additive", "multiplicative"], 7 * 7 + 4),
        (2, ["additive", "multiplicative", "unconstrained"], 7 * 19 + 4),
        (6, ["unconstrained"], 28_736),
    ],
)
def test_model_set_size_is_checked_before_enumeration(monkeypatch, assert_input_error, covariates, forms, count):
    study = make_study(compare={"covariates": RANDOM_COVARIATES[:covariates], "forms": forms})
    models = study.models()
    assert len(models) == len(set(models)) == count
    monkeypatch.setitem(MAX_INPUT_SIZES, "models", count - 1)
    with assert_input_error(f"{count:,} models is past the limit"):
        study.models()


def test_model_set_inherits_settings_but_not_terms():
    model = {"method": "tada", "baseline": "gamma", "asocial": ["sex"], "networks": ["a"], "level": 0.9}
    study = make_study(model, events={"id": [1], "time": [3]})
    assert {(model.method, model.baseline, model.level, model.covariates) for model in study.models()} == {
        ("tada", "gamma", 0.9, ())
    }
    assert len(study.models(baselines=["constant", "weibull"])) == 16
    assert len(study.models(baselines=["constant", "weibull"], method="oada")) == 8


def test_listed_models_get_their_asocial_counterparts():
    listed = [
        {"networks": ["a", "b"], "multiplicative": ["sex"], "social": ["x0"]},
        {"networks": ["b", "a"], "multiplicative": ["sex"], "social": ["x0"]},
        {"networks": [], "multiplicative": ["sex"]},
    ]
    study = make_study(compare={"model": listed})
    assert list_terms(study.models()) == [((), ("sex",), (), ()), (("a", "b"), (), ("x0",), ("sex",))]
    assert make_study(compare={"covariates": ["x0"]}).models(models=listed) == study.models()
    assert len(study.models(networks=[["c"]])) == 2


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ({"networks": ["a", "b"]}, "a list of hypotheses"),
        ({"covariates": ["sx"]}, "Did you mean 'sex'?"),
        ({"covariates": ["site"]}, "cannot be estimated"),
        ({"covariates": RANDOM_COVARIATES, "forms": ["unconstrained"]}, "7,341,056 models"),
        ({"forms": ["aditive"]}, "Did you mean 'additive'?"),
        ({"forms": []}, "forms is empty"),
        ({"asocial": ["sex"]}, "no setting of a comparison called 'asocial'"),
        ({"fixed": {"s:aa": 1}}, "Did you mean 's:a'?"),
        ({"models": [{}], "covariates": ["sex"]}, "not both"),
        ({"models": [{}, {"netwroks": []}]}, "model 2: there is no key 'netwroks'"),
        ({"models": [{}, {"ties": "unordered"}]}, "the models differ in ties"),
        ({"models": [{"networks": ["a"], "fixed": {"s:b": 1}}]}, "has no such term"),
    ],
)
def test_invalid_model_set_is_rejected(assert_input_error, settings, expected_text):
    with assert_input_error(expected_text):
        make_study().models(**settings)
