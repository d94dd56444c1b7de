"""`test_against` and contrasts of coefficients against the reference likelihood, and the nesting of models."""

import numpy as np
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda.specification.model import parse_model
from jaxnbda.specification.parameters import build_parameter_table
from jaxnbda.specification.submodels import find_unnested_parameters
from tests.support.reference_likelihood import ReferenceLikelihood, compute_loglik_threshold
from tests.support.studies import build_study, make_two_network_study

MODEL = {"networks": ["a", "b"], "multiplicative": ["age"]}
TABLES = make_two_network_study()
INDIVIDUALS = TABLES["individuals"]
TADA = {"method": "tada"}


def fit_tables(tables=TABLES, **keywords):
    return nb.fit(build_study([tables], MODEL), limits=False, replicates=0, **keywords)


@pytest.fixture(scope="module")
def larger():
    return fit_tables(against=[{"networks": ["a|b"], "fixed": {"multiplicative:age": 0.1}}])


def test_statistic_matches_the_reference(larger):
    changes = {"networks": ["a|b"], "fixed": {"multiplicative:age": 0.1}}
    larger_loglik, _ = ReferenceLikelihood([TABLES], MODEL).maximise({"s:a": 1, "s:b": 1, "multiplicative:age": 0})
    smaller_loglik, _ = ReferenceLikelihood([TABLES], MODEL | changes).maximise({"s:a|b": 1})
    statistic = 2 * (larger_loglik - smaller_loglik)
    expected = [statistic, 2, stats.chi2.sf(statistic, 2)]
    test = larger.test_against(fit_tables(**changes))
    assert [test.statistic, test.df, test.p_value] == pytest.approx(expected, rel=1e-5)
    assert test.delta_aicc == pytest.approx(statistic + 2 * 24 / 22 - 2 * 3 * 24 / 20, rel=1e-5)
    assert 2 * np.log(test.evidence_ratio) == pytest.approx(test.delta_aicc)
    assert larger.tests.loc[0, ["statistic", "df", "p_value"]].tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("tables", "phrase"),
    [
        ({"events": TABLES["events"][:-1]}, "differ in the events of diffusion 'group'"),
        ({"weights": "solves"}, "differ in the transmission weights"),
        ({"networks": {"a": TABLES["networks"]["b"], "b": TABLES["networks"]["a"]}}, "differ in the network 'a'"),
        ({"individuals": INDIVIDUALS.assign(age=INDIVIDUALS["solves"])}, "the reference of 'age'"),
    ],
)
def test_test_against_rejects_different_data(larger, assert_input_error, tables, phrase):
    with assert_input_error(phrase):
        larger.test_against(fit_tables(TABLES | tables, fixed={"s:b": 0}))


def test_test_against_rejects_models_that_are_not_nested(larger, assert_input_error):
    with assert_input_error("the same model"):
        larger.test_against(larger)
    with assert_input_error("the second is the larger one"):
        fit_tables(fixed={"s:b": 0}).test_against(larger)
    with assert_input_error("not nested, because of 'multiplicative:solves'"):
        larger.test_against(fit_tables(multiplicative=["solves"], fixed={"s:b": 0}))


@pytest.mark.parametrize(
    ("smaller", "larger", "expected"),
    [
        ({"networks": ["b|a"]}, {}, []),
        ({"networks": ["a"]}, {"networks": ["a|b"]}, ["s:a"]),
        ({"fixed": {"s:a": 2, "s:b": 2}}, {"networks": ["a|b"]}, []),
        ({"fixed": {"s:a": 2, "s:b": 3}}, {"networks": ["a|b"]}, ["s:a", "s:b"]),
        ({"networks": ["a"]}, {"fixed": {"s:b": 1}}, ["s:b"]),
        ({"multiplicative": ["x"]}, {"asocial": ["x"], "social": ["x"]}, []),
        ({"asocial": ["x"]}, {"multiplicative": ["x"]}, ["asocial:x"]),
        ({"networks": [], "asocial": ["x"]}, {"multiplicative": ["x"]}, []),
        (TADA, TADA | {"baseline": "gamma"}, []),
        (TADA | {"baseline": "weibull"}, TADA | {"baseline": "gamma"}, ["baseline:shape"]),
        (TADA, TADA | {"baseline": "gamma", "fixed": {"baseline:shape": 2}}, ["baseline:shape"]),
    ],
)
def test_find_unnested_parameters(smaller, larger, expected):
    arguments = []
    for settings in (smaller, larger):
        model = parse_model(settings, ["a", "b"], "test")
        arguments += [model, build_parameter_table([model], {"x": ["x"]}).get_model_parameters(model)]
    assert find_unnested_parameters(*arguments) == expected


def test_contrast_of_coefficients_matches_the_reference(assert_input_error):
    model = {"networks": ["a|b"], "multiplicative": ["age", "solves"]}
    result = fit_tables(**model, difference=[("age", "multiplicative:solves")], ratio=[("age", "solves")])
    reference = ReferenceLikelihood([TABLES], model)
    s, age, solves = result.estimates.values()
    ratio, difference = result.contrasts.set_index("contrast").to_numpy()
    gradient = np.array([0, 1, -1])
    standard_error = np.sqrt(gradient @ reference.compute_covariance(result.estimates) @ gradient)
    assert difference[:2] == pytest.approx([age - solves, standard_error], rel=1e-3)
    assert ratio[[0, 2, 3]] == pytest.approx(np.exp(difference[[0, 2, 3]]))
    for limit in difference[2:]:
        loglik, _ = reference.maximise(
            {"s:a|b": s, "multiplicative:solves": solves},
            lambda values, limit=limit: {"multiplicative:age": values["multiplicative:solves"] + limit},
        )
        assert loglik == pytest.approx(result.loglik - compute_loglik_threshold(), abs=1e-3)
    with assert_input_error("two s or two coefficients"):
        result.contrast("a|b", "age")
    with assert_input_error("Did you mean 'multiplicative:age'?"):
        result.contrast("multiplicative:aeg", "solves")
