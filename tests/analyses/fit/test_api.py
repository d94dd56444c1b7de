"""`fit`: its maximum, standard errors and shares against the reference likelihood, and its invariances."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda import runtime
from tests.support.reference_likelihood import ROLES, ReferenceLikelihood, compute_loglik_threshold
from tests.support.studies import build_study, make_random_study, make_two_network_study

MODEL = {"networks": ["a", "b"], "multiplicative": ["age"]}
WEIBULL_MODEL = MODEL | {"method": "tada", "baseline": "weibull"}
SECONDS_PER_DAY = 86_400


@pytest.fixture(scope="module")
def result():
    return nb.fit(build_study([make_two_network_study()], MODEL), replicates=0)


@pytest.fixture(scope="module")
def reference():
    return ReferenceLikelihood([make_two_network_study()], MODEL)


def make_random_study_with_age(seed):
    """Make a random study whose only covariate is age, in a role that depends on `seed`."""
    terms = {role: [] for role in ROLES} | {ROLES[seed // 3 % 3]: ["age"]}
    return make_random_study(seed, animals=(9, 14), **terms)


def shuffle_and_rename(tables, rng):
    """Return the tables of a diffusion with new ids, and their rows in a random order."""
    ids = tables["individuals"]["id"].unique()
    new_ids = {old_id: f"bird {index}" for old_id, index in zip(ids, rng.permutation(len(ids)), strict=True)}

    def shuffle_rows(table):
        return table.sample(frac=1, random_state=rng)

    def shuffle_snapshot(snapshot):
        return snapshot | {"file": shuffle_rows(snapshot["file"].rename(index=new_ids, columns=new_ids))}

    shuffled = dict(tables)
    for key, table in tables.items():
        if isinstance(table, pd.DataFrame):
            shuffled[key] = shuffle_rows(table.assign(id=table["id"].map(new_ids)))
    shuffled["demonstrators"] = [new_ids[old_id] for old_id in tables["demonstrators"]]
    shuffled["networks"] = {
        name: [shuffle_snapshot(snapshot) for snapshot in snapshots] for name, snapshots in tables["networks"].items()
    }
    return shuffled


# With seed 38, the first individual to learn is not at risk, so no event is left out of the share.
@pytest.mark.parametrize("seed", [5, 13, 38, 47])
def test_fit_matches_the_reference_on_a_random_study(seed):
    diffusions, model = make_random_study_with_age(seed)
    result = nb.fit(build_study(diffusions, model), replicates=0)
    reference = ReferenceLikelihood(diffusions, model)
    null_reference = reference.build_asocial_likelihood()
    estimates = result.estimates
    summary = result.fit.iloc[0]
    assert result.status == "interior"
    assert reference(estimates) == pytest.approx(result.loglik, abs=1e-7)
    assert reference.maximise(estimates)[0] == pytest.approx(result.loglik, abs=1e-7)
    null_loglik, _ = null_reference.maximise({name: estimates[name] for name in null_reference.names})
    assert summary["asocial_loglik"] == pytest.approx(null_loglik, abs=1e-5)

    event_count = reference.event_count
    parameter_count = len(reference.names)
    assert summary["events"] == event_count
    assert summary["parameters"] == parameter_count
    assert summary["df"] == parameter_count - len(null_reference.names)
    penalty = 2 * parameter_count * event_count / (event_count - parameter_count - 1)
    assert result.aicc == pytest.approx(penalty - 2 * result.loglik)

    expected_se = np.sqrt(np.diag(reference.compute_covariance(estimates)))
    np.testing.assert_allclose(result.parameters["se"], expected_se, rtol=1e-3)
    shares = result.social_share[["share", "share_all_events"]].T
    np.testing.assert_allclose(shares, reference.compute_shares(estimates), atol=1e-7)
    probabilities = result.event_shares.set_index(["diffusion", "id"])[["asocial", *result.social_share["parameter"]]]
    expected = reference.compute_route_probabilities(estimates)
    np.testing.assert_allclose(probabilities, [expected[event] for event in probabilities.index], atol=1e-7)


def test_reference_profile_equals_the_threshold_at_each_limit(result, reference):
    shares = result.social_share.set_index("parameter")
    limits = result.parameters.set_index("parameter")[["lower", "upper"]].stack()
    assert result.status == "interior"
    for (name, side), limit in limits.items():
        loglik, values = reference.compute_profile(result.estimates, name, limit)
        assert loglik == pytest.approx(result.loglik - compute_loglik_threshold(), abs=1e-4)
        if name in shares.index:
            expected = reference.compute_shares(values)[0][reference.names.index(name)]
            assert shares.loc[name, f"share_at_{side}_s"] == pytest.approx(expected, abs=1e-3)


def test_profile_matches_the_reference(result, reference):
    table = result.profile("multiplicative:age", points=5).table
    expected = [reference.compute_profile(result.estimates, "multiplicative:age", value)[0] for value in table["value"]]
    np.testing.assert_allclose(table["loglik"], expected, atol=1e-4)


def test_profile_works_after_unpickling(result):
    unpickled = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(unpickled.profile("s:a", 5).table, result.profile("s:a", 5).table)


@pytest.mark.parametrize("kind", ["ratio", "difference"])
def test_contrast_matches_the_reference(reference, kind):
    result = nb.fit(build_study([make_two_network_study()], MODEL), replicates=0, **{kind: [("a", "s:b")]})
    s_a, s_b, age_coefficient = result.estimates.values()
    if kind == "ratio":
        expected = s_a / s_b
        gradient = np.array([1 / s_b, -s_a / s_b**2, 0])
    else:
        expected = s_a - s_b
        gradient = np.array([1, -1, 0])
    row = result.contrasts.iloc[0]
    assert row["estimate"] == pytest.approx(expected)
    covariance = reference.compute_covariance(result.estimates)
    assert row["se"] == pytest.approx(np.sqrt(gradient @ covariance @ gradient), rel=1e-3)

    def constrain_contrast(limit, values):
        free_s = values["s:free"]
        if kind == "ratio":
            return {"s:a": free_s * limit, "s:b": free_s}
        return {"s:a": free_s + max(limit, 0), "s:b": free_s - min(limit, 0)}

    for limit in row[["lower", "upper"]]:
        start = {"s:free": s_b, "multiplicative:age": age_coefficient}
        loglik, _ = reference.maximise(start, partial(constrain_contrast, limit))
        assert loglik == pytest.approx(result.loglik - compute_loglik_threshold(), abs=1e-3)


@pytest.mark.parametrize("seed", [5, 47])
def test_fit_is_invariant_to_row_order_and_ids(seed):
    diffusions, model = make_random_study_with_age(seed)
    rng = np.random.default_rng(0)
    shuffled = [shuffle_and_rename(tables, rng) for tables in reversed(diffusions)]
    expected = nb.fit(build_study(diffusions, model), replicates=0)
    actual = nb.fit(build_study(shuffled, model), replicates=0)
    for name in ("fit", "parameters", "social_share"):
        pd.testing.assert_frame_equal(getattr(expected, name), getattr(actual, name), rtol=1e-5)


def test_fit_rescales_with_the_units():
    tables = make_two_network_study() | {"weights": "solves"}
    individuals = tables["individuals"]
    events = tables["events"]
    rescaled_tables = tables | {
        "individuals": individuals.assign(solves=individuals["solves"] * 1e3, age=individuals["age"] * 365),
        "events": events.assign(time=events["time"] * SECONDS_PER_DAY),
        "networks": tables["networks"] | {"b": [{"file": tables["networks"]["b"][0]["file"] * 1e-7}]},
    }
    original = nb.fit(build_study([tables], WEIBULL_MODEL), replicates=0)
    rescaled = nb.fit(build_study([rescaled_tables], WEIBULL_MODEL), replicates=0)
    columns = ["estimate", "se", "lower", "upper"]
    factors = np.array([1e-3, 1e4, 1 / 365, SECONDS_PER_DAY, 1])[:, None]
    np.testing.assert_allclose(rescaled.parameters[columns], original.parameters[columns] * factors, rtol=1e-5)
    assert rescaled.loglik == pytest.approx(original.loglik - len(events) * np.log(SECONDS_PER_DAY))
    pd.testing.assert_frame_equal(original.social_share, rescaled.social_share, rtol=1e-5)


def test_fit_reuses_compiled_kernels_for_a_study_of_similar_size(result):
    compilation_count = runtime.CompiledKernel.compilation_count
    study = build_study([make_two_network_study(4, animals=36, learners=20)], MODEL)
    assert nb.fit(study, replicates=0).loglik != result.loglik
    assert runtime.CompiledKernel.compilation_count == compilation_count


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("solver", "library"), [("lbfgs", "optax"), ("lbfgsb", "jaxopt")])
def test_library_solver_matches_newton(result, solver, library):
    pytest.importorskip(library)
    actual = nb.fit(result.study, solver=solver, limits=False, replicates=0)
    assert actual.loglik == pytest.approx(result.loglik, abs=1e-7)
    columns = ["estimate", "se"]
    np.testing.assert_allclose(actual.parameters[columns], result.parameters[columns], rtol=1e-3)


def test_fit_accepts_a_model_without_parameters():
    result = nb.fit(build_study([make_two_network_study()]), networks=[])
    assert result.loglik == pytest.approx(-np.log(np.arange(7, 31)).sum())
    assert result.parameters.empty
    assert result.social_share.empty
    assert np.isnan(result.p_value)


def test_s_is_not_identified_by_one_event():
    result = nb.fit(build_study([make_two_network_study(learners=1)], MODEL))
    assert result.aicc == np.inf
    assert result.parameters["status"][:2].tolist() == ["not identified"] * 2
    assert result.social_share["share"].isna().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "newtn"}, "Did you mean 'newton'"),
        ({"starts": -1}, "starts must be 0 or more"),
        ({"ratio": ("s:a", "s:b")}, "Each item of ratio must be a pair of parameters, not 's:a'"),
        ({"ratio": [(1, 2)]}, "Each item of ratio must be a pair of parameters"),
        ({"ratio": [("a", "a")]}, "two different parameters"),
        ({"difference": [("a", "c")]}, "no free s or coefficient 'c'"),
        ({"netwroks": ["a"]}, "Did you mean 'networks'"),
    ],
)
def test_fit_rejects_invalid_arguments(result, arguments, message):
    with pytest.raises(nb.InputError, match=message):
        nb.fit(result.study, **arguments)
