"""Who transmits, who is at risk and who learns, at each step of the likelihood."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxnbda.engine.steps import RankedDiffusion, Steps
from jaxnbda.engine.study_arrays import Events, StudyArrays


class StepRoles(NamedTuple):
    """The individuals of one diffusion. Unless noted, each array broadcasts to (replicate, step, individual)."""

    points: np.ndarray  # (replicate, step)
    segment: np.ndarray  # broadcasts to (replicate, step)
    row: np.ndarray  # of `Parameterisation.covariates`
    is_included: np.ndarray
    is_sender: np.ndarray
    is_learner: np.ndarray
    is_summed: np.ndarray  # whether its rate is part of `RiskSets.exposure`


def find_step_roles(
    study_arrays: StudyArrays, events: Events, steps: Steps, diffusion: RankedDiffusion, step_indices: np.ndarray
) -> StepRoles:
    """Find the roles in `diffusion`, whose replicates are `events`, at the `step_indices` of `steps`."""
    parameterisation = study_arrays.parameterisation
    timeline = study_arrays.timelines[diffusion.diffusion_index]
    points = steps.point[:, step_indices]
    step_rank = steps.rank[:, step_indices, None]
    individual_rank = diffusion.rank[:, None]
    segment = timeline.find_segment(points) if len(timeline.change_points) else np.zeros((1, 1), int)
    is_included = steps.is_valid[:, step_indices, None] & events.included[:, None]

    is_sender = steps.find_informed(diffusion, step_indices)
    is_sender &= is_included & (events.transmits_after[:, None] < points[..., None])
    is_at_risk = is_included & timeline.at_risk[segment] & (individual_rank >= step_rank)
    is_learner = is_at_risk & (individual_rank == step_rank) & (diffusion.event_index >= 0)[:, None]
    return StepRoles(
        points=points,
        segment=segment,
        row=timeline.row[segment] + parameterisation.row_offsets[diffusion.diffusion_index],
        is_included=is_included,
        is_sender=is_sender,
        is_learner=is_learner,
        is_summed=is_at_risk if parameterisation.method == "tada" else is_at_risk & ~is_learner,
    )
