"""Simulated studies for the experiments and benchmarks."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

import jaxnbda as nb

ROLES_BY_FORM = {"additive": ["asocial"], "multiplicative": ["multiplicative"], "unconstrained": ["asocial", "social"]}


def make_network(rng: np.random.Generator, animal_count: int, density: float) -> np.ndarray:
    """Return a symmetric network with skewed edge weights."""
    shape = animal_count, animal_count
    upper_triangle = np.triu(rng.beta(1, 3, shape) * (rng.random(shape) < density), 1)
    return upper_triangle + upper_triangle.T


def simulate_order(
    rng: np.random.Generator, network: np.ndarray, asocial_rate: np.ndarray, social_rate: np.ndarray, event_count: int
) -> list[int]:
    """Return the learners in order of acquisition. `network` is already multiplied by s."""
    informed = np.zeros(len(network))
    learners = []
    for _ in range(event_count):
        rate = (asocial_rate + social_rate * (network @ informed)) * (1 - informed)
        learners.append(int(rng.choice(len(rate), p=rate / rate.sum())))
        informed[learners[-1]] = 1
    return learners


def make_study(
    rng: np.random.Generator,
    animal_count: int,
    event_count: int,
    *,
    network_count: int = 1,
    covariate_count: int = 0,
    form: str = "additive",
    s: Any = 3.0,
    density: float = 0.3,
    method: str = "oada",
) -> nb.Study:
    """Simulate a study whose [model] is the true model.

    The networks are named n0, n1... and the covariates x0, x1..., of which every second is binary.
    """
    networks = [make_network(rng, animal_count, density) for _ in range(network_count)]
    covariates = rng.normal(size=(animal_count, covariate_count))
    covariates[:, 1::2] = rng.permuted(np.resize([0, 1], covariates[:, 1::2].shape[::-1]), axis=1).T
    asocial_rate, social_rate = np.exp(covariates @ rng.normal(0, 0.5, (covariate_count, 2))).T
    social_rate = {"additive": 1, "multiplicative": asocial_rate, "unconstrained": social_rate}[form]
    total_network = np.tensordot(np.broadcast_to(s, network_count), networks, 1)
    learners = simulate_order(rng, total_network, asocial_rate, social_rate, event_count)
    names = [f"x{index}" for index in range(covariate_count)]
    diffusion = nb.Diffusion(
        {"id": learners, "time": rng.exponential(10, event_count).cumsum()},
        {f"n{index}": network for index, network in enumerate(networks)},
        individuals=pd.DataFrame(covariates, columns=names).assign(id=range(animal_count)),
    )
    return nb.Study(diffusion, {"method": method} | dict.fromkeys(ROLES_BY_FORM[form], names))


def make_separate_groups(rng: np.random.Generator, group_count: int) -> nb.Study:
    """Simulate a diffusion in each of several groups of 20 animals. Each has its own network name, and so its own s."""
    diffusions = []
    for index in range(group_count):
        network = make_network(rng, 20, 0.3)
        learners = simulate_order(rng, 6 * network, np.ones(20), np.ones(20), 14)
        diffusions.append(nb.Diffusion(learners, {f"group{index}": network}, name=f"group{index}"))
    return nb.Study(diffusions)


def make_large_study(rng: np.random.Generator, animal_count: int, *, has_presence: bool) -> nb.Study:
    """Make a study in which a fifth of the animals learn, at random.

    With `has_presence` it uses TADA, and each animal arrives and leaves at its own time. Without, it uses OADA, and the
    sparse network changes 30 times.
    """
    ids = np.arange(animal_count)
    event_times = np.sort(rng.uniform(1, 100, animal_count // 5))
    events = pd.DataFrame({"id": ids[: len(event_times)], "time": event_times})

    def draw_edges() -> pd.DataFrame:
        pairs = np.unique(np.sort(rng.integers(animal_count, size=(2 * animal_count, 2))), axis=0)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        return pd.DataFrame({"from": pairs[:, 0], "to": pairs[:, 1], "weight": rng.random(len(pairs))})

    stage_starts = [None] if has_presence else [None, *np.linspace(3, 97, 29)]
    stages = [{"file": draw_edges(), "after": start, "directed": False} for start in stage_starts]
    presence = None
    if has_presence:
        centres = np.append(event_times, rng.uniform(1, 100, animal_count - len(event_times)))
        stays = rng.uniform(1, 30, (2, animal_count))
        presence = pd.DataFrame({"id": ids, "after": np.maximum(centres - stays[0], 0), "until": centres + stays[1]})
    diffusion = nb.Diffusion(events, {"n0": stages}, individuals=pd.DataFrame({"id": ids}), presence=presence)
    return nb.Study(diffusion, {"method": "tada" if has_presence else "oada"})


def make_repeated_tasks(rng: np.random.Generator, animal_count: int, task_count: int, brood_size: int = 4) -> nb.Study:
    """Return a study without events in which the same animals, with a covariate x and a brood, face several tasks."""
    ids = [f"a{index}" for index in range(animal_count)]
    network = pd.DataFrame(make_network(rng, animal_count, min(15 / animal_count, 0.3)), ids, ids)
    broods = [f"b{index // brood_size}" for index in range(animal_count)]
    individuals = pd.DataFrame({"id": ids, "x": rng.normal(size=animal_count), "brood": broods})
    events = pd.DataFrame({"id": []})
    return nb.Study(
        [nb.Diffusion(events, {"n0": network}, individuals=individuals, name=f"task{k}") for k in range(task_count)]
    )
