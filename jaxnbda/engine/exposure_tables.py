"""The table of exposures, in which each chunk of steps has only the columns that it uses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.runtime import round_up_size

# The padded sizes under `use_min_padding`. Models without continuous covariates usually fit SMALL_COLUMN_COUNT.
MIN_PADDED_COLUMN_COUNT = 128
SMALL_COLUMN_COUNT = 16


class ExposureEntries(NamedTuple):
    """Nonzero exposures in coordinate form. Entries with equal coordinates are to be summed."""

    column_key: np.ndarray
    replicate: np.ndarray
    step: np.ndarray
    exposure: np.ndarray


class Chunk(NamedTuple):
    column_keys: np.ndarray  # (column,), never empty
    exposure: np.ndarray  # (replicate, column, step)


def sum_entries(parts: Sequence[ExposureEntries], chunk_starts: range, replicate_count: int) -> list[Chunk]:
    """Sum the entries of consecutive chunks, whose first steps are `chunk_starts`."""
    chunk_count = len(chunk_starts)
    chunk_length = chunk_starts.step
    if not any(len(part.column_key) for part in parts):
        return [Chunk(np.zeros(1, int), np.zeros((replicate_count, 1, chunk_length)))] * chunk_count
    entries = ExposureEntries(*map(np.concatenate, zip(*parts, strict=True)))
    step = entries.step - chunk_starts.start
    chunk = step // chunk_length
    is_used = np.zeros((chunk_count, entries.column_key.max() + 1), bool)
    key_index = chunk * is_used.shape[1] + entries.column_key
    is_used.ravel()[key_index] = True
    is_used[:, 0] |= ~is_used.any(axis=1)
    columns = is_used.cumsum(axis=1) - 1
    shape = (replicate_count, int(columns.max()) + 1, chunk_count * chunk_length)
    cell = np.ravel_multi_index((entries.replicate, columns.ravel()[key_index], step), shape)
    exposure = np.bincount(cell, entries.exposure, math.prod(shape)).reshape(*shape[:2], chunk_count, chunk_length)
    return [Chunk(keys, exposure[:, : len(keys), index]) for index, keys in enumerate(map(np.flatnonzero, is_used))]


def stack_chunks(chunks: Sequence[Chunk], *, use_min_padding: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys, shape (chunk, column), and the exposure, shape (replicate, chunk, column, step)."""
    column_count = max(len(chunk.column_keys) for chunk in chunks)
    min_count = 1
    if use_min_padding:
        min_count = SMALL_COLUMN_COUNT if column_count <= SMALL_COLUMN_COUNT else MIN_PADDED_COLUMN_COUNT
    columns = np.arange(round_up_size(column_count, min_count))
    replicate_count, _, chunk_length = chunks[0].exposure.shape
    exposure = np.zeros((replicate_count, len(chunks), len(columns), chunk_length))
    for index, chunk in enumerate(chunks):
        exposure[:, index, : len(chunk.column_keys)] = chunk.exposure
    # Padding repeats existing columns, without exposure, so that it never raises the largest weight of a chunk.
    return np.array([chunk.column_keys[columns % len(chunk.column_keys)] for chunk in chunks]), exposure
