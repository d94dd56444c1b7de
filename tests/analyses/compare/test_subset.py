"""`subset` and `read_comparison`, against weights that are rescaled directly and against the smaller grid."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.analyses.compare.selection import select_models
from jaxnbda.cli import run_command
from jaxnbda.report.formatting import format_percent
from tests.support.report_text import get_report_text
from tests.support.studies import build_study, make_two_network_study

GRID = {"networks": [["a"], ["a|b"], ["a", "b"]], "covariates": ["age"], "forms": ["multiplicative", "unconstrained"]}


@pytest.fixture(scope="module")
def comparison():
    return nb.compare(build_study([make_two_network_study()]), **GRID, progress=False)


@pytest.fixture(scope="module")
def saved_directory(comparison, tmp_path_factory):
    directory = tmp_path_factory.mktemp("compare")
    comparison.save(directory)
    return directory


def assert_equal_tables(actual, expected, keys, **tolerances):
    sorted_tables = [table.sort_values(keys, ignore_index=True) for table in (actual, expected)]
    pd.testing.assert_frame_equal(*sorted_tables, check_dtype=False, check_like=True, **tolerances)


def test_subset_rescales_weights_and_averages(comparison):
    subset = comparison.subset(networks=[["b", "a"], "a"], forms="multiplicative", asocial=False)
    rows = comparison.models.query("networks in ['a', 'a+b'] and asocial == '' and social == ''")
    weight = (rows["weight"] / rows["weight"].sum()).to_numpy()
    assert len(rows) == 4
    assert subset.models["weight"].to_numpy() == pytest.approx(weight)
    assert subset.models["evidence_ratio"].to_numpy() == pytest.approx(weight[0] / weight)

    averaged = subset.averaged.set_index("parameter")
    mean = weight @ rows["multiplicative:age"].fillna(0)
    assert sorted(averaged.index) == ["multiplicative:age", "s:a", "s:b"]
    assert averaged.loc["s:b", "support"] == pytest.approx(weight[rows["networks"] == "a+b"].sum())
    age = averaged.loc["multiplicative:age"]
    assert age["estimate"] == pytest.approx(mean)
    actual_ratios = age[["rate_ratio", "rate_ratio_lower", "rate_ratio_upper"]].tolist()
    assert actual_ratios == pytest.approx(np.exp([mean, age["lower"], age["upper"]]))
    assert np.isnan(averaged.loc["s:a", "rate_ratio"])
    assert subset.support["ratio"].isna().all()
    assert "conditional on 4 of the 17 fitted models" in get_report_text(subset)


def test_total_weight_of_subset_is_summed_weight_in_fitted_set(comparison, saved_directory):
    rows = comparison.models.query("networks != '' and social == '' and multiplicative == ''")
    subset = comparison.subset(forms="additive", asocial=False)
    assert subset.total_weight == pytest.approx(rows["weight"].sum())
    assert f"Together they have {format_percent(rows['weight'].sum())}" in get_report_text(subset)
    nested = nb.read_comparison(saved_directory).subset(forms="additive", asocial=False).subset(networks="a")
    assert nested.total_weight == pytest.approx(rows.query("networks == 'a'")["weight"].sum())


def test_evidence_ratio_of_hypothesis_is_best_support_over_its_own(comparison):
    weights = comparison.models.replace({"networks": {"": "asocial"}}).groupby("networks")["weight"].sum()
    ratios = comparison.support.set_index(["kind", "name"]).sort_index()["evidence_ratio"]
    assert ratios["networks"].to_dict() == pytest.approx((weights.max() / weights).to_dict())
    assert ratios["network"].isna().all()


def test_network_average_includes_shared_s(comparison, saved_directory):
    models = comparison.models
    weight = models["weight"].to_numpy()
    value = models["s:b"].fillna(models["s:a|b"]).fillna(0)
    has_network = models["networks"].str.contains("b")
    standard_error = models["se:s:b"].fillna(models["se:s:a|b"]).where(has_network, 0)
    has_se = standard_error.notna()
    mean = weight @ value
    variance = np.average((standard_error**2 + (value - mean) ** 2)[has_se], weights=weight[has_se])
    for result in (comparison, nb.read_comparison(saved_directory)):
        row = result.averaged_networks.set_index("network").loc["b"]
        assert row[["support", "estimate", "se"]].tolist() == pytest.approx([weight @ has_network, mean, variance**0.5])
    assert comparison.subset(networks=["a", "a+b"]).averaged_networks is None


@pytest.mark.parametrize("form", ["additive", "multiplicative", "unconstrained"])
def test_subset_of_form_has_the_models_of_that_grid(comparison, form):
    expected = comparison.study.models(**(GRID | {"forms": [form]}))
    assert set(comparison.subset(forms=[form]).specifications) == set(expected)


def test_selection_of_transmission_has_the_models_of_that_grid():
    study = build_study([make_two_network_study()])
    models = study.models(**GRID, transmissions=["simple", "frequency"])
    indices = select_models(models, {"transmissions": ["frequency"], "asocial": True})
    assert {models[index] for index in indices} == set(study.models(**GRID, transmissions=["frequency"]))


def test_saved_subset_equals_subset_in_memory(comparison, saved_directory, tmp_path):
    arguments = ["subset", str(saved_directory), "--networks", "b|a", "--forms", "additive", "--out", str(tmp_path)]
    assert run_command(arguments) == 0
    actual = nb.read_comparison(tmp_path)
    expected = comparison.subset(networks=["a|b"], forms=["additive"])
    assert len(actual.models) == 4
    assert_equal_tables(actual.models, expected.models, ["aicc"])
    assert_equal_tables(actual.support, expected.support, ["kind", "name"])
    assert_equal_tables(actual.lower_limits, expected.lower_limits, ["model"], rtol=1e-3)
    assert_equal_tables(actual.social_share, expected.social_share, ["parameter"], rtol=1e-3)
    columns = ["parameter", "support", "estimate", "median", "se", "rate_ratio"]
    assert_equal_tables(actual.averaged[columns], expected.averaged[columns], ["parameter"])
    # A result of one command never replaces that of another, so a subset cannot overwrite its full comparison.
    assert json.loads((tmp_path / "run.json").read_bytes())["command"] == "subset"


@pytest.mark.parametrize(
    ("criteria", "phrase"),
    [
        ({"networks": [["b"]]}, "no hypothesis 'b'"),
        ({"forms": ["additiv"]}, "Did you mean 'additive'?"),
        ({"forms": []}, "forms is empty"),
        ({"baselines": ["gamma"]}, "no model of the comparison has a baseline"),
        ({"networks": [[]], "asocial": False}, "no model of the comparison has networks"),
        ({"asocial": ["age"]}, "asocial must be true or false"),
    ],
)
def test_subset_rejects_invalid_criteria(comparison, assert_input_error, criteria, phrase):
    with assert_input_error(phrase):
        comparison.subset(**criteria)


def test_read_comparison_rejects_other_directories(saved_directory, tmp_path, assert_input_error):
    with assert_input_error("no saved result"):
        nb.read_comparison(tmp_path)
    (tmp_path / "run.json").write_bytes((saved_directory / "run.json").read_bytes())
    (tmp_path / "models.csv").write_text("networks\na\n")
    with assert_input_error("models.csv was modified"):
        nb.read_comparison(tmp_path)
