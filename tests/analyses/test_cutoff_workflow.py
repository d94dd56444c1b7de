"""A cut-off, from its choice by `sweep` to its effect on `fit`."""

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from tests.support.sightings_study import LEARNER_IDS, make_sightings_study
from tests.support.studies import make_sightings

STUDY_TEMPLATE = '[[diffusion]]\nevents = "events.csv"\nnetworks.social = {{ sightings = "sightings.csv"{} }}\n'


@pytest.mark.slow
def test_fit_at_recommended_cutoff_equals_fit_to_manually_filtered_network(tmp_path):
    sightings = make_sightings()
    sightings.to_csv(tmp_path / "sightings.csv", index=False)
    pd.DataFrame({"id": LEARNER_IDS, "order": np.arange(12) + 1}).to_csv(tmp_path / "events.csv", index=False)
    path = tmp_path / "study.toml"
    path.write_text(STUDY_TEMPLATE.format(""))
    recommendation = nb.sweep(path, s=8, cutoffs=[4, 9], replicates=1000, progress=False).recommendation
    path.write_text(STUDY_TEMPLATE.format(f', cutoff = {recommendation.cutoff}, rule = "{recommendation.rule}"'))
    actual = nb.fit(path, progress=False)

    counts = sightings.sum()
    together = sightings.T @ sightings
    a, b = nb.Sightings(sightings).prior_estimate.shapes
    shrunk_index = (together + a) / (np.add.outer(counts.to_numpy(), counts.to_numpy()) - together + a + b)
    is_kept_learner = counts.index.isin(LEARNER_IDS) & (recommendation.rule == "keep")
    included_ids = counts.index[(counts >= recommendation.cutoff) | is_kept_learner]
    included_learners = [learner for learner in LEARNER_IDS if learner in included_ids]
    expected = nb.fit(nb.Diffusion(included_learners, shrunk_index.loc[included_ids, included_ids]))
    assert len(included_ids) < len(counts)
    pd.testing.assert_frame_equal(actual.parameters, expected.parameters)


@pytest.mark.slow
def test_simulated_p_value_applies_keep_rule_to_each_asocial_replicate():
    replicate_count = 4000
    settings = {"cutoff": 12, "rule": "keep"}
    study = make_sightings_study([f"n{index}" for index in (22, 3, 23, 14, 21, 20, 15, 8, 1, 13, 10, 19)], **settings)
    fit = nb.fit(study, replicates=replicate_count, progress=False)

    rng = np.random.default_rng(0)
    orders = [rng.permutation(study.diffusions[0].ids)[:12].tolist() for _ in range(replicate_count)]
    null_fits = nb.fit_batch(study, orders=orders, progress=False)
    first_null_fit = nb.fit(make_sightings_study(orders[0], **settings), replicates=1)
    assert null_fits["loglik"][0] == pytest.approx(first_null_fit.loglik)

    expected = (null_fits["p_value"] <= fit.p_value).mean()
    difference_se = np.sqrt(2 * expected * (1 - expected) / replicate_count)
    assert 0.02 < expected < 0.98
    assert fit.fit["simulated_p_value"].item() == pytest.approx(expected, abs=4 * difference_se)
    assert "simulated_p_value" not in nb.fit(make_sightings_study(cutoff=12)).fit
