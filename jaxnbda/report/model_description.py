"""Descriptions of models, data and parameters, for the reports of all commands that fit or simulate a model.

A function that returns sentences returns an empty string if they do not apply.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnbda.data.periods import UNIT_PERIODS
from jaxnbda.report import references, rule_description
from jaxnbda.report.formatting import describe_number, join_sentences, join_with_and
from jaxnbda.report.random_effects import describe_recurring_ids
from jaxnbda.specification.covariates import encode_covariates, list_shared_terms
from jaxnbda.specification.event_order import resolve_diffusion
from jaxnbda.specification.model import HOMOGENEOUS
from jaxnbda.specification.parameters import split_network_term
from jaxnbda.specification.performance_rates import get_count_column
from jaxnbda.specification.transmission import SIMPLE
from jaxnbda.specification.weights import EQUAL_WEIGHTS, apply_weights
from jaxnbda.study.reindexing import list_sightings_networks
from jaxnbda.validation import as_list, format_count

if TYPE_CHECKING:
    from jaxnbda.data.diffusion import Diffusion
    from jaxnbda.data.networks.records import SightingsNetwork
    from jaxnbda.specification.model import Model
    from jaxnbda.study.study import Study

METHOD_DESCRIPTIONS = {
    "oada": "an order-of-acquisition diffusion analysis (OADA; Hoppitt et al. 2010)",
    "tada": "a time-of-acquisition diffusion analysis in continuous time (TADA; Hoppitt et al. 2010)",
    "discrete": "a time-of-acquisition diffusion analysis in discrete periods (TADA; Franz & Nunn 2009)",
}
ROLE_DESCRIPTIONS = {"asocial": "asocial learning", "social": "social learning", "multiplicative": "all learning"}
TIE_DESCRIPTIONS = {
    "simultaneous": "could not have learned from each other",
    "unordered": "could have learned in any order",
}
INDEX_NAMES = {
    "shrunk": "the shrunk association index",
    "sri": "the simple ratio index",
    "hwi": "the half-weight index",
}
INDEX_DEFINITIONS = {
    "shrunk": "a shrunk association index: the posterior mean of the simple ratio index (Cairns & Schwager 1987)",
    "sri": "the simple ratio index of association (Cairns & Schwager 1987)",
    "hwi": "the half-weight index of association (Cairns & Schwager 1987)",
}
KEEP_RULE_WARNING = (
    "Under rule keep, a rarely seen animal is included only if it learned, which can look like social learning by "
    "itself."
)


def format_confidence_level(model: Model) -> str:
    return f"{100 * model.level:g}%"


def format_interval(lower: float, upper: float, model: Model) -> str:
    """Return the text that follows an estimate, such as " (95% confidence interval 1 to 4)", or "" for NaN."""
    if math.isnan(lower) or math.isnan(upper):
        return ""
    level = format_confidence_level(model)
    return f" ({level} confidence interval {describe_number(lower)} to {describe_number(upper)})"


def format_parameter_values(values: Mapping[str, float]) -> str:
    """Return a phrase such as "s:a = 2 and s:b = 0"."""
    return join_with_and([f"{name} = {describe_number(value)}" for name, value in values.items()])


def list_references(model: Model) -> list[str]:
    """List the publications to cite for the method of `model`."""
    method_reference = references.FRANZ_2009 if model.method == "discrete" else references.HOPPITT_2010
    return [method_reference, *rule_description.list_references([model])]


def list_index_references(study: Study, network_terms: Iterable[str]) -> list[str]:
    """List the publications that `describe_indices` cites."""
    return [references.CAIRNS_1987] if list_sightings_networks(study, network_terms) else []


def _format_networks(names: Sequence[str]) -> str:
    return f"the {join_with_and(names)} {'network' if len(names) == 1 else 'networks'}"


def format_baseline(baseline: str) -> str:
    return "Weibull" if baseline == "weibull" else baseline


def describe_terms(model: Model) -> str:
    """Return a noun phrase with the networks, the covariates and the baseline of `model`."""
    if model.networks:
        names = [name for term in model.networks for name in split_network_term(term)]
        transmission = f"social transmission along {_format_networks(names)}"
        if model.transmission != SIMPLE:
            transmission += f" under the {model.transmission} rule"
    else:
        transmission = "asocial learning alone"
    other_terms = [f"a {format_baseline(model.baseline)} baseline rate"] if model.baseline else []
    for role, description in ROLE_DESCRIPTIONS.items():
        covariates = getattr(model, role)
        if covariates:
            other_terms.append(f"{join_with_and(covariates)} affecting {description}")
    if model.random:
        other_terms.append(f"random intercepts for {join_with_and(model.random)}")
    if not other_terms:
        return transmission
    return f"{transmission}, with {join_with_and(other_terms)}"


def describe_model(model: Model) -> str:
    """Describe `model` for a methods paragraph."""
    sentences = [f"The model was {METHOD_DESCRIPTIONS[model.method]} of {describe_terms(model)}."]
    sentences.append(rule_description.describe_rules([model]))
    for names in map(split_network_term, model.networks):
        if len(names) > 1:
            sentences.append(f"One s was shared by {_format_networks(names)}.")
    if model.weights not in ("", EQUAL_WEIGHTS):
        sentences.append(f"The transmission weights were the values of {model.weights}.")
    if model.fixed:
        sentences.append(f"We fixed {format_parameter_values(dict(model.fixed))}.")
    return join_sentences(*sentences, describe_reference_levels(model))


def describe_reference_levels(model: Model) -> str:
    if not model.reference:
        return ""
    levels = [f"{covariate} = {level}" for covariate, level in model.reference]
    return f"The reference {'level was' if len(levels) == 1 else 'levels were'} {join_with_and(levels)}."


def describe_data(study: Study, model: Model) -> str:
    """Describe the events and individuals to which `model` is fitted, for a methods paragraph."""
    included = study.included()
    diffusions = [resolve_diffusion(diffusion, model) for diffusion in included.diffusions]
    events = format_count(sum(int(diffusion.is_event.sum()) for diffusion in diffusions), "learning event")
    sentences = [f"The data comprised {events} among {describe_population(included)}."]
    sentences += _describe_individuals(apply_weights(diffusions, model.weights))
    for term in model.covariates:
        if len(members := list_shared_terms(study.diffusions, term)) > 1:
            sentences.append(f"In the term {term}, {join_with_and(members)} shared one coefficient.")
    sentences += describe_rate_weights(study, [model.weights])
    sentences.append(describe_recurring_ids(study, model))
    if model.method == "oada" and len(included.strata) < len(diffusions):
        sentences.append("Diffusions of the same stratum shared one risk set.")
    if model.method == "oada" and any(_has_tied_events(diffusion) for diffusion in diffusions):
        sentences.append(f"We assumed that the learners of tied events {TIE_DESCRIPTIONS[model.ties]}.")
    if model.method == "tada" and model.tied_by == "order":
        sentences.append("Events with equal times were taken in their recorded order.")
    if model.method == "discrete":
        sentences.append(_describe_periods(diffusions))
    if _list_default_end_times(study, model):
        sentences.append("Where the end of observation was not specified, it was set to the time of the last event.")
    return join_sentences(*sentences)


def describe_rate_weights(study: Study, choices: Iterable[str]) -> list[str]:
    """Return a sentence that defines each of the `choices` of transmission weights that is a rate."""
    return [
        f"The weight {weights} was an animal's total of {column}, divided by the time for which it was informed and "
        "present."
        for weights in choices
        if (column := get_count_column(study.diffusions[0], weights))
    ]


def _describe_periods(diffusions: Sequence[Diffusion]) -> str:
    if all(diffusion.periods is None for diffusion in diffusions):
        return ""
    all_periods = [diffusion.periods or UNIT_PERIODS for diffusion in diffusions]
    lengths = np.hstack([np.diff(item.boundaries) if item.is_listed else item.to_setting() for item in all_periods])
    length_range = " to ".join(dict.fromkeys(f"{length:g}" for length in (lengths.min(), lengths.max())))
    return f"Times were grouped into periods of length {length_range}."


def describe_population(study: Study) -> str:
    """Return a noun phrase for the individuals of `study`, in which an id counts once."""
    animals = format_count(study.individual_count, "animal")
    sizes = [len(diffusion.ids) for diffusion in study.diffusions]
    if len(sizes) == 1:
        return animals
    if study.individual_count == sum(sizes):
        return f"{animals} in {len(sizes):,} diffusions"
    # Equal ids may denote different animals, so the size of each diffusion is stated too.
    size_range = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
    return f"{animals} (distinct ids) in {len(sizes):,} diffusions of {size_range} animals each"


def _describe_individuals(diffusions: Sequence[Diffusion]) -> Iterator[str]:
    """Yield sentences on the cut-offs, the demonstrators, presence and transmission weights."""
    cutoffs = {(diffusion.cutoff, diffusion.rule) for diffusion in diffusions if diffusion.cutoff is not None}
    if cutoffs:
        criteria = [describe_cutoff(cutoff, rule) for cutoff, rule in sorted(cutoffs)]
        yield f"We included {' or, depending on the diffusion, '.join(criteria)}."
    demonstrators = {
        diffusion.ids[index] for diffusion in diffusions for index in np.flatnonzero(diffusion.acquisition_time < 0)
    }
    if demonstrators:
        role = "a demonstrator" if len(demonstrators) == 1 else "demonstrators"
        yield f"We treated {format_count(len(demonstrators), 'animal')} as {role}, informed from the start."
    if any(len(diffusion.presence.after) for diffusion in diffusions):
        yield "Animals could learn and transmit only while they were present."
    if any((diffusion.individuals.weight != 1).any() for diffusion in diffusions):
        yield "Transmission from each informed animal was proportional to its transmission weight."


def describe_cutoff(cutoff: int, rule: str) -> str:
    """Return a noun phrase for the individuals that `cutoff` includes under `rule`."""
    times = {1: "once", 2: "twice"}.get(cutoff, f"{cutoff:,} times")
    if cutoff == 0:
        return "every animal, even if it was never seen"
    if rule == "keep":
        return f"every learner, and the other animals seen at least {times}"
    return f"the animals seen at least {times}"


def _has_tied_events(diffusion: Diffusion) -> bool:
    is_event = diffusion.is_event
    distinct_keys = set(zip(diffusion.acquisition_time[is_event], diffusion.tie_order[is_event], strict=True))
    return len(distinct_keys) < is_event.sum()


def describe_indices(study: Study, network_terms: Iterable[str]) -> str:
    """Name the association index and prior of each network in `network_terms` that is computed from sightings."""
    sources: dict[tuple[str, str], list[SightingsNetwork]] = {}
    for network_name, source in list_sightings_networks(study, network_terms):
        sources.setdefault((network_name, source.index), []).append(source)
    sentences = []
    for (network_name, association_index), network_sources in sources.items():
        sentence = f"Edge weights in the {network_name} network were {INDEX_DEFINITIONS[association_index]}"
        if any(source.sightings.period_count for source in network_sources):
            sentence += ", counted by sampling period"
        priors = dict.fromkeys(filter(None, map(_describe_prior, network_sources)))
        if priors:
            sentence += f", under the prior {'; or, depending on the diffusion, '.join(priors)}"
        sentences.append(f"{sentence}.")
    return join_sentences(*sentences)


def _describe_prior(source: SightingsNetwork) -> str:
    if source.prior is None:
        return ""
    alpha, beta = source.prior
    is_estimated = source.prior == source.sightings.prior_estimate.shapes
    return f"Beta({alpha:g}, {beta:g}){', estimated from all pairs' if is_estimated else ''}"


def describe_networks(study: Study, network_terms: Sequence[str]) -> str:
    """Describe what the study records about the networks in `network_terms`, for a methods paragraph."""
    names = list(dict.fromkeys(name for term in network_terms for name in split_network_term(term)))
    sentences = [describe_indices(study, names)]
    dynamic_names = [
        name for name in names if any(len(diffusion.networks.get(name, ())) > 1 for diffusion in study.diffusions)
    ]
    if dynamic_names:
        sentences.append(f"Edge weights in {_format_networks(dynamic_names)} changed over time.")
    if HOMOGENEOUS in names and HOMOGENEOUS not in study.network_names:
        sentences.append("The homogeneous network connected all animals of a diffusion equally.")
    return join_sentences(*sentences)


def describe_simulation(study: Study, model: Model, settings: Mapping[str, Any]) -> str:
    """Describe the assumptions and the stopping rule of a simulation with the settings `learners` and `end_time`."""
    learners = settings["learners"]
    if isinstance(learners, Mapping):
        learners = [f"{count} (in {name})" for name, count in learners.items()]
    learner_counts = [count for count in as_list("learners", learners or [None]) if count is not None]
    conditions = []
    if learner_counts:
        conditions.append(f"after {join_with_and(learner_counts)} learners")
    end_time = settings["end_time"]
    if end_time == "study":
        conditions.append("at the study's end time")
    elif end_time is not None:
        conditions.append(f"at time {end_time:g}")
    stopping_rule = " or ".join(conditions) or "after as many learners as the study had"
    included = study.included()
    return join_sentences(
        f"The simulations used the networks and covariates of the study's {describe_population(included)}.",
        *_describe_individuals(apply_weights(included.diffusions, model.weights)),
        describe_networks(study, model.networks),
        "Unless stated, coefficients were 0." if model.asocial or model.social or model.multiplicative else "",
        "Unless stated, the parameters of the baseline rate were 1." if model.baseline else "",
        f"Each diffusion stopped {stopping_rule}.",
    )


def warn_default_end_time(study: Study, model: Model) -> str:
    """Warn that the likelihood of `model` depends on an `end_time` that `study` does not give."""
    end_times = _list_default_end_times(study, model)
    if not end_times:
        return ""
    detail = f", at {end_times[0]:.12g}" if len(study.diffusions) == 1 else f" in {len(end_times):,} of the diffusions"
    return (
        f"No end_time was given, so observation was taken to stop with the last event{detail}. If it went on for "
        "longer, give end_time: time in which no animal learned is data too."
    )


def _list_default_end_times(study: Study, model: Model) -> list[float]:
    """List the time of the last event of each diffusion in which `model` uses it for a missing `end_time`."""
    if model.method == "oada":
        return []
    return [
        diffusion.acquisition_time[diffusion.is_event].max()
        for diffusion in study.included().diffusions
        if diffusion.end_time is None and diffusion.is_event.any()
    ]


def warn_uncentred_covariates(study: Study, models: Sequence[Model]) -> str:
    """Warn about covariates that are far from zero, the value at which s and the baseline's scale are defined."""
    # A multiplicative covariate cancels out of s, but not out of the baseline's scale.
    s_covariates = {name for model in models if model.networks for name in model.asocial + model.social}
    scale_covariates = {name for model in models if model.baseline for name in model.asocial + model.multiplicative}
    ranges = _find_uncentred_ranges(study, sorted(s_covariates | scale_covariates), models[0])
    if not ranges:
        return ""
    affected = []
    if s_covariates.intersection(ranges):
        affected.append("s")
    if scale_covariates.intersection(ranges):
        affected.append("the baseline's scale")
    descriptions = [f"{name} runs from {minimum:.5g} to {maximum:.5g}" for name, (minimum, maximum) in ranges.items()]
    return (
        f"The model gives {join_with_and(affected)} for an animal whose covariates are zero, but "
        f"{join_with_and(descriptions)}. No real animal is like that, so the estimate and its confidence interval can "
        "be extreme. Centre the covariate, in your table or by writing scale(NAME), and fit again. The likelihood, "
        "the test and %ST will not change."
    )


def _find_uncentred_ranges(study: Study, covariates: Sequence[str], model: Model) -> dict[str, tuple[float, float]]:
    """Return the range of each numeric covariate that lies further from zero than half of its width."""
    ranges = {}
    for name, columns in encode_covariates(study.included().diffusions, covariates, model.reference).items():
        # A categorical covariate has a column for each level, and none under its own name.
        if name not in columns:
            continue
        values = np.concatenate(columns[name])
        minimum = values.min()
        maximum = values.max()
        if max(minimum, -maximum) > (maximum - minimum) / 2:
            ranges[name] = (minimum, maximum)
    return ranges
