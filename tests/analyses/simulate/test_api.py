"""`simulate`, against the likelihood."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.core.model.likelihood import compute_log_likelihood
from jaxnbda.engine.parameter_values import build_theta
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_risk_sets
from jaxnbda.engine.study_arrays import StudyArrays
from jaxnbda.study.replicates import read_orders
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import (
    build_study,
    draw_parameters,
    make_population,
    make_random_study,
    make_two_network_study,
)

MIN_P_VALUE = 1e-3


def compute_scores(replicates):
    """Return the gradient of each replicate's log-likelihood at the true parameters, shape (replicate, parameter)."""
    parameterisation = Parameterisation(replicates.study, [replicates.model])
    statistics = build_risk_sets(StudyArrays(parameterisation), replicates.diffusion_events)
    theta = build_theta(parameterisation, replicates.model, replicates.parameters)
    is_gamma = True if replicates.model.baseline == "gamma" else None
    batched_gradient = jax.vmap(jax.grad(compute_log_likelihood), (None, None, 0, None))
    with runtime.enable_float64():
        unoptimised = jax.jit(batched_gradient, compiler_options={"xla_backend_optimization_level": 0})
        return np.asarray(unoptimised(theta, statistics.design, statistics.risk_sets, is_gamma))


@pytest.mark.slow
# With seeds 6 and 41, an individual is at risk before its exogenous acquisition. With 56, a tie has unequal delays.
@pytest.mark.parametrize("seed", [0, 2, 4, 6, 41, 56])
def test_simulate_gives_zero_mean_score_for_random_features(seed):
    diffusions, model = make_random_study(seed)
    values = draw_parameters(np.random.default_rng(seed), ReferenceLikelihood(diffusions, model).names)
    end_time = None if model["method"] == "oada" else [None, "study", 5.5][seed % 3]
    replicates = nb.simulate(build_study(diffusions, model), values, replicates=3000, end_time=end_time)
    scores = compute_scores(replicates)
    assert scores.std(axis=0).max() > 0.1
    assert (abs(scores.mean(axis=0)) < 4 * stats.sem(scores) + 1e-9).all()

    study = replicates[0]
    open_ended_study = study.replace([diffusion.replace(end_time=None) for diffusion in study.diffusions])
    event_draws = read_orders(replicates.events, open_ended_study)
    assert set(event_draws.problems) == {""}
    for actual, expected in zip(event_draws.events, replicates.diffusion_events, strict=True):
        np.testing.assert_array_equal(actual.acquisition_time, expected.acquisition_time[event_draws.labels])


@pytest.mark.parametrize("ties", ["simultaneous", "unordered"])
def test_simulate_draws_orders_in_proportion_to_their_likelihood(ties):
    tables = make_population(2, 5, density=0.7) | {"weights": "solves", "demonstrators": ["n4"]}
    tables["events"] = pd.DataFrame({"id": ["n0", "n1", "n2"], "order": [1, 1, 2]})
    model = {"networks": ["a"], "social": ["age"], "ties": ties}
    values = {"s:a": 3, "social:age": 0.5}
    (events,) = nb.simulate(build_study([tables], model), values, replicates=20_000).diffusion_events
    orders, counts = np.unique(events.acquisition_time[:, :4], axis=0, return_counts=True)
    event_tables = (pd.DataFrame({"id": ["n0", "n1", "n2", "n3"], "order": order}) for order in orders)
    probabilities = np.exp([ReferenceLikelihood([tables | {"events": table}], model)(values) for table in event_tables])
    assert probabilities.sum() == pytest.approx(1)
    assert stats.chisquare(counts, probabilities * counts.sum()).pvalue > MIN_P_VALUE


@pytest.mark.parametrize("method", ["tada", "discrete"])
def test_simulate_ends_when_all_individuals_have_left(method):
    tables = make_population(0, 6)
    tables["presence"] = tables["individuals"][["id"]].assign(until=2.5)
    study = build_study([tables], {"method": method, "networks": []})
    replicates = nb.simulate(study, {"baseline:scale": 4}, learners=6, replicates=3000)
    assert len(replicates.events) / (6 * 3000) == pytest.approx(stats.expon.cdf(2.5, scale=4), abs=0.015)
    assert replicates.events["time"].max() <= 2.5
    scores = compute_scores(replicates)[:, 0]
    assert abs(scores.mean()) < 4 * stats.sem(scores)


def test_replicates_index_to_a_study_with_their_events():
    tables = make_two_network_study()
    model = {"method": "tada", "networks": ["a"], "asocial": ["sex"]}
    values = {"s:a": 2, "asocial:sex[M]": 0.3, "baseline:scale": 90}
    replicates = nb.simulate(build_study([tables]), values, replicates=5, end_time=20, **model)
    events = replicates.events.query("replicate == 4")[["id", "time"]]
    reference = ReferenceLikelihood([tables | {"events": events, "end_time": 20}], model)
    with runtime.enable_float64():
        loglik = float(nb.log_likelihood(replicates[-1])(values))
    assert loglik == pytest.approx(reference(values))


def test_simulate_depends_on_the_seed_and_not_the_replicate_count():
    study = build_study([make_two_network_study()])

    def simulate_events(replicate_count, seed):
        return nb.simulate(study, {"s:a": 2, "s:b": 0}, replicates=replicate_count, seed=seed).events

    events = simulate_events(3, seed=1)
    pd.testing.assert_frame_equal(events, simulate_events(300, seed=1)[: len(events)])
    assert not events.equals(simulate_events(3, seed=2))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ([4], {}, "by name"),
        ({}, {}, "Give a value of 's:a'"),
        ({"s:a": -1}, {}, "0 or more"),
        ({"s:aa": 1}, {}, "Did you mean 's:a'"),
        ({"s:a": 1}, {"learners": 31}, "learners=31 exceeds the 30 individuals"),
        ({"s:a": 1}, {"end_time": 5}, "oada has no times"),
        ({"s:a": 1}, {"method": "tada", "end_time": 0}, "end_time must be above 0"),
        ({"s:a": 1, "baseline:scale": 0}, {"method": "tada"}, "scale must be above 0"),
    ],
)
def test_simulate_rejects_invalid_arguments(parameters, arguments, message):
    with pytest.raises(nb.InputError, match=message):
        nb.simulate(build_study([make_two_network_study()], {"networks": ["a"]}), parameters, **arguments)
