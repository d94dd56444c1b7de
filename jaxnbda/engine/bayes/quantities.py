"""The quantities on which priors are defined, with their default priors.

The defaults are relative to the study's exposures, covariates and duration, so no posterior depends on their units.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.core.numerics.bounds import Bounds
from jaxnbda.engine.bayes.exposures import MeanExposures
from jaxnbda.engine.parameter_values import INFINITE_UNCONSTRAINED_VALUE
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.engine.steps import round_to_period
from jaxnbda.errors import InputError
from jaxnbda.specification.covariate_checks import find_rows_at_risk
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import SCALE, SHAPE, ParameterSpec, Transform, is_s_parameter
from jaxnbda.specification.priors import BASELINE_RATE, Prior, Range, assign_prior
from jaxnbda.specification.transmission import get_rule_parameters
from jaxnbda.specification.varying_terms import CORRELATION_KIND, VaryingTerms

SOCIAL_LOG_SD = 2.0
# The log mean of each default social rate is this multiple of the log of their number, so that their sum is stable.
SOCIAL_LOG_MEAN_SLOPE = -1.5
HAZARD_PRIOR = Prior("lognormal", (-1.0, 3.0))
SHAPE_PRIOR = Prior("lognormal", (0.0, 0.5))
SD_PRIOR = Prior("halfnormal", (1.0,))
CORRELATION_PRIOR = Prior("lkj", (3.0,))
# The sd of the unconstrained value of a rule's parameter, unless both ends of its range are finite.
RULE_SD = 1.0
BOUNDED_RULE_PRIOR = Prior("logitnormal", (0.0, 3.0))
REAL_LINE = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantity:
    """A function of the values that determines one parameter, and either its prior or its fixed value.

    With v its unconstrained value and k the baseline's shape, `functional @ values` is
    `offset + v * slope + k * (shape_offset + v * shape_slope) + lgamma(k + 1) * log_gamma_slope`.
    """

    description: str
    functional: np.ndarray  # of theta; empty for a parameter outside the table, which is a value of its own
    range: Range = (0, math.inf)
    offset: float = 0
    slope: float = 1
    shape_offset: float = 0
    shape_slope: float = 0
    log_gamma_slope: float = 0
    prior: Prior | None = None
    is_default: bool = True
    fixed_value: float = 0  # v, if there is no prior


class QuantityBuilder:
    """The quantities of the models of one parameterisation.

    Args:
        parameterisation: The study and its parameters.
        exposures: The scales of the default priors.
        varying_terms: The random effects whose parameters follow those of the table.
    """

    def __init__(
        self, parameterisation: Parameterisation, exposures: MeanExposures, varying_terms: VaryingTerms
    ) -> None:
        self._parameterisation = parameterisation
        self._exposures = exposures
        self._varying_terms = varying_terms
        self.specs = (*parameterisation.table.specs, *varying_terms.list_parameters())
        diffusions = parameterisation.study.diffusions
        is_at_risk = np.concatenate([find_rows_at_risk(diffusion) for diffusion in diffusions])
        rows = np.flatnonzero(is_at_risk)
        self._covariates = parameterisation.covariates[rows]
        routes = np.arange(parameterisation.route_count)
        self._mean_design = parameterisation.build_design(routes[:, None], rows[None]).mean(axis=2).T
        event_times = [
            round_to_period(item.acquisition_time[item.is_event], item.get_periods(parameterisation.method))
            for item in diffusions
        ]
        last_time = np.concatenate(event_times).max(initial=0)
        self._log_last_time = math.log(last_time / parameterisation.time_unit)

    def build_quantities(self, model: Model, priors: Mapping[str, Prior], location: str) -> list[Quantity]:
        """Return the quantity of each parameter in `specs`. Those that `model` lacks or fixes have no prior."""
        fixed = dict(model.fixed)
        varying_specs = self._varying_terms.select_for(model).list_parameters()
        quantities = []
        for index, spec in enumerate(self.specs):
            own = self._build_own_quantity(index, model)
            if spec.name in fixed or not (spec.is_in_model(model) or spec in varying_specs):
                quantities.append(self._fix_quantity(index, own, fixed.get(spec.name)))
            elif (assigned := assign_prior(priors, spec, own.range, model, location)) is None:
                quantities.append(self._build_default_quantity(index, own, model))
            else:
                quantity = own if assigned.quantity == spec.name else self._build_rate(index, own, assigned.quantity)
                quantities.append(replace(quantity, prior=assigned.prior, is_default=False))
        return quantities

    def _build_own_quantity(self, index: int, model: Model) -> Quantity:
        """Build the quantity that is the parameter itself, in the user's units."""
        parameterisation = self._parameterisation
        spec = self.specs[index]
        if index >= len(parameterisation.table):
            return Quantity(description=spec.name, functional=np.zeros(0), range=(spec.lower, spec.upper))
        functional = parameterisation.functionals[index]
        if spec.name == SCALE:
            return Quantity(
                description=spec.name,
                functional=functional,
                slope=0,
                shape_offset=-math.log(parameterisation.time_unit),
                shape_slope=1,
                log_gamma_slope=float(model.baseline == "gamma"),
            )
        own = Quantity(description=spec.name, functional=functional, range=(spec.lower, spec.upper))
        unit = parameterisation.natural_units[index]
        return replace(own, slope=1 / unit) if own.range == REAL_LINE else replace(own, offset=-math.log(unit))

    def _fix_quantity(self, index: int, own: Quantity, value: float | None) -> Quantity:
        """Fix a parameter at `value`, or remove its term from the model if `value` is None."""
        if self.specs[index].is_s and not value:
            route = np.eye(len(own.functional))[self._parameterisation.theta_social_routes][index]
            return Quantity(description=own.description, functional=route, fixed_value=LOG_ZERO)
        if value is None:
            return own
        with np.errstate(divide="ignore"):
            unconstrained = Bounds(*own.range).unconstrain(value)
        limit = INFINITE_UNCONSTRAINED_VALUE
        return replace(own, fixed_value=np.nan_to_num(unconstrained, posinf=limit, neginf=-limit))

    def _build_rate(self, index: int, own: Quantity, name: str) -> Quantity:
        """Build the baseline's rate, which is scale ** -shape, or its product with an s."""
        parameterisation = self._parameterisation
        log_time_unit = math.log(parameterisation.time_unit)
        rate = Quantity(description=name, functional=parameterisation.intercept_design, shape_offset=log_time_unit)
        if name == BASELINE_RATE:
            return rate
        return replace(rate, functional=rate.functional + own.functional, offset=own.offset)

    def _build_default_quantity(self, index: int, own: Quantity, model: Model) -> Quantity:
        parameterisation = self._parameterisation
        table = parameterisation.table
        spec = self.specs[index]
        if spec.is_s:
            return self._build_default_s(index, model)
        if spec.name == SCALE:
            return Quantity(
                description="the cumulative asocial hazard at the last event" + self._describe_covariates(model),
                functional=self._mean_design[ASOCIAL_ROUTE],
                shape_offset=-self._log_last_time,
                prior=HAZARD_PRIOR,
            )
        if spec.name == SHAPE:
            return replace(own, prior=SHAPE_PRIOR)
        if spec.is_sd:
            return replace(own, prior=SD_PRIOR)
        if spec.kind == CORRELATION_KIND:
            return replace(own, prior=CORRELATION_PRIOR)
        if spec.is_rule:
            return self._build_default_rule_parameter(spec, own, model)
        values = self._covariates[:, index - table.coefficient_slice.start]
        # A covariate with two values is an indicator, whose coefficient is the difference between them.
        spread = np.ptp(values) if len(np.unique(values)) == 2 else values.std()
        return replace(own, prior=Prior("normal", (0.0, float(1 / ((spread or 1) * own.slope)))))

    def _build_default_rule_parameter(self, spec: ParameterSpec, own: Quantity, model: Model) -> Quantity:
        if spec.transform is Transform.SOFTPLUS:
            log_mean = math.log(self._exposures.mean_positive_connection)
            return replace(own, prior=Prior("lognormal", (log_mean, RULE_SD)))
        if math.isfinite(spec.upper - spec.lower):
            return replace(own, prior=BOUNDED_RULE_PRIOR)
        start = next(item.start for item in get_rule_parameters(model.transmission) if item.label == spec.label)
        centre = float(Bounds(*own.range).unconstrain(start))
        if spec.transform is Transform.LOG:
            return replace(own, prior=Prior("lognormal", (centre, RULE_SD)))
        if own.range != REAL_LINE:
            description = f"log({spec.name} - {spec.lower:g})"
            if math.isinf(spec.lower):
                description = f"-log({spec.upper:g} - {spec.name})"
            own = replace(own, description=description, range=REAL_LINE)
        return replace(own, prior=Prior("normal", (centre, RULE_SD / own.slope)))

    @staticmethod
    def _describe_covariates(model: Model) -> str:
        return " at the covariate means" if model.covariates else ""

    def _build_default_s(self, index: int, model: Model) -> Quantity:
        spec = self.specs[index]
        route = 1 + index
        if not self._exposures.by_route[route] > 0:
            raise InputError(
                f"{spec.name!r} has no default prior, because nobody at risk is exposed through {spec.term!r} at any "
                f'event. Leave that network out of the model, or give a prior in [priors]: "{spec.name}" = '
                '"lognormal(0, 2)".'
            )
        free_count = len(model.networks) - sum(is_s_parameter(name) for name, _ in model.fixed)
        mean_exposure = self._exposures.by_route[route] * self._parameterisation.exposure_units[route]
        return Quantity(
            description=f"{spec.name} times the mean exposure ({mean_exposure:.4g})" + self._describe_covariates(model),
            functional=self._mean_design[route] - self._mean_design[ASOCIAL_ROUTE],
            offset=-math.log(self._exposures.by_route[route]),
            prior=Prior("lognormal", (SOCIAL_LOG_MEAN_SLOPE * math.log(free_count) + 0.0, SOCIAL_LOG_SD)),
        )
