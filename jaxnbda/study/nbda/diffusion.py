"""The diffusion that one nbdaData or dTADAData object describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.io.ids import require_distinct_ids
from jaxnbda.study.nbda.checks import find_mismatch, require_convertible
from jaxnbda.study.nbda.objects import NbdaObject
from jaxnbda.validation import format_count, format_items

WEIGHT_COLUMN = "transmission_weight"
# Equal times that must be separated differ by this fraction of endTime.
_TIME_SEPARATION = 1e-12


def convert_object(
    nbda_object: NbdaObject, name: str, network_names: Sequence[str], covariates: Mapping[str, np.ndarray]
) -> Diffusion:
    """Return the object's diffusion, after checking that it reproduces the object's long rows.

    Args:
        nbda_object: The object to convert.
        name: The name of the diffusion.
        network_names: A name for each of the object's networks.
        covariates: The values of each covariate in the long rows, by column name.
    """
    require_distinct_ids(nbda_object.ids, f"{nbda_object.location}: idname")
    require_convertible(nbda_object)

    def build_diffusion(converter: _Converter) -> Diffusion:
        try:
            return converter.build_diffusion(name, network_names, covariates)
        except InputError as error:
            raise InputError(*(f"{nbda_object.location}: {problem}" for problem in error.problems)) from None

    # A table cannot change between equal times, so they are separated if the object's values change there.
    for separate_times in (False, True) if count_equal_times(nbda_object) else (False,):
        # The long rows ignore trueTies.
        converter = _Converter(nbda_object, true_ties=(), separate_times=separate_times)
        diffusion = build_diffusion(converter)
        mismatch = find_mismatch(nbda_object, diffusion, converter.interval_ends, covariates)
        if mismatch is None:
            break
    else:
        raise InputError(
            f"{nbda_object.location}: {mismatch}. This happens after constrainedNBDAdata joins networks, or after "
            'a slot is edited. Convert the object as nbdaData() made it; networks = ["a|b"] in [model] shares an s.'
        )
    if nbda_object.true_ties:
        return build_diffusion(_Converter(nbda_object, nbda_object.true_ties, separate_times=separate_times))
    return diffusion


def count_equal_times(nbda_object: NbdaObject) -> int:
    """Return the number of events that share their time with another in continuous time."""
    if nbda_object.is_discrete or not nbda_object.has_times:
        return 0
    counts = np.unique(nbda_object.get_floats("timeAcq"), return_counts=True)[1]
    return int(counts[counts > 1].sum())


class _Converter:
    """The builder of one object's tables, which collects notes on how they differ from the object."""

    def __init__(self, nbda_object: NbdaObject, true_ties: Sequence[np.ndarray], *, separate_times: bool) -> None:
        self._object = nbda_object
        self._ids = np.array(nbda_object.ids, object)
        self._notes: list[str] = []
        event_count = len(nbda_object.learner_indices)
        self._order = np.arange(1.0, event_count + 1)
        for tie in true_ties:
            self._order[tie] = tie.max() + 1

        self._end_time = nbda_object.get_floats("endTime")[0] if nbda_object.has_times else None
        if self._end_time is None:
            self._event_times = self._order
            self.interval_ends = self._order if event_count else np.ones(1)
        else:
            self._event_times = nbda_object.get_floats("timeAcq").ravel()[:event_count]
            self.interval_ends = np.r_[self._event_times, self._end_time]
            if nbda_object.is_discrete:
                self.interval_ends = np.arange(1, self._end_time + 1)
            elif separate_times:
                self.interval_ends = _separate_equal_times(self.interval_ends)
                self._event_times = self.interval_ends[:-1]
                self._end_time = self.interval_ends[-1]
                self._notes.append("its values change between equal times, which were separated by a negligible gap.")

        starts = np.r_[-np.inf, self.interval_ends[:-1]]
        # Of the intervals that start at one time, only the last has any length.
        ends = self.interval_ends if self._end_time is None else np.r_[starts[1:], np.inf]
        self._intervals = np.flatnonzero(starts < ends)
        self._starts = starts[self._intervals]

    def build_diffusion(
        self, name: str, network_names: Sequence[str], covariates: Mapping[str, np.ndarray]
    ) -> Diffusion:
        individuals = self._build_individuals(covariates)
        presence = self._build_presence()
        diffusion = Diffusion(
            self._build_events(),
            self._build_networks(network_names),
            name=name,
            individuals=individuals,
            demonstrators=self._ids[np.flatnonzero(self._object.get_floats("demons") == 1)],
            weights=WEIGHT_COLUMN if WEIGHT_COLUMN in individuals else None,
            presence=presence,
            end_time=self._end_time,
        )
        if len(presence):
            self._notes.append(
                "a transmitter's presence applies at the event itself. NBDA applies it one event late, and not at "
                "all in discrete time."
            )
        notes = [f"{self._object.location}: {note}" for note in self._notes]
        return diffusion.replace(notes=(*diffusion.notes, *notes))

    def _build_events(self) -> dict[str, Any]:
        events = {"id": self._ids[self._object.learner_indices]}
        if self._object.is_discrete:
            return events | {"time": self._event_times}
        # A learner transmits only after the last event of its group of tied events.
        group_index = np.cumsum(~self._object.follows_tie)
        last_in_group = np.searchsorted(group_index, group_index, side="right") - 1
        is_delayed = last_in_group > np.arange(len(group_index))
        events["order"] = self._order
        events["transmits_after"] = np.where(is_delayed, self._event_times[last_in_group], np.nan)
        if self._object.has_times:
            events["time"] = self._event_times
        return events

    def _build_networks(self, names: Sequence[str]) -> dict[str, Any]:
        matrices = self._object.get_floats("assMatrix")
        matrices = matrices.reshape(*matrices.shape[:3], -1)  # (individual, individual, network, snapshot)
        snapshot_numbers = self._object.get_floats("assMatrixIndex").astype(int).ravel()
        if not len(snapshot_numbers):  # The object has no events.
            snapshot_numbers = np.ones(1, int)
        snapshot_indices = np.take(snapshot_numbers, self._intervals, mode="clip") - 1
        changes = np.flatnonzero(np.diff(snapshot_indices, prepend=-1))
        return {
            name: [
                {"file": matrices[:, :, network_index, snapshot_indices[change]], "after": self._starts[change]}
                for change in changes
            ]
            for network_index, name in enumerate(names)
        }

    def _build_presence(self) -> pd.DataFrame:
        is_present = self._object.get_floats("presenceMatrix").reshape(len(self._ids), -1) == 1
        if is_present.size:
            is_present = np.take(is_present, self._intervals, axis=1, mode="clip")
        bounds = np.r_[self._starts, np.inf]
        rows = []
        for index in np.flatnonzero(~is_present.all(axis=1)):
            spans = bounds[np.flatnonzero(np.diff(is_present[index], prepend=False, append=False))].reshape(-1, 2)
            # An individual without a row is always present, so one that never is gets a span that ends at 0.
            rows += [(self._ids[index], *span) for span in spans.tolist() or [(-np.inf, 0.0)]]
        return pd.DataFrame(rows, columns=["id", "after", "until"])

    def _build_individuals(self, covariates: Mapping[str, np.ndarray]) -> pd.DataFrame:
        rows = self._object.row_indices
        nearest_rows = _fill_gaps(np.where(rows < 0, np.nan, rows), default=-1).astype(int)
        columns = {name: np.r_[values, 0.0][nearest_rows] for name, values in covariates.items()}
        unknown_ids = self._ids[nearest_rows[:, 0] < 0]
        if columns and len(unknown_ids):
            self._notes.append(
                f"it has no covariates for {format_items(unknown_ids)}, who are never at risk. They were given 0."
            )
        has_varying_covariates = any(_find_changes(values)[:, 1:].any() for values in columns.values())
        columns = {"at_risk": self._compute_at_risk(has_varying_covariates), **columns}
        columns = {name: values[:, self._intervals] for name, values in columns.items()}

        is_changed = np.any([_find_changes(values) for values in columns.values()], axis=0)
        individual_indices, interval_indices = np.nonzero(is_changed)
        table = {"id": self._ids[individual_indices], "after": self._starts[interval_indices]}
        table |= {name: values[is_changed] for name, values in columns.items()}
        weights = self._object.get_floats("weights").ravel()
        if (weights != 1).any():
            table[WEIGHT_COLUMN] = weights[individual_indices]
        return pd.DataFrame(table)

    def _compute_at_risk(self, has_varying_covariates: bool) -> np.ndarray:
        """Return (individual, interval) whether filteredNBDAdata left each individual in the risk set.

        That function removes the rows that the user excludes, and then every interval that has no event left. The
        second step loses time at risk, so those intervals are restored if their covariates are known.
        """
        has_row = self._object.row_indices >= 0
        status = self._object.get_floats("statusMatrix")
        is_naive = status == 0
        is_kept = has_row.any(axis=0)
        is_removed = ~is_kept & is_naive.any(axis=0)
        if not has_row.any():
            return np.ones(has_row.shape, bool)
        at_risk = _fill_gaps(np.where(is_naive & is_kept, has_row, np.nan), default=status[:, :1]) == 1
        # If the learner has rows elsewhere, the user excluded the event and not the individual.
        is_learner = np.diff(status, append=status[:, -1:]) == 1
        is_excluded = is_removed & is_learner[has_row.any(axis=1)].any(axis=0)

        interval_count = len(self.interval_ends)
        removed_count = np.count_nonzero((is_removed & ~is_excluded)[:interval_count])
        if self._object.has_times and removed_count:
            removal = f"filteredNBDAdata removed {format_count(removed_count, 'interval')} for all individuals"
            if has_varying_covariates:
                is_excluded = is_removed
                self._notes.append(
                    f"{removal}, with their time-varying covariates. As in NBDA, no one is at risk in them, which "
                    "biases tada. To correct it, convert the unfiltered object and set at_risk to false for the "
                    "filtered ids."
                )
            else:
                self._notes.append(f"{removal}. They were restored, so tada differs from NBDA's result.")
        return at_risk & ~(is_naive & is_excluded)


def _separate_equal_times(times: np.ndarray) -> np.ndarray:
    """Return the sorted `times`, delayed where necessary to be _TIME_SEPARATION of the last one apart."""
    offsets = np.arange(len(times)) * _TIME_SEPARATION * times[-1]
    running_max = np.maximum.accumulate(times - offsets)
    return np.where(running_max > times - offsets, running_max + offsets, times)


def _fill_gaps(values: np.ndarray, default: Any) -> np.ndarray:
    """Replace NaN by the previous value in its row, or else the next, or else `default`."""
    filled = pd.DataFrame(values).ffill(axis=1).bfill(axis=1).to_numpy()
    return np.where(np.isnan(filled), default, filled)


def _find_changes(values: np.ndarray) -> np.ndarray:
    """Return whether each value is the first in its row or differs from the previous one."""
    is_changed = np.ones(values.shape, bool)
    is_changed[:, 1:] = ~np.isclose(values[:, 1:], values[:, :-1], rtol=0, atol=0, equal_nan=True)
    return is_changed
