"""The registration and declared file names of every result class, and the methods that they share."""

import ast
import importlib
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda import report
from jaxnbda.analyses.check.result import NETWORK_FIGURES
from jaxnbda.analyses.result import Result
from tests.support.studies import make_random_network

COMMANDS = ("bootstrap", "check", "compare", "fit", "impute", "power", "simulate", "sweep", "uncertainty")
# Ids that HTML, a spreadsheet or matplotlib would interpret.
IDS = ["<script>alert(1)</script>", "=1+1", r"$\nonsense$", "@home", "007", "plain"]
PRINT_PICKLE_SCRIPT = """
import pickle, sys
print(pickle.load(sys.stdin.buffer))
assert "matplotlib" not in sys.modules
"""


@pytest.fixture(scope="module")
def result():
    table = pd.DataFrame({"id": IDS * 2, "group": list("aabbccdddeee")})
    return nb.check(nb.Sightings(table, id="id", group="group"))


def find_result_class(command):
    package = importlib.import_module(f"jaxnbda.analyses.{command}")
    (result_class,) = (cls for cls in Result.__subclasses__() if cls.__module__.startswith(f"{package.__name__}."))
    return result_class


def find_declared_names(command):
    """Return the literal names that the source of `command` gives to plots, and those that it gives to paper tables."""
    plot_names = []
    paper_names = []
    directory = Path(nb.__file__).parent / "analyses"
    paths = list((directory / command).glob("*.py"))
    if any("tabulate_rate_ratios(" in path.read_text(encoding="utf-8") for path in paths):
        paths.append(directory / "rate_ratios.py")
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Plot":
                plot_names += node.args[:1] or [keyword.value for keyword in node.keywords if keyword.arg == "name"]
            elif isinstance(node, ast.keyword) and node.arg == "paper_name":
                paper_names.append(node.value)
    return set(map(ast.unparse, plot_names)), set(map(ast.unparse, paper_names))


@pytest.mark.parametrize("command", COMMANDS)
def test_importing_command_package_registers_its_page(command):
    assert find_result_class(command) in report.build_page.registry


def test_unpickled_result_prints_in_new_process_without_matplotlib(result):
    process = subprocess.run(
        [sys.executable, "-c", PRINT_PICKLE_SCRIPT],
        input=pickle.dumps(result),
        capture_output=True,
        check=True,
        cwd=Path(nb.__file__).parents[1],
    )
    assert b"No problem was found." in process.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_declared_file_names_match_page(command):
    plot_names, paper_names = find_declared_names(command)
    if command == "fit":
        # The figure of a Profile is never saved.
        plot_names.remove("'profile'")
    if command == "check":
        # The next test checks the values of this variable.
        plot_names.remove("figure_name")
        plot_names.update(map(repr, NETWORK_FIGURES))
    result_class = find_result_class(command)
    assert plot_names == set(map(repr, result_class.FIGURES))
    assert paper_names == set(map(repr, result_class.PAPER_TABLES))


def test_check_draws_only_declared_network_figures():
    rng = np.random.default_rng(0)
    networks = {f"layer{index}": make_random_network(rng, IDS) for index in range(len(NETWORK_FIGURES) + 2)}
    plots = report.build_page(nb.check(nb.Diffusion(IDS[:4], networks))).plots
    assert tuple(plot.name for plot in plots) == NETWORK_FIGURES
    assert plots[-1].caption.endswith("The other 2 networks are not drawn.")


def test_save_writes_every_file_and_escapes_ids(result, tmp_path):
    # dict.items bypasses RcParams.__getitem__, which would resolve the backend.
    expected_rc_params = dict(dict.items(matplotlib.rcParams))
    result.save(tmp_path)
    assert dict(dict.items(matplotlib.rcParams)) == expected_rc_params

    record = json.loads((tmp_path / "run.json").read_text())
    assert record["format"] == 1
    assert record["command"] == "check"
    assert {*record["files"], "run.json"} == {path.name for path in tmp_path.iterdir()}
    assert set(record["files"]) <= set(report.list_file_names(result.TABLES, result.PAPER_TABLES, result.FIGURES))
    assert (tmp_path / "network.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "network.pdf").read_bytes().startswith(b"%PDF")
    assert "'=1+1," in (tmp_path / "checked_animals.csv").read_text()
    for html in ((tmp_path / "report.html").read_text(), result._repr_html_()):
        assert "<script" not in html
        assert "<td>&lt;script&gt;alert(1)&lt;/script&gt;</td>" in html
        assert "<td>007</td>" in html
        assert html.count("src=") == html.count('src="data:image/png') == 2


def test_notebook_html_truncates_long_table_and_names_its_file(result):
    html = replace(result, checked_animals=pd.concat([result.checked_animals] * 5))._repr_html_()
    assert html.count("<tr>") == 21
    assert "first 20 of 30 rows. All are saved in checked_animals.csv" in html


def test_plot_returns_figure_that_displays_and_saves(result, tmp_path):
    figure = result.plot("network")
    assert figure._repr_png_()[0].startswith(b"\x89PNG")
    figure.savefig(tmp_path / "figure.svg")
    assert "nonsense" in (tmp_path / "figure.svg").read_text()


@pytest.mark.parametrize(("name", "message"), [("netwrok", "Did you mean 'network'"), (0, "no figure 0, only")])
def test_plot_rejects_unknown_name(result, name, message):
    with pytest.raises(nb.InputError, match=message):
        result.plot(name)
