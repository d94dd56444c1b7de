"""The findings of a fit's report. Each function returns paragraphs, which are empty if they do not apply."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jaxnbda.analyses.fit.result import Fit
from jaxnbda.engine.simulated_test import has_unreliable_test
from jaxnbda.engine.statistics import ALPHA, compute_proportion_se
from jaxnbda.report import model_description
from jaxnbda.report.formatting import describe_number, format_number, format_p_value, format_percent, join_sentences
from jaxnbda.specification.parameters import parse_parameter_name
from jaxnbda.specification.transmission import CONFORMIST_DIRECTIONS, PROPORTIONAL_VALUES
from jaxnbda.study.inclusion import is_inclusion_outcome_dependent


def describe_evidence(p_value: float) -> str:
    """Return the conclusion of a test against asocial learning, as a clause without a full stop."""
    evidence = "evidence" if p_value < ALPHA else "no clear evidence"
    return f"There is {evidence} of social transmission"


def describe_test(result: Fit) -> str:
    """Describe the test against asocial learning, or the reason that there is none."""
    if result.status == "failed":
        return (
            "The fit failed: no maximum of the likelihood was found, so there is nothing to report. Try fewer "
            "covariates or networks, more starts (--starts), or --solver lbfgs."
        )
    if not result.model.networks:
        return (
            "This model has no network, so it has no social transmission to test "
            f"(log-likelihood {result.loglik:.2f}, AICc {result.aicc:.2f})."
        )
    summary = result.fit.iloc[0]
    if np.isnan(result.p_value):
        reason = "The asocial model could not be fitted" if np.isnan(summary["asocial_loglik"]) else "An s is fixed"
        return join_sentences(f"{reason}, so there is no test against asocial learning.", _describe_aicc(result))

    if "simulated_p_value" in summary:
        p_value = summary["simulated_p_value"]
        source = f"from {summary['simulations']:,} simulated asocial diffusions"
    else:
        p_value = result.p_value
        source = f"likelihood-ratio test on {summary['df']} df"
    networks = " or ".join(map(repr, result.model.networks))
    sentences = [
        f"{describe_evidence(p_value)} along {networks} ({format_p_value(p_value)}, {source}).",
        _describe_aicc(result),
    ]
    if p_value >= ALPHA and result._has_limits:
        sentences.append(
            "Social transmission is not ruled out: the upper confidence limits of s and %ST show how much is plausible."
        )
    return join_sentences(*sentences)


def _describe_aicc(result: Fit) -> str:
    asocial_aicc = result.fit["asocial_aicc"].item()
    if not (np.isfinite(result.aicc) and np.isfinite(asocial_aicc)):
        return ""
    return f"AICc is {result.aicc:.2f}, against {asocial_aicc:.2f} for asocial learning; lower is better."


def explain_simulated_test(result: Fit) -> str:
    """Explain why the simulated p-value replaces the chi-squared one."""
    if "simulated_p_value" not in result.fit:
        return ""
    chi_squared_p_value = format_p_value(result._chi_squared_p_value)
    sentences = [f"The simulated p-value is the one to read, not the chi-squared one ({chi_squared_p_value})."]
    if is_inclusion_outcome_dependent(result.study):
        sentences.append(
            f"{model_description.KEEP_RULE_WARNING} The simulation applies that rule again to each asocial diffusion; "
            "AICc and the confidence intervals do not allow for it. The thresholds of a calibrated sweep do not apply "
            "here, since they belong to the sweep's noisy networks."
        )
    elif has_unreliable_test(result.model):
        sentences.append(f"Under the {result.model.transmission} rule the chi-squared test can reject too often.")
    else:
        sentences.append(
            "The chi-squared test is approximate and usually conservative, since s cannot be negative. For the same "
            "reason, the confidence interval of s can include 0 when the simulated test is significant."
        )
    summary = result.fit.iloc[0]
    standard_error = compute_proportion_se(summary["simulated_p_value"], summary["simulations"])
    if abs(summary["simulated_p_value"] - ALPHA) < 2 * standard_error:
        sentences.append(
            f"The simulated p-value is within two Monte Carlo standard errors of {ALPHA:g} "
            f"(SE {format_number(standard_error, 2)}), so another seed could change the conclusion. Raise replicates "
            "(--replicates) for a more precise value."
        )
    return join_sentences(*sentences)


def describe_networks(result: Fit) -> Iterator[str]:
    """Yield a paragraph for each network term, with its s and its %ST."""
    for row in result.social_share.dropna(subset="share").itertuples():
        s_description = _describe_value(result, row.parameter)
        if not s_description:
            continue
        share = format_percent(row.share)
        if row.lower < row.upper:
            share += f" ({format_percent(row.lower)} to {format_percent(row.upper)})"
        sentences = [
            f"Along {parse_parameter_name(row.parameter).term!r}, s is {s_description}.",
            f"%ST is {share}: that proportion of the events that could have been social came through this network.",
        ]
        if row.share_own_diffusions > row.share:
            proportion = format_percent(row.share_own_diffusions)
            sentences.append(f"In the diffusions that have this network, %ST is {proportion}.")
        yield join_sentences(*sentences)


def describe_rule(result: Fit) -> Iterator[str]:
    """Yield a paragraph for each estimated parameter of the transmission rule."""
    for row in result.parameters.dropna(subset="estimate").itertuples():
        spec = parse_parameter_name(row.parameter)
        if not spec.is_rule:
            continue
        sentence = f"The {result.model.transmission} rule's {spec.label} is {_describe_value(result, spec.name)}."
        if isinstance(result.model.transmission, str) and spec.name in PROPORTIONAL_VALUES:
            sentence = join_sentences(sentence, _describe_conformity(spec.name, row.lower, row.upper))
        yield sentence


def _describe_conformity(name: str, lower: float, upper: float) -> str:
    if np.isnan([lower, upper]).any():
        return ""
    neutral_value = PROPORTIONAL_VALUES[name]
    if lower <= neutral_value <= upper:
        return f"The interval includes {neutral_value:g}, the proportional rule, so there is no clear conformity."
    is_conformist = (lower - neutral_value) * CONFORMIST_DIRECTIONS[name] > 0
    return (
        f"The interval excludes {neutral_value:g}, the proportional rule: animals copy the "
        f"{'majority' if is_conformist else 'minority'} disproportionately. Confirm with compare that this rule also "
        "fits better than simple transmission."
    )


def _describe_value(result: Fit, name: str) -> str:
    """Return the fixed value of the parameter `name`, or its estimate and interval, or "" if it has no estimate."""
    fixed_values = dict(result.model.fixed)
    if name in fixed_values:
        return f"fixed at {describe_number(fixed_values[name])}"
    row = result.parameters.set_index("parameter").loc[name]
    if np.isnan(row["estimate"]):
        return ""
    interval = model_description.format_interval(row["lower"], row["upper"], result.model)
    return describe_number(row["estimate"]) + interval


def compare_association_indices(result: Fit) -> str:
    """Name the association index, and give s and %ST under the alternative one."""
    if result.status == "failed" or result._alternative_index_fit is None:
        return ""
    association_index, alternative = result._alternative_index_fit
    if alternative.status == "failed":
        outcome = "the fit failed"
    else:
        values = dict(result.model.fixed) | alternative.estimates
        outcome = "; ".join(
            f"s = {describe_number(values[row.parameter])} and %ST = {format_percent(row.share) or 'undefined'} "
            f"along {parse_parameter_name(row.parameter).term!r}"
            for row in alternative.social_share.itertuples()
        )
    return join_sentences(
        model_description.describe_indices(result.study, result.model.networks),
        f"With {model_description.INDEX_NAMES[association_index]} instead, {outcome}.",
    )
