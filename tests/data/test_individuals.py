"""Covariates, weights and presence that change over time."""

import numpy as np

from jaxnbda import Diffusion

INF = np.inf


def test_individual_rows_apply_after_their_time(write_file, network):
    table = "id,after,w,at_risk,sex\nb,2,5,,M\nb,,4,true,F\na,0,1,TRUE,F\nc,,1,false,M\nd,3,2,1,M\n"
    diffusion = Diffusion(
        ["c", "b"],
        network,
        individuals=write_file("individuals.csv", table),
        weights="w",
        presence={"id": ["d"], "after": [3]},
    )
    individuals = diffusion.individuals
    assert (individuals.individual_index.tolist(), individuals.after.tolist()) == (
        [0, 1, 1, 2, 3],
        [-INF, -INF, 2, -INF, -INF],
    )
    assert (individuals.weight.tolist(), list(individuals.covariates.sex)) == ([1, 4, 5, 1, 2], list("FFMMM"))
    assert individuals.find_rows(np.full(4, 2.0)).tolist() == [0, 1, 3, 4]
    assert individuals.find_rows(np.full(4, 2.5)).tolist() == [0, 2, 3, 4]
    assert diffusion.is_event.tolist() == [False, True, False, False]


def test_presence_intervals_are_open_ended_and_merged(write_file, network):
    table = write_file("presence.csv", "id,after,until\nb,8,\nb,2,3\nb,1,5\nb,5,6\na,,4\n")
    presence = Diffusion(None, network, presence=table).presence
    assert np.column_stack([presence.individual_index, presence.after, presence.until]).tolist() == [
        [0, -INF, 4],
        [1, 1, 6],
        [1, 8, INF],
    ]
    assert presence.is_present(np.arange(4), np.array([4, 1, 0, 0])).tolist() == [True, False, True, True]
