"""Conversion of the tables of STbayes."""

import numpy as np
import pytest

import jaxnbda as nb

INF = np.inf


@pytest.fixture
def stbayes_tables():
    return {
        "event_data": {"trial": [1, 1, 1, 2, 2], "id": list("abcab"), "time": [0, 4, 10, 7, 9], "t_end": 9},
        "networks": {
            "trial": [1, 1, 2],
            "time": [1, 2, 1],
            "focal": list("bca"),
            "other": list("abb"),
            "kin": [1, 2, 3],
        },
    }


def test_from_stbayes_converts_all_tables(stbayes_tables):
    keys = {"trial": [1] * 6 + [2] * 2, "id": list("aabbccab"), "time": [1, 2, 1, 2, 1, 2, 1, 1]}
    study = nb.from_stbayes(
        **stbayes_tables,
        network_type="directed",
        ILV_c={"id": list("cba"), "sex": list("MFF")},
        ILV_tv=keys | {"distance": range(8)},
        t_weights=keys | {"t_weight": range(10, 18)},
        ILVi=["sex"],
        ILVs=["distance"],
    )
    first, second = study.diffusions
    assert first.acquisition_time.tolist() == [-INF, 4, INF]
    assert second.acquisition_time.tolist() == [7, 9]
    assert first.end_time == 9
    assert [(after, dict(matrix.todok())) for after, matrix in first.networks["kin"]] == [
        (-INF, {(1, 0): 1}),
        (4, {(2, 1): 2}),
    ]
    rows = first.individuals
    assert (rows.after.tolist(), rows.weight.tolist()) == ([-INF, 4] * 3, list(range(10, 16)))
    assert (list(rows.covariates.sex), list(rows.covariates.distance)) == (list("FFFFMM"), list(range(6)))
    assert (study.model().asocial, study.model().social) == (("sex",), ("distance",))
    assert "1 demonstrator came from time 0 and 1 non-learner" in study.describe()
    assert nb.from_stbayes(**stbayes_tables).diffusions[1].networks["kin"][0][1].toarray().tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize(
    ("table", "change", "expected_text"),
    [
        ("networks", {"focal": ["b", "cc", "a"]}, "row 2, column 'focal': 'cc' is not in the event data"),
        ("networks", {"trial": 1, "time": [1, 2, 3]}, "high_res"),
        ("event_data", {"t_end": [9, 8, 9, 9, 9]}, "differs within its trial"),
        ("event_data", {"time": [0, -4, 10, 7, 9]}, "'-4' is not a time"),
    ],
)
def test_from_stbayes_locates_invalid_values(stbayes_tables, assert_input_error, table, change, expected_text):
    with assert_input_error(expected_text):
        nb.from_stbayes(**stbayes_tables | {table: stbayes_tables[table] | change})


def test_from_stbayes_high_res_rows_hold_for_one_time_unit(assert_input_error):
    events = {"id": list("abc"), "trial": 1, "time": [0, 3, 5], "t_end": 4}
    # No one is connected at times 1 and 4.
    networks = {"trial": 1, "time": [2, 3, 3], "focal": list("bbc"), "other": list("aab"), "kin": [1, 2, 5]}
    weights = {"trial": 1, "id": np.repeat(list("abc"), 4), "time": [1, 2, 3, 4] * 3, "t_weight": [1, 3, 4, 1] * 3}
    varying = {"trial": 1, "id": list("aabbcc"), "time": [1, 2] * 3, "age": [0, 0, 0, 0, 0, 1]}
    study = nb.from_stbayes(events, networks, t_weights=weights, ILV_tv=varying, ILVi=["age"], high_res=True)
    loglik = nb.log_likelihood(study)({"s:kin": 2, "asocial:age": np.log(6), "baseline:scale": 10})
    rates_of_b = [1, 1 + 2 * 1 * 3, 1 + 2 * 2 * 4]
    rates_of_c = [1, 1, 1, 6]
    assert float(loglik) == pytest.approx(np.log(rates_of_b[-1] / 10) - sum(rates_of_b + rates_of_c) / 10)
    with assert_input_error("no rows for time 3"):
        nb.from_stbayes(events, networks, t_weights=varying | {"t_weight": 1}, high_res=True)
