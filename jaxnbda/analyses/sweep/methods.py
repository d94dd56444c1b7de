"""The methods paragraph of a sweep, and its references."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxnbda.analyses.sweep.findings import INDEX_NAMES, LEVEL, format_prior
from jaxnbda.report import references
from jaxnbda.report.formatting import format_number, join_sentences, join_with_and

if TYPE_CHECKING:
    from jaxnbda.analyses.sweep.result import Sweep

MAX_LISTED_S_VALUES = 8


def describe_methods(result: Sweep) -> str:
    design = result.design
    s_values = [format_number(s) for s in result.run.settings["s"]]
    s_text = f"s = {join_with_and(s_values)}"
    if len(s_values) > MAX_LISTED_S_VALUES:
        s_text = f"{len(s_values)} values of s from 0 to {s_values[-1]}"
    learner_counts = join_with_and([f"{count:,}" for count in sorted(result.recommendations)])
    if len(result.recommendations) > 1:
        learner_counts = f"each of {learner_counts}"
    demonstrators = f" ({len(design.demonstrators):,} informed from the start)" if len(design.demonstrators) else ""
    cutoffs = f"a cut-off of {design.cutoffs[0]}"
    if len(design.cutoffs) > 1:
        cutoffs = f"each of {len(design.cutoffs)} cut-offs from {design.cutoffs[0]} to {design.cutoffs[-1]}"
    return join_sentences(
        f"We assessed cut-offs for inclusion with jaxnbda {result.run.version}, "
        f"{'following' if design.noise == 'beta' else 'adapting the method of'} Wild & Hoppitt (2018).",
        f"For {s_text}, we simulated {result.run.settings['replicates']:,} diffusions with {learner_counts} learners "
        f"among {len(design.individuals):,} animals{demonstrators}, with seed {result.run.seed}.",
        _describe_networks(result),
        _describe_records(design.detection),
        f"At {cutoffs}, we excluded either all animals with fewer sightings (drop) or only those of them not recorded "
        "as informed (keep), and fitted an order-of-acquisition diffusion analysis (Hoppitt et al. 2010).",
        f"The social model won if its AICc was lower than the asocial model's by {design.delta_aicc:g} or more. Power "
        "and the false-positive rate are the proportions of diffusions that it won at s > 0 and s = 0. Coverage is "
        "the proportion whose 95% confidence interval (profile likelihood) contained the true s.",
        _describe_selection(result.recommendation.calibrated),
        "" if "keep" in design.eligible_rules else "Only the rule drop was eligible.",
        _describe_published_run(result),
    )


def list_references(result: Sweep) -> list[str]:
    citations = [references.CAIRNS_1987, references.HOPPITT_2010, references.WILD_2018]
    return citations if result.design.noise == "resample" else [*citations, references.FARINE_2015]


def _describe_networks(result: Sweep) -> str:
    design = result.design
    a, b = design.prior
    index = f"the observed {INDEX_NAMES[design.index]} (Cairns & Schwager 1987)"
    if design.index == "shrunk":
        index = "the mean of that posterior, a shrunk form of the simple ratio index (Cairns & Schwager 1987)"
    if design.noise == "resample":
        return (
            f"Diffusions spread on {index}. For each, we observed every pair again, as often as it had been observed, "
            "and fitted the index of the new counts."
        )
    estimation = ", estimated from all pairs' counts by maximum likelihood" if design.is_prior_estimated else ""
    conversion = ", and converted to the half-weight scale" if design.index == "hwi" else ""
    posterior = (
        f"The prior on an edge weight was {format_prior(result)}{estimation}. For each diffusion, the weight of a pair "
        f"seen x times together and y times apart was drawn from its posterior, Beta({a:g} + x, {b:g} + y) "
        f"(Farine & Strandburg-Peshkin 2015){conversion}."
    )
    if design.noise == "posterior":
        return f"{posterior} The diffusion spread on the drawn network, and was fitted to {index}."
    return f"{posterior} The diffusion spread on {index}, and was fitted to the drawn network."


def _describe_records(detection: float | None) -> str:
    if detection is None:
        return "Every acquisition was recorded when it occurred."
    return (
        "Each animal was sighted at random times during a diffusion, on average as often as in our data, and a "
        f"sighting of an informed animal revealed the behaviour with probability {detection:g}. We fitted the order of "
        "these records, and treated unrecorded learners as naive."
    )


def _describe_selection(is_calibrated: bool) -> str:
    if is_calibrated:
        return (
            "We then calibrated each rule and cut-off, finding from separate asocial diffusions the likelihood-ratio "
            f"statistic that at most {LEVEL} of them exceeded, and recommended the most powerful at its threshold."
        )
    return (
        "We recommended the rule and cut-off with most power among those whose false-positive rate had a one-sided "
        f"95% upper bound of at most {LEVEL}."
    )


def _describe_published_run(result: Sweep) -> str:
    if result.summary_published is None:
        return ""
    counts = sorted(set(result.summary_published["replicates"]))
    count_text = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    index_name = INDEX_NAMES[result.design.to_alternative_noise().index]
    return (
        f"We also ran the published method, with {count_text} diffusions for each s: they spread on the observed "
        f"{index_name}, were recorded completely, and were fitted to draws with a Beta(1, 1) prior."
    )
