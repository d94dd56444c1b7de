"""The scores of one sampled model, by each criterion. Those of chains that have not converged are NaN."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import pandas as pd

from jaxnbda.core.bayes.density import Evaluation
from jaxnbda.engine.bayes.evidence import CrossValidation, Estimate, cross_validate, estimate_marginal_likelihood
from jaxnbda.engine.bayes.posterior import PosteriorBuilder
from jaxnbda.engine.bayes.sampler import Chains, SamplerSettings, Status, sample_posterior

# The factor by which each test of sensitivity multiplies the prior log sd of s, by the suffix of its column.
S_LOG_SD_FACTORS = {"narrow": 0.5, "wide": 2.0}
# The last index of each random stream that a model's scores use.
BRIDGE_STREAM = 1
SENSITIVITY_STREAM = 2
FORWARD_STREAM = 3


class Scores:
    """The scores of `chains`, each computed on first use. `stream` is the one that sampled them."""

    def __init__(self, chains: Chains, settings: SamplerSettings, stream: tuple[int, ...]) -> None:
        self.chains = chains
        self._settings = settings
        self._stream = stream

    @cached_property
    def evaluation(self) -> Evaluation:
        return self.chains.posterior.evaluate_positions(self.chains.positions)

    @cached_property
    def marginal_likelihood(self) -> Estimate:
        if self.chains.status is not Status.CONVERGED:
            return Estimate()
        generator = self._settings.create_generator(*self._stream, BRIDGE_STREAM)
        return estimate_marginal_likelihood(self.chains, np.asarray(self.evaluation.log_density), generator)

    @cached_property
    def loo(self) -> CrossValidation:
        if self.chains.status is not Status.CONVERGED:
            return CrossValidation.build_missing()
        return cross_validate(np.asarray(self.evaluation.logliks))

    def tabulate_terms(self) -> pd.DataFrame:
        """Return the leave-one-out prediction of each term. Its Pareto k is NaN if no parameter affects it."""
        labels = self.chains.posterior.terms.labels
        pareto_k = np.where(self.loo.pareto_k == -np.inf, np.nan, self.loo.pareto_k)
        return labels.assign(
            elpd_loo=np.resize(self.loo.pointwise, len(labels)), pareto_k=np.resize(pareto_k, len(labels))
        )

    def tabulate_criteria(self, asocial: Estimate) -> dict[str, float]:
        """Return the columns of the criteria, given the log marginal likelihood of the asocial model."""
        marginal = self.marginal_likelihood
        return {
            "log_marginal_likelihood": marginal.value,
            "log_marginal_likelihood_se": marginal.se,
            "log_bayes_factor": marginal.value - asocial.value,
            "log_bayes_factor_se": math.hypot(marginal.se, asocial.se),
            "elpd_loo": self.loo.elpd.value,
            "elpd_loo_se": self.loo.elpd.se,
            "max_pareto_k": self.loo.max_pareto_k,
        }

    def tabulate_sensitivity(self, builder: PosteriorBuilder, asocial: Estimate) -> dict[str, float]:
        """Repeat the Bayes factor under each of S_LOG_SD_FACTORS. It is NaN unless an s has a lognormal prior."""
        columns = {}
        for index, (suffix, factor) in enumerate(S_LOG_SD_FACTORS.items()):
            posterior = builder.build_posterior(self.chains.posterior.model, factor)
            pairs = zip(posterior.quantities, self.chains.posterior.quantities, strict=True)
            marginal = Estimate()
            if any(new.prior != old.prior for new, old in pairs) and not math.isnan(self.marginal_likelihood.value):
                stream = (*self._stream, SENSITIVITY_STREAM, index)
                chains = sample_posterior(posterior, self._settings.for_auxiliary_run(), stream)
                marginal = Scores(chains, self._settings, stream).marginal_likelihood
            columns[f"log_bayes_factor_{suffix}"] = marginal.value - asocial.value
        return columns
