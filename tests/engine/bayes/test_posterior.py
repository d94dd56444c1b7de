"""The posterior density at single positions, against independent likelihoods and SciPy's distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import jaxnbda as nb
from jaxnbda.engine.bayes.edge_priors import build_edge_sources
from tests.support.posteriors import (
    build_posterior,
    compute_parameters,
    compute_values,
    draw_positions,
    make_edge_draws,
)
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.reference_rules import ReferenceRuleLikelihood
from tests.support.studies import build_study, make_random_study, make_sightings, make_two_network_study

DIFFERENCE_STEP = 1e-5


@pytest.fixture(scope="module")
def tables():
    return make_two_network_study(animals=12, learners=9)


def with_network(tables, name, network):
    return tables | {"networks": tables["networks"] | {name: network}}


def check_likelihood_with_uncertain_edges(seed, **settings):
    """Compare the terms and the routes with the reference likelihood, on the networks that a position implies."""
    diffusions, model = make_random_study(seed, **settings)
    rng = np.random.default_rng(seed)
    ids = [sorted(set(tables["individuals"]["id"])) for tables in diffusions]
    is_directed = seed % 2 == 0
    uncertain = [
        with_network(
            tables, "a", {"draws": make_edge_draws(rng, names, is_directed=is_directed), "directed": is_directed}
        )
        for tables, names in zip(diffusions, ids, strict=True)
    ]
    posterior = build_posterior(build_study(uncertain, model))
    positions = draw_positions(posterior, seed=seed)
    evaluation = posterior.evaluate_positions(positions)

    edges = pd.concat(source.labels for source in posterior.edge_sources)
    edges["weight"] = posterior.compute_edge_weights(positions.latents[0])
    drawn = []
    for tables, names in zip(diffusions, ids, strict=True):
        rows = edges[edges["diffusion"] == tables["name"]]
        matrix = rows.pivot(index="to", columns="from", values="weight").reindex(index=names, columns=names).fillna(0)
        drawn.append(with_network(tables, "a", [{"file": matrix if is_directed else matrix + matrix.T}]))
    reference = (ReferenceRuleLikelihood if "transmission" in model else ReferenceLikelihood)(drawn, model)
    values = dict(compute_parameters(posterior, positions.coordinates).iloc[0]) | model["fixed"]
    assert posterior.free_names == reference.names
    assert evaluation.logliks[0].sum() == pytest.approx(reference(values), abs=1e-6)
    assert evaluation.route_counts[0] == pytest.approx(sum(reference.compute_route_probabilities(values).values()))


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        (14, {"networks": ["b", "a"]}),  # OADA with unordered ties
        (21, {"networks": ["a"], "transmission": "threshold"}),  # OADA with simultaneous ties
        (3, {"networks": ["a|b", "c"], "method": "discrete", "baseline": "weibull"}),
    ],
)
def test_terms_sum_to_reference_likelihood_on_sampled_edges(seed, settings):
    check_likelihood_with_uncertain_edges(seed, **settings)


def assert_prior_density(posterior, compute_quantities, distributions):
    """Check the density of the coordinates, given that `compute_quantities(parameters)` has `distributions`."""
    positions = draw_positions(posterior, count=1)
    shifts = DIFFERENCE_STEP * np.eye(posterior.coordinate_count)
    points = positions.coordinates + np.vstack([np.zeros(len(shifts)), shifts, -shifts])
    quantities = np.column_stack(compute_quantities(compute_parameters(posterior, points)))
    forward, backward = np.split(quantities[1:], 2)
    _, log_jacobian = np.linalg.slogdet((forward - backward) / (2 * DIFFERENCE_STEP))
    expected = log_jacobian + sum(item.logpdf(value) for item, value in zip(distributions, quantities[0], strict=True))
    assert posterior.condition_on(0).evaluate_positions(positions).log_density[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("s_prior", "s_distribution", "coefficient_prior", "coefficient_distribution"),
    [
        ("lognormal(1, 2)", stats.lognorm(2, scale=np.e), "normal(1, 3)", stats.norm(1, 3)),
        ("halfnormal(4)", stats.halfnorm(scale=4), "student_t(3, -1, 2)", stats.t(3, -1, 2)),
        ("exponential(0.2)", stats.expon(scale=5), "uniform(-2, 5)", stats.uniform(-2, 7)),
        ("gamma(2, 3)", stats.gamma(2, scale=1 / 3), "halfnormal(2)", stats.halfnorm(scale=2)),
        ("loguniform(0.1, 20)", stats.loguniform(0.1, 20), "loguniform(1, 2)", stats.loguniform(1, 2)),
    ],
)
def test_user_priors_are_densities_in_user_units(
    tables, s_prior, s_distribution, coefficient_prior, coefficient_distribution
):
    priors = {
        "s:a": s_prior,
        "social_rate:*": "lognormal(-4, 2)",
        "asocial:*": coefficient_prior,
        "baseline:rate": "lognormal(-3, 1)",
    }
    posterior = build_posterior(build_study([tables]), priors, method="tada", baseline="weibull", asocial=["age"])

    def compute_quantities(x):
        rate = x["baseline:scale"] ** -x["baseline:shape"]
        return [x["s:a"], x["s:b"] * rate, x["asocial:age"], rate, x["baseline:shape"]]

    rate_distributions = stats.lognorm(2, scale=np.exp(-4)), stats.lognorm(1, scale=np.exp(-3))
    distributions = [s_distribution, rate_distributions[0], coefficient_distribution, rate_distributions[1]]
    assert_prior_density(posterior, compute_quantities, [*distributions, stats.lognorm(0.5)])


@pytest.mark.parametrize("baseline", ["weibull", "gamma"])
def test_default_priors_follow_their_definition(tables, baseline):
    posterior = build_posterior(build_study([tables]), method="tada", baseline=baseline, asocial=["age"])
    age = tables["individuals"]["age"]
    times = tables["events"].set_index("id")["time"]
    networks = {name: snapshots[0]["file"] for name, snapshots in tables["networks"].items()}
    naive_exposures = {
        name: [network.loc[~network.index.isin(times.index[times < time]), times.index[times < time]] for time in times]
        for name, network in networks.items()
    }
    mean_exposures = {name: np.mean([rows.sum(axis=1).mean() for rows in naive_exposures[name]]) for name in "ab"}

    def compute_quantities(x):
        factor = np.exp(x["asocial:age"] * age.mean())
        family = stats.gamma if baseline == "gamma" else stats.weibull_min
        hazard = -family.logsf(times.max(), x["baseline:shape"], scale=x["baseline:scale"])
        social_rates = [x[f"s:{name}"] * mean_exposures[name] / factor for name in "ab"]
        return [*social_rates, x["asocial:age"] * age.std(ddof=0), factor * hazard, x["baseline:shape"]]

    social = stats.lognorm(2, scale=2**-1.5)
    distributions = [social, social, stats.norm(), stats.lognorm(3, scale=np.exp(-1)), stats.lognorm(0.5)]
    assert_prior_density(posterior, compute_quantities, distributions)


def test_default_posterior_of_shares_does_not_depend_on_units(tables):
    rescaled = tables | {
        "events": tables["events"].assign(time=tables["events"]["time"] * 86_400),
        "networks": {name: tables["networks"][name][0]["file"] * factor for name, factor in [("a", 100), ("b", 0.01)]},
        "individuals": tables["individuals"].assign(age=tables["individuals"]["age"] * 365 + 1000),
    }
    evaluations = []
    for diffusion in (tables, rescaled):
        posterior = build_posterior(build_study([diffusion]), method="tada", baseline="weibull", asocial=["age"])
        evaluations.append(posterior.evaluate_positions(draw_positions(posterior, count=20)))
    assert np.ptp(evaluations[0].route_counts[:, 1]) > 0.1
    assert evaluations[1].route_counts == pytest.approx(evaluations[0].route_counts)
    assert evaluations[1].log_density == pytest.approx(evaluations[0].log_density)


def test_varying_effects_enter_their_own_rates(tables):
    model = {"method": "tada", "networks": ["a"], "transmission": "sigmoid"}
    posterior = build_posterior(
        build_study([tables], model), random=["sex"], random_asocial=["id"], random_social=["id"]
    )
    positions = draw_positions(posterior, count=1)
    parameters = compute_parameters(posterior, positions.coordinates).iloc[0]
    sex_deviates, asocial_deviates, social_deviates = np.split(positions.latents[0], [2, 14])
    correlation = parameters["correlation:id"]
    social_deviates = correlation * asocial_deviates + np.sqrt(1 - correlation**2) * social_deviates

    # The intercepts are covariates whose coefficients are the sds.
    sex_levels, id_levels = (grouping.levels for grouping in posterior.parameterisation.groupings)
    individuals = tables["individuals"]
    individuals = individuals.assign(
        u=individuals["sex"].map(dict(zip(sex_levels, sex_deviates, strict=True))),
        v=individuals["id"].map(dict(zip(id_levels, asocial_deviates, strict=True))),
        w=individuals["id"].map(dict(zip(id_levels, social_deviates, strict=True))),
    )
    terms = {"multiplicative": ["u"], "asocial": ["v"], "social": ["w"]}
    reference = ReferenceRuleLikelihood([tables | {"individuals": individuals}], model | terms)
    names = {"sd:sex": "multiplicative:u", "sd:asocial:id": "asocial:v", "sd:social:id": "social:w"}
    assert posterior.evaluate_positions(positions).logliks.sum() == pytest.approx(
        reference(dict(parameters.rename(names)))
    )
    components = posterior.target.effects.compute_components(
        compute_values(posterior, positions.coordinates), positions.latents, np
    )
    assert components[1]["social"][0] == pytest.approx(parameters["sd:social:id"] * social_deviates)


def test_each_term_has_one_event_and_the_survival_before_it(tables):
    posterior = build_posterior(build_study([tables]), method="tada", baseline="weibull", asocial=["age"])
    positions = draw_positions(posterior, count=1)
    values = dict(compute_parameters(posterior, positions.coordinates).iloc[0])
    model = {"method": "tada", "baseline": "weibull", "networks": ["a", "b"], "asocial": ["age"]}
    events = tables["events"].sort_values("time")
    expected = [ReferenceLikelihood([tables | {"events": events[:count]}], model)(values) for count in range(1, 10)]
    assert posterior.evaluate_positions(positions).logliks[0].cumsum() == pytest.approx(expected)


def test_draws_give_the_mean_and_covariance_of_their_logits():
    draws = make_edge_draws(np.random.default_rng(0), list("abcde"), draw_count=3)
    diffusion = nb.Diffusion(["a"], {"n": {"draws": draws, "directed": True}})
    (source,) = build_edge_sources(nb.Study(diffusion), ["n"])
    logits = logit(draws.pivot(index="draw", columns=["from", "to"], values="weight"))
    logits = logits[pd.MultiIndex.from_frame(source.labels[["from", "to"]])]
    assert source.prior.latent_count == 2
    assert source.prior.mean == pytest.approx(logits.mean().to_numpy())
    assert source.prior.factor.T @ source.prior.factor == pytest.approx(logits.cov().to_numpy())


def test_diffusions_share_the_beta_edges_of_their_sightings():
    sightings = nb.Sightings(make_sightings(animals=6))
    network = {"n": {"sightings": sightings, "uncertain": True, "prior": (0.1, 2)}}
    study = nb.Study([nb.Diffusion(["n0"], network), nb.Diffusion(["n1"], network)])
    (source,) = build_edge_sources(study, ["n"])
    ((_, shrunk),) = study.diffusions[0].networks["n"]
    assert len(source.labels) == 15
    assert np.append(source.labels["prior_mean"], 0)[source.edge_indices[1, "n"]] == pytest.approx(shrunk.toarray())

    # The map from the latent variables is close to the quantile function.
    logits = source.prior.compute_logits(np.array([[-2.0], [0.0], [2.0]]), np)
    deviates = stats.norm.ppf(stats.beta.cdf(1 / (1 + np.exp(-logits)), source.prior.a, source.prior.b))
    assert abs(deviates - [[-2], [0], [2]]).max() < 0.6
