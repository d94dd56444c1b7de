"""Detecting one network that is spelt differently in different diffusions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import find_similar
from jaxnbda.validation import MAX_LISTED_ITEMS, format_items

# The difflib ratio that a typo in a word reaches (social and socail: 0.83), but male and female (0.8) do not.
_TYPO_SIMILARITY = 0.82
_WORD_BOUNDARY = re.compile(r"[\W_]+|(\d+)|(?<=[a-z])(?=[A-Z])")


def find_misspelt_networks(diffusions: Sequence[Diffusion], study_name: str) -> list[str]:
    """Return a problem for each pair of similar network names that no diffusion has both of.

    A network that a diffusion lacks is zero there, so a misspelt name would split one s into two.
    """
    diffusion_names = defaultdict(list)
    for diffusion in diffusions:
        for name in diffusion.networks:
            diffusion_names[name].append(diffusion.name)
    tokens = {name: [word.casefold() for word in _WORD_BOUNDARY.split(name) if word] for name in diffusion_names}
    problems = [
        f"{study_name}: the network {first!r} of diffusion {format_items(diffusion_names[first])} resembles "
        f"{second!r} of diffusion {format_items(diffusion_names[second])}. If they are one network, spell them alike. "
        "If each should have its own s, give them distinct suffixes, such as _1 and _2."
        for first, second in combinations(diffusion_names, 2)
        if _is_misspelling(tokens[first], tokens[second])
        and set(diffusion_names[first]).isdisjoint(diffusion_names[second])
    ]
    return problems[:MAX_LISTED_ITEMS]


def _is_misspelling(first_words: list[str], second_words: list[str]) -> bool:
    """Return whether two names differ only in case, in separators, or by typos in words that are not numbers."""
    if len(first_words) != len(second_words):
        return "".join(first_words) == "".join(second_words)
    return all(
        first == second or (first.isalpha() and find_similar(first, [second], _TYPO_SIMILARITY))
        for first, second in zip(first_words, second_words, strict=True)
    )
