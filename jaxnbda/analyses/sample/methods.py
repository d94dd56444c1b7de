"""The methods paragraphs of `sample`, and the publications that they cite."""

from __future__ import annotations

from importlib.metadata import version

import pandas as pd

from jaxnbda.analyses.sample.findings import CRITERION_NAMES
from jaxnbda.analyses.sample.result import Sample, SampleComparison
from jaxnbda.core.bayes.edges import BetaEdges, NormalEdges
from jaxnbda.engine.bayes import sampler
from jaxnbda.engine.bayes.evidence import INITIAL_TERM_PROPORTION, MAX_PARETO_K
from jaxnbda.engine.bayes.predictive import SIMULATION_COUNT
from jaxnbda.report import model_description
from jaxnbda.report.formatting import join_sentences, join_with_and
from jaxnbda.report.run import Run
from jaxnbda.specification.varying_terms import VARYING_KEYS, VaryingTerms
from jaxnbda.validation import format_count

HOFFMAN_2014 = (
    "Hoffman MD, Gelman A (2014) The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo. "
    "Journal of Machine Learning Research 15:1593-1623."
)
PHAN_2019 = (
    "Phan D, Pradhan N, Jankowiak M (2019) Composable effects for flexible and accelerated probabilistic programming "
    "in NumPyro. arXiv:1912.11554."
)
CRITERION_REFERENCES = {
    "marginal": "Meng X-L, Wong WH (1996) Simulating ratios of normalizing constants via a simple identity: a "
    "theoretical exploration. Statistica Sinica 6:831-860.",
    "loo": "Vehtari A, Gelman A, Gabry J (2017) Practical Bayesian model evaluation using leave-one-out "
    "cross-validation and WAIC. Statistics and Computing 27:1413-1432.",
    "lfo": "Bürkner P-C, Gabry J, Vehtari A (2020) Approximate leave-future-out cross-validation for Bayesian time "
    "series models. Journal of Statistical Computation and Simulation 90:2499-2523.",
}
CRITERION_METHODS = {
    "marginal": "Marginal likelihoods were estimated by bridge sampling (Meng & Wong 1996).",
    "loo": "Each event was left out by Pareto-smoothed importance sampling (Vehtari et al. 2017).",
    "lfo": f"Each event after the first {INITIAL_TERM_PROPORTION:.0%} was predicted from the earlier ones by "
    f"importance sampling, with a refit where Pareto k exceeded {MAX_PARETO_K} (Bürkner et al. 2020).",
}


def describe_sample(result: Sample) -> str:
    model = result.model
    row = result.sample.iloc[0]
    posterior = result.posterior
    is_prior_only = result.run.settings["prior_only"]
    sentences = [
        _describe_software(result.run),
        model_description.describe_data(result.study, model),
        model_description.describe_model(model),
        _describe_varying_terms(result.run),
        model_description.describe_indices(result.study, model.networks),
        _describe_priors(result.priors),
        _describe_edges(result),
        _describe_sampler(result.run, "prior" if is_prior_only else "posterior", row["draws"]),
        f"The target acceptance was {row['target_acceptance']}, and {format_count(row['divergences'], 'draw')} "
        f"diverged. The largest R-hat was {posterior['r_hat'].max():.3f}, and the smallest bulk effective sample size "
        f"{posterior['ess_bulk'].min():,.0f}.",
    ]
    if result.status == sampler.Status.CONVERGED:
        level = model_description.format_confidence_level(model)
        sentences.append(f"We report medians with {level} equal-tailed credible intervals.")
        if model.networks and not is_prior_only:
            sentences.append(CRITERION_METHODS["marginal"])
        if result.predictive is not None:
            sentences.append(f"The predictive check used {SIMULATION_COUNT} complete simulations of each diffusion.")
    return join_sentences(*sentences)


def describe_comparison(result: SampleComparison) -> str:
    criterion = result.run.settings["criterion"]
    return join_sentences(
        _describe_software(result.run),
        f"We compared {format_count(len(result.models), 'model')} by {CRITERION_NAMES[criterion]}. Each was "
        f"{model_description.METHOD_DESCRIPTIONS[result.best_model.method]}.",
        _describe_varying_terms(result.run),
        model_description.describe_data(result.study, result.best_model),
        _describe_priors(result.priors),
        _describe_sampler(result.run, "posterior of each model", result.run.settings["draws"]),
        f"Chains were extended where R-hat exceeded {sampler.MAX_R_HAT} or an effective sample size was below "
        f"{sampler.MIN_ESS}.",
        CRITERION_METHODS[criterion],
    )


def list_references(result: Sample | SampleComparison, methods: str) -> list[str]:
    """List the publications that the paragraph `methods` cites."""
    model = result.model if isinstance(result, Sample) else result.best_model
    cited = [CRITERION_REFERENCES[key] for key, sentence in CRITERION_METHODS.items() if sentence in methods]
    if isinstance(result, Sample):
        cited += model_description.list_index_references(result.study, model.networks)
    return [*model_description.list_references(model), HOFFMAN_2014, PHAN_2019, *cited]


def _describe_software(run: Run) -> str:
    return f"We ran a Bayesian network-based diffusion analysis (NBDA) in jaxnbda {run.version}."


def _describe_varying_terms(run: Run) -> str:
    sentences = [
        f"The {rate} rate had normal random intercepts by {join_with_and(run.settings[key])}."
        for rate, key in zip(VaryingTerms._fields, VARYING_KEYS, strict=True)
        if run.settings[key]
    ]
    return join_sentences(*sentences)


def _describe_edges(result: Sample) -> str:
    priors = {
        BetaEdges: "their Beta distributions given the sightings",
        NormalEdges: "a multivariate normal distribution that was fitted to the logits of their draws",
    }
    sentences = [
        f"The edge weights of {name!r} were sampled jointly with the parameters, with {priors[type(source.prior)]} as "
        "the prior."
        for source in result._chains.posterior.edge_sources
        for _, name in source.edge_indices
    ]
    return join_sentences(*dict.fromkeys(sentences))


def _describe_priors(priors: pd.DataFrame) -> str:
    clauses = [f"{prior} for {quantity}" for prior, quantity in zip(priors["prior"], priors["quantity"], strict=True)]
    return f"The {'prior was' if len(clauses) == 1 else 'priors were'} {join_with_and(clauses)}."


def _describe_sampler(run: Run, distribution: str, draw_count: int) -> str:
    return (
        f"We sampled the {distribution} with the No-U-Turn sampler (Hoffman & Gelman 2014) of NumPyro "
        f"{version('numpyro')} (Phan et al. 2019), in {format_count(run.settings['chains'], 'chain')} of "
        f"{draw_count:,} draws after {run.settings['warmup']:,} warm-up iterations."
    )
