"""The event test and the validation of events, for many replicates at once."""

import numpy as np
import pytest

from jaxnbda import Diffusion
from jaxnbda.data.event_checks import check_events

INF = np.inf


@pytest.fixture
def diffusion(network):
    """A diffusion in which a demonstrates, b is not at risk in (2, 4], and c is absent after 3."""
    individuals = {"id": list("abbbcd"), "after": [0, 0, 2, 4, 0, 0], "at_risk": [1, 1, 0, 1, 1, 1]}
    presence = {"id": ["c"], "until": [3]}
    return Diffusion(None, network, individuals=individuals, presence=presence, demonstrators="a", end_time=5)


def test_is_event_uses_risk_status_at_each_replicates_time(diffusion):
    times_of_b = [-INF, 2, 2.5, 4, 4.5, INF]
    acquisition_time = np.array([[-INF, time, 1, INF] for time in times_of_b])
    is_event = diffusion.individuals.is_event(acquisition_time)
    assert is_event[:, 1].tolist() == [False, True, False, False, True, False]
    assert (is_event[:, [0, 2, 3]] == [[False, True, False]]).all()


def test_check_events_marks_each_kind_of_invalid_event(diffusion):
    checks = check_events(
        np.arange(4),
        np.array([[-INF, 1, 3, 5], [1, 0, 3.5, 6]]),
        is_demonstrator=diffusion.acquisition_time == -INF,
        individuals=diffusion.individuals,
        presence=diffusion.presence,
        end_time=diffusion.end_time,
    )
    assert checks.is_event.tolist() == [[False, True, True, True]] * 2
    assert np.argwhere(checks.is_demonstrator).tolist() == [[0, 0], [1, 0]]
    assert np.argwhere(checks.is_not_positive).tolist() == [[1, 1]]
    assert np.argwhere(checks.is_absent).tolist() == [[1, 2]]
    assert np.argwhere(checks.is_after_end).tolist() == [[1, 3]]
