"""Reference cases, whose expected values come from R's NBDA and from separate implementations.

tests/engine/test_attribution.py compares the shares of `feature_cases/share_*` at a stricter tolerance.
"""

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb

pytestmark = [pytest.mark.slow, pytest.mark.reference]

FIT_CASES = [
    "cases/oada_plain",
    "cases/oada_presence",
    "cases/oada_dynamic_network",
    "cases/oada_stratified",
    "cases/oada_transmits_after",
    "cases/oada_additive_unbounded",
    "cases/oada_two_networks_boundary",
    "cases/oada_ties_unordered",
    "cases/tada_constant",
    "cases/discrete_constant",
    "cases/hard_bimodal",
    "cases/hard_s_zero",
    "cases/hard_s_infinite",
    "cases/hard_tie_of_25",
    "cases/hard_uncentred_mass",
    "cases/hard_tada_epoch_seconds",
    "feature_cases/share_additive_female",
    "feature_cases/share_additive_male",
    "feature_cases/share_two_networks",
    "feature_cases/shrunk_index",
]
COMPARE_CASES = ["cases/compare_small_group", pytest.param("cases/compare_unconstrained", marks=pytest.mark.slow)]

# The columns that identify a row, for the tables in which that is not "parameter".
KEY_COLUMNS = {
    "fit": [],
    "models": ["networks", "asocial", "social", "multiplicative", "baseline"],
    "support": ["kind", "name"],
}
# Each tolerance is (relative, absolute). That of a column overrides that of its table.
COLUMN_TOLERANCES = {
    "loglik": (0, 1e-3),
    "asocial_loglik": (0, 1e-3),
    "aicc": (0, 2e-3),
    "asocial_aicc": (0, 2e-3),
    "delta_aicc": (0, 4e-3),
    "se": (1e-2, 0),
    "parameters": (3e-3, 0),
    "support": (5e-3, 1e-5),
    "models": (5e-3, 1e-5),
}
TABLE_TOLERANCES = {
    "fit": (5e-3, 0),
    "parameters": (3e-3, 0),
    "social_share": (0, 2e-3),
    "averaged": (5e-3, 1e-6),
    "support": (5e-3, 1e-5),
    "models": (5e-3, 1e-5),
}
ROUNDING_TOLERANCE = 1e-12


def align_rows(actual, expected, key_columns):
    """Return both tables with the rows of `expected`, matched by `key_columns`."""
    if not key_columns:
        return actual, expected
    keys = {column: expected[column].astype(object).where(expected[column].notna(), "") for column in key_columns}
    expected = expected.assign(**keys).set_index(key_columns)
    return actual.set_index(key_columns).loc[expected.index], expected


def assert_tables_match(result, case_directory):
    """Compare `result` with every cell that is not empty in the case's expected tables."""
    paths = list((case_directory / "expected").glob("*.csv"))
    assert paths
    for path in paths:
        name = path.stem
        actual, expected = align_rows(getattr(result, name), pd.read_csv(path), KEY_COLUMNS.get(name, ["parameter"]))
        for column, values in expected.items():
            rtol, atol = COLUMN_TOLERANCES.get(column) or TABLE_TOLERANCES[name]
            has_value = values.notna().to_numpy()
            np.testing.assert_allclose(
                actual[column][has_value],
                values[has_value],
                rtol,
                atol + ROUNDING_TOLERANCE,
                err_msg=f"{name}.{column}",
            )


@pytest.mark.parametrize("case", FIT_CASES)
def test_fit_matches_the_reference_case(shared_directory, case):
    result = nb.fit(shared_directory / case / "study.toml", replicates=0, progress=False)
    assert_tables_match(result, shared_directory / case)


@pytest.mark.parametrize("case", COMPARE_CASES)
def test_compare_matches_the_reference_case(shared_directory, case):
    result = nb.compare(shared_directory / case / "study.toml", progress=False)
    assert_tables_match(result, shared_directory / case)
