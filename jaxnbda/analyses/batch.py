"""The fit of one model to many replicates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.fit.simulated_p_value import compute_batch_p_values
from jaxnbda.analyses.simulate.result import Replicates
from jaxnbda.analyses.sources import as_study
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.estimates import EstimateStatus, format_status
from jaxnbda.engine.fitter import has_asocial_test
from jaxnbda.engine.multistart import DEFAULT_RANDOM_START_COUNT
from jaxnbda.engine.optimiser import validate_solver
from jaxnbda.engine.parameter_values import get_free_names
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.replicated import EventSource, ReplicateFits, apply_cutoff_rule, fit_replicates
from jaxnbda.engine.study_arrays import Events
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.model_checks import get_tie_size_key
from jaxnbda.study.network_draws import read_network_draws
from jaxnbda.study.replicates import EventDraws, read_orders
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_flags, validate_integer


class ReplicateSet(NamedTuple):
    """Replicates of a study, whether simulated or supplied by the user."""

    source: EventSource
    labels: np.ndarray
    problems: np.ndarray  # the reason why each replicate cannot be used, or an empty string


def fit_batch(
    replicates: Replicates | Study | str | Path,
    *,
    orders: Any = None,
    networks: Any = None,
    limits: bool = False,
    solver: str = "newton",
    starts: int = DEFAULT_RANDOM_START_COUNT,
    progress: bool = True,
    **model: Any,
) -> pd.DataFrame:
    """Fit one model to each replicate. The table has a row for each replicate and parameter.

    A replicate that cannot be used has the status "failed" and its reason in `problem`. It affects no other.

    Args:
        replicates: The result of `simulate`, or a study whose events or networks `orders` and `networks` replace.
        orders: A list or array with a row of ids for each replicate, or an events table with a column `replicate`.
        networks: Draws by the network's name. Each is a list of networks or an array of shape
            (replicate, individual, individual). A list of names instead chooses the model's networks, as for `fit`.
        limits: Also find profile-likelihood confidence limits.
        solver, starts: As for `fit`.
        progress: Show a progress bar on standard error.
        **model: Keys of [model], which override those of the simulation or the study.
    """
    validate_flags(limits=limits, progress=progress)
    networks, model_settings = split_networks(networks, model)
    if isinstance(replicates, Replicates):
        if orders is not None:
            raise InputError("orders cannot be combined with the result of simulate. Pass a study as replicates.")
        if weights := model_settings.get("weights"):
            replicates = replace(replicates, study=replicates.study.with_stored_rates(weights))
        study = replicates[0]
        fitted_model = study.model(**model_settings)
        replicate_set = read_replicates(study, None, networks, replicates.diffusion_events)
    else:
        study, fitted_model, replicate_set = _read_user_replicates(
            as_study(replicates), orders, networks, model_settings
        )
    parameterisation = Parameterisation(study, [fitted_model])
    replicate_count = len(replicate_set.labels)
    with runtime.ProgressBar(replicate_count, "fits", label="Fitting replicates", show=progress) as bar:
        fits = fit_replicates(
            parameterisation,
            [fitted_model, fitted_model.to_asocial()],
            apply_cutoff_rule(study, replicate_set.source),
            replicate_count,
            limits=limits,
            bar=bar,
            solver=validate_solver(solver),
            starts=validate_integer("starts", starts),
        )
    return build_fits_table(parameterisation, fitted_model, fits, replicate_set)


def split_networks(networks: Any, model_settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the network draws or None, and the model settings, to which `networks` moves if it only lists names."""
    is_name_list = isinstance(networks, list | tuple) and all(
        isinstance(name, str) and not Path(name).is_file() for name in networks
    )
    if is_name_list:
        return None, model_settings | {"networks": networks}
    return networks, model_settings


def read_replicates(
    study: Study, event_draws: EventDraws | None, networks: Any, simulated_events: Sequence[Events] | None = None
) -> ReplicateSet:
    """Combine draws of events and of networks into replicates. At least one of the three must be given.

    Args:
        study: Supplies whatever the other arguments do not replace.
        event_draws: The events of each replicate.
        networks: Draws of networks, as for `fit_batch`.
        simulated_events: The simulated events of each diffusion.
    """
    network_draws = [] if networks is None else read_network_draws(networks, study)
    draw_problems = [draws.problems for draws in network_draws]
    if event_draws is not None:
        draw_problems.insert(0, event_draws.problems)
    counts = set(map(len, draw_problems))
    counts |= {events.replicate_count for events in simulated_events or ()}
    if len(counts) > 1:
        listed_counts = " and ".join(map(str, sorted(counts)))
        raise InputError(f"orders and networks must have the same number of replicates, not {listed_counts}.")
    (replicate_count,) = counts

    problems = np.full(replicate_count, "", object)
    for new_problems in draw_problems:
        problems = np.where(problems == "", new_problems, problems)
    diffusion_events = simulated_events or [
        Events.from_diffusion(diffusion, replicate_count) for diffusion in study.diffusions
    ]
    if event_draws is not None:
        diffusion_events = [
            events._replace(
                acquisition_time=draw.acquisition_time, tie_order=draw.tie_order, transmits_after=draw.transmits_after
            )
            for events, draw in zip(diffusion_events, event_draws.events, strict=True)
        ]

    def get_events(replicate_indices: np.ndarray) -> list[Events]:
        batch = [events.take_replicates(replicate_indices) for events in diffusion_events]
        for draws in network_draws:
            batch[draws.diffusion_index].networks[draws.name] = draws.get_matrices(replicate_indices)
        return batch

    labels = np.arange(replicate_count) if event_draws is None else event_draws.labels
    return ReplicateSet(source=get_events, labels=labels, problems=problems)


def build_fits_table(
    parameterisation: Parameterisation, model: Model, fits: ReplicateFits, replicate_set: ReplicateSet
) -> pd.DataFrame:
    """Return the table of `fit_batch`, with a row for each replicate and free parameter."""
    free_names = get_free_names(parameterisation, model)
    free_indices = [parameterisation.table.get_index(name) for name in free_names]
    # A model without free parameters still has a likelihood, and so one row for each replicate.
    row_names = free_names or ("",)
    problems = replicate_set.problems
    problems = np.where((problems == "") & (fits.event_count == 0), "It has no events.", problems)
    problems = np.where((problems == "") & np.isnan(fits.loglik), "The optimiser did not converge.", problems)
    is_valid = problems == ""

    def expand_replicates(values: np.ndarray, failed_value: float = np.nan) -> np.ndarray:
        return np.where(is_valid, values, failed_value).repeat(len(row_names))

    def flatten_parameters(values: np.ndarray, failed_value: float = np.nan, empty_value: float = np.nan) -> np.ndarray:
        free_values = values[:, free_indices] if free_names else empty_value
        return np.where(is_valid[:, None], free_values, failed_value).ravel()

    p_value = np.full(len(problems), np.nan)
    if has_asocial_test(model):
        df = len(free_names) - len(get_free_names(parameterisation, model.to_asocial()))
        p_value = compute_batch_p_values(parameterisation.study, model, fits.statistic, df)
    return pd.DataFrame(
        {
            "replicate": replicate_set.labels.repeat(len(row_names)),
            "parameter": np.tile(np.array(row_names, object), len(problems)),
            "estimate": flatten_parameters(fits.estimate),
            "se": flatten_parameters(fits.se),
            "lower": flatten_parameters(fits.lower),
            "upper": flatten_parameters(fits.upper),
            "loglik": expand_replicates(fits.loglik),
            "status": format_status(flatten_parameters(fits.status, EstimateStatus.FAILED, EstimateStatus.INTERIOR)),
            "events": expand_replicates(fits.event_count, 0),
            "asocial_loglik": expand_replicates(fits.null_loglik),
            "p_value": expand_replicates(p_value),
            "problem": problems.repeat(len(row_names)),
        }
    )


def _read_user_replicates(
    study: Study, orders: Any, networks: Any, model_settings: dict[str, Any]
) -> tuple[Study, Model, ReplicateSet]:
    if orders is None and networks is None:
        raise InputError("replicates must be the result of simulate, or a study together with orders= or networks=.")
    if orders is None:
        return study, study.model(**model_settings), read_replicates(study, None, networks)
    study = study.with_stored_rates(model_settings.get("weights"))
    method = model_settings.get("method") or study.model_settings.get("method", "")
    study = study.replace(_round_end_time(diffusion, method) for diffusion in study.diffusions)
    event_draws = read_orders(orders, study)
    study = event_draws.build_study(study)
    model = study.model(**model_settings)
    if model.method == "oada" and model.ties == "unordered":
        event_draws = event_draws.reject_large_ties(study, get_tie_size_key([model]))
    return study, model, read_replicates(study, event_draws, networks)


def _round_end_time(diffusion: Diffusion, method: str) -> Diffusion:
    """Extend `end_time` to the end of its period, which is the time of the simulated events in that period."""
    periods = diffusion.get_periods(method)
    if periods is None or diffusion.end_time is None:
        return diffusion
    return diffusion.replace(end_time=float(periods.find_ends(diffusion.end_time)))
