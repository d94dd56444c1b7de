"""Transmission rules in the likelihood, the simulator, fits and comparisons.

The fits use the template study and the models of docs/rules.md, so that they share its compilations.
"""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda import report
from jaxnbda.analyses.fit import simulated_p_value
from jaxnbda.report.rule_description import warn_sharpness, warn_weight_units
from jaxnbda.specification.model import Model
from jaxnbda.specification.submodels import is_rule_nested
from tests.analyses.test_likelihood import evaluate_unoptimised
from tests.support.reference_rules import RULE_PARAMETERS, ReferenceRuleLikelihood, draw_rule_parameters, evaluate_rule
from tests.support.studies import NETWORK_TERMS, build_study, draw_parameters, make_population, make_random_study

LOGLIK_THRESHOLD = stats.chi2.ppf(0.95, 1) / 2
S_NAME = "s:association"
F_NAME = "transmission:f"
CONFLICTING_RULE = nb.TransmissionRule(max, parameters={"f": (0, 1, 2)})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    nb.write_template(directory)
    return nb.read_study(directory)


@pytest.fixture(scope="module")
def frequency_fit(study):
    return nb.fit(study, transmission="frequency", replicates=0)


@pytest.fixture(scope="module")
def comparison(study):
    settings = {"networks": [["association"]], "covariates": [], "progress": False}
    return nb.compare(study, transmissions=["simple", "proportional", "frequency"], **settings)


@pytest.fixture(scope="module")
def saturating_fit(study):
    def saturate(informed, uninformed, half):
        return informed / (half + informed)

    rule = nb.TransmissionRule(saturate, name="saturating", parameters={"half": (0, 1, math.inf)})
    return nb.fit(study, transmission=rule, replicates=0)


def build_reference(study, **model):
    """Build the reference likelihood of the template study."""
    (diffusion,) = study.included().diffusions
    ids = np.array(diffusion.ids)
    tables = {
        "name": "template",
        "individuals": pd.DataFrame({"id": ids, "sex": list(diffusion.individuals.get_covariate("sex"))}),
        "events": pd.DataFrame({"id": ids, "time": diffusion.acquisition_time})[diffusion.is_event],
        "demonstrators": ids[diffusion.acquisition_time < 0],
        "networks": {"association": [{"file": None}]},
    }
    reference = ReferenceRuleLikelihood([tables], {"networks": ["association"]} | model)
    matrix = diffusion.networks["association"][0][1].toarray()
    indices = {name: index for index, name in enumerate(ids)}
    (reference_diffusion,) = reference.diffusions
    rows = {row["id"]: row for row in reference_diffusion.rows}
    # The study has no changes over time, and these lookups are a hundred times as fast.
    reference_diffusion.get_edge_weight = lambda _, receiver, sender, time: matrix[indices[receiver], indices[sender]]
    reference_diffusion.get_row = lambda individual, time: rows[individual]
    return reference


# Seeds 1, 14 and 27 have unordered ties.
@pytest.mark.parametrize("seed", [0, 1, 6, 13, 14, 19, 27])
def test_log_likelihood_matches_reference_for_random_features(seed):
    rule = list(RULE_PARAMETERS)[seed % len(RULE_PARAMETERS)]
    diffusions, model = make_random_study(seed, networks=NETWORK_TERMS[seed % 7])
    model["transmission"] = rule
    reference = ReferenceRuleLikelihood(diffusions, model)
    loglik = nb.log_likelihood(build_study(diffusions, model))
    assert list(loglik.names) == reference.names
    rng = np.random.default_rng(seed)
    values = draw_parameters(rng, reference.names) | draw_rule_parameters(rng, rule)
    assert evaluate_unoptimised(loglik, values) == pytest.approx(reference(values), abs=1e-8)


@pytest.mark.parametrize(
    ("rule", "name", "step", "flat"), [("frequency", F_NAME, np.inf, 0), ("sigmoid", "transmission:k", -1, 1)]
)
def test_log_likelihood_at_range_ends_treats_rounded_sums_as_equal(rule, name, step, flat):
    # For c, I = 0.1 + 0.2 and U = 0.3. For d, I = 0.1 and U = 0.3.
    network = pd.DataFrame([[0] * 4, [0] * 4, [0.1, 0.2, 0, 0.3], [0.1, 0, 0.3, 0]], list("abcd"), list("abcd"))
    loglik = nb.log_likelihood(nb.Diffusion(["c"], {"n": network}, demonstrators=["a", "b"]), transmission=rule)
    assert loglik([2, step]) == pytest.approx(np.log(2 / 3))
    assert loglik({"s:n": 2, name: flat}) == pytest.approx(np.log(1 / 2))


def test_simulate_draws_orders_in_proportion_to_their_likelihood():
    tables = make_population(2, 6, density=0.7) | {"weights": "solves", "demonstrators": ["n5"]}
    tables["events"] = pd.DataFrame({"id": ["n0", "n1"], "order": [1, 2]})
    tables["presence"] = pd.DataFrame({"id": ["n4"], "after": [1], "until": [np.nan]})
    model = {"networks": ["b", "a|homogeneous"], "transmission": "frequency"}
    values = {"s:b": 8, "s:a|homogeneous": 20, F_NAME: 2.5}
    (events,) = nb.simulate(build_study([tables], model), values, replicates=20_000).diffusion_events
    orders, counts = np.unique(events.acquisition_time[:, :5], axis=0, return_counts=True)
    event_tables = (pd.DataFrame({"id": [f"n{index}" for index in range(5)], "order": order}) for order in orders)
    logliks = [ReferenceRuleLikelihood([tables | {"events": table}], model)(values) for table in event_tables]
    assert np.exp(logliks).sum() == pytest.approx(1)
    assert stats.chisquare(counts, counts.sum() * np.exp(logliks)).pvalue > 1e-3


def test_fit_has_reference_loglik_at_estimate_and_limit(study, frequency_fit):
    reference = build_reference(study, transmission="frequency", multiplicative=["sex"])
    assert frequency_fit.loglik == pytest.approx(reference(frequency_fit.estimates), abs=1e-7)
    shares, _ = reference.compute_shares(frequency_fit.estimates)
    assert frequency_fit.social_share["share"].tolist() == pytest.approx(shares)
    upper = frequency_fit.parameters.set_index("parameter").loc[F_NAME, "upper"]
    at_limit = nb.fit(study, transmission="frequency", fixed={F_NAME: upper}, limits=False, replicates=0)
    assert reference(at_limit.estimates | {F_NAME: upper}) == pytest.approx(
        frequency_fit.loglik - LOGLIK_THRESHOLD, abs=1e-4
    )
    assert frequency_fit.test_against(at_limit).p_value == pytest.approx(0.05, abs=1e-4)


def test_fit_tabulates_rule_between_its_confidence_limits(frequency_fit):
    f = frequency_fit.parameters.set_index("parameter").loc[F_NAME]
    row = frequency_fit.transmission.iloc[75]
    for column in ("lower", "estimate", "upper"):
        assert row[column] == pytest.approx(evaluate_rule("frequency", {F_NAME: f[column]}, 3, 1))
    assert frequency_fit.plot("transmission").axes[0].get_title("left") == "association"
    assert "I^f / (I^f + U^f)" in report.build_page(frequency_fit).methods


def test_fit_finds_limits_in_separate_parts_of_confidence_region(study):
    """No point of a grid over s and f that is inside the confidence region lies beyond a limit."""
    model = {"transmission": "frequency", "fixed": {"multiplicative:sex[M]": 0}}
    (diffusion,) = study.included().diffusions
    network = diffusion.networks["association"][0][1].toarray()
    learners = np.flatnonzero(diffusion.is_event)
    s = np.append(0, np.logspace(-2, 6, 60))[:, None, None]
    f = np.logspace(-4, 2, 40)
    statuses = set()
    for seed in range(8):
        time = diffusion.acquisition_time.copy()
        time[learners] = np.random.default_rng(seed).permutation(time[learners])
        result = nb.fit(study.replace(diffusion.replace(acquisition_time=time)), replicates=0, **model)
        is_naive = time >= time[learners, None]
        informed = (~is_naive) @ network.T
        with np.errstate(all="ignore"):
            values = np.where(informed > 0, 1 / (1 + (is_naive @ network.T / informed) ** f[:, None, None]), 0)
        rates = 1 + s * values[:, np.arange(len(learners)), learners]
        loglik = np.log(rates / (is_naive.sum(axis=1) + s * (values * is_naive).sum(axis=2))).sum(axis=2)
        assert loglik.max() < result.loglik + 1e-6
        s_index, f_index = np.nonzero(loglik > result.loglik - LOGLIK_THRESHOLD)
        for inside, row in zip((s.ravel()[s_index], f[f_index]), result.parameters.itertuples(), strict=True):
            assert row.lower <= inside.min() <= inside.max() <= row.upper
        statuses.update(result.parameters["status"])
    assert "interior" in statuses


def test_fit_without_social_learning_leaves_rule_unidentified(study):
    result = nb.fit(study, transmission="frequency", fixed={S_NAME: 0})
    row = result.parameters.set_index("parameter").loc[F_NAME]
    assert (row["status"], row["lower"], row["upper"]) == ("not identified", 0, np.inf)
    assert result.transmission["estimate"].isna().all()


def test_compare_matches_separate_fits(study, comparison):
    rows = comparison.models.set_index("transmission")
    assert rows["parameters"].to_dict() == {"": 0, "simple": 1, "proportional": 1, "frequency": 2}
    separate = nb.fit(study, transmission="frequency", fixed={"multiplicative:sex[M]": 0}, limits=False, replicates=0)
    for column, expected in (("", "estimate"), ("se:", "se")):
        actual = rows.loc["frequency", [column + S_NAME, column + F_NAME]].tolist()
        assert actual == pytest.approx(separate.parameters[expected].tolist(), rel=1e-3)
    reference = build_reference(study, transmission="proportional")
    assert rows.loc["proportional", "loglik"] == pytest.approx(reference({S_NAME: rows.loc["proportional", S_NAME]}))
    support = comparison.support.query("kind == 'transmission'").set_index("name")["support"]
    assert support.to_dict() == pytest.approx(rows["weight"].drop("").to_dict())


def test_compare_averages_s_only_within_one_rule(comparison, tmp_path):
    assert comparison.averaged.set_index("parameter").drop(columns="support").isna().all(axis=None)
    comparison.save(tmp_path)
    best_f = comparison.models[F_NAME].max()
    for source in (comparison, nb.read_comparison(tmp_path)):
        subset = source.subset(transmissions="frequency")
        assert list(subset.models["transmission"]) == ["frequency", ""]
        assert subset.averaged.set_index("parameter").loc[F_NAME, "estimate"] == pytest.approx(best_f)
    assert comparison.subset(transmissions="frequency").averaged["lower"].iloc[1] > 0


def test_fit_batch_applies_rule_without_parameters(study):
    (diffusion,) = study.included().diffusions
    order = np.array(diffusion.ids)[np.argsort(np.where(diffusion.is_event, diffusion.acquisition_time, np.inf))]
    model = {"transmission": "proportional", "multiplicative": []}
    (row,) = nb.fit_batch(study, orders=[order[: diffusion.is_event.sum()]], progress=False, **model).itertuples()
    assert row.loglik == pytest.approx(build_reference(study, **model)({S_NAME: row.estimate}))


def test_simulation_replaces_unreliable_p_values(saturating_fit, monkeypatch):
    statistic = saturating_fit._inference.statistic[0]
    null_statistics = np.array([0] * 17 + [7, statistic + 1, np.nan])
    result = simulated_p_value.add_simulated_p_value(saturating_fit, null_statistics, seed=0)
    assert result.p_value == 2 / 20
    assert result.fit["chi_squared_p_value"].item() == saturating_fit.p_value

    monkeypatch.setattr(simulated_p_value, "_simulate_statistics", lambda *_, **__: null_statistics)
    statistics = np.array([0, 6.5, 30, np.nan])
    p_values = simulated_p_value.compute_batch_p_values(result.study, result.model, statistics, df=2)
    np.testing.assert_allclose(p_values, [1, 3 / 20, np.exp(-15), np.nan])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda informed, uninformed, a: -informed, "is negative"),
        (lambda informed, uninformed, a: informed.sum(axis=-1), "returns the shape"),
        (lambda informed, uninformed, a: informed + a, "not 0 where informed is 0"),
        (lambda informed, uninformed, a: informed / uninformed, "is not finite"),
        (lambda informed, uninformed, a: jnp.where(uninformed > 0, a * informed / uninformed, 1), "no finite gradient"),
        (lambda informed, uninformed, a: informed / informed.mean(), "combines different"),
        (lambda informed, uninformed, a: np.expm1(informed), "jax.numpy"),
        (lambda informed, uninformed: informed, "unexpected keyword"),
    ],
)
def test_fit_rejects_invalid_user_rule(study, function, message):
    with pytest.raises(nb.InputError, match=f"rule 'mine'.*{message}"):
        nb.fit(study, transmission=nb.TransmissionRule(function, "mine", {"a": (0, 1, np.inf)}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.model(transmission="frequncy"), "'frequency'"),
        (lambda study: study.model(transmission=max), "TransmissionRule"),
        (lambda study: study.model(transmission="sigmoid", fixed={"transmission:k": 2}), "from -1 to 1"),
        (lambda study: study.model(transmission="threshold", fixed={"transmission:sharpness": 0}), "above 0"),
        (lambda study: study.model(fixed={"transmission:sharpness": 2}), "no parameter"),
        (lambda study: study.models(transmissions=[]), "transmissions is empty"),
        (lambda study: study.models(transmissions=["frequency", CONFLICTING_RULE]), "'f' differently"),
        (lambda study: nb.TransmissionRule(max, parameters={"f": (0, 0, 1)}), "lower < start < upper"),
        (lambda study: nb.TransmissionRule(max, name="simple"), "other than"),
        (lambda study: nb.simulate(study, {S_NAME: 2}, transmission="sigmoid"), "a value of 'transmission:k'"),
        (lambda study: nb.simulate(study, {S_NAME: 2, "transmission:k": 3}, transmission="sigmoid"), "from -1 to 1"),
        (lambda study: nb.power(study, effect="transmission:location", transmission="threshold"), "effect"),
        (lambda study: nb.sweep(study.with_model({"transmission": "sigmoid"})), "simple transmission"),
    ],
)
def test_invalid_rule_settings_raise_input_error(study, call, message):
    with pytest.raises(nb.InputError, match=message):
        call(study)


def test_is_rule_nested_distinguishes_rules_and_fixed_values():
    frequency = Model(transmission="frequency")
    threshold = Model(transmission="threshold")
    assert is_rule_nested(Model(transmission="proportional"), frequency)
    assert is_rule_nested(replace(frequency, fixed=((F_NAME, 2.0),)), frequency)
    assert not is_rule_nested(Model(), frequency)
    assert not is_rule_nested(Model(transmission="proportional"), replace(frequency, fixed=((F_NAME, 2.0),)))
    assert not is_rule_nested(replace(threshold, fixed=(("transmission:sharpness", 5.0),)), threshold)


def test_reports_warn_about_sharpness_and_weight_units():
    threshold = [Model(transmission="threshold")]
    assert "straight line" in warn_sharpness(threshold, max_exposure=0.9)
    assert "nearly a step" in warn_sharpness(threshold, max_exposure=100)
    assert warn_sharpness(threshold, max_exposure=1.1) == ""
    weighted = build_study([make_population(0, 5) | {"weights": "solves"}])
    assert "units of the transmission weights" in warn_weight_units(weighted, [Model(transmission="sigmoid")])
    assert warn_weight_units(weighted, threshold) == ""
