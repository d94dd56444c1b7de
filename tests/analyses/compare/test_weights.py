"""The key `weights` of [model] and [compare], against the reference likelihood of weighted diffusions."""

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda.cli import run_command
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.report_text import get_report_text
from tests.support.studies import build_study, make_two_network_study

TABLES = make_two_network_study()
WEIGHTED_TABLES = TABLES | {"weights": "solves"}
MODEL = {"networks": ["a|b"]}


def maximise_reference(tables):
    loglik, values = ReferenceLikelihood([tables], MODEL).maximise({"s:a|b": 1})
    return [loglik, values["s:a|b"]]


@pytest.mark.parametrize(
    ("tables", "weights", "expected_tables"), [(TABLES, "solves", WEIGHTED_TABLES), (WEIGHTED_TABLES, "none", TABLES)]
)
def test_model_weights_replace_those_of_the_diffusion(tables, weights, expected_tables):
    values = {"s:a": 2.0, "s:b": 0.5, "multiplicative:age": 0.3}
    model = {"networks": ["a", "b"], "multiplicative": ["age"]}
    actual = nb.log_likelihood(build_study([tables], model), weights=weights)(values)
    assert actual == pytest.approx(ReferenceLikelihood([expected_tables], model)(values))


def test_comparison_has_an_s_for_each_choice_of_weights(tmp_path):
    study_file = nb.write_study(build_study([WEIGHTED_TABLES]), tmp_path / "study")
    options = ["--networks", "a|b", "--weights", "none,solves", "--no-limits", "--out", str(tmp_path / "out")]
    assert run_command(["compare", str(study_file), *options]) == 0
    comparison = nb.read_comparison(tmp_path / "out")
    models = comparison.models.set_index("networks")
    support = comparison.support.set_index(["kind", "name"])["support"]
    for weights, tables in {"none": TABLES, "solves": WEIGHTED_TABLES}.items():
        row = models.loc[f"a|b[weights={weights}]"]
        assert [row["loglik"], row[f"s:{row.name}"]] == pytest.approx(maximise_reference(tables), rel=1e-4)
        assert support["weights", weights] == pytest.approx(row["weight"])
    assert support["networks", "a|b"] == pytest.approx(1 - models.loc["", "weight"])
    subset = comparison.subset(networks=["a|b"], weights="solves")
    assert sorted(subset.models["networks"]) == ["", "a|b[weights=solves]"]
    assert "transmission weights (none and solves)" in (tmp_path / "out" / "report.html").read_text()
    assert "weights solves" in get_report_text(subset)


def test_one_choice_of_weights_keeps_the_names_of_terms():
    study = nb.Study(nb.Diffusion(**TABLES), compare={"networks": [["a"]], "weights": ["none", "solves"]})
    assert [(model.networks, model.weights) for model in study.models(weights="solves")] == [
        ((), ""),
        (("a",), "solves"),
    ]
    models = study.models(models=[{"networks": ["a"]}, {"networks": ["a"], "weights": "solves"}])
    assert [model.networks for model in models] == [(), ("a",), ("a[weights=solves]",)]


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"weights": "solvs"}, "Did you mean 'solves'?"),
        ({"weights": ["none", "sex"]}, "'sex' has text"),
        ({"weights": "age"}, f"row {np.argmax(TABLES['individuals']['age'] < 0) + 1}, column 'age'"),
        ({"weights": ["none", "solves"], "transmissions": ["frequency"]}, "only under simple transmission"),
    ],
)
def test_models_rejects_invalid_weights(assert_input_error, settings, phrase):
    with assert_input_error(phrase):
        build_study([TABLES]).models(**settings)
