"""The tables and the report of `check`."""

import pandas as pd

import jaxnbda as nb


def test_check_counts_only_partners_observed_together():
    table = pd.DataFrame({"id": list("ababbcd"), "group": list("wwxxyyz")})
    diffusion = nb.Diffusion(["a", "b"], {"social": nb.Sightings(table, id="id", group="group")})
    assert nb.check(diffusion).checked_animals["partners"].tolist() == [1, 2, 1, 0]


def test_check_accepts_the_directory_of_a_study(tmp_path):
    nb.write_template(tmp_path)
    assert nb.check(tmp_path).models == 32


def test_check_groups_similar_notes_and_tabulates_all_of_them():
    edges = pd.DataFrame({"from": ["a"], "to": ["b"], "weight": [1]})
    study = nb.Study(
        nb.Diffusion(["a"], edges, individuals=pd.DataFrame({"id": ["a", "b", f"c{index}"]}), name=f"trial {index}")
        for index in range(5)
    )
    result = nb.check(study)
    text = " ".join(repr(result).split())
    assert text.count("Note:") == 1
    assert "5 diffusions, 7 animals" in text
    assert [f"'c{index}'" in note for index, note in enumerate(result.checked_notes["note"])] == [True] * 5
