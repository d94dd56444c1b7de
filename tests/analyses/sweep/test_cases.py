"""Real tables, against the summaries of an independent float64 implementation."""

import shlex

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.cli import parsing

pytestmark = [pytest.mark.slow, pytest.mark.reference]

CASES = [
    *(f"cases/sweep_{name}" for name in ("or5", "or5_hwi", "wytham", "sarasota", "humpbacks_long")),
    *(f"feature_cases/noise_{name}" for name in ("paper_shrunk", "paper_sri", "sarasota_sri")),
]
KEY_COLUMNS = ["s", "rule", "cutoff"]


def run_case(case):
    path, *tokens = shlex.split((case / "arguments.txt").read_text())
    arguments = {name.lstrip("-"): value for name, value in zip(tokens[::2], tokens[1::2], strict=True)}
    read_options = {name: arguments.pop(name) for name in ("id", "group", "exclude") if name in arguments}
    return nb.sweep(
        nb.read_sightings(case / path, **read_options),
        **{name: value if value.isalpha() else parsing.parse_numbers(name, value) for name, value in arguments.items()},
        replicates=10_000 if "or5" in path else 2_000,
        progress=False,
    )


@pytest.mark.parametrize("name", CASES)
def test_summary_is_within_monte_carlo_error(shared_directory, name):
    result = run_case(shared_directory / name)
    expected = pd.read_csv(shared_directory / name / "expected/summary.csv", dtype={"s": float}).set_index(KEY_COLUMNS)
    actual = result.summary.set_index(KEY_COLUMNS).loc[expected.index]
    assert len(actual) == len(result.summary)
    error_scale = np.sqrt(1 / expected.pop("replicates") + 1 / actual["replicates"])
    for column, values in expected.items():
        # A count of learners varies less than a Poisson count would.
        variance = expected["events"].clip(20) if column in ("individuals", "events") else values * (1 - values)
        assert (abs(actual[column] - values) <= 4.5 * error_scale * np.sqrt(variance.clip(0.002))).all(), column


def test_beta_noise_gives_published_recommendation(shared_directory):
    best = run_case(shared_directory / "cases/sweep_or5").recommendation
    assert {(best.rule, best.cutoff), *best.close} <= {("drop", 2), ("drop", 3), ("drop", 4)}
    assert best.close
    assert set(best.unsafe["rule"]) == {"keep"}
    assert 6 in set(best.unsafe["cutoff"])
    assert not best.poor_coverage
