"""Interactions, shared coefficients and the covariate `diffusion`, against columns that are computed directly."""

import numpy as np
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda.report.model_description import describe_data
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.specification.parameters import build_parameter_table, parse_parameter_name
from jaxnbda.specification.submodels import find_unnested_parameters
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import build_study, make_population, make_two_network_study

DIFFUSIONS = [make_population(seed, 8, name=name) for seed, name in enumerate(["west", "east", "north"])]


def test_interaction_columns_are_products():
    encoded = encode_covariates(build_study(DIFFUSIONS).diffusions, ["age*sex", "sex * diffusion", "age*age"])
    assert list(encoded["sex * diffusion"]) == ["sex[M] * diffusion[east]", "sex[M] * diffusion[north]"]
    for index, tables in enumerate(DIFFUSIONS):
        age = tables["individuals"]["age"].to_numpy()
        is_male = (tables["individuals"]["sex"] == "M").to_numpy()
        np.testing.assert_array_equal(encoded["age*sex"]["age*sex[M]"][index], age * is_male)
        np.testing.assert_array_equal(encoded["age*age"]["age*age"][index], age**2)
        east_males = encoded["sex * diffusion"]["sex[M] * diffusion[east]"][index]
        np.testing.assert_array_equal(east_males, is_male * (tables["name"] == "east"))


def test_scaled_covariate_does_not_depend_on_exclusions():
    ages = np.concatenate([tables["individuals"]["age"] for tables in DIFFUSIONS])
    diffusions = [diffusion.select_individuals(np.arange(8) < 5) for diffusion in build_study(DIFFUSIONS).diffusions]
    encoded = encode_covariates(diffusions, ["scale(age)", "scale(age)*sex"])
    np.testing.assert_allclose(encoded["scale(age)"]["scale(age)"], stats.zscore(ages, ddof=1).reshape(3, 8)[:, :5])
    assert list(encoded["scale(age)*sex"]) == ["scale(age)*sex[M]"]


def test_scale_within_standardises_each_diffusion():
    encoded = encode_covariates(build_study(DIFFUSIONS).diffusions, ["scale_within(age)"])
    expected = [stats.zscore(tables["individuals"]["age"], ddof=1) for tables in DIFFUSIONS]
    np.testing.assert_allclose(encoded["scale_within(age)"]["scale_within(age)"], expected)


def test_shared_coefficient_has_the_likelihood_of_equal_coefficients():
    tables = make_two_network_study()
    study = build_study([tables], {"networks": ["a"], "multiplicative": ["sex | age"]})
    reference = ReferenceLikelihood([tables], {"networks": ["a"], "multiplicative": ["sex", "age"]})
    expected = reference({"s:a": 2, "multiplicative:sex[M]": 0.3, "multiplicative:age": 0.3})
    assert nb.log_likelihood(study)({"s:a": 2, "multiplicative:sex[M] | age": 0.3}) == pytest.approx(expected)
    assert study.model(fixed={"multiplicative:sex[M] | age": 1}).has_parameter("multiplicative:sex[M] | age")
    assert "sex and age shared one coefficient" in describe_data(study, study.model())


@pytest.mark.parametrize(
    ("smaller", "expected"),
    [
        ({"asocial": ["sex|age"]}, []),
        ({"asocial": ["sex|age", "age"], "fixed": {"asocial:age": 1}}, []),
        ({"asocial": ["solves|age"]}, ["asocial:solves|age"]),
    ],
)
def test_shared_coefficient_is_nested_in_separate_ones(smaller, expected):
    study = build_study(DIFFUSIONS)
    arguments = []
    for model in (study.model(**smaller), study.model(asocial=["sex", "age"])):
        arguments += [model, build_parameter_table([model], encode_covariates(study.diffusions, model.covariates))]
    assert find_unnested_parameters(*arguments) == expected


def test_interaction_is_a_term_of_its_own():
    study = build_study(DIFFUSIONS, {"asocial": ["sex", "sex*age"], "fixed": {"asocial:sex[F]*age": 1}})
    assert study.model(reference={"sex": "M"}).fixed == (("asocial:sex[F]*age", 1),)
    assert study.model(asocial=["sex"]).fixed == ()
    assert parse_parameter_name("asocial:sex[F]*diffusion[east]").term == "sex*diffusion"


@pytest.mark.parametrize("title", ["age*sex", "age|sex"])
def test_column_with_operator_in_title_is_one_covariate(title):
    individuals = DIFFUSIONS[0]["individuals"].rename(columns={"solves": title})
    study = build_study([DIFFUSIONS[0] | {"individuals": individuals}])
    (column,) = encode_covariates(study.diffusions, [title])[title][title]
    np.testing.assert_array_equal(column, individuals[title])


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"asocial": ["age*sxe"]}, "no covariate 'sxe'"),
        ({"asocial": ["age*sex"], "reference": {"age*sex": "M"}}, "no covariate 'age*sex'"),
        ({"asocial": ["age|sxe"]}, "no covariate 'sxe'"),
        ({"asocial": ["age|age"]}, "'age' more than once"),
        ({"asocial": ["age|diffusion"]}, "'diffusion' has 2"),
        ({"asocial": ["scale(sex)"]}, "Write 'sex' instead"),
        ({"asocial": ["age*sex", "sex*age"]}, "collinear"),
        ({"multiplicative": ["diffusion"]}, "the same within each diffusion"),
        ({"asocial": ["diffusion"], "reference": {"diffusion": "south"}}, "has no level 'south'"),
    ],
)
def test_model_rejects_invalid_terms(assert_input_error, settings, phrase):
    with assert_input_error(phrase):
        build_study(DIFFUSIONS).model(**settings)


@pytest.mark.parametrize(("first", "second"), [("age|sex", "sex | age"), ("age*sex", "sex*age")])
def test_listed_models_must_spell_a_term_alike(assert_input_error, first, second):
    with assert_input_error(f"{second!r} is the same term as {first!r}"):
        build_study(DIFFUSIONS).models(models=[{"asocial": [first]}, {"social": [second]}])
