"""The events table."""

import numpy as np
import pandas as pd
import pytest

from jaxnbda import Diffusion, InputError, Study, read_study

INF = np.inf
INDIVIDUALS_CSV = "ring,sex,age,solve_order\na,F,2,2\nb,M,5,NA\nc,F,8,1\nd,M,4,3\n"
ONE_SHEET_STUDY = """
[[diffusion]]
events = "animals.csv"
individuals = "animals.csv"
networks = { social = "network.csv" }
"""


def test_events_table_gives_times_tie_orders_and_transmission_times(write_file, network):
    events = write_file("events.csv", "id,time,order,transmits_after\nc,2.5,2,\nd,,,\na,,,1\nb,2.5,1,4\n")
    diffusion = Diffusion(events, network, demonstrators="a")
    assert (diffusion.axis, diffusion.end_time) == ("time", None)
    assert diffusion.acquisition_time.tolist() == [-INF, 2.5, 2.5, INF]
    assert diffusion.tie_order.tolist() == [0, 1, 2, 0]
    assert diffusion.transmits_after.tolist() == [1, 4, -INF, -INF]
    assert "2 events by time, 1 demonstrator, ending at 2.5 (the last event" in diffusion.describe()


@pytest.mark.parametrize(
    "events",
    [
        ["c", "a"],
        np.array(["c", "a"]),
        pd.Series(["c", "a"]),
        {"id": ["a", "c"], "order": [2, 1]},
        {"ID": ["a", "c"], "Order": [2, 1], "time": [None, None], "notes": ["", "wet"]},
        pd.DataFrame({"order": [2, 1]}, index=["a", "c"]),
    ],
)
def test_events_without_times_use_order_axis(network, events):
    diffusion = Diffusion(events, network)
    assert (diffusion.axis, diffusion.acquisition_time.tolist()) == ("order", [2, INF, 1, INF])
    assert not diffusion.tie_order.any()


@pytest.mark.parametrize("events", [None, [], {}, pd.DataFrame()])
def test_planned_diffusion_has_no_events(network, events):
    diffusion = Diffusion(events, network, end_time=9)
    assert (diffusion.axis, diffusion.acquisition_time.tolist()) == ("time", [INF] * 4)
    assert Study(diffusion).model(method="tada").baseline == "constant"


def test_one_sheet_holds_events_and_covariates(write_file, network, get_contents):
    write_file("animals.csv", INDIVIDUALS_CSV)
    write_file("network.csv", network.to_csv())
    study = read_study(write_file("study.toml", ONE_SHEET_STUDY + 'id = "ring"\norder = "solve_order"\n'))
    individuals = {"id": list("abcd"), "sex": list("FMFM"), "age": [2, 5, 8, 4]}
    assert get_contents(study.diffusions[0]) == get_contents(Diffusion(list("cad"), network, individuals=individuals))


def test_one_sheet_with_standard_column_names_needs_no_keys(network):
    frame = pd.DataFrame({"id": list("abcd"), "time": [3.5, None, 1, None], "sex": list("FMFM")})
    diffusion = Diffusion(frame, network, individuals=frame)
    assert diffusion.acquisition_time.tolist() == [3.5, np.inf, 1, np.inf]
    assert list(diffusion.individuals.covariates) == ["sex"]


def test_one_sheet_without_keys_lists_unknown_columns(write_file, network, assert_input_error):
    write_file("animals.csv", INDIVIDUALS_CSV)
    write_file("network.csv", network.to_csv())
    write_file("study.toml", ONE_SHEET_STUDY)
    with assert_input_error("'sex'", "are not columns that this table may have", "keys id, and order or time"):
        read_study("study.toml")
    with pytest.raises(InputError) as error:
        read_study("study.toml")
    assert "Did you mean" not in "".join(error.value.problems)


def test_totals_row_is_not_an_unconnected_animal(write_file, assert_input_error):
    edges = {"from": ["a", "b"], "to": ["b", "c"]}
    column_names = {"id": "ring", "order": "solve_order"}
    diffusion = Diffusion(write_file("animals.csv", INDIVIDUALS_CSV), edges, individuals="animals.csv", **column_names)
    assert "in no edge list, and so unconnected: 'd'" in diffusion.describe()
    with assert_input_error("animals.csv, row 6, column 'ring': 'Total'", "totals row"):
        Diffusion(
            write_file("animals.csv", INDIVIDUALS_CSV + "Total,,4,\n"),
            edges,
            individuals="animals.csv",
            **column_names,
        )
    write_file("animals.csv", INDIVIDUALS_CSV + "Total,,19,\n")
    assert Diffusion("animals.csv", edges, individuals="animals.csv", **column_names).ids == diffusion.ids


def test_events_with_aliases_do_not_define_the_population(network):
    diffusion = Diffusion({"ring": ["c"], "day": [2], "observer": ["x"]}, network, id="ring", time="day")
    assert diffusion.acquisition_time.tolist() == [np.inf, np.inf, 2, np.inf]
    assert "'observer' is not used" in diffusion.describe()


@pytest.mark.parametrize(
    ("columns", "expected_text"),
    [
        ({"rank": ["x"]}, "column 'rank': 'x' is not a number"),
        ({"rank": [1], "time": [5]}, 'give time = "time" too'),
        ({"rank": [1], "transmit_after": [2]}, "Did you mean 'transmits_after'?"),
        ({"ranks": [1]}, "no column 'rank'. Did you mean 'ranks'?"),
    ],
)
def test_events_with_aliases_reject_ambiguous_columns(network, assert_input_error, columns, expected_text):
    with assert_input_error(expected_text):
        Diffusion({"ring": ["a"], **columns}, network, id="ring", order="rank")


def test_stbayes_time_conventions_are_not_inferred(write_file, network, assert_input_error):
    with assert_input_error(
        "row 2, column 'time': '0' is not after 0", "demonstrators", "row 4", "'11' is after end_time"
    ):
        Diffusion(write_file("events.csv", "id,time\na,0\nb,4\nc,11\n"), network, end_time=10)
    for end_time in (10, None):
        diffusion = Diffusion({"id": list("abc"), "time": [4, 10, 10]}, network, end_time=end_time)
        assert "2 events at the very end counted as learning" in diffusion.describe()
