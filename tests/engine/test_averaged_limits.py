"""The Newton steps towards a limit that is averaged over models."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from jaxnbda.engine.averaged_limits import _average_signed_roots


@pytest.mark.parametrize("loglik_derivative", [-1e-4, 0.3])
def test_a_profile_at_or_above_its_maximum_does_not_shorten_the_step(loglik_derivative):
    def compute_expected_root(position):
        """The first member has a root of 0 everywhere, and the second a log-likelihood of -position**2 / 2."""
        return stats.norm.isf((0.5 + stats.norm.sf(position)) / 2)

    members = SimpleNamespace(target_index=np.zeros(2, int), weight=np.full(2, 0.5))
    root, derivative = _average_signed_roots(members, np.array([1e-10, 2]), np.array([loglik_derivative, -2]), 1)
    assert root == pytest.approx(compute_expected_root(2))
    assert derivative == pytest.approx((compute_expected_root(2.0001) - compute_expected_root(1.9999)) / 2e-4)
