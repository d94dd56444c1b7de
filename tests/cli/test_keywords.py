"""Agreement between the options of each command and the keywords of its Python function."""

import inspect

import pytest
import typer.main

import jaxnbda as nb
from jaxnbda.cli import output
from jaxnbda.cli.commands import app
from jaxnbda.specification.model import MODEL_KEYS

MODEL_COMMANDS = ("fit", "impute", "sample", "compare", "uncertainty", "simulate", "bootstrap", "power")


def get_option_names(command):
    return {parameter.name for parameter in typer.main.get_command(app).commands[command].params}


def get_keyword_defaults(function):
    """Return the default of each named parameter after the first. A required one has `Parameter.empty`."""
    _, *parameters = inspect.signature(function).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}


@pytest.mark.parametrize("command", ["sweep", *MODEL_COMMANDS])
def test_command_has_option_for_every_keyword(command):
    assert set(get_keyword_defaults(getattr(nb, command))) - get_option_names(command) == set()


@pytest.mark.parametrize("command", MODEL_COMMANDS)
def test_command_has_option_for_every_model_key(command):
    expected_missing = {"asocial", "social", "multiplicative"} if command == "compare" else set()
    assert set(MODEL_KEYS) - get_option_names(command) == expected_missing


@pytest.mark.parametrize("command", ["sweep", *MODEL_COMMANDS])
def test_command_without_options_passes_defaults_of_its_function(command, run_line, monkeypatch):
    expected = get_keyword_defaults(getattr(nb, command))
    expected.pop("starts", None)  # It is passed only if given.
    if command == "simulate":
        expected["parameters"] = {}  # It has no default.
    if command == "compare":
        expected |= dict.fromkeys(["networks", "covariates", "forms", "baselines", "transmissions", "models"])

    calls = []
    monkeypatch.setattr(nb, command, lambda source, **keywords: calls.append(keywords))
    monkeypatch.setattr(output, "print_result", lambda result, output_directory: None)
    nb.write_template(".")
    assert run_line(f"{command} study.toml").status == 0
    assert calls == [expected]
