"""`impute`: its fits and their pooling against the reference likelihood, and the values that it draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda.cli import run_command
from jaxnbda.study import imputation
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import build_study, make_population, make_two_network_study

MODEL = {"networks": ["a|b"], "multiplicative": ["age*sex"]}
COUNT = 3


def remove_values(tables, **row_indices):
    individuals = tables["individuals"].copy()
    for name, indices in row_indices.items():
        individuals.loc[indices, name] = np.nan
    return tables | {"individuals": individuals}


TABLES = remove_values(make_two_network_study(), age=[1, 4, 9, 20], sex=[4, 7, 12])


@pytest.fixture(scope="module")
def result():
    return nb.impute(build_study([TABLES], MODEL), imputations=COUNT)


@pytest.fixture(scope="module")
def references(result):
    """Return the reference likelihood of each imputation, its maximum and its estimates."""
    references = []
    for _, values in result.imputed_values.groupby("imputation"):
        individuals = TABLES["individuals"].set_index("id")
        for row in values.itertuples():
            individuals.loc[row.id, row.covariate] = row.value
        individuals["product"] = individuals["age"] * (individuals["sex"] == "M")
        tables = TABLES | {"individuals": individuals.reset_index()}
        reference = ReferenceLikelihood([tables], MODEL | {"multiplicative": ["product"]})
        references.append((reference, *reference.maximise({"s:a|b": 1, "multiplicative:product": 0})))
    return references


def test_estimates_follow_rubins_rules(result, references):
    estimates = np.array([list(values.values()) for _, _, values in references])
    within = np.mean([reference.compute_covariance(values).diagonal() for reference, _, values in references], axis=0)
    between = estimates.var(axis=0, ddof=1) * (1 + 1 / COUNT)
    assert between.min() > 0
    expected = np.column_stack([estimates.mean(axis=0), np.sqrt(within + between), between / (within + between)])
    assert result.parameters[["estimate", "se", "missing_information"]].to_numpy() == pytest.approx(expected, rel=5e-3)
    shares = [reference.compute_shares(values)[0].item() for reference, _, values in references]
    assert result.social_share["share"].item() == pytest.approx(np.mean(shares), rel=1e-4)


def test_limits_have_the_mean_tail_area(result, references):
    limits = result.parameters[["lower", "upper"]].to_numpy()
    for name, parameter_limits in zip(references[0][0].names, limits, strict=True):
        for limit, expected in zip(parameter_limits, [0.025, 0.975], strict=True):
            roots = [
                np.sign(limit - values[name])
                * np.sqrt(2 * (loglik - reference.compute_profile(values, name, limit)[0]))
                for reference, loglik, values in references
            ]
            assert stats.norm.cdf(roots).mean() == pytest.approx(expected, abs=1e-4)


def test_p_value_is_that_of_d2(result, references):
    statistics = [
        2 * (loglik - reference.build_asocial_likelihood().maximise({"multiplicative:product": 0})[0])
        for reference, loglik, _ in references
    ]
    r = 4 / 3 * np.var(np.sqrt(statistics), ddof=1)
    expected = stats.f.sf((np.mean(statistics) - 2 * r) / (1 + r), 1, 2 * (1 + 1 / r) ** 2)
    assert result.p_value == pytest.approx(expected, rel=1e-3)


def test_command_saves_the_same_result(result, tmp_path):
    study_file = nb.write_study(result.study, tmp_path / "study")
    assert run_command(["impute", str(study_file), "--imputations", "3", "--out", str(tmp_path / "out")]) == 0
    saved = pd.read_csv(tmp_path / "out" / "parameters.csv")
    pd.testing.assert_frame_equal(saved, result.parameters, check_dtype=False)
    assert "4 missing values of age and 3 missing values of sex" in (tmp_path / "out" / "report.html").read_text()


def draw_values(diffusions, name, auxiliary=()):
    """Return 40 imputations of the covariate `name`, shape (imputation, row)."""
    study = build_study(diffusions)
    generator = np.random.default_rng(0)
    covariates = imputation.find_incomplete_covariates(study.diffusions, [name])
    filled = imputation.fill_study(study, covariates, imputation.draw_initial_donors(covariates, generator))
    equations = imputation.ChainedEquations(filled.diffusions, covariates, [name, *auxiliary], ())
    return np.array([covariates[name].values[equations.draw_donors(generator)[name]] for _ in range(40)])


def test_imputed_values_follow_the_auxiliary_column():
    tables = make_population(0, 40)
    individuals = tables["individuals"].sort_values("id", ignore_index=True)
    individuals["mass"] = individuals["solves"] + 10 * (individuals["sex"] == "M")
    incomplete = remove_values(tables | {"individuals": individuals}, sex=range(8))
    assert (draw_values([incomplete], "sex", ["mass"]) == individuals["sex"].to_numpy()).all()
    is_male = draw_values([incomplete], "sex")[:, :8] == "M"
    assert is_male.mean() == pytest.approx((individuals["sex"][8:] == "M").mean(), abs=0.1)


def test_animal_has_one_value_in_all_diffusions_unless_ids_are_reused():
    first = remove_values(make_population(0, 10), age=[0])
    values = draw_values([first, remove_values(first | {"name": "again"}, age=[1])], "age")
    assert (values[:, :10] == values[:, 10:]).all()
    assert len(set(values[:, 0])) > 3
    for rows in ([1], range(10)):
        values = draw_values([first, remove_values(make_population(1, 10, name="other"), age=rows)], "age")
        assert (values[:, 1] != values[:, 11]).any()


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"imputations": 1}, "imputations must be 2 or more"),
        ({"imputations": 10**6}, "imputations must be at most 1000"),
        ({"auxiliary": ["solvs"]}, "Did you mean 'solves'?"),
        ({"multiplicative": ["solves"]}, "no missing value in 'solves'"),
    ],
)
def test_impute_rejects_invalid_arguments(assert_input_error, arguments, phrase):
    with assert_input_error(phrase):
        nb.impute(build_study([TABLES], MODEL), **arguments)


def test_fit_still_rejects_missing_values(assert_input_error):
    with assert_input_error("'n1' has no value", "use impute"):
        nb.fit(build_study([TABLES], MODEL))
