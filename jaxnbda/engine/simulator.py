"""The simulation of replicates of a study under a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from jaxnbda import runtime
from jaxnbda.core.simulation.diffusion import SimulatedTimes, SimulationInputs, SparseNetwork, simulate_events
from jaxnbda.core.simulation.rule_networks import RuleNetworks
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.random_keys import derive_random_key
from jaxnbda.engine.simulation_arrays import Stratum, is_exogenous
from jaxnbda.engine.steps import round_to_period
from jaxnbda.engine.study_arrays import Events
from jaxnbda.errors import InputError
from jaxnbda.validation import require_known, validate_integer, validate_number

LearnerCounts = int | Mapping[str, int] | None
EndTime = float | str | None

STATE_BYTES_PER_INDIVIDUAL = 64
STATE_BYTES_PER_EDGE = 8
MAX_BATCH_WIDTH = 1 << 14
MAX_CPU_BATCH_WIDTH = 128

_simulate_events = runtime.CompiledKernel(simulate_events, fuse_loops=True)


class Simulator:
    """A source of simulated replicates, each of which depends only on `key` and its own index.

    Args:
        parameterisation: The study and the parameters of one model.
        theta: The values of those parameters.
        is_gamma: Whether the baseline is gamma.
        key: The seed and the random stream.
        learners: The number of events after which a diffusion ends: one for all diffusions, or a mapping by name. It
            defaults to the observed number, unless `end_time` applies.
        end_time: The time at which a diffusion ends, or "study" for its own `end_time` if it has one.
    """

    def __init__(
        self,
        parameterisation: Parameterisation,
        theta: np.ndarray,
        is_gamma: bool,
        key: tuple[int, ...],
        learners: LearnerCounts = None,
        end_time: EndTime = None,
    ) -> None:
        _validate_stopping_rule(parameterisation, learners, end_time)
        study = parameterisation.study
        groups = group_diffusions(parameterisation)
        self._key = key
        self._strata = [Stratum(parameterisation, diffusion_indices) for diffusion_indices in groups]
        intercept_key = derive_random_key(*key, len(groups))  # The lower indices are the streams of the strata.
        self._inputs = []
        for stratum in self._strata:
            end = _resolve_end_time(stratum.diffusions[0], end_time, parameterisation)
            if end < np.inf and learners is None:
                max_event_count = -1
            else:
                max_event_count = sum(_resolve_learner_count(diffusion, learners) for diffusion in stratum.diffusions)
            end = end if max_event_count else 0
            self._inputs.append(stratum.build_inputs(theta, is_gamma, max_event_count, end, intercept_key))
        if not any(inputs.end for inputs in self._inputs):
            raise InputError(f"{study.name} has no events. Set learners to the number of events to simulate.")

    def simulate_events(self, replicate_indices: np.ndarray) -> list[Events]:
        """Return the events of each diffusion in these replicates."""
        events: dict[int, Events] = {}
        for stratum_index, (stratum, inputs) in enumerate(zip(self._strata, self._inputs, strict=True)):
            key = derive_random_key(*self._key, stratum_index)
            events |= stratum.convert_to_events(run_simulation_kernel(inputs, key, replicate_indices))
        return [events[diffusion_index] for diffusion_index in sorted(events)]


def group_diffusions(parameterisation: Parameterisation) -> Sequence[tuple[int, ...]]:
    """Return the indices of the diffusions that are simulated together: a stratum in OADA, and otherwise one each."""
    study = parameterisation.study
    return [(index,) for index in range(len(study.diffusions))] if parameterisation.has_baseline else study.strata


def run_simulation_kernel(
    inputs: SimulationInputs, key: np.uint64, replicate_indices: np.ndarray, max_width: int = MAX_BATCH_WIDTH
) -> SimulatedTimes:
    """Simulate the replicates of one stratum, in batches of at most `max_width` for each device."""
    state_bytes = STATE_BYTES_PER_INDIVIDUAL * len(inputs.transmission_start)
    for network in inputs.network.networks if isinstance(inputs.network, RuleNetworks) else [inputs.network]:
        if isinstance(network, SparseNetwork):
            state_bytes += STATE_BYTES_PER_EDGE * len(network.snapshot_offsets)
    if inputs.intercepts is not None:
        state_bytes += STATE_BYTES_PER_INDIVIDUAL * inputs.asocial_weight.size
    width = runtime.choose_batch_width(state_bytes, max_width=max_width, max_cpu_width=MAX_CPU_BATCH_WIDTH)
    device_inputs = runtime.put_on_devices(inputs)
    return runtime.map_rows(
        lambda _, batch: _simulate_events(device_inputs, key, batch),
        replicate_indices.astype(np.int32),
        width=width,
        capacity=width,
    )


def _validate_stopping_rule(parameterisation: Parameterisation, learners: LearnerCounts, end_time: EndTime) -> None:
    if not isinstance(end_time, Real | str | None):
        raise InputError(f'end_time must be a number or "study", not {end_time!r}.')
    if end_time not in (None, "study") and not parameterisation.has_baseline:
        raise InputError(
            f"end_time={end_time!r} cannot apply, because oada has no times. "
            'Set learners instead, or set method to "tada" or "discrete".'
        )
    if isinstance(learners, Mapping):
        names = [diffusion.name for diffusion in parameterisation.study.diffusions]
        require_known(learners, names, "diffusion", "learners")


def _resolve_learner_count(diffusion: Diffusion, learners: LearnerCounts) -> int:
    requested = learners.get(diffusion.name) if isinstance(learners, Mapping) else learners
    if requested is None:
        return int(diffusion.is_event.sum())
    learner_count = validate_integer("learners", requested, minimum=1)
    ever_at_risk = diffusion.individuals.individual_index[diffusion.individuals.at_risk]
    max_count = len(np.setdiff1d(ever_at_risk, np.flatnonzero(is_exogenous(diffusion))))
    if learner_count > max_count:
        raise InputError(
            f"learners={learner_count} exceeds the {max_count} individuals at risk in diffusion {diffusion.name!r}. "
            f"Set learners to at most {max_count}."
        )
    return learner_count


def _resolve_end_time(diffusion: Diffusion, end_time: EndTime, parameterisation: Parameterisation) -> float:
    requested = diffusion.end_time if end_time == "study" else end_time
    if requested is None or not parameterisation.has_baseline:
        return np.inf
    end = validate_number("end_time", requested)
    if end == 0:
        raise InputError(f"end_time must be above 0, not {requested!r}.")
    return float(round_to_period(np.asarray(end), diffusion.get_periods(parameterisation.method)))
