"""The uncertain edges of a study, and their priors. Diffusions that read one source share its edges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln, digamma, logit, polygamma

from jaxnbda.core.bayes.edges import BetaEdges, NormalEdges, approximate_tail
from jaxnbda.data.networks.edge_draws import EdgeDraws
from jaxnbda.data.networks.records import SightingsNetwork
from jaxnbda.io.ids import match_ids
from jaxnbda.size_limits import require_within_limit
from jaxnbda.study.study import Study

QUADRATURE_NODE_COUNT = 40
# A direction of the draws' logits whose sd is below this is constant to within rounding.
MIN_LOGIT_SD = 1e-9


class EdgeSource(NamedTuple):
    """The edges of one table of sightings or draws, among the individuals of the diffusions that use it."""

    prior: BetaEdges | NormalEdges
    labels: pd.DataFrame  # a row for each edge: diffusion, network, from, to and prior_mean
    edge_indices: dict[tuple[int, str], np.ndarray]  # by diffusion and network: (receiver, sender), -1 for no edge


def build_edge_sources(study: Study, network_names: Collection[str]) -> list[EdgeSource]:
    """List the sources of the networks in `network_names` that have `uncertain` or `draws`."""
    # For each source, the index of each individual among its ids, or -1, by diffusion and network.
    uses: dict[Any, dict[tuple[int, str], np.ndarray]] = defaultdict(dict)
    for index, diffusion in enumerate(study.diffusions):
        for name in network_names:
            network = diffusion.sightings.get(name)
            if network is not None and network.is_uncertain:
                uses[network.sightings, network.prior][index, name] = network.id_indices
            elif draws := diffusion.edge_draws.get(name):
                id_indices = np.full(len(diffusion.ids) + 1, -1)
                id_indices[match_ids(draws.edges.ids, diffusion.ids, "", [])] = np.arange(len(draws.edges.ids))
                uses[draws][index, name] = id_indices[:-1]
    pair_count = sum(len(id_indices) ** 2 for source_uses in uses.values() for id_indices in source_uses.values())
    require_within_limit(pair_count, "ordered pairs in uncertain networks", study.name)
    return [_build_source(study, source_uses) for source_uses in uses.values()]


def _build_source(study: Study, uses: dict[tuple[int, str], np.ndarray]) -> EdgeSource:
    first_index, name = next(iter(uses))
    diffusion = study.diffusions[first_index]
    draws = diffusion.edge_draws.get(name)
    ids = np.array(draws.edges.ids if draws else diffusion.sightings[name].sightings.ids, object)

    def encode_pairs(receiver: np.ndarray, sender: np.ndarray) -> np.ndarray:
        """Return a key for each pair, which is -1 on the diagonal and for an individual that the source lacks."""
        if not (draws and draws.is_directed):
            receiver, sender = np.sort(np.broadcast_arrays(receiver, sender), axis=0)
        return np.where((receiver >= 0) & (sender >= 0) & (receiver != sender), receiver * len(ids) + sender, -1)

    pair_keys = {use: encode_pairs(id_indices[:, None], id_indices[None]) for use, id_indices in uses.items()}
    keys = np.setdiff1d(np.concatenate([array.ravel() for array in pair_keys.values()]), [-1])
    prior: BetaEdges | NormalEdges
    if draws:
        draw_keys = encode_pairs(draws.edges.learner_index, draws.edges.source_index)
        keys, _, columns = np.intersect1d(keys, draw_keys, return_indices=True)
        prior = _build_normal_prior(draws, columns)
        mean_weights = draws.edges.weight[columns]
    else:
        prior = _build_beta_prior(diffusion.sightings[name], np.divmod(keys, len(ids)))
        mean_weights = np.asarray(prior.a / (prior.a + prior.b))
    labels = {
        "diffusion": "+".join(dict.fromkeys(study.diffusions[index].name for index, _ in uses)),
        "network": name,
        "from": ids[keys % len(ids)],
        "to": ids[keys // len(ids)],
        "prior_mean": mean_weights,
    }
    edge_indices = {
        use: pd.Index(keys).get_indexer(array.ravel()).reshape(array.shape) for use, array in pair_keys.items()
    }
    return EdgeSource(prior=prior, labels=pd.DataFrame(labels), edge_indices=edge_indices)


def _build_beta_prior(network: SightingsNetwork, pairs: tuple[np.ndarray, np.ndarray]) -> BetaEdges:
    """Build the distribution of which the shrunk index is the mean. Its map matches two moments of the logit."""
    assert network.prior is not None
    a = network.sightings.together[pairs] + float(network.prior[0])
    b = network.sightings.apart[pairs] + float(network.prior[1])
    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODE_COUNT)
    weights /= weights.sum()
    tails = approximate_tail(nodes, np) / b[:, None] - approximate_tail(-nodes, np) / a[:, None]
    mean = tails @ weights
    covariance = tails @ (nodes * weights)
    missing_variance = polygamma(1, a) + polygamma(1, b) - (tails**2 @ weights - mean**2)
    slope = np.sqrt(covariance**2 + np.maximum(missing_variance, 0)) - covariance
    return BetaEdges(a=a, b=b, log_beta=betaln(a, b), centre=digamma(a) - digamma(b) - mean, slope=slope)


def _build_normal_prior(draws: EdgeDraws, columns: np.ndarray) -> NormalEdges:
    """Match the mean and covariance of the logits, with one latent variable for each principal component."""
    logits = logit(draws.weights[:, columns])
    mean = logits.mean(axis=0)
    _, sds, directions = np.linalg.svd((logits - mean) / np.sqrt(len(logits) - 1), full_matrices=False)
    return NormalEdges(mean=mean, factor=(sds[:, None] * directions)[sds > MIN_LOGIT_SD])
