"""The sentences of methods paragraphs."""

import pytest

from jaxnbda.report import model_description


@pytest.mark.parametrize(("method", "has_baseline"), [("oada", False), ("tada", True)])
def test_describe_simulation_states_the_data_and_only_the_parameters_of_the_model(study, method, has_baseline):
    model = study.model(method=method, multiplicative=[])
    text = model_description.describe_simulation(study, model, {"learners": 10, "end_time": None})
    assert "60 animals" in text
    assert "1 animal as a demonstrator" in text
    assert "a shrunk association index" in text
    assert "coefficients" not in text
    assert ("baseline" in text) == has_baseline
