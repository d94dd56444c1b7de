"""The analysis of Kulahci et al. (2016) from start to end, on SIMULATED data of its kind.

    python experiments/ravens.py [OUTPUT_DIRECTORY]

Two small groups each have a trained demonstrator, four networks, transmission weights, ranks and sexes. No real raven
is behind any figure here. The simulated behaviour follows the affiliative network, and males learn faster.
"""

from __future__ import annotations

import sys
from pathlib import Path

import invented
import numpy as np
import pandas as pd

import jaxnbda as nb

NETWORKS = ("affiliative", "agonistic", "proximity", "observation")
GROUP_SIZES = {"subadults": 12, "juveniles": 10}
TRUE_PARAMETERS = {"s:affiliative": 4.0, "multiplicative:sex[M]": 0.8}


def make_group(name: str, bird_count: int, rng: np.random.Generator) -> nb.Diffusion:
    """Birds watch, and stay near, those with whom they are friendly, so those networks resemble one another."""
    affiliative = invented.make_network(rng, bird_count, 0.35)
    networks = {
        "affiliative": affiliative,
        "agonistic": invented.make_network(rng, bird_count, 0.5),
        "proximity": 0.4 * affiliative + invented.make_network(rng, bird_count, 0.9),
        "observation": 0.6 * affiliative
        + invented.make_network(rng, bird_count, 0.6) * rng.random((bird_count, bird_count)),
    }
    individuals = pd.DataFrame(
        {
            "id": [f"{name[0]}{index + 1:02}" for index in range(bird_count)],
            "rank": rng.permutation(bird_count) + 1,
            "sex": rng.permutation(np.resize(["F", "M"], bird_count)),
            "solves": 1 + rng.poisson(rng.gamma(2, 4, bird_count)),
        }
    )
    trained = individuals["id"][:1]
    return nb.Diffusion(None, networks, name=name, individuals=individuals, demonstrators=trained, weights="solves")


def simulate_ravens(seed: int) -> nb.Study:
    rng = np.random.default_rng(seed)
    study = nb.Study(
        [make_group(name, bird_count, rng) for name, bird_count in GROUP_SIZES.items()],
        model={"networks": ["affiliative"], "multiplicative": ["sex"]},
        compare={"networks": [[name] for name in (*NETWORKS, "homogeneous")], "covariates": ["rank", "sex"]},
        name="simulated ravens",
    )
    learner_counts = {name: size - 1 for name, size in GROUP_SIZES.items()}
    return nb.simulate(study, TRUE_PARAMETERS, replicates=1, learners=learner_counts, seed=seed)[0]


def main(output_directory: str | None = None) -> None:
    ravens = simulate_ravens(seed=1)
    print(f"SIMULATED DATA, made with {TRUE_PARAMETERS}\n")
    # The paper analyses each group by itself. Together they share one s.
    studies = {diffusion.name: ravens.replace(diffusion) for diffusion in ravens.diffusions} | {"both": ravens}
    for name, study in studies.items():
        comparison = nb.compare(study, out=output_directory and Path(output_directory, name, "compare"), progress=False)
        best = comparison.specifications[0]
        terms = {role: getattr(best, role) for role in ("networks", "asocial", "multiplicative")}
        fit = nb.fit(study, **terms, out=output_directory and Path(output_directory, name, "best_model"))
        print(f"===== {name} (simulated) =====", comparison, fit, sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
