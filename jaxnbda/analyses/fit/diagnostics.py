"""The warnings of a fit's report. Each function returns paragraphs, which are empty if they do not apply."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxnbda.analyses.fit.random_effects import explain_extreme_sd
from jaxnbda.analyses.fit.result import Fit
from jaxnbda.analyses.fit.tables import SIDES
from jaxnbda.engine.simulated_test import has_unreliable_test
from jaxnbda.report import model_description
from jaxnbda.report.formatting import describe_number, format_number, join_sentences, join_with_and
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import SCALE, ParameterSpec, is_s_parameter
from jaxnbda.study.inclusion import is_inclusion_outcome_dependent
from jaxnbda.validation import format_count


def warn_missing_simulation(result: Fit) -> str:
    """Warn that the fit needs a simulated p-value and has none."""
    if not result._simulation_error:
        return ""
    if is_inclusion_outcome_dependent(result.study):
        consequence = f"Do not rely on the chi-squared p-value. {model_description.KEEP_RULE_WARNING}"
    elif has_unreliable_test(result.model):
        consequence = f"Under the {result.model.transmission} rule the chi-squared p-value can be too small."
    else:
        consequence = "The chi-squared p-value is approximate, and usually conservative."
    return f"There is no simulated p-value: {result._simulation_error} {consequence}"


def warn_infinite_aicc(result: Fit) -> str:
    if not np.isinf(result.aicc):
        return ""
    summary = result.fit.iloc[0]
    verb = "is" if summary["events"] == 1 else "are"
    return (
        f"AICc is infinite, since it needs at least two more events than parameters, and there {verb} "
        f"{format_count(summary['events'], 'event')} for {format_count(summary['parameters'], 'parameter')}. The "
        "chi-squared test and the confidence intervals are then unreliable. Fit a smaller model, or pool several "
        "diffusions."
    )


def warn_irregular_estimates(result: Fit) -> Iterator[str]:
    """Yield a warning for each estimate that is not interior, then those for infinite and for failed limits."""
    if result.status == "failed":
        return
    parameters = result._optimiser.parameterisation.table
    for row in result.parameters.itertuples():
        if row.status != "interior":
            spec = parameters.specs[parameters.get_index(row.parameter)]
            yield _explain_status(spec, row.status, row.estimate, result.model)
    if result._has_limits:
        yield _warn_infinite_limits(result.parameters)
        yield _warn_failed_limits(result.parameters)


def _warn_infinite_limits(parameters: pd.DataFrame) -> str:
    finite_estimates = parameters[parameters["status"].isin(["interior", "boundary"])]
    infinite_limits = [
        (side, row.parameter) for row in finite_estimates.itertuples() for side in SIDES if np.isinf(getattr(row, side))
    ]
    if not infinite_limits:
        return ""
    descriptions = " and no ".join(f"{side} confidence limit for {name}" for side, name in infinite_limits)
    sentences = [
        f"There is no {descriptions}: values far beyond the estimate fit almost as well. That is an answer, not a "
        "failure. Report the limit as infinite, and do not rely on the estimate or its standard error."
    ]
    if any(is_s_parameter(name) for _, name in infinite_limits):
        sentences.append("For an s, the lower limit and %ST are more informative.")
    return join_sentences(*sentences)


def _warn_failed_limits(parameters: pd.DataFrame) -> str:
    names = [name for side in SIDES for name in parameters.loc[parameters[f"{side}_status"] == "failed", "parameter"]]
    if not names:
        return ""
    return (
        f"The search for a confidence limit of {join_with_and(list(dict.fromkeys(names)))} failed, so that cell is "
        "empty. The interval may still be bounded. Look at the profile, or try a simpler model or --solver lbfgs."
    )


def _explain_status(spec: ParameterSpec, status: str, estimate: float, model: Model) -> str:
    """Explain a `status` other than "interior" and "failed"."""
    if status == "not identified":
        return _explain_unidentified_parameter(spec)
    if status == "degenerate":
        return (
            f"The fit is degenerate: {spec.name} is so large ({format_number(estimate)}) that it singles out one or a "
            "few animals, rather than describing a trend. Trust neither the estimates nor the p-value. Look for an "
            f"outlier in {spec.label}, and try fewer covariates or the multiplicative form."
        )
    if spec.is_s:
        return _explain_extreme_s(spec, estimate, model)
    if spec.is_rule:
        return (
            f"{spec.name} is {describe_number(estimate)}, an end of its range, so it has no standard error. That is "
            "common with few events. Report its confidence interval."
        )
    if spec.is_sd:
        return explain_extreme_sd(spec, estimate)
    if spec.is_baseline:
        return _explain_extreme_baseline(spec, estimate)
    return _explain_infinite_coefficient(spec, estimate)


def _explain_unidentified_parameter(spec: ParameterSpec) -> str:
    if spec.is_s:
        cause = "no animal was exposed along that network, or all at risk were exposed alike"
    elif spec.is_rule:
        cause = "social learning is estimated not to occur, so its rule has no effect"
    elif spec.is_sd:
        cause = "no event compares two of its levels"
    elif spec.is_baseline:
        cause = "there is too little asocial learning to describe"
    else:
        cause = "the kind of learning that it affects is estimated not to occur, or other terms do the same job"
    return (
        f"{spec.name} is not identified: all of its values fit equally well, so it has no estimate. Usually {cause}. "
        "Draw no conclusion about it, and try the model without it."
    )


def _explain_extreme_s(spec: ParameterSpec, estimate: float, model: Model) -> str:
    if estimate == 0 and (model.asocial or model.social):
        return (
            f"{spec.name} is 0, the least that it can be: the model fits best if an animal whose covariates are zero "
            f"never learns along {spec.term!r}. If a coefficient is infinite, other animals still can, which %ST "
            "shows. Report 0 with its upper confidence limit."
        )
    if estimate == 0:
        return (
            f"{spec.name} is 0, the least that it can be: the model fits best with no transmission along "
            f"{spec.term!r}. It has no standard error there. Report 0 with its upper confidence limit, which is "
            "the most that the data allow."
        )
    subject = "an animal whose covariates are zero" if model.asocial or model.social else "an animal"
    return (
        f"{spec.name} is infinite: the model fits best if {subject} never learns by itself once it has an informed "
        f"partner along {spec.term!r}. That is common with few events, and is no failure, but it is not in itself "
        "strong evidence. Report its lower confidence limit and %ST."
    )


def _explain_extreme_baseline(spec: ParameterSpec, estimate: float) -> str:
    if spec.name == SCALE and estimate > 0:
        return (
            f"{spec.name} is infinite: the model fits best with no asocial learning by an animal whose covariates are "
            "zero. Report its lower confidence limit."
        )
    return (
        f"{spec.name} ran to {describe_number(estimate)}, so this baseline does not suit the times. Try another, or "
        "oada."
    )


def _explain_infinite_coefficient(spec: ParameterSpec, estimate: float) -> str:
    is_categorical = spec.label != spec.term
    if is_categorical:
        trait = spec.label if estimate > 0 else f"another value than {spec.label}"
    else:
        trait = f"the {'highest' if estimate > 0 else 'lowest'} value of {spec.label}"
    return (
        f"{spec.name} is {describe_number(estimate)}: the model fits best if animals with {trait} always come first "
        f"in {model_description.ROLE_DESCRIPTIONS[spec.kind]}. With few such events that arises easily by chance. "
        "Report the direction and any finite confidence limit, and check s without the covariate."
    )


def warn_zero_lower_limits(result: Fit) -> str:
    """Explain how the test can reject asocial learning although the confidence interval of every s includes 0."""
    model = result.model
    is_s = [is_s_parameter(name) for name in result.parameters["parameter"]]
    are_all_zero = (result.parameters.loc[is_s, "lower"] == 0).all()
    max_p_value = result.fit.filter(["p_value", "simulated_p_value"]).to_numpy().max()
    if not (max_p_value < 1 - model.level and are_all_zero):
        return ""
    sentences = ["Asocial learning is rejected, and yet the confidence interval of every s includes 0."]
    if model.social:
        sentences.append(
            "s describes an animal whose covariates are zero. It can shrink towards 0 while the social effect of "
            f"{join_with_and(model.social)} grows to make up for it, so other animals still learn socially. Rely on "
            "the test, and refit without the social covariates for a confidence interval of s."
        )
    if len(model.networks) > 1:
        sentences.append(
            "Each network can be left out while another stands in for it, so the data show transmission but not along "
            "which. Run compare, or let the networks share one s."
        )
    elif model.asocial and not model.social:
        sentences.append(
            "s is measured against the asocial learning of an animal whose covariates are zero, and the effect of "
            f"{join_with_and(model.asocial)} can make that arbitrarily fast. Rely on the test and %ST."
        )
    return join_sentences(*sentences)
