"""Coverage of s when OADA is fitted to a survey of the network, with the shrunk index and the simple ratio index.

    python experiments/shrunk_index.py [--surveys N] [TABLE[:ID:GROUP[:PERIOD]] ...]

The true network is the simple ratio index of a long record of groups. A survey is a random sample of that record's
groups or, where sampling periods are counted, of its periods. Diffusions spread on the true network among all animals,
and are fitted to the survey's network of the sighted animals, with no cut-off. Without arguments the records are
invented. A real TABLE is its own record, and a survey is half of its size, drawn with replacement.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxnbda as nb

SEED = 11
ANIMAL_COUNT = 100
EVENT_COUNT = 40
DIFFUSIONS_PER_SURVEY = 40
RECORD_DAY_COUNT = 3_000
GROUPS_PER_DAY = 8
# s times the mean strength of an animal, which makes about half of the events social.
SOCIAL_EFFECT = 8.0
INDICES = ("sri", "shrunk")


class Scenario(NamedTuple):
    name: str
    record: pd.DataFrame  # columns id, group and unit, where a unit is a group or a sampling period, numbered from 0
    unit_count: int  # of a survey
    has_periods: bool = False
    identification: pd.Series | None = None  # by id: the probability that an animal in a surveyed group is recorded


def generate_bonded_units(rng: np.random.Generator) -> pd.DataFrame:
    """Generate groups from small stable units, with very uneven sighting counts."""
    matrix = nb.example_sightings(ANIMAL_COUNT, RECORD_DAY_COUNT * GROUPS_PER_DAY, seed=int(rng.integers(2**31)))
    group, animal = np.nonzero(matrix.to_numpy())
    return pd.DataFrame({"id": matrix.columns[animal], "group": group})


def generate_fission_fusion(rng: np.random.Generator) -> pd.DataFrame:
    """Generate groups at random sites on a circular coast, joined by animals whose home ranges are near."""
    centre = rng.random(ANIMAL_COUNT)
    range_width = rng.lognormal(np.log(0.03), 0.4, ANIMAL_COUNT)
    gregariousness = rng.beta(2, 3, ANIMAL_COUNT)
    distance = abs(rng.random((RECORD_DAY_COUNT * GROUPS_PER_DAY, 1)) - centre)
    distance = np.minimum(distance, 1 - distance)
    probability = gregariousness * np.exp(-0.5 * (distance / range_width) ** 2)
    group, animal = np.nonzero(rng.random(distance.shape) < probability)
    return pd.DataFrame({"id": np.char.add("F", animal.astype(str)), "group": group})


def generate_scenarios(rng: np.random.Generator) -> Iterator[Scenario]:
    for name, record in (
        ("bonded units", generate_bonded_units(rng)),
        ("fission-fusion", generate_fission_fusion(rng)),
    ):
        by_group = record.assign(unit=record["group"])
        by_day = record.assign(unit=record["group"] // GROUPS_PER_DAY)
        ids = record["id"].unique()
        identification = pd.Series(rng.beta(1.5, 1, len(ids)), ids)
        yield Scenario(f"{name}, 120 groups", by_group, 120)
        yield Scenario(f"{name}, 600 groups", by_group, 600)
        yield Scenario(f"{name}, 15 periods", by_day, 15, has_periods=True)
        yield Scenario(f"{name}, 75 periods", by_day, 75, has_periods=True)
        yield Scenario(f"{name}, 300 groups, uneven identification", by_group, 300, identification=identification)


def read_scenario(argument: str) -> Scenario:
    path, *titles = argument.split(":")
    memberships = nb.read_sightings(path, **dict(zip(("id", "group", "period"), titles, strict=False))).memberships
    has_periods = memberships.period_index is not None
    unit = memberships.period_index[memberships.group_index] if has_periods else memberships.group_index
    record = pd.DataFrame(
        {"id": np.array(memberships.ids)[memberships.individual_index], "group": memberships.group_index, "unit": unit}
    )
    return Scenario(Path(path).stem + (", periods" if has_periods else ""), record, (unit.max() + 1) // 2, has_periods)


def count_sightings(table: pd.DataFrame, has_periods: bool) -> nb.Sightings:
    return nb.Sightings(table, id="id", group=["unit", "group"], period="unit" if has_periods else None)


def draw_survey(scenario: Scenario, rng: np.random.Generator) -> nb.Sightings:
    units = pd.DataFrame({"unit": rng.integers(scenario.record["unit"].max() + 1, size=scenario.unit_count)})
    table = units.reset_index(names="draw").merge(scenario.record).assign(unit=lambda rows: rows["draw"])
    if scenario.identification is not None:
        table = table[rng.random(len(table)) < table["id"].map(scenario.identification)]
    return count_sightings(table, scenario.has_periods)


def measure_scenario(scenario: Scenario, survey_count: int, rng: np.random.Generator) -> dict[str, object]:
    truth = count_sightings(scenario.record, scenario.has_periods).network("sri")
    s = SOCIAL_EFFECT / truth.sum().mean()
    events = nb.simulate(
        nb.Diffusion(list(truth.index[:EVENT_COUNT]), truth),
        {"s:social": s},
        replicates=survey_count * DIFFUSIONS_PER_SURVEY,
        seed=int(rng.integers(2**31)),
    ).events
    fits = []
    for _, survey_events in events.groupby(events["replicate"] % survey_count):
        survey = draw_survey(scenario, rng)
        orders = survey_events[survey_events["id"].isin(survey.ids)].groupby("replicate")["id"].agg(list).tolist()
        for index in INDICES:
            diffusion = nb.Diffusion(orders[0], {"sightings": survey, "index": index})
            table = nb.fit_batch(diffusion, orders=orders, limits=True, progress=False)
            fits.append(table.assign(index=index, sightings=np.median(survey.counts)))
    table = pd.concat(fits)
    row: dict[str, object] = {"scenario": scenario.name, "median sightings": table["sightings"].median()}
    for index, fits in table.groupby("index", sort=False):
        row[f"{index} estimate/s"] = fits["estimate"].median() / s
        row[f"{index} coverage"] = ((fits["lower"] <= s) & (s <= fits["upper"])).mean()
        row[f"{index} power"] = (fits["p_value"] < 0.05).mean()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--surveys", type=int, default=15)
    arguments = parser.parse_args()
    rng = np.random.default_rng(SEED)
    scenarios = map(read_scenario, arguments.tables) if arguments.tables else generate_scenarios(rng)
    rows = [measure_scenario(scenario, arguments.surveys, rng) for scenario in scenarios]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
