"""The paragraphs of the report of `bootstrap`. Each is empty if it does not apply."""

from __future__ import annotations

from jaxnbda.analyses.bootstrap.result import EXPOSURE_LEAD_PREFIX, TIME_CURVE, Bootstrap
from jaxnbda.analyses.fit.findings import describe_evidence
from jaxnbda.engine.statistics import ALPHA
from jaxnbda.report import model_description
from jaxnbda.report.formatting import (
    describe_number,
    format_number,
    format_p_value,
    format_percent,
    join_sentences,
    join_with_and,
)
from jaxnbda.validation import format_count

# A difference of more than this many Monte Carlo standard errors is not attributed to chance.
MONTE_CARLO_SE_MULTIPLE = 2
# Coverage is poor only if it is also below the confidence level by more than this.
MIN_COVERAGE_SHORTFALL = 0.02


def describe_test(result: Bootstrap) -> str:
    if result.test is None:
        return "The model has no network, or a fixed s, so there is no test against asocial learning."
    (test,) = result.test.itertuples()
    sentences = [
        f"{describe_evidence(result.p_value)}: the bootstrap gives {format_p_value(result.p_value)} (Monte Carlo error "
        f"{format_number(test.bootstrap_p_value_se, 1)}), and the chi-squared test {format_p_value(test.p_value)}. "
        "Report the bootstrap's, which allows for few events and for an s that cannot fall below 0."
    ]
    # The numerator of the p-value counts the observed diffusion and every replicate that is at least as extreme.
    if round(result.p_value * (test.replicates + 1)) == 1:
        sentences.append(
            f"None of the {test.replicates:,} asocial diffusions looked as social as yours, so more replicates may "
            "give a lower p-value."
        )
    return join_sentences(*sentences)


def describe_chi_squared_calibration(result: Bootstrap) -> str:
    if result.test is None:
        return ""
    (test,) = result.test.itertuples()
    return (
        f"The chi-squared test found social learning in {format_percent(test.chi_squared_false_positives)} of the "
        f"diffusions that had none, against a nominal {ALPHA:.0%}. A test at a true {ALPHA:.0%} needs a "
        f"likelihood-ratio statistic above {describe_number(test.critical_value)}, and yours is "
        f"{describe_number(test.statistic)}."
    )


def describe_coverage(result: Bootstrap) -> str:
    rows = result.coverage.dropna(subset="coverage")
    if rows.empty:
        return ""
    level = model_description.format_confidence_level(result.fit.model)
    coverages = [f"{format_percent(row.coverage)} for {row.parameter}" for row in rows.itertuples()]
    return (
        f"In diffusions simulated from the fit, the {level} confidence interval contained the true value in "
        f"{join_with_and(coverages)}."
    )


def describe_agreement(result: Bootstrap) -> str:
    if result.checks.empty or (result.checks["p_value"] < ALPHA).any():
        return ""
    return (
        "The observed diffusion is like the simulated ones in every summary that was checked. "
        "That shows no misfit, but it cannot prove the model right."
    )


def describe_statistic(name: str) -> str:
    """Return the noun phrase, without its article, for a value of the column `statistic` of the table `checks`."""
    if name == "events":
        return "number of events"
    if name == "loglik_per_event":
        return "log-likelihood per event"
    half, _, curve = name.partition("_")
    if curve == TIME_CURVE:
        return f"{half} learners' mean time"
    return f"{half} learners' exposure lead along {curve.removeprefix(EXPOSURE_LEAD_PREFIX)}"


def warn_borderline_p_value(result: Bootstrap) -> str:
    if result.test is None:
        return ""
    if abs(result.p_value - ALPHA) > MONTE_CARLO_SE_MULTIPLE * result.test["bootstrap_p_value_se"].item():
        return ""
    return f"The bootstrap p-value is within Monte Carlo error of {ALPHA:g}. Run more replicates to resolve it."


def warn_poor_coverage(result: Bootstrap) -> str:
    rows = result.coverage
    shortfall = result.fit.model.level - rows["coverage"]
    max_shortfall = (MONTE_CARLO_SE_MULTIPLE * rows["coverage_se"]).clip(lower=MIN_COVERAGE_SHORTFALL)
    names = rows["parameter"][shortfall > max_shortfall].tolist()
    if not names:
        return ""
    return (
        f"The confidence interval of {join_with_and(names)} excludes the true value too often. "
        "Report the simulated coverage with it, or raise --level until the coverage is high enough."
    )


def warn_boundary_estimates(result: Bootstrap) -> str:
    rows = result.fit.parameters
    names = rows["parameter"][rows["status"].isin(["boundary", "unbounded"])].tolist()
    if not names:
        return ""
    return (
        f"The estimate of {join_with_and(names)} is 0 or infinite, and was simulated so. "
        "Coverage may differ at the values in between."
    )


def warn_misfit(result: Bootstrap) -> str:
    discrepancies = []
    for row in result.checks[result.checks["p_value"] < ALPHA].itertuples():
        direction = "higher" if row.observed > row.median else "lower"
        discrepancies.append(f"the {describe_statistic(row.statistic)} is {direction} ({format_p_value(row.p_value)})")
    if not discrepancies:
        return ""
    return (
        f"The observed diffusion is unlike the simulated ones: {join_with_and(discrepancies)}. One check in 20 does "
        f"that by chance, and there were {len(result.checks)}. Otherwise the model misses something, such as a "
        "covariate, another network, a change in the network, or a changing baseline rate."
    )


def warn_failed_replicates(result: Bootstrap) -> str:
    failed_count = 0 if result.test is None else result.test["failed"].item()
    if not failed_count:
        return ""
    return f"{format_count(failed_count, 'asocial replicate')} could not be fitted. The p-value is from the rest."


def describe_methods(result: Bootstrap) -> str:
    model = result.fit.model
    run = result.run
    diffusions = format_count(run.settings["replicates"], "diffusion")
    sentences = [
        f"We ran a parametric bootstrap with jaxnbda {run.version} (seed {run.seed}).",
        model_description.describe_data(result.fit.study, model),
        model_description.describe_networks(result.fit.study, model.networks),
        model_description.describe_model(model),
    ]
    if result.test is not None:
        sentences.append(
            f"We simulated {diffusions} from the fitted asocial model and refitted both models to each. The p-value is "
            "the proportion, counting the observed diffusion, whose likelihood-ratio statistic was at least the "
            "observed one."
        )
    if run.settings["coverage"]:
        level = model_description.format_confidence_level(model)
        sentences.append(
            f"We simulated and refitted {diffusions} from the fitted model. Coverage is the proportion whose {level} "
            "confidence interval (profile likelihood) contained the value simulated. We also compared summaries of the "
            "observed diffusion with theirs, by two-sided tail areas that are not corrected for multiple tests."
        )
    return join_sentences(*sentences)
