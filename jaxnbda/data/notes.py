"""Grouping of the notes on the input, which a study with many diffusions would otherwise repeat for each."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from jaxnbda.validation import format_items

# Fewer notes than this that differ in their values are all shown.
MIN_ABBREVIATED_GROUP_SIZE = 3

_VALUE = r"""(?:(?<!\w)'[^']*'|"[^"]*"|\d[\d,.:-]*)"""
# A list of quoted names or numbers, as `format_items` writes it.
_VALUE_LIST_PATTERN = re.compile(rf"{_VALUE}(?:,? {_VALUE})*(?: and [\d,]+ more)?")


class _Note(NamedTuple):
    location: str  # a table or a diffusion, or "" for the whole study
    message: str

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


def group_notes(notes: Iterable[str]) -> list[str]:
    """Merge notes of the form "location: message" whose messages are equal, or differ only in names and numbers.

    Equal messages are merged without loss. Of several similar ones, the first is shown and the others are counted.
    """
    groups: dict[str, list[_Note]] = {}
    for text in dict.fromkeys(notes):
        location, separator, message = text.partition(": ")
        note = _Note(location, message) if separator else _Note("", text)
        groups.setdefault(_VALUE_LIST_PATTERN.sub("", note.message), []).append(note)
    return [text for group in groups.values() for text in _format_group(group)]


def format_notes(notes: Iterable[str]) -> list[str]:
    """Return a line of a description for each group of `notes`."""
    return [f"Note: {note}" for note in group_notes(notes)]


def _format_group(group: list[_Note]) -> list[str]:
    first, *others = group
    if all(note.message == first.message for note in others):
        return [str(_Note(_format_locations(group), first.message))]
    if len(group) < MIN_ABBREVIATED_GROUP_SIZE:
        return [str(note) for note in group]
    locations = _format_locations(others)
    subject = f", on {locations}" if locations else ""
    return [f"{first} There are {len(others):,} similar notes{subject}. The report of check lists every note."]


def _format_locations(notes: list[_Note]) -> str:
    return format_items(dict.fromkeys(note.location for note in notes if note.location), quoted=False)
