"""The commands that fit or simulate a study's model, with their reports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.report.formatting import format_p_value


@pytest.fixture
def run_on_example(run_line):
    """Return a function that runs a command on the example study, and saves its result in out/."""
    nb.write_template(".")
    return lambda line: run_line(f"{line} study.toml --out out")


def read_saved_table(name):
    return pd.read_csv(f"out/{name}.csv")


def test_fit_passes_model_and_contrasts(run_on_example):
    line = "fit --networks association,grooming --multiplicative= --asocial sex,age --fixed asocial:age=0.1"
    status, stdout, errors = run_on_example(
        f"{line} --reference sex=M --level 0.9 --difference association,grooming --replicates 0"
        """ --against 'fixed={"s:grooming"=0}'"""
    )
    model = {"networks": ["association", "grooming"], "multiplicative": [], "asocial": ["sex", "age"], "level": 0.9}
    expected = nb.fit("study.toml", **model, fixed={"asocial:age": 0.1}, reference={"sex": "M"}, replicates=0)
    assert (status, errors) == (0, [])
    pd.testing.assert_frame_equal(read_saved_table("parameters"), expected.parameters, check_dtype=False)
    assert read_saved_table("contrasts")["contrast"].tolist() == ["s:association - s:grooming"]
    assert read_saved_table("tests")[["against", "df"]].to_numpy().tolist() == [["fixed = {'s:grooming': 0}", 1]]
    assert "90% confidence interval" in stdout
    assert "Likelihood-ratio tests against nested models" in stdout


@pytest.mark.parametrize(
    "line", ["--networks association --covariates sex --forms multiplicative", """--models 'multiplicative=["sex"]'"""]
)
def test_compare_accepts_grid_or_listed_models(run_on_example, line):
    status, stdout, _ = run_on_example(f"compare {line} --no-limits")
    models = pd.read_csv("out/models.csv", keep_default_na=False)
    expected = {"association": 4, "association+grooming": 2}[models["networks"].max()]
    assert (status, len(models)) == (0, expected)
    assert set(models["multiplicative"]) == {"", "sex"}
    assert "Upper" not in stdout


def test_simulate_writes_events_of_python_api(run_on_example):
    stdout = run_on_example("simulate --parameters s:association=4 --learners example=7 --replicates 5 --seed 2").output
    expected = nb.simulate("study.toml", {"s:association": 4}, learners=7, replicates=5, seed=2)
    assert read_saved_table("events")["id"].tolist() == expected.events["id"].tolist()
    assert "5 replicates of the study, with 35 events" in stdout


def test_bootstrap_reports_both_p_values_and_coverage(run_on_example):
    stdout = run_on_example("bootstrap --replicates 20 --no-progress").output
    test = read_saved_table("test").iloc[0]
    coverage = read_saved_table("coverage").iloc[0]
    assert f"the bootstrap gives {format_p_value(test['bootstrap_p_value'])}" in stdout
    assert f"the chi-squared test p = {test['p_value']:.2g}" in stdout
    assert f"{coverage['coverage']:.1%} for s:association" in stdout
    assert "Warning: The bootstrap p-value is within Monte Carlo error of 0.05" in stdout
    assert "Coverage is the proportion" in Path("out/report.html").read_text()


def test_bootstrap_without_coverage_reports_only_the_test(run_on_example):
    stdout = run_on_example("bootstrap --replicates 20 --no-coverage --no-progress").output
    assert f"the bootstrap gives {format_p_value(read_saved_table('test')['bootstrap_p_value'].item())}" in stdout
    assert read_saved_table("coverage").empty
    assert "Coverage is the proportion" not in Path("out/report.html").read_text()


def test_power_reports_detectable_size_by_learner_count(run_on_example):
    stdout = run_on_example("power --s 0.5,200 --learners 2,25 --replicates 20 --no-progress").output
    settings = json.loads(Path("out/run.json").read_text())["settings"]
    assert (settings["sizes"], settings["learners"]) == ([0, 0.5, 200], [2, 25])
    smallest = read_saved_table("detectable")["smallest_size"][1]
    assert f"With 25 learners, the weakest s detected with 80% power is about {smallest:.0f}." in stdout
    assert "stopped after 2 and 25 learners" in Path("out/report.html").read_text()


def test_uncertainty_reads_draws_from_directory_and_names_invalid_one(run_on_example):
    sightings = nb.read_sightings("sightings.csv")
    Path("draws").mkdir()
    for name, factor in (("a", 1), ("b", 2), ("c", -1)):
        pd.DataFrame(factor * sightings.compute_association(), sightings.ids, sightings.ids).to_csv(f"draws/{name}.csv")
    stdout = run_on_example(
        "uncertainty --own-draws grooming=draws --networks grooming --cutoffs 1 --no-progress"
    ).output
    s = nb.fit("study.toml").estimates["s:association"]
    np.testing.assert_allclose(
        read_saved_table("draws").query("parameter == 's:grooming'")["estimate"], [s, s / 2, np.nan], 1e-4
    )
    assert "since the fit failed: 1 fit" in stdout
    assert "c.csv" in stdout.partition("The first, of draw 2:")[2]
    assert "It does not correct the bias" in stdout


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("fit --fixed s:association", "--fixed takes name=value"),
        ("fit --fixed s:association=1 --fixed s:association=2", "each name once"),
        ("fit --fixed s:association=high", "--fixed needs a number, not 'high'"),
        ("fit --networks asociation", "Did you mean 'association'?"),
        ("fit --ratio association", "--ratio takes two networks"),
        ("compare --models networks", "--models takes keys of [model]"),
        ("simulate", "Give a value of 's:association'"),
        ("simulate --parameters s:association=1 --end-time soon", "--end-time needs a number"),
        ("uncertainty --own-draws association=missing.npy", "missing.npy"),
    ],
)
def test_invalid_model_options_give_one_error_line(run_on_example, line, expected_text):
    status, _, (error,) = run_on_example(line)
    assert status == 1
    assert expected_text in error
