"""False positives and power of OADA when a behaviour is recorded only at sightings, with and without each remedy.

    python experiments/detection.py [--replicates N] [TABLE[:ID:GROUP] ...]

The true networks and their surveys are those of shrunk_index.py. Diffusions spread on the true network, and the
recorded events are fitted to the survey's shrunk index. A sighting of an informed animal reveals the behaviour with
probability 0.5. There are four kinds of record:

    complete     Every acquisition by a sighted animal is recorded when it occurs.
    independent  Each animal is sighted at random times of its own, as the sweep assumes.
    in groups    The sightings are the survey's own groups. Animals recorded in one group get a random order.
    tied         The same, but animals recorded in one group are tied events.

The cut-off is the one that the sweep recommends for the survey with detection=0.5. The column "keep" uses it with the
rule keep, and a test that is calibrated on complete asocial records, as a fit's simulated p-value is.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from shrunk_index import (
    Scenario,
    count_sightings,
    draw_survey,
    generate_bonded_units,
    generate_fission_fusion,
    read_scenario,
)

import jaxnbda as nb

SEED = 23
DETECTION = 0.5
LEARNER_COUNT = 40
# s times the mean strength of an animal.
SOCIAL_EFFECT = 16.0
SWEEP_REPLICATES = 4_000
ALPHA = 0.05
TIE_BREAKING_JITTER = 1e-9
RECORD_KINDS = ("complete", "independent", "in groups", "tied")


def generate_scenarios(rng: np.random.Generator) -> Iterator[Scenario]:
    for name, generate in (("bonded units", generate_bonded_units), ("fission-fusion", generate_fission_fusion)):
        record = generate(rng)
        record = record.assign(unit=record["group"])
        ids = record["id"].unique()
        identification = pd.Series(rng.beta(1, 1, len(ids)), ids)
        yield Scenario(name, record, 600)
        yield Scenario(f"{name}, uneven identification", record, 600, identification=identification)


def simulate_events(truth: pd.DataFrame, s: float, replicate_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the columns replicate, id and time, with each diffusion scaled to end at time 1."""
    diffusion = nb.Diffusion({"id": truth.index[:LEARNER_COUNT], "time": np.arange(LEARNER_COUNT) + 1.0}, truth)
    seed = int(rng.integers(2**31))
    events = nb.simulate(diffusion, {"s:social": s}, method="tada", replicates=replicate_count, seed=seed).events
    return events[["replicate", "id"]].assign(
        time=events["time"] / events.groupby("replicate")["time"].transform("max")
    )


def record_events(events: pd.DataFrame, survey: nb.Sightings, kind: str, rng: np.random.Generator) -> pd.DataFrame:
    """Replace each acquisition time with that of the first sighting that reveals it, and omit the unrecorded."""
    if kind == "complete":
        return events[events["id"].isin(survey.ids)]
    memberships = survey.memberships
    sightings = pd.DataFrame(
        {"id": np.array(memberships.ids)[memberships.individual_index], "group": memberships.group_index}
    )
    rows = events.merge(sightings)
    if kind == "independent":
        sighting_time = rng.random(len(rows))
    else:
        group_times = rng.random((events["replicate"].max() + 1, memberships.group_index.max() + 1))
        sighting_time = group_times[rows["replicate"], rows["group"]]
    reveals_behaviour = (sighting_time > rows["time"]) & (rng.random(len(rows)) < DETECTION)
    if kind == "in groups":
        sighting_time += TIE_BREAKING_JITTER * rng.random(len(rows))
    return rows.assign(time=sighting_time)[reveals_behaviour].groupby(["replicate", "id"], as_index=False)["time"].min()


def compute_p_values(
    records: pd.DataFrame, survey: nb.Sightings, cutoff: int = 1, rule: str = "drop", **model: Any
) -> pd.Series:
    """Return the chi-squared p-value of each replicate that has a recorded event."""
    # The events of this diffusion are placeholders, which `orders` replaces.
    most_sighted_ids = np.array(survey.ids)[np.argsort(-survey.counts)[:2]]
    diffusion = nb.Diffusion(
        {"id": most_sighted_ids, "time": [0.1, 0.2]}, {"sightings": survey, "cutoff": cutoff, "rule": rule}
    )
    fits = nb.fit_batch(diffusion, orders=records, starts=0, progress=False, **model)
    return fits.groupby("replicate")["p_value"].first()


def measure_scenario(scenario: Scenario, replicate_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the percentage of significant fits: false positives at s = 0, and power at the other s."""
    truth = count_sightings(scenario.record, has_periods=False).network("sri")
    survey = draw_survey(scenario, rng)
    social_s = SOCIAL_EFFECT / truth.sum().mean()
    sweep = nb.sweep(
        survey, learners=LEARNER_COUNT, s=social_s, detection=DETECTION, replicates=SWEEP_REPLICATES, progress=False
    )
    cutoff = sweep.recommendation.cutoff
    print(
        f"{scenario.name}: median {np.median(survey.counts):g} sightings. The sweep predicts "
        f"{sweep.summary['social_wins'][0]:.1%} false positives by AICc without a cut-off, and recommends {cutoff}."
    )
    null_records = record_events(simulate_events(truth, 0, SWEEP_REPLICATES, rng), survey, "complete", rng)
    keep_threshold = compute_p_values(null_records, survey, cutoff, "keep").quantile(ALPHA)
    rows = {}
    for name, s, count in (("false positives", 0, replicate_count), ("power", social_s, replicate_count // 2)):
        events = simulate_events(truth, s, count, rng)
        for kind in RECORD_KINDS:
            records = record_events(events, survey, kind, rng)
            is_significant = {
                "no remedy": compute_p_values(records, survey) < ALPHA,
                "cut-off": compute_p_values(records, survey, cutoff) < ALPHA,
                "log_sightings": compute_p_values(records, survey, multiplicative=["log_sightings"]) < ALPHA,
                "keep": compute_p_values(records, survey, cutoff, "keep") < keep_threshold,
            }
            rows[name, kind] = 100 * pd.DataFrame(is_significant).sum() / count
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--replicates", type=int, default=500, help="asocial diffusions; there are half as many social")
    arguments = parser.parse_args()
    rng = np.random.default_rng(SEED)
    for scenario in map(read_scenario, arguments.tables) if arguments.tables else generate_scenarios(rng):
        table = measure_scenario(scenario, arguments.replicates, rng)
        print(table.to_string(float_format="{:.1f}".format, na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
