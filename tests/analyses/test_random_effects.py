"""Random effects in every analysis, against the reference Laplace approximation. The fits share one compilation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.core.numerics.inversion import BLOCK_SIZE, invert_positive_definite
from tests.analyses.test_likelihood import evaluate_unoptimised
from tests.support.reference_laplace import ReferenceLaplace, make_mixed_study
from tests.support.reference_likelihood import compute_loglik_threshold
from tests.support.report_text import get_report_text
from tests.support.studies import build_study, make_two_network_study

MODEL = {"method": "tada", "networks": ["a"], "random": ["brood"]}
# The error of the reference's finite differences.
REFERENCE_TOLERANCE = 2e-6


@pytest.fixture(scope="module")
def diffusions():
    """One diffusion, in which `brood` follows the order of learning loosely, and `litter` is balanced over it."""
    tables = make_two_network_study()
    individuals = tables["individuals"]
    times = tables["events"].set_index("id")["time"].reindex(individuals["id"]).fillna(np.inf)
    rank = times.rank(method="first").to_numpy(int) - 1
    brood = np.where(rank % 3 == 0, rank % 4, rank // 8)
    return [tables | {"individuals": individuals.assign(brood=brood, litter=rank % 4)}]


@pytest.fixture(scope="module")
def result(diffusions):
    return nb.fit(build_study(diffusions, MODEL), replicates=0)


# One study for each `HessianStructure` that the fits below lack. The first has tied events.
@pytest.mark.parametrize(
    ("seed", "terms", "settings"),
    [
        (20, ["kind"], {"method": "oada", "transmission": "sigmoid", "networks": ["a|b"]}),
        (13, ["diffusion", "rank"], {"method": "tada", "baseline": "constant"}),
        (22, ["kind", "rank"], {"method": "discrete", "baseline": "constant"}),
    ],
)
def test_log_likelihood_matches_reference_for_random_features(seed, terms, settings):
    diffusions, model, values = make_mixed_study(seed, terms, **settings)
    actual = evaluate_unoptimised(nb.log_likelihood(build_study(diffusions, model)), values)
    assert actual == pytest.approx(ReferenceLaplace(diffusions, model)(values), abs=REFERENCE_TOLERANCE)


def test_invert_positive_definite_matches_numpy_for_several_blocks():
    factor = np.random.default_rng(0).normal(size=(2 * BLOCK_SIZE, 3 * BLOCK_SIZE))
    matrix = factor @ factor.T
    inverse, log_determinant = runtime.CompiledKernel(invert_positive_definite)(matrix)
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-12)
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])


@pytest.mark.slow
def test_fit_maximises_the_reference_and_matches_its_curvature(diffusions, result):
    reference = ReferenceLaplace(diffusions, MODEL)
    loglik, intercepts, standard_errors = reference.approximate_integral(result.estimates)
    assert result.status == "interior"
    assert result.loglik == pytest.approx(loglik, abs=REFERENCE_TOLERANCE)
    assert list(result.random_effects[["term", "level"]].itertuples(index=False)) == reference.levels
    np.testing.assert_allclose(result.random_effects["estimate"], intercepts, atol=1e-5)
    np.testing.assert_allclose(result.random_effects["se"], standard_errors, atol=1e-5)

    # Along the tangent of its profile, a step of x standard errors lowers the log-likelihood by x^2 / 2.
    sd_row = result.parameters.set_index("parameter").loc["sd:brood"]
    study = build_study(diffusions, MODEL)
    drops = []
    for sd in (sd_row["estimate"] - sd_row["se"] / 20, sd_row["estimate"] + sd_row["se"] / 20, sd_row["upper"]):
        constrained = nb.fit(study, fixed={"sd:brood": sd}, limits=False, replicates=0)
        drops.append(loglik - reference(constrained.estimates | {"sd:brood": sd}))
    assert min(drops) > 0
    assert drops[0] + drops[1] == pytest.approx(1 / 20**2, rel=0.01)
    assert drops[2] == pytest.approx(compute_loglik_threshold(), abs=1e-4)


def test_fit_reports_an_sd_of_zero_as_a_boundary_of_the_ordinary_model(diffusions):
    model = MODEL | {"random": ["litter"]}
    boundary = nb.fit(build_study(diffusions, model), replicates=0)
    row = boundary.parameters.iloc[-1]
    assert (row["parameter"], row["estimate"], row["lower"], row["status"]) == ("sd:litter", 0, 0, "boundary")
    assert np.isnan(row["se"])
    assert boundary.loglik == pytest.approx(ReferenceLaplace(diffusions, model).conditional(boundary.estimates))
    assert boundary.random_effects["estimate"].tolist() == [0, 0, 0, 0]
    assert boundary.random_effects["se"].isna().all()
    assert "sd:litter is 0, the least that it can be" in get_report_text(boundary)

    fixed = nb.fit(build_study(diffusions, model), fixed={"sd:litter": 0}, limits=False, replicates=0)
    assert fixed.loglik == pytest.approx(boundary.loglik)
    assert (fixed.fit["parameters"].item(), boundary.fit["parameters"].item()) == (2, 3)


def test_report_notes_that_few_levels_understate_an_sd(result):
    text = get_report_text(result)
    assert "The random intercepts of brood (4 levels)" in text
    assert "With so few levels, maximum likelihood tends to underestimate an sd" in text


def test_fit_plots_each_intercept(result):
    (axes,) = result.plot("random_effects").axes
    expected = result.random_effects.sort_values("estimate")
    assert [label.get_text() for label in axes.get_yticklabels()] == expected["level"].tolist()
    np.testing.assert_array_equal(axes.lines[-1].get_xdata(), expected["estimate"])


def test_compare_keeps_the_random_effects_in_every_model(diffusions, result):
    comparison = nb.compare(build_study(diffusions, MODEL), networks=[["a"]], limits=False, progress=False)
    models = comparison.models.sort_values("parameters")
    assert models["parameters"].tolist() == [2, 3]
    assert models["loglik"].tolist() == pytest.approx(result.fit[["asocial_loglik", "loglik"]].iloc[0].tolist())
    assert comparison.averaged.set_index("parameter").at["sd:brood", "support"] == pytest.approx(1)


def test_simulate_shares_new_intercepts_among_the_diffusions_of_each_replicate():
    individuals = pd.DataFrame({"id": ["a", "b"]})
    tasks = [nb.Diffusion(pd.DataFrame({"id": []}), {}, individuals=individuals, name=name) for name in ("one", "two")]
    study = nb.Study(tasks, {"random": ["id"]})
    with pytest.raises(nb.InputError, match="Give a value of 'sd:id'"):
        nb.simulate(study, {}, learners=1)
    events = nb.simulate(study, {"sd:id": 1.5}, replicates=20_000, learners=1).events
    is_a_first = events.pivot(index="replicate", columns="diffusion", values="id") == "a"
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    expected = np.average(expit(1.5 * np.sqrt(2) * nodes) ** 2, weights=weights)
    assert is_a_first.mean().tolist() == pytest.approx([0.5, 0.5], abs=0.012)
    assert is_a_first.all(axis=1).mean() == pytest.approx(expected, abs=0.012)


@pytest.mark.slow
def test_compare_of_several_rules_matches_the_reference_in_oada(diffusions):
    model = MODEL | {"method": "oada"}
    settings = {"networks": [["a"]], "transmissions": ["simple", "proportional"], "limits": False, "progress": False}
    models = nb.compare(build_study(diffusions, model), **settings).models.dropna(subset="s:a")
    assert sorted(models["transmission"]) == ["proportional", "simple"]
    for _, row in models.iterrows():
        reference = ReferenceLaplace(diffusions, model | {"transmission": row["transmission"]})
        assert row["loglik"] == pytest.approx(reference(row[["s:a", "sd:brood"]].to_dict()), abs=1e-5)
