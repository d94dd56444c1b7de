"""The random intercepts of a fitted model."""

from __future__ import annotations

import numpy as np

from jaxnbda import runtime
from jaxnbda.core.model.general_study import estimate_batch_intercepts
from jaxnbda.engine.fitter import Inference
from jaxnbda.engine.optimiser import BatchOptimiser

_intercept_kernel = runtime.CompiledKernel(estimate_batch_intercepts, fuse_loops=True)


def estimate_random_intercepts(optimiser: BatchOptimiser, inference: Inference) -> np.ndarray:
    """Return the conditional mode and the standard error of each level of all groupings, shape (2, level).

    Where the estimate of the sd is 0, they are 0 and NaN. Where it is not finite, both are NaN.
    """
    parameterisation = optimiser.parameterisation
    problems = inference.problems
    is_gamma = problems.is_gamma if parameterisation.has_gamma_baseline else None
    study = runtime.put_on_devices(optimiser.statistics.study)
    points = (problems.replicate_index, inference.estimates.theta, is_gamma)
    values = runtime.map_rows(lambda _, batch: _intercept_kernel(study, batch), points, width=1, capacity=1)[0]

    sds = parameterisation.to_natural_scale(inference.estimates.unconstrained[0])[parameterisation.table.sd_slice]
    sd = sds.repeat([len(grouping.levels) for grouping in parameterisation.groupings])
    return np.select([sd == 0, np.isfinite(sd)], [np.array([[0], [np.nan]]), values[:, : len(sd)]], np.nan)
