"""The arrays and block sizes with which a sweep's design runs on a device."""

from __future__ import annotations

import numpy as np

from jaxnbda import runtime
from jaxnbda.analyses.sweep.design import Design
from jaxnbda.core.simulation.network_noise import quantise_edge_weights
from jaxnbda.core.sweep.accumulators import Blocking
from jaxnbda.core.sweep.replicates import Population
from jaxnbda.engine.network_noise import build_edge_distribution, round_up_to_tile
from jaxnbda.runtime import pad_array

# More replicates at once than this are no faster on a CPU.
MAX_CPU_WIDTH = 64
# Bounds on a block of fits on a CPU. They keep its exposures in a core's own cache.
MAX_CPU_FITS = 1024
MAX_CPU_EVENT_CELLS = 20_000
MAX_CPU_BLOCK_BYTES = 8 << 20
# The bound on replicates times individuals that keeps the state of a block of simulations in that cache.
MAX_CPU_SIMULATION_SIZE = 10_000
# Arithmetic operations in a CPU batch: about a tenth of a second on one core, so that Ctrl-C takes effect promptly.
CPU_BATCH_OPERATIONS = 4e8
ACCELERATOR_BLOCKS_PER_BATCH = 4
# Rows of the network that are converted to float64 at once.
STRENGTH_CHUNK_ROWS = 1024


def build_population(design: Design) -> Population:
    individuals = design.individuals
    size = round_up_to_tile(len(individuals))
    passes_cutoff = pad_array((design.sighting_counts[:, None] >= np.array(design.cutoffs)).astype(np.float32), size)
    weights = design.sightings.compute_association(design.index, design.prior, individuals).astype(np.float32)
    weights = pad_array(quantise_edge_weights(weights), size, size)
    chunks = np.split(weights, range(STRENGTH_CHUNK_ROWS, size, STRENGTH_CHUNK_ROWS))
    return Population(
        observed_weights=weights,
        observed_strength=np.vstack([chunk.astype(float) @ passes_cutoff for chunk in chunks]),
        edge_distribution=build_edge_distribution(
            design.sightings, individuals, index=design.index, noise=design.noise, prior=design.prior
        ),
        is_posterior=np.bool_(design.noise == "posterior"),
        passes_cutoff=passes_cutoff,
        levels=passes_cutoff.sum(axis=1).astype(np.int32),
        demonstrators=design.demonstrators.astype(np.int32),
        can_learn=pad_array(~np.isin(np.arange(len(individuals)), design.demonstrators), size),
        detection_rate=None if design.detection is None else pad_array(design.detection * design.sighting_counts, size),
        learner_count=design.learners,
    )


def plan_blocks(design: Design, replicate_count: int, batch_size: int | None) -> tuple[Blocking, int]:
    """Return the block widths, and the number of replicates that one device can take in a batch."""
    informed_count = design.learners + len(design.demonstrators)
    size = round_up_to_tile(len(design.individuals))
    cell_count = 2 * len(design.cutoffs)
    fit_bytes = informed_count * (16 * size + 8 * informed_count + 80 * cell_count)
    if not runtime.is_cpu_backend():
        max_width = min(-(-2 * replicate_count // runtime.get_device_count()), batch_size or 2 * replicate_count)
        width = runtime.choose_batch_width(fit_bytes, max_width=max_width, max_cpu_width=MAX_CPU_WIDTH)
        return Blocking(width, width, has_two_passes=True), width * ACCELERATOR_BLOCKS_PER_BATCH

    # The rounding of a matrix product depends on its shape, so on a CPU the design alone determines the widths.
    fit_count = min(MAX_CPU_FITS, MAX_CPU_EVENT_CELLS // informed_count)
    max_fit_width = min(fit_count // cell_count, MAX_CPU_BLOCK_BYTES // fit_bytes, MAX_CPU_WIDTH)
    fit_width = runtime.round_down_to_power_of_two(max_fit_width)
    max_simulation_width = min(MAX_CPU_SIMULATION_SIZE // size, MAX_CPU_WIDTH)
    simulation_width = max(fit_width, runtime.round_down_to_power_of_two(max_simulation_width))
    operations = informed_count * (10 * size + (100 + (size + 4 * informed_count) / 40) * cell_count)
    block_count = max(1, int(CPU_BATCH_OPERATIONS / operations / simulation_width))
    return Blocking(simulation_width, fit_width, has_two_passes=False), simulation_width * block_count
