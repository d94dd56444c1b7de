"""Conversion of the individual slots of nbdaData objects, and of objects that use all of them."""

from types import SimpleNamespace

import numpy as np
import pytest
import rdata

import jaxnbda as nb
from jaxnbda.io.reader import read_table
from tests.support import R_INPUT_DIRECTORY

INF = np.inf
MATRICES = np.arange(1.0, 65).reshape(4, 4, 2, 2)  # (individual, individual, network, snapshot)


def make_nbda_object(*, has_times=False, filtered=(), **slots):
    """Return the slots that nbdaData() fills for individuals z, y, x, w, if z demonstrates and x and then y learn."""
    status = np.array([[1, 1, 1], [0, 0, 1], [0, 1, 1], [0, 0, 0.0]])
    interval, individual = np.nonzero(status.T[: 2 + has_times] == 0)
    is_kept = ~np.isin(individual, filtered)
    interval = interval[is_kept]
    individual = individual[is_kept]
    defaults = {
        "class": ["nbdaData"],
        "label": ["flock"] * len(individual),
        "idname": list("zyxw"),
        "id": [f"flock_{index + 1}" for index in individual],
        "time2": interval + 1.0,
        "assMatrix": MATRICES,
        "assMatrixIndex": [2.0, 1.0],
        "orderAcq": [3.0, 2.0],
        "timeAcq": [5.0, 8.0] if has_times else [np.nan],
        "endTime": [20.0 if has_times else np.nan],
        "ties": [0.0, 0.0],
        "demons": status[:, 0],
        "weights": [1.0, 2.0, 3.0, 4.0],
        "statusMatrix": status,
        "presenceMatrix": np.ones((4, 2)),
        "asoc_ilv": ["age"],
        "asocILVdata": (10.0 * individual + interval * (individual == 3))[:, None],
        "int_ilv": ["ILVabsent"],
        "multi_ilv": ["ILVabsent"],
        "random_effects": ["REabsent"],
        "offsetCorrection": np.zeros((len(individual), 4)),
    }
    true_ties = slots.pop("trueTies", [None])
    nbda_object = SimpleNamespace(
        trueTies=true_ties, **{key: np.array(value) for key, value in (defaults | slots).items()}
    )
    nbda_object.availabilityMatrix = status.copy()
    if nbda_object.ties[1]:
        nbda_object.availabilityMatrix[:, 1] = status[:, 0]
    event = np.minimum(interval, 1)
    nbda_object.presentInDiffusion = nbda_object.presenceMatrix[individual, event]
    transmission_weights = nbda_object.weights * nbda_object.availabilityMatrix.T[interval]
    nbda_object.stMetric = np.einsum("rsn,rs->rn", MATRICES[individual, :, :, 1 - event], transmission_weights)
    return nbda_object


def test_from_nbda_keeps_ids_and_time_varying_values():
    study = nb.from_nbda(make_nbda_object(presenceMatrix=[[1, 1], [1, 1], [1, 1], [0, 1]]), networks=["near", "kin"])
    (flock,) = study.diffusions
    assert (flock.name, flock.ids, flock.acquisition_time.tolist()) == ("flock", tuple("wxyz"), [INF, 1, 2, -INF])
    assert [(after, matrix[0, 3]) for after, matrix in flock.networks["kin"]] == [
        (-INF, MATRICES[3, 0, 1, 1]),
        (1, MATRICES[3, 0, 1, 0]),
    ]
    rows = flock.individuals
    assert (rows.after.tolist(), rows.weight.tolist()) == ([-INF, 1, -INF, -INF, -INF], [4, 4, 3, 2, 1])
    assert rows.covariates.age.tolist() == [30, 31, 20, 10, 0]
    assert (flock.presence.individual_index.tolist(), flock.presence.after.tolist()) == ([0], [1])
    assert (study.model().method, study.model().asocial) == ("oada", ("age",))
    assert "no covariates for 'z'" in study.describe()


def test_from_nbda_converts_times_ties_and_filters():
    study = nb.from_nbda(
        [make_nbda_object(has_times=True, ties=[0, 1]), make_nbda_object(has_times=True, filtered=[2])]
    )
    tied, filtered = study.diffusions
    assert (study.model().method, tied.end_time, tied.acquisition_time.tolist()) == ("tada", 20, [INF, 5, 8, -INF])
    assert tied.transmits_after.tolist() == [-INF, 8, -INF, -INF]
    assert tied.individuals.after.tolist()[:3] == [-INF, 5, 8]
    assert (filtered.acquisition_time[1], filtered.is_event.tolist()) == (5, [False, False, True, False])


@pytest.mark.parametrize(("ties", "expected_ties"), [([0, 0], "unordered"), ([0, 1], "simultaneous")])
def test_from_nbda_gives_true_ties_one_order(ties, expected_ties):
    study = nb.from_nbda(make_nbda_object(trueTies=[np.array([1, 2])], ties=ties))
    assert (study.model().ties, study.diffusions[0].acquisition_time.tolist()) == (expected_ties, [INF, 2, 2, -INF])


def compute_negative_loglik(diffusion):
    """Evaluate a reference likelihood at the parameters of flocks.R."""
    individuals = diffusion.individuals
    acquisition_time = diffusion.acquisition_time

    def compute_rates(time):
        times = np.full(len(acquisition_time), time)
        rows = individuals.find_rows(times)
        is_present = diffusion.presence.is_present(np.arange(len(times)), times)
        is_transmitting = np.maximum(acquisition_time, diffusion.transmits_after) < time
        weights = individuals.weight[rows] * is_present * is_transmitting
        near, kin = (get_matrix(snapshots, time) @ weights for snapshots in diffusion.networks.values())
        age, sex = individuals.covariates[["age", "sex"]].to_numpy()[rows].T
        rates = np.exp(0.2 * sex) * (np.exp(0.3 * age) + np.exp(-0.4 * age) * (1.5 * near + 0.7 * kin))
        return rates * is_present * individuals.at_risk[rows] * (acquisition_time >= time) / 20

    learners = np.flatnonzero(diffusion.is_event)
    learner_log_rate = sum(np.log(compute_rates(acquisition_time[index])[index]) for index in learners)
    if diffusion.axis == "order":
        return sum(np.log(compute_rates(time).sum()) for time in acquisition_time[learners]) - learner_log_rate
    ends = np.sort([*acquisition_time[np.isfinite(acquisition_time)], diffusion.end_time])
    return np.diff(ends, prepend=0) @ [compute_rates(end).sum() for end in ends] - learner_log_rate


def get_matrix(snapshots, time):
    return next(matrix for after, matrix in reversed(snapshots) if after < time)


def test_from_nbda_preserves_loglik_of_saved_objects(assert_input_error):
    file = R_INPUT_DIRECTORY / "flocks.RData"
    study = nb.from_nbda([f"{file}#ordered", f"{file}#timed"])
    expected = read_table(f"{file}#expected", "expected").columns[1]
    assert [compute_negative_loglik(diffusion) for diffusion in study.diffusions] == pytest.approx(expected, rel=1e-12)
    assert list(study.checksums) == ["flocks.RData"]
    assert len(nb.from_nbda(f"{file}#timed").diffusions) == 2
    assert nb.from_nbda(f"{file}#ordered/2").diffusions[0].name == "filtered"
    with assert_input_error("Did you mean 'timed'?"):
        nb.from_nbda(f"{file}#time")


def test_from_nbda_rejects_offsets_wrong_names_and_other_objects(tmp_path, assert_input_error):
    with assert_input_error("has offsets"):
        nb.from_nbda(make_nbda_object(offsetCorrection=np.ones((5, 4))))
    with assert_input_error("1 names, not 2"):
        nb.from_nbda(make_nbda_object(), networks=["near"])
    rdata.write_rds(tmp_path / "matrix.rds", np.ones((2, 2)))
    with assert_input_error("no nbdaData object", "matrix.rds"):
        nb.from_nbda(tmp_path / "matrix.rds")
    with assert_input_error("no nbdaData object in matrix.rds"):
        nb.from_nbda([make_nbda_object(), tmp_path / "matrix.rds"])


def test_from_nbda_points_to_the_study_file_for_a_csv_table(tmp_path, assert_input_error):
    (tmp_path / "events.csv").write_text("id,order\na,1\n")
    with assert_input_error("events.csv is not an R file", "study.toml", "--event-data"):
        nb.from_nbda(tmp_path / "events.csv")


def make_object_with_random_effects(label, *, has_times=False, **effects):
    """Return an object in which each of `effects` has the given level for the individuals z, y, x, w."""
    nbda_object = make_nbda_object(has_times=has_times, random_effects=list(effects))
    individual = [int(name[-1]) - 1 for name in nbda_object.id]
    nbda_object.randomEffectdata = np.array(list(effects.values())).T[individual]
    nbda_object.label = np.array([label])
    return nbda_object


@pytest.mark.parametrize("levels", [[9.0, 7.0, 7.0, 10.0], ["9", "7", "7", "10"]])
def test_from_nbda_matches_random_effects_by_position(levels, tmp_path):
    objects = [
        make_object_with_random_effects("first", brood1=levels),
        make_object_with_random_effects("second", brood2=levels[::-1]),
    ]
    nb.write_study(nb.from_nbda(objects), tmp_path)
    study = nb.read_study(tmp_path / "study.toml")
    assert study.model().random == ("brood",)
    # The rows are those of w (twice), x, y and z, who is never at risk.
    assert [diffusion.individuals.covariates["brood"].tolist() for diffusion in study.diffusions] == [
        ["10", "10", "7", "7", "unknown"],
        ["9", "9", "7", "7", "unknown"],
    ]


def test_from_nbda_notes_the_random_effects_that_it_leaves_out():
    effects = {"id": [1, 2, 3, 4], "ring": [5, 6, 7, 8], "site": [1, 1, 1, 1]}
    study = nb.from_nbda(make_object_with_random_effects("flock", has_times=True, **effects))
    assert study.model().random == ("id_",)
    notes = " ".join(study.notes)
    assert "'ring' was left out" in notes
    assert "'site' was left out" in notes
