"""The conversion of a model's quantities to the arrays that map the sampler's coordinates to `theta`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from scipy.linalg import block_diag
from scipy.special import gammaln

from jaxnbda.core.bayes.coordinates import CoordinateMap, GammaCorrection, ShapeTerms
from jaxnbda.core.bayes.priors import Densities, Links
from jaxnbda.engine.bayes.prior_arrays import build_density, build_link
from jaxnbda.engine.bayes.quantities import REAL_LINE, Quantity
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.specification.parameters import Transform
from jaxnbda.specification.priors import Prior

Record = TypeVar("Record", Densities, Links)

# The prior of a coordinate that a model does not use.
STANDARD_NORMAL = Prior("normal", (0.0, 1.0))


class Coordinates(NamedTuple):
    """The priors of one model, as the first fields of a `Target`."""

    coordinate_map: CoordinateMap
    densities: Densities
    gamma_correction: GammaCorrection | None


class _QuantityArrays:
    """The fields of the quantities, each of shape (parameter,), and the inverse of their functionals."""

    def __init__(self, parameterisation: Parameterisation, quantities: Sequence[Quantity]) -> None:
        self.is_free = np.array([quantity.prior is not None for quantity in quantities])
        self.fixed_value = np.array([quantity.fixed_value for quantity in quantities], float)
        self.offset = np.array([quantity.offset for quantity in quantities], float)
        self.slope = np.array([quantity.slope for quantity in quantities], float)
        self.shape_offset = np.array([quantity.shape_offset for quantity in quantities], float)
        self.shape_slope = np.array([quantity.shape_slope for quantity in quantities], float)
        self.log_gamma_slope = np.array([quantity.log_gamma_slope for quantity in quantities], float)

        theta_size = parameterisation.theta_size
        table_size = len(parameterisation.table)
        functionals = [quantity.functional for quantity in quantities[:table_size]]
        if not parameterisation.has_baseline:
            # The common factor of all rates cancels in OADA, so the asocial log weight is set to 0.
            functionals.append(np.eye(theta_size)[ASOCIAL_ROUTE])
        # Each parameter outside the table is a value of its own.
        self.inverse = block_diag(np.linalg.inv(functionals)[:, :table_size], np.eye(len(quantities) - table_size))


def build_coordinates(
    parameterisation: Parameterisation, quantities: Sequence[Quantity], is_sampled: np.ndarray, *, is_gamma: bool
) -> Coordinates:
    """Build the priors of one model, with a coordinate for each of its `quantities` that `is_sampled` selects."""
    arrays = _QuantityArrays(parameterisation, quantities)
    sampled = list(compress(quantities, is_sampled))
    priors = [quantity.prior or STANDARD_NORMAL for quantity in sampled]
    links = _stack_records(list(map(build_link, priors, [item.range if item.prior else REAL_LINE for item in sampled])))
    is_unbounded = (links.width == 0) & arrays.is_free[is_sampled]

    # An unbounded variate is centred where the routes have equal rates, and a coefficient is standardised.
    total_slope = (arrays.slope + arrays.shape_slope)[is_sampled]
    typical_values = -(arrays.offset + arrays.shape_offset)[is_sampled] / total_slope
    is_log_of_real = links.is_log & np.isinf(links.minimum) & np.isinf(links.maximum)
    is_softplus = [spec.transform is Transform.SOFTPLUS for spec in parameterisation.table]
    softplus_values = arrays.inverse[:, np.flatnonzero(is_softplus)].round().sum(axis=1) > 0
    coordinate_map = CoordinateMap(
        variate_origin=is_unbounded * np.where(is_log_of_real, -np.log(total_slope), typical_values),
        variate_unit=np.where(is_unbounded & ~links.is_log, 1 / total_slope, 1),
        links=links,
        value_origin=arrays.inverse @ (arrays.offset + arrays.slope * arrays.fixed_value),
        matrix=(arrays.inverse * arrays.slope * arrays.is_free)[:, is_sampled],
        shape_terms=None,
        is_softplus=softplus_values if any(is_softplus) else None,
    )
    gamma_correction = None
    if parameterisation.has_baseline:
        table = parameterisation.table
        coordinate_map = _add_shape_terms(coordinate_map, arrays, table.shape_index, is_sampled, is_unbounded)
        if parameterisation.has_gamma_baseline:
            scale = quantities[table.scale_index]
            is_corrected = is_gamma and scale.prior is not None and scale.is_default
            weight = np.where(np.flatnonzero(is_sampled) == table.scale_index, float(is_corrected), 0)
            gamma_correction = GammaCorrection(weight=weight, log_time=np.array([-scale.shape_offset * is_corrected]))
    return Coordinates(coordinate_map, _stack_records(list(map(build_density, priors))), gamma_correction)


def _add_shape_terms(
    coordinate_map: CoordinateMap,
    arrays: _QuantityArrays,
    shape_index: int,
    is_sampled: np.ndarray,
    is_unbounded: np.ndarray,
) -> CoordinateMap:
    """Add the terms that depend on the baseline's shape. If no model leaves it free, they join the affine map."""
    terms = ShapeTerms(
        coordinate_index=np.array(is_sampled[:shape_index].sum()),
        is_free=arrays.is_free[shape_index],
        fixed_log_shape=arrays.fixed_value[shape_index],
        variate_slope=-np.where(arrays.shape_slope == 0, arrays.shape_offset, 0)[is_sampled] * is_unbounded,
        value_slope=arrays.inverse @ (arrays.shape_offset + arrays.shape_slope * arrays.fixed_value),
        matrix_slope=(arrays.inverse * arrays.shape_slope * arrays.is_free)[:, is_sampled],
        log_gamma_slope=arrays.inverse @ arrays.log_gamma_slope,
    )
    if is_sampled[shape_index]:
        return coordinate_map._replace(shape_terms=terms)
    shape = math.exp(arrays.fixed_value[shape_index])
    return coordinate_map._replace(
        variate_origin=coordinate_map.variate_origin + (shape - 1) * terms.variate_slope,
        value_origin=coordinate_map.value_origin
        + shape * terms.value_slope
        + gammaln(shape + 1) * terms.log_gamma_slope,
        matrix=coordinate_map.matrix + shape * terms.matrix_slope,
    )


def _stack_records(records: Sequence[Record]) -> Record:
    """Stack records of numbers into one record of arrays."""
    return jax.tree.map(lambda *items: np.array(items, bool if isinstance(items[0], bool) else float), *records)
