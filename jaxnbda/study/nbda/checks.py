"""Checks of an NBDA object before its conversion, and of the converted diffusion against the object."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.study.nbda.objects import NbdaObject

# Relative difference that rounding can cause in a sum of edge weights.
_RELATIVE_TOLERANCE = 1e-9


def require_convertible(nbda_object: NbdaObject) -> None:
    """Raise InputError if the object is inconsistent, or if a study cannot represent it."""
    location = nbda_object.location
    if np.nan_to_num(nbda_object.get_floats("offsetCorrection")).any():
        raise InputError(f"{location} has offsets. Convert it as it was before constrainedNBDAdata; use fixed.")
    is_missing = np.isnan(nbda_object.get_floats("orderAcq"))
    if is_missing.any() and not is_missing.all():
        raise InputError(
            f"{location}: orderAcq has NA among its learners, so NBDA ignores all of its events. "
            "In R, list only the individuals that learned, and create the object again."
        )
    if nbda_object.has_times:
        _require_valid_times(nbda_object)


def _require_valid_times(nbda_object: NbdaObject) -> None:
    location = nbda_object.location
    times = nbda_object.get_floats("timeAcq").ravel()
    end_time = nbda_object.get_floats("endTime")[0]
    event_count = len(nbda_object.learner_indices)
    # A diffusion without events needs one value in timeAcq, at which NBDA ends it.
    is_eventless = not event_count and (nbda_object.is_discrete or times.tolist() == [end_time])
    if len(times) != event_count and not is_eventless:
        raise InputError(
            f"{location}: timeAcq has {len(times)} entries, but orderAcq has {event_count}. "
            "A learner or a time is probably missing. Correct them in R, and create the object again."
        )
    if not (times[:event_count] <= end_time).all():
        raise InputError(
            f"{location}: timeAcq has {times.max():g}, which is not at or before endTime = {end_time:g}. "
            "Correct them in R, and create the object again."
        )
    is_event = (nbda_object.row_indices[nbda_object.learner_indices] >= 0).any(axis=1)
    if (times[:event_count][is_event] <= 0).any():
        raise InputError(
            f"{location}: timeAcq has {times.min():g}, which is not after time 0. In R, count time from the start "
            "of observation, or move that individual from orderAcq to demons."
        )
    decreases = np.flatnonzero(np.diff(times) < 0)
    if len(decreases) and not nbda_object.is_discrete:
        raise InputError(
            f"{location}: timeAcq falls from {times[decreases[0]]:g} to {times[decreases[0] + 1]:g}. Give all "
            "times in one unit (difftime chooses its own), and put timeAcq and orderAcq in the order of learning."
        )


def find_mismatch(
    nbda_object: NbdaObject, diffusion: Diffusion, interval_ends: np.ndarray, covariates: Mapping[str, np.ndarray]
) -> str | None:
    """Describe the first difference between the diffusion and the long rows that NBDA fits, or return None.

    Args:
        nbda_object: The object that was converted.
        diffusion: The result, converted without trueTies.
        interval_ends: The end of each of the object's intervals on the diffusion's axis.
        covariates: The values of each covariate in the long rows, by column name.
    """
    exposures = nbda_object.get_floats("stMetric")
    if exposures.shape[1:] != (len(diffusion.networks),) and (nbda_object.row_indices >= 0).any():
        return "stMetric and assMatrix have different numbers of networks"
    # From here on, individuals are in the diffusion's order.
    object_indices = {individual_id: index for index, individual_id in enumerate(nbda_object.ids)}
    permutation = [object_indices[individual_id] for individual_id in diffusion.ids]
    row_indices = nbda_object.row_indices[permutation]
    is_present_in_row = nbda_object.get_floats("presentInDiffusion") == 1
    # NBDA applies the presence of transmitters differently, so its own record is used for those that are ever absent.
    is_ever_absent = np.isin(np.arange(len(permutation)), diffusion.presence.individual_index)
    availability = nbda_object.get_floats("statusMatrix" if nbda_object.is_discrete else "availabilityMatrix")
    availability = availability[permutation]

    for interval, end in enumerate(interval_ends):
        naive = np.flatnonzero(row_indices[:, interval] >= 0)
        if not len(naive):
            continue
        rows = row_indices[naive, interval]
        end_times = np.full(len(permutation), end)
        table_rows = diffusion.individuals.find_rows(end_times)
        is_informed = diffusion.acquisition_time < end
        if diffusion.axis == "time" and not nbda_object.is_discrete:
            if interval == len(nbda_object.learner_indices) and end == interval_ends[interval - 1]:
                continue  # The last interval has neither length nor an event.
            is_informed |= (diffusion.acquisition_time == end) & (diffusion.tie_order <= interval)
        transmits = np.where(is_ever_absent, availability[:, interval], is_informed & (diffusion.transmits_after < end))
        transmission_weights = transmits * diffusion.individuals.weight[table_rows]

        is_at_risk = diffusion.individuals.at_risk[table_rows[naive]] & diffusion.presence.is_present(
            naive, end_times[naive]
        )
        comparisons = {"presentInDiffusion": (is_present_in_row[rows], is_at_risk)}
        for index, (name, snapshots) in enumerate(diffusion.networks.items()):
            matrix = next(matrix for after, matrix in reversed(snapshots) if after < end)
            comparisons[f"stMetric of network {name!r}"] = (
                exposures[rows, index],
                (matrix @ transmission_weights)[naive],
            )
        for name, values in covariates.items():
            converted = diffusion.individuals.covariates[name].to_numpy(float)[table_rows[naive]]
            comparisons[f"covariate {name!r}"] = (values[rows], converted)
        for description, (stored, converted) in comparisons.items():
            is_equal = np.isclose(stored, converted, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True)
            if not is_equal.all():
                first = is_equal.argmin()
                return (
                    f"{description} is {stored[first]:g} for {diffusion.ids[naive[first]]!r} in interval "
                    f"{interval + 1}, but the other slots give {converted[first]:g}"
                )
    return None
