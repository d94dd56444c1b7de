"""Network names that differ between diffusions by a typo."""

import pytest

from jaxnbda import Diffusion, Study


def build_study(network, *names):
    return Study([Diffusion(["a"], {name: network}) for name in names])


@pytest.mark.parametrize(
    "names",
    [("association", "Association"), ("association", "asociation"), ("social", "socail"), ("co feeding", "cofeeding")],
)
def test_misspelt_network_is_rejected(network, assert_input_error, names):
    with assert_input_error(*map(repr, names), "spell them alike"):
        build_study(network, *names)
    assert Study(Diffusion(["a"], dict.fromkeys(names, network))).network_names == names


@pytest.mark.parametrize(
    "names",
    [
        ("association", "grooming"),
        ("association1", "association2"),
        ("association_north", "association_south"),
        ("flockA", "flockB"),
        ("male", "female"),
    ],
)
def test_distinct_networks_may_be_absent_from_a_diffusion(network, names):
    assert build_study(network, *names).network_names == names
