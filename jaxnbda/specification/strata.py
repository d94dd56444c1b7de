"""The grouping of diffusions into strata."""

from __future__ import annotations

from collections.abc import Iterable

from jaxnbda.data.diffusion import Diffusion


def group_by_stratum(diffusions: Iterable[Diffusion]) -> list[tuple[int, ...]]:
    """Return the indices of the diffusions in each stratum. A diffusion without a stratum forms its own."""
    indices: dict[str | int, list[int]] = {}
    for index, diffusion in enumerate(diffusions):
        indices.setdefault(diffusion.stratum or index, []).append(index)
    return list(map(tuple, indices.values()))
