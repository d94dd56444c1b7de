"""Bayesian fits, by Hamiltonian Monte Carlo on the likelihood of `fit`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.sample import findings
from jaxnbda.analyses.sample.comparison import CRITERION_COLUMNS, compare_models
from jaxnbda.analyses.sample.result import MODEL_STREAM, Sample, SampleComparison
from jaxnbda.analyses.saving import save_to_out
from jaxnbda.analyses.sources import as_study, require_events
from jaxnbda.engine.bayes.posterior import PosteriorBuilder, create_builders
from jaxnbda.engine.bayes.sampler import SamplerSettings, sample_posterior
from jaxnbda.errors import ConvergenceWarning, InputError
from jaxnbda.report.run import Run
from jaxnbda.size_limits import require_within_limit
from jaxnbda.specification.model import Model
from jaxnbda.specification.priors import parse_priors
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_choice, validate_flags, validate_integer, validate_mapping

# Fewer iterations than these cannot adapt the sampler, or estimate its diagnostics.
MIN_WARMUP = 20
MIN_DRAW_COUNT = 20


class _Options(NamedTuple):
    sampler: SamplerSettings
    priors: Mapping[str, str]
    overrides: dict[str, Any]


class _Job:
    """A study with the caller's options applied. `plain_study` and `overrides` lack the keys that only `sample` has."""

    def __init__(self, source: Study | str | Path, options: _Options) -> None:
        self.study = require_events(as_study(source))
        self.plain_study, self._varying_terms, self.overrides = self.study.split_varying_terms(options.overrides)
        self._prior_settings = {**self.study.prior_settings, **options.priors}
        self._sampler = options.sampler

    def create_builders(self, models: Sequence[Model]) -> dict[Model, PosteriorBuilder]:
        priors = parse_priors(self._prior_settings, f"{self.study.name}, [priors]")
        return create_builders(self.study, models, self._varying_terms, priors)

    def build_run(self, **settings: Any) -> Run:
        sampler = self._sampler
        settings |= {"chains": sampler.chain_count, "warmup": sampler.warmup, "draws": sampler.draw_count}
        settings |= self._varying_terms.to_settings()
        return build_run("sample", self.study, seed=sampler.seed, priors=self._prior_settings, **settings)


def sample(
    study: Study | str | Path,
    *,
    priors: Mapping[str, str] | None = None,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 2_000,
    prior_only: bool = False,
    compare: bool = False,
    criterion: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    progress: bool = True,
    **model: Any,
) -> Sample | SampleComparison:
    """Sample the posterior of a model, or compare the posteriors of several.

    Chains that fail the convergence checks are rerun or extended. If they still fail, the result has no summaries,
    and a `ConvergenceWarning` says what to change.

    Args:
        study: A study, a diffusion or the path of a study file.
        priors: Keys of [priors], such as `{"s:*": "lognormal(0, 2)"}`, which override the study's.
        chains: The number of chains.
        warmup: The iterations in which each chain adapts, and which are discarded.
        draws: The iterations that each chain keeps.
        prior_only: Sample the priors, for a prior predictive check.
        compare: Sample and rank the models of [compare].
        criterion: With `compare`: "marginal" (the default), "loo" or "lfo".
        seed: The same seed gives the same tables.
        out: The output directory.
        progress: Show a progress bar on standard error.
        **model: Keys of [model] or, with `compare`, of [compare], which override the study's.
    """
    validate_flags(prior_only=prior_only, compare=compare, progress=progress)
    settings = SamplerSettings(
        chain_count=validate_integer("chains", chains, minimum=1),
        warmup=validate_integer("warmup", warmup, minimum=MIN_WARMUP),
        draw_count=validate_integer("draws", draws, minimum=MIN_DRAW_COUNT),
        seed=validate_integer("seed", seed),
        show_progress=progress,
    )
    require_within_limit(settings.chain_count * (settings.warmup + settings.draw_count), "iterations of all chains")
    if compare and prior_only:
        raise InputError("prior_only applies to one model, so it cannot be combined with compare. Omit one of them.")
    if criterion is not None and not compare:
        raise InputError(f"criterion={criterion!r} ranks the models of a comparison. Add compare, or omit criterion.")

    options = _Options(sampler=settings, priors=validate_mapping("priors", priors), overrides=model)
    result: Sample | SampleComparison
    if compare:
        criterion = validate_choice("criterion", "marginal" if criterion is None else criterion, CRITERION_COLUMNS)
        result = _sample_model_set(study, options, criterion=criterion, out=out)
    else:
        result = _sample_model(study, options, prior_only=bool(prior_only), out=out)
    if message := findings.describe_failure(result):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


@save_to_out(Sample, command="sample")
def _sample_model(study: Study | str | Path, options: _Options, *, prior_only: bool, out: str | Path | None) -> Sample:
    job = _Job(study, options)
    model = job.plain_study.model(**job.overrides)
    builder = job.create_builders([model, model.to_asocial()])[model]
    posterior = builder.build_posterior(model)
    chains = sample_posterior(posterior.condition_on(0) if prior_only else posterior, options.sampler, MODEL_STREAM)
    run = job.build_run(**model.to_settings(), prior_only=prior_only)
    return Sample(run=run, study=job.study, model=model, _builder=builder, _chains=chains, _settings=options.sampler)


@save_to_out(SampleComparison, command="sample")
def _sample_model_set(
    study: Study | str | Path, options: _Options, *, criterion: str, out: str | Path | None
) -> SampleComparison:
    job = _Job(study, options)
    models = job.plain_study.models(**job.overrides)
    require_within_limit(len(models), "sampled models", f"{job.study.name}, [compare]")
    run = job.build_run(criterion=criterion, models=[model.to_settings() for model in models])
    return compare_models(run, job.study, job.create_builders(models), options.sampler)
