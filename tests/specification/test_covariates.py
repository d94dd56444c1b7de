"""Encoding of covariates."""

import pandas as pd
import pytest

from jaxnbda import Diffusion, Study
from jaxnbda.specification.covariates import encode_covariates
from tests.support.covariate_studies import INDIVIDUAL_COUNT, make_diffusion, make_study


def test_levels_are_pooled_and_sorted_case_insensitively():
    study = Study([make_diffusion(1, age=["adult", "Young"] * 12), make_diffusion(2, age=["Young", "Juvenile"] * 12)])
    encoded = encode_covariates(study.diffusions, ["age", "site"], ())
    assert {name: list(columns) for name, columns in encoded.items()} == {
        "age": ["age[Juvenile]", "age[Young]"],
        "site": ["site"],
    }
    juvenile = encoded["age"]["age[Juvenile]"]
    assert (juvenile[0].sum(), juvenile[1].tolist()) == (0, [int(name) % 2 for name in study.diffusions[1].ids])
    assert list(encode_covariates(study.diffusions, ["age"], {"age": "Young"})["age"]) == [
        "age[adult]",
        "age[Juvenile]",
    ]


def test_covariate_names_are_case_insensitive():
    study = Study([make_diffusion(1, Age=range(INDIVIDUAL_COUNT)), make_diffusion(2, AGE=range(INDIVIDUAL_COUNT))])
    assert [column.sum() for column in encode_covariates(study.diffusions, ["age"], ())["age"]["age"]] == [276, 276]


def test_reference_or_factor_makes_numbers_categorical():
    years = [2019, 2020] * 12
    assert list(encode_covariates(make_study(year=years).diffusions, ["year"], {"year": "2020"})["year"]) == [
        "year[2019]"
    ]
    assert list(encode_covariates(make_study(year=pd.Categorical(years)).diffusions, ["year"], ())["year"]) == [
        "year[2020]"
    ]


def test_unused_columns_are_not_validated():
    assert make_study(broods=[[1, 2], None] * 12, remark=["?", 3] * 12).model(asocial=["sex"]).covariates == ("sex",)


def test_similar_levels_are_noted():
    assert "different levels: 'M' and 'm'" in make_study(kind=["M", "m", "F"] * 8).describe()


@pytest.mark.parametrize("missing", ["NA", "na", "<NA>", ""])
@pytest.mark.parametrize("values", [("1", "2", "3"), ("M", "F", "M")])
def test_missing_covariate_error_names_the_individual(write_file, network, assert_input_error, missing, values):
    table = write_file("who.csv", "id,x\nd,{}\nb,{missing}\nc,{}\na,{}\n".format(*values, missing=missing))
    study = Study(Diffusion(["a"], network, individuals=table))
    assert study.model().networks == ("social",)
    with assert_input_error("who.csv, row 3, column 'x': 'b' has no value"):
        study.model(asocial=["x"])
