"""The report of a fit: its paragraphs, tables, figures and methods."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.analyses.fit import diagnostics, figures, findings
from jaxnbda.analyses.fit.likelihood_ratio import tabulate_tests
from jaxnbda.analyses.fit.random_effects import build_intercept_plots, describe_sds
from jaxnbda.analyses.fit.result import Fit, Profile
from jaxnbda.analyses.fit.rule_curve import draw_rule
from jaxnbda.analyses.rate_ratios import tabulate_rate_ratios
from jaxnbda.analyses.rule_warnings import list_rule_warnings
from jaxnbda.engine.simulated_test import get_borderline_range
from jaxnbda.report import build_page, model_description, references, rule_description
from jaxnbda.report.formatting import join_sentences
from jaxnbda.report.page import Page, Plot, ReportTable, select_and_rename
from jaxnbda.report.plotting import network
from jaxnbda.report.random_effects import describe_random_effects, describe_recurring_ids, warn_single_observations
from jaxnbda.specification.parameters import parse_parameter_name, split_network_term
from jaxnbda.study.inclusion import is_inclusion_outcome_dependent

if TYPE_CHECKING:
    from jaxnbda.data.diffusion import Diffusion
    from jaxnbda.report.plotting.canvas import Canvas
    from jaxnbda.specification.model import Model

MAX_PROFILE_PANELS = 8
MAX_DIFFUSION_PANELS = 4
MAX_EXPOSURE_PANELS = 6
ESTIMATE_HEADINGS = {"estimate": "Estimate", "se": "SE"}
LIMIT_HEADINGS = {"lower": "Lower", "upper": "Upper"}


@build_page.register
def build_fit_page(result: Fit) -> Page:
    model = result.model
    citations = [*model_description.list_references(model), references.BURNHAM_2002]
    if model.networks:
        citations += [references.ALLEN_2013, references.KULAHCI_2016]
        citations += model_description.list_index_references(result.study, model.networks)
    return Page(
        title="Did the behaviour spread socially?" if model.networks else "A model of asocial learning",
        findings=[
            findings.describe_test(result),
            findings.explain_simulated_test(result),
            *findings.describe_networks(result),
            *findings.describe_rule(result),
            *describe_sds(result),
            f"The model is of {model_description.describe_terms(model)} (method {model.method}).",
            describe_recurring_ids(result.study, model),
            findings.compare_association_indices(result),
        ],
        warnings=[
            diagnostics.warn_missing_simulation(result),
            diagnostics.warn_infinite_aicc(result),
            *diagnostics.warn_irregular_estimates(result),
            diagnostics.warn_zero_lower_limits(result),
            *list_rule_warnings(result._optimiser, [model]),
            warn_single_observations(result.study, model),
            model_description.warn_uncentred_covariates(result.study, [model]),
            model_description.warn_default_end_time(result.study, model),
        ],
        tables=list(_build_tables(result)),
        plots=list(_build_plots(result)),
        methods=_describe_methods(result),
        references=citations,
    )


@build_page.register
def build_profile_page(profile: Profile) -> Page:
    """Return a page with only the figure that `Profile.plot` draws."""
    return Page(title="", findings=[], plots=[Plot("profile", "", partial(figures.draw_profiles, [profile]))])


def _build_tables(result: Fit) -> Iterator[ReportTable]:
    if result.status == "failed":
        return
    if not result.parameters.empty:
        yield _tabulate_estimates(result)
        level = model_description.format_confidence_level(result.model)
        yield from tabulate_rate_ratios(result.parameters, level if result._has_limits else None)
    if result.contrasts is not None:
        yield _tabulate_contrasts(result.contrasts)
    if result.tests is not None:
        yield tabulate_tests(result.tests)
    if result.model.networks:
        yield _tabulate_social_shares(result)
    yield _tabulate_likelihoods(result)


def _tabulate_estimates(result: Fit) -> ReportTable:
    model = result.model
    headings = {"parameter": "Parameter", **ESTIMATE_HEADINGS}
    if result._has_limits:
        headings |= LIMIT_HEADINGS
        level = model_description.format_confidence_level(model)
        sentences = [f"Estimates, with {level} confidence intervals (profile likelihood)."]
    else:
        sentences = ["Estimates."]
    if model.networks:
        sentences.append(f"s is {rule_description.describe_s(model)}, relative to the asocial rate.")
    if model.covariates:
        sentences.append("A coefficient is the log of the factor by which one unit multiplies a rate.")
    if model.random:
        sentences.append("An sd is the standard deviation of the random intercepts, which add to the log of all rates.")
    return ReportTable(
        caption=join_sentences(*sentences, "The status of an ordinary estimate is interior."),
        frame=select_and_rename(result.parameters, headings | {"status": "Status"}),
        significant_digits=3,
        in_terminal=True,
        paper_name="estimates",
    )


def _tabulate_contrasts(contrasts: pd.DataFrame) -> ReportTable:
    return ReportTable(
        caption="Two parameters differ if the confidence interval excludes 1 for a ratio, or 0 for a difference.",
        frame=select_and_rename(contrasts, {"contrast": "Contrast", **ESTIMATE_HEADINGS, **LIMIT_HEADINGS}),
        significant_digits=3,
        in_terminal=True,
        paper_name="contrasts",
    )


def _tabulate_social_shares(result: Fit) -> ReportTable:
    shares = result.social_share
    headings = {"share": "%ST"}
    sentences = [
        "The proportion of events that came through each network (%ST). Except in %ST of all events, it "
        "leaves out the events at which no animal was yet informed."
    ]
    if result._has_limits:
        headings |= LIMIT_HEADINGS
        level = model_description.format_confidence_level(result.model)
        sentences.append(f"Lower and Upper are its {level} confidence interval (profile likelihood).")
    headings["share_all_events"] = "%ST of all events"
    if (shares["share_own_diffusions"] > shares["share"]).any():
        headings["share_own_diffusions"] = "%ST in its diffusions"
        sentences.append("The last column counts only the diffusions that have the network.")
    return ReportTable(
        caption=join_sentences(*sentences, "The probabilities for each event are saved in event_shares.csv."),
        frame=select_and_rename(shares, {"parameter": "Parameter", **headings}),
        percent_columns=list(headings.values()),
        paper_name="shares",
    )


def _tabulate_likelihoods(result: Fit) -> ReportTable:
    summary = result.fit.iloc[0]
    rows = [("Fitted", summary["parameters"], summary["loglik"], summary["aicc"])]
    if result.model.networks:
        asocial_parameter_count = summary["parameters"] - summary["df"]
        rows.append(("Asocial", asocial_parameter_count, summary["asocial_loglik"], summary["asocial_aicc"]))
    return ReportTable(
        caption=f"How well the model fits the {summary['events']:,} events.",
        frame=pd.DataFrame(rows, columns=["Model", "Parameters", "Log-likelihood", "AICc"]),
        decimal_columns=["Log-likelihood", "AICc"],
    )


def _build_plots(result: Fit) -> Iterator[Plot]:
    # A profile costs as much as the limits, so limits=False also omits the profiles.
    if result.status != "failed" and result._has_limits and not result.parameters.empty:
        yield _build_profiles_plot(result)
    diffusions = [diffusion for diffusion in result.study.included().diffusions if diffusion.networks]
    if diffusions:
        yield _build_diffusion_plot(diffusions, result.social_share)
    if result.model.networks:
        yield _build_exposure_plot(result)
    if result.transmission is not None:
        yield _build_rule_plot(result.transmission, result.model)
    yield from build_intercept_plots(result)


def _build_rule_plot(table: pd.DataFrame, model: Model) -> Plot:
    sentences = [
        f"The fitted {model.transmission} rule: how the rate of social learning rises as an animal's connections "
        "become informed, for an animal with the median total connection. A conformist rule is below the dotted line "
        "on the left and above it on the right."
    ]
    if table["lower"].notna().any():
        level = model_description.format_confidence_level(model)
        sentences.append(f"The band covers the {level} confidence interval of each parameter of the rule.")
    return Plot(name="transmission", caption=join_sentences(*sentences), draw=partial(draw_rule, table))


def _build_profiles_plot(result: Fit) -> Plot:
    def draw_profiles(canvas: Canvas) -> None:
        names = result.parameters["parameter"].head(MAX_PROFILE_PANELS)
        figures.draw_profiles([result.profile(name) for name in names], canvas)

    level = model_description.format_confidence_level(result.model)
    sentences = [
        f"The profile likelihood of each parameter. The dot is the estimate. The {level} confidence interval is "
        "shaded, and ends where the curve crosses the dotted line. If the curve stays above the line, the interval is "
        "unbounded on that side."
    ]
    if len(result.parameters) > MAX_PROFILE_PANELS:
        sentences.append(f"Only the first {MAX_PROFILE_PANELS} parameters are drawn.")
    return Plot(name="profiles", caption=join_sentences(*sentences), draw=draw_profiles)


def _build_diffusion_plot(diffusions: Sequence[Diffusion], social_share: pd.DataFrame) -> Plot:
    """Plot the diffusions with most events, each on the one of its networks that has the largest share."""
    largest = sorted(diffusions, key=lambda diffusion: -diffusion.is_event.sum())[:MAX_DIFFUSION_PANELS]
    ranked_s = social_share.sort_values("share", ascending=False, kind="stable")["parameter"]
    ranked_networks = [name for s_name in ranked_s for name in split_network_term(parse_parameter_name(s_name).term)]
    network_names = [_select_network(diffusion, ranked_networks) for diffusion in largest]
    sentences = [
        "The diffusion on its network. If it followed the network, neighbours have similar colours.",
        network.describe_drawing(len(largest[0].ids)),
    ]
    if any(len(diffusion.networks[name]) > 1 for diffusion, name in zip(largest, network_names, strict=True)):
        sentences.append("Connections that change are drawn at their strongest.")
    if len(largest) < len(diffusions):
        sentences.append(f"These are the {len(largest)} of {len(diffusions):,} diffusions with most events.")
    return Plot(
        name="diffusion",
        caption=join_sentences(*sentences),
        draw=partial(figures.draw_diffusions, largest, network_names),
    )


def _select_network(diffusion: Diffusion, ranked_networks: Sequence[str]) -> str:
    """Return the first of `ranked_networks` that `diffusion` has, or else its own first network."""
    return next(name for name in (*ranked_networks, *diffusion.networks) if name in diffusion.networks)


def _build_exposure_plot(result: Fit) -> Plot:
    caption = (
        "Each learner's exposure (its summed connection to informed animals) when it learned, beside the mean of "
        "all that were still naive. Social transmission puts learners above the line."
    )
    draw = partial(figures.draw_exposures, result.event_shares, result.model.networks[:MAX_EXPOSURE_PANELS])
    return Plot(name="exposure", caption=caption, draw=draw)


def _describe_methods(result: Fit) -> str:
    model = result.model
    sentences = [
        f"We ran a network-based diffusion analysis (NBDA) in jaxnbda {result.run.version}.",
        model_description.describe_data(result.study, model),
        model_description.describe_networks(result.study, model.networks),
        model_description.describe_model(model),
        describe_random_effects(result.study, model),
    ]
    if model.networks:
        meaning = rule_description.describe_s(model)
        sentences.append(f"The parameter s is {meaning}, relative to the rate of asocial learning.")
    sentences.append("We estimated the parameters by maximum likelihood, from multiple starting values.")
    if result._has_limits:
        level = model_description.format_confidence_level(model)
        sentences.append(f"We obtained {level} confidence intervals by profile likelihood.")
    sentences.append("AICc (Burnham & Anderson 2002) used the number of events as its sample size.")
    if not np.isnan(result.p_value):
        sentences.append(
            "We tested the model against one without social transmission by a chi-squared likelihood-ratio test."
        )
    if "simulations" in result.fit:
        sentences.append(_describe_simulation_method(result))
    if result.tests is not None:
        sentences.append("We compared it with other nested models by chi-squared likelihood-ratio tests.")
    if model.networks:
        sentences.append(
            "We estimated the percentage of events that occurred by social transmission through each network (%ST; "
            "Allen et al. 2013; Kulahci et al. 2016) as the mean probability of that route, over the events at which "
            "some animal was already informed."
        )
    if model.networks and result._has_limits:
        sentences.append(
            "Its confidence interval is its range over all parameter values within the profile-likelihood threshold."
        )
    return join_sentences(*sentences)


def _describe_simulation_method(result: Fit) -> str:
    clause = (
        f"we took the p-value instead from {result.fit['simulations'].item():,} diffusions simulated from the fitted "
        f"asocial model (parametric bootstrap, seed {result.run.seed})"
    )
    if is_inclusion_outcome_dependent(result.study):
        return f"Since inclusion depended on learning, {clause}, applying the rule again to each."
    lower, upper = get_borderline_range(result.model)
    return f"Since that approximate p-value was between {lower:g} and {upper:g}, {clause}."
