"""The tables of a Bayesian fit. Every summary of chains that have not converged is NaN."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxnbda.analyses.rate_ratios import add_rate_ratios
from jaxnbda.engine import attribution
from jaxnbda.engine.bayes.posterior import Posterior
from jaxnbda.engine.bayes.sampler import Chains, Status


def summarise_draws(chains: Chains, values: np.ndarray) -> pd.DataFrame:
    """Return the mean, sd, median and equal-tailed interval of each column of `values`, shape (draw, column)."""
    level = chains.posterior.model.level
    # A parameter with a heavy tail can overflow.
    with np.errstate(over="ignore", invalid="ignore"):
        median, lower, upper = np.quantile(values, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)
        moments = {"mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1)}
    table = pd.DataFrame({**moments, "median": median, "lower": lower, "upper": upper})
    return table if chains.status is Status.CONVERGED else table * np.nan


def build_posterior_table(chains: Chains) -> pd.DataFrame:
    table = summarise_draws(chains, np.concatenate(chains.parameters)).assign(**chains.diagnostics._asdict())
    table.insert(0, "parameter", chains.posterior.free_names)
    return add_rate_ratios(table)


def build_draw_table(chains: Chains) -> pd.DataFrame:
    chain, draw = np.indices(chains.parameters.shape[:2]).reshape(2, -1)
    parameters = dict(zip(chains.posterior.free_names, np.concatenate(chains.parameters).T, strict=True))
    return pd.DataFrame({"chain": chain, "draw": draw, **parameters})


def build_prior_table(posteriors: Iterable[Posterior]) -> pd.DataFrame:
    """List the distinct priors of the free parameters."""
    rows = [
        (spec.name, quantity.description, str(quantity.prior), "default" if quantity.is_default else "user")
        for posterior in posteriors
        for spec, quantity in zip(posterior.specs, posterior.quantities, strict=True)
        if quantity.prior is not None
    ]
    return pd.DataFrame(dict.fromkeys(rows).keys(), columns=["parameter", "quantity", "prior", "source"])


def build_random_effect_table(chains: Chains) -> pd.DataFrame | None:
    """Build `Sample.random_effects`, which is None without intercepts."""
    posterior = chains.posterior
    values = np.concatenate(chains.draws.values)
    components = posterior.target.effects.compute_components(values, chains.positions.latents, np)
    blocks = [
        pd.DataFrame({"term": grouping.name, "level": grouping.levels, "rate": rate}).join(
            summarise_draws(chains, draws)
        )
        for grouping, draws_by_rate in zip(posterior.parameterisation.groupings, components, strict=True)
        for rate, draws in draws_by_rate.items()
    ]
    return pd.concat(blocks, ignore_index=True) if blocks else None


def build_edge_table(chains: Chains) -> pd.DataFrame | None:
    """Build `Sample.edges`, which is None without uncertain edges."""
    posterior = chains.posterior
    if not posterior.edge_sources:
        return None
    labels = pd.concat([source.labels for source in posterior.edge_sources], ignore_index=True)
    return labels.join(summarise_draws(chains, posterior.compute_edge_weights(np.asarray(chains.positions.latents))))


def compute_shares(posterior: Posterior, route_counts: np.ndarray) -> np.ndarray:
    """Return each network's proportion of the eligible events and of all events, shape (2, draw, network)."""
    parameterisation = posterior.parameterisation
    eligible_count = attribution.count_eligible_events(parameterisation).sum()
    event_count = sum(diffusion.is_event.sum() for diffusion in parameterisation.study.diffusions)
    social_counts = route_counts[:, parameterisation.theta_social_routes]
    return np.stack([social_counts / (count or np.nan) for count in (eligible_count, event_count)])


def build_social_share_table(chains: Chains, shares: np.ndarray) -> pd.DataFrame:
    """Build `Sample.social_share` from the result of `compute_shares`."""
    parameterisation = chains.posterior.parameterisation
    eligible, all_events = (summarise_draws(chains, values) for values in shares)
    return pd.DataFrame(
        {
            "parameter": parameterisation.names[parameterisation.table.s_slice],
            "share": eligible["median"],
            "lower": eligible["lower"],
            "upper": eligible["upper"],
            "share_all_events": all_events["median"],
            "share_own_diffusions": attribution.rescale_to_own_diffusions(
                parameterisation, eligible["median"].to_numpy()
            ),
            "mean": eligible["mean"],
            "mean_all_events": all_events["mean"],
            "lower_all_events": all_events["lower"],
            "upper_all_events": all_events["upper"],
        }
    )
