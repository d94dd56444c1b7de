"""The result of `simulate`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.study_arrays import Events
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class Replicates(Result):
    """Simulated diffusions. `replicates[k]` is the study with the events of replicate k, counted from 0."""

    TABLES = ("events",)
    FIGURES = ("spread",)

    study: Study
    model: Model
    parameters: dict[str, float]
    diffusion_events: list[Events]  # all replicates of each diffusion

    def __len__(self) -> int:
        return self.diffusion_events[0].replicate_count

    def __getitem__(self, replicate: int) -> Study:
        if not isinstance(replicate, int | np.integer):
            raise InputError(f"replicate must be an integer from 0 to {len(self) - 1}, not {replicate!r}.")
        replicate_index = range(len(self))[replicate]
        diffusions = [
            self._replace_events(diffusion, events.take_replicates(replicate_index))
            for diffusion, events in zip(self._observed_study.diffusions, self.diffusion_events, strict=True)
        ]
        return self._observed_study.replace(diffusions)

    @cached_property
    def _observed_study(self) -> Study:
        """The study of every replicate, still with the observed events."""
        return self.study.with_stored_rates(self.model.weights).with_model(self.model.to_settings())

    @cached_property
    def events(self) -> pd.DataFrame:
        """The events of all replicates: `replicate`, `diffusion` and the columns of an events table."""
        tables = map(self._build_event_table, self.study.diffusions, self.diffusion_events)
        return pd.concat(tables).sort_values("replicate", kind="stable", ignore_index=True)

    def _replace_events(self, diffusion: Diffusion, events: Events) -> Diffusion:
        diffusion = diffusion.replace(
            acquisition_time=events.acquisition_time, tie_order=events.tie_order, transmits_after=events.transmits_after
        )
        if self.model.method == "oada":
            return diffusion
        return diffusion.replace(axis="time", end_time=float(events.end_time) if np.isfinite(events.end_time) else None)

    def _build_event_table(self, diffusion: Diffusion, events: Events) -> pd.DataFrame:
        order = np.lexsort((events.tie_order, events.acquisition_time))
        replicate, position = np.nonzero(np.isfinite(np.take_along_axis(events.acquisition_time, order, axis=1)))
        individual = order[replicate, position]
        axis = diffusion.axis if self.model.method == "oada" else "time"
        columns = {
            "replicate": replicate,
            "diffusion": diffusion.name,
            "id": np.array(diffusion.ids, object)[individual],
            axis: events.acquisition_time[replicate, individual],
        }
        if events.tie_order.any():
            columns["order"] = events.tie_order[replicate, individual]
        transmits_after = events.transmits_after[replicate, individual]
        has_delay = np.isfinite(transmits_after)
        if has_delay.any():
            columns["transmits_after"] = np.where(has_delay, transmits_after, np.nan)
        return pd.DataFrame(columns)
