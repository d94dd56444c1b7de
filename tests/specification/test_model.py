"""Parsing of one model."""

from jaxnbda.specification.model import Model
from tests.support.covariate_studies import make_study


def test_model_applies_defaults_and_overrides():
    assert make_study().model() == Model(networks=("a", "b", "c"))
    study = make_study({"networks": ["b | a", "homogeneous"], "asocial": "sex", "baseline": "gamma"})
    assert {study.model(method=None)} == {Model(networks=("b|a", "homogeneous"), asocial=("sex",))}
    assert study.model(networks=[], social=["x0"]) == Model(asocial=("sex",))


def test_fixed_value_is_dropped_with_its_term():
    study = make_study({"asocial": ["sex"], "fixed": {"s:a": 2, "asocial:sex[M]": -1}})
    assert study.model().fixed == (("asocial:sex[M]", -1), ("s:a", 2))
    assert study.model(networks=["b"]).fixed == (("asocial:sex[M]", -1),)
    assert {model.fixed for model in study.models(networks=[["b"]])} == {()}
    assert {model.fixed for model in study.models(covariates=["sex"], networks=[["a"]])} == {
        (),
        (("s:a", 2),),
        (("asocial:sex[M]", -1),),
        (("asocial:sex[M]", -1), ("s:a", 2)),
    }


def test_to_asocial_keeps_parameter_names_unless_merged():
    fixed = (("multiplicative:sex[M]", 1.0), ("s:a", 2.0))
    model = Model(networks=("a",), asocial=("x0",), social=("x1",), multiplicative=("x0", "sex"), fixed=fixed)
    assert model.to_asocial() == Model(asocial=("x0",), multiplicative=("sex",), fixed=fixed[:1])
    merged = model.to_asocial(merge_multiplicative=True)
    assert merged == Model(asocial=("x0", "sex"), fixed=(("asocial:sex[M]", 1.0),))
