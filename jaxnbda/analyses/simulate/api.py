"""The simulation of diffusions under any model that can be fitted."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import save_to_out
from jaxnbda.analyses.simulate.result import Replicates
from jaxnbda.analyses.sources import as_study
from jaxnbda.engine.parameter_values import build_theta
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.replicated import MODEL_STREAM, select_population
from jaxnbda.engine.simulator import Simulator
from jaxnbda.size_limits import require_within_limit
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_integer, validate_replicate_count


@save_to_out(Replicates)
def simulate(
    study: Study | str | Path,
    parameters: Mapping[str, float],
    *,
    replicates: int = 1_000,
    learners: int | Mapping[str, int] | None = None,
    end_time: float | str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    **model: Any,
) -> Replicates:
    """Simulate diffusions among a study's individuals, with its networks, covariates, presence and demonstrators.

    Args:
        study: A study, a diffusion or the path of a study file. It does not need events.
        parameters: Values by name, such as {"s:social": 4}. Coefficients default to 0, the scale and shape to 1.
        replicates: The number of replicates.
        learners: The number of events after which a diffusion ends: one for all diffusions, or a dict by name. It
            defaults to the number in the study.
        end_time: For tada and discrete, run until this time instead, or until each diffusion's own with "study".
        seed: The same seed gives the same replicates.
        out: A directory for the results.
        **model: Keys of [model], which override the study's.
    """
    study = as_study(study)
    simulated_model = study.model(**model)
    replicate_count = validate_replicate_count(replicates)
    seed = validate_integer("seed", seed)
    population = select_population(study)
    parameterisation = Parameterisation(population, [simulated_model])
    individual_count = sum(len(diffusion.ids) for diffusion in population.diffusions)
    require_within_limit(replicate_count * individual_count, "simulated animals")
    simulator = Simulator(
        parameterisation,
        theta=build_theta(parameterisation, simulated_model, parameters),
        is_gamma=simulated_model.baseline == "gamma",
        key=(seed, MODEL_STREAM),
        learners=learners,
        end_time=end_time,
    )
    run = build_run(
        "simulate",
        study,
        seed=seed,
        **simulated_model.to_settings(),
        parameters=dict(parameters),
        replicates=replicate_count,
        learners=learners,
        end_time=end_time,
    )
    return Replicates(
        run=run,
        study=population,
        model=simulated_model,
        parameters=dict(parameters),
        diffusion_events=simulator.simulate_events(np.arange(replicate_count)),
    )
