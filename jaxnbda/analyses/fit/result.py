"""The result of a fit, and the profile likelihood of one of its parameters."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from jaxnbda import report
from jaxnbda.analyses.fit import tables
from jaxnbda.analyses.fit.likelihood_ratio import FittedModel, LikelihoodRatioTest, compute_likelihood_ratio_test
from jaxnbda.analyses.fit.rule_curve import build_rule_table
from jaxnbda.analyses.result import Result, build_run
from jaxnbda.engine.contrasts import compute_contrast
from jaxnbda.engine.fitter import Inference, fit_with_null
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.profiles import trace_profile
from jaxnbda.engine.risk_sets import build_observed_risk_sets
from jaxnbda.engine.statistics import compute_loglik_threshold
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import format_s_name, parse_parameter_name
from jaxnbda.study.reindexing import list_sightings_networks, replace_index
from jaxnbda.study.study import Study
from jaxnbda.validation import require_known, validate_choice, validate_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONTRAST_OPERATORS = {"ratio": "/", "difference": "-"}


@dataclass(frozen=True, eq=False)
class Profile:
    """The maximum log-likelihood at each value of one parameter.

    Attributes:
        parameter: The name of the parameter.
        table: The columns `value` and `loglik`.
        estimate: The maximum-likelihood estimate.
        lower, upper: The confidence limits.
        loglik: The log-likelihood at the estimate.
        threshold: The log-likelihood at the confidence limits.
        logarithmic: Whether the values are spaced on a log scale.
    """

    parameter: str
    table: pd.DataFrame = field(repr=False)
    estimate: float
    lower: float
    upper: float
    loglik: float
    threshold: float
    logarithmic: bool

    def plot(self) -> Figure:
        """Draw the profile, with the estimate and the confidence interval."""
        return report.draw_figure(self)


class AlternativeIndexFit(NamedTuple):
    """A fit of the same model to networks that are computed with another association index."""

    association_index: str
    result: Fit


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """One model, fitted by maximum likelihood.

    Attributes:
        fit: One row, with the log-likelihood, the AICc, the test against asocial learning and the status.
        parameters: A row for each free parameter.
        social_share: A row for each s, with the proportion of events that came through its network (%ST).
        event_shares: A row for each event, with the probability of each route and the exposures.
        random_effects: A row for each level of each random effect, with its intercept, or None if there are none.
        contrasts: A row for each requested ratio or difference, or None if there are none.
        tests: A row for each requested test against a smaller model, or None if there are none.
        study: The study before its cut-off is applied. The model was fitted to `study.included()`.
        model: The model's specification.
    """

    TABLES = (
        "fit",
        "parameters",
        "social_share",
        "event_shares",
        "transmission",
        "random_effects",
        "contrasts",
        "tests",
    )
    FIGURES = ("profiles", "diffusion", "exposure", "transmission", "random_effects")
    PAPER_TABLES = ("estimates", "rate_ratios", "contrasts", "tests", "shares")

    fit: pd.DataFrame
    parameters: pd.DataFrame
    social_share: pd.DataFrame
    event_shares: pd.DataFrame
    contrasts: pd.DataFrame | None
    study: Study
    model: Model
    _optimiser: BatchOptimiser
    _inference: Inference
    tests: pd.DataFrame | None = None
    random_effects: pd.DataFrame | None = None
    _simulation_error: str = ""  # why `fit` has no simulated_p_value although it needs one

    @property
    def loglik(self) -> float:
        return float(self.fit["loglik"].item())

    @property
    def aicc(self) -> float:
        return float(self.fit["aicc"].item())

    @property
    def p_value(self) -> float:
        """The p-value of the test against asocial learning, or NaN if there is no test.

        It is chi-squared, except under a transmission rule for which simulation replaced that.
        """
        return float(self.fit["p_value"].item())

    @cached_property
    def transmission(self) -> pd.DataFrame | None:
        """The fitted rule and its confidence band, for an individual with the median total connection in a network."""
        return build_rule_table(self._optimiser.parameterisation, self._inference)

    @property
    def status(self) -> str:
        return str(self.fit["status"].item())

    @property
    def estimates(self) -> dict[str, float]:
        """The estimate of each free parameter, by name."""
        return dict(zip(self.parameters["parameter"], self.parameters["estimate"].tolist(), strict=True))

    def profile(self, parameter: str, points: int = 41) -> Profile:
        """Compute the profile likelihood over the confidence interval and slightly beyond it.

        Args:
            parameter: The name of a free parameter, such as "s:association".
            points: The number of values at which to evaluate the profile.
        """
        index = self._get_parameter_index(parameter)
        point_count = validate_integer("points", points, minimum=2)
        inference = self._inference
        limits = None
        if inference.limits is not None:
            limits = (inference.limits.unconstrained[0, index], inference.limits.theta[0, index])
        unconstrained, loglik = trace_profile(
            self._optimiser, inference.problems, inference.estimates, index, limits, point_count
        )
        parameterisation = self._optimiser.parameterisation
        row = self.parameters.set_index("parameter").loc[parameter]
        return Profile(
            parameter=parameter,
            table=pd.DataFrame({"value": parameterisation.to_natural_scale(unconstrained, index), "loglik": loglik}),
            estimate=float(row["estimate"]),
            lower=float(row["lower"]),
            upper=float(row["upper"]),
            loglik=self.loglik,
            threshold=self.loglik - compute_loglik_threshold(self.model.level),
            logarithmic=bool(parameterisation.table.is_log_scale[index]),
        )

    def contrast(self, first: str, second: str, kind: str = "ratio") -> pd.DataFrame:
        """Estimate the ratio or the difference of two s, or of two coefficients.

        Args:
            first, second: The names of two free parameters, such as "s:a" or "asocial:age". The name of a network
                stands for its s, and that of a covariate for its only coefficient.
            kind: "ratio" for first / second, or "difference" for first - second. For coefficients, the ratio is
                that of their rate ratios, exp(first - second).

        Returns:
            One row, with the estimate, its standard error and its profile-likelihood confidence interval.
        """
        kind = validate_choice("kind", kind, tuple(CONTRAST_OPERATORS))
        first = self._resolve_contrast_name(first, kind)
        second = self._resolve_contrast_name(second, kind)
        if first == second:
            raise InputError(f"A {kind} needs two different parameters, not {first!r} twice.")
        is_s = parse_parameter_name(first).is_s
        if is_s != parse_parameter_name(second).is_s:
            raise InputError(f"A {kind} needs two s or two coefficients, but {first!r} and {second!r} are one of each.")
        first_index = self._get_parameter_index(first)
        second_index = self._get_parameter_index(second)
        values = compute_contrast(self._optimiser, self.model, self._inference, first_index, second_index, kind)
        operands = [name if is_s or kind == "difference" else f"exp({name})" for name in (first, second)]
        label = f" {CONTRAST_OPERATORS[kind]} ".join(operands)
        return pd.DataFrame([[label, *values]], columns=["contrast", "estimate", "se", "lower", "upper"])

    def test_against(self, smaller: Fit) -> LikelihoodRatioTest:
        """Test this model against one that is nested in it, by the chi-squared likelihood-ratio test.

        Raises:
            InputError: If the models are not nested, or were fitted to different data.
        """
        if not isinstance(smaller, Fit):
            raise InputError(f"smaller must be the result of fit, not of type {type(smaller).__name__}.")
        return compute_likelihood_ratio_test(self._to_fitted_model(), smaller._to_fitted_model())

    def _to_fitted_model(self) -> FittedModel:
        return FittedModel(
            model=self.model,
            parameterisation=self._optimiser.parameterisation,
            parameter_count=len(self.parameters),
            loglik=self.loglik,
            aicc=self.aicc,
        )

    def _resolve_contrast_name(self, name: str, kind: str) -> str:
        """Return the free s or coefficient that `name` denotes, with or without its prefix."""
        specs = [parse_parameter_name(parameter) for parameter in self.parameters["parameter"]]
        specs = [spec for spec in specs if spec.is_s or spec.is_coefficient]
        names = [spec.name for spec in specs]
        if format_s_name(name) in names:
            return format_s_name(name)
        matches = [spec.name for spec in specs if name in (spec.name, spec.label)]
        if len(matches) > 1:
            raise InputError(f"{kind}: {name!r} has several coefficients. Write {' or '.join(matches)}.")
        require_known(matches or [name], names, "free s or coefficient", kind)
        return matches[0]

    @property
    def _chi_squared_p_value(self) -> float:
        return float(self.fit.get("chi_squared_p_value", self.fit["p_value"]).item())

    @property
    def _has_limits(self) -> bool:
        return self._inference.limits is not None

    @cached_property
    def _alternative_index_fit(self) -> AlternativeIndexFit | None:
        """The report's sensitivity analysis, or None if no network of the model is computed from sightings."""
        sources = [source for _, source in list_sightings_networks(self.study, self.model.networks)]
        if not sources:
            return None
        association_index = "sri" if all(source.index == "shrunk" for source in sources) else "shrunk"
        result = fit_model(
            replace_index(self.study, association_index),
            self.model,
            solver=self._optimiser.method,
            starts=self.run.settings["starts"],
            limits=False,
        )
        return AlternativeIndexFit(association_index=association_index, result=result)

    def _get_parameter_index(self, parameter: str) -> int:
        """Return the index in the parameter table of `parameter`, which must be free in a successful fit."""
        if self.status == "failed":
            raise InputError(f"Cannot profile {parameter!r}: the fit has status 'failed'.")
        name = validate_choice("parameter", parameter, list(self.parameters["parameter"]))
        return self._optimiser.parameterisation.table.get_index(name)


def fit_model(study: Study, model: Model, *, solver: str, starts: int, limits: bool) -> Fit:
    """Fit `model` and its asocial null model to `study`. The keywords are the validated ones of `fit`."""
    parameterisation = Parameterisation(study.included(), [model])
    statistics = build_observed_risk_sets(parameterisation, use_min_padding=True)
    optimiser = BatchOptimiser(parameterisation, statistics, solver)
    inference = fit_with_null(optimiser, [model, model.to_asocial()], starts=starts, limits=limits)
    route_probabilities = tables.compute_route_probabilities(optimiser, inference)
    return Fit(
        run=build_run("fit", study, **model.to_settings(), solver=solver, starts=starts),
        fit=tables.build_summary_table(optimiser, inference, model),
        parameters=tables.build_estimate_table(optimiser, inference),
        social_share=tables.build_social_share_table(optimiser, inference, route_probabilities, model.level),
        event_shares=tables.build_event_share_table(optimiser, inference, route_probabilities),
        random_effects=tables.build_intercept_table(optimiser, inference),
        contrasts=None,
        study=study,
        model=model,
        _optimiser=optimiser,
        _inference=inference,
    )
