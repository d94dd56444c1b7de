"""The commands sweep, check, init and convert, and the reporting of errors."""

import json
import shlex
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.studies import quote_path
from tests.support import R_INPUT_DIRECTORY

OBJECTS = R_INPUT_DIRECTORY / "objects.RData"
SWEEP_OPTIONS = "--learners 20 --s 8 --cutoffs 1,2,4,8 --replicates 200 --no-progress"
STUDY = """
[[diffusion]]
name = "bay"
events = "events.csv"
networks = { social = { sightings = "sightings.csv" } }
"""


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    sightings = nb.example_sightings()
    sightings.to_csv(tmp_path / "sightings.csv", index=False)
    pd.DataFrame({"id": sightings.columns[:20], "order": range(1, 21)}).to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)


@pytest.mark.slow
def test_sweep_writes_table_of_python_api_for_every_input_form(run_line):
    sightings = nb.read_sightings("sightings.csv")
    expected = nb.sweep(
        sightings, learners=20, s=8, cutoffs=[1, 2, 4, 8], replicates=200, seed=3, progress=False
    ).summary
    for name, counts in (("x.csv", sightings.together + np.diag(sightings.counts)), ("y.csv", sightings.apart)):
        pd.DataFrame(counts).set_axis(sightings.ids).set_axis(sightings.ids, axis=1).to_csv(name)

    for source in ("sightings.csv", "study.toml", "--together x.csv --apart y.csv"):
        status, stdout, errors = run_line(f"sweep {source} {SWEEP_OPTIONS} --seed 3 --out results")
        assert (status, errors) == (0, [])
        assert stdout.index("How many sightings") < stdout.index("60 animals")
        summary = pd.read_csv("results/summary.csv")
        pd.testing.assert_frame_equal(summary, expected, rtol=1e-12, check_dtype=False)
    record = json.loads(Path("results/run.json").read_text())
    assert (record["seed"], record["settings"]["s"], set(record["inputs"])) == (3, [0, 8], {"x.csv", "y.csv"})


def test_sweep_passes_detection_and_learner_range(run_line, monkeypatch):
    calls = []
    monkeypatch.setattr(nb, "sweep", lambda source, **keywords: calls.append(keywords))
    monkeypatch.setattr(output, "print_result", lambda *arguments: None)
    assert run_line("sweep sightings.csv --learners 10:30:10 --detection 0.5").status == 0
    assert [(call["learners"], call["detection"], call["noise"]) for call in calls] == [
        ([10, 20, 30], 0.5, "posterior")
    ]


@pytest.mark.parametrize(
    ("line", "expected_status", "expected_text"),
    [
        ("sweep sightings.csv --learners 61 --s 8", 1, "learners=61 exceeds the 60 animals"),
        ("sweep sightings.csv --learners 20 --s -1", 1, "s must be 0 or more, not -1"),
        ("sweep sightings.csv --learners 20 --s 8 --cutoffs 999", 1, "999 excludes every animal"),
        ("sweep missing.csv --learners 2 --s 8", 1, "missing.csv"),
        ("sweep sightings.csv --s 8", 1, "--learners"),
        ("sweep sightings.csv --learners many", 1, "--learners"),
        ("sweep sightings.csv --lerners 2", 2, "--lerners"),
        ("sweep sightings.csv --learners 20 --s two", 1, "not 'two'"),
        ("sweep sightings.csv --learners 20 --s nan", 1, "finite"),
        ("sweep sightings.csv --learners 20 --s 1:1e12", 1, "fewer than 10,000 steps"),
        ("sweep sightings.csv --learners 20 --prior estimat", 1, "Did you mean 'estimate'"),
        ("sweep sightings.csv --learners 20 --s 0:8:log4", 1, "needs 0 < FROM < TO"),
        ("sweep sightings.csv --learners 20 --s 1:8:log1", 1, "integer count from 2"),
        ("sweep sightings.csv --learners 20 --s 1:8:log2.5", 1, "integer count from 2"),
        ("sweep sightings.csv --learners 20 --s 1:8:log", 1, "such as 0.5:64:log8"),
        ("sweep sightings.csv --learners 20 --s 1:inf:log3", 1, "--s"),
        ("sweep sightings.csv --learners 10,2.5", 1, "learners must be an integer"),
        ("sweep sightings.csv --learners 20 --detection 50", 1, "detection must be at most 1"),
        ("sweep sightings.csv --learners 20 --raw", 1, "--raw needs --out"),
        ("sweep sightings.csv --learners 20 --out events.csv", 1, "events.csv"),
        ("sweep study.toml --transpose", 1, "--transpose does not apply to a study"),
        ("sweep --together sightings.csv", 1, "both --together and --apart"),
        ("init", 1, "nothing is overwritten"),
        ("convert events.csv --out new", 1, "events.csv"),
        ("convert a.rds --directed --out new", 1, "Give either"),
        ("swep", 2, "swep"),
        ("--processes 2 sweep sightings.csv", 1, "Add --distributed"),
        ("sweep sightings.csv --replicates many", 2, "--replicates"),
    ],
)
def test_invalid_arguments_give_one_error_line(run_line, line, expected_status, expected_text):
    status, _, errors = run_line(line)
    assert (status, len(errors)) == (expected_status, 1)
    assert expected_text in errors[0]


@pytest.mark.parametrize(
    ("table", "expected_text"),
    [("A,B,C\n1,0,1\n0,2,1\n1,1,0\n", "'B'"), ("A,B,A\n1,0,1\n0,1,1\n", "'A'"), ("", "empty")],
)
def test_invalid_sightings_give_one_error_line(run_line, table, expected_text):
    Path("bad.csv").write_text(table)
    status, _, errors = run_line("sweep bad.csv --learners 2 --s 8")
    assert (status, len(errors)) == (1, 1)
    assert expected_text in errors[0]


def test_memory_error_gives_one_error_line(run_line, monkeypatch):
    def raise_memory_error(*arguments, **keywords):
        raise MemoryError

    monkeypatch.setattr(options, "read_source", raise_memory_error)
    status, _, (line,) = run_line("sweep sightings.csv")
    assert status == 1
    assert "not enough memory" in line


def test_check_lists_every_invalid_cell(run_line):
    Path("bad.csv").write_text("A,B,C\n1,0,1\n0,2,1\n1,1,7\n")
    status, _, (first, second) = run_line("check bad.csv")
    assert status == 1
    assert "'B'" in first
    assert "'C'" in second


def test_check_reports_problems_in_model_and_comparison(run_line):
    Path("study.toml").write_text(STUDY + '[model]\nnetworks = ["socail"]\n[compare]\ncovariates = ["age"]\n')
    status, _, errors = run_line("check study.toml")
    assert status == 1
    assert any("socail" in line for line in errors)
    assert any("'age'" in line for line in errors)


def test_check_saves_figures_and_roles(run_line):
    status, stdout, _ = run_line("check study.toml --out checked")
    assert status == 0
    assert "60 animals, 20 events" in stdout
    assert {path.stem for path in Path("checked").glob("*.png")} == {"network", "sighting_counts"}
    assert pd.read_csv("checked/checked_animals.csv")["role"].value_counts().to_dict() == {"naive": 40, "learner": 20}


def test_exclude_accepts_lists_and_repetition(run_line):
    assert "57 animals" in run_line("check sightings.csv --exclude A01,A02 --exclude A03").output


@pytest.mark.slow
def test_init_suggests_commands_that_run(run_line):
    status, stdout, _ = run_line("init example")
    check, sweep, fit, compare = stdout.partition(" After a fit")[0].split(" jaxnbda ")[1:]
    assert status == 0
    assert "No problem was found" in run_line(check).output
    assert "Recommended" in run_line(f"{sweep} --s 20 --cutoffs 1,4 --replicates 1000").output
    assert "There is evidence of social transmission" in run_line(f"{fit} --no-limits").output
    assert "has the most support" in run_line(f"{compare} --no-limits").output


def test_convert_passes_stbayes_tables_and_terms(run_line):
    Path("e.csv").write_text("id,trial,time,t_end\nA,1,0,9\nB,1,2,9\nC,1,5,9\nD,1,10,9\n")
    Path("n.csv").write_text("trial,focal,other,kin\n1,B,A,1\n1,C,B,0.5\n")
    Path("c.csv").write_text("id,age\nA,1\nB,2\nC,4\nD,3\n")
    status, stdout, _ = run_line(
        "convert --event-data e.csv --networks n.csv --directed --ilv-c c.csv --social age --out new"
    )
    assert status == 0
    assert "4 animals, 2 events by time, 1 demonstrator" in stdout
    study = nb.read_study("new/study.toml")
    assert study.model_settings["social"] == ["age"]
    assert study.diffusions[0].networks["kin"][0][1].nnz == 2


def test_convert_reports_every_problem_of_unfittable_study(run_line):
    status, stdout, errors = run_line(shlex.join(["convert", f"{OBJECTS}#other/missing_covariate", "--out", "new"]))
    assert status == 1
    assert any("'4' has no value" in line for line in errors)
    assert "cannot be fitted yet" in errors[-1]
    assert "Next, try" not in stdout


def test_convert_lists_problems_without_advising_check(run_line):
    sources = [str(R_INPUT_DIRECTORY / name) for name in ("raft.rds", "constrained.rds")]
    status, _, errors = run_line(shlex.join(["convert", *sources, "--out", "new"]))
    assert status == 1
    assert ["raft.rds" in line for line in errors] == [True, False]
    assert not Path("new").exists()


def test_quote_path_suits_cmd_and_posix_shells():
    assert quote_path(PureWindowsPath(r"C:\field\study.toml")) == "C:/field/study.toml"
    assert quote_path(PureWindowsPath(r"my birds\Zoë's & co")) == '"my birds/Zoë\'s & co"'
    assert shlex.split(quote_path(PurePosixPath('a "b"'))) == ['a "b"']
