"""`fit_batch`: each of its fits equals that of `fit`, and together they recover the true parameters."""

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import build_study, make_population, make_random_network, make_two_network_study

SINGLE_S_MODEL = {"networks": ["a"]}
GENERAL_MODEL = {"networks": ["a", "b"], "multiplicative": ["age"]}
VALUE_COLUMNS = ["estimate", "se", "lower", "upper"]

with_each_fitting_path = pytest.mark.parametrize("model", [SINGLE_S_MODEL, GENERAL_MODEL], ids=["single_s", "general"])


def assert_rows_match_fit(rows, fit):
    np.testing.assert_allclose(rows[VALUE_COLUMNS], fit.parameters[VALUE_COLUMNS], rtol=1e-3, atol=1e-6)
    for column in ("loglik", "asocial_loglik", "events"):
        np.testing.assert_allclose(rows[column], fit.fit[column].item(), atol=1e-5)


def make_order_table(orders):
    return pd.DataFrame({"id": [f"n{index}" for index in range(len(orders))], "order": orders})


@with_each_fitting_path
def test_fit_batch_matches_fit_for_each_simulated_replicate(model):
    parameters = {f"s:{name}": 1 for name in model["networks"]}
    replicates = nb.simulate(build_study([make_two_network_study()], model), parameters, replicates=10)
    table = nb.fit_batch(replicates, limits=True, progress=False)
    for index, rows in table.groupby("replicate"):
        fit = nb.fit(replicates[index], replicates=0)
        assert_rows_match_fit(rows, fit)
        assert rows["status"].tolist() == fit.parameters["status"].tolist()
        np.testing.assert_allclose(rows["p_value"], fit.p_value, atol=1e-3)
    from_orders = nb.fit_batch(replicates.study, orders=replicates.events, limits=True, progress=False)
    pd.testing.assert_frame_equal(from_orders, table)


@with_each_fitting_path
def test_fit_batch_isolates_invalid_orders_and_networks(model):
    rng = np.random.default_rng(1)
    tables = make_two_network_study()
    ids = tables["individuals"]["id"].tolist()
    orders = [list(rng.permutation(ids)[:length]) for length in (24, 9, 17, 3, 3, 3, 0)]
    orders[3][1] = "nobody"
    orders[4][2] = orders[4][0]
    draws = np.array([make_random_network(rng, ids) for _ in orders])
    draws[5, 0, 1] = np.nan
    study = build_study([tables], model)
    table = nb.fit_batch(study, orders=orders, networks={"a": draws}, limits=True, progress=False)

    for index in range(3):
        events = pd.DataFrame({"id": orders[index], "order": np.arange(len(orders[index])) + 1})
        networks = tables["networks"] | {"a": pd.DataFrame(draws[index], ids, ids)}
        replicate = build_study([tables | {"events": events, "networks": networks}], model)
        assert_rows_match_fit(table[table["replicate"] == index], nb.fit(replicate, replicates=0))
    invalid_rows = table[table["replicate"] >= 3]
    assert set(invalid_rows["status"]) == {"failed"}
    assert invalid_rows[[*VALUE_COLUMNS, "loglik"]].isna().all(axis=None)
    assert invalid_rows["problem"].unique().tolist() == [
        "'nobody' is no individual of the study.",
        f"'{orders[4][0]}' learns twice.",
        "'a' has a negative or missing weight.",
        "It has no events.",
    ]


def test_fit_batch_isolates_an_oversized_unordered_tie():
    tables = make_two_network_study()
    model = {"networks": ["a"], "fixed": {"s:a": 2.0}, "ties": "unordered"}
    events = {
        "oversized": make_order_table([1] * 25),
        "tied": make_order_table([1, 2, 2, 2, 3, 4, 4]),
        "untied": make_order_table([1, 2, 3]),
    }
    orders = pd.concat(events, names=["replicate"]).reset_index(level=0)
    table = nb.fit_batch(build_study([tables], model), orders=orders, progress=False).set_index("replicate")
    assert table["problem"]["oversized"] == "It has an unordered tie of more than 12 events."
    for name in ("tied", "untied"):
        reference = ReferenceLikelihood([tables | {"events": events[name]}], model)
        assert table["loglik"][name] == pytest.approx(reference({}))


def test_fit_batch_requires_times_if_a_network_changes_by_time():
    tables = make_two_network_study()
    tables["networks"]["a"].append(tables["networks"]["b"][0] | {"after": 10})
    with pytest.raises(nb.InputError, match="change by time, so orders needs a column 'time'"):
        nb.fit_batch(build_study([tables]), orders=[["n1", "n2"]], progress=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "orders= or networks="),
        ({"orders": ["n1", "n2"]}, "a list of ids for each replicate"),
        ({"orders": 5}, "a list of ids for each replicate"),
        ({"orders": [[]]}, "has no events"),
        ({"networks": np.ones((2, 30, 30))}, "Say which network"),
        ({"networks": {"a": np.ones((2, 3, 3))}}, r"\(draws, 30, 30\)"),
        ({"networks": {"a": "missing.npy"}}, "missing.npy cannot be read"),
        ({"networks": {"a": np.ones((2, 30, 30))}, "orders": [["n1"]]}, "same number of replicates, not 1 and 2"),
    ],
)
def test_fit_batch_rejects_invalid_arguments(arguments, message):
    with pytest.raises(nb.InputError, match=message):
        nb.fit_batch(build_study([make_two_network_study()]), progress=False, **arguments)


@pytest.mark.parametrize(
    ("model", "true_values"),
    [
        ({}, {"s:a": 3}),
        pytest.param(
            {"method": "tada", "baseline": "weibull", "multiplicative": ["sex"]},
            {"s:a": 3, "multiplicative:sex[M]": 0.7, "baseline:scale": 50, "baseline:shape": 1.4},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_fit_batch_recovers_parameters_with_nominal_coverage(model, true_values):
    replicate_count = 256
    study = build_study([make_population(0, 120, density=0.03)], SINGLE_S_MODEL | model)
    replicates = nb.simulate(study, true_values, replicates=replicate_count, learners=90)
    table = nb.fit_batch(replicates, limits=True, starts=0, progress=False)
    for name, rows in table.groupby("parameter"):
        true_value = true_values[name]
        assert abs(rows["estimate"].median() - true_value) < 0.3 * rows["se"].median()
        coverage = ((rows["lower"] < true_value) & (true_value < rows["upper"])).mean()
        assert coverage == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / replicate_count))


@pytest.mark.parametrize("replicate_count", [33, 40])
def test_array_of_orders_gives_the_fits_of_its_rows_as_lists(replicate_count):
    """The last batch is partly filled. The ids have different lengths, and share prefixes."""
    tables = make_two_network_study()
    study = build_study([tables], GENERAL_MODEL)
    ids = tables["individuals"]["id"].to_numpy(str)
    orders = np.random.default_rng(0).permuted(np.tile(ids, (replicate_count, 1)), axis=1)[:, :24]
    actual = nb.fit_batch(study, orders=orders, progress=False)
    expected = nb.fit_batch(study, orders=orders[::-1].tolist(), progress=False)
    expected = expected.assign(replicate=replicate_count - 1 - expected["replicate"])
    pd.testing.assert_frame_equal(actual, expected.sort_values("replicate", kind="stable", ignore_index=True))
