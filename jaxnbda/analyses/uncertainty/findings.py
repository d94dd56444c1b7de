"""The paragraphs of the report of `uncertainty`. Each is empty if it does not apply."""

from __future__ import annotations

from collections.abc import Iterator

from jaxnbda.analyses.uncertainty.result import Uncertainty, has_cutoffs
from jaxnbda.engine.simulated_test import has_unreliable_test
from jaxnbda.engine.statistics import ALPHA
from jaxnbda.report import model_description
from jaxnbda.report.formatting import (
    describe_number,
    format_p_value,
    format_percent,
    join_sentences,
    join_with_and,
)
from jaxnbda.specification.parameters import is_s_parameter
from jaxnbda.validation import format_count

# The report states and draws at most this many cut-offs.
MAX_CUTOFFS = 8
LIMITATIONS = (
    "This is a sensitivity analysis. It does not correct the bias that a noisy network causes: every draw is noisier "
    "than the observed network, and noise biases s towards 0. Report the estimate from the observed network, and do "
    "not take the spread of the draws for a confidence interval. "
    "The draws do not allow for animals or events that were missed, or for transmission along another network."
)


def describe_evidence_across_draws(result: Uncertainty) -> str:
    rows = result.summary.drop_duplicates("cutoff").dropna(subset=["significant", "observed_p_value"])
    draws = format_count(result.run.settings["draws"], "draw")
    if rows.empty:
        return f"The model was refitted to {draws} of the network. There is no test against asocial learning."
    proportions = []
    for row in rows.head(MAX_CUTOFFS).itertuples():
        cutoff = f" at cut-off {row.cutoff}" if has_cutoffs(result) else ""
        proportions.append(
            f"{format_percent(row.significant)}{cutoff} (observed network: {format_p_value(row.observed_p_value)})"
        )
    return (
        f"Of {draws} of the network, the proportion with evidence of social transmission (p < {ALPHA:g}) is "
        f"{join_with_and(proportions)}."
    )


def describe_s_estimates(result: Uncertainty) -> Iterator[str]:
    """Yield a paragraph for each s, at the lowest cut-off."""
    level = model_description.format_confidence_level(result.model)
    for row in result.summary.drop_duplicates("parameter").itertuples():
        if not is_s_parameter(row.parameter):
            continue
        cutoff = f"At cut-off {row.cutoff}, " if has_cutoffs(result) else ""
        interval = model_description.format_interval(row.observed_lower, row.observed_upper, result.model)
        yield (
            f"{cutoff}{row.parameter} is {describe_number(row.observed_estimate)}{interval} on the observed network. "
            f"Across the draws its median is {describe_number(row.estimate_median)}, and {level} of the estimates lie "
            f"from {describe_number(row.estimate_low)} to {describe_number(row.estimate_high)}."
        )


def warn_failed_fits(result: Uncertainty) -> str:
    failures = result.draws[result.draws["status"] == "failed"].drop_duplicates(["cutoff", "draw"])
    if failures.empty:
        return ""
    first_failure = failures.iloc[0]
    sentences = [f"Left out, since the fit failed: {format_count(len(failures), 'fit')}, listed in draws.csv."]
    if first_failure["problem"]:
        sentences.append(f"The first, of draw {first_failure['draw']}: {first_failure['problem']}")
    return join_sentences(*sentences)


def warn_keep_rule(result: Uncertainty) -> str:
    settings = result.run.settings
    if settings["rule"] != "keep" or max(settings["cutoffs"]) <= 1:
        return ""
    return join_sentences(
        model_description.KEEP_RULE_WARNING, "These p-values do not allow for that. Read the simulated p-value of fit."
    )


def describe_methods(result: Uncertainty) -> str:
    run = result.run
    settings = run.settings
    sentences = [
        f"We refitted the observed events to {format_count(settings['draws'], 'draw')} of the network, with jaxnbda "
        f"{run.version} (seed {run.seed}).",
        model_description.describe_model(result.model),
        model_description.describe_networks(result.study, result.model.networks),
        _describe_noise(result),
    ]
    if has_cutoffs(result):
        cutoffs = join_with_and(settings["cutoffs"])
        excluded = "non-learners" if settings["rule"] == "keep" else "animals"
        sentences.append(f"At each cut-off ({cutoffs}), we excluded the {excluded} with fewer sightings.")
    level = model_description.format_confidence_level(result.model)
    test = "a chi-squared likelihood-ratio test"
    if has_unreliable_test(result.model):
        test = "a likelihood-ratio test, with borderline p-values from asocial diffusions on the observed network"
    sentences.append(
        f"Each fit had {level} confidence intervals (profile likelihood) and {test}. "
        "This is a sensitivity analysis, and the draws correct no bias."
    )
    return join_sentences(*sentences)


def _describe_noise(result: Uncertainty) -> str:
    settings = result.run.settings
    if settings["noise"] is None:
        return "The draws were generated outside jaxnbda."
    priors = join_with_and([f"Beta({a:g}, {b:g}) for {name}" for name, (a, b) in settings["priors"].items()])
    if settings["noise"] == "beta":
        return (
            "Each edge weight was drawn from its Beta posterior, given how often the pair was seen together and apart "
            f"(Farine & Strandburg-Peshkin 2015), with the prior {priors}."
        )
    return join_sentences(
        "In each draw, every pair was observed again as often as it had been, and the index recomputed.",
        f"The shrunk index of each draw had the prior {priors}." if "shrunk" in settings["indices"] else "",
    )
