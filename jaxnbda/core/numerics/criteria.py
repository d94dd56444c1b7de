"""The information criterion."""

from __future__ import annotations

from typing import Any


def compute_aicc(loglik: Any, parameter_count: Any, event_count: Any) -> Any:
    """Return AICc, which is infinite where `event_count <= parameter_count + 1`.

    The arguments broadcast against each other. At least one count must be a NumPy or JAX array, and the result has its
    type, so that the host and the sweep's kernel share the formula.
    """
    denominator = event_count - parameter_count - 1
    namespace = denominator.__array_namespace__()
    penalty = 2 * parameter_count * event_count / namespace.maximum(denominator, 1)
    return namespace.where(denominator > 0, penalty - 2 * loglik, namespace.inf)
