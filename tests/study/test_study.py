"""Construction of a Study from diffusions."""

from jaxnbda import Diffusion, Study


def test_study_numbers_unnamed_diffusions(network):
    study = Study(Diffusion(["a"], network), {"level": 0.9}).replace([Diffusion(["b"], network)] * 12)
    assert [diffusion.name for diffusion in study.diffusions][:2] == ["diffusion1", "diffusion2"]
    assert study.model().level == 0.9
    assert "And 2 more, by order." in study.describe()


def test_study_rejects_mixed_axes_in_stratum(network, assert_input_error):
    with assert_input_error("stratum 'x' needs one axis"):
        Study([Diffusion(events, network, stratum="x") for events in (["a"], {"id": ["a"], "time": [2]})])
