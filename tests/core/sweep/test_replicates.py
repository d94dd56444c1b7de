"""Each replicate of the sweep, against the NumPy reference on the same record and network."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.analyses.sweep.arrays import build_population
from jaxnbda.analyses.sweep.runner import MAIN_STREAM, SweepRunner
from jaxnbda.core.numerics import random
from jaxnbda.core.sweep.replicates import sample_rows, simulate_records
from jaxnbda.engine.random_keys import derive_random_key
from tests.support import sweep_reference as reference

REPLICATE_COUNT = 32
S_VALUES = [0, 8, 1e6]


@runtime.CompiledKernel
def sample_replicates(population, s, key, indices):
    keys = random.fold_in(key, indices)
    records = simulate_records(population, s, keys)
    return records, sample_rows(population.edge_distribution, keys, records.individuals)


def generate_replicates(design, s):
    """Yield each replicate's recorded order, and the fitted edge weights from those individuals to all."""
    key = derive_random_key(design.seed, MAIN_STREAM)
    records, sampled_rows = sample_replicates(build_population(design), np.float64(s), key, np.arange(REPLICATE_COUNT))
    x = design.sightings.together
    a, b = design.prior if design.index == "shrunk" else (0, 0)
    with np.errstate(invalid="ignore"):
        observed = ((x + a) / (x + design.sightings.apart + a + b)).astype(np.float32)
    np.fill_diagonal(observed, 0)
    for individuals, is_recorded, rows in zip(*records, sampled_rows, strict=True):
        fitted_rows = observed[individuals] if design.noise == "posterior" else rows[:, : len(x)]
        yield individuals[is_recorded], fitted_rows[is_recorded].astype(float)


def generate_reference_fits(design, s):
    counts = design.sighting_counts
    for order, rows in generate_replicates(design, s):
        for kept in ([], order):
            for cutoff in design.cutoffs:
                is_included = (counts >= cutoff) | np.isin(np.arange(len(counts)), kept)
                learner, mean, sizes = reference.compute_exposures(rows, order, len(design.demonstrators), is_included)
                totals = {"individuals": is_included.sum(), "events": len(learner), "asocial": -np.log(sizes).sum()}
                yield reference.fit_single_s(learner, mean) | totals


@pytest.mark.parametrize(
    ("overrides", "demonstrators"),
    [
        ({}, []),
        ({"index": "sri"}, []),
        ({"noise": "beta"}, []),
        ({"noise": "resample"}, []),
        ({}, [3, 11, 20]),
        ({"noise": "beta", "prior": "estimate"}, [3, 11, 20]),
        ({"detection": 0.5}, [3, 11, 20]),
        ({"detection": 0.1, "noise": "beta"}, [3, 11, 20]),
    ],
)
def test_every_fit_equals_reference(overrides, demonstrators):
    design = reference.build_design(reference.get_sightings(), **overrides)
    design = replace(design, demonstrators=np.array(demonstrators, int))
    raw = SweepRunner(design, REPLICATE_COUNT).list_fits(S_VALUES, REPLICATE_COUNT)
    expected = pd.DataFrame(fit for s in S_VALUES for fit in generate_reference_fits(design, s))
    np.testing.assert_array_equal(raw[["individuals", "events"]], expected[["individuals", "events"]])
    np.testing.assert_allclose(raw["asocial_loglik"], expected["asocial"], rtol=1e-12)
    # Exposures of the non-learners are summed in float32.
    np.testing.assert_allclose(raw["loglik"], expected["asocial"] + expected["log_ratio"], rtol=0, atol=1e-6)
    # If a likelihood is flat except for rounding, rounding determines its maximum.
    is_identified = (expected["log_ratio"] > 1e-6) | (expected["upper"] < np.inf)
    columns = ["estimate", "se"]
    np.testing.assert_allclose(raw[columns][is_identified], expected[columns][is_identified], rtol=1e-3)
    # Near s = 0, the error of a limit is about that of the log-likelihood.
    np.testing.assert_allclose(raw[["lower", "upper"]], expected[["lower", "upper"]], rtol=1e-4, atol=1e-6)
    assert {0, np.inf} < set(raw["estimate"])


@pytest.mark.parametrize("noise", ["posterior", "beta"])
def test_raw_fits_equal_public_fit(noise):
    result = reference.run_sweep(s=6, replicates=2, noise=noise, raw=True)
    counts = result.design.sighting_counts
    replicates = list(generate_replicates(result.design, 6))
    fits = result.raw.query("s == 6 and cutoff < 20").groupby(["replicate", "rule", "cutoff"], observed=True)
    assert len(fits) == 8
    for (replicate, rule, cutoff), row in fits:
        order, rows = replicates[replicate]
        network = np.zeros((len(counts), len(counts)))
        network[:, order] = rows.T
        kept = np.flatnonzero((counts >= cutoff) | (np.isin(np.arange(len(counts)), order) & (rule == "keep")))
        events = order[np.isin(order, kept)].tolist()
        fit = nb.fit(nb.Diffusion(events, network[np.ix_(kept, kept)], individuals=kept.tolist()), replicates=0)
        columns = ["estimate", "se", "lower", "upper"]
        np.testing.assert_allclose(row[columns], fit.parameters[columns], rtol=1e-3, atol=1e-6)
        columns = ["loglik", "asocial_loglik", "events"]
        np.testing.assert_allclose(row[columns], fit.fit[columns], atol=1e-5)


@pytest.mark.parametrize("delta_aicc", [2, 0])
def test_summary_equals_aggregated_raw_fits(delta_aicc):
    result = reference.run_sweep(s=[1, 8], replicates=301, raw=True, calibrate=True, delta_aicc=delta_aicc)
    summary = result.summary.set_index(["s", "rule", "cutoff"])
    raw = result.raw
    statistic = 2 * (raw["loglik"] - raw["asocial_loglik"])
    np.testing.assert_allclose(raw["p_value"], stats.chi2.sf(statistic, 1))
    defined = raw[raw["events"] > 2]
    np.testing.assert_allclose(defined["aicc"], 2 - 2 * defined["loglik"] + 4 / (defined["events"] - 2))
    assert len(summary) == 18
    assert summary["too_few_events"].max() > 0
    for cell, fits in raw.groupby(["s", "rule", "cutoff"], observed=True):
        has_enough_events = fits["events"] > 2
        aicc_difference = fits["asocial_aicc"] - fits["aicc"]
        social = has_enough_events & (aicc_difference >= delta_aicc)
        asocial = has_enough_events & (-aicc_difference >= delta_aicc)
        finite = fits["estimate"][(social | asocial) & (fits["estimate"] < np.inf)]
        row = summary.loc[cell].to_dict()
        assert row.pop("estimate_median") == pytest.approx(fits["estimate"].median(), rel=0.01)
        critical_value = row.pop("critical_value")
        expected = {
            "learners": 12,
            "replicates": len(fits),
            "individuals": fits["individuals"].mean(),
            "events": fits["events"].mean(),
            "social_wins": social.mean(),
            "social_wins_se": stats.sem(social, ddof=0),
            "asocial_wins": asocial.mean(),
            "too_few_events": (~has_enough_events).mean(),
            "social_wins_of_decided": social[social | asocial].mean(),
            "coverage": ((fits["lower"] <= cell[0]) & (cell[0] <= fits["upper"])).mean(),
            "overestimate": (fits["lower"] > cell[0]).mean(),
            "underestimate": (fits["upper"] < cell[0]).mean(),
            "estimate_infinite": (fits["estimate"] == np.inf).mean(),
            "estimate_mean": finite.mean(),
            "estimate_sd": finite.std(),
            "calibrated_wins": (has_enough_events & (statistic[fits.index] > critical_value)).mean(),
        }
        assert row == pytest.approx(expected, rel=1e-8, nan_ok=True), cell
