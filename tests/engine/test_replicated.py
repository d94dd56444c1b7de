"""Replicated analyses resume from their checkpoints."""

import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.analyses.result import Result
from jaxnbda.engine import replicated
from jaxnbda.runtime import checkpoint
from tests.support.sightings_study import make_sightings_study


class InterruptionError(Exception):
    pass


@pytest.mark.parametrize(
    ("analysis", "settings"),
    [
        ("bootstrap", {"replicates": 70}),
        ("power", {"replicates": 70, "s": [1, 1.0001]}),
        ("uncertainty", {"draws": 70, "cutoffs": [1, 9]}),
    ],
)
def test_interrupted_analysis_resumes_only_with_the_same_seed(analysis, settings, tmp_path, monkeypatch):
    study = make_sightings_study()
    batch_sizes = []
    fit_single_s_model = replicated._fit_single_s_model
    results = []

    def record_batch(parameterisation, statistics, *arguments):
        batch_sizes.append(len(statistics.event_count))
        return fit_single_s_model(parameterisation, statistics, *arguments)

    def raise_interruption(result):
        results.append(result)
        raise InterruptionError

    def count_batches(seed):
        batch_sizes.clear()
        with pytest.raises(InterruptionError):
            getattr(nb, analysis)(study, seed=seed, out=tmp_path, progress=False, **settings)
        return len(batch_sizes)

    monkeypatch.setattr(checkpoint, "MIN_SAVE_INTERVAL", 0)
    monkeypatch.setattr(replicated, "_fit_single_s_model", record_batch)
    monkeypatch.setattr(Result, "_evaluate_lazy_fields", raise_interruption)
    batch_count = count_batches(seed=1)
    assert batch_count >= 6
    assert count_batches(seed=2) == batch_count
    # Uncertainty repeats the one fit to the observed network at each cut-off.
    assert count_batches(seed=1) == len(settings.get("cutoffs", []))
    for name, expected in results[0].tables().items():
        pd.testing.assert_frame_equal(results[2].tables()[name], expected, check_exact=True)
