"""Networks whose effects cannot be distinguished are rejected."""

import numpy as np
import pytest

import jaxnbda as nb

FIRST, SECOND = np.random.default_rng(0).uniform(size=(2, 6, 6))


def make_study(*network_sets):
    ids = list("abcdef")
    return nb.Study([nb.Diffusion(list("bdac"), networks, individuals=ids) for networks in network_sets])


def change_unused_edges(network):
    """Change the edges to the first learner, and those from an individual that never learns."""
    changed = network.copy()
    changed[1] = 9
    changed[:, 5] = 7
    return changed


@pytest.mark.parametrize("copy", [FIRST, (FIRST / 3).round(7), 1e9 * FIRST, change_unused_edges(FIRST)])
def test_proportional_networks_are_rejected_in_fit_and_compare(assert_input_error, copy):
    study = make_study({"near": FIRST, "kin": SECOND, "copy": copy})
    for analyse in (nb.fit, nb.compare, lambda study: nb.compare(study, networks=[["near"], ["copy"]])):
        with assert_input_error("'near' and 'copy' are equal or proportional"):
            analyse(study)
    assert study.model(networks=["near|copy", "kin"]).networks == ("near|copy", "kin")
    assert study.model(fixed={"s:copy": 1}).networks == ("near", "kin", "copy")


def test_constant_network_is_proportional_to_homogeneous(assert_input_error):
    with assert_input_error("'group' and 'homogeneous'"):
        make_study({"group": np.full((6, 6), 0.5)}).model(networks=["group", "homogeneous"])


def test_sum_of_networks_is_rejected_only_in_a_model_with_its_parts(assert_input_error):
    study = make_study({"near": FIRST, "kin": SECOND, "total": FIRST + 2 * SECOND})
    with assert_input_error("'near', 'kin', 'total', one is a weighted sum"):
        study.models()
    assert len(study.models(networks=[["near", "kin"], ["total"]])) == 3


@pytest.mark.parametrize(
    "network_sets",
    [
        [{"a": FIRST, "b": FIRST}, {"a": FIRST, "b": 2 * FIRST}],
        [{"a": FIRST, "b": 0 * FIRST}, {"a": 0 * FIRST, "b": FIRST}],
        [{"a": FIRST, "b": [{"file": FIRST}, {"file": 2 * FIRST, "after": 2}]}],
        [{"a": FIRST, "b": FIRST.T}],
        [{"a": 0 * FIRST, "b": 0 * FIRST}],
    ],
)
def test_networks_that_are_not_proportional_throughout_are_accepted(network_sets):
    assert make_study(*network_sets).model().networks == ("a", "b")
