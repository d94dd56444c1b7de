"""The exception for invalid input, the warning of failed chains, and suggestions for mistyped names."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

# The difflib ratio below which a name is unrelated, so that suggesting it would mislead.
_MIN_SIMILARITY = 0.6


class InputError(ValueError):
    """Invalid input.

    Attributes:
        problems: One line for each problem, with its location, its cause and how to fix it. The exception's own
            message is the first of them.
    """

    def __init__(self, *problems: str) -> None:
        self.problems = problems
        message = problems[0]
        if len(problems) > 1:
            message += f" ({len(problems) - 1} more: `jaxnbda check` lists them all.)"
        super().__init__(message)


class ConvergenceWarning(UserWarning):
    """Chains failed their convergence checks, so their result has no summaries."""


def find_similar(name: str, known_names: Iterable[str], min_similarity: float = _MIN_SIMILARITY) -> str | None:
    """Return the known name that is most similar to `name`, ignoring case, or None if none reaches `min_similarity`."""
    spellings = {known_name.casefold(): known_name for known_name in known_names}
    matches = difflib.get_close_matches(name.casefold(), list(spellings), n=1, cutoff=min_similarity)
    return spellings[matches[0]] if matches else None


def suggest_closest(name: str, known_names: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the known name that is most similar to `name`, or "" if none is similar."""
    similar_name = find_similar(name, known_names)
    return "" if similar_name is None else f" Did you mean {similar_name!r}?"
