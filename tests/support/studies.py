"""Seeded studies, as the keywords of `nb.Diffusion` and the keys of [model].

Tests select seeds for the features that they produce, so the order of the random draws must not change.
"""

import numpy as np
import pandas as pd

import jaxnbda as nb
from tests.support.reference_likelihood import ROLES, ReferenceDiffusion, ReferenceLikelihood, is_positive

DURATION = 6
NETWORK_TERMS = [["a"], ["a", "b"], ["a|b"], ["c", "a|b"], ["a", "b", "c"], ["b", "homogeneous"], ["a|homogeneous"], []]
# Parts of the messages that reject a model whose parameters cannot be estimated.
UNIDENTIFIABLE_PHRASES = ("the same", "collinear")


def build_study(diffusions, model=None):
    return nb.Study([nb.Diffusion(**tables) for tables in diffusions], model)


def make_random_network(rng, ids, density=0.6):
    shape = (len(ids), len(ids))
    return pd.DataFrame(rng.random(shape) * (rng.random(shape) < density), ids, ids)


def draw_parameters(rng, names):
    """Draw values at which a few individuals learn in a few units of time."""
    values = {}
    for name in names:
        value = rng.normal(2 if name == "baseline:scale" else 0, 0.5)
        values[name] = float(np.exp(value) if is_positive(name) else value)
    return values


def make_population(seed, individual_count, density=0.3, name="group"):
    """Make a diffusion with two networks, three covariates and no events."""
    rng = np.random.default_rng(seed)
    ids = [f"n{index}" for index in range(individual_count)]
    individuals = pd.DataFrame(
        {
            "id": ids,
            "age": rng.normal(1, 1, individual_count),
            "sex": rng.permutation(np.resize(["F", "M"], individual_count)),
            "solves": rng.uniform(0.5, 2, individual_count),
        }
    )
    networks = {network: [{"file": make_random_network(rng, ids, density)}] for network in "ab"}
    return {"name": name, "events": pd.DataFrame({"id": []}), "individuals": individuals, "networks": networks}


def make_two_network_study(seed=7, animals=30, learners=24):
    """Make one diffusion. With the defaults, its maximum is interior and its confidence limits are finite."""
    tables = make_population(seed, animals, density=0.08)
    reference = ReferenceLikelihood([tables], {"networks": ["a", "b"], "multiplicative": ["age"]})
    values = {"s:a": 3, "s:b": 1.5, "multiplicative:age": 0.4}
    return tables | {"events": _simulate_events(np.random.default_rng(seed), reference, values, learners)}


def make_sightings(animals=24, groups=90):
    """Make a group-by-individual table, in which some individuals are seen far more often than others."""
    rng = np.random.default_rng(0)
    is_home_group = np.arange(animals) % 3 == rng.integers(3, size=(groups, 1))
    probability = np.linspace(0.05, 0.6, animals) * is_home_group + 0.02
    is_seen = rng.random(probability.shape) < probability
    return pd.DataFrame(is_seen, columns=[f"n{index}" for index in range(animals)]).astype(int)


def make_random_study(seed, animals=(5, 10), **settings):
    """Make diffusions and a model, with each feature in about half of all studies.

    Points lie on a coarse grid, so that changes and events coincide. `animals` is the range of a diffusion's size.
    """
    for attempt in range(100):
        rng = np.random.default_rng([seed, attempt])
        method = settings.get("method", rng.choice(["oada", "oada", "tada", "discrete"]))
        has_times = method != "oada" or _draw_bool(rng)
        diffusion_count = rng.integers(1, 4)
        diffusions = [
            _draw_diffusion(rng, index, rng.integers(*animals), has_times) for index in range(diffusion_count)
        ]
        model = _draw_model(rng, diffusions, {"method": str(method)} | settings)
        try:
            build_study(diffusions, model).model()
        except nb.InputError as error:
            if not any(phrase in str(error) for phrase in UNIDENTIFIABLE_PHRASES):
                raise
        else:
            return diffusions, model
    raise AssertionError(f"seed={seed} gave no identifiable model.")


def _simulate_events(rng, reference, values, event_count):
    """Simulate from the reference rates by Gillespie's algorithm, with a constant baseline of scale 100."""
    (diffusion,) = reference.diffusions
    time = 0.0
    acquisition_times = {}
    for _ in range(event_count):
        rates = reference.compute_rates(values, diffusion, time, acquisition_times)
        totals = np.array([rate.sum() for rate in rates.values()])
        time += rng.exponential(100 / totals.sum())
        _, learner = list(rates)[rng.choice(len(totals), p=totals / totals.sum())]
        acquisition_times[learner] = time
    return pd.DataFrame({"id": list(acquisition_times), "time": list(acquisition_times.values())})


def _draw_bool(rng, probability=0.5):
    return rng.random() < probability


def _draw_count(rng):
    """Draw 0, 1 or 2, with extra probability on 0."""
    count = rng.integers(3)
    return count if _draw_bool(rng) else 0


def _draw_points(rng, count):
    return np.sort(rng.choice(np.arange(1, 4 * DURATION) / 4, count, replace=False)).tolist()


def _draw_diffusion(rng, index, size, has_times):
    """Draw one diffusion. The first of a study has every network and at least one event."""
    is_first = index == 0
    ids = [f"n{index}" for index in rng.permutation(size)]
    tables = {"name": f"group{index}", "individuals": _draw_individuals(rng, ids), "networks": {}}
    for name in "abc":
        if is_first or _draw_bool(rng, 0.7):
            tables["networks"][name] = _draw_snapshots(rng, ids)
    if _draw_bool(rng):
        tables["presence"] = _draw_presence(rng, ids)
    if _draw_bool(rng):
        tables["weights"] = "solves"
    if _draw_bool(rng, 0.6):
        tables["stratum"] = "shared"
    tables["demonstrators"] = list(rng.choice(ids, _draw_count(rng), replace=False))
    tables["events"] = _draw_events(rng, tables, ids, has_times, is_first)
    has_events = bool(ReferenceDiffusion(tables).learners)
    if is_first and not has_events:
        return _draw_diffusion(rng, index, size, has_times)
    if has_times and (_draw_bool(rng) or not has_events):
        tables["end_time"] = DURATION + rng.choice([0, 0.5, 2])
    return tables


def _draw_individuals(rng, ids):
    rows = [{"id": individual, "after": np.nan} for individual in ids]
    if _draw_bool(rng):
        for individual in ids[:4]:
            rows += [{"id": individual, "after": point} for point in _draw_points(rng, rng.integers(1, 3))]
    return pd.DataFrame(rows).assign(
        age=rng.normal(1, 1, len(rows)).round(1),
        rank=rng.integers(0, 3, len(rows)),
        kind=rng.choice(["b", "C", "a"], len(rows)),
        solves=rng.choice([0, 0.5, 1, 3], len(rows)),
        at_risk=rng.random(len(rows)) >= (0.2 if _draw_bool(rng) else 0),
    )


def _draw_snapshots(rng, ids):
    starts = [{}] if _draw_bool(rng, 0.9) else []
    starts += [{"after": point} for point in _draw_points(rng, _draw_count(rng))]
    return [{"file": make_random_network(rng, ids), **start} for start in starts or [{}]]


def _draw_presence(rng, ids):
    boundaries = {individual: _draw_points(rng, 4) for individual in rng.choice(ids, 3, replace=False)}
    interval_pairs = []
    for individual, (arrival, departure, second_arrival, second_departure) in boundaries.items():
        first = (individual, arrival if _draw_bool(rng) else np.nan, departure)
        second = (individual, second_arrival, second_departure if _draw_bool(rng) else np.nan)
        interval_pairs.append((first, second))
    rows = []
    for first, second in interval_pairs:
        if _draw_bool(rng):
            rows += [first, second]
        else:
            rows.append(first if _draw_bool(rng) else second)
    return pd.DataFrame(rows, columns=["id", "after", "until"])


def _draw_events(rng, tables, ids, has_times, is_first):
    diffusion = ReferenceDiffusion(tables | {"events": pd.DataFrame()})
    grid = np.arange(1, 4 * DURATION + 1) / 4 if has_times else np.arange(1.0, DURATION + 3)
    if has_times and _draw_bool(rng):
        grid = grid[::2]
    learning_probability = 0 if not is_first and _draw_bool(rng, 0.15) else 0.7
    delay_probability = 0.4 if _draw_bool(rng) else 0
    max_tie_size = 3 if is_first else 2
    rows = []
    for individual in ids:
        point = rng.choice(grid)
        tie_size = sum(other_point == point for _, other_point, _ in rows)
        is_eligible = individual not in tables["demonstrators"] and diffusion.is_present(individual, point)
        is_learner = _draw_bool(rng, learning_probability) and is_eligible and tie_size < max_tie_size
        transmits_after = point + rng.integers(-1, 6) / 4 if _draw_bool(rng, delay_probability) else np.nan
        rows.append((individual, point if is_learner else np.nan, transmits_after))
    events = pd.DataFrame(rows, columns=["id", "time" if has_times else "order", "transmits_after"])
    if has_times and _draw_bool(rng, 0.3):
        events["order"] = np.where(events["time"].isna(), np.nan, rng.integers(1, 3, len(ids)))
    return events


def _draw_model(rng, diffusions, settings):
    model = {
        "networks": NETWORK_TERMS[rng.integers(len(NETWORK_TERMS))].copy(),
        "ties": str(rng.choice(["simultaneous", "unordered"])),
    }
    if settings["method"] != "oada":
        model["baseline"] = str(rng.choice(["constant", "weibull", "gamma"]))
    for role in ROLES:
        model[role] = [covariate for covariate in ("age", "rank", "kind") if _draw_bool(rng, 0.25)]
    if "b" in set(diffusions[0]["individuals"]["kind"]) and _draw_bool(rng, 0.3):
        model["reference"] = {"kind": "b"}
    model |= settings
    values = draw_parameters(rng, ReferenceLikelihood(diffusions, model).all_names)
    fixed = {name: value for name, value in values.items() if _draw_bool(rng, 0.15)}
    for name in fixed:
        if name.startswith("s:") and _draw_bool(rng, 0.4):
            fixed[name] = 0.0
    return {"fixed": fixed} | model
