"""Studies, the smallest inputs, and bad arguments."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.analyses.sweep.design import MAX_DEFAULT_CUTOFFS, thin_cutoffs
from tests.support import sweep_reference as reference

IDS = list(reference.get_sightings().ids)


def test_study_supplies_learners_demonstrators_and_index():
    network = {"social": {"sightings": reference.get_sightings(), "index": "hwi"}}
    result = nb.sweep(nb.Diffusion(IDS[:5], network, demonstrators=IDS[-2:]), s=8, cutoffs=1, replicates=50)
    design = result.design
    assert (design.learners, design.index, design.demonstrators.tolist()) == (5, "hwi", [28, 29])
    assert result.summary[["individuals", "events"]].drop_duplicates().to_numpy().tolist() == [[30, 5]]


def test_study_without_demonstrators_equals_its_sightings():
    study = nb.Study(nb.Diffusion(IDS[:12], reference.get_sightings()))
    result = nb.sweep(study, s=8, cutoffs=reference.SETTINGS["cutoffs"], replicates=500)
    pd.testing.assert_frame_equal(result.summary, reference.run_sweep().summary)


def test_study_needs_one_network_from_sightings():
    with pytest.raises(nb.InputError, match="No network of this study comes from sightings"):
        nb.sweep(nb.Diffusion(IDS[:5], reference.get_sightings().network()))
    with pytest.raises(nb.InputError, match="--network is required to select one of a or b"):
        nb.sweep(nb.Diffusion(IDS[:5], {"a": reference.get_sightings(), "b": reference.get_sightings()}))


@pytest.mark.slow
@pytest.mark.parametrize("learners", [1, 2, 3])
def test_sweep_accepts_few_animals_and_learners(learners):
    """With two or three learners every animal learns."""
    sightings = pd.DataFrame({"a": [1, 1, 0], "b": [1, 0, 1], "c": [0, 0, 1]}).iloc[:, : max(learners, 2)]
    summary = nb.sweep(sightings, learners=learners, s=5, cutoffs=1, replicates=200).summary
    assert (summary["events"] == learners).all()
    assert (summary["too_few_events"] == (learners < 3)).all()
    assert (summary["asocial_wins"] == (learners == 3)).all()
    assert (summary["coverage"] == 1).all()


def test_only_cutoff_zero_includes_unsighted_animals():
    sightings = reference.get_sightings().with_unseen_ids(["X", "Y"])
    summary = nb.sweep(sightings, learners=12, s=0, cutoffs=[0, 1, 2], replicates=500).summary
    assert summary.query("rule == 'drop'")["individuals"].tolist()[:2] == [32, 30]
    assert summary.query("rule == 'keep'")["individuals"].iloc[1] == pytest.approx(30 + 2 * 12 / 32, abs=0.1)
    assert reference.build_design(sightings, cutoffs=None).cutoffs == tuple(
        np.unique(reference.get_sightings().counts)[:-2]
    )


@pytest.mark.slow
def test_sweep_accepts_one_replicate_of_s_zero():
    result = reference.run_sweep(s=0, replicates=1, raw=True)
    assert len(result.summary) == len(result.raw) == 6
    assert result.summary["estimate_sd"].isna().all()
    assert result.recommendation.rule is result.detectable is result.noise_check.recommendation.rule is None
    assert reference.run_sweep(s=0, replicates=1, noise="beta").noise_check is None


def test_choosing_s_needs_an_association():
    with pytest.raises(nb.InputError, match="No two animals"):
        nb.sweep(pd.DataFrame(np.eye(3, dtype=int), columns=list("abc")), learners=3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"learners": None}, "--learners is required"),
        ({"learners": 0}, "learners must be 1 or more"),
        ({"learners": 2.5}, "learners must be an integer"),
        ({"learners": 31}, "learners=31 exceeds the 30 animals"),
        ({"learners": [5, 31]}, "learners=31 exceeds"),
        ({"learners": []}, "learners is empty"),
        ({"detection": 0}, "detection=0 records no acquisition"),
        ({"detection": 1.5}, "detection must be at most 1"),
        ({"noise": "resample", "index": "shrunk"}, "does not support index"),
        ({"s": -1}, "s must be 0 or more"),
        ({"s": [2, np.nan]}, "s must be a finite number"),
        ({"s": 1e20}, "s must be at most"),
        ({"s": []}, "s is empty"),
        ({"cutoffs": [1, 999]}, "999 excludes every animal"),
        ({"cutoffs": -1}, "cut-off must be 0 or more"),
        ({"replicates": 0}, "replicates must be 1 or more"),
        ({"replicates": 10**10}, "past the limit"),
        ({"replicates": 10**8, "raw": True}, "raw fits is past the limit"),
        ({"index": "shi"}, "index must be shrunk or sri or hwi"),
        ({"noise": "none"}, "noise must be posterior or beta or resample"),
        ({"prior": 1}, "prior must be two numbers"),
        ({"prior": (0, 1)}, "prior must be two numbers from 0.0001"),
        ({"prior": "estimated"}, "Did you mean 'estimate'"),
        ({"delta_aicc": -2}, "delta_aicc must be 0 or more"),
        ({"seed": -1}, "seed must be 0 or more"),
        ({"batch_size": 0}, "batch_size must be 1 or more"),
        ({"network": "social"}, "apply to a study"),
    ],
)
def test_invalid_argument_raises_input_error(overrides, message):
    with pytest.raises(nb.InputError, match=message):
        reference.run_sweep(**overrides)


def test_thin_cutoffs_keeps_extremes_and_low_values():
    assert thin_cutoffs((1, 2, 50)) == (1, 2, 50)
    thinned = np.array(thin_cutoffs(tuple(range(1, 201))))
    assert len(thinned) == MAX_DEFAULT_CUTOFFS
    assert (*thinned[:5], thinned[-1]) == (1, 2, 3, 4, 5, 200)
    assert (thinned[5:] / thinned[4:-1]).max() < 1.5


def test_only_default_cutoffs_of_posterior_noise_are_thinned():
    sightings = nb.Sightings(nb.example_sightings(100, 2_000))
    all_cutoffs = tuple(np.unique(sightings.counts[sightings.counts > 0])[:-2])
    assert len(all_cutoffs) > MAX_DEFAULT_CUTOFFS
    assert reference.build_design(sightings, cutoffs=None).cutoffs == thin_cutoffs(all_cutoffs)
    assert reference.build_design(sightings, cutoffs=None, noise="beta").cutoffs == all_cutoffs
    assert reference.build_design(sightings, cutoffs=all_cutoffs).cutoffs == all_cutoffs


@pytest.mark.parametrize(("learners", "expected"), [(20, 2_000), (40, 1_000), (600, 200)])
def test_auxiliary_replicates_decrease_with_design_size(learners, expected):
    design = replace(reference.build_design(reference.get_sightings()), individuals=np.arange(600), learners=learners)
    assert design.scale_replicates(2_000) == expected
