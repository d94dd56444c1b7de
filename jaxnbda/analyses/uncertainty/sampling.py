"""Random draws of the networks that come from sightings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnbda import runtime
from jaxnbda.analyses.batch import ReplicateSet
from jaxnbda.core.simulation.network_noise import sample_networks
from jaxnbda.data.networks.records import SightingsNetwork
from jaxnbda.engine.network_noise import build_edge_distribution
from jaxnbda.engine.random_keys import derive_random_key
from jaxnbda.engine.study_arrays import Events
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import split_network_term
from jaxnbda.study.study import Study

NOISE_MODELS = ("beta", "resample")
NETWORK_STREAM = 20
# The kernel's working memory for each edge of each draw.
BYTES_PER_EDGE = 32
MAX_CPU_BATCH_WIDTH = 32

_sample_networks = runtime.CompiledKernel(sample_networks, fuse_loops=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkSampler:
    """The sampling distribution of one network of one diffusion."""

    diffusion_index: int
    network_name: str
    network: SightingsNetwork
    noise: str  # one of NOISE_MODELS
    prior: tuple[float, float]  # the shapes of the Beta prior
    distribution: Any  # an EdgeDistribution, on the devices
    key: np.uint64

    def sample_weights(self, draw_indices: np.ndarray) -> np.ndarray:
        """Return edge weights of shape (draw, individual, individual). Each draw depends only on its index."""
        size = len(self.network.id_indices)
        width = runtime.choose_batch_width(
            BYTES_PER_EDGE * size**2, max_width=len(draw_indices), max_cpu_width=MAX_CPU_BATCH_WIDTH
        )
        padded_weights = runtime.map_rows(
            lambda _, batch: _sample_networks(self.distribution, self.key, batch),
            draw_indices.astype(np.int32),
            width=width,
            capacity=width,
        )
        weights = padded_weights[:, :size, :size]
        if self.noise == "resample" and self.network.index == "shrunk":
            return _shrink_ratios(weights, self.network, self.prior)
        return weights


def build_samplers(study: Study, model: Model, *, noise: str, prior: Any, seed: int) -> list[NetworkSampler]:
    """Build a sampler for each of the model's networks that comes from sightings, in each diffusion.

    `noise`, `prior` and `seed` are as for `uncertainty`.
    """
    network_names = {name for term in model.networks for name in split_network_term(term)}
    samplers: list[NetworkSampler] = []
    for diffusion_index, diffusion in enumerate(study.diffusions):
        for network_name in sorted(network_names.intersection(diffusion.sightings)):
            network = diffusion.sightings[network_name]
            default_prior = network.prior or "estimate"
            shapes = network.sightings.resolve_prior(default_prior if prior is None else prior)
            distribution = build_edge_distribution(
                network.sightings, network.id_indices, index=network.index, noise=noise, prior=shapes
            )
            sampler = NetworkSampler(
                diffusion_index=diffusion_index,
                network_name=network_name,
                network=network,
                noise=noise,
                prior=shapes,
                distribution=runtime.put_on_devices(distribution),
                key=derive_random_key(seed, NETWORK_STREAM, len(samplers)),
            )
            samplers.append(sampler)
    if not samplers:
        raise InputError(
            "No network of the model comes from sightings, so none can be drawn. "
            'Name one as { sightings = "file.csv" }, or pass your own draws as networks (--own-draws).'
        )
    return samplers


def build_sampled_replicates(study: Study, samplers: Sequence[NetworkSampler], draw_count: int) -> ReplicateSet:
    """Build `draw_count` replicates, each with the observed events and one draw from every sampler."""

    def sample_replicates(draw_indices: np.ndarray) -> list[Events]:
        events = []
        for diffusion_index, diffusion in enumerate(study.diffusions):
            networks = {
                sampler.network_name: sampler.sample_weights(draw_indices)
                for sampler in samplers
                if sampler.diffusion_index == diffusion_index
            }
            events.append(Events.from_diffusion(diffusion, len(draw_indices))._replace(networks=networks))
        return events

    return ReplicateSet(
        source=sample_replicates, labels=np.arange(draw_count), problems=np.full(draw_count, "", object)
    )


def _shrink_ratios(ratios: np.ndarray, network: SightingsNetwork, prior: tuple[float, float]) -> np.ndarray:
    """Convert resampled simple ratio indices, (draw, individual, individual), to shrunk indices."""
    a, b = prior
    pairs = np.ix_(network.id_indices, network.id_indices)
    occasion_counts = network.sightings.together[pairs] + network.sightings.apart[pairs]
    is_pair = ~np.eye(len(network.id_indices), dtype=bool)
    return (ratios * occasion_counts + a) * (is_pair / (occasion_counts + a + b))
