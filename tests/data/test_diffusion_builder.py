"""Errors in a diffusion's tables."""

import pytest

from jaxnbda import Diffusion


@pytest.mark.parametrize(
    ("events", "settings", "expected_text"),
    [
        ("id,order\naa,1", {}, "events.csv, row 2, column 'id': 'aa' is not in any network. Did you mean 'a'?"),
        ("id,order\na,1\na,2", {}, "row 3, column 'id': 'a' has a row already"),
        ("id,order\na,first", {}, "'first' is not a number"),
        ("id,oder\na,1", {}, "Did you mean 'order'?"),
        ("id\na", {}, "no column 'order' or 'time'"),
        ("id,time\na,Inf", {}, "Leave it empty"),
        ("id,order,time\na,1,3\nb,2,", {}, "row 3, column 'time'"),
        ("id,order,time\na,1,3\nb,,3", {}, "row 3, column 'order'"),
        ("id,time\na,01/02/2016", {}, "the day or the month first"),
        ("id,time\na,2016-10-22", {"end_time": 30}, "the events are dated"),
        ("id,time\na,3", {"end_time": "2016-10-22"}, "the events are not dated"),
        ("id,time\na,3", {"end_time": -1}, "end_time = -1 is not after time 0"),
        ("id,order\na,1", {"demonstrators": ["a"]}, "'a' is a demonstrator"),
        ("id,order\na,1", {"demonstrators": ["bb"]}, "Did you mean 'b'?"),
        ("id,order\na,1", {"presence": {"id": ["a"], "after": [1]}}, "row 2, column 'id': 'a' learns while absent"),
        ("id,order\na,1", {"presence": {"id": ["b"], "after": [3], "until": [2]}}, "comes before"),
        ("id,order\na,1", {"individuals": ["a", "a"]}, "has a row already"),
        ("id,order\na,1", {"individuals": {"id": ["a"], "after": [2]}}, "no values from the start"),
        ("id,order\na,1", {"individuals": {"id": ["a"], "at_risk": ["maybe"]}}, "not true or false"),
        ("id,order\na,1", {"individuals": {"id": ["a"], "w": [-1]}, "weights": "w"}, "'-1' is not a weight"),
        ("id,order\na,1", {"weights": "w"}, "weights names a column of individuals"),
        ("id,order,diffusion\na,1,x\nb,1,y", {}, "has rows for 'x', 'y'"),
    ],
)
def test_diffusion_rejects_invalid_tables(write_file, network, assert_input_error, events, settings, expected_text):
    with assert_input_error(expected_text):
        Diffusion(write_file("events.csv", events), network, **settings)
