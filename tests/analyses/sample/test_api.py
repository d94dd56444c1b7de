"""`sample` against quadrature, on a study with one parameter. Most tests share its compiled programs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import jaxnbda as nb
from jaxnbda.analyses.sample import methods
from jaxnbda.cli import run_command
from jaxnbda.engine.bayes import sampler

IDS = list("abcdefghijkl")
EVENT_COUNT = 10
PRIORS = {"s:*": "lognormal(0.5, 1.5)"}
LOG_S = np.linspace(-15, 15, 3001)
# Each individual is connected to its two neighbours in a ring.
RING = np.roll(np.eye(12), 1, axis=0) + np.roll(np.eye(12), -1, axis=0)
ORDER = [0, 1, 2, 7, 3, 8, 11, 5, 6, 9]


def compute_event_logliks(s, network=RING):
    """Return OADA's term for each event, shape (..., event), for `s` of shape (...) and a matching `network`."""
    logliks = []
    for count, learner in enumerate(ORDER):
        rates = 1 + s[..., None] * network[..., ORDER[:count]].sum(axis=-1)
        logliks.append(np.log(rates[..., learner] / np.delete(rates, ORDER[:count], axis=-1).sum(axis=-1)))
    return np.stack(logliks, axis=-1)


def integrate(logliks, log_sd=1.5):
    """Return the log of the prior mean of exp(sum of `logliks`), which has the shape (grid, term)."""
    return logsumexp(stats.norm.logpdf(LOG_S, 0.5, log_sd) + logliks.sum(axis=1)) + np.log(LOG_S[1] - LOG_S[0])


LOGLIKS = compute_event_logliks(np.exp(LOG_S))
ASOCIAL_LOGLIK = compute_event_logliks(np.zeros(())).sum()


def make_study(network=None, **keywords):
    network = pd.DataFrame(RING, IDS, IDS) if network is None else network
    return nb.Study(nb.Diffusion([IDS[index] for index in ORDER], {"ring": network}), priors=PRIORS, **keywords)


@pytest.fixture(scope="module")
def result():
    return nb.sample(make_study(), progress=False)


def test_posterior_and_share_match_quadrature(result):
    log_weights = stats.norm.logpdf(LOG_S, 0.5, 1.5) + LOGLIKS.sum(axis=1)
    cumulative = np.exp(log_weights - logsumexp(log_weights)).cumsum()
    row = result.posterior.iloc[0]
    probabilities = np.interp(np.log(row[["lower", "median", "upper"]].astype(float)), LOG_S, cumulative)
    assert probabilities == pytest.approx([0.025, 0.5, 0.975], abs=0.025)
    assert (result.status, row["parameter"], len(result.draws)) == ("converged", "s:ring", 8000)

    exposures = np.array([RING[learner, ORDER[:count]].sum() for count, learner in enumerate(ORDER)])
    social_count = (row["median"] * exposures / (1 + row["median"] * exposures)).sum()
    shares = result.social_share.loc[0, ["share", "share_all_events"]]
    assert list(shares) == pytest.approx([social_count / (EVENT_COUNT - 1), social_count / EVENT_COUNT], rel=1e-4)


def test_marginal_likelihood_and_loo_match_quadrature(result):
    row = result.sample.iloc[0]
    assert row["log_marginal_likelihood"] == pytest.approx(integrate(LOGLIKS), abs=0.01)
    assert 0 < row["log_marginal_likelihood_se"] < 0.01
    for suffix, log_sd in {"": 1.5, "_narrow": 0.75, "_wide": 3}.items():
        assert row[f"log_bayes_factor{suffix}"] == pytest.approx(integrate(LOGLIKS, log_sd) - ASOCIAL_LOGLIK, abs=0.03)
    expected = sum(integrate(LOGLIKS) - integrate(np.delete(LOGLIKS, term, axis=1)) for term in range(EVENT_COUNT))
    assert row["elpd_loo"] == pytest.approx(expected, abs=0.08)
    assert result.pointwise["elpd_loo"].sum() == pytest.approx(row["elpd_loo"])
    assert list(result.pointwise["pareto_k"].isna()) == [True] + [False] * 9


def test_comparison_ranks_by_leave_future_out_and_marginal_likelihood():
    forward = nb.sample(make_study(), compare=True, criterion="lfo", draws=1000, progress=False)
    models = forward.models.set_index("networks")
    assert models.loc["ring", "elpd_lfo"] == pytest.approx(integrate(LOGLIKS) - integrate(LOGLIKS[:, :2]), abs=0.1)
    assert models.loc["", "elpd_lfo"] == pytest.approx(-np.log(np.arange(3, 11)).sum())
    assert "leave-future-out" in repr(forward)

    marginal = nb.sample(make_study(), compare=True, draws=1000, progress=False)
    weights = marginal.models.set_index("networks")["weight"]
    assert np.log(weights["ring"] / weights[""]) == pytest.approx(integrate(LOGLIKS) - ASOCIAL_LOGLIK, abs=0.03)
    assert marginal.models["weight"].is_monotonic_decreasing
    assert list(marginal.posterior["parameter"]) == ["s:ring"]


def test_prior_only_samples_the_prior_and_predicts_from_it():
    prior = nb.sample(make_study(), priors={"s:ring": "uniform(1e4, 2e4)"}, prior_only=True, progress=False)
    assert stats.kstest(prior.draws["s:ring"], stats.uniform(1e4, 1e4).cdf).statistic < 0.04
    assert "log_bayes_factor" not in prior.sample
    # With so large an s, every learner after the first has exactly one informed neighbour.
    assert list(prior.predictive["lower"]) == list(prior.predictive["upper"]) == [0] + [1] * 9
    assert list(prior.predictive["observed"]) == [0, 1, 1, 0, 1, 1, 1, 0, 2, 1]
    assert prior.acquisitions["learned"].sum() == pytest.approx(EVENT_COUNT)
    assert list(prior.acquisitions["observed"]) == [1, 2, 3, 5, np.inf, 8, 9, 4, 6, 10, np.inf, 7]


@pytest.mark.slow
def test_joint_sampling_of_edges_matches_importance_sampling():
    together = 2 * RING + 8 * np.eye(12)
    apart = 4 * (1 - np.eye(12))
    sightings = nb.Sightings.from_counts(pd.DataFrame(together, IDS, IDS), pd.DataFrame(apart, IDS, IDS))
    study = make_study({"sightings": sightings, "uncertain": True, "prior": (0.2, 1)})
    joint = nb.sample(study, draws=1000, progress=False)

    rng = np.random.default_rng(0)
    upper_triangle = np.triu(rng.beta(2 * RING + 0.2, 5, (40_000, 12, 12)), 1)
    networks = upper_triangle + upper_triangle.swapaxes(1, 2)
    log_s = rng.normal(0.5, 1.5, len(networks))
    log_weights = compute_event_logliks(np.exp(log_s), networks).sum(axis=1)
    weights = np.exp(log_weights - logsumexp(log_weights))
    expected = np.tensordot(weights, networks, 1)[joint.edges["from"].map(IDS.index), joint.edges["to"].map(IDS.index)]
    assert abs(joint.edges["mean"] - expected).max() < 0.015 < abs(joint.edges["prior_mean"] - expected).max() / 1.5
    assert np.log(joint.draws["s:ring"]).mean() == pytest.approx(weights @ log_s, abs=0.1)
    marginal = joint._scores.marginal_likelihood
    assert marginal.value == pytest.approx(logsumexp(log_weights) - np.log(len(networks)), abs=0.15)
    assert "Beta distributions" in methods._describe_edges(joint)


def test_seed_determines_draws_and_result_can_be_pickled(result):
    copy = pickle.loads(pickle.dumps(nb.sample(make_study(), progress=False)))
    pd.testing.assert_frame_equal(copy.draws, result.draws)
    pd.testing.assert_frame_equal(copy.social_share, result.social_share)
    assert not nb.sample(make_study(), seed=1, progress=False).draws.equals(result.draws)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_to_arviz_has_draws_statistics_and_pointwise_loglik(result):
    pytest.importorskip("arviz")
    data = result.to_arviz()
    s = data.posterior["s:ring"].to_numpy()
    assert s.ravel() == pytest.approx(result.draws["s:ring"])
    assert np.allclose(data.log_likelihood["events"], compute_event_logliks(s))
    assert data.sample_stats["diverging"].shape == (4, 2000)


def test_command_writes_diagnostics_without_summaries_if_chains_do_not_converge(tmp_path, capsys):
    path = nb.write_study(make_study(), tmp_path / "study")
    assert run_command(["sample", str(path), "--chains", "1", "--draws", "20", "--out", str(tmp_path / "out")]) == 1
    output, errors = capsys.readouterr()
    assert "did not converge in 80 draws" in errors
    assert "'s:ring'" in errors
    assert "Median" not in output
    assert "Bayes factor" not in output
    tables = {name: pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("posterior", "social_share", "sample")}
    assert tables["posterior"][["mean", "median", "lower", "upper"]].isna().all(axis=None)
    assert tables["posterior"]["ess_bulk"].notna().all()
    assert tables["social_share"]["share"].isna().all()
    assert list(tables["sample"]["status"]) == ["not converged"]
    assert len(pd.read_csv(tmp_path / "out" / "draws.csv")) == 80


def test_divergences_restart_the_chains_and_then_fail(monkeypatch):
    advance_chains = sampler._advance_chains

    def advance_with_divergences(*arguments, **static):
        states, draws = advance_chains(*arguments, **static)
        return states, draws._replace(is_divergent=np.ones_like(draws.is_divergent))

    monkeypatch.setattr(sampler, "_advance_chains", advance_with_divergences)
    with pytest.warns(nb.ConvergenceWarning, match="diverged, even at a target acceptance of 0.99"):
        failed = nb.sample(make_study(), draws=250, progress=False)
    assert failed.status == "divergent"
    assert failed.posterior["median"].isna().all()
    assert failed.predictive is None
    with pytest.warns(nb.ConvergenceWarning, match="leave out model 1, 2"):
        comparison = nb.sample(make_study(), compare=True, criterion="loo", draws=250, progress=False)
    assert comparison.models["weight"].isna().all()
    assert "the best of" not in repr(comparison)


@pytest.mark.parametrize(
    ("keywords", "phrases"),
    [
        ({"priors": {"s:rign": "lognormal(0, 1)"}}, ["'s:rign'", "Did you mean 's:ring'"]),
        ({"priors": {"z:*": "lognormal(0, 1)"}}, ["'z'"]),
        ({"priors": {"s:ring": "normal(0, 1)"}}, ["'s:ring'", "from 0 to inf"]),
        ({"priors": {"s:ring": "logitnormal(0, 1)"}}, ["'s:ring'", "finite range"]),
        ({"priors": {"s:ring": "lkj(2)"}}, ["'s:ring'", "only to a correlation"]),
        ({"priors": {"s:ring": "lognormal(0)"}}, ["'s:ring'", "lognormal(log_mean, log_sd)"]),
        ({"priors": {"s:ring": "lognormal(0, -1)"}}, ["'s:ring'", "log_sd = -1"]),
        ({"priors": {"s:ring": "uniform(2, 1)"}}, ["'s:ring'", "below upper"]),
        ({"priors": {"s:ring": "lognorm(0, 1)"}}, ["'s:ring'", "Did you mean 'lognormal'"]),
        ({"priors": {"s:ring": 3}}, ["'s:ring'", "not a distribution"]),
        ({"priors": {"social_rate:ring": "lognormal(0, 1)"}}, ["'social_rate:ring'", "constant or weibull"]),
        (
            {"priors": {"s:ring": "gamma(1, 1)"}, "networks": ["ring", "homogeneous"], "fixed": {"s:ring": 1}},
            ["'s:ring' is fixed"],
        ),
        ({"fixed": {"s:ring": 1}}, ["no free parameter"]),
        ({"random_social": ["herd"]}, ["random_social", "'herd'"]),
        ({"criterion": "loo"}, ["criterion='loo'", "compare"]),
        ({"compare": True, "criterion": "waic"}, ["criterion", "'waic'"]),
        ({"compare": True, "prior_only": True}, ["prior_only"]),
        ({"draws": 10**8}, ["iterations of all chains"]),
    ],
)
def test_sample_rejects_invalid_input(keywords, phrases, assert_input_error):
    with assert_input_error(*phrases):
        nb.sample(make_study(), **keywords)


def test_sample_rejects_two_priors_for_one_parameter(study, assert_input_error):
    with assert_input_error("'baseline:scale' and 'baseline:rate'"):
        nb.sample(study, method="tada", priors=dict.fromkeys(["baseline:scale", "baseline:rate"], "gamma(1, 1)"))


def test_only_sample_takes_random_effects_of_one_rate(assert_input_error):
    study = make_study(model={"random_asocial": ["id"]})
    assert nb.check(study).source is study
    for analysis in (nb.fit, nb.compare):
        with assert_input_error("random_asocial = ['id']", "Use sample"):
            analysis(study)
