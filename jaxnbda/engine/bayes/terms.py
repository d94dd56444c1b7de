"""The pointwise terms of the likelihood, which cross-validation leaves out one at a time.

A term is an event, a group of tied events or a period with events, together with everyone's survival since the
previous term of its diffusion. The survival after a diffusion's last event is a further term.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.core.bayes.density import TermIndex, TermMask
from jaxnbda.core.model.likelihood import RiskSets
from jaxnbda.core.model.tied_events import SimultaneousTies, UnorderedTies
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.steps import StepBlock, build_step_blocks
from jaxnbda.engine.study_arrays import Events, StudyArrays
from jaxnbda.runtime import round_up_size
from jaxnbda.specification.event_order import resolve_event_times

# Studies with up to this many terms share a compilation.
MIN_TERM_AXIS_SIZE = 64


class Terms(NamedTuple):
    """The terms of a study, in the order of their times. Diffusions count as simultaneous."""

    term_index: TermIndex
    loglik_offsets: np.ndarray  # (term,), which convert the log-likelihoods to the user's unit of time
    labels: pd.DataFrame  # a row for each term: its diffusion, its last time and its number of events

    @property
    def term_count(self) -> int:
        return len(self.loglik_offsets)

    def build_mask(self, term_count: int) -> TermMask:
        """Build the mask that selects the first `term_count` terms."""
        return TermMask(event=self.term_index.event < term_count, remainder=self.term_index.remainder < term_count)


def build_terms(study_arrays: StudyArrays, risk_sets: RiskSets) -> Terms:
    """Assign each summand of the observed study's likelihood to its term. `risk_sets` has no replicate axis."""
    parameterisation = study_arrays.parameterisation
    time_grid = risk_sets.time_grid
    # -1 marks padding until the terms are sorted.
    event_term = np.full(len(risk_sets.is_untied), -1)
    step_term = np.full(len(event_term if time_grid is None else time_grid.is_valid), -1)
    end_points: list[float] = []
    names = []
    for block in build_step_blocks(study_arrays, resolve_observed_events(parameterisation)):
        if block.steps.sender_event is None:
            block_event_term, block_step_term, block_end_points = _find_block_terms(block)
            event_term[block.first_event :][: len(block_event_term)] = block_event_term + len(end_points)
            step_term[block.first_step :][: len(block_step_term)] = block_step_term + len(end_points)
            end_points.extend(block_end_points)
            diffusions = [parameterisation.study.diffusions[item.diffusion_index] for item in block.steps.diffusions]
            names += ["+".join(diffusion.name for diffusion in diffusions)] * len(block_end_points)

    term_count = len(end_points)
    axis_size = round_up_size(term_count, MIN_TERM_AXIS_SIZE)
    labels = pd.DataFrame({"diffusion": names, "time": end_points}).sort_values("time", kind="stable")
    sorted_index = np.append(np.argsort(labels.index), axis_size)
    remainder_term = step_term if time_grid is not None else _find_tie_terms(risk_sets.tied_events, event_term)
    term_index = TermIndex(
        event=sorted_index[event_term],
        remainder=sorted_index[remainder_term],
        is_valid=np.arange(axis_size) < term_count,
    )
    event_counts = np.bincount(term_index.event, minlength=term_count)[:term_count]
    return Terms(
        term_index=term_index,
        loglik_offsets=event_counts * parameterisation.loglik_offset_per_event,
        labels=labels.assign(events=event_counts).reset_index(drop=True),
    )


def resolve_observed_events(parameterisation: Parameterisation) -> list[Events]:
    """Return the events of each diffusion, at the times at which the likelihood evaluates them."""
    events = []
    for diffusion in parameterisation.study.diffusions:
        times = resolve_event_times(diffusion.acquisition_time, diffusion.tie_order, parameterisation.first_model)
        events.append(Events.from_diffusion(diffusion)._replace(acquisition_time=times[None]))
    return events


def _find_block_terms(block: StepBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the term of each event and of each step, and the point at which each term ends."""
    steps = block.steps
    is_valid = steps.is_valid[0]
    event_ranks = np.sort(np.concatenate([ranked.rank[ranked.event_index >= 0] for ranked in steps.diffusions]))
    term_ranks = np.unique(event_ranks)
    step_term = np.searchsorted(term_ranks, steps.rank[0, is_valid])
    is_last_step = np.diff(step_term, append=np.inf) > 0
    return np.searchsorted(term_ranks, event_ranks), step_term, steps.point[0, is_valid][is_last_step]


def _find_tie_terms(ties: SimultaneousTies | UnorderedTies | None, event_term: np.ndarray) -> np.ndarray:
    if ties is None:
        return np.zeros(0, int)
    if isinstance(ties, UnorderedTies):
        return np.where(ties.is_valid[:, 0], event_term[ties.event_index[:, 0]], -1)
    tie_term = np.zeros(len(ties.is_valid), int)
    tie_term[ties.tie_index] = event_term[ties.event_index]
    return np.where(ties.is_valid, tie_term, -1)
