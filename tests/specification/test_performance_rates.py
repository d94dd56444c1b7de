"""The transmission weights rate(COLUMN), against rates that are computed directly."""

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda.analyses.batch import _read_user_replicates
from jaxnbda.report.model_description import describe_data
from jaxnbda.specification.weights import get_weights

INDIVIDUALS = {"id": list("abcd"), "solves": [5, 3, 2, np.nan]}
TABLES = {
    "events": {"id": ["b", "c"], "time": [2, 6]},
    "individuals": INDIVIDUALS,
    "demonstrators": ["a"],
    "presence": {"id": ["b", "b"], "after": [None, 7], "until": [3, None]},
    "end_time": 10,
}
# The individual b is informed and present in (2, 3] and (7, 10]. The non-learner d gets the pooled rate.
EXPECTED_RATES = [5 / 10, 3 / 4, 2 / 4, 10 / 18]


def test_rate_is_count_over_time_informed_and_present(network):
    study = nb.Study(nb.Diffusion(networks=network, **TABLES), {"weights": "rate(solves)"})
    assert get_weights(study.diffusions[0], "rate(solves)") == pytest.approx(EXPECTED_RATES)
    tables = TABLES | {"individuals": INDIVIDUALS | {"rate": EXPECTED_RATES}}
    expected = nb.log_likelihood(nb.Diffusion(networks=network, weights="rate", **tables))({"s:social": 2})
    assert nb.log_likelihood(study)({"s:social": 2}) == pytest.approx(expected)
    assert "total of solves, divided by the time" in describe_data(study, study.model())


def test_simulated_study_keeps_observed_rates(network):
    study = nb.Study(nb.Diffusion(networks=network, **TABLES), {"weights": "rate(solves)"})
    replicate = nb.simulate(study, {"s:social": 2}, replicates=1)[0]
    assert get_weights(replicate.diffusions[0], replicate.model().weights) == pytest.approx(EXPECTED_RATES)


def test_simulated_study_keeps_observed_rates_of_comparison(network):
    study = nb.Study(nb.Diffusion(networks=network, **TABLES), compare={"weights": ["none", "rate(solves)"]})
    replicate = nb.simulate(study, {"s:social": 2}, replicates=1)[0]
    assert get_weights(replicate.diffusions[0], replicate.models()[-1].weights) == pytest.approx(EXPECTED_RATES)


def test_batch_keeps_observed_rates_and_accepts_events_at_the_end_of_the_last_period(network):
    study = nb.Study(nb.Diffusion(networks=network, periods=4, **TABLES), {"method": "discrete"})
    orders = {"replicate": [0, 0], "id": ["d", "b"], "time": [4, 12]}
    batch_study, model, replicate_set = _read_user_replicates(study, orders, None, {"weights": "rate(solves)"})
    assert replicate_set.problems.tolist() == [""]
    assert get_weights(batch_study.diffusions[0], model.weights) == pytest.approx(EXPECTED_RATES)


def test_excluding_the_last_learner_changes_no_observed_rate(network):
    diffusion = nb.Diffusion(networks=network, **TABLES | {"end_time": None})
    selected = diffusion.select_individuals(np.array([True, True, False, True]))
    assert get_weights(selected, "rate(solves)")[:2] == pytest.approx([5 / 6, 3 / 1])


def test_rate_as_key_of_diffusion_is_rejected(network, assert_input_error):
    with assert_input_error("from the diffusion to [model]"):
        nb.Diffusion(networks=network, weights="rate(solves)", **TABLES)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"events": ["b", "c"]}, "needs the times"),
        ({"individuals": INDIVIDUALS | {"solves": [5, 3, 2, 1]}}, "'d' never learned"),
        ({"individuals": INDIVIDUALS | {"solves": [5, np.nan, 2, 0]}}, "row 2, column 'solves': the count is missing"),
        (
            {"individuals": {"id": list("abcda"), "solves": [1, 1, 1, 0, 2], "after": [0, 0, 0, 0, 4]}},
            "changes for 'a'",
        ),
        ({"individuals": {"id": list("abcd"), "solve": [1, 1, 1, 0]}}, "no column 'solves'"),
    ],
)
def test_model_rejects_invalid_counts(network, assert_input_error, changes, phrase):
    with assert_input_error(phrase):
        nb.Study(nb.Diffusion(networks=network, **TABLES | changes)).model(weights="rate(solves)")
