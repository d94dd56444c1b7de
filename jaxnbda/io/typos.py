"""Finding ids that are one typing error away from a known id."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

# Shorter ids, such as A1 and B1, are one substitution apart by design.
_MIN_SUBSTITUTION_LENGTH = 3


def find_typos(names: Iterable[str], known_ids: Iterable[str]) -> dict[str, str]:
    """Map each name to a known id that is at most one edit away, if there is one.

    An edit inserts, deletes or substitutes a character, or transposes two adjacent ones (Damerau-Levenshtein
    distance). Case, spaces and lost leading zeros are ignored. Time is linear in the number of ids.
    """
    spellings = {_normalise_id(known_id): known_id for known_id in known_ids}
    for text, known_id in [item for item in spellings.items() if item[0].lstrip("0") not in spellings]:
        spellings[text.lstrip("0")] = known_id
    alphabet = sorted(set("".join(spellings)))
    typos = {}
    for name in names:
        for text in _generate_edits(_normalise_id(name), alphabet):
            if text in spellings:
                typos[name] = spellings[text]
                break
    return typos


def _normalise_id(name: str) -> str:
    return "".join(name.casefold().split())


def _generate_edits(text: str, alphabet: Sequence[str]) -> Iterator[str]:
    """Yield `text`, and every string that is one edit away."""
    yield text
    yield text.lstrip("0")
    for index in range(len(text) + 1):
        prefix = text[:index]
        suffix = text[index:]
        yield prefix + suffix[1:]
        yield from (prefix + character + suffix for character in alphabet)
        if len(text) >= _MIN_SUBSTITUTION_LENGTH:
            yield prefix + suffix[1:2] + suffix[:1] + suffix[2:]
            yield from (prefix + character + suffix[1:] for character in alphabet)
