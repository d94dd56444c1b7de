"""The `fit` function: one model, fitted to the observed diffusions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxnbda.analyses.fit.result import Fit, fit_model
from jaxnbda.analyses.fit.simulated_p_value import needs_simulated_test, run_simulated_test
from jaxnbda.analyses.saving import save_to_out
from jaxnbda.analyses.sources import as_study, require_events
from jaxnbda.engine.multistart import DEFAULT_RANDOM_START_COUNT
from jaxnbda.engine.optimiser import validate_solver
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_flags, validate_integer, validate_mapping, validate_replicate_count


@save_to_out(Fit)
def fit(
    study: Study | str | Path,
    *,
    limits: bool = True,
    ratio: Iterable[Sequence[str]] = (),
    difference: Iterable[Sequence[str]] = (),
    against: Mapping[str, Any] | Iterable[Mapping[str, Any]] = (),
    solver: str = "newton",
    starts: int = DEFAULT_RANDOM_START_COUNT,
    replicates: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    progress: bool = True,
    **model: Any,
) -> Fit:
    """Fit one model by maximum likelihood, and test it against asocial learning.

    Args:
        study: A study, a diffusion or the path of a study file.
        limits: Whether to find the profile-likelihood confidence interval of every parameter.
        ratio, difference: Pairs of s or of coefficients to compare, such as [("s:a", "s:b")].
        against: Smaller models to test this one against. Each has the keys of [model] in which it differs, such
            as [{"networks": ["a"]}, {"asocial": []}].
        solver: "newton", or "lbfgs" (optax) or "lbfgsb" (jaxopt) as a cross-check.
        starts: The number of random starts for a model with social covariates. Simpler models use fewer.
        replicates: The number of asocial diffusions for the simulated p-value, which a fit gets if its chi-squared
            p-value is between 0.01 (0.001 under the threshold rule) and 0.25, or if its cut-off keeps learners. The
            default is 2,000, or fewer for a borderline p-value when refits are costly. 0 skips the simulation.
        seed: The seed of that simulation.
        out: The output directory.
        progress: Whether to show a progress bar on standard error.
        **model: Keys of [model], which override the study's: method, baseline, networks, asocial, social,
            multiplicative, fixed, reference, level, ties, tied_by, transmission and random.

    Returns:
        The estimates, the test and the proportion of events that came through each network.
    """
    validate_flags(limits=limits, progress=progress)
    study = require_events(as_study(study))
    specification = study.model(**model)
    solver = validate_solver(solver)
    starts = validate_integer("starts", starts)
    if replicates is not None and validate_integer("replicates", replicates) > 0:
        replicates = validate_replicate_count(replicates)
    seed = validate_integer("seed", seed)
    contrasts = [*_validate_contrasts("ratio", ratio), *_validate_contrasts("difference", difference)]
    submodels = _parse_submodels(study, specification, against)

    result = fit_model(study, specification, solver=solver, starts=starts, limits=limits)
    if submodels:
        tests = [
            asdict(result.test_against(fit_model(study, submodel, solver=solver, starts=starts, limits=False)))
            for submodel in submodels.values()
        ]
        result = replace(result, tests=pd.DataFrame(tests, list(submodels)).reset_index(names="against"))
    if contrasts:
        rows = [result.contrast(first, second, kind) for first, second, kind in contrasts]
        result = replace(result, contrasts=pd.concat(rows, ignore_index=True))
    if needs_simulated_test(result):
        result = run_simulated_test(result, replicates=replicates, seed=seed, progress=progress)
    return result


def _parse_submodels(study: Study, model: Model, against: Any) -> dict[str, Model]:
    """Return the models that `against` specifies, by their differences from `model` as text."""
    submodels = {}
    for item in against if isinstance(against, list | tuple) else [against]:
        if not isinstance(item, Mapping):
            raise InputError(f'Each item of against must have keys of [model], as {{"asocial": []}}, not {item!r}.')
        changes = dict(item)
        label = ", ".join(f"{key} = {value!r}" for key, value in changes.items())
        if "fixed" in changes:
            changes["fixed"] = dict(model.fixed) | validate_mapping("against: fixed", changes["fixed"])
        submodels[label] = study.with_model(model.to_settings()).model(**changes)
    return submodels


def _validate_contrasts(kind: str, pairs: Iterable[Sequence[str]]) -> list[tuple[str, str, str]]:
    """Return (first, second, kind) for each of `pairs`, the value of the parameter named `kind`."""
    contrasts = []
    for pair in pairs:
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2
        if not (is_pair and all(isinstance(name, str) for name in pair)):
            raise InputError(
                f'Each item of {kind} must be a pair of parameters, not {pair!r}. Write {kind}=[("s:a", "s:b")].'
            )
        contrasts.append((pair[0], pair[1], kind))
    return contrasts
