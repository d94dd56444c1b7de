"""`compare`: the maxima of a model set, its checkpoints, and sets without weights."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.engine import multistart
from jaxnbda.runtime import checkpoint
from tests.support.reference_likelihood import ROLES, ReferenceLikelihood
from tests.support.report_text import get_report_text
from tests.support.studies import build_study, make_two_network_study

# These give enough models to be split into several tasks, and so to be checkpointed.
LARGE_SET_ARGUMENTS = {
    "networks": [["a"], ["b"], ["a|b"], ["a", "b"]],
    "covariates": ["age", "sex"],
    "forms": ["multiplicative", "unconstrained"],
    "progress": False,
    "limits": False,
}
LARGE_SET_SIZE = 80


class InterruptionError(Exception):
    """A simulated end of the process."""


@pytest.fixture(scope="module")
def large_comparison_and_compilation_count():
    initial_count = runtime.CompiledKernel.compilation_count
    comparison = nb.compare(build_study([make_two_network_study(2)]), **LARGE_SET_ARGUMENTS)
    return comparison, runtime.CompiledKernel.compilation_count - initial_count


@pytest.fixture
def large_comparison(large_comparison_and_compilation_count):
    return large_comparison_and_compilation_count[0]


def get_representable_covariates(model, role):
    """Return the covariates whose effect in `role` the model can represent."""
    covariates = set(getattr(model, role))
    if role == "multiplicative":
        covariates |= set(model.asocial) & set(model.social)
    return covariates


def is_nested(submodel, model):
    if not submodel.networks:
        return set(submodel.covariates) <= {*model.asocial, *model.multiplicative}
    network_names = {name for term in submodel.networks for name in term.split("|")}
    if submodel.networks != model.networks and not network_names <= set(model.networks):
        return False
    return all(
        get_representable_covariates(submodel, role) <= get_representable_covariates(model, role) for role in ROLES
    )


def test_compare_compiles_the_optimiser_once(large_comparison_and_compilation_count):
    comparison, compilation_count = large_comparison_and_compilation_count
    assert len(comparison.models) == LARGE_SET_SIZE
    assert compilation_count <= 1


def test_loglik_is_at_least_that_of_every_submodel(large_comparison):
    logliks = dict(zip(large_comparison.specifications, large_comparison.models["loglik"], strict=True))
    improvements = [
        logliks[model] - logliks[submodel]
        for submodel, model in itertools.permutations(logliks, 2)
        if is_nested(submodel, model)
    ]
    assert len(improvements) > 500
    assert min(improvements) > -1e-6
    assert large_comparison.failed == 0


@pytest.mark.slow
def test_compare_resumes_only_from_a_checkpoint_of_the_same_data(large_comparison, tmp_path, monkeypatch):
    problem_counts = []
    maximise_from_grid = multistart.maximise_from_grid

    def record_multistart(optimiser, problems, *arguments, **keywords):
        problem_counts.append(problems.size)
        return maximise_from_grid(optimiser, problems, *arguments, **keywords)

    def raise_interruption(*arguments, **keywords):
        raise InterruptionError

    def count_problems_until_interruption(study):
        problem_counts.clear()
        with monkeypatch.context() as patch:
            patch.setattr(multistart, "compute_estimates", raise_interruption)
            with pytest.raises(InterruptionError):
                nb.compare(study, out=tmp_path, **LARGE_SET_ARGUMENTS)
        return sum(problem_counts)

    monkeypatch.setattr(checkpoint, "MIN_SAVE_INTERVAL", 0)
    monkeypatch.setattr(multistart, "maximise_from_grid", record_multistart)
    other_study = build_study([make_two_network_study(2, learners=23)])
    assert count_problems_until_interruption(large_comparison.study) >= LARGE_SET_SIZE
    assert count_problems_until_interruption(other_study) >= LARGE_SET_SIZE

    problem_counts.clear()
    resumed = nb.compare(large_comparison.study, out=tmp_path, **LARGE_SET_ARGUMENTS)
    assert sum(problem_counts) <= 1
    pd.testing.assert_frame_equal(resumed.models, large_comparison.models, check_exact=True)
    assert not (tmp_path / ".unfinished").exists()


def test_listed_models_match_the_reference_maxima():
    tables = make_two_network_study()
    models = [
        {"networks": ["a|b"], "fixed": {"s:a|b": 2.0}, "multiplicative": ["age"]},
        {"networks": ["a|b"], "fixed": {"multiplicative:age": 0.2}, "multiplicative": ["age"]},
        {"networks": ["a|b"]},
        {"networks": ["a|b", "homogeneous"]},
    ]
    comparison = nb.compare(build_study([tables]), models=models, progress=False)
    assert len(comparison.models) == 7
    for model, row in zip(comparison.specifications, comparison.models.itertuples(), strict=True):
        reference = ReferenceLikelihood([tables], model.to_settings())
        max_loglik, _ = reference.maximise(dict.fromkeys(reference.names, 0.5))
        assert row.parameters == len(reference.names)
        assert row.loglik == pytest.approx(max_loglik, abs=1e-3)
    assert set(comparison.tables()) == set(comparison.TABLES)


def test_weights_are_nan_if_no_aicc_is_finite():
    comparison = nb.compare(build_study([make_two_network_study(learners=1)]), progress=False)
    assert (comparison.models["aicc"] == np.inf).all()
    tables = comparison.tables()
    columns = {"models": "weight", "support": "support", "averaged": "upper", "social_share": "share"}
    for name, column in columns.items():
        assert tables[name][column].isna().all()


def test_unidentified_s_has_no_share():
    """In OADA a homogeneous network multiplies all rates equally, so the likelihood does not depend on s."""
    study = nb.Study(nb.Diffusion(["0", "3", "1", "4", "2"], 1 - np.eye(8)))
    fit = nb.fit(study, networks=["homogeneous"])
    assert fit.status == "not identified"
    assert fit.social_share[["share", "upper"]].isna().all(axis=None)
    assert fit.social_share["lower"].item() == 0
    assert fit.event_shares["asocial"].isna().tolist() == [False, True, True, True, True]
    comparison = nb.compare(study, networks=[["homogeneous"]], progress=False)
    assert comparison.social_share[["share", "lower_if_included"]].to_numpy().tolist() == [[0, 0]]
    assert "nan" not in get_report_text(fit) + get_report_text(comparison)
