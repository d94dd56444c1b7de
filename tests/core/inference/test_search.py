import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxnbda.core.inference.search import Goal, Outcome, init_search, step_search
from jaxnbda.core.numerics.newton import compute_derivatives
from jaxnbda.runtime import enable_float64


def compute_loglik(theta):
    """The maximum is 0 at x = y = 1 and z = -inf, and the profile of x is 1 - cosh(x - 1)."""
    x, y, z = theta
    return 1 - jnp.cosh(x - 1) - (y - x**2) ** 2 - jax.nn.sigmoid(z)


@jax.jit
def run_search(goal, start):
    def advance_search(state):
        return step_search(goal, state, compute_derivatives(compute_loglik, state.proposal.point))

    return lax.while_loop(lambda state: state.outcome == Outcome.RUNNING, advance_search, init_search(start))


def search_from(
    start, *, target=(0, 0, 0), is_free=(1, 1, 1), threshold=-np.inf, max_loglik=np.inf, min_position=-np.inf
):
    target = np.array(target, float)
    goal = Goal(
        projector=np.diag(is_free - abs(target)),
        target=target,
        direction=target,
        threshold=np.float64(threshold),
        max_loglik=np.float64(max_loglik),
        min_position=np.float64(min_position),
        plateau_position=np.float64(20),
        max_iterations=np.int32(200),
    )
    with enable_float64():
        state = run_search(goal, np.array(start, float))
    return Outcome(int(state.outcome)), np.asarray(state.proposal.point)


@pytest.mark.parametrize("start", [(0, 0, 0), (-9, 30, 8), (12, -5, -3)])
def test_search_reaches_a_maximum_at_infinity(start):
    outcome, (x, y, z) = search_from(start)
    assert outcome == Outcome.CONVERGED
    assert (x, y) == pytest.approx((1, 1), abs=1e-4)
    assert z < -18


def test_search_keeps_constrained_elements():
    _, point = search_from((2, 0, 1), is_free=(0, 1, 0))
    assert point == pytest.approx([2, 4, 1])


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("start", [(1, 1, -30), (6, 0, 0), (-4, 0, 0)])
def test_search_finds_the_outer_crossing_of_a_profile(side, start):
    outcome, point = search_from(start, target=(side, 0, 0), threshold=-2)
    assert outcome == Outcome.CONVERGED
    assert point[0] == pytest.approx(1 + side * np.arccosh(3), abs=1e-5)


def test_search_distinguishes_a_plateau_above_the_threshold_from_one_below():
    assert search_from((1, 1, -30), target=(0, 0, 1), threshold=-1.01)[0] == Outcome.UNBOUNDED
    outcome, point = search_from((1, 1, -30), target=(0, 0, 1), threshold=-0.99)
    assert outcome == Outcome.CONVERGED
    assert point[2] == pytest.approx(np.log(99), abs=1e-4)


def test_search_stops_above_the_supposed_maximum():
    assert search_from((0, 0, 0), target=(1, 0, 0), threshold=-2.5, max_loglik=-0.6)[0] == Outcome.ABOVE_MAXIMUM


def test_search_is_abandoned_at_a_known_limit_that_it_cannot_extend():
    assert search_from((9, 0, 0), target=(1, 0, 0), threshold=-2, min_position=2.77)[0] == Outcome.ABANDONED
