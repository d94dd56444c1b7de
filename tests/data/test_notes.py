"""Grouping of repeated notes."""

from jaxnbda.data.notes import group_notes


def test_group_notes_merges_the_locations_of_equal_messages():
    notes = ["north: 2 ids were dropped.", "A note on the study.", "south: 2 ids were dropped."]
    assert group_notes(notes) == ["north, south: 2 ids were dropped.", "A note on the study."]


def test_group_notes_counts_messages_that_differ_only_in_values():
    notes = [f"trial {index}: 'a{index}' was absent for {index} events." for index in range(29)]
    (note,) = group_notes(notes)
    assert note.startswith("trial 0: 'a0' was absent for 0 events. There are 28 similar notes, on trial 1, trial 2")


def test_group_notes_keeps_a_pair_of_similar_messages():
    notes = ["north: 'a' is unconnected.", "south: 'b' is unconnected."]
    assert group_notes(notes) == notes
