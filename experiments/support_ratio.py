"""Is p = 0.05 for one parameter a support ratio of about 2.5, as Kulahci et al. (2016) say?

    python experiments/support_ratio.py

With AIC it is exp(3.84 / 2 - 1) = 2.51. AICc penalises more, so the ratio is lower where events are few.
"""

from __future__ import annotations

import invented
import numpy as np

import jaxnbda as nb


def main() -> None:
    print("events  p-value  support ratio  exp(3.84 / 2 - n / (n - 2))")
    for event_count in (8, 11, 20, 50, 200):
        population = invented.make_study(
            np.random.default_rng(event_count), 2 * event_count, event_count, density=4 / event_count
        )
        replicates = nb.simulate(population, {"s:n0": 15 / event_count}, replicates=5_000)
        nearest = (nb.fit_batch(replicates, progress=False)["p_value"] - 0.05).abs().idxmin()
        study = replicates[nearest]
        ratio = nb.compare(study, progress=False).support.set_index(["kind", "name"])["ratio"]["network", "n0"]
        expected = np.exp(3.841 / 2 - event_count / (event_count - 2))
        p_value = nb.fit(study, limits=False, replicates=0).p_value
        print(f"{event_count:6}  {p_value:7.4f}  {ratio:13.2f}  {expected:8.2f}")


if __name__ == "__main__":
    main()
