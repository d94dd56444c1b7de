"""The tables of predictive checks: a statistic of the observed diffusions, and its range in simulated ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxnbda.engine.attribution import compute_event_exposures
from jaxnbda.engine.bayes.predictive import get_end_time
from jaxnbda.engine.bayes.sampler import Chains
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_risk_sets
from jaxnbda.engine.steps import round_to_period
from jaxnbda.engine.study_arrays import Events, StudyArrays
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study

TIME_POINT_COUNT = 100
# The exposures of this many simulations are tabulated at once.
EXPOSURE_BATCH_SIZE = 50


def build_predictive_table(chains: Chains, events: Sequence[Events]) -> pd.DataFrame | None:
    """Build `Sample.predictive`, which is None for OADA if the study has no network."""
    model = chains.posterior.model
    study = chains.posterior.parameterisation.study
    if model.method == "oada" and not (model.networks or study.network_names):
        return None
    tabulate = _tabulate_exposures if model.method == "oada" else _tabulate_learners
    return pd.concat(tabulate(study, model, events), ignore_index=True)


def build_acquisition_table(chains: Chains, events: Sequence[Events]) -> pd.DataFrame:
    """Build `Sample.acquisitions`, in which the time of an individual that does not learn is infinite."""
    model = chains.posterior.model
    blocks = []
    for diffusion, simulated in zip(chains.posterior.parameterisation.study.diffusions, events, strict=True):
        times = np.vstack([diffusion.acquisition_time, simulated.acquisition_time])
        times = round_to_period(times, diffusion.get_periods(model.method))
        columns = _summarise_statistic(times, model.level) | {"learned": (times[1:] < np.inf).mean(axis=0)}
        block = pd.DataFrame({"diffusion": diffusion.name, "id": diffusion.ids, **columns})
        blocks.append(block[diffusion.acquisition_time > -np.inf])
    return pd.concat(blocks, ignore_index=True)


def _tabulate_learners(study: Study, model: Model, events: Sequence[Events]) -> Iterator[pd.DataFrame]:
    """Yield the cumulative number of learners in each diffusion."""
    for diffusion, simulated in zip(study.diffusions, events, strict=True):
        periods = diffusion.get_periods(model.method)
        end = get_end_time(diffusion, model.method)
        points = np.unique(round_to_period(np.linspace(0, end, TIME_POINT_COUNT + 1), periods))
        times = np.vstack([diffusion.acquisition_time, simulated.acquisition_time])
        times = np.sort(np.where(diffusion.individuals.is_event(times), round_to_period(times, periods), np.inf))
        counts = np.array([np.searchsorted(row, points, side="right") for row in times])
        yield pd.DataFrame({"diffusion": diffusion.name, "time": points, **_summarise_statistic(counts, model.level)})


def _tabulate_exposures(study: Study, model: Model, events: Sequence[Events]) -> Iterator[pd.DataFrame]:
    """Yield the exposure of each successive learner of each stratum, along each network."""
    # Neither covariates nor a transmission rule enter the statistic.
    plain_model = Model(networks=model.networks or study.network_names, ties=model.ties, tied_by=model.tied_by)
    for indices in study.strata:
        diffusions = [study.diffusions[index] for index in indices]
        event_count = sum(int(diffusion.is_event.sum()) for diffusion in diffusions)
        if not event_count:
            continue
        parameterisation = Parameterisation(study.replace(diffusions), [plain_model])
        study_arrays = StudyArrays(parameterisation)
        replicates = np.arange(events[0].replicate_count)
        batches = [[Events.from_diffusion(diffusion) for diffusion in diffusions]]
        for batch in np.split(replicates, replicates[EXPOSURE_BATCH_SIZE::EXPOSURE_BATCH_SIZE]):
            batches.append([events[index].take_replicates(batch) for index in indices])
        exposures = np.concatenate(
            [compute_event_exposures(build_risk_sets(study_arrays, batch))[0, ..., :event_count] for batch in batches]
        )
        for route, network in enumerate(parameterisation.networks, start=1):
            statistic = exposures[:, route] * parameterisation.exposure_units[route]
            yield pd.DataFrame(
                {
                    "diffusion": "+".join(diffusion.name for diffusion in diffusions),
                    "time": np.arange(1, event_count + 1),
                    **_summarise_statistic(statistic, model.level),
                    "network": network,
                }
            )


def _summarise_statistic(values: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Summarise `values`, whose first row is observed and whose other rows are simulated."""
    median, lower, upper = np.quantile(
        values[1:], [0.5, (1 - level) / 2, (1 + level) / 2], axis=0, method="inverted_cdf"
    )
    return {"observed": values[0], "median": median, "lower": lower, "upper": upper}
