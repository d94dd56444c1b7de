"""Whether the inclusion of individuals depends on who learned."""

from __future__ import annotations

from jaxnbda.study.study import Study


def is_inclusion_outcome_dependent(study: Study) -> bool:
    """Return whether rule "keep" includes some individual only if it learned."""
    return any(
        d.rule == "keep" and d.counts is not None and (d.counts < (d.cutoff or 0)).any() for d in study.diffusions
    )
