"""The criteria by which posteriors are compared: marginal likelihood, leave-one-out and leave-future-out."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from jaxnbda.core.bayes.density import Position
from jaxnbda.engine.bayes.posterior import Posterior
from jaxnbda.engine.bayes.sampler import Chains, SamplerSettings, Status, sample_posterior

# Above this Pareto k, importance sampling is unreliable (Vehtari et al. 2024).
MAX_PARETO_K = 0.7
# Leave-future-out predicts every term after this proportion of them.
INITIAL_TERM_PROPORTION = 0.2
# The proposal of bridge sampling has a dense covariance only with at least this many draws for each dimension.
MIN_DRAWS_PER_DENSE_DIMENSION = 40
# The root of the bridge equation lies within this distance of the range of the log density ratios.
BRIDGE_BRACKET_MARGIN = 50.0
# Log-likelihoods that vary less than this do not depend on the parameters, so their importance weights are equal.
MIN_LOGLIK_RANGE = 1e-9


class Estimate(NamedTuple):
    value: float = math.nan
    se: float = math.nan


class CrossValidation(NamedTuple):
    """The expected log predictive density (elpd) of each term that was left out, and its Pareto k."""

    pointwise: np.ndarray
    pareto_k: np.ndarray

    @classmethod
    def build_missing(cls) -> CrossValidation:
        return cls(pointwise=np.full(1, np.nan), pareto_k=np.full(1, np.nan))

    @property
    def max_pareto_k(self) -> float:
        """The largest Pareto k, which is NaN if no term depends on the parameters."""
        largest = self.pareto_k.max()
        return math.nan if largest == -np.inf else float(largest)

    @property
    def elpd(self) -> Estimate:
        return sum_pointwise(self.pointwise)


def sum_pointwise(values: np.ndarray) -> Estimate:
    """Return the sum of `values`, and its standard error under the sampling of terms."""
    return Estimate(value=float(values.sum()), se=math.sqrt(len(values) * values.var()))


def estimate_marginal_likelihood(chains: Chains, log_densities: np.ndarray, generator: np.random.Generator) -> Estimate:
    """Estimate the log marginal likelihood by optimal bridge sampling (Meng & Wong 1996; Gronau et al. 2017).

    The first half of each chain determines a normal proposal, and the second half enters the estimate.

    Args:
        chains: Draws of the posterior.
        log_densities: The unnormalised log density at `chains.positions`.
        generator: The source of the proposal's draws.
    """
    from arviz_stats.base import array_stats

    posterior = chains.posterior
    points = np.concatenate(chains.draws.position, axis=2)
    half = points.shape[1] // 2
    proposal = _fit_proposal(np.concatenate(points[:, :half]), posterior.coordinate_count)
    posterior_ratios = log_densities.reshape(points.shape[:2])[:, half:] - proposal.compute_log_density(
        points[:, half:]
    )

    proposed = proposal.draw_points(posterior_ratios.size, generator)
    evaluation = posterior.evaluate_positions(Position(*np.split(proposed, [posterior.coordinate_count], axis=1)))
    proposal_ratios = np.fmax(evaluation.log_density - proposal.compute_log_density(proposed), -np.inf)

    def compute_imbalance(log_integral: float) -> float:
        """Return the difference between the two sides of the estimating equation, which decreases."""
        return logsumexp(-np.logaddexp(0, log_integral - proposal_ratios)) - logsumexp(
            -np.logaddexp(0, posterior_ratios - log_integral)
        )

    extremes = [posterior_ratios.min(), posterior_ratios.max(), proposal_ratios.max()]
    log_integral = brentq(
        compute_imbalance, min(extremes) - BRIDGE_BRACKET_MARGIN, max(extremes) + BRIDGE_BRACKET_MARGIN
    )

    # The relative mean squared error of Fruehwirth-Schnatter (2004).
    proposal_terms = expit(proposal_ratios - log_integral)
    posterior_terms = expit(log_integral - posterior_ratios)
    variance = (proposal_terms / proposal_terms.mean()).var() / proposal_terms.size
    variance += (posterior_terms / posterior_terms.mean()).var() / array_stats.ess(posterior_terms, method="mean")
    return Estimate(value=log_integral + posterior.terms.loglik_offsets.sum(), se=math.sqrt(variance))


def cross_validate(logliks: np.ndarray) -> CrossValidation:
    """Leave out each term of `logliks`, shape (draw, term), by Pareto-smoothed importance sampling."""
    pointwise = []
    pareto_k = []
    for term_logliks in logliks.T:
        log_weights, k = _smooth_log_weights(-term_logliks)
        pointwise.append(logsumexp(log_weights + term_logliks))
        pareto_k.append(k)
    return CrossValidation(pointwise=np.array(pointwise), pareto_k=np.array(pareto_k))


def validate_forward(
    posterior: Posterior, settings: SamplerSettings, stream: tuple[int, ...]
) -> CrossValidation | Status:
    """Predict each term from the earlier ones only (Buerkner, Gabry & Vehtari 2020).

    The draws of an earlier fit are reweighted by the terms since, until their Pareto k calls for a refit.

    Returns:
        The predictions, or the status of a refit that failed.
    """
    term_count = posterior.terms.term_count
    pointwise: list[float] = []
    pareto_k = []
    logliks = log_ratios = np.zeros(0)
    for term in range(math.floor(INITIAL_TERM_PROPORTION * term_count), term_count):
        log_weights, k = _smooth_log_weights(log_ratios) if pointwise else (log_ratios, np.inf)
        if not k <= MAX_PARETO_K:
            refit = sample_posterior(posterior.condition_on(term), settings, (*stream, term))
            if refit.status is not Status.CONVERGED:
                return refit.status
            logliks = np.fmax(refit.posterior.evaluate_positions(refit.positions).logliks, -np.inf)
            log_ratios = np.zeros(len(logliks))
            log_weights, k = _smooth_log_weights(log_ratios)
        pointwise.append(logsumexp(log_weights + logliks[:, term]))
        pareto_k.append(k)
        log_ratios = log_ratios + logliks[:, term]
    return CrossValidation(pointwise=np.array(pointwise), pareto_k=np.array(pareto_k))


def _smooth_log_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Return normalised log weights and their Pareto k, which is minus infinity if they are equal."""
    from arviz_stats.base import array_stats

    if np.ptp(log_ratios) < MIN_LOGLIK_RANGE:
        return np.full(len(log_ratios), -math.log(len(log_ratios))), -np.inf
    # psislw takes the log-likelihood of what is left out, which is minus the log ratio.
    with np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(-log_ratios)
    return log_weights - logsumexp(log_weights), float(k)


class _NormalProposal(NamedTuple):
    """A normal distribution in which only the first `len(factor)` standardised dimensions are correlated."""

    mean: np.ndarray
    sd: np.ndarray
    factor: np.ndarray  # the lower Cholesky factor of their correlations

    def draw_points(self, point_count: int, generator: np.random.Generator) -> np.ndarray:
        deviates = generator.normal(size=(point_count, len(self.mean)))
        deviates[:, : len(self.factor)] = deviates[:, : len(self.factor)] @ self.factor.T
        return self.mean + self.sd * deviates

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        deviates = ((points - self.mean) / self.sd).reshape(-1, len(self.mean))
        deviates[:, : len(self.factor)] = solve_triangular(self.factor, deviates[:, : len(self.factor)].T, lower=True).T
        log_normaliser = np.log(self.sd * math.sqrt(2 * math.pi)).sum() + np.log(self.factor.diagonal()).sum()
        return -(deviates**2).sum(axis=1).reshape(points.shape[:-1]) / 2 - log_normaliser


def _fit_proposal(points: np.ndarray, coordinate_count: int) -> _NormalProposal:
    point_count, dimension_count = points.shape
    is_dense = point_count >= MIN_DRAWS_PER_DENSE_DIMENSION * dimension_count
    correlation = np.corrcoef(points[:, : dimension_count if is_dense else coordinate_count].T)
    factor = np.linalg.cholesky(np.atleast_2d(correlation))
    return _NormalProposal(mean=points.mean(axis=0), sd=points.std(axis=0), factor=factor)
