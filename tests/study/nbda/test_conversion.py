"""Conversion of objects that NBDA 0.9.6 made from invented data, compared with NBDA's results."""

import dataclasses

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda.io.reader import read_table
from tests.support import R_INPUT_DIRECTORY

OBJECTS = R_INPUT_DIRECTORY / "objects.RData"


def compute_loglik(study, **model):
    """Evaluate at the parameters of objects.R."""
    loglik = nb.log_likelihood(study, **model)
    values = {"s": 1.5, "baseline": 20.0}
    return float(loglik([values.get(name.partition(":")[0], 0.3) for name in loglik.names]))


def convert_and_read(source, directory):
    return nb.read_study(nb.write_study(nb.from_nbda(source), directory))


@pytest.mark.parametrize(
    ("source", "model", "parameters", "expected"),
    [
        ("herd.rds", {}, {"s:social": 11.117, "asocial:size": 0.93176, "social:size": -0.73222}, -34.919265),
        ("colonies.rds", {}, {"s:social": 4.8004, "asocial:age": 0.2535}, -34.497523),
        ("discrete.rds", {}, {"s:social": 1.7929, "baseline:scale": 11.841}, -30.274071),
        ("fit.rds", {}, {"s:social": 1.1244}, -17.463534),
        ("pod.RData#full", {}, {"s:social": 1.1244}, -17.463534),
        ("pod.RData#filtered", {}, {"s:social": 0.94714}, -16.249476),
        ("equal_times.rds", {"tied_by": "time"}, {"s:social": 1.9328, "baseline:scale": 41.92}, -43.542775),
        ("equal_times.rds", {}, {"s:social": 2.5115, "baseline:scale": 49.433}, -42.885124),
        ("true_ties.rds", {"method": "oada"}, {"s:social": 3.0}, -39.510),
    ],
)
def test_converted_study_has_expected_loglik(tmp_path, source, model, parameters, expected):
    loglik = nb.log_likelihood(convert_and_read(R_INPUT_DIRECTORY / source, tmp_path), **model)
    assert float(loglik(parameters)) == pytest.approx(expected, abs=5e-4)


def test_filtered_tada_object_has_the_estimates_of_the_unfiltered_time_at_risk(tmp_path):
    fit = nb.fit(convert_and_read(R_INPUT_DIRECTORY / "filtered.rds", tmp_path))
    assert list(fit.parameters["estimate"]) == pytest.approx([0.1826, 77.01], rel=1e-3)


@pytest.mark.slow
def test_converted_objects_have_nbda_loglik(tmp_path):
    table = read_table(f"{OBJECTS}#expected", "expected")
    expected = dict(zip(table.get_text("name"), table.columns[-1], strict=True))
    actual = {}
    for name in expected:
        study = convert_and_read(f"{OBJECTS}#{name}", tmp_path / name)
        actual[name] = compute_loglik(study, method="oada" if name.startswith("oada") else None)
    assert actual == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("filtered", "unfiltered"), [("other/filtered", "other/timed"), ("other/discrete_filtered", "tada/discrete")]
)
def test_filter_removes_only_the_filtered_individuals(filtered, unfiltered):
    study = nb.from_nbda(f"{OBJECTS}#{unfiltered}")
    (diffusion,) = study.diffusions
    rows = diffusion.individuals
    at_risk = ~np.isin(np.array(diffusion.ids)[rows.individual_index], ["7", "4"])
    expected = study.replace(diffusion.replace(individuals=dataclasses.replace(rows, at_risk=at_risk)))
    assert compute_loglik(nb.from_nbda(f"{OBJECTS}#{filtered}")) == pytest.approx(compute_loglik(expected))


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("herd.rds", "'size' was left out of multiplicative"),
        ("colonies.rds", "'age' stands for 'age_north', 'age_south'"),
        ("equal_times.rds", '9 events share their time with another. With tied_by = "order"'),
        ("objects.RData#other/equal_networks", "'network2' was left out of networks"),
        ("objects.RData#other/long_periods", "Multiply baseline:scale by 10"),
        ("flocks.RData#timed/2", "convert the unfiltered object"),
    ],
)
def test_conversion_notes_its_changes(source, expected_text):
    study = nb.from_nbda(R_INPUT_DIRECTORY / source)
    study.model()
    assert expected_text in study.describe()


@pytest.mark.parametrize(
    ("source", "expected_texts"),
    [
        ("raft.rds", ["timeAcq has 7 entries, but orderAcq has 6"]),
        ("pod.RData", ["pod.RData#full and pod.RData#filtered", "as in pod.RData#full"]),
        ("constrained.rds", ["stMetric of network 'social' is 0.85", "constrainedNBDAdata"]),
        ("objects.RData#other/padded_order", ["orderAcq has NA among its learners"]),
        ("objects.RData#other/unsorted_times", ["timeAcq falls from 21 to 2"]),
        ("objects.RData#other/time_zero", ["timeAcq has 0", "demons"]),
        ("objects.RData#other/after_end", ["timeAcq has 5", "endTime = 4"]),
        ("objects.RData#tada", ["cannot be in one model"]),
    ],
)
def test_conversion_rejects_inconsistent_objects(assert_input_error, source, expected_texts):
    with assert_input_error(*expected_texts):
        nb.from_nbda(R_INPUT_DIRECTORY / source)


def test_diffusion_without_events_adds_its_time_at_risk():
    assert compute_loglik(nb.from_nbda(f"{OBJECTS}#other/no_events")) == pytest.approx(-17.84788419)


def test_objects_that_share_only_a_label_are_separate_diffusions():
    study = nb.from_nbda([f"{OBJECTS}#tada/equal_times", f"{OBJECTS}#tada/true_ties"])
    assert [diffusion.name for diffusion in study.diffusions] == ["flock_1", "flock_2"]


def test_fit_supplies_its_method_and_baseline_unless_its_data_are_saved_too():
    assert nb.from_nbda(f"{OBJECTS}#other/weibull_fit").model().baseline == "weibull"
    assert nb.from_nbda(f"{OBJECTS}#other/oada_fit").model().method == "oada"
    study = nb.from_nbda(f"{OBJECTS}#workspace")
    assert len(study.diffusions) == 1
    assert study.model().method == "tada"


def test_simulation_keeps_true_ties_that_have_different_times():
    study = nb.from_nbda(f"{OBJECTS}#oada/true_ties")
    (simulated,) = nb.simulate(study, {"s:social": 1.5}, replicates=1, method="oada")[0].diffusions
    assert sorted(simulated.acquisition_time[simulated.is_event]) == [1, 2, 2, 2, 5]
