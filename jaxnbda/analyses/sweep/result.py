"""The result of a sweep."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.analyses.sweep.design import Design
from jaxnbda.analyses.sweep.effect_size import ChosenS
from jaxnbda.analyses.sweep.recommendation import Recommendation, recommend_cutoff
from jaxnbda.analyses.sweep.runner import SweepRunner

# The noise check of `beta` or `resample` has at most this many replicates. Under `posterior` it has at least as many.
CHECK_REPLICATES = 2_000


@dataclass(frozen=True)
class NoiseCheck:
    """The sweep under another noise model. For the default model, that is the published method."""

    noise: str
    summary: pd.DataFrame
    recommendation: Recommendation
    survives: bool  # whether the main recommendation is the best here too, within Monte Carlo error
    cell: pd.DataFrame  # the rows of `summary` for the rule and cut-off of the main recommendation


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """With several numbers of learners, `design`, `recommendation`, `chosen` and `noise_check` refer to the first."""

    TABLES = "summary", "summary_published", "detectable", "raw"
    FIGURES = ("cutoffs", "power_map", "detectable", "learners", "cutoffs_published")

    summary: pd.DataFrame
    summary_published: pd.DataFrame | None  # under noise="posterior"
    recommendation: Recommendation
    recommendations: dict[int, Recommendation]  # for each number of learners
    detectable: pd.DataFrame | None  # if s was chosen, or several values were given
    chosen: ChosenS | None
    raw: pd.DataFrame | None
    design: Design

    @cached_property
    def noise_check(self) -> NoiseCheck | None:
        """The recommendation under another noise model. Unless that is the published method, it runs on first use."""
        main = self.recommendation
        design = self.design.to_alternative_noise()
        if self.summary_published is not None:
            summary = select_learners(self.summary_published, design.learners)
        elif main.rule is None:
            return None
        else:
            replicate_count = min(self.run.settings["replicates"], CHECK_REPLICATES)
            runner = SweepRunner(design, self.run.settings["replicates"])
            critical_values = runner.find_critical_values(replicate_count) if main.calibrated else None
            summary = runner.compute_summary([0, main.s], replicate_count, label="", critical_values=critical_values)
        alternative = recommend_cutoff(summary, design.eligible_rules)
        best_choices = {(alternative.rule, alternative.cutoff), *alternative.close}
        return NoiseCheck(
            noise=design.noise,
            summary=summary,
            recommendation=alternative,
            survives=main.rule is not None and (main.rule, main.cutoff) in best_choices,
            cell=summary[(summary["rule"] == main.rule) & (summary["cutoff"] == main.cutoff)],
        )

    def _evaluate_lazy_fields(self) -> None:
        _ = self.noise_check


def select_learners(table: pd.DataFrame, learner_count: int) -> pd.DataFrame:
    return table[table["learners"] == learner_count]
