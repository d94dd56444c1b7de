"""Dates and the origin of time."""

import datetime

import pandas as pd
import pytest

from jaxnbda import Diffusion, Study, read_study, write_study


def test_origin_defaults_to_midnight_before_first_event(network):
    diffusion = Diffusion(
        {"id": ["a", "b"], "time": ["22/10/2016", "01/11/2016 12:00"]},
        [{"file": network, "after": "2016-10-23"}],
        presence={"id": ["c"], "after": pd.to_datetime(["2016-10-25"])},
        end_time=datetime.date(2016, 11, 10),
    )
    assert diffusion.acquisition_time[:2].tolist() == [1, 11.5]
    assert (diffusion.networks["social"][0][0], diffusion.presence.after[0], diffusion.end_time) == (2, 4, 20)
    assert "dates count days from 2016-10-21" in diffusion.describe()


def test_start_sets_origin(network):
    diffusion = Diffusion({"id": ["a"], "time": ["2016-10-22"]}, network, start="2016-10-01", end_time=30)
    assert (diffusion.acquisition_time[0], diffusion.end_time) == (21, 30)


def test_stratum_shares_one_origin(network, get_contents):
    def make_diffusion(day, **settings):
        events = {"id": ["a"], "time": [day], "transmits_after": [day]}
        return Diffusion(events, [{"file": network, "after": day}], presence={"id": ["b"], "until": [day]}, **settings)

    study = Study(
        [
            make_diffusion("2016-10-22", stratum="x"),
            make_diffusion("2016-10-30", stratum="x"),
            make_diffusion("2017-01-01"),
        ]
    )
    assert [member.acquisition_time[0] for member in study.diffusions] == [1, 9, 1]
    assert get_contents(study.diffusions[1]) == get_contents(
        make_diffusion("2016-10-30", stratum="x", start="2016-10-21")
    )
    assert study.strata == [(0, 1), (2,)]


def test_date_serials_count_from_start(network):
    events = {"id": ["a", "b"], "time": [44988, 44991.5]}  # 2023-03-03, and noon on 2023-03-06
    diffusion = Diffusion(events, network, start="2023-03-01", end_time=44996)
    assert (diffusion.acquisition_time[:2].tolist(), diffusion.end_time) == ([2, 5.5], 10)
    assert "Excel date serials" in diffusion.describe()
    assert Diffusion(events, network).acquisition_time[:2].tolist() == events["time"]


@pytest.mark.parametrize("times", [[2, 44991], [43526, 43529], [19419, 19422]], ids=["mixed", "1904 system", "R"])
def test_other_numbers_far_after_start_are_rejected(network, assert_input_error, times):
    with assert_input_error("more than 50 years after start"):
        Diffusion({"id": ["a", "b"], "time": times}, network, start="2023-03-01")


@pytest.mark.parametrize("method", ["tada", "discrete"])
def test_dated_events_need_start_unless_only_order_is_used(tmp_path, network, assert_input_error, method):
    events = {"id": ["a", "b"], "time": ["2022-04-07", "2022-04-09"]}
    study = Study(Diffusion(events, network))
    for candidate in (study, read_study(write_study(study, tmp_path))):
        assert candidate.model().method == "oada"
        with assert_input_error("no start", method, "start = YYYY-MM-DD"):
            candidate.model(method=method)
    assert Study(Diffusion(events, network, start="2022-04-01")).model(method=method).method == method
