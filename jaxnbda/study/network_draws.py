"""Draws of a study's networks that the user supplies.

An invalid draw is recorded as the problem of its replicate, so that the other replicates can still be fitted.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.io.ids import match_ids
from jaxnbda.study.study import Study
from jaxnbda.validation import require_known


class NetworkDraws(NamedTuple):
    """Replicates of one network of one diffusion."""

    diffusion_index: int
    name: str
    matrices: np.ndarray  # (replicate, individual, individual); may be memory-mapped, so it is never reordered whole
    permutation: np.ndarray  # (individual,) the index in `matrices` of each of the diffusion's `ids`
    problems: np.ndarray  # (replicate,) an error message, or "" for a valid draw

    def get_matrices(self, replicate_indices: np.ndarray) -> np.ndarray:
        """Return the selected draws in the order of the diffusion's `ids`. Diagonals and invalid draws are zero."""
        matrices = np.asarray(self.matrices[replicate_indices], float)[:, self.permutation[:, None], self.permutation]
        matrices[self.problems[replicate_indices] != ""] = 0
        diagonal = np.arange(len(self.permutation))
        matrices[:, diagonal, diagonal] = 0
        return matrices


def read_network_draws(networks: Any, study: Study) -> list[NetworkDraws]:
    """Read the draws of one or more of a study's networks.

    Args:
        networks: Draws by network name or by "diffusion/name"; the draws alone if the study has one network. Draws
            are a list of networks, an array (replicate, individual, individual), or the .npy file of such an array.
        study: The study whose networks the draws replace.
    """
    targets = _index_networks(study)
    if not isinstance(networks, Mapping):
        first_key = next(iter(targets), "name")
        if len(set(targets.values())) != 1:
            raise InputError(f"Say which network the draws are of, as in {{{first_key!r}: draws}}.")
        networks = {first_key: networks}
    require_known(networks, targets, "network", "networks")
    all_draws = [_read_draws(source, study, *targets[key]) for key, source in networks.items()]
    draw_counts = [len(draws.matrices) for draws in all_draws]
    if len(set(draw_counts)) != 1 or not draw_counts[0]:
        raise InputError(f"networks: give the same number of draws, at least one, of each network, not {draw_counts}.")
    return all_draws


def _index_networks(study: Study) -> dict[str, tuple[int, str]]:
    """Map "diffusion/name", and each name that only one diffusion has, to the diffusion's index and the name."""
    targets = {
        f"{diffusion.name}/{name}": (index, name)
        for index, diffusion in enumerate(study.diffusions)
        for name in diffusion.networks
    }
    for name in study.network_names:
        indices = [index for index, diffusion in enumerate(study.diffusions) if name in diffusion.networks]
        if len(indices) == 1:
            targets[name] = (indices[0], name)
    return targets


def _read_draws(source: Any, study: Study, diffusion_index: int, name: str) -> NetworkDraws:
    diffusion = study.diffusions[diffusion_index]
    if isinstance(source, str | os.PathLike):
        source = _load_array(source)
    if isinstance(source, Sequence):
        matrices, problems = _read_network_list(source, diffusion, name)
        permutation = np.arange(len(diffusion.ids))
    else:
        matrices = np.asarray(source)
        problems = _check_array(matrices, len(diffusion.ids), name)
        permutation = match_ids(diffusion.ids, diffusion.input_ids, name, [])
    return NetworkDraws(
        diffusion_index=diffusion_index, name=name, matrices=matrices, permutation=permutation, problems=problems
    )


def _load_array(path: str | os.PathLike[str]) -> np.ndarray:
    if Path(path).suffix != ".npy":
        raise InputError(f"{path}: give a list of networks, one for each draw, or a .npy file of them all.")
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as an array of numbers: {error}") from error


def _read_network_list(networks: Sequence[Any], diffusion: Diffusion, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices (replicate, individual, individual) in the order of `diffusion.ids`, and their problems."""
    individual_count = len(diffusion.ids)
    matrices = np.zeros((len(networks), individual_count, individual_count))
    problems = np.full(len(networks), "", object)
    for index, network in enumerate(networks):
        try:
            snapshots = Diffusion(None, {name: network}, individuals=diffusion.input_ids).networks[name]
        except InputError as error:
            problems[index] = error.problems[0]
        else:
            _, matrix = snapshots[0]
            matrices[index] = matrix.toarray()
    return matrices, problems


def _check_array(matrices: np.ndarray, individual_count: int, name: str) -> np.ndarray:
    """Return the problem of each draw. Raise InputError if the shape or the dtype of `matrices` is wrong."""
    if matrices.shape[1:] != (individual_count, individual_count) or matrices.dtype.kind not in "biuf":
        raise InputError(
            f"The draws of {name!r} have the shape {matrices.shape} and the dtype {matrices.dtype}. "
            f"Give numbers, (draws, {individual_count}, {individual_count})."
        )
    is_diagonal = np.eye(individual_count, dtype=bool)
    is_valid = np.array([(((matrix >= 0) & (matrix < np.inf)) | is_diagonal).all() for matrix in matrices], bool)
    return np.where(is_valid, "", f"{name!r} has a negative or missing weight.").astype(object)
