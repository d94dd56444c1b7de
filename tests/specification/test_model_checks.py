"""Validation of a model against the data."""

import numpy as np
import pytest

from jaxnbda import Study
from jaxnbda.size_limits import MAX_INPUT_SIZES
from tests.support.covariate_studies import make_diffusion, make_study


@pytest.mark.parametrize(
    ("settings", "columns", "expected_text"),
    [
        ({"networks": ["aa"]}, {}, "no network 'aa'. Did you mean 'a'?"),
        ({"networks": ["a", "a|b"]}, {}, "'a' more than once"),
        ({"asocial": ["sx"]}, {}, "Did you mean 'sex'?"),
        ({"asocal": ["sex"]}, {}, "Did you mean 'asocial'?"),
        ({"asocial": [1]}, {}, "asocial must be a list of names"),
        ({"method": "OADA"}, {}, "method must be oada"),
        ({"method": "tada"}, {}, "has no times, which tada needs"),
        ({"level": 95}, {}, "write 0.95"),
        ({"fixed": {"s:a": -1}}, {}, "0 or more"),
        ({"fixed": {"s:aa": 1}}, {}, "Did you mean 's:a'?"),
        ({"fixed": {"asocial:sex": 1}, "asocial": ["sex"]}, {}, "Did you mean 'asocial:sex[M]'?"),
        ({"reference": {"sex": "FF"}, "asocial": ["sex"]}, {}, "Did you mean 'F'?"),
        ({"reference": {"sx": "F"}}, {}, "Did you mean 'sex'?"),
        ({"asocial": ["site"]}, {}, "'site' is the same for all who can learn"),
        ({"asocial": ["y"]}, {"y": [5] + [1] * 23}, "'y' is the same for all who can learn"),
        ({"asocial": ["y"]}, {"y": "tit"}, "'y' is 'tit' for all individuals"),
        ({"asocial": ["y"]}, {"y": ["1", "2", "2,5?", *"3" * 21]}, "row 3, column 'y': '2' has '2,5?' among numbers"),
        ({"asocial": ["y"]}, {"y": [np.inf, *range(23)]}, "row 1, column 'y': '0' has 'inf'"),
        (
            {"social": ["x0", "x1", "y"]},
            {"y": lambda frame: 2 * frame.x0 + 1},
            "'social:y' is collinear with 'social:x0', so",
        ),
        ({"networks": [], "asocial": ["x0"], "multiplicative": ["x0"]}, {}, "collinear"),
        (dict.fromkeys(["asocial", "social", "multiplicative"], "x0"), {}, "Leave it out of one"),
        (
            {"asocial": ["x0", "x00"], "social": "x0", "multiplicative": "x0", "fixed": {"asocial:x00": 1}},
            {"x00": np.arange(24) ** 2},
            "Leave it out of one",
        ),
    ],
)
def test_invalid_model_is_rejected(assert_input_error, settings, columns, expected_text):
    with assert_input_error(expected_text):
        make_study(**columns).model(**settings)


def test_group_level_covariate_is_rejected_only_in_unstratified_oada(assert_input_error):
    events = {"id": [1], "time": [3]}
    unstratified = Study([make_diffusion(1, events), make_diffusion(2, events)])
    with assert_input_error("'site' is the same within each diffusion or stratum"):
        unstratified.model(multiplicative=["site"])
    stratified = Study([make_diffusion(site, events, stratum="all") for site in (1, 2)])
    accepted = [
        stratified.model(multiplicative=["site"]),
        unstratified.model(multiplicative=["site"], method="tada"),
        unstratified.model(asocial=["site"]),
        unstratified.model(multiplicative=["site"], fixed={"multiplicative:site": 1}),
    ]
    assert {model.covariates for model in accepted} == {("site",)}


def test_tada_requires_end_time_of_diffusion_without_events(assert_input_error):
    with assert_input_error("'diffusion2' has no events, so tada needs its end_time"):
        Study([make_diffusion(1, {"id": [1], "time": [3]}), make_diffusion(2, None)]).model(method="tada")


def test_oversized_unordered_tie_error_names_its_rows(assert_input_error):
    size = MAX_INPUT_SIZES["events in an unordered tie"] + 1
    tied = {"id": range(1, size + 1), "time": [5] * size}
    with assert_input_error("events, rows 1, 2, 3", f"{size} events in an unordered tie"):
        make_study(events=tied).model(ties="unordered")
    assert make_study(events=tied).model().ties == "simultaneous"
    assert make_study(events=tied | {"order": range(size)}).model(ties="unordered").ties == "unordered"
