"""The measurements that use the Python API. Each runs in a new process, and prints its result as JSON."""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jaxnbda as nb


def time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_warm_call(function: Callable[[], object], call_count: int = 3) -> float:
    """Return the median seconds of `call_count` calls that follow an untimed one."""
    function()
    return statistics.median(time_call(function) for _ in range(call_count))


def measure_sweep_rates(path: str, learner_count: int, replicate_count: int) -> list[float]:
    """Return fits a second with the published noise, and with the default, whose two tables both count."""
    sightings = nb.read_sightings(path)

    def measure_rate(noise: str) -> float:
        def run_sweep() -> Any:
            options = {"learners": learner_count, "s": 8, "replicates": replicate_count, "noise": noise}
            return nb.sweep(sightings, progress=False, **options)

        result = run_sweep()
        tables = [table for table in (result.summary, result.summary_published) if table is not None]
        seconds = statistics.median(time_call(run_sweep) for _ in range(3))
        return sum(int(table["replicates"].sum()) for table in tables) / seconds

    return [measure_rate("beta"), measure_rate("posterior")]


def measure_plain_jax_rate(path: str, learner_count: int) -> float:
    """Time the obvious JAX program: a vmap of jax.random.beta and jaxopt's L-BFGS-B, with a replicate for each fit."""
    import jax
    import jax.numpy as jnp

    from jaxnbda.core.numerics.quasi_newton import minimise_lbfgsb

    jax.config.update("jax_enable_x64", True)
    sightings = nb.read_sightings(path)
    true_network = jnp.asarray(sightings.network("sri").to_numpy())
    fit_count = 200

    def simulate_event(informed: jax.Array, key: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        learner = jax.random.categorical(key, jnp.log((1 + 8 * true_network @ informed) * (1 - informed)))
        return informed.at[learner].set(1), (informed, learner)

    def fit_replicate(key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, learner_count + 1)
        informed, learners = jax.lax.scan(simulate_event, jnp.zeros(len(true_network)), keys[1:])[1]
        exposure = informed @ jax.random.beta(keys[0], 1.0 + sightings.together, 1.0 + sightings.apart)

        def compute_loss(log_s: jax.Array) -> jax.Array:
            rate = (1 + jnp.exp(log_s[0]) * exposure) * (1 - informed)
            return -jnp.log(rate[jnp.arange(learner_count), learners] / rate.sum(axis=1)).sum()

        return minimise_lbfgsb(compute_loss, jnp.zeros(1))

    program = jax.jit(jax.vmap(fit_replicate))
    keys = jax.random.split(jax.random.key(0), fit_count)
    return fit_count / time_warm_call(lambda: program(keys).block_until_ready())


def time_case(path: str, call: str) -> float:
    """Return the warm seconds of one fit, or of one table of models."""
    study = nb.read_study(path)
    if call == "fit_batch":
        replicates = nb.simulate(study, nb.fit(study, replicates=0).estimates, replicates=10_000)
        return time_warm_call(lambda: nb.fit_batch(replicates, limits=True, progress=False)) / len(replicates)
    if call == "fit":
        return time_warm_call(lambda: nb.fit(study, replicates=0))
    return time_warm_call(lambda: nb.compare(study, progress=False).models)


def measure_sampling_rate(path: str) -> float:
    """Return the smallest bulk ESS per CPU second, with warm-up and diagnostics: the median of five warm runs."""
    study = nb.read_study(path)
    rates = []
    for seed in range(6):
        start = time.process_time()
        ess = nb.sample(study, seed=seed, progress=False).posterior["ess_bulk"].min()
        rates.append(ess / (time.process_time() - start))
    return statistics.median(rates[1:])


def time_replicated_analysis(name: str, animal_count: int, event_count: int, replicate_count: int) -> float:
    """Return the warm seconds of an analysis of a model with two multiplicative covariates."""
    import invented

    rng = np.random.default_rng(animal_count)
    study = invented.make_study(
        rng, animal_count, event_count, covariate_count=2, form="multiplicative", density=6 / animal_count
    )
    options = {"replicates": replicate_count, "progress": False}
    if name.startswith("TADA"):
        model = {"method": "tada", "baseline": name.split()[-1]}
        parameters = {"s:n0": 3, "baseline:scale": 100} | ({"baseline:shape": 1.3} if "weibull" in name else {})
        replicates = nb.simulate(study, parameters, replicates=replicate_count, **model)
        return time_warm_call(lambda: nb.fit_batch(replicates, limits=True, progress=False))
    if name == "uncertainty":
        network = study.diffusions[0].networks["n0"][0][1].toarray()
        draws = {"n0": network * rng.gamma(5, 0.2, (replicate_count, *network.shape))}
        return time_warm_call(lambda: nb.uncertainty(study, networks=draws, progress=False))
    if name == "power":
        return time_warm_call(lambda: nb.power(study, s=[3], **options))
    return time_warm_call(lambda: nb.bootstrap(study, **options))


def time_structured_study(name: str, size: int) -> list[float]:
    """Return the cold and warm seconds of a job whose cost should follow the structure of its study."""
    import invented

    rng = np.random.default_rng(size)
    if name == "diffusions with an s each":
        study = invented.make_separate_groups(rng, size)
    else:
        study = invented.make_large_study(rng, size, has_presence=name.startswith("animals, TADA"))

    def run_job() -> object:
        if name.endswith("simulate"):
            return nb.simulate(study, {"s:n0": 5}, replicates=10)
        return nb.fit(study, replicates=0)

    return [time_call(run_job), time_call(run_job)]


def time_fit_without_limits(path: str) -> float:
    study = nb.read_study(path)
    return time_warm_call(lambda: nb.fit(study, limits=False, replicates=0), call_count=25)


def time_random_effects(method: str, terms: list[str], level_count: int, task_count: int) -> list[float]:
    """Return the cold and warm seconds of a fit with limits, in which 60% of the animals learn each task."""
    import invented

    population = invented.make_repeated_tasks(np.random.default_rng(level_count), level_count, task_count)
    values = {"s:n0": 3, "multiplicative:x": 0.4} | {f"sd:{term}": 0.7 for term in terms}
    model = {"method": method, "multiplicative": ["x"], "random": terms}
    study = nb.simulate(population, values, replicates=1, learners=level_count * 3 // 5, **model)[0]
    return [time_call(lambda: nb.fit(study, replicates=0)) for _ in range(2)]


def write_r_inputs(path: str, directory: str) -> None:
    """Write the network and the order of acquisition of a one-network study as plain text."""
    diffusion = nb.read_study(path).diffusions[0]
    np.savetxt(Path(directory, "network.txt"), next(iter(diffusion.networks.values()))[0][1].toarray())
    np.savetxt(Path(directory, "order.txt"), np.argsort(diffusion.acquisition_time)[: diffusion.is_event.sum()] + 1)


def write_inputs(directory: str, animal_count: int, event_count: int, group_count: int) -> None:
    import invented

    rng = np.random.default_rng(animal_count)
    density = min(15 / animal_count, 0.4)
    study = invented.make_study(
        rng, animal_count, event_count, covariate_count=2, form="multiplicative", density=density
    )
    nb.write_study(nb.Study(study.diffusions, {"multiplicative": ["x1"]}, {"covariates": ["x0", "x1"]}), directory)
    group, animal = np.nonzero(nb.example_sightings(animal_count, group_count, seed=animal_count).to_numpy())
    np.savetxt(Path(directory, "sightings.csv"), np.c_[animal, group], "%d", ",", header="id,group", comments="")


def write_model_set(directory: str) -> None:
    import invented

    rng = np.random.default_rng(1)
    study = invented.make_study(rng, 310, 15, network_count=3, covariate_count=6, form="unconstrained", density=0.1)
    settings = {"covariates": [f"x{index}" for index in range(6)], "forms": ["unconstrained"]}
    nb.write_study(nb.Study(study.diffusions, compare=settings), directory)


def time_feature(directory: str, name: str, replicate_count: int) -> list[float]:
    """Return the seconds of a first call, with its imports and compilation, and of a second."""

    def read_inputs() -> tuple[Any, Any]:
        sightings = nb.read_sightings(Path(directory, "sightings.csv"), id="id", group="group")
        return sightings, nb.read_study(Path(directory, "study.toml"))

    if name == "read":
        return [time_call(read_inputs), time_call(read_inputs)]
    sightings, study = read_inputs()
    options = {"replicates": replicate_count, "progress": False}
    replicates = nb.simulate(study, {"s:n0": 3}, replicates=replicate_count) if name == "fit_batch" else None
    fit = nb.fit(study) if name == "report" else None
    with tempfile.TemporaryDirectory() as output_directory:
        function = {
            "sweep": lambda: nb.sweep(sightings, learners=20, s=8, **options),
            "sweep --raw": lambda: nb.sweep(sightings, learners=20, s=8, raw=True, **options),
            "fit": lambda: nb.fit(study, limits=False),
            "limits": lambda: nb.fit(study),
            "compare": lambda: nb.compare(study, progress=False).tables(),
            "simulate": lambda: nb.simulate(study, {"s:n0": 3}, replicates=replicate_count).events,
            "fit_batch": lambda: nb.fit_batch(replicates, limits=True, progress=False),
            "bootstrap": lambda: nb.bootstrap(study, **options),
            "report": lambda: fit.save(output_directory),
        }[name]
        return [time_call(function), time_call(function)]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
