"""The starting points of chains: dispersed draws around the modes of a posterior."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from jaxnbda import runtime
from jaxnbda.core.bayes.chains import ChainStart, Preconditioner
from jaxnbda.core.bayes.density import Position, differentiate_potential
from jaxnbda.engine.bayes.posterior import Posterior
from jaxnbda.errors import InputError

MODE_SEARCH_COUNT = 4
MODE_GRADIENT_TOLERANCE = 1e-2
# A mode whose log density is lower than the highest by more than this has negligible mass, and could trap a chain.
MAX_MODE_DEFICIT = 10.0
DIFFERENCE_STEP = 1e-4
# Bounds the preconditioner's scale where the density is flat at its mode.
MIN_CURVATURE = 1e-2
# The sd of the starts around a mode, in units of the posterior's approximate sd.
DISPERSION = 2.0
# A start moves halfway to its mode until its potential exceeds the mode's by at most this much for each dimension.
MAX_START_DEFICIT = 10.0
MAX_START_HALVINGS = 30

_differentiate_potential = runtime.CompiledKernel(differentiate_potential)


class _Mode(NamedTuple):
    potential: float
    coordinates: np.ndarray


class _Potential:
    """The potential of a posterior, as a function on the host."""

    def __init__(self, posterior: Posterior) -> None:
        self._target = runtime.put_on_devices(posterior.sampling_target)
        self._zero_latents = np.zeros(posterior.latent_count)

    def differentiate_position(self, position: Position) -> tuple[float, Position]:
        batch = Position(*(np.tile(array, (runtime.get_device_count(), 1)) for array in position))
        potential, gradient = _differentiate_potential(self._target, batch)
        return potential[0], Position(*(array[0] for array in gradient))

    def differentiate_coordinates(self, coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the potential and its gradient, with the latent variables at 0."""
        potential, gradient = self.differentiate_position(Position(coordinates=coordinates, latents=self._zero_latents))
        is_finite = np.isfinite(potential) and np.isfinite(gradient.coordinates).all()
        return (potential, np.asarray(gradient.coordinates)) if is_finite else (np.inf, np.zeros(len(coordinates)))


def draw_starts(
    posterior: Posterior, chain_count: int, generator: np.random.Generator
) -> tuple[Preconditioner, ChainStart]:
    """Return the Laplace approximation at the highest mode, and the start of each chain."""
    potential = _Potential(posterior)
    modes = _find_modes(potential, posterior, generator)
    preconditioner = _build_preconditioner(potential, modes[0].coordinates)
    starts = [
        _draw_start(potential, preconditioner, modes[index % len(modes)], posterior.latent_count, generator)
        for index in range(chain_count)
    ]
    return preconditioner, runtime.concatenate_trees(starts)


def _find_modes(potential: _Potential, posterior: Posterior, generator: np.random.Generator) -> list[_Mode]:
    """Return the modes that have appreciable density, from the highest down."""
    initial_points = generator.normal(size=(MODE_SEARCH_COUNT, posterior.coordinate_count))
    initial_points[0] = 0
    modes = []
    for point in initial_points:
        with np.errstate(invalid="ignore", over="ignore"):
            result = minimize(potential.differentiate_coordinates, point, jac=True, tol=MODE_GRADIENT_TOLERANCE)
        modes.append(_Mode(potential=result.fun, coordinates=result.x))
    modes = sorted((mode for mode in modes if np.isfinite(mode.potential)), key=lambda mode: mode.potential)
    if not modes:
        raise InputError(
            f"The posterior density of {', '.join(posterior.free_names)} is 0 wherever it was evaluated. Check that "
            "[priors] and the fixed values suit the units of the study, or remove them to use the default priors."
        )
    return [mode for mode in modes if mode.potential < modes[0].potential + MAX_MODE_DEFICIT]


def _build_preconditioner(potential: _Potential, centre: np.ndarray) -> Preconditioner:
    _, gradient = potential.differentiate_coordinates(centre)
    shifts = DIFFERENCE_STEP * np.eye(len(centre))
    hessian = np.array([potential.differentiate_coordinates(centre + shift)[1] - gradient for shift in shifts])
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / (2 * DIFFERENCE_STEP))
    return Preconditioner(centre=centre, factor=directions / np.sqrt(np.maximum(curvatures, MIN_CURVATURE)))


def _draw_start(
    potential: _Potential,
    preconditioner: Preconditioner,
    mode: _Mode,
    latent_count: int,
    generator: np.random.Generator,
) -> ChainStart:
    """Draw the start of one chain, with a chain axis of length 1."""
    factor = np.asarray(preconditioner.factor)
    shift = DISPERSION * factor @ generator.normal(size=len(factor))
    latents = generator.normal(size=latent_count)
    max_potential = mode.potential + MAX_START_DEFICIT * (len(factor) + latent_count)
    for scale in 0.5 ** np.arange(MAX_START_HALVINGS):
        position = Position(coordinates=mode.coordinates + scale * shift, latents=scale * latents)
        value, gradient = potential.differentiate_position(position)
        if value < max_potential:
            break
    variables = {"coordinates": np.linalg.solve(factor, position.coordinates - preconditioner.centre)[None]}
    gradients = {"coordinates": (gradient.coordinates @ factor)[None]}
    if latent_count:
        variables["latents"] = (scale * latents)[None]
        gradients["latents"] = np.asarray(gradient.latents)[None]
    key = generator.integers(1 << 32, size=(1, 2), dtype=np.uint32)
    return ChainStart(variables=variables, potential=np.array([value]), gradient=gradients, key=key)
