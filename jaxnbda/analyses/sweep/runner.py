"""Running the sweep's replicates, and turning their totals into tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.sweep.arrays import build_population, plan_blocks
from jaxnbda.analyses.sweep.design import Design
from jaxnbda.core.numerics.criteria import compute_aicc
from jaxnbda.core.sweep import accumulators
from jaxnbda.core.sweep.accumulators import BIN_COUNT, BIN_EDGES, FIT_COLUMNS, SweepCondition, Totals
from jaxnbda.core.sweep.replicates import Population
from jaxnbda.data.networks.records import CUTOFF_RULES
from jaxnbda.engine.random_keys import derive_random_key
from jaxnbda.engine.statistics import (
    ALPHA,
    compute_chi_squared_p_value,
    compute_loglik_threshold,
    compute_proportion_se,
)
from jaxnbda.runtime import Batch, BatchPlan, State

# Independent random streams. Every s uses the same stream, which makes power a smooth function of s.
MAIN_STREAM = 0
PILOT_STREAM = 1
CALIBRATION_STREAM = 2
# The Monte Carlo error of a critical value adds to that of the summary, so it gets more replicates where that is cheap.
CALIBRATION_MULTIPLE = 4
CALIBRATION_REPLICATE_RANGE = 1_000, 100_000
RAW_BLOCKS_PER_BATCH = 8

_accumulate_fits = runtime.CompiledKernel(accumulators.accumulate_fits, fuse_loops=True)
_list_fits = runtime.CompiledKernel(accumulators.list_fits, fuse_loops=True)


class _Accumulated(NamedTuple):
    """Each array has the shape (condition * cell,)."""

    totals: Totals
    quantile_bin: np.ndarray
    infinite_count: np.ndarray


class SweepRunner:
    """Holds one design's arrays on the devices. One compilation serves all of its summaries."""

    def __init__(
        self,
        design: Design,
        replicate_count: int,
        *,
        batch_size: int | None = None,
        checkpoint_directory: Path | None = None,
        progress: bool = False,
    ) -> None:
        self.design = design
        self._batch_size = batch_size
        self._checkpoint_directory = checkpoint_directory
        self._progress = progress
        self._population = build_population(design)
        self._cell_count = 2 * len(design.cutoffs)
        self._blocking, self._capacity = plan_blocks(design, replicate_count, batch_size)

    @cached_property
    def _device_population(self) -> Population:
        return runtime.put_on_devices(self._population)

    def compute_mean_strength(self) -> float:
        """Return the mean, over individuals, of the sum of their observed edge weights."""
        return float(self._population.observed_weights.sum(dtype=float)) / len(self.design.individuals)

    def compute_summary(
        self,
        s_values: Sequence[float],
        replicate_count: int,
        *,
        label: str,
        stream: int = MAIN_STREAM,
        critical_values: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Return the table summary.csv. `critical_values`, shape (cell,), adds the calibrated columns."""
        conditions = [self._build_condition(s, stream, critical_values) for s in s_values]
        median_rank = (replicate_count + 1) // 2
        totals, median_bin, infinite_count = self._accumulate_totals(conditions, replicate_count, median_rank, label)
        means = Totals(*(total / replicate_count for total in totals))
        bin_centres = np.concatenate([[0], (BIN_EDGES[1:-2] + BIN_EDGES[2:-1]) / 2, [np.inf]])
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate_mean = totals.estimate / totals.finite_estimates
            sum_of_squares = np.maximum(totals.squared_estimate - totals.estimate * estimate_mean, 0)
            variance = np.where(totals.finite_estimates > 1, sum_of_squares / (totals.finite_estimates - 1), np.nan)
            columns = {
                **self._label_cells(s_values),
                "replicates": replicate_count,
                "individuals": means.individuals,
                "events": means.events,
                "social_wins": means.social_wins,
                "social_wins_se": compute_proportion_se(means.social_wins, replicate_count),
                "asocial_wins": means.asocial_wins,
                "too_few_events": means.too_few_events,
                "social_wins_of_decided": totals.social_wins / (totals.social_wins + totals.asocial_wins),
                "coverage": (replicate_count - totals.overestimate - totals.underestimate) / replicate_count,
                "overestimate": means.overestimate,
                "underestimate": means.underestimate,
                "estimate_median": bin_centres[median_bin],
                "estimate_infinite": infinite_count / replicate_count,
                "estimate_mean": _round_sums(estimate_mean),
                "estimate_sd": _round_sums(np.sqrt(variance)),
            }
        if critical_values is not None:
            columns["critical_value"] = np.tile(critical_values, len(s_values))
            columns["calibrated_wins"] = means.calibrated_wins
        return pd.DataFrame(columns).astype({"rule": str}).assign(learners=self.design.learners)

    def find_critical_values(self, replicate_count: int) -> np.ndarray:
        """For each cell, find a likelihood-ratio statistic that at most ALPHA of asocial diffusions exceed."""
        minimum, maximum = CALIBRATION_REPLICATE_RANGE
        null_count = int(np.clip(CALIBRATION_MULTIPLE * replicate_count, minimum, max(replicate_count, maximum)))
        condition = self._build_condition(0, CALIBRATION_STREAM)._replace(bins_statistic=np.True_)
        rank = int(np.ceil((1 - ALPHA) * (null_count + 1)))
        quantile_bin = self._accumulate_totals([condition], null_count, rank, "Calibrating").quantile_bin
        return np.where(quantile_bin > 0, BIN_EDGES[quantile_bin + 1], 0)

    def list_fits(self, s_values: Sequence[float], replicate_count: int) -> pd.DataFrame:
        """Return the table raw.csv, with one row for each fit of `compute_summary`."""
        capacity = min(self._capacity, RAW_BLOCKS_PER_BATCH * self._blocking.simulation_width)
        batches = self._plan_batches(len(s_values), replicate_count, capacity)
        state = {"fits": np.zeros((len(FIT_COLUMNS), len(s_values), replicate_count, self._cell_count))}

        def merge_batch(state: State, batch: Batch, fits: np.ndarray) -> None:
            valid_fits = fits[batches.get_indices(batch) >= 0]
            state["fits"][:, batch.run_index, batch.start : batch.stop] = valid_fits.swapaxes(0, 1)

        conditions = [self._build_condition(s, MAIN_STREAM) for s in s_values]
        self._run_batches(_list_fits, conditions, batches, merge_batch, state, "Listing every fit")
        fits = dict(zip(FIT_COLUMNS, state["fits"].reshape(len(FIT_COLUMNS), -1), strict=True))
        fits |= {name: fits[name].astype(np.int32) for name in ("individuals", "events")}
        columns = {
            "replicate": np.tile(np.arange(replicate_count, dtype=np.int32).repeat(self._cell_count), len(s_values)),
            **self._label_cells(s_values, replicate_count),
            **fits,
            "aicc": compute_aicc(fits["loglik"], 1, fits["events"]),
            "asocial_aicc": compute_aicc(fits["asocial_loglik"], 0, fits["events"]),
            "p_value": compute_chi_squared_p_value(2 * (fits["loglik"] - fits["asocial_loglik"]), 1),
            "learners": np.int32(self.design.learners),
        }
        return pd.DataFrame(columns, copy=False)

    def _plan_batches(self, run_count: int, replicate_count: int, capacity: int) -> BatchPlan:
        width = self._blocking.simulation_width
        return BatchPlan.from_blocks(
            run_count, replicate_count, block_width=width, device_capacity=capacity, max_device_size=self._batch_size
        )

    def _label_cells(self, s_values: Sequence[float], repeat_count: int = 1) -> dict[str, Any]:
        """Return the columns s, rule and cutoff, with the cells of each s repeated `repeat_count` times."""
        rule_index, cutoff_index = np.divmod(np.arange(self._cell_count), len(self.design.cutoffs))
        tile_count = len(s_values) * repeat_count
        return {
            "s": np.repeat(np.array(s_values, float), repeat_count * self._cell_count),
            "rule": pd.Categorical.from_codes(np.tile(rule_index.astype(np.int8), tile_count), CUTOFF_RULES),
            "cutoff": np.tile(np.array(self.design.cutoffs)[cutoff_index], tile_count),
        }

    def _build_condition(self, s: float, stream: int, critical_values: np.ndarray | None = None) -> SweepCondition:
        return SweepCondition(
            s=np.float64(s),
            key=derive_random_key(self.design.seed, stream),
            delta_aicc=np.float64(self.design.delta_aicc),
            loglik_threshold=np.float64(compute_loglik_threshold(0.95)),
            critical_values=np.zeros(self._cell_count) if critical_values is None else critical_values,
            bins_statistic=np.False_,
        )

    def _accumulate_totals(
        self, conditions: list[SweepCondition], replicate_count: int, rank: int, label: str
    ) -> _Accumulated:
        """Sum each condition's replicates, and find the histogram bin of the value with this rank."""
        state = {
            "totals": np.zeros((len(Totals._fields), len(conditions), self._cell_count)),
            "quantile_bin": np.zeros((len(conditions), self._cell_count), int),
            "infinite_count": np.zeros((len(conditions), self._cell_count), int),
            "histogram": np.zeros((self._cell_count, BIN_COUNT), np.int32),  # of the current condition
        }

        def merge_batch(state: State, batch: Batch, result: tuple[np.ndarray, np.ndarray]) -> None:
            histogram = state["histogram"]
            for device_totals, device_histogram in zip(*result, strict=True):
                state["totals"][:, batch.run_index] += device_totals
                histogram += device_histogram
            if batch.stop == replicate_count:
                has_reached_rank = histogram.cumsum(axis=1, dtype=np.int32) >= rank
                state["quantile_bin"][batch.run_index] = has_reached_rank.argmax(axis=1)
                state["infinite_count"][batch.run_index] = histogram[:, -1]
                histogram[:] = 0

        batches = self._plan_batches(len(conditions), replicate_count, self._capacity)
        self._run_batches(_accumulate_fits, conditions, batches, merge_batch, state, label)
        totals = Totals(*(total.ravel() for total in state["totals"]))
        return _Accumulated(totals, state["quantile_bin"].ravel(), state["infinite_count"].ravel())

    def _run_batches(
        self,
        program: runtime.CompiledKernel,
        conditions: list[SweepCondition],
        batches: BatchPlan,
        merge_batch: Callable[..., None],
        state: State,
        label: str,
    ) -> None:
        population = self._device_population
        checkpoint = None
        if self._checkpoint_directory:
            identity = self._population, conditions, vars(batches), list(state)
            checkpoint = runtime.Checkpoint(self._checkpoint_directory, identity)
        fit_count = len(conditions) * batches.replicate_count * self._cell_count
        with runtime.ProgressBar(fit_count, "fits", label=label, show=self._progress) as bar:
            runtime.reduce_tasks(
                lambda batch: program(
                    population, conditions[batch.run_index], batches.get_indices(batch), blocking=self._blocking
                ),
                merge_batch,
                batches,
                state,
                checkpoint,
                lambda batch: bar.update((batch.stop - batch.start) * self._cell_count),
            )


def _round_sums(values: np.ndarray) -> np.ndarray:
    """Round to ten significant digits, since the last digits of a long sum depend on how it was divided."""
    return np.array([float(f"{value:.10g}") for value in values])
