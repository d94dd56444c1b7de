"""Running chains until they pass the convergence checks, or until the remedies are exhausted."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.bayes.chains import BLOCK_LENGTH, ChainStart, Draws, Preconditioner, advance_chains, initialise_chains
from jaxnbda.core.bayes.density import Position
from jaxnbda.engine.bayes.posterior import Posterior
from jaxnbda.engine.bayes.starts import draw_starts
from jaxnbda.size_limits import require_within_limit

SAMPLER_STREAM = 30
# The second is used if the first gives any divergence.
TARGET_ACCEPTANCES = (0.9, 0.99)
MAX_DIVERGENT_PROPORTION = 0.001
MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_DOUBLING_COUNT = 2
MIN_AUXILIARY_DRAW_COUNT = 1_000
TAIL_PROBABILITIES = (0.05, 0.95)

_initialise_chains = runtime.CompiledKernel(initialise_chains)
_advance_chains = runtime.CompiledKernel(advance_chains, fuse_loops=True)


class Status(enum.StrEnum):
    CONVERGED = "converged"
    DIVERGENT = "divergent"
    NOT_CONVERGED = "not converged"


@dataclass(frozen=True, kw_only=True)
class SamplerSettings:
    chain_count: int
    warmup: int
    draw_count: int  # for each chain, before any doubling
    seed: int
    show_progress: bool
    is_auxiliary: bool = False  # whether the draws serve only to estimate a criterion

    def for_auxiliary_run(self) -> SamplerSettings:
        """Return settings with fewer draws, under which a tolerable number of divergences causes no restart."""
        draw_count = max(self.draw_count // 2, min(self.draw_count, MIN_AUXILIARY_DRAW_COUNT))
        return replace(self, draw_count=draw_count, is_auxiliary=True)

    def create_generator(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(SAMPLER_STREAM, *stream)))


class Diagnostics(NamedTuple):
    """The rank-normalised diagnostics of Vehtari et al. (2021), each of shape (parameter,)."""

    ess_bulk: np.ndarray
    r_hat: np.ndarray
    ess_tail: np.ndarray

    @property
    def has_converged(self) -> np.ndarray:
        return (self.r_hat <= MAX_R_HAT) & (np.minimum(self.ess_bulk, self.ess_tail) >= MIN_ESS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Chains:
    """The draws of a posterior after warm-up. The arrays have the leading axes (chain, draw)."""

    posterior: Posterior
    draws: Draws
    parameters: np.ndarray  # the free parameters, on their natural scales
    diagnostics: Diagnostics
    target_acceptance: float

    @property
    def divergence_count(self) -> int:
        return int(self.draws.is_divergent.sum())

    @property
    def status(self) -> Status:
        if self.divergence_count > MAX_DIVERGENT_PROPORTION * self.draws.is_divergent.size:
            return Status.DIVERGENT
        return Status.CONVERGED if self.diagnostics.has_converged.all() else Status.NOT_CONVERGED

    @property
    def positions(self) -> Position:
        """The positions of all chains, along one axis."""
        return jax.tree.map(np.concatenate, self.draws.position)


def sample_posterior(posterior: Posterior, settings: SamplerSettings, stream: tuple[int, ...] = ()) -> Chains:
    """Sample `posterior`, with a higher target acceptance after a divergence, and with more draws if necessary.

    Args:
        posterior: The posterior.
        settings: The chains.
        stream: Distinguishes the random numbers from those of other runs with the same seed.
    """
    latent_value_count = settings.chain_count * (settings.warmup + settings.draw_count) * posterior.latent_count
    require_within_limit(latent_value_count, "iterations times intercepts and uncertain edges")
    preconditioner, starts = draw_starts(posterior, settings.chain_count, settings.create_generator(*stream))
    for target_acceptance in TARGET_ACCEPTANCES:
        runner = _ChainRunner(posterior, preconditioner, starts, target_acceptance, settings)
        for doubling_count in range(MAX_DOUBLING_COUNT + 1):
            chains = runner.extend_chains(settings.draw_count << doubling_count)
            has_diverged = chains.status is Status.DIVERGENT if settings.is_auxiliary else chains.divergence_count > 0
            needs_restart = has_diverged and target_acceptance < TARGET_ACCEPTANCES[-1]
            if needs_restart or chains.status is not Status.NOT_CONVERGED:
                break
        if not needs_restart:
            break
    return chains


def compute_diagnostics(parameters: np.ndarray) -> Diagnostics:
    """Compute the diagnostics of draws with the shape (chain, draw, parameter)."""
    from arviz_stats.base import array_stats

    series = np.moveaxis(parameters, 2, 0)
    if not len(series):
        return Diagnostics(*np.zeros((len(Diagnostics._fields), 0)))
    if len(parameters) == 1:
        # R-hat needs two chains.
        series = np.concatenate(np.split(series[..., series.shape[2] % 2 :], 2, axis=2), axis=1)
    # A chain that never moves has NaN diagnostics, which fail the checks.
    with np.errstate(invalid="ignore", divide="ignore"):
        return Diagnostics(
            ess_bulk=array_stats.ess(series, method="bulk"),
            r_hat=array_stats.rhat(series),
            ess_tail=array_stats.ess(series, method="tail", prob=TAIL_PROBABILITIES),
        )


class _ChainRunner:
    """Chains that can be continued. Each core or device takes one chain at a time."""

    def __init__(
        self,
        posterior: Posterior,
        preconditioner: Preconditioner,
        starts: ChainStart,
        target_acceptance: float,
        settings: SamplerSettings,
    ) -> None:
        self._posterior = posterior
        self._settings = settings
        self._target_acceptance = target_acceptance
        self._shared = runtime.put_on_devices((posterior.sampling_target, preconditioner, np.array(target_acceptance)))
        self._states = self._map_chains(lambda batch: _initialise_chains(batch, warmup=settings.warmup), starts)
        self._blocks: list[Draws] = []

    def extend_chains(self, draw_count: int) -> Chains:
        """Run the chains until each has `draw_count` draws after its warm-up."""
        settings = self._settings
        block_count = math.ceil((settings.warmup + draw_count) / BLOCK_LENGTH) - len(self._blocks)
        iteration_count = block_count * BLOCK_LENGTH * settings.chain_count
        with runtime.ProgressBar(iteration_count, "iterations", label="Sampling", show=settings.show_progress) as bar:

            def advance_batch(states: Any) -> tuple[Any, list[Draws]]:
                blocks = []
                for _ in range(block_count):
                    states, block = _advance_chains(*self._shared, states, warmup=settings.warmup)
                    blocks.append(block)
                    bar.update(min(block.potential.size, iteration_count - bar.n))
                return states, blocks

            self._states, blocks = self._map_chains(advance_batch, self._states)
        self._blocks += blocks
        kept = slice(settings.warmup, settings.warmup + draw_count)
        draws = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1)[:, kept], *self._blocks)
        parameters = self._posterior.compute_parameters(draws.values)
        return Chains(
            posterior=self._posterior,
            draws=draws,
            parameters=parameters,
            diagnostics=compute_diagnostics(parameters),
            target_acceptance=self._target_acceptance,
        )

    @staticmethod
    def _map_chains(function: Any, chains: Any) -> Any:
        return runtime.map_rows(lambda _, batch: function(batch), chains, width=1, capacity=1)
