"""Complete diffusions, simulated with the parameters of posterior draws."""

from __future__ import annotations

import copy

import numpy as np

from jaxnbda import runtime
from jaxnbda.core.simulation.diffusion import SimulationInputs
from jaxnbda.core.simulation.intercepts import MAX_ABS_INTERCEPT
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.bayes.edges import replace_edge_weights
from jaxnbda.engine.bayes.posterior import Posterior
from jaxnbda.engine.bayes.sampler import Chains
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.random_keys import derive_random_key
from jaxnbda.engine.simulation_arrays import Stratum
from jaxnbda.engine.simulator import group_diffusions, run_simulation_kernel
from jaxnbda.engine.steps import round_to_period
from jaxnbda.engine.study_arrays import Events

PREDICTIVE_STREAM = 31
SIMULATION_COUNT = 500
# Each draw needs its own arrays, at a cost that exceeds that of a simulation. Larger studies therefore reuse draws.
MAX_SMALL_STUDY_SIZE = 150
LARGE_STUDY_SIMULATIONS_PER_DRAW = 10


def get_end_time(diffusion: Diffusion, method: str) -> float:
    """Return the end of observation, which defaults to the last event."""
    end = diffusion.end_time or diffusion.acquisition_time[diffusion.is_event].max(initial=0)
    return float(round_to_period(np.asarray(end), diffusion.get_periods(method)))


def simulate_draws(chains: Chains, seed: int) -> list[Events]:
    """Simulate SIMULATION_COUNT replicates of each diffusion, at evenly spaced draws.

    In TADA a replicate lasts as long as its diffusion was observed. In OADA it has as many events.
    """
    posterior = chains.posterior
    parameterisation = posterior.parameterisation
    study = parameterisation.study
    is_small = sum(len(diffusion.ids) for diffusion in study.diffusions) <= MAX_SMALL_STUDY_SIZE
    simulations_per_draw = 1 if is_small else LARGE_STUDY_SIMULATIONS_PER_DRAW
    replicate_indices = np.arange(SIMULATION_COUNT, dtype=np.int32).reshape(-1, simulations_per_draw)
    values = np.concatenate(chains.draws.values)
    latents = np.concatenate(chains.draws.position.latents)
    draw_indices = np.linspace(0, len(values) - 1, len(replicate_indices)).astype(int)

    def simulate_stratum(diffusion_indices: tuple[int, ...]) -> dict[int, Events]:
        stratum = Stratum(parameterisation, diffusion_indices)
        key = derive_random_key(seed, PREDICTIVE_STREAM, diffusion_indices[0])
        if parameterisation.has_baseline:
            max_event_count = -1
            end = get_end_time(stratum.diffusions[0], parameterisation.method)
        else:
            max_event_count = sum(int(diffusion.is_event.sum()) for diffusion in stratum.diffusions)
            end = np.inf if max_event_count else 0
        times = []
        for draw_index, indices in zip(draw_indices, replicate_indices, strict=True):
            theta = values[draw_index, : parameterisation.theta_size]
            if posterior.edge_sources:
                stratum = Stratum(_apply_edges(posterior, latents[draw_index]), diffusion_indices)
            inputs = stratum.build_inputs(theta, posterior.model.baseline == "gamma", max_event_count, end, key)
            if inputs.intercepts is not None:
                intercepts = posterior.target.effects.compute_intercepts(values[draw_index], latents[draw_index], np)
                inputs = _apply_intercepts(inputs, intercepts)
            times.append(run_simulation_kernel(inputs, key, indices, max_width=len(indices)))
        return stratum.convert_to_events(runtime.concatenate_trees(times))

    groups = group_diffusions(parameterisation)
    events = {index: item for result in map(simulate_stratum, groups) for index, item in result.items()}
    return [events[index] for index in sorted(events)]


def _apply_edges(posterior: Posterior, latents: np.ndarray) -> Parameterisation:
    """Return the parameterisation with the edge weights of one draw, and with its units unchanged."""
    parameterisation = copy.copy(posterior.parameterisation)
    weights = posterior.compute_edge_weights(latents)
    parameterisation.study = replace_edge_weights(parameterisation.study, posterior.edge_sources, weights)
    return parameterisation


def _apply_intercepts(inputs: SimulationInputs, intercepts: np.ndarray) -> SimulationInputs:
    """Use `intercepts`, shape (rate, level), instead of drawing new ones."""
    assert inputs.intercepts is not None
    totals = intercepts[:, np.asarray(inputs.intercepts.level)].sum(axis=1)
    asocial_factor, social_factor = np.exp(totals.clip(-MAX_ABS_INTERCEPT, MAX_ABS_INTERCEPT))
    return inputs._replace(
        asocial_weight=inputs.asocial_weight * asocial_factor,
        social_weight=inputs.social_weight * social_factor,
        intercepts=None,
    )
