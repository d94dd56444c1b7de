"""The forms in which a diffusion stores its networks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxnbda.data.sightings.edge_prior import Prior
from jaxnbda.data.sightings.sightings import Sightings

# Whether a cut-off on sightings also removes learners and demonstrators.
CUTOFF_RULES = ("drop", "keep")

# (after, csr_array) pairs, sorted by `after`. Individual i learns from individual j with the weight at [i, j].
NetworkSnapshots = tuple[tuple[float, Any], ...]


class SightingsNetwork(NamedTuple):
    """A network whose edge weights are an association index of sightings."""

    sightings: Sightings
    index: str  # type: ignore[assignment]  # Named after the study key, although it shadows tuple.index.
    id_indices: np.ndarray  # (individual,) indices into sightings.ids
    prior: Prior | None = None  # of the shrunk index; None for the others
    is_uncertain: bool = False  # whether a Bayesian fit samples the edge weights

    def build_matrix(self) -> Any:
        """Build the (individual, individual) csr_array of edge weights."""
        from scipy.sparse import csr_array

        return csr_array(self.sightings.compute_association(self.index, self.prior, self.id_indices))
