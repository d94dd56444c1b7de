"""The example study."""

import numpy as np

import jaxnbda as nb


def test_template_is_valid_and_spreads_along_association_network(tmp_path):
    study = nb.read_study(nb.write_template(tmp_path / "new" / "study"))
    (example,) = study.included().diffusions
    assert example.is_event.sum() == 25
    assert len(study.models()) == 32
    assert study.model(method="tada").networks == ("association",)

    network = example.sightings["association"].sightings.compute_association("sri")

    def compute_loglik(s):
        loglik = 0
        for learner in np.flatnonzero(example.is_event):
            is_naive = example.acquisition_time >= example.acquisition_time[learner]
            rates = is_naive * (1 + s * (network @ ~is_naive))
            loglik += np.log(rates[learner] / rates.sum())
        return loglik

    assert compute_loglik(15) > max(compute_loglik(0), compute_loglik(1e4)) + 5


def test_write_template_overwrites_nothing(tmp_path, assert_input_error):
    (tmp_path / "events.csv").write_text("mine")
    with assert_input_error("'events.csv' already"):
        nb.write_template(tmp_path)
    with assert_input_error("cannot be written to"):
        nb.write_template(tmp_path / "events.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("events.csv", "mine")]
