"""The alternative kernels and derivatives agree, and the host launches a fixed number of programs."""

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.engine.constraints import build_problems
from jaxnbda.engine.optimiser import BatchOptimiser, BatchShape, build_maximum_goal
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_observed_risk_sets
from jaxnbda.engine.starts import build_plain_starts, build_random_starts
from jaxnbda.engine.static_statistics import build_observed_static_statistics
from jaxnbda.runtime import scheduler
from tests.support.studies import build_study, make_random_network, make_two_network_study

MODEL = {"networks": ["a", "b"], "multiplicative": ["age"]}


def build_optimisers(settings):
    """Return 6 copies of the model's problem, and optimisers with the general and the static derivatives."""
    study = build_study([make_two_network_study()], settings)
    parameterisation = Parameterisation(study, [study.model()])
    statistics = build_observed_risk_sets(parameterisation, use_min_padding=True)
    static_statistics = build_observed_static_statistics(parameterisation)
    assert static_statistics is not None
    problems = build_problems(parameterisation, [study.model()] * 6)
    return problems, *(
        BatchOptimiser(parameterisation, statistics, "newton", each) for each in (None, static_statistics)
    )


def split_runs(starts):
    """Give each start its own run, so that none stops early at the maximum of another."""
    single_starts = runtime.take_rows(starts, np.arange(len(starts.start_count)).repeat(starts.start_count))
    offsets = np.concatenate([np.arange(count) for count in starts.start_count])
    return single_starts._replace(first_start=single_starts.first_start + offsets, start_count=np.ones_like(offsets))


@pytest.fixture
def kernel_calls(monkeypatch):
    """Record every launch. With several threads, each would launch its part of a batch."""
    monkeypatch.setattr(scheduler, "get_thread_count", lambda: 1)
    calls = []
    call_kernel = runtime.CompiledKernel.__call__

    def record_call(kernel, *arguments, **static):
        calls.append(kernel)
        return call_kernel(kernel, *arguments, **static)

    monkeypatch.setattr(runtime.CompiledKernel, "__call__", record_call)
    return calls


@pytest.mark.parametrize(
    "settings",
    [
        MODEL,
        {
            "method": "tada",
            "baseline": "weibull",
            "asocial": ["age"],
            "social": ["age"],
            "fixed": {"baseline:scale": 30},
        },
    ],
    ids=["oada", "tada"],
)
def test_static_derivatives_equal_automatic_ones(settings):
    problems, general, static = build_optimisers(settings)
    theta = np.random.default_rng(0).normal(size=problems.feasible_point.shape)
    fixed_problems = problems._replace(projector=0 * problems.projector)
    expected = general.maximise_from_starts(fixed_problems, theta)
    actual = static.maximise_from_starts(fixed_problems, theta)
    for name in ("loglik", "gradient", "hessian"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-8, atol=1e-8)


def test_lanes_find_the_same_maxima_as_sequential_searches():
    problems, _, optimiser = build_optimisers(MODEL)
    starts = build_random_starts(optimiser.parameterisation, np.arange(6), np.arange(6) * 3 + 1)
    expected = optimiser.search(problems, split_runs(starts), build_maximum_goal(problems))
    optimiser._shape = BatchShape(group_count=2, lane_count=4, capacity=16)
    actual = optimiser.search(problems, starts, build_maximum_goal(problems))
    np.testing.assert_allclose(actual.loglik, expected.loglik, atol=1e-7)
    np.testing.assert_allclose(actual.evaluation_count, expected.evaluation_count, rtol=0.1)


def test_device_calls_do_not_grow_with_starts_or_iterations(kernel_calls):
    problems, optimiser, _ = build_optimisers(MODEL)

    def count_work(starts, max_iterations):
        kernel_calls.clear()
        goal = build_maximum_goal(problems)._replace(max_iterations=np.full(problems.size, max_iterations, np.int32))
        solutions = optimiser.search(problems, starts, goal)
        return len(kernel_calls), solutions.evaluation_count.sum()

    few_calls, few_evaluations = count_work(build_plain_starts(problems.feasible_point), 1)
    many_calls, many_evaluations = count_work(build_random_starts(optimiser.parameterisation, 0, np.full(6, 100)), 300)
    assert many_evaluations > 500 * few_evaluations
    assert many_calls == few_calls


def test_device_calls_of_a_batch_do_not_grow_with_starts(kernel_calls):
    replicates = nb.simulate(build_study([make_two_network_study()], MODEL), {"s:a": 1, "s:b": 1}, replicates=10)
    call_counts = []
    for starts in (8, 400):
        kernel_calls.clear()
        nb.fit_batch(replicates, limits=True, starts=starts, progress=False)
        call_counts.append(len(kernel_calls))
    assert call_counts[0] == call_counts[1]


def test_groups_with_their_own_s_have_the_sum_of_their_separate_likelihoods():
    rng = np.random.default_rng(0)
    ids = [f"n{index}" for index in range(10)]
    diffusions = [nb.Diffusion(ids[:6], {name: make_random_network(rng, ids)}, name=name) for name in "abcdef"]
    separate_fits = [nb.fit(diffusion, replicates=0) for diffusion in diffusions]
    joint_fit = nb.fit(nb.Study(diffusions), replicates=0)
    assert joint_fit.loglik == pytest.approx(sum(fit.loglik for fit in separate_fits), abs=1e-6)
    columns = ["estimate", "lower", "upper"]
    expected = np.vstack([fit.parameters[columns] for fit in separate_fits])
    np.testing.assert_allclose(joint_fit.parameters[columns], expected, rtol=1e-3)


def test_starts_that_reach_a_known_maximum_stop_early():
    problems, _, optimiser = build_optimisers(MODEL)
    optimiser._shape = optimiser._shape._replace(group_count=1, lane_count=1)
    starts = build_random_starts(optimiser.parameterisation, 0, np.full(6, 6))
    expected = optimiser.search(problems, split_runs(starts), build_maximum_goal(problems))
    actual = optimiser.search(problems, starts, build_maximum_goal(problems))
    np.testing.assert_allclose(actual.loglik, expected.loglik, rtol=1e-10)
    assert (actual.evaluation_count < expected.evaluation_count).all()
