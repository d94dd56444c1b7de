"""The validated design of a sweep, from a user's sightings or study and their settings."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnbda.analyses.cutoffs import validate_cutoffs
from jaxnbda.data.networks.records import CUTOFF_RULES
from jaxnbda.data.sightings.edge_prior import Prior
from jaxnbda.data.sightings.sightings import ASSOCIATION_INDICES, Sightings
from jaxnbda.errors import InputError
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import as_list, validate_choice, validate_integer, validate_number

if TYPE_CHECKING:
    from jaxnbda.study.study import Study

NOISE_MODELS = ("posterior", "beta", "resample")
# The prior of Wild & Hoppitt (2018).
UNIFORM_PRIOR = 1.0, 1.0
# Under posterior noise, the default cut-offs are thinned to this many.
MAX_DEFAULT_CUTOFFS = 24
# Above this many learners times individuals, auxiliary runs have proportionally fewer replicates, down to a fraction.
LARGE_DESIGN_SIZE = 12_000
MIN_AUXILIARY_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Design:
    """The settings of a sweep for one number of learners, apart from the values of s and the replicate count."""

    sightings: Sightings
    individuals: np.ndarray  # the population, as indices into `sightings.ids`
    demonstrators: np.ndarray  # indices into `individuals`
    learners: int
    cutoffs: tuple[int, ...]
    index: str
    noise: str
    prior: Prior
    is_prior_estimated: bool
    detection: float | None
    delta_aicc: float
    seed: int

    @property
    def sighting_counts(self) -> np.ndarray:
        return self.sightings.counts[self.individuals]

    @property
    def eligible_rules(self) -> tuple[str, ...]:
        """The rules that can be recommended.

        A fit under `keep` simulates its p-value from complete records, so with imperfect detection it does not have
        the false-positive rate that the sweep finds.
        """
        return CUTOFF_RULES if self.detection is None else ("drop",)

    def scale_replicates(self, replicate_count: int) -> int:
        """Return the size of an auxiliary run that has `replicate_count` replicates in a design of ordinary size."""
        fraction = LARGE_DESIGN_SIZE / (self.learners * len(self.individuals))
        return math.ceil(replicate_count * min(max(fraction, MIN_AUXILIARY_FRACTION), 1))

    def to_alternative_noise(self) -> Design:
        """Return the design of the noise check: the published method or, if this is that, resampling."""
        index = "sri" if self.index == "shrunk" else self.index
        if self.noise == "posterior":
            return replace(
                self, noise="beta", index=index, prior=UNIFORM_PRIOR, is_prior_estimated=False, detection=None
            )
        return replace(self, noise="resample" if self.noise == "beta" else "beta", index=index)


def build_designs(
    source: Sightings | Study,
    *,
    diffusion: str | None,
    network: str | None,
    learners: int | Iterable[int] | None,
    cutoffs: int | Iterable[int] | None,
    index: str | None,
    noise: str,
    prior: Any,
    detection: float | None,
    delta_aicc: float,
    seed: int,
) -> list[Design]:
    """Validate the arguments of `sweep`, and return a design for each number of learners, in the order given."""
    noise = validate_choice("noise", noise, NOISE_MODELS)
    if isinstance(source, Sightings):
        if diffusion is not None or network is not None:
            raise InputError("--diffusion and --network apply to a study, not to a table of sightings.")
        if learners is None:
            raise InputError("--learners is required with a table of sightings: the number of animals that learned.")
        sightings = source
        individuals = np.arange(len(source.ids))
        demonstrators = np.zeros(0, int)
        default_index = "shrunk"
        default_prior = None
    else:
        selected = _select_one(
            "diffusion", diffusion, {item.name: item for item in source.diffusions if item.sightings}
        )
        selected_network = _select_one("network", network, selected.sightings)
        sightings = selected_network.sightings
        default_index = selected_network.index
        individuals = selected_network.id_indices
        default_prior = selected_network.prior
        demonstrators = np.flatnonzero(selected.acquisition_time == -np.inf)
        if learners is None:
            learners = int(selected.is_event.sum())

    if noise != "posterior" and default_index == "shrunk":
        default_index = "sri"
    index = validate_choice("index", default_index if index is None else index, ASSOCIATION_INDICES)
    if noise == "resample" and index == "shrunk":
        raise InputError('noise="resample" does not support index="shrunk". Set index to "sri" or "hwi".')
    if prior is None:
        prior = (default_prior or "estimate") if noise == "posterior" or index == "shrunk" else UNIFORM_PRIOR
    if detection is not None and validate_number("detection", detection, maximum=1) == 0:
        raise InputError("detection=0 records no acquisition. Give a probability above 0 and at most 1.")

    learner_counts = _validate_learner_counts(learners, len(individuals) - len(demonstrators), source.name)
    selected_cutoffs = validate_cutoffs(cutoffs, sightings.counts[individuals])
    if cutoffs is None and noise == "posterior":
        selected_cutoffs = thin_cutoffs(selected_cutoffs)
    shapes = sightings.resolve_prior(prior)
    design = Design(
        sightings=sightings,
        individuals=individuals,
        demonstrators=demonstrators,
        learners=learner_counts[0],
        cutoffs=selected_cutoffs,
        index=index,
        noise=noise,
        prior=shapes,
        is_prior_estimated=isinstance(prior, str)
        or (prior is default_prior and shapes == sightings.prior_estimate.shapes),
        detection=None if detection is None else float(detection),
        delta_aicc=validate_number("delta_aicc", delta_aicc),
        seed=validate_integer("seed", seed),
    )
    return [replace(design, learners=count) for count in learner_counts]


def thin_cutoffs(cutoffs: tuple[int, ...]) -> tuple[int, ...]:
    """Keep at most MAX_DEFAULT_CUTOFFS, by repeatedly removing the one whose neighbours have the smallest ratio."""
    values = np.array(cutoffs)
    while len(values) > MAX_DEFAULT_CUTOFFS:
        values = np.delete(values, 1 + np.argmin(values[2:] / values[:-2]))
    return tuple(values.tolist())


def _validate_learner_counts(learners: int | Iterable[int], naive_count: int, source_name: str) -> list[int]:
    counts = list(
        dict.fromkeys(validate_integer("learners", count, minimum=1) for count in as_list("learners", learners))
    )
    if max(counts) > naive_count:
        raise InputError(
            f"learners={max(counts):,} exceeds the {naive_count:,} animals of {source_name} that could learn. "
            f"Set learners to at most {naive_count:,}."
        )
    require_within_limit(max(counts), "events")
    return counts


def _select_one(option: str, name: str | None, candidates: dict[str, Any]) -> Any:
    if not candidates:
        raise InputError('No network of this study comes from sightings. Name one as { sightings = "file.csv" }.')
    if name is None and len(candidates) > 1:
        raise InputError(f"--{option} is required to select one of {' or '.join(candidates)}.")
    return candidates[validate_choice(option, next(iter(candidates)) if name is None else name, candidates)]
