"""Ids stay text, and match the spellings that R gives them."""

import numpy as np

from jaxnbda import Diffusion

TAG_IDS = ["0110176144", "01101775E5", "B/M-G", "JAN", "NA"]


def format_matrix(header, rows):
    return "\n".join([",".join(["id", *header]), *(",".join([name, *"1" * len(header)]) for name in rows)])


def test_ids_resembling_numbers_or_na_stay_text(write_file):
    diffusion = Diffusion(
        write_file("events.csv", "id,order\nNA,1\n0110176144,2\n"),
        {
            "a": write_file("a.csv", format_matrix(TAG_IDS, TAG_IDS)),
            "b": write_file("b.csv", "from,to,weight\nNA,01101775E5,1\n"),
        },
        individuals=write_file("individuals.csv", "\n".join(["id", *TAG_IDS])),
        demonstrators=["JAN"],
    )
    assert diffusion.ids == tuple(TAG_IDS)
    assert diffusion.acquisition_time.tolist() == [2, np.inf, np.inf, -np.inf, 1]
    assert diffusion.networks["b"][0][1][4, 1] == 1


def test_r_names_are_matched_with_a_note(write_file):
    r_names = ["X0110176144", "X01101775E5", "B.M.G", "JAN", "NA."]
    for rows in (TAG_IDS, r_names):
        diffusion = Diffusion(["B/M-G"], write_file("net.csv", format_matrix(r_names, rows)), individuals=TAG_IDS)
        assert diffusion.ids == tuple(TAG_IDS)
        assert "'B.M.G' as 'B/M-G'" in diffusion.describe()


def test_ambiguous_r_name_is_not_matched(write_file, assert_input_error):
    with assert_input_error("net.csv lacks 2 individuals", "'B-M', 'B/M'"):
        Diffusion(
            None, write_file("net.csv", format_matrix(["B.M", "C"], ["B.M", "C"])), individuals=["B/M", "B-M", "C"]
        )
