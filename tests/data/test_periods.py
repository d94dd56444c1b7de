"""The key `periods`, against a likelihood that is summed period by period."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.analyses.bootstrap import diagnostics
from jaxnbda.data.periods import Periods
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_risk_sets
from jaxnbda.engine.study_arrays import Events, StudyArrays
from tests.support import R_INPUT_DIRECTORY

TIMES = {"a": 0.4, "b": 2.1, "c": 1.5, "d": np.nan}
EVENTS = {"id": list(TIMES), "time": list(TIMES.values())}
VALUES = {"s:social": 1.5, "baseline:scale": 4.0, "baseline:shape": 1.3}
MODEL = {"method": "discrete", "baseline": "weibull"}


def compute_expected_loglik(network, ends):
    loglik = 0
    for start, end in itertools.pairwise([0, *ends]):
        hazard = (end / 4) ** 1.3 - (start / 4) ** 1.3
        informed = [name for name, time in TIMES.items() if time <= start]
        for name in TIMES.keys() - informed:
            log_survival = -hazard * (1 + 1.5 * network.loc[name, informed].sum())
            loglik += np.log(-np.expm1(log_survival)) if TIMES[name] <= end else log_survival
    return loglik


@pytest.mark.parametrize(
    ("settings", "ends"),
    [
        ({"periods": 0.7, "end_time": 2.5}, [0.7, 1.4, 2.1, 2.8]),
        ({"periods": [0.5, 1.5, 4, 4.25]}, [0.5, 1.5, 4, 4.25]),
        ({"end_time": 3}, [1, 2, 3]),
    ],
)
def test_written_study_has_expected_loglik(network, tmp_path, settings, ends):
    study = nb.read_study(nb.write_study(nb.Study(nb.Diffusion(EVENTS, network, **settings), MODEL), tmp_path))
    assert nb.log_likelihood(study)(VALUES) == pytest.approx(compute_expected_loglik(network, ends), rel=1e-10)


def test_time_on_boundary_ends_its_period():
    boundaries = np.arange(1, 5000) / 10
    periods = Periods.from_length(0.1)
    np.testing.assert_array_equal(periods.find_ends(boundaries), boundaries)
    np.testing.assert_array_equal(periods.find_starts(np.nextafter(boundaries, np.inf)), boundaries)
    listed = Periods.from_ends(np.array([1.0, 4.0]))
    np.testing.assert_array_equal(
        listed.find_starts(np.array([-np.inf, 1, 4, 5, 8, np.inf])), [-np.inf, 0, 1, 4, 7, np.inf]
    )


def test_clock_times_end_hourly_periods(network):
    events = {"id": list("abcd"), "time": [f"2021-03-01 0{hour}:00" for hour in (1, 2, 4, 5)]}
    diffusion = nb.Diffusion(events, network, start="2021-03-01").replace(periods=1 / 24)
    assert 24 * diffusion.periods.find_ends(diffusion.acquisition_time) == pytest.approx([1, 2, 4, 5])


def test_simulation_records_ends_of_periods_and_delays_transmission(network, tmp_path):
    diffusion = nb.Diffusion([], network, periods=[0.5, 3])
    replicates = nb.simulate(nb.Study(diffusion, MODEL), VALUES | {"s:social": 1e9}, learners=4, replicates=2000)
    times = replicates.events.groupby("replicate")["time"]
    assert set(replicates.events["time"]) <= {0.5, 3, 5.5, 8, 10.5, 13}
    # The first period has only asocial learning, and all other animals learn in the period after the first event.
    expected = 1 - np.exp(-((0.5 / 4) ** 1.3))
    assert (replicates.events["time"] == 0.5).mean() == pytest.approx(expected, abs=0.012)
    assert set(times.max() - times.min()) == {0, 2.5}
    written = nb.read_study(nb.write_study(replicates[int(times.max().idxmax())], tmp_path))
    assert written.diffusions[0].periods.to_setting()[:3] == [0.5, 3, 5.5]


def test_bootstrap_compares_observed_times_at_ends_of_periods(network):
    study = nb.Study(nb.Diffusion(EVENTS, network, periods=[0.5, 4]), MODEL)
    parameterisation = Parameterisation(study, [study.model()])
    events = [Events.from_diffusion(study.diffusions[0])]
    curves = diagnostics._compute_curves(
        parameterisation, 3, events, build_risk_sets(StudyArrays(parameterisation), events)
    )
    assert curves[diagnostics.TIME_CURVE].tolist() == [[0.5, 4, 4]]


def test_converted_unequal_periods_have_nbda_loglik(tmp_path):
    study = nb.from_nbda(R_INPUT_DIRECTORY / "objects.RData#other/unequal_periods")
    loglik = nb.log_likelihood(nb.read_study(nb.write_study(study, tmp_path)))
    # The value of tadaLikelihood(c(20, 1.5, 0.3), other$unequal_periods) in NBDA 0.9.6.
    assert loglik({"s:social": 1.5, "asocial:age1": 0.3, "baseline:scale": 20}) == pytest.approx(-19.78587674)


@pytest.mark.parametrize(
    ("periods", "phrase"),
    [
        (0, "periods = 0"),
        ("week", "periods = 'week'"),
        ([], "periods = []"),
        ([2, 2, 1], "item 2 of periods is 2"),
        ([1, 2], "an event or end_time is at 2.1"),
        (1e-12, "more than 1,000,000,000 periods"),
    ],
)
def test_diffusion_rejects_invalid_periods(assert_input_error, network, periods, phrase):
    with assert_input_error(phrase):
        nb.Diffusion(pd.DataFrame(EVENTS), network, periods=periods)
