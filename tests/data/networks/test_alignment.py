"""Individuals that a table of sightings lacks."""

import pytest

import jaxnbda as nb
from jaxnbda.io.typos import find_typos

TAGS = ["0A00F31C44", "0A00F3297B", "0A00F38B15"]


def test_unseen_serial_tag_is_accepted():
    sightings = nb.Sightings({"group": [1, 1, 2], "tag": TAGS}, id="tag", group="group")
    diffusion = nb.Diffusion(TAGS[:1], sightings, individuals=[*TAGS[:2], "0A00F3A7D8"])
    assert diffusion.counts.tolist() == [1, 1, 0]
    assert "never seen, and given 0 sightings: '0A00F3A7D8'" in diffusion.describe()


@pytest.mark.parametrize("typo", ["0A00F38B16", "0A00F3B815", "0A00F38B1", "0A00F388B15", "0a00f38b15", "A00F38B15"])
def test_find_typos_matches_one_edit(typo):
    assert find_typos([typo, "0A00F38C16", "0A00F3B851"], TAGS) == {typo: TAGS[2]}


def test_unseen_list_still_rejects_other_typos(assert_input_error):
    network = {"sightings": {"group": [1, 1, 2], "tag": TAGS}, "id": "tag", "group": "group", "unseen": ["0A00F38B16"]}
    assert nb.Diffusion(["0A00F38B16"], network).counts.tolist() == [1, 1, 1, 0]
    with assert_input_error("Did you mean '0A00F3297B'?", 'unseen = ["0A00F3297C", "0A00F38B16"]'):
        nb.Diffusion(["0A00F38B16", "0A00F3297C"], network)
