"""The exposures of a simulation under a transmission rule."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.model.transmission import Connections, RuleDesign


class Network(Protocol):
    def compute_exposure(
        self, snapshot_index: Int[Array, ""] | int, sender_weights: Float[Array, " sender"]
    ) -> Float[Array, " receiver"]: ...


class RuleNetworks(NamedTuple):
    """A rule, and the networks to which it applies separately."""

    design: RuleDesign
    theta: Float[Array | np.ndarray, " parameter"]
    route_weights: Float[Array | np.ndarray, " social_route"]  # relative to the strongest
    networks: tuple[Network, ...]
    has_self_connection: Bool[Array | np.ndarray, "individual network"]
    is_present: Bool[Array | np.ndarray, "segment individual"]

    def compute_exposure(
        self,
        segment_index: Int[Array, ""],
        snapshot_index: Int[Array, ""] | int,
        is_transmitting: Bool[Array, " individual"],
        transmission_weight: Float[Array, " individual"],
    ) -> Float[Array, " individual"]:
        """Return the weighted sum of the social routes' exposures.

        Both sums are computed again after every event. Subtracting a new transmitter's edges would leave a rounding
        residual, which a rule such as frequency with a small f amplifies.
        """

        def sum_connections(sender_weights: Float[Array, " sender"]) -> Float[Array, "individual network"]:
            return jnp.stack([network.compute_exposure(snapshot_index, sender_weights) for network in self.networks], 1)

        is_uninformed = (self.is_present[segment_index] & ~is_transmitting).astype(float)
        connections = Connections(
            informed=sum_connections(is_transmitting * transmission_weight),
            uninformed=sum_connections(is_uninformed) - self.has_self_connection * is_uninformed[:, None],
        )
        return self.route_weights @ self.design.compute_exposures(jnp.asarray(self.theta), connections)
